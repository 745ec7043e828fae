"""What happens in one generation, and the state of the search after it.

The checks at the end warn of an agent that ignores its context, and end a run that could only spend money on
a mistake in its set-up.
"""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

from autoctx.core.case import Attempt, Case, Outcome, mean_score
from autoctx.core.changes import describe_change
from autoctx.core.codec import encode
from autoctx.core.errors import Halt
from autoctx.core.examples import example_marks, redact, rows_behind, texts_of
from autoctx.core.run import GateDecision, Generation
from autoctx.core.text import brief
from autoctx.gates import promotion
from autoctx.gates.audit import Part
from autoctx.gates.draft import Burden, Replay, convincing
from autoctx.reports import run_files
from autoctx.runtime import lost_answers
from autoctx.runtime.context import RunContext
from autoctx.runtime.proposer import REAL_GAIN, Proposal, Proposer, in_turn, rows_must_add
from autoctx.scenarios.base import require_working
from autoctx.search.proposers import Analysis
from autoctx.search.state import (
    KEPT_ANCESTORS,
    KEPT_READ,
    WINDOW,
    Draft,
    Pipeline,
    Search,
    pruned,
    rate,
    sample_parent,
)
from autoctx.store import cases, claims, memory, runs, scenarios
from autoctx.store.runs import StoredAttempt
from autoctx_runtime.bundle import ENTRIES, WORKED, Bundle
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import mark_of, words_of


@dataclass(frozen=True)
class Round:
    parent: list[Attempt]
    child: list[Attempt]
    replay: Replay | None = None
    """Set when the round began with the failures that the child was written to mend."""

    @property
    def differences(self) -> list[float]:
        """The child's leads, without must-pass and regression cases, which are in every round."""
        both = [(p, c) for p, c in zip(self.parent, self.child, strict=True) if not p.case.guards]
        return [promotion.pair(p.case.unit, [p.outcome], [c.outcome]).difference for p, c in both]

    @property
    def weighted(self) -> list[float]:
        return self.replay.weighted if self.replay else self.differences

    @property
    def gain(self) -> float:
        leads = self.weighted
        return sum(leads) / max(len(leads), 1)

    @property
    def moved_on(self) -> bool:
        """Whether the replayed cases still fail, but mostly in a new way, as when one fault hid another."""
        if not self.replay or any(self.replay.mended):
            return False
        both = [
            (p.outcome, c.outcome) for p, c in zip(self.parent, self.child, strict=True) if not p.case.guards
        ]
        changed = [_other_complaint(p, c) for p, c in both[: len(self.replay.mended)]]
        return 2 * sum(changed) > len(changed)

    def plus(self, other: "Round") -> "Round":
        return Round(self.parent + other.parent, self.child + other.child)

    @property
    def must_pass_change(self) -> int:
        """-1 when the child breaks a must-pass case, else how many it mends."""
        both = zip(self.parent, self.child, strict=True)
        changes = [c.outcome.passed - p.outcome.passed for p, c in both if p.case.must_pass]
        return -1 if -1 in changes else sum(changes)

    def under_floor(self, floor: float) -> str | None:
        """Return why the child would be vetoed, with what a model needs to mend it."""
        for before, after in zip(self.parent, self.child, strict=True):
            pair = promotion.pair("", [before.outcome], [after.outcome])
            if pair.incumbent and promotion.under_floor([pair], floor):
                what = "is below the floor" if pair.candidate else "fails"
                return f"it {what} on {after.case.input}: {brief(after.outcome.feedback, 900)}"
        return None

    @property
    def regression_change(self) -> int:
        both = zip(self.parent, self.child, strict=True)
        return sum(c.outcome.passed - p.outcome.passed for p, c in both if p.case.regression)


def _other_complaint(before: Outcome, after: Outcome) -> bool:
    """Return whether the feedback differs in more than the words that repeat an answer."""
    said = {*words_of(before.output), *words_of(after.output)}
    one, other = ([word for word in words_of(side.feedback) if word not in said] for side in (before, after))
    return one != other and not after.error


