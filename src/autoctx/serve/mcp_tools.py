"""The main MCP tools: starting and following long work, and reading and adding to what is learned."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, Json, WithJsonSchema

from autoctx.api import (
    bundles,
    campaigns,
    jobs,
    memory,
    packages,
    promotion,
    runs,
    scenarios,
    server_limits,
    status,
)
from autoctx.api.server_limits import Asked, ServerBudget
from autoctx.core.options import Device, Family, Gens, MaxCalls, MaxRollouts, MaxUsd
from autoctx.core.run import Generation
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.packages.package import hints_of
from autoctx.reports import campaign
from autoctx.reports.campaign import list_nights
from autoctx.runtime.campaign_file import read_campaign
from autoctx.runtime.config import routes_for
from autoctx.runtime.sources.load import NO_MODEL
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.served import context_of, tested_context, untested
from autoctx_runtime.view import Query

PREFIX = "autocontext_"
Method = TypeVar("Method", bound=Callable[..., object])
Object = Annotated[
    dict[str, Any] | Json[dict[str, Any]], WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "string"}]})
]
"""An object, or its JSON as text."""
Texts = Annotated[
    list[str] | Json[list[str]] | Literal[""],
    WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}),
]
"""A list, or its JSON as text."""
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]


def reads(method: Method) -> Method:
    """Marks a tool that changes nothing and costs nothing, so that a client need not ask its user."""
    vars(method)["reads"] = True
    return method


@dataclass(frozen=True)
class ToolContext:
    """A subclass's own public methods are tools, and their docstrings are what a caller reads."""

    root: Path
    budget: ServerBudget
    offered: list[str]

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.root)

    @property
    def db(self) -> Database:
        return status.cached_database(self.workspace)

    def known(self, name: str, *, runnable: bool = False) -> str:
        server_limits.check_name(self.workspace, self.db, name, runnable=runnable)
        return name

    def runnable(self, name: str) -> str:
        server_limits.check_scenario(self.db, self.known(name, runnable=True), self.budget.caps, {})
        return name

    def begin(
        self, kind: str, subject: str, arguments: Mapping[str, Any], asked: Asked | None = None
    ) -> jobs.JobStatus:
        job_id = self.budget.start(self.workspace, kind, subject, arguments, asked or {})
        return jobs.job_status(self.db, job_id)

    def served(self, name: str, keys: set[str]) -> dict[str, Any]:
        """Return these fields of the package of what a scenario serves."""
        bundle = bundles.bundle_of(self.workspace, self.db, name, "served")
        return packages.package_of(self.workspace, self.db, name, bundle).model_dump(
            mode="json", include=keys
        )

    def listed(self, found: Sequence[scenarios.Suited]) -> list[dict[str, Any]]:
        """Return scenarios that were found, with the scores on learn cases of what each has learned."""
        ended = Counter(run.scenario for run in status.all_runs(self.db) if run.status == "completed")

        def row(one: scenarios.Suited) -> dict[str, Any]:
            name = one.scenario_name
            scores = self.served(name, SCORES) if one.learned else dict.fromkeys(SCORES)
            about = {"display_name": name.replace("_", " ").title(), "completed_runs": ended[name]}
            return vars(one) | scores | about

        return [*map(row, found)]


LATEST = 20
SCORES = {"best_score", "best_elo"}
LEARNED = {
    "display_name",
    "description",
    "playbook",
    "lessons",
    "best_strategy",
    "hints",
    "harness",
    "metadata",
}


def _row(generation: Generation) -> dict[str, object]:
    return {k: v for k, v in asdict(generation).items() if k not in ("run_id", "analysis", "evidence")}


