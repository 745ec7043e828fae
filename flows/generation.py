"""One generation, from picking a parent to the draft gate."""

from copy import copy
from dataclasses import replace

from autoctx.core.errors import Halt
from autoctx.gates.draft import threshold
from autoctx.knowledge import pool
from autoctx.knowledge.analysis import failures
from autoctx.knowledge.proposers import MODEL, PERSON
from autoctx.knowledge.search import unseen_by
from autoctx.tasks.analyst import analyst
from autoctx.tasks.architect import architect
from autoctx.tasks.coach import coach
from autoctx.tasks.competitor import competitor, propose_strategy
from autoctx.tasks.curator import curator
from autoctx.tasks.deafness import warn_if_deaf
from autoctx.tasks.draft_gate import draft_gate
from autoctx.tasks.record import Turn, record
from autoctx.tasks.session import Session
from autoctx.tasks.tournament import tournament_round
from autoctx.tasks.translator import translator


def generation(session: Session, number: int, spare: int) -> None:
    search, config = session.search, session.config
    edited = bool(search.edits)
    draft = search.champion if edited else pool.pick_parent(search.drafts, session.rng(number, "parent"))
    parent = session.bundle(draft.digest)
    attempts = competitor(session, number, parent, spare)
    if not failures(attempts) and not edited and draft is search.champion:
        raise Halt("all_pass" if all(attempt.outcome.passed for attempt in attempts) else "unscored")

    turn = Turn(number, parent, attempts, search.pipeline, search.cursor)
    order = search.pipeline.order(session.proposers, session.rng(number, "proposer"))
    for proposer in [PERSON, *order] if edited else order:
        if _propose(session, turn, proposer):
            break

    if number % config.architect_every == 0:
        turn.pipeline = architect(session, number)

    if turn.child:
        ring = copy(search)
        usable = unseen_by([parent, turn.child], session.learn, turn.shown)
        played = ring.next_cases(session.ring, config.round_size, usable)
        turn.cursor = ring.cursor
        turn.round = tournament_round(session, number, parent, turn.child, played)
        needed = threshold(config.gate, config.min_delta, search.stalled)
        turn.kept, turn.reason = draft_gate(
            number, needed, turn.round.gain, turn.round.must_pass_change, favoured=turn.proposer == PERSON
        )
    record(session, turn)
    warn_if_deaf(session, number, turn.child, turn.round)


def _propose(session: Session, turn: Turn, proposer: str) -> bool:
    """Gives one proposer its turn, and says whether that led to a child."""
    number, parent, space = turn.number, turn.parent, session.scenario.space
    if turn.analysis is None or proposer == MODEL:
        turn.analysis = analyst(session, number, parent, turn.practice, with_model=proposer == MODEL)
    proposal = coach(session, number, proposer, parent, turn.practice, turn.analysis)
    if proposer == MODEL and space:
        proposal = replace(proposal, strategy=propose_strategy(session, number, parent, space, turn.analysis))
    if proposer != MODEL and not proposal.deltas:
        return False
    shown = [attempt.case for attempt in turn.analysis.read] if proposer == MODEL else []
    deltas = translator(session, number, parent, proposal)
    curated = curator(session, number, proposer, parent, deltas, shown)
    turn.refusals += curated.refusals
    if not curated.deltas:
        turn.fruitless += [proposer] if proposer != PERSON else []
        return False
    turn.proposer, turn.child, turn.shown = proposer, parent.apply(curated.deltas), shown
    return True
