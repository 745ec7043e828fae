"""The MCP tools that autocontext's clients expect: judged tasks, students, packages and games.

Packages, skills and artifacts pass as values: no tool reads or writes a path.
"""

import json
import re
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from autoctx.api import campaigns, jobs, judge, packages, scenarios, status, training
from autoctx.api.jobs import list_jobs
from autoctx.api.packages import Conflict
from autoctx.core.options import Backend, Gens
from autoctx.core.text import brief
from autoctx.packages import skill
from autoctx.packages.package import TASK
from autoctx.reports.result_query import result_of
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.scenarios.spec import Part, validated
from autoctx.serve.mcp_tools import LEARNED, SCORES, Count, Object, Share, Texts, ToolContext, reads
from autoctx_runtime.errors import InputError

Seed = Annotated[int, Field(ge=0, le=2**32)]
Priority = Annotated[int, Field(ge=-(10**9), le=10**9)]


class Judged(ToolContext):
    def create_agent_task(
        self,
        name: str,
        task_prompt: str,
        rubric: str,
        reference_context: str | None = None,
        required_concepts: Texts | None = None,
        generations: Count | None = None,
        max_rounds: Count | None = None,
        quality_threshold: Share | None = None,
        revision_prompt: str | None = None,
    ) -> object:
        """Save a task that a judge scores by a rubric. It has generations times max_rounds rounds."""
        values = {
            "task_prompt": task_prompt,
            "judge_rubric": rubric,
            "reference_context": reference_context,
            "required_concepts": None if required_concepts == "" else required_concepts,
            "max_rounds": max_rounds * generations
            if max_rounds and generations
            else max_rounds or generations,
            "quality_threshold": quality_threshold,
            "revision_prompt": revision_prompt,
        }
        return judge.create(self.workspace, name, values)

    @reads
    def list_agent_tasks(self) -> object:
        """The judged tasks that are saved in this workspace."""
        return judge.listing(self.workspace, self.db)

    @reads
    def get_agent_task(self, name: str) -> object:
        """A judged task's prompt, rubric and settings."""
        return judge.shown(name, self._spec(name))

    def delete_agent_task(self, name: str) -> object:
        """Move a task's spec aside. Its runs and what it serves stay."""
        return {"name": name, "moved_to": judge.remove(self.workspace, self.db, self.known(name))}

    def evaluate_output(self, task_name: str, output: str, input: str | None = None) -> object:
        """Have the judge score an output. input is what it answers, where the task has several cases."""
        spec = self._spec(task_name)
        with self.budget.spending(self.workspace) as caps:
            return judge.judge(input, output, spec, workspace=self.root, **caps)

    def generate_output(self, task_name: str, input: str | None = None) -> object:
        """Have the task's agent write one output, with the served context, and the judge score it."""
        name = self.runnable(task_name)
        with self.budget.spending(self.workspace) as caps:
            return judge.generate(name, input, workspace=self.root, **caps)

    @reads
    def get_best_output(self, task_name: str) -> object:
        """The best output that a run of this task has produced."""
        best = judge.best_output(self.db, self.known(task_name))
        result = result_of(self.db, best.run_id)
        rounds = {"total_rounds": result.total_rounds, "met_threshold": result.met_threshold}
        return vars(best) | rounds | {"completed_at": self._history(best.run_id)["completed_at"]}

    def run_improvement_loop(
        self,
        scenario_name: str,
        initial_output: str,
        max_rounds: Count | None = None,
        quality_threshold: Share | None = None,
        reference_context: str | None = None,
        required_concepts: Texts | None = None,
    ) -> object:
        """Revise an output against a task's rubric until it meets the threshold. Returns a job_id at once."""
        changes = {
            "max_rounds": max_rounds,
            "quality_threshold": quality_threshold,
            "reference_context": reference_context,
            "required_concepts": None if required_concepts == "" else required_concepts,
        }
        values = self._spec(scenario_name).model_dump(exclude={"cases"})
        spec = validated(TaskSpec, values | {k: v for k, v in changes.items() if v is not None}, "The task")
        arguments = {"task_prompt": None, "output": initial_output, "rubric": spec.model_dump()}
        return self.begin("revise", scenario_name, arguments)

    def queue_improvement_run(
        self, task_name: str, initial_output: str | None = None, priority: Priority = 0
    ) -> object:
        """Queue a run of a task, or a revision of one output, for `autoctx up`. Higher goes first."""
        options = {"output": initial_output} if initial_output else {}
        task_id = self.budget.queue(self.workspace, self.runnable(task_name), priority, options)
        return {"task_id": task_id} | vars(jobs.job_status(self.db, task_id))

    @reads
    def get_queue_status(self) -> object:
        """The queue in the order of its turns."""
        jobs = campaigns.queue_status(self.db)
        return {
            "pending_count": sum(job.status == "waiting" for job in jobs),
            "jobs": [vars(job) | self._outcome(job) for job in jobs],
        }

    @reads
    def get_task_result(self, task_id: str) -> object:
        """How a queued run stands, and its result."""
        job = next((job for job in campaigns.queue_status(self.db) if job.run_id == task_id), None)
        queued = {"priority": job.priority, "created_at": job.created_at} if job else {}
        found = jobs.job_status(self.db, task_id)
        return vars(found) | queued | (self._history(task_id) if status.has_run(self.db, task_id) else {})

    def _history(self, run_id: str) -> dict[str, Any]:
        state = status.status(self.db, run_id)
        return {
            "started_at": state.run.created_at,
            "completed_at": state.run.updated_at if state.run.status == "completed" else None,
            "rounds": [
                {"round_number": g.generation_index, "score": g.mean_score} for g in state.generations
            ],
        }

    def _outcome(self, job: campaigns.Queued) -> dict[str, Any]:
        if job.status != "completed":
            return {}
        state = status.status(self.db, job.run_id)
        last = state.latest_generation
        return {"best_score": last and last.best_score, "completed_at": state.run.updated_at}

    def _spec(self, name: str) -> TaskSpec:
        return judge.spec_of(self.workspace, self.db, self.known(name, runnable=True))


HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Training(Part):
    """The flags of `train` that name no file."""

    backend: Backend | None = None
    base_model: str | None = None
    time_budget: Annotated[float, Field(ge=1, le=86_400)] | None = None
    gens: Gens = None
    seed: Seed | None = None


class Distilling(ToolContext):
    def trigger_distillation(
        self,
        scenario: str,
        source_artifact_ids: Texts | None = None,
        training_config: Object | None = None,
    ) -> object:
        """Train a local student on the scenario's records; a trial decides on serving it. training_config:
        backend, base_model (on the hub), time_budget (seconds), gens, seed. Returns a job_id at once."""
        name, config = self.runnable(scenario), validated(Training, training_config or {}, "training_config")
        if config.base_model and not HUB_NAME.fullmatch(config.base_model):
            raise InputError(
                "base_model must be a name on the hub, as in sentence-transformers/all-MiniLM-L6-v2."
            )
        for source in (packages.fetch(self.db, artifact_id) for artifact_id in source_artifact_ids or ()):
            if (source.scenario, source.origin) != (name, "served"):
                raise InputError(
                    f"A student learns from what {name} serves, and {source.id} is not part of that."
                )
        return self.begin("train", name, {"scenario": name} | config.model_dump(exclude_none=True))

    @reads
    def distill_status(self, scenario: str | None = None) -> object:
        """The training jobs, and each student with its score, saving and verdict."""
        db = self.db
        jobs = [vars(job) | {"result": None} for job in list_jobs(db, "train", scenario)]
        return {
            "jobs": jobs,
            "students": [model.lines() for model in training.models(self.workspace, db, scenario)],
        }

    @reads
    def get_distill_job(self, job_id: str) -> object:
        """How a training job stands, and its result."""
        return jobs.job_status(self.db, job_id)


