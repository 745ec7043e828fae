"""The end of a run, for a person: what changed, how sure that is, what it cost and what to do next.

The facts are the result's own, as the reports and the page give them. This adds the diff, and says in plain
words what they mean.
"""

import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from autoctx.core.case import Attempt
from autoctx.core.codec import decode
from autoctx.core.examples import redact_all
from autoctx.core.limits import read_json
from autoctx.core.prompts import diff_lines
from autoctx.core.run import duration
from autoctx.core.scale import amount
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx.core.verdict import WON, Verdict
from autoctx.core.workspace import Workspace
from autoctx.reports.result import DIFF_LINES, NO_MODEL, NOTHING_NEW, RunResult
from autoctx.scenarios.data.scorers import exact, is_bare
from autoctx.store import runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.bundle import ENTRIES, WORKED, Bundle, Component
from autoctx_runtime.text import count

COLOURS = {"---": "bold", "+++": "bold", "@@": "cyan", "+": "green", "-": "red"}
NOT_PROVEN = {
    "refused": "That does not prove it, so the difference may be luck.",
    "inconclusive": "A cap ended the trial before it could tell.",
}


@dataclass(frozen=True)
class Line:
    text: str
    style: str = ""
    verbatim: bool = False
    """It may be copied, as a command or a diff is, so no line break is put into it."""


def ending(workspace: Workspace, db: Database, result: RunResult) -> list[Line]:
    """Return the lines that end a run. The error of a failed one is left to whoever reports it."""
    (opening, *rest), changed = result.summary(), result.learned != NOTHING_NEW
    if result.student or result.single:
        return [Line(line, verbatim=True) for line in (opening, *rest[result.status == "failed" :])]
    with db.transaction():
        change = _change(db, result) if changed else []
        proof, cost = [*_meaning(db, result), *result.evidence()], _cost(db, result)
    if result.generations_executed and not result.model_consulted:
        change.append(Line(NO_MODEL))
    report = workspace.show(workspace.runs / result.run_id / "report.md")
    steps = [*result.next_steps(), *_ways_on(result, changed), f"The full report is {report}."]
    return [
        Line(opening),
        Line(_outcome(result, changed), "bold green" if result.in_service else "bold"),
        *(_section("What changed", change) if changed else change),
        *_section(
            "How sure that is" if changed else "Why", (Line(one, verbatim="git " in one) for one in proof)
        ),
        *_section("What it cost", map(Line, cost)),
        *_section("What to do next", (Line(step, verbatim=True) for step in steps)),
    ]


def _section(title: str, lines: Iterable[Line]) -> list[Line]:
    body = list(lines)
    return [Line(""), Line(title, "bold underline"), *body] if body else []


def _outcome(result: RunResult, changed: bool) -> str:
    if result.promoted and not result.in_service:
        return "The change passed its test and became the current version, which has changed since."
    if result.promoted:
        files = " Your files are as they were until you apply it." * bool(result.diff)
        return f"The change passed its test, and is now the current version.{files}"
    if result.held and result.hold:
        return f"The change passed its test, but is not the current version yet: it {result.hold.status}."
    if (verdict := result.verdict_of_change) and verdict.decision in WON:
        return "The change passed its test, but was dropped."
    if result.status != "completed":
        return "It did not finish, so the current version stays. The work that was paid for is kept."
    if changed:
        return "It found a change, but that is unconfirmed, so it is only a draft."
    return "It learned nothing new, so nothing has changed."


def _change(db: Database, result: RunResult) -> list[Line]:
    old, new = (scenarios.load_bundle(db, digest) for digest in result.compared)
    before, after = (scored_attempts(db, result.run_id, digest) for digest in result.compared)
    lines = changes(old, new)
    if (more := len(lines) - DIFF_LINES) > 1:
        where = ", in the run's report" * bool(result.diff)
        lines = [*lines[:DIFF_LINES], f"... and {more} more lines{where}"]
    gloss = "A precedent is a solved example, which the agent is shown with inputs like it."
    return [
        Line(f"Learned: {result.learned}{' (unconfirmed)' * result.unproven}."),
        *[Line(gloss)] * (old.of("precedent") != new.of("precedent")),
        *(Line(line, _colour(line), verbatim=True) for line in lines),
        *map(Line, changed_answers(before, after)),
        *(Line(text, "yellow") for text in changed_form(before, after, result.scenario, result.in_service)),
    ]


