"""Scores or revises one output against a rubric, and keeps judged tasks by name."""

import math
import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Unpack

from autoctx.api import authoring
from autoctx.api.evaluate import open_evaluation
from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.judge import HumanScore, JudgeCheck
from autoctx.core.model import Spend
from autoctx.core.options import Limits, RunOptions, checked
from autoctx.core.text import storable, table_lines
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.executors.process import Processes
from autoctx.ledger.models import Models
from autoctx.reports.files import Listener
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import best_of
from autoctx.runtime.config import config_without_cases
from autoctx.runtime.context import metered_run
from autoctx.runtime.sources.data import rubric_of
from autoctx.runtime.sources.load import judges, known_names, panel_for
from autoctx.runtime.sources.spec import judged_task, revision_of
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import DataOptions
from autoctx.scenarios.judge import checks
from autoctx.scenarios.judge.judge import Judge, Opinion, TaskSpec, Verifier
from autoctx.scenarios.spec import to_yaml, validated
from autoctx.store import jobs, memory, runs
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError, InputError

MOST_SAMPLES = 25
GENERAL_RUBRIC = "The output does all that the task asks, correctly, and in the form that it asks for."
GRADING = {"judge_rubric", "rubric_dimensions", "reference_context", "required_concepts"}


@dataclass(frozen=True)
class Judgement:
    score: float
    reasoning: str
    dimension_scores: dict[str, float]
    samples: list[float]
    second_score: float | None
    spread: float | None
    """From the lowest to the highest of the samples and the second judge's score."""
    verified: bool | None
    human_score: float | None
    check: JudgeCheck | None
    model: str
    spend: Spend

    def lines(self) -> list[str]:
        lines = [
            f"Score: {self.score:.2f}",
            *table_lines([(f"  {n}", f"{s:.2f}") for n, s in self.dimension_scores.items()]),
        ]
        lines += [self.reasoning] if self.reasoning else []
        if self.spread is not None:
            second = "" if self.second_score is None else f"; the second judge gave {self.second_score:.2f}"
            lines.append(
                f"Spread: {self.spread:.2f} (it gave {', '.join(f'{s:.2f}' for s in self.samples)}{second})."
            )
        if self.human_score is not None:
            lines.append(f"Your score, {self.human_score:.2f}, is recorded for this rubric.")
        if self.check:
            lines += table_lines(
                [("ok" if p.passed else "FAILED", p.name, p.finding) for p in self.check.probes]
            )
            verdict = (
                "passed its checks" if self.check.passed else "failed its checks. Do not trust its scores"
            )
            lines.append(f"The judge {self.model} {verdict}.")
        elif self.verified is not False:
            lines.append(f"This is the unchecked opinion of {self.model}; --check tests it.")
        return [*lines, f"Cost: {self.spend.describe()}."]


def _task(workspace: Workspace, task_prompt: str | None, rubric: str | TaskSpec) -> tuple[TaskSpec, str]:
    """Return the task and the input. With a spec that has cases, `task_prompt` is the input."""
    given = storable(task_prompt or "").strip()
    if isinstance(rubric, TaskSpec):
        return rubric, given or rubric.prompt
    found, spec = rubric_of(workspace, storable(rubric))
    if spec and not spec.cases:
        spec = spec.model_copy(update={"task_prompt": given or spec.task_prompt})
        return spec, spec.prompt
    if not given:
        raise InputError("Give --task-prompt: what the output answers.")
    return spec or TaskSpec(task_prompt=given, judge_rubric=found.text), given


def _routed(workspace: Folder, provider: str | None, model: str | None, *roles: str) -> Workspace:
    ws = Workspace(workspace)
    ws.settings.override("--provider", provider, *(f"{role}_PROVIDER" for role in roles))
    ws.settings.override("--model", model, *(f"MODEL_{role}" for role in roles))
    return ws


def _check_fraction(flag: str, value: float | None) -> None:
    if value is not None and not (math.isfinite(value) and 0 <= value <= 1):
        raise InputError(f"{flag} must be from 0 to 1, not {value}.")