class Exchange(ToolContext):
    @reads
    def export_package(self, scenario_name: str, draft: bool = False) -> object:
        """What a scenario serves, or its draft, as a package that another workspace can import."""
        done = packages.export(self.known(scenario_name), draft=draft, workspace=self.root)
        return json.loads(done.package.to_json())

    def import_package(self, package_data: Object, conflict_policy: Conflict = "merge") -> object:
        """Scan a package and take it into the draft. It is served only once a trial confirms it."""
        return packages.import_package(package_data, conflict=conflict_policy, workspace=self.root)

    @reads
    def export_skill(self, scenario_name: str, by_query: bool = False) -> dict[str, Any]:
        """What a scenario serves, as an Agent Skill: SKILL.md and the files to save beside it. A bundle that
        loads by query needs by_query, and its skill then asks for each input's context."""
        done = packages.export(self.known(scenario_name), workspace=self.root)
        packages.require_tested_text(done.package.held, by_query)
        name = skill.slug(scenario_name)
        files = skill.texts(done.package, name)
        page = {"skill_markdown": files.pop(skill.PAGE), "suggested_filename": f"{name}/{skill.PAGE}"}
        page |= done.package.model_dump(mode="json", include=LEARNED | SCORES | TASK)
        return {"scenario_name": scenario_name, **page, "files": files, "warnings": done.warnings}

    @reads
    def export_agent_task_skill(self, task_name: str, by_query: bool = False) -> object:
        """A judged task as an Agent Skill, with its rubric."""
        judge.spec_of(self.workspace, self.db, self.known(task_name))
        exported = self.export_skill(task_name, by_query)
        with suppress(InputError):  # no run has scored an output
            best = judge.best_output(self.db, task_name)
            return exported | {"best_output": best.best_output, "best_score": best.best_score}
        return exported | {"best_output": None}

    def publish_artifact(self, artifact_data: Object) -> object:
        """Keep an artifact for others: artifact_type (harness, policy, distilled_model), name, scenario and
        source_code. It joins no draft."""
        return packages.publish(self.workspace, artifact_data).model_dump(exclude={"source_code"})

    @reads
    def fetch_artifact(self, artifact_id: str) -> object:
        """One artifact, whole."""
        return packages.fetch(self.db, artifact_id).model_dump()

    @reads
    def list_artifacts(
        self, scenario: str | None = None, artifact_type: packages.Type | None = None
    ) -> object:
        """Published artifacts, and the served strategies, kernels, tools and students."""
        found = (a for a in packages.listing(self.db, scenario) if artifact_type in (None, a.artifact_type))
        shown = {"id", "artifact_type", "name", "scenario", "origin", "version"}
        return [a.model_dump(include=shown) for a in found]

    @reads
    def skill_discover(self, query: str | None = None) -> object:
        """The scenarios, or those that suit a query, with what each has learned."""
        return self.listed(scenarios.discover(self.workspace, self.db, query))

    @reads
    def skill_select(self, description: str) -> object:
        """The scenario that best suits a task, and the next best."""
        found = scenarios.discover(self.workspace, self.db, description) if description.strip() else []
        if not found:
            raise InputError(
                "No scenario shares a word with that description. solve_scenario writes a new one."
            )
        return self.listed(found[:1])[0] | {"alternatives": [other.scenario_name for other in found[1:4]]}


Matches = Annotated[int, Field(ge=1, le=200)]


class Games(ToolContext):
    @reads
    def list_scenarios(self) -> object:
        """List the scenarios that can be run here, with their families."""
        found = scenarios.listing(self.db, self.workspace)
        return [{"name": s.name, "family": s.family, "description": brief(s.description, 200)} for s in found]

    @reads
    def describe_scenario(self, scenario_name: str) -> object:
        """A scenario's task or rules, and for a game the parameters of a strategy."""
        found = asdict(scenarios.describe(self.db, self.known(scenario_name), self.workspace))
        for private in ("agent", "scorer"):  # a command or an address may hold a key
            found["details"].pop(private, None)
        return found

    @reads
    def validate_strategy(self, scenario_name: str, strategy: Object) -> object:
        """Check a strategy against a game's rules."""
        return scenarios.validate(self.db, self.known(scenario_name), strategy)

    @reads
    def validate_strategy_against_harness(self, scenario_name: str, strategy: Object) -> object:
        """Check a strategy against the rules, and in a sandbox against imported or published harnesses."""
        return scenarios.validate(self.db, self.known(scenario_name), strategy, harness=True)

    def run_match(self, scenario_name: str, strategy: Object, seed: Seed = 42) -> object:
        """Play one match. The seed picks the board and the opponent."""
        return self._play(scenario_name, strategy, seed, 1).outcomes[0]

    def run_tournament(
        self, scenario_name: str, strategy: Object, matches: Matches = 3, seed_base: Seed = 1000
    ) -> object:
        """Play several matches, and give their scores with a 95% interval."""
        return _brief(self._play(scenario_name, strategy, seed_base, matches))

    def evaluate_strategy(
        self, scenario_name: str, strategy: Object, num_matches: Matches = 3, seed_base: Seed = 42
    ) -> object:
        """Play a strategy and the served one on the same seeds. This proves nothing and serves nothing."""
        return _brief(self._play(scenario_name, strategy, seed_base, num_matches, against_served=True))

    def _play(
        self, name: str, strategy: dict[str, Any], first: int, matches: int, *, against_served: bool = False
    ) -> scenarios.Played:
        name, seeds = self.runnable(name), range(first, first + matches)
        with self.budget.spending(self.workspace) as caps:
            return scenarios.play(
                name, strategy, seeds, against_served=against_served, workspace=self.root, **caps
            )


def _brief(played: scenarios.Played) -> dict[str, Any]:
    best = max((score for score in played.scores if score is not None), default=None)
    return asdict(played) | {"best_score": best, "outcomes": [outcome.output for outcome in played.outcomes]}