def _colour(line: str) -> str:
    return next((style for sign, style in COLOURS.items() if line.startswith(sign)), "")


def _meaning(db: Database, result: RunResult) -> list[str]:
    """Say in plain words what the verdict's figures mean."""
    verdict = result.verdict_of_change
    if verdict is None or not verdict.pairs:
        untested = result.learned != NOTHING_NEW and result.status != "completed"
        return ["No trial has decided on it yet."] * untested
    cases = count(verdict.pairs, "sealed case")
    tried = f"The old and the new version both took a test: {cases}, which played no part in the learning."
    if verdict.decision in NOT_PROVEN:
        return [tried, NOT_PROVEN[verdict.decision]]
    return [tried, *(_win(db, trials.get(db, result.hold.trial), verdict) if result.hold else [])]


def _win(db: Database, trial: Trial, verdict: Verdict) -> list[str]:
    """Describe a win. A trial that was lost gives no scores away, since its cases may be used again."""
    pairs, lines = trials.pairs(db, trial.id), []
    if not verdict.span:
        before, after = fmean(p.incumbent for p in pairs), fmean(p.candidate for p in pairs)
        lines.append(f"The mean score, out of 1, went from {before:.2f} to {after:.2f}.")
    if trial.aim and trial.aim.scale < 1:  # the verdict says what its bounds are of
        return lines
    if all(abs(pair.difference) <= trial.clip for pair in pairs):  # or the bounds are of a smaller gain
        low, high = (amount(bound, verdict.span) for bound in (verdict.low, verdict.high))
        lines.append(f"On more cases like these, the gain is very likely between {low} and {high}.")
        if len(pairs) < trial.planned:
            lines.append(
                f"The test stopped as soon as it had proof, after {len(pairs):,} of {trial.planned:,} cases. "
                "That saves rollouts, and leaves the range wide."
            )
    bad = f"worse by {trial.margin:g}" if trial.margin > 0 else "no better"
    bad += ", with large differences capped," * (trial.clip < 1 and not verdict.span)
    return [*lines, f"A change that is {bad} passes such a test at most 1 time in {int(1 / trial.level):,}."]


def _cost(db: Database, result: RunResult) -> list[str]:
    spend, took = result.spend, duration(runs.state(db, result.run_id).seconds)
    lines = [f"Cost: {spend.describe()}. It took {took}.", "A rollout is one attempt at one case."]
    if spend.in_doubt:
        lines += ["A call in doubt was sent and not answered, and is counted at the most that it could cost."]
    return lines + [f"Stopping early saved {result.saved}."] * bool(result.saved)


def _ways_on(result: RunResult, changed: bool) -> list[str]:
    """Suggest what could help a run that found nothing."""
    if changed or result.status != "completed" or result.study:
        return []
    if result.stop_reason == "all_pass":
        return ["Add cases that it gets wrong, or make the scoring stricter, and run it again."]
    ways = []
    if result.generations_executed:
        ways.append(f"See the attempts and their scores: autoctx replay {shlex.quote(result.run_id)}")
    if result.needs_agent and not result.model_consulted:
        ways.append(f"To have a model propose changes, set {PREFIX}AGENT_PROVIDER and run it again.")
    return ways


SHOWN_EXAMPLES = 5
SHOWN_MENDED, SHOWN_BROKEN = 3, 1
SHORT_ANSWER = 40
"""Characters. Two longer answers that were cut to a line would look alike."""
Attempts = dict[str, Attempt]
"""One bundle's attempts, by case."""


def changes(old: Bundle, new: Bundle) -> list[str]:
    """Return the diff of two bundles. Texts come first, since examples are many and alike."""
    added, retired = new.changes_from(old)
    signed = [("-", one) for one in retired] + [("+", one) for one in added]
    entries = [_entry(sign, one) for sign, one in signed if one.kind in (*ENTRIES, "tactic")]
    examples = [line for sign, side in (("-", retired), ("+", added)) for line in _examples(sign, side)]
    before, after = _texts(old), _texts(new)
    return [
        *(line for name, text in after.items() for line in diff_lines(name, before.get(name, ""), text)),
        *_headed("playbook", entries),
        *_headed("examples", examples),
    ]