def judge(
    task_prompt: str | None,
    output: str,
    rubric: str | TaskSpec,
    *,
    provider: str | None = None,
    model: str | None = None,
    samples: int | None = None,
    verify_cmd: str | None = None,
    human_score: float | None = None,
    check: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[Limits],
) -> Judgement:
    """Grade an output.

    `rubric` is a text, or names a text file or a task spec. Raises AutoctxError if no grade is given.
    """
    ws, output = _routed(workspace, provider, model, "JUDGE"), storable(output)
    options = checked(RunOptions, checked(Limits, limits))
    _check_fraction("--human-score", human_score)
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}.")
    spec, text = _task(ws, task_prompt, rubric)
    if human_score is not None:  # it stands whatever becomes of the judge
        memory.add_human_score(
            Database(ws.prepared_database()),
            spec.rubric,
            HumanScore(spec.prompt, text, output, human_score),
        )
    panel = panel_for(ws, options["price"])
    grader, case = (
        Judge(replace(panel, samples=samples or panel.samples), spec.rubric, spec.prompt),
        Case(text),
    )
    config = config_without_cases(ws.settings, "judge", judges(panel), options)
    with closing(Processes(ws.root, ws.settings.environ)) as processes:
        verifier = Verifier(verify_cmd, processes, DataOptions().program_timeout) if verify_cmd else None
        with metered_run(ws, "judge", config, grader.identity, on_event) as (log, models):
            try:
                verified = verifier.check(text, output, models.ledger, log.run_id) if verifier else None
            except CallError as error:
                raise AutoctxError(f"The verifier {error}.") from error
            failed = verified and not verified.passed
            try:
                opinion = (
                    Opinion(verified.feedback, {}, [0.0])
                    if verified and failed
                    else grader.opinion(case, output, models)
                )
                people = memory.human_scores(log.db, spec.rubric)
                checked_judge = checks.check(grader, [(case, output)], people, models) if check else None
            except CallError as error:
                raise AutoctxError(f"The output is unscored: the judge {error}.") from error
            second = None if failed else _second_score(grader, case, output, models)
            if panel.second and not failed and second is None:
                log.warn(f"The second judge, {panel.second.model}, gave no grade.")
    scores = opinion.samples + ([] if second is None else [second])
    return Judgement(
        score=opinion.score,
        reasoning=opinion.reasoning,
        dimension_scores=opinion.dimensions,
        samples=opinion.samples,
        second_score=second,
        spread=round(max(scores) - min(scores), 9) if len(scores) > 1 else None,
        verified=verified.passed if verified else None,
        human_score=human_score,
        check=checked_judge,
        model=panel.judge.model,
        spend=models.accounts.spend,
    )


def _second_score(grader: Judge, case: Case, output: str, models: Models) -> float | None:
    try:
        return grader.second.reading(case, output, models).score if grader.second else None
    except CallError:
        return None


def revise(
    task_prompt: str | None,
    output: str | None,
    rubric: str | TaskSpec,
    *,
    rounds: int | None = None,
    threshold: float | None = None,
    verify_cmd: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    run_id: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[Limits],
) -> RunResult:
    """Revise an output until the judge accepts it, as `autoctx improve` does.

    Round 1 scores `output`, or a first draft; each later one a revision.
    """
    from autoctx.api.runs import start_and_wait

    ws = _routed(workspace, provider, model, "JUDGE", "COMPETITOR")
    checked(Limits, limits)
    _check_fraction("--threshold", threshold)
    if rounds is not None and rounds < 1:
        raise InputError("--rounds must be at least 1.")
    spec, text = _task(ws, task_prompt, rubric)
    spec = spec if threshold is None else spec.model_copy(update={"quality_threshold": threshold})
    described = revision_of(spec, text, output, rounds, verify_cmd)
    return start_and_wait(ws, described, {**limits} | {"run_id": run_id or described.name}, on_event)


@dataclass(frozen=True)
class Generated:
    output: str
    score: float | None
    feedback: str
    spend: Spend
    model: str | None
    """None where the agent is the user's own."""


@dataclass(frozen=True)
class BestOutput:
    task_name: str
    run_id: str
    best_output: str
    best_score: float


def create(workspace: Workspace, name: str, values: Mapping[str, Any]) -> authoring.Created:
    spec = validated(TaskSpec, {**values, "name": folder_name(name, "scenario name")}, "The task")
    return authoring.save(workspace, name, to_yaml(spec))


