"""The coach proposes a small edit: a model's, a model-free proposer's, or one that is waiting."""

from autoctx.core.bundle import Bundle, Delta
from autoctx.core.case import Attempt
from autoctx.core.memory import Retirement
from autoctx.knowledge import forms, prompting
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.proposers import MEMORY, MODEL, PERSON, PRUNE, Material
from autoctx.knowledge.search import PRUNE_EVERY
from autoctx.memory.pruning import prunable
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.translator import Proposal


def duties(session: Session) -> list[str]:
    """What goes before the proposers that compete: a person's edit, pruning, and a lesson from records.

    Records get every other generation, so that a pile of them cannot use up a run's budget.
    """
    search = session.search
    due = {
        PERSON: search.edit_deltas or search.edits,
        PRUNE: search.unpruned + 1 >= PRUNE_EVERY
        and _pruning(session, session.bundle(search.champion.digest)),
        MEMORY: search.offers and search.generation % 2 == 0,
    }
    return [duty for duty, waiting in due.items() if waiting]


def _pruning(session: Session, parent: Bundle) -> list[Retirement]:
    credited = session.search.credited
    return prunable(parent, dict.fromkeys(credited, 1), session.search.today, protected=credited)


@step("coach", "generation {number}: coach ({proposer})")
def coach(
    session: Session, number: int, proposer: str, parent: Bundle, attempts: list[Attempt], analysis: Analysis
) -> Proposal:
    search = session.search
    if proposer == PERSON:
        return Proposal(search.edit_deltas)
    if proposer == MEMORY:
        return Proposal([Delta(add=search.offers[0])])
    if proposer == PRUNE:
        found = _pruning(session, parent)
        return Proposal([Delta(retire=retirement.id) for retirement in found], retirements=found)
    if proposer != MODEL:
        lost = search.pipeline.record(proposer).losses
        material = Material(parent, attempts, session.learn, session.scenario.space, session.policy, lost)
        return Proposal(session.model_free[proposer](material, session.rng(number, proposer)))
    route = session.config.routes.get("coach")
    if route is None:
        return Proposal()
    sections = {
        "task": [session.scenario.description],
        "playbook": prompting.playbook_lines(parent, analysis.subject),
        "dead_ends": [f"- {text}" for text in reversed(session.dead_ends.advice[-30:])],
        "findings": [f"- {line}" for line in analysis.findings or analysis.patterns],
        "failures": prompting.failure_lines(route, analysis.read),
    }
    return Proposal(edit=consult(session, number, "coach", forms.edit_form(route.tier), sections))