def _texts(bundle: Bundle) -> dict[str, str]:
    texts = bundle.prompts | {source.topic: source.text for source in bundle.of("source")}
    if bundle.strategy:
        texts["strategy"] = "\n".join(f"{name} = {value:g}" for name, value in bundle.strategy.items())
    return texts


def _headed(name: str, lines: list[str]) -> list[str]:
    return [f"--- {name}", f"+++ {name}", *lines] if lines else []


def _entry(sign: str, entry: Component) -> str:
    return f"{sign}{entry.kind}: {brief(entry.text, 400)}"


def _examples(sign: str, components: Sequence[Component]) -> list[str]:
    """List a few examples, with as many different answers as there are."""
    every = [one for one in components if one.kind in WORKED]
    shown = list(dict.fromkeys([*{one.answer: one for one in every}.values(), *every]))[:SHOWN_EXAMPLES]
    lines = [f'{sign}"{brief(one.text, 60)}" -> {brief(one.answer, SHORT_ANSWER)}' for one in shown]
    more = len(every) - len(shown)
    return lines + [f"{sign}... and {count(more, 'more example')}"] * bool(more)


def changed_answers(before: Attempts, after: Attempts) -> list[str]:
    """Count the learn cases that only one bundle gets right, and quote some. None of them is sealed."""
    both = [(first, after[case]) for case, first in before.items() if case in after]
    mended = [(a, b) for a, b in both if b.outcome.passed and not a.outcome.passed]
    broken = [(a, b) for a, b in both if a.outcome.passed and not b.outcome.passed]
    quoted = [*_quoted("now right", mended, SHOWN_MENDED), *_quoted("now wrong", broken, SHOWN_BROKEN)]
    counted = f"{len(mended)} went from wrong to right and {len(broken)} from right to wrong"
    some = ", such as" * (len(mended) > SHOWN_MENDED or len(broken) > SHOWN_BROKEN)
    met = f"{count(len(both), 'learn case')} that both versions answered during the generations"
    heading = f"Of {met}, {counted}{some}:"
    return [heading, *quoted] if quoted else []


def changed_form(before: Attempts, after: Attempts, scenario: str, served: bool) -> list[str]:
    """Say when right replies have come to hold more than the answer, since code may read it bare."""

    def right(attempts: Attempts) -> tuple[list[str], list[str]]:
        passed = [one for one in attempts.values() if one.outcome.passed]
        texts = [(one.outcome.output.strip(), one.case.expected) for one in passed if one.case.expected]
        held = [(a, b) for a, b in texts if b.strip().casefold() in a.casefold() or exact(a, b).score]
        bare = [reply for reply, answer in held if is_bare(reply, answer) or len(reply) <= len(answer)]
        return bare, [reply for reply, _ in held if reply not in bare]

    (bare_before, more_before), (bare, more) = right(before), right(after)
    if len(bare_before) < len(more_before) or len(more) <= len(bare):
        return []
    (shown,) = redact_all([min(more, key=len)])
    # Otherwise the next winner would have to beat only this one, which that scorer fails.
    undo = f"undo this with `autoctx rollback {shlex.quote(scenario)}`, and "
    sample = brief(shown.replace("\n", r"\n"), 80)
    return [
        f'Replies now hold more than the answer, as in "{sample}". The scorer accepts that. '
        f"If your code needs the answer alone, {undo * served}run again with --scorer strict."
    ]


def scored_attempts(db: Database, run_id: str, bundle: str) -> Attempts:
    made = (decode(Attempt, stored.attempt) for stored in runs.attempts(db, run_id, bundle=bundle))
    return {attempt.case.id: attempt for attempt in made if attempt.outcome.score is not None}


def _cells(text: str) -> str:
    """Return an input of several columns as its texts, which say more in a short line than their names."""
    with suppress(ValueError):
        row = read_json(text)
        if isinstance(row, dict) and all(isinstance(cell, str) for cell in row.values()):
            return " | ".join(row.values())
    return text


def _quoted(label: str, pairs: Sequence[tuple[Attempt, Attempt]], most: int) -> list[str]:
    answered = [(a.case.input, a.outcome.output, b.outcome.output) for a, b in pairs]
    short = [texts for texts in answered if all(0 < len(answer) <= SHORT_ANSWER for answer in texts[1:])]
    return [
        f'  {label}: "{brief(_cells(text), 60)}" was answered {brief(old)}, and now {brief(new)}'
        for text, old, new in map(redact_all, short[:most])
    ]