def play_round(run: RunContext, parent: Bundle, child: Bundle, cases: list[Case]) -> Round:
    first = run.play_learn(parent, cases)
    require_working([attempt.outcome for attempt in first])
    return Round(first, run.play_learn(child, cases))


@dataclass
class GenerationState:
    """What the tasks of one generation have found so far. `store_generation` keeps it."""

    number: int
    parent: Bundle
    practice: list[Attempt]
    """The parent's attempts, from which the proposers learn."""
    proposers: list[Proposer]
    pipeline: Pipeline
    cursor: int
    analysis: Analysis = field(default_factory=lambda: Analysis([], []))
    asked: list[Proposer] = field(default_factory=list)
    fruitless: dict[Proposer, str] = field(default_factory=dict)
    """Proposers whose turn cost a call or gave only refused edits, with the curator's reasons."""
    refusals: list[str] = field(default_factory=list)
    shown: list[Case] = field(default_factory=list)
    """The cases that any proposer's model has read."""
    proposer: Proposer | None = None
    proposal: Proposal = field(default_factory=Proposal)
    child: Bundle | None = None
    round: Round = field(default_factory=lambda: Round([], []))
    aimed: bool = False
    """The round starts with the cases nearest to the change."""
    screened: dict[str, bool] = field(default_factory=dict)
    won_back: list[Part] = field(default_factory=list)
    """The answers that the parent has lost, and that the child gets right again."""
    kept: bool = False
    reason: str = "nothing was proposed"

    @property
    def competing(self) -> list[str]:
        return [proposer.name for proposer in self.proposers if proposer.competes]

    @property
    def mean_scores(self) -> tuple[float | None, float | None]:
        """The parent's and the child's. A replay picks its cases, so there the child's is an estimate."""
        if self.round.replay:
            before = mean_score(attempt.outcome for attempt in self.practice) or 0.0
            return before, min(1.0, max(0.0, before + self.round.gain))
        sides = (side or self.practice for side in (self.round.parent, self.round.child))
        parent, child = (mean_score(attempt.outcome for attempt in side) for side in sides)
        return parent, child

    def turns(self, run: RunContext) -> list[Proposer]:
        """Return the proposers in the order of their turns: those that are due, then by their records."""
        ranked = in_turn(run, self.proposers, run.rng(self.number, "proposer"))
        due = [proposer for proposer in self.proposers if proposer.is_due(run, self.number)]
        last = [proposer for proposer in self.proposers if proposer.has_backlog(run)]
        return list(dict.fromkeys([*due, *ranked, *last]))

    def burden(self, run: RunContext) -> Burden:
        """Return what the child has to show. Luck must not push out an entry that has proved itself."""
        burden = self.proposer.burden if self.proposer else "gain"
        if burden == "no harm" or run.search_rules.keeps_ties or self.round.moved_on:
            return "no harm"
        if self.proposer and self.proposer.quotes and rows_must_add(run) and self.round.must_pass_change <= 0:
            return "convince"
        retired = (self.child or self.parent).changes_from(self.parent)[1]
        return "convince" if any(c.id in run.search.credited for c in retired) else burden


NEAR_THE_BEST = 0.1


def pick_parent(run: RunContext, number: int, due: Sequence[Proposer]) -> Draft:
    """Return the draft that this generation tries to improve. A model stays with the best while it gains."""
    climbing = run.reflective and not run.search.stalled
    if run.search_rules.greedy or climbing or any(proposer.priority for proposer in due):
        return run.search.champion
    least = (run.search.champion.mean or 0.0) - NEAR_THE_BEST  # a model would only learn the same again
    pool = [draft for draft in run.search.drafts if not run.reflective or (draft.mean or 0.0) >= least]
    return sample_parent(pool, run.rng(number, "parent"))


