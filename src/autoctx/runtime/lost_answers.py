"""Answers that the served bundle gave and a draft has lost, such as one value of a field.

The mean hardly shows such a loss. `ruins` looks for one in a trial's winner, which then waits for a person.
So the search aims at it too, from attempts that were made anyway: the model is told, and a child that wins
it back need not raise the mean.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from autoctx.core.case import Attempt, Case
from autoctx.core.errors import Halt
from autoctx.core.examples import redact
from autoctx.core.text import brief
from autoctx.gates.audit import Part, Tally, worth_watching
from autoctx.runtime.context import RunContext
from autoctx.scenarios.data import scorers
from autoctx.search.proposers import Analysis
from autoctx.search.state import unseen_by
from autoctx.store import cases
from autoctx.store.trials import Trial
from autoctx_runtime.text import digest

FEWEST_RIGHT, FEWEST_ROWS, MOST_NAMED = 2, 3, 3
LOST, HELD = 1 / 3, 1 / 2
"""The share of an answer's rows that are right, at most and at least."""
PRICE = 0.03
"""How much of the mean a child may give up to win an answer back."""


def _by_part(run: RunContext, attempts: Sequence[Attempt]) -> dict[Part, dict[str, bool]]:
    """Return, for each answer or value, whether each case that has it was right."""
    found: dict[Part, dict[str, bool]] = defaultdict(dict)
    for attempt in (attempt for attempt in attempts if attempt.outcome.score is not None):
        for part in (Part(*part) for part in run.scenario.answer_parts(attempt.case) if part[1]):
            found[part][attempt.case.id] = part.is_right(attempt.outcome)
    return found


def _key(part: Part) -> str:
    return digest(part.field, part.value)[:12]


def answered_right(run: RunContext, attempts: Sequence[Attempt]) -> list[str]:
    """Return the keys of the answers that these attempts mostly get right."""
    marks = {part: [*cases.values()] for part, cases in _by_part(run, attempts).items()}
    return [
        _key(part) for part, right in marks.items() if sum(right) >= FEWEST_RIGHT and fmean(right) >= HELD
    ]


def lost_in(run: RunContext, attempts: Sequence[Attempt]) -> dict[Part, dict[str, bool]]:
    if not (held := set(run.search.served_answers)):
        return {}
    return {
        part: cases
        for part, cases in _by_part(run, attempts).items()
        if _key(part) in held and len(cases) >= FEWEST_ROWS and fmean(cases.values()) <= LOST
    }


def with_losses(run: RunContext, analysis: Analysis, attempts: Sequence[Attempt]) -> Analysis:
    """Name the lost answers among the patterns, and have a few failures of each read first."""
    lost = list(lost_in(run, attempts).items())[:MOST_NAMED]
    lines = [
        f"Lost: {brief(part.describe(), 100)} is right on only {sum(cases.values())} of {len(cases)} cases, "
        "and was mostly right before the edits. Win it back first."
        for part, cases in lost
    ]
    wanted = {case for _, cases in lost for case in [c for c in cases if not cases[c]][-FEWEST_ROWS:]}
    first = [attempt for attempt in attempts if attempt.case.id in wanted]
    read = [*first, *(attempt for attempt in analysis.read if attempt not in first)][: len(analysis.read)]
    read.sort(key=lambda attempt: not attempt.case.must_pass)
    return replace(analysis, patterns=[*analysis.patterns[:1], *lines, *analysis.patterns[1:]], read=read)


def won_back(
    run: RunContext, practice: Sequence[Attempt], parent: Sequence[Attempt], child: Sequence[Attempt]
) -> list[Part]:
    """Return the lost answers that a child gets right again in its round, unless it loses another there."""
    if not (lost := lost_in(run, practice)):
        return []
    before, after = _by_part(run, parent), _by_part(run, child)

    def lead(part: Part) -> int:
        return sum(after[part].values()) - sum(before[part].values())

    if any(lead(part) <= -FEWEST_ROWS and fmean(after[part].values()) <= LOST for part in list(after)):
        return []
    return [part for part in lost if lead(part) >= FEWEST_RIGHT and fmean(after[part].values()) >= HELD]


MOST_PROBES = 200


class _Tallies:
    def __init__(self, run: RunContext, trial: Trial, rows: Sequence[Case]) -> None:
        self._run, self._both = (
            run,
            [run.bundle(trial.standard), run.bundle(trial.candidate)],
        )
        self.parts = {case.id: [Part(*part) for part in run.scenario.answer_parts(case)] for case in rows}
        watched = worth_watching(part for parts in self.parts.values() for part in parts)
        self.tallies = {part: Tally() for part, _ in watched.most_common()}
        self._wrongly: Counter[str] = Counter()

    def play(self, rows: Sequence[Case]) -> None:
        cases.mark_seen(self._run.db, (case.mark for case in rows if case.trial is None))
        found = iter(self._run.runner.play([(bundle, case) for case in rows for bundle in self._both]))
        for case, before, after in zip(rows, found, found, strict=True):
            if before.score is None or after.score is None:
                continue
            self._wrongly[scorers.normal_form(before.output[:200])] += not before.passed
            for part in (part for part in self.parts[case.id] if part in self.tallies):
                self.tallies[part].add(part.is_right(before), part.is_right(after))
        for part, tally in self.tallies.items():
            tally.guessed = bool(part.value) and (
                bool(part.field) or self._wrongly[part.value] > tally.before
            )


def ruins(run: RunContext, trial: Trial, played: Sequence[Case], unplayed: Sequence[Case]) -> str:
    """Name what the winner ruins, if anything. The trial's own answers are remembered, and cost nothing."""
    if not any(map(run.scenario.answer_parts, played)):
        return ""
    unseen = unseen_by([run.bundle(trial.standard), run.bundle(trial.candidate)], run.learn)
    played, spare = ([replace(case, trial=trial.id) for case in side] for side in (played, unplayed))
    spare += filter(unseen, run.learn_cycle)
    answers, left = _Tallies(run, trial, [*played, *spare]), MOST_PROBES
    holders: dict[Part, list[Case]] = {}
    for case in reversed(spare):
        for part in answers.parts[case.id]:
            holders.setdefault(part, []).append(case)
    batch, done, cut_short = played if answers.tallies else [], set[str](), False
    try:
        while batch:
            answers.play(batch)
            done.update(case.id for case in batch)
            doubts = sorted(
                (p for p, t in answers.tallies.items() if t.in_doubt),
                key=lambda p: -answers.tallies[p].losses,
            )
            wanted = (
                next((c for c in reversed(holders.get(part, [])) if c.id not in done), None)
                for part in doubts
            )
            batch = list(dict.fromkeys(filter(None, wanted)))[:left]
            left -= len(batch)
    except Halt as halt:
        if halt.on_request:
            raise
        cut_short = True  # then two losses and not one right answer are enough to ask a person
    found = [
        f"{redact(brief(part.describe(), 100))} "
        f"(right on {tally.after} of {tally.rows} rows, down from {tally.before})"
        for part, tally in answers.tallies.items()
        if tally.ruined or (cut_short and tally.has_fallen and tally.losses > 1 and not tally.after)
    ]
    return ", ".join(found[:MOST_NAMED]) + f" and {len(found) - MOST_NAMED} more" * (len(found) > MOST_NAMED)
