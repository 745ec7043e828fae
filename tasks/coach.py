"""The coach proposes a small edit: a model's, a model-free proposer's, or a person's."""

from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt
from autoctx.knowledge import forms, prompting
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.proposers import MODEL, PERSON, Material
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.translator import Proposal


@step("coach", "generation {number}: coach ({proposer})")
def coach(
    session: Session, number: int, proposer: str, parent: Bundle, attempts: list[Attempt], analysis: Analysis
) -> Proposal:
    if proposer == PERSON:
        return Proposal(session.search.edit_deltas)
    if proposer != MODEL:
        material = Material(
            parent, attempts, session.learn, session.scenario.space, session.config.context_tokens
        )
        return Proposal(session.model_free[proposer](material, session.rng(number, proposer)))
    route = session.config.routes.get("coach")
    if route is None:
        return Proposal()
    sections = {
        "task": [session.scenario.description],
        "playbook": prompting.playbook_lines(parent),
        "dead_ends": [f"- {text}" for text in reversed(session.dead_ends.advice[-30:])],
        "findings": [f"- {line}" for line in analysis.findings or analysis.patterns],
        "failures": prompting.failure_lines(route, analysis.read),
    }
    return Proposal(edit=consult(session, number, "coach", forms.edit_form(route.tier), sections))
