"""One output against a rubric: scoring it, and revising it."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from autoctx.core.case import Case
from autoctx.core.errors import AutoctxError, CallError, InputError
from autoctx.core.rubric import HumanScore, JudgeCheck
from autoctx.core.spend import Spend
from autoctx.core.text import storable
from autoctx.core.workspace import Folder, Workspace
from autoctx.executors.processes import Processes
from autoctx.launch.configuration import settle_aside
from autoctx.launch.described import rubric_of
from autoctx.launch.options import Limits, Options, checked
from autoctx.launch.ownership import side_run
from autoctx.launch.preparation import judges, panel_for
from autoctx.launch.revision import revision_of
from autoctx.ledger.models import Models
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.judge import probes
from autoctx.scenarios.judge.grading import Judge, Opinion
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.scenarios.judge.verifier import Verifier
from autoctx.store import human_scores
from autoctx.store.database import Database

MOST_SAMPLES = 25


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


def _task(place: Workspace, task_prompt: str | None, rubric: str | TaskSpec) -> tuple[TaskSpec, str]:
    """The task and the input. With a spec that has cases, `task_prompt` is the input."""
    given = storable(task_prompt or "").strip()
    if isinstance(rubric, TaskSpec):
        return rubric, given or rubric.prompt
    found, spec = rubric_of(place, storable(rubric))
    if spec and not spec.cases:
        spec = spec.model_copy(update={"task_prompt": given or spec.task_prompt})
        return spec, spec.prompt
    if not given:
        raise InputError("Give --task-prompt: what the output answers.")
    return spec or TaskSpec(task_prompt=given, judge_rubric=found.text), given


def _routed(workspace: Folder, provider: str | None, model: str | None, *roles: str) -> Workspace:
    place = Workspace(workspace)
    place.settings.override("--provider", provider, *(f"{role}_PROVIDER" for role in roles))
    place.settings.override("--model", model, *(f"MODEL_{role}" for role in roles))
    return place


def _share(flag: str, value: float | None) -> None:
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
    **limits: Any,
) -> Judgement:
    """`rubric` is a text, or names a text file or a task spec. Raises AutoctxError if no grade is given."""
    place, output = _routed(workspace, provider, model, "JUDGE"), storable(output)
    options = Options(**checked(Limits, limits).model_dump())
    _share("--human-score", human_score)
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}.")
    spec, text = _task(place, task_prompt, rubric)
    if human_score is not None:  # it stands whatever becomes of the judge
        human_scores.add(
            Database(place.database), spec.rubric, HumanScore(spec.prompt, text, output, human_score)
        )
    panel = panel_for(place, options.price)
    grader, case = (
        Judge(replace(panel, samples=samples or panel.samples), spec.rubric, spec.prompt),
        Case(text),
    )
    config = settle_aside(place.settings, "judge", judges(panel), options)
    with closing(Processes(place.root, place.settings.environ)) as processes:
        verifier = Verifier(verify_cmd, processes, DataOptions().program_timeout) if verify_cmd else None
        with side_run(place, "judge", config, grader.identity, on_event) as (log, models):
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
                people = human_scores.latest(log.db, spec.rubric)
                checked_judge = probes.check(grader, [(case, output)], people, models) if check else None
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
        spend=models.ledger.books.spend,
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
    **limits: Any,
) -> RunResult:
    """What `autoctx improve` does. Round 1 scores `output`, or a first draft; each later one a revision."""
    from autoctx.api import running

    place = _routed(workspace, provider, model, "JUDGE", "COMPETITOR")
    checked(Limits, limits)
    _share("--threshold", threshold)
    if rounds is not None and rounds < 1:
        raise InputError("--rounds must be at least 1.")
    spec, text = _task(place, task_prompt, rubric)
    spec = spec if threshold is None else spec.model_copy(update={"quality_threshold": threshold})
    described = revision_of(spec, text, output, rounds, verify_cmd)
    return running.start(place, described, limits | {"run_id": run_id or described.name}, on_event)
