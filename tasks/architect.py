"""The architect, every few generations, changes the pipeline and may write a tool."""

from collections.abc import Sequence
from contextlib import closing

from autoctx.core.text import cut
from autoctx.executors.sandbox import Sandbox
from autoctx.orchestration.task import step
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import GenerationState
from autoctx.runtime.proposer import Proposal, Proposer, consult, read, reading_factor
from autoctx.search import prompting
from autoctx.search.evidence import Item, records_of
from autoctx.search.prompting import PipelineChange
from autoctx.search.state import FAILURES_READ, Pipeline
from autoctx.store import runs
from autoctx_runtime.bundle import Delta


@step("architect")
def architect(run: RunContext, number: int, names: list[str]) -> Pipeline:
    """Return the pipeline with losing proposers benched, by rule and by the architect's model."""
    pipeline, factor, change = run.search.pipeline, reading_factor(run), None
    if "architect" in run.config.routes:
        past = runs.generations(run.db, run.run_id, last=20)
        sections = {
            "proposers": [
                f"- {n}: won {pipeline.record(n).wins}, lost {pipeline.record(n).losses}" for n in names
            ],
            "pipeline": [pipeline.describe(names, factor)],
            "history": [f"- {g.proposer}: {g.change}: {g.reason}" for g in reversed(past) if g.child],
        }
        change = read(
            run, number, PipelineChange, consult(run, number, "architect", PipelineChange, sections)
        )
    change = change or PipelineChange(bench=[], failures_read=None)
    asked = change.failures_read or 0
    wanted = max(FAILURES_READ[0], asked // factor) if asked in FAILURES_READ else None
    return pipeline.revised(names, number, change.bench, wanted)


TRIES = 2


class Toolsmith(Proposer):
    """The architect's model writes a tool every few generations. It goes to a round like any edit."""

    name, role, competes, order = "architect", "architect", False, 3

    def applies(self, run: RunContext) -> bool:
        return run.search_rules.tools

    def is_due(self, run: RunContext, number: int) -> bool:
        return number % run.config.architect_every == 0 and self.name not in run.search.pipeline.benched

    @step("architect", "generation {state.number}: architect's tool")
    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        parent, analysis = state.parent, state.analysis
        shown = [attempt.case for attempt in analysis.read]
        scenario = run.scenario
        inputs = scenario.tool_inputs(analysis.read[:2])
        sections: dict[str, Sequence[Item]] = {
            "task": [scenario.description],
            "tools": [program.text for program in parent.of("program")],
            "playbook": prompting.playbook_lines(parent, analysis.subject),
            "inputs": [] if inputs == [attempt.case.input for attempt in analysis.read[:2]] else inputs,
            "failures": records_of(analysis.read),
            "last": [],
        }
        refusals = []
        with closing(Sandbox()) as sandbox:
            for attempt in range(TRIES):
                whole = {"input": run.search_rules.tool_input}
                reply = consult(
                    run,
                    state.number,
                    "architect",
                    prompting.Tool,
                    sections,
                    f"tool {attempt}",
                    "toolsmith",
                    whole,
                )
                tool = prompting.read_tool(reply or "")
                if not tool.code.strip():
                    break
                try:
                    new = prompting.checked_tool(tool, sandbox)
                except ValueError as error:
                    refusals.append(f"the architect's tool did not pass its own examples: {error}")
                    sections["last"] = [f"It was refused: {error}.", cut(tool.code, 600)]
                    continue
                old = [Delta(retire=held.id) for held in parent.of("program") if held.topic == new.topic]
                return Proposal([*old, Delta(add=new)], shown=shown, refusals=refusals)
        return Proposal(shown=shown, refusals=refusals)