def saved_task(
    workspace: Workspace,
    name: str | None,
    task_prompt: str,
    rubric: str | None = None,
    goal: str | None = None,
    rounds: int | None = None,
    threshold: float | None = None,
) -> str:
    """Save a task of one output with this very prompt, unless that is done already, and return its name.

    Without a rubric it gets a general one. A saved task is found by what was given, so that an edit of
    anything else in its spec is kept.
    """
    if not task_prompt.strip():
        raise InputError("--task-prompt is empty. Say what is to be written.")
    panel_for(workspace, [])  # with no judge, nothing is saved
    db, texts = Database.of(workspace), {"task_prompt": task_prompt, "description": goal}
    stated: dict[str, Any] = {key: storable(text) for key, text in texts.items() if text}
    numbers = {"max_rounds": rounds, "quality_threshold": threshold}
    stated |= {key: number for key, number in numbers.items() if number is not None}
    if rubric:
        found, whole = rubric_of(workspace, storable(rubric))
        stated |= whole.model_dump(include=GRADING) if whole else {"judge_rubric": found.text}
    general = GENERAL_RUBRIC + (f" Its purpose: {stated['description']}" if goal else "")
    spec = validated(TaskSpec, {"judge_rubric": general} | stated, "The task")
    taken = known_names(workspace, db)
    for candidate in [name] if name else authoring.names_for(goal or task_prompt):
        if candidate not in taken:
            return create(workspace, candidate, spec.model_dump()).name
        saved = judged_task(workspace, db, candidate)
        if saved and not saved.cases and all(getattr(saved, key) == getattr(spec, key) for key in stated):
            return candidate
    raise InputError(f"There is already a scenario {name!r}, with another task. Choose another name.")


def spec_of(workspace: Workspace, db: Database, name: str) -> TaskSpec:
    if spec := judged_task(workspace, db, name):
        return spec
    raise InputError(f"{name} is no judged task: it has no rubric.")


def shown(name: str, spec: TaskSpec) -> dict[str, Any]:
    """Return a task as it is shown. Its cases are only counted, since some are sealed."""
    fields = spec.model_dump(exclude={"cases", "family"})
    return fields | {"name": name, "rubric": spec.judge_rubric, "cases": len(spec.cases)}


def listing(workspace: Workspace, db: Database) -> list[dict[str, Any]]:
    """List the tasks in specs/. One that cannot be read does not hide the others."""
    found = []
    for name in sorted(registry.in_workspace(workspace.root)):
        try:
            found += [shown(name, spec)] if (spec := judged_task(workspace, db, name)) else []
        except InputError as error:
            found.append({"name": name, "error": str(error)})
    return found


def remove(workspace: Workspace, db: Database, name: str) -> str:
    """Move a task's spec aside, and return where to. Its runs, and what it serves, stay."""
    spec_of(workspace, db, name)
    if (path := registry.in_workspace(workspace.root).get(name)) is None:
        raise InputError(f"{name} has no file in {registry.FOLDER}/, so there is nothing to delete.")
    kept = path.parent / ".deleted" / f"{path.stem}-{uuid.uuid4().hex[:6]}{path.suffix}"
    kept.parent.mkdir(exist_ok=True)
    return workspace.show(path.rename(kept))


def generate(
    name: str, input: str | None, *, workspace: Folder = None, **limits: Unpack[Limits]
) -> Generated:
    """Return one answer by the scenario's agent with the served context, and its score."""
    ws = Workspace(workspace)
    spec = spec_of(ws, Database.of(ws), name)
    with open_evaluation(ws, name, limits) as setup:
        asked, served = [Case(input or spec.prompt)], setup.bundle("served")
        model = next((route.model for route in setup.routes([served])), None)
        with setup.start_on("evaluate", asked, None, seen=True) as eval_run:
            [outcome] = eval_run.runner.outcomes(served, asked)
    if outcome.error and not outcome.output:
        raise AutoctxError(outcome.feedback)
    return Generated(outcome.output, outcome.score, outcome.feedback, eval_run.spend, model)


def best_output(db: Database, name: str) -> BestOutput:
    """Return the best output of the runs that the latest one's judge scored.

    Others cannot be compared.
    """
    with db.transaction():
        linked = {background.id for background in jobs.of_kind(db, "revise", name)}
        linked |= {job.run_id for job in jobs.queued(db) if job.scenario == name}
        own = [
            run.run_id for run in runs.of_kind(db, "improve") if name == run.scenario or run.run_id in linked
        ]
        states = {run_id: runs.state(db, run_id) for run_id in own}
        scored = {run_id: best for run_id, s in states.items() if (best := best_of(db, run_id, s.draft))}
    if not scored:
        raise InputError(f"No output of {name} has been scored in a run yet.")
    epoch = states[next(iter(scored))].epoch
    run_id = max(
        (run_id for run_id in scored if states[run_id].epoch == epoch), key=lambda r: scored[r].score
    )
    return BestOutput(name, run_id, scored[run_id].output, scored[run_id].score)