class Runs(ToolContext):
    def start_run(
        self,
        scenario_name: str,
        generations: Gens = None,
        max_usd: MaxUsd = None,
        max_calls: MaxCalls = None,
        max_rollouts: MaxRollouts = None,
    ) -> object:
        """Improve a scenario, and serve the result if a trial confirms it. Returns a job_id at once. It runs
        to a cap or a plateau; generations=0 only tries the draft. Default caps: half of what is left."""
        arguments = {"data": self.runnable(scenario_name), "gens": generations}
        asked = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
        return self.begin("run", scenario_name, arguments, asked)

    def resume_run(
        self,
        run_id: str,
        generations: Gens = None,
        max_usd: MaxUsd = None,
        max_calls: MaxCalls = None,
        max_rollouts: MaxRollouts = None,
    ) -> object:
        """Go on with a run. generations is the new total; the caps are for what it spends from now on."""
        server_limits.check_run(self.db, run_id, self.budget.caps)
        asked = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
        return self.begin("resume", run_id, {"run_id": run_id, "gens": generations}, asked)

    def solve_scenario(self, description: str, generations: Gens = 5) -> object:
        """Write a scenario for a goal in plain language, and improve it. Returns a job_id at once."""
        if not description.strip():
            raise InputError("The description is empty. Say what the agent should get better at.")
        if not routes_for(self.workspace.settings, []):
            raise InputError(f"Writing a scenario {NO_MODEL}")
        return self.begin("solve", brief(description), {"goal": description, "gens": generations})

    def evaluate_bundle(
        self, scenario_name: str, bundle: Literal["served", "draft", "none"] = "served"
    ) -> object:
        """Score a bundle on the learn cases. It learns nothing. Returns a job_id at once."""
        return self.begin(
            "evaluate", scenario_name, {"scenario": self.runnable(scenario_name), "bundle": bundle}
        )

    def reflect(self, scenario_name: str) -> object:
        """Turn recorded failures into unconfirmed lessons. Returns a job_id at once."""
        return self.begin("reflect", scenario_name, {"scenario": self.known(scenario_name)})

    def start_kernel_study(
        self,
        family: Family,
        device: Device = "cuda",
        generations: Gens = None,
        max_usd: MaxUsd = None,
    ) -> object:
        """Evolve a kernel: Triton on cuda, PyTorch on cpu. Returns a job_id at once."""
        arguments = {"family": family, "device": device, "gens": generations}
        return self.begin("kernel", f"{family}-{device}", arguments, {"max_usd": max_usd})

    def start_campaign(self, name: str) -> object:
        """Hold a night now of a campaign that a person has scheduled or run. Returns a job_id at once."""
        files = {listed.campaign: listed.file for listed in reversed(list_nights(self.db))}
        if name not in files:
            raise InputError(f"No campaign {brief(name)!r} is known. They are: {', '.join(files) or 'none'}.")
        campaign, left = read_campaign(self.workspace, files[name]), self.budget.left(self.workspace)
        for entry in campaign.entrants:
            server_limits.check_scenario(self.db, entry.name, self.budget.caps, entry.options)
        asked = {cap: min(own, left.get(cap) or own) for cap, own in vars(campaign.caps).items() if own}
        asked |= {"max_usd": 0.0} if 0 in (campaign.caps.max_usd, left.get("max_usd")) else {}
        return self.begin("campaign", name, {"file": files[name]}, asked)

    @reads
    def campaign_status(self, name: str | None = None) -> object:
        """The morning report of a campaign or a night, as it stands. With no name, a list of the nights."""
        return campaign.list_nights(self.db) if name is None else campaigns.night_status(self.db, name)[1]

    @reads
    def job_status(self, job_id: str) -> object:
        """How a job or a run stands, and once it has ended, its result and verdict."""
        return jobs.job_status(self.db, job_id)

    def stop_job(self, job_id: str) -> object:
        """Ask a job or a run to end once its calls in flight have finished."""
        return jobs.stop(self.workspace, self.db, job_id)

    @reads
    def solve_status(self, job_id: str) -> object:
        """How a solve job stands."""
        found = jobs.job_status(self.db, job_id)
        about: dict[str, object] = {"scenario_name": None, "generations": None, "generations_executed": 0}
        if status.has_run(self.db, job_id):  # its scenario has been written
            state = status.status(self.db, job_id)
            about = {
                "scenario_name": state.run.scenario,
                "generations": state.run.target_generations,
                "generations_executed": len(state.generations),
            }
        return asdict(found) | about | {"result": None}

    @reads
    def solve_result(self, job_id: str) -> object:
        """The result of a solve job that has ended: its verdict and best output, and what is served."""
        found = jobs.job_status(self.db, job_id)
        if found.result is None:
            raise InputError(f"The job is {found.status}, and has no result. {found.error or ''}".strip())
        name = found.result.get("scenario")
        return (self.served(name, LEARNED | SCORES) if name else {}) | found.result

    @reads
    def list_runs(self) -> object:
        """The latest runs."""
        return status.all_runs(self.db)[: 5 * LATEST]

    @reads
    def run_status(self, run_id: str) -> object:
        """A run's latest hundred generations, with their scores. job_status says how it stands."""
        if not status.has_run(self.db, run_id):  # it may be about to begin
            return jobs.job_status(self.db, run_id)
        found = status.status(self.db, run_id)
        return asdict(found) | {
            "status": found.run.status,
            "generations": [*map(_row, found.generations[-5 * LATEST :])],
        }

    @reads
    def read_trajectory(self, run_id: str) -> object:
        """A run's scores and changes, a line for each generation."""
        rows = status.status(self.db, run_id).generations
        return "\n".join(f"- {row.headline}; Elo {row.elo:.0f}" for row in rows) or "No generation has ended."

    @reads
    def run_replay(self, run_id: str, generation: Count, case: Count = 1) -> object:
        """A generation's attempts on learn cases, with the trace and the last frame of one."""
        found = runs.replay(self.db, run_id, generation, case)
        attempts = [{"input": a.case.input} | asdict(a.outcome) | {"trace": None} for a in found.attempts]
        trace = found.attempts[case - 1].outcome.trace if attempts else ""
        return {
            "generation": _row(found.generation),
            "attempts": attempts,
            "trace": trace,
            "frames": found.frames[-1:],
        }


