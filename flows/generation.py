"""One generation, from picking a parent to the draft gate."""

from dataclasses import replace

from autoctx.core.errors import Halt
from autoctx.gates.draft import threshold
from autoctx.knowledge import pool
from autoctx.knowledge.analysis import Analysis, failures
from autoctx.knowledge.proposers import ARCHITECT, MEMORY, MODEL, PERSON
from autoctx.tasks.analyst import analyst
from autoctx.tasks.architect import architect
from autoctx.tasks.coach import coach, duties
from autoctx.tasks.competitor import competitor, propose_strategy, write
from autoctx.tasks.curator import curator
from autoctx.tasks.deafness import warn_if_deaf
from autoctx.tasks.draft_gate import draft_gate
from autoctx.tasks.record import record
from autoctx.tasks.scrutiny import check_judge
from autoctx.tasks.session import Session
from autoctx.tasks.toolsmith import tool_is_due, toolsmith
from autoctx.tasks.tournament import tournament_round
from autoctx.tasks.translator import Proposal, translator
from autoctx.tasks.turn import Turn


def generation(session: Session, number: int, spare: int) -> None:
    search, config, scenario = session.search, session.config, session.scenario
    due = duties(session)
    draft = (
        search.champion
        if due or config.single
        else pool.pick_parent(search.drafts, session.rng(number, "parent"))
    )
    parent = session.bundle(draft.digest)
    attempts = competitor(session, number, parent, spare)
    turn = Turn(number, parent, attempts, search.pipeline, search.cursor, scenario.keeps_ties, scenario.unit)
    if config.single and number == 1:
        turn.reason = "the first attempt"
        record(session, turn)
        return
    if scenario.judge and number == 1:
        check_judge(session)
    if not failures(attempts) and set(due) <= {MEMORY} and draft is search.champion:
        if scenario.judge and number == 1:  # or the run would have no output to show
            record(session, turn)
        raise Halt("all_pass" if all(attempt.outcome.passed for attempt in attempts) else "unscored")

    competing = search.pipeline.order(session.proposers, session.rng(number, "proposer"))
    first = due + ([ARCHITECT] if tool_is_due(session, number) else [])
    for proposer in dict.fromkeys(first + competing + ([MEMORY] if search.offers else [])):
        if _propose(session, turn, proposer):
            break

    if number % config.architect_every == 0 and not config.single:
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
        if scenario.gauge:
            veto = played.under_floor(scenario.floor)
            turn.kept, turn.reason = turn.kept and not veto, veto or played.lead(scenario.gauge)
    record(session, turn)
    warn_if_deaf(session, number, turn.child, turn.round)


def _propose(session: Session, turn: Turn, proposer: str) -> bool:
    """Gives one proposer its turn, and says whether that led to a child."""
    number, parent, scenario = turn.number, turn.parent, session.scenario
    turn.asked.append(proposer)
    coached = proposer == MODEL and not scenario.craft
    if turn.analysis is None or coached:
        turn.analysis = analyst(session, number, parent, turn.practice, with_model=coached)
    proposal = _proposal(session, turn, proposer, turn.analysis)
    turn.refusals += proposal.refusals
    paid = proposer in (MODEL, ARCHITECT)
    if not (paid or proposer == PERSON or proposal.deltas):
        return False
    shown = [attempt.case for attempt in turn.analysis.read] if paid and not scenario.craft else []
    deltas = translator(session, number, parent, proposal)
    curated = curator(session, number, proposer, parent, deltas, shown)
    turn.refusals += curated.refusals
    if not curated.deltas:
        turn.fruitless[proposer] = "; ".join(curated.refusals)
        return False
    turn.proposer, turn.child, turn.shown = proposer, parent.apply(curated.deltas), shown
    turn.retirements = proposal.retirements
    return True


def _proposal(session: Session, turn: Turn, proposer: str, analysis: Analysis) -> Proposal:
    number, parent, scenario = turn.number, turn.parent, session.scenario
    if proposer == ARCHITECT:
        return toolsmith(session, number, parent, analysis)
    if proposer == MODEL and scenario.craft:
        return write(
            session, number, parent, scenario.craft, turn.practice if scenario.gauge else analysis.read
        )
    proposal = coach(session, number, proposer, parent, turn.practice, analysis)
    if proposer == MODEL and scenario.space:
        return replace(proposal, strategy=propose_strategy(session, number, parent, scenario.space, analysis))
    return proposal
