"""One generation, from picking a parent to the draft gate."""

from dataclasses import replace

from autoctx.core.errors import Halt
from autoctx.gates.draft import threshold
from autoctx.knowledge import pool
from autoctx.knowledge.analysis import failures
from autoctx.knowledge.proposers import MEMORY, MODEL, PERSON
from autoctx.tasks.analyst import analyst
from autoctx.tasks.architect import architect
from autoctx.tasks.coach import coach, duties
from autoctx.tasks.competitor import competitor, propose_strategy
from autoctx.tasks.curator import curator
from autoctx.tasks.deafness import warn_if_deaf
from autoctx.tasks.draft_gate import draft_gate
from autoctx.tasks.record import record
from autoctx.tasks.session import Session
from autoctx.tasks.tournament import tournament_round
from autoctx.tasks.translator import translator
from autoctx.tasks.turn import Turn


def generation(session: Session, number: int, spare: int) -> None:
    search, config = session.search, session.config
    due = duties(session)
    draft = search.champion if due else pool.pick_parent(search.drafts, session.rng(number, "parent"))
    parent = session.bundle(draft.digest)
    attempts = competitor(session, number, parent, spare)
    if not failures(attempts) and set(due) <= {MEMORY} and draft is search.champion:
        raise Halt("all_pass" if all(attempt.outcome.passed for attempt in attempts) else "unscored")

    turn = Turn(number, parent, attempts, search.pipeline, search.cursor)
    competing = search.pipeline.order(session.proposers, session.rng(number, "proposer"))
    for proposer in dict.fromkeys(due + competing + ([MEMORY] if search.offers else [])):
        if _propose(session, turn, proposer):
            break

    if number % config.architect_every == 0:
        turn.pipeline = architect(session, number)

    if turn.child:
        burden = turn.burden(search.credited)
        turn.round, turn.cursor = tournament_round(
            session, number, parent, turn.child, turn.shown, spare - len(attempts), aimed=burden == "convince"
        )
        needed, played = threshold(config.gate, config.min_delta, search.stalled), turn.round
        turn.kept, turn.reason = draft_gate(
            number, needed, played.differences, played.must_pass_change, played.regression_change, burden
        )
    record(session, turn)
    warn_if_deaf(session, number, turn.child, turn.round)


def _propose(session: Session, turn: Turn, proposer: str) -> bool:
    """Gives one proposer its turn, and says whether that led to a child."""
    number, parent, space = turn.number, turn.parent, session.scenario.space
    turn.asked.append(proposer)
    if turn.analysis is None or proposer == MODEL:
        turn.analysis = analyst(session, number, parent, turn.practice, with_model=proposer == MODEL)
    proposal = coach(session, number, proposer, parent, turn.practice, turn.analysis)
    if proposer == MODEL and space:
        proposal = replace(proposal, strategy=propose_strategy(session, number, parent, space, turn.analysis))
    if proposer not in (MODEL, PERSON) and not proposal.deltas:
        return False
    shown = [attempt.case for attempt in turn.analysis.read] if proposer == MODEL else []
    deltas = translator(session, number, parent, proposal)
    curated = curator(session, number, proposer, parent, deltas, shown)
    turn.refusals += curated.refusals
    if not curated.deltas:
        turn.fruitless[proposer] = "; ".join(curated.refusals)
        return False
    turn.proposer, turn.child, turn.shown = proposer, parent.apply(curated.deltas), shown
    turn.retirements = proposal.retirements
    return True