def advance(run: RunContext, state: GenerationState) -> tuple[Search, float]:
    """Return the search after this generation, and the rating of the bundle that it was about."""
    search, proposer, unit = deepcopy(run.search), state.proposer, run.scenario.scale.unit
    search.generation, search.cursor, search.pipeline = state.number, state.cursor, deepcopy(state.pipeline)
    search.stalled = 0 if state.kept else search.stalled + 1
    search.barren = 0 if state.child else search.barren + 1
    search.screened |= state.screened
    for one in state.proposers:
        one.update(search, run.search, state)
    parent = next(draft for draft in search.drafts if draft.digest == state.parent.digest)
    _credit(run, search, state, parent)
    if any(one.reads_failures for one in state.asked):
        parent.read = list(dict.fromkeys([*parent.read, *(a.case.id for a in state.analysis.read)]))[
            -KEPT_READ:
        ]
    search.shown = list(dict.fromkeys([*search.shown, *(case.id for case in state.shown)]))[-KEPT_READ:]
    parent.record(_scores(state.practice + state.round.parent))
    if run.reflective and run.is_draft_of(parent.digest, runs.state(run.db, run.run_id).opening):
        search.served_answers = lost_answers.answered_right(run, state.practice + state.round.parent)
    if state.child is None or proposer is None:
        return search, parent.elo

    score = mean_score(a.outcome for a in (state.practice if state.round.replay else state.round.parent))
    if score is not None and not state.aimed:  # such a round picks its cases
        score /= unit
        search.opening_score = search.opening_score if search.recent else score
        search.recent = [*search.recent, score][-2 * WINDOW :]
    games = [max(-1.0, min(1.0, difference / unit)) for difference in state.round.differences]
    elo = rate(parent.elo, state.round.weighted if state.round.replay else games)
    child = Draft(state.child.digest, elo, _scores(state.round.child))
    if run.reflective:
        child.mended = [case for case, score in child.scores.items() if score > parent.scores.get(case, 1)]
        child.ancestors = [parent.digest, *parent.ancestors][:KEPT_ANCESTORS]
    if state.kept:
        rivals = [] if proposer.by_person else search.drafts  # their children would lose the edit
        replaced = state.round.moved_on or state.won_back
        rivals = [draft for draft in rivals if not (draft is parent and replaced)]
        child.elo = max(child.elo, parent.elo) if state.won_back else child.elo
        search.drafts = pruned([*(d for d in rivals if d.digest != child.digest), child])
    if state.kept and convincing(state.round.differences):
        search.credited += [c.id for c in state.child.changes_from(state.parent)[0] if c.kind in ENTRIES]
    return search, child.elo


def _credit(run: RunContext, search: Search, state: GenerationState, parent: Draft) -> None:
    """Record what each turn gained and cost. A gain gives the other proposers one more try."""
    paid = len(state.round.child) + sum(a.case.id not in parent.scores for a in state.round.parent)
    gained = state.kept and not state.round.moved_on
    if gained:
        search.misses = {name: max(0, misses - 1) for name, misses in search.misses.items()}
    for one in state.asked:
        if one.priority or not (one is state.proposer or one in state.fruitless):
            continue
        won = one is state.proposer and state.kept
        rounds = paid / (2 * run.config.round_size) if one is state.proposer else 0.0
        search.pipeline.credit(one.name, won, state.round.gain if gained else REAL_GAIN, max(rounds, 0.5))
        missed = 0.5 if won else 1  # new feedback may be progress, or only new words
        search.misses[one.name] = 0 if won and gained else search.misses.get(one.name, 0) + missed


def _scores(attempts: list[Attempt]) -> dict[str, float]:
    scored = (a for a in attempts if not a.case.regression)
    return {a.case.id: a.outcome.score for a in scored if a.outcome.score is not None}


def is_filtered(run: RunContext, attempts: Iterable[Attempt]) -> bool:
    return bool(run.search.screened) or any(attempt.outcome.refused for attempt in attempts)


def screened(run: RunContext, bundle: Bundle, known: dict[str, bool], most: int) -> Bundle:
    """Keep only the examples whose row passes when it is sent alone.

    It tries at `most` so many rows, and adds what it finds to `known`.
    """
    rows = [case for case in rows_behind(bundle.of(*WORKED), run.learn) if case.id in run.by_id]
    untried = [case for case in rows if case.id not in known][:most]
    known |= {a.case.id: not a.outcome.refused for a in run.play_learn(run.scenario.baseline(), untried)}
    barred = {mark for case in rows if not known.get(case.id) for mark in example_marks(case)}
    return bundle.without(*(example for example in bundle.of(*WORKED) if mark_of(example.text) in barred))


