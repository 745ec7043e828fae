"""The analyst reads failures and their feedback."""

from dataclasses import replace

from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt
from autoctx.core.route import Route
from autoctx.knowledge import prompting
from autoctx.knowledge.analysis import Analysis, analyse
from autoctx.knowledge.forms import Findings
from autoctx.tasks.consult import consult
from autoctx.tasks.explorer import Explored, explore, too_long
from autoctx.tasks.session import Session
from autoctx.tasks.step import say, step
from autoctx.tasks.translator import read


@step("analyst")
def analyst(
    session: Session, number: int, parent: Bundle, attempts: list[Attempt], with_model: bool
) -> Analysis:
    """A model is paid to read only when a model will use its findings."""
    most = min(session.search.pipeline.failures_read, max(1, len({case.unit for case in session.learn}) // 4))
    analysis = analyse(attempts, most, session.rng(number, "analyst"))
    route = session.config.routes.get("analyst")
    if not (with_model and route):
        return analysis
    explored = Explored()
    if too_long(route, analysis):
        explored = explore(session, number, route, attempts, analysis)
    findings = (explored.findings or _read(session, number, route, parent, analysis, explored))[:5]
    say(*(f"The analyst finds: {finding}" for finding in findings))
    return replace(analysis, findings=findings, searches=explored.turns)


def _read(
    session: Session, number: int, route: Route, parent: Bundle, analysis: Analysis, explored: Explored
) -> list[str]:
    sections = {
        "task": [session.scenario.description],
        "playbook": prompting.playbook_lines(parent),
        "patterns": [f"- {line}" for line in analysis.patterns],
        "failures": prompting.failure_lines(route, analysis.read),
    } | ({"searches": explored.turns} if explored.turns else {})
    found = read(session, number, Findings, consult(session, number, "analyst", Findings, sections))
    return found.findings if found else []
