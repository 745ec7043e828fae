"""The architect's other job: writing a tool. It goes to a round like any edit."""

from contextlib import closing

from autoctx.core.bundle import Bundle, Delta
from autoctx.core.text import cut
from autoctx.executors.sandbox import Sandbox
from autoctx.knowledge import programs, prompting
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.proposers import ARCHITECT
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.translator import Proposal

TRIES = 2


def tool_is_due(session: Session, number: int) -> bool:
    able = session.scenario.tools and "architect" in session.config.routes
    return (
        able
        and number % session.config.architect_every == 0
        and ARCHITECT not in session.search.pipeline.benched
    )


@step("architect", "generation {number}: architect's tool")
def toolsmith(session: Session, number: int, parent: Bundle, analysis: Analysis) -> Proposal:
    scenario, route = session.scenario, session.config.routes["architect"]
    inputs = scenario.tool_inputs(analysis.read[:2])
    sections = {
        "task": [scenario.description],
        "tools": [program.text for program in parent.of("program")],
        "playbook": prompting.playbook_lines(parent, analysis.subject),
        "inputs": [] if inputs == [attempt.case.input for attempt in analysis.read[:2]] else inputs,
        "failures": prompting.failure_lines(route, analysis.read),
        "last": [],
    }
    refusals = []
    with closing(Sandbox()) as sandbox:
        for attempt in range(TRIES):
            whole = {"input": scenario.tool_input}
            reply = consult(
                session, number, "architect", programs.Tool, sections, f"tool {attempt}", "toolsmith", whole
            )
            tool = programs.read(reply or "")
            if not tool.code.strip():
                break
            try:
                new = programs.checked(tool, sandbox)
            except ValueError as error:
                refusals.append(f"the architect's tool did not pass its own examples: {error}")
                sections["last"] = [f"It was refused: {error}.", cut(tool.code, 600)]
                continue
            old = [Delta(retire=held.id) for held in parent.of("program") if held.topic == new.topic]
            return Proposal([*old, Delta(add=new)], refusals=refusals)
    return Proposal(refusals=refusals)