NEXT_TO_NOTHING = 0.1
WITH_COACH = 3
"""The generations in which a model's lessons may still teach the agent the form."""


def require_answering_model(run: RunContext) -> None:
    """Fail a run that has nothing to show because the roles' provider turned every call away."""
    state, roles = runs.state(run.db, run.run_id), list(run.config.routes)
    if not roles or not run.is_draft_of(state.draft, state.opening):
        return
    if (cause := claims.all_refused(run.db, run.run_id, roles, state.failures_from)) is not None:
        raise AutoctxError(f"The provider refused every call. {cause.rstrip('.')}.")


def require_matching_form(run: RunContext, number: int, attempts: Sequence[Attempt]) -> None:
    """End a run that scores next to nothing because its answers have the wrong form."""
    due = WITH_COACH if "coach" in run.config.routes else 1
    scored = [attempt for attempt in attempts if attempt.outcome.score is not None]
    best = max(run.search.champion.mean or 0, mean_score(a.outcome for a in scored) or 0)
    if number >= due and best <= NEXT_TO_NOTHING and (message := run.scenario.wrong_form(scored)):
        raise InputError(message)


ROUNDS = 3
PROBES = 10


def check_context_use(run: RunContext, number: int, child: Bundle | None, played: Round) -> None:
    """Warn when the agent seems to ignore its context.

    Only while the agent has nothing yet: later, a change that does nothing is ordinary.
    """
    if not run.scenario.own_agent or number > ROUNDS or child is None:
        return
    past = runs.generations_of_scenario(run.db, run.name, run.search.epoch)
    if len(past) != number:
        return
    wins, losses = sum(g.wins for g in past), sum(g.losses for g in past)
    same = all(p.outcome.output == c.outcome.output for p, c in zip(played.parent, played.child, strict=True))
    if number > 1 and same and wins + losses == 0:
        sign = "its answers did not change when the context did"
    elif number == ROUNDS and wins - losses <= 1.5 * math.sqrt(wins + losses) and _misses(run, child):
        sign = "more of it does no better than chance, and it gets even its own examples wrong"
    else:
        return
    warning = f"The agent seems to ignore its context: {sign}. {run.scenario.if_context_ignored}"
    run.log.warn(warning.strip(), kind="deaf")


def _misses(run: RunContext, bundle: Bundle) -> bool:
    """Tell a slow learner from one that ignores its context. These scores serve nothing else."""
    shown = bundle.of(*WORKED)[:PROBES]
    probe = Bundle(
        (
            *(c for c in bundle.components if c.pinned or c.kind == "prompt"),
            *(replace(c, kind="example") for c in shown),
        )
    )
    asked = [case for case in rows_behind(shown, run.learn) if case.id in run.by_id]
    score = mean_score(attempt.outcome for attempt in run.play_learn(probe, asked))
    return score is not None and score < 0.75


def diagnose(run: RunContext, state: GenerationState) -> None:
    """Look at a committed generation for signs that the run is set up wrongly."""
    require_matching_form(run, state.number, state.round.child or state.practice)
    check_context_use(run, state.number, state.child, state.round)


def nothing_to_learn(attempts: Sequence[Attempt]) -> Halt:
    """Return the reason to end a run in which no attempt fails. Raise if all of them were errors."""
    outcomes = [attempt.outcome for attempt in attempts]
    if all(outcome.score is None for outcome in outcomes):
        require_working(outcomes, 1)
    return Halt("all_pass" if all(outcome.passed for outcome in outcomes) else "unscored")


