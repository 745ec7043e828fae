"""Commits a generation: its row, its attempts and the new state of the search, in one transaction."""

import math
from copy import deepcopy
from dataclasses import dataclass, field

from autoctx.core.bundle import Bundle, describe_change
from autoctx.core.case import Attempt, Case, mean_score
from autoctx.core.codec import encode
from autoctx.core.run import GateDecision, Generation
from autoctx.core.spend import Spend
from autoctx.knowledge import pool
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.pipeline import Pipeline
from autoctx.knowledge.proposers import PERSON
from autoctx.knowledge.search import WINDOW, Search
from autoctx.reports import run_files
from autoctx.store import bundles, cases, generations, runs, scenarios
from autoctx.store.generations import StoredAttempt
from autoctx.tasks.allowance import share_done
from autoctx.tasks.session import Session
from autoctx.tasks.tournament import Round


@dataclass
class Turn:
    """What happened in one generation."""

    number: int
    parent: Bundle
    practice: list[Attempt]
    pipeline: Pipeline
    cursor: int
    analysis: Analysis | None = None
    proposer: str | None = None
    child: Bundle | None = None
    shown: list[Case] = field(default_factory=list)
    fruitless: list[str] = field(default_factory=list)
    """Proposers whose turn cost a call or gave only refused edits."""
    refusals: list[str] = field(default_factory=list)
    round: Round = field(default_factory=lambda: Round([], []))
    kept: bool = False
    reason: str = "nothing was proposed"


def _scores(attempts: list[Attempt]) -> dict[str, float]:
    return {a.case.id: a.outcome.score for a in attempts if a.outcome.score is not None}


def _advance(before: Search, turn: Turn) -> tuple[Search, float]:
    """The search after this turn, and the rating of the bundle that the turn was about."""
    search = deepcopy(before)
    search.generation, search.cursor, search.pipeline = turn.number, turn.cursor, deepcopy(turn.pipeline)
    search.stalled = 0 if turn.kept else search.stalled + 1
    search.barren = 0 if turn.child else search.barren + 1
    search.edits, search.edit_deltas = [], []
    for proposer in turn.fruitless:
        search.pipeline.credit(proposer, won=False)
    parent = next(draft for draft in search.drafts if draft.digest == turn.parent.digest)
    parent.record(_scores(turn.practice + turn.round.parent))
    if turn.child is None or turn.proposer is None:
        return search, parent.elo

    if turn.proposer != PERSON:
        search.pipeline.credit(turn.proposer, turn.kept)
    if (score := mean_score(attempt.outcome for attempt in turn.round.parent)) is not None:
        search.opening_score = search.opening_score if search.recent else score
        search.recent = [*search.recent, score][-2 * WINDOW :]
    child = pool.Draft(
        turn.child.digest, pool.rate(parent.elo, turn.round.differences), _scores(turn.round.child)
    )
    if turn.kept:
        search.drafts = pool.pruned([*(d for d in search.drafts if d.digest != child.digest), child])
    return search, child.elo


def record(session: Session, turn: Turn) -> None:
    search, elo = _advance(session.search, turn)
    decision: GateDecision = "skip" if turn.child is None else "advance" if turn.kept else "rollback"
    refused = "".join(f"- {refusal}\n" for refusal in turn.refusals)
    added = (turn.child or turn.parent).changes_from(turn.parent)[0]
    sources = turn.shown + [Case(component.text) for component in added if component.kind == "example"]
    row = Generation(
        run_id=session.run_id,
        generation_index=turn.number,
        parent=turn.parent.digest,
        child=turn.child.digest if turn.child else None,
        proposer=turn.proposer,
        change=describe_change(turn.parent, turn.child or turn.parent),
        gate_decision=decision,
        reason=turn.reason,
        mean_score=mean_score(attempt.outcome for attempt in turn.round.child or turn.practice),
        parent_score=mean_score(attempt.outcome for attempt in turn.round.parent or turn.practice),
        best_score=search.champion.mean,
        elo=elo,
        wins=sum(difference > 0 for difference in turn.round.differences),
        losses=sum(difference < 0 for difference in turn.round.differences),
        cases=len(turn.round.differences),
        analysis=(turn.analysis.markdown() if turn.analysis else "")
        + (f"\n## Refused by the curator\n\n{refused}" if refused else ""),
        evidence=[case.id for case in sources],
    )
    parent = turn.parent.digest
    stages = [("practice", parent, turn.practice), ("parent", parent, turn.round.parent)]
    stages.append(("child", row.child or parent, turn.round.child))
    played = [
        StoredAttempt(turn.number, stage, bundle, encode(a)) for stage, bundle, made in stages for a in made
    ]
    db, stored, best = session.db, encode(search), search.champion
    with db.transaction():
        if turn.child:
            bundles.save(db, turn.child, parent, turn.proposer or "")
        cases.mark_seen(db, (case.mark for case in sources))
        generations.add(db, row, played)
        runs.update(
            db, session.run_id, search=stored, draft=best.digest, elo=best.elo, seconds=session.books.seconds
        )
        # Otherwise a later run or a person has moved the drafts on, and this run must not put them back.
        if scenarios.get(db, session.name).draft == session.search.champion.digest:
            scenarios.set_drafts(db, session.name, best.digest, stored)
        if session.search.edits:
            scenarios.mark_tried(db, session.name, session.search.edits)
    session.search = search
    if turn.child and not turn.kept:
        session.dead_ends.add(turn.parent, turn.child)
    run_files.write_generation(session.log.workspace, row, turn.child or turn.parent)
    _announce(session, row)


def _announce(session: Session, row: Generation) -> None:
    spend, share = Spend.of(session.books.total), share_done(session)
    left = session.books.seconds * max(0, 1 - share) / share if share else None
    time_left = "until a plateau" if left is None else f"about {_duration(left)} left"
    session.emit(
        "generation_completed",
        f"{row.headline} | {spend.describe()} | {time_left}",
        generation_index=row.generation_index,
        mean_score=row.mean_score,
        best_score=row.best_score,
        elo=row.elo,
        gate_decision=row.gate_decision,
        seconds_left=left,
    )


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"