class Knowledge(ToolContext):
    @reads
    def get_context(
        self,
        scenario_name: str,
        query: str = "",
        files: list[str] | None = None,
        topic: str | None = None,
        entry: str | None = None,
        draft: bool = False,
    ) -> object:
        """The context to read before a task. Give the task's input as query, and the files at hand. topic or
        entry opens one that the context points to. draft includes what no trial has confirmed."""
        served = self._bundle(scenario_name, "served")
        bundle, asked = (
            self._bundle(scenario_name, "draft") if draft else served,
            Query.read(query, files or ()),
        )
        found = (context_of if draft else tested_context)(bundle, asked, topic, entry)
        return {
            "context": str(found),
            "prompts": found.prompts,
            "model": found.model,
            "schema": found.schema,
            "digest": found.digest,
            "unconfirmed": bundle != served,
            "notes": untested(bundle, asked, topic, entry),
        }

    @reads
    def read_playbook(self, scenario_name: str) -> object:
        """A scenario's playbook, as Markdown: what is served, what worked and what failed."""
        return memory.playbook(self.workspace, self.db, self.known(scenario_name))

    @reads
    def read_hints(self, scenario_name: str) -> object:
        """The served hints."""
        return hints_of(self._bundle(scenario_name, "served"))

    @reads
    def read_tools(self, scenario_name: str) -> object:
        """The code of the served tools, which the architect wrote."""
        tools = self._bundle(scenario_name, "served").of("program")
        return "\n\n\n".join(f"# {tool.id}\n{tool.text}" for tool in tools)

    @reads
    def read_skills(self, scenario_name: str) -> object:
        """The served lessons, rules and skills."""
        return str(
            Context(
                Bundle(tuple(self._bundle(scenario_name, "served").of("lesson", "rule", "tool", "skill")))
            )
        )

    @reads
    def read_analysis(self, scenario_name: str, generation: Count) -> object:
        """The analyst's findings in that generation, of the latest run that reached it."""
        return memory.analysis(self.db, self.known(scenario_name), generation)

    @reads
    def evidence_list(self, scenario_name: str) -> object:
        """Why the served bundle is served, and the evidence for each of its entries."""
        bundle = self._bundle(scenario_name, "served")
        found = packages.package_of(self.workspace, self.db, scenario_name, bundle).evidence
        texts = {component.id: component.text for component in bundle.components}
        entries = [
            {"id": entry, "text": texts[entry], "facts": facts} for entry, facts in found.entries.items()
        ]
        return found.model_dump(mode="json") | {"entries": entries}

    @reads
    def get_verdicts(self, scenario_name: str) -> object:
        """Each trial's verdict with its interval, and what has been served."""
        found = promotion.history(self.db, self.known(scenario_name))
        return {"standing": found.standing} | vars(found)

    @reads
    def search_strategies(self, query: str, top_k: Count = 5) -> object:
        """Search the scenarios that have learned something, by their tasks and lessons."""
        learned = [found for found in scenarios.discover(self.workspace, self.db, query) if found.learned]
        return self.listed(learned[:top_k])

    @reads
    def list_solved(self) -> object:
        """The scenarios that serve more than their baseline."""
        return self.listed([one for one in scenarios.discover(self.workspace, self.db) if one.learned])

    def record_outcome(
        self,
        scenario_name: str,
        input: str,
        output: str,
        outcome: Share,
        expected: str | None = None,
        feedback: str = "",
    ) -> object:
        """Record a finished task, from 0 (failed) to 1, so that reflection can learn from it. A new name
        begins a new memory."""
        return memory.record(
            scenario_name, input, output, outcome, expected=expected, feedback=feedback, workspace=self.root
        )

    def add_hint(self, scenario_name: str, text: str) -> object:
        """Add advice to a scenario's draft. It is served only once a trial confirms it."""
        return memory.add_hint(self.workspace, self.db, self.known(scenario_name), text)

    def record_feedback(
        self,
        scenario_name: str,
        agent_output: str,
        human_score: Share | None = None,
        human_notes: str = "",
        generation_id: str | None = None,
    ) -> object:
        """Keep a person's score and notes on an output. With a score, reflection learns from it."""
        said = agent_output, human_score, human_notes, generation_id
        return memory.add_feedback(self.workspace, self.known(scenario_name), *said)

    @reads
    def get_feedback(self, scenario_name: str, limit: Count = 10) -> object:
        """The latest feedback on a scenario's outputs."""
        return memory.latest_feedback(self.db, self.known(scenario_name), limit)

    def _bundle(self, name: str, which: str) -> Bundle:
        return bundles.bundle_of(self.workspace, self.db, self.known(name), which)