def store_generation(run: RunContext, state: GenerationState) -> None:
    """Store the generation's row, its attempts and the search's new state, in one transaction.

    It is not retried as the tasks are, since it moves the search on.
    """
    search, elo = advance(run, state)
    decision: GateDecision = "skip" if state.child is None else "advance" if state.kept else "rollback"
    refused = "".join(f"- {refusal}\n" for refusal in state.refusals)
    search.refusals = [redact(refusal) for refusal in state.refusals[:20]] if state.shown else search.refusals
    analysis = state.analysis.markdown()
    analysis += f"\n## Refused by the curator\n\n{refused}" if refused else ""
    added = (state.child or state.parent).changes_from(state.parent)[0]
    sources = state.proposal.shown + rows_behind((c for c in added if c.kind == "example"), run.learn)
    precedents = rows_behind((c for c in added if c.kind == "precedent"), run.learn)
    sides = ([a.outcome for a in side] for side in (state.round.parent or state.practice, state.round.child))
    before, after = state.mean_scores
    row = Generation(
        run_id=run.run_id,
        generation_index=state.number,
        parent=state.parent.digest,
        child=state.child.digest if state.child else None,
        proposer=state.proposer.name if state.proposer else None,
        change=describe_change(state.parent, state.child or state.parent),
        gate_decision=decision,
        reason=state.reason,
        mean_score=after,
        parent_score=before,
        best_score=search.champion.mean,
        elo=elo,
        wins=sum(difference > 0 for difference in state.round.differences),
        losses=sum(difference < 0 for difference in state.round.differences),
        cases=len(state.round.differences),
        analysis=redact(analysis, texts_of(attempt.case for attempt in state.practice)),
        evidence=[case.id for case in sources],
        figures=run.scenario.scale.describe(*sides),
        replayed=bool(state.round.replay),
    )
    parent = state.parent.digest
    stages = [("practice", parent, state.practice), ("parent", parent, state.round.parent)]
    stages.append(("child", row.child or parent, state.round.child))
    played = [
        StoredAttempt(state.number, stage, bundle, encode(a.abridged()))
        for stage, bundle, made in stages
        for a in made
    ]
    db, stored, best = run.db, encode(search), search.champion
    with db.transaction():
        if state.child:
            scenarios.save_bundle(db, state.child, parent, row.proposer or "")
        cases.mark_seen(db, (case.mark for case in sources + precedents + state.shown))
        memory.add_retirements(db, run.name, state.proposal.retirements if state.kept else [])
        memory.mark_offered(db, run.name, _offered(run, state, row))
        runs.add_generation(db, row, played)
        runs.update(
            db, run.run_id, search=stored, draft=best.digest, elo=best.elo, seconds=run.accounts.seconds
        )
        # Otherwise a later run or a person has moved the drafts on, and this run must not put them back.
        if scenarios.get(db, run.name).draft == run.search.champion.digest:
            scenarios.set_drafts(db, run.name, best.digest, stored)
        if run.search.edits:
            scenarios.mark_tried(db, run.name, run.search.edits)
    run.search = search
    if state.child and not state.kept:
        run.dead_ends.add(row, state.parent, state.child)
    run_files.write_generation(run.log.workspace, row, state.child or state.parent)
    _announce(run, row)


def _offered(run: RunContext, state: GenerationState, row: Generation) -> dict[str, str]:
    """Return what came of each of the memory's notes that had its turn, by its id."""
    where = f"in run {row.run_id}, generation {row.generation_index}"

    def outcome(proposer: Proposer) -> str:
        if proposer is state.proposer:
            return f"{'kept' if state.kept else 'rolled back'} {where}: {state.reason}"
        return f"left out {where}: {state.fruitless.get(proposer) or 'the draft already has it'}"

    return {note: outcome(one) for one in state.proposers for note in one.offered_notes(run, state)}


def _announce(run: RunContext, row: Generation) -> None:
    now, open_ended = run.progress(), run.config.night or run.search_rules.greedy
    run.emit(
        "generation_completed",
        " | ".join(filter(None, [row.headline, now.spend.so_far(), "" if open_ended else now.time_left])),
        headline=row.headline,
        generation_index=row.generation_index,
        mean_score=row.mean_score,
        best_score=row.best_score,
        elo=row.elo,
        gate_decision=row.gate_decision,
        seconds_left=None if open_ended else now.seconds_left,
    )
