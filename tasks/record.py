"""Commits a generation: its row, its attempts and the new state of the search, in one transaction."""

import math

from autoctx.core.bundle import describe_change
from autoctx.core.case import Case, mark_of, mean_score
from autoctx.core.codec import encode
from autoctx.core.run import GateDecision, Generation
from autoctx.knowledge.proposers import MEMORY, PERSON
from autoctx.reports import run_files
from autoctx.store import bundles, cases, findings, generations, notes, runs, scenarios
from autoctx.store.generations import StoredAttempt
from autoctx.tasks.allowance import share_done
from autoctx.tasks.session import Session
from autoctx.tasks.turn import Turn, advance


def record(session: Session, turn: Turn) -> None:
    search, elo = advance(session.search, turn)
    decision: GateDecision = "skip" if turn.child is None else "advance" if turn.kept else "rollback"
    refused = "".join(f"- {refusal}\n" for refusal in turn.refusals)
    added = (turn.child or turn.parent).changes_from(turn.parent)[0]
    sources = turn.shown + [Case(component.text) for component in added if component.kind == "example"]
    gauge, sides = session.scenario.gauge, (turn.round.parent or turn.practice, turn.round.child)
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
        figures=gauge.describe(*([a.outcome for a in side] for side in sides)) if gauge else "",
    )
    parent = turn.parent.digest
    stages = [("practice", parent, turn.practice), ("parent", parent, turn.round.parent)]
    stages.append(("child", row.child or parent, turn.round.child))
    played = [
        StoredAttempt(turn.number, stage, bundle, encode(a.abridged()))
        for stage, bundle, made in stages
        for a in made
    ]
    db, stored, best = session.db, encode(search), search.champion
    with db.transaction():
        if turn.child:
            bundles.save(db, turn.child, parent, turn.proposer or "")
        cases.mark_seen(db, (case.mark for case in sources))
        cases.mark_seen(db, (mark_of(component.text) for component in added if component.kind == "precedent"))
        findings.add_retirements(db, session.name, turn.retirements if turn.kept else [])
        notes.mark_offered(db, session.name, _offered(session, turn, row))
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
        session.dead_ends.add(turn.child.digest, added)
    run_files.write_generation(session.log.workspace, row, turn.child or turn.parent)
    _announce(session, row)


def _offered(session: Session, turn: Turn, row: Generation) -> dict[str, str]:
    """What came of each note that had its turn. A person's edit is always asked first."""
    place = f"in run {row.run_id}, generation {row.generation_index}"

    def outcome(proposer: str) -> str:
        if proposer == turn.proposer:
            return f"{'kept' if turn.kept else 'rolled back'} {place}: {turn.reason}"
        return f"left out {place}: {turn.fruitless.get(proposer) or 'the draft already has it'}"

    found = {delta.add.id: outcome(PERSON) for delta in session.search.edit_deltas if delta.add}
    return found | ({session.search.offers[0].id: outcome(MEMORY)} if MEMORY in turn.asked else {})


def _announce(session: Session, row: Generation) -> None:
    spend, share = session.books.spend, share_done(session)
    open_ended = session.config.night or session.config.single
    left = session.books.seconds * max(0, 1 - share) / share if share and not open_ended else None
    time_left = "until a plateau" if left is None else f"about {_duration(left)} left"
    session.emit(
        "generation_completed",
        " | ".join([row.headline, spend.describe(), *([] if open_ended else [time_left])]),
        generation_index=row.generation_index,
        mean_score=row.mean_score,
        best_score=row.best_score,
        elo=row.elo,
        gate_decision=row.gate_decision,
        seconds_left=left,
    )


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"
