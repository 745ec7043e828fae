"""Judged tasks by name: writing, reading and removing their specs, and what has come of them."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoctx.api import creating
from autoctx.api.bench import bench
from autoctx.api.reading import database
from autoctx.core.case import Case
from autoctx.core.errors import AutoctxError, InputError
from autoctx.core.spend import Spend
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.launch.spec_source import judged_task
from autoctx.reports.best_output import best_of
from autoctx.scenarios import spec_files
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.scenarios.spec import to_yaml, validated
from autoctx.store import errands, jobs, runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class Generated:
    output: str
    score: float | None
    feedback: str
    spend: Spend


@dataclass(frozen=True)
class BestOutput:
    task_name: str
    run_id: str
    best_output: str
    best_score: float


def create(place: Workspace, name: str, values: Mapping[str, Any]) -> creating.Created:
    spec = validated(TaskSpec, {**values, "name": folder_name(name, "scenario name")}, "The task")
    return creating.save(place, name, to_yaml(spec))


def spec_of(place: Workspace, db: Database, name: str) -> TaskSpec:
    if spec := judged_task(place, db, name):
        return spec
    raise InputError(f"{name} is no judged task: it has no rubric.")


def shown(name: str, spec: TaskSpec) -> dict[str, Any]:
    """Its cases are only counted, since some are sealed."""
    fields = spec.model_dump(exclude={"cases", "family"})
    return fields | {"name": name, "rubric": spec.judge_rubric, "cases": len(spec.cases)}


def listing(place: Workspace, db: Database) -> list[dict[str, Any]]:
    """Those in specs/. One that cannot be read does not hide the others."""
    found = []
    for name in sorted(spec_files.in_workspace(place.root)):
        try:
            found += [shown(name, spec)] if (spec := judged_task(place, db, name)) else []
        except InputError as error:
            found.append({"name": name, "error": str(error)})
    return found


def remove(place: Workspace, db: Database, name: str) -> str:
    """Returns where its spec was moved to. Its runs, and what it serves, stay."""
    spec_of(place, db, name)
    if (path := spec_files.in_workspace(place.root).get(name)) is None:
        raise InputError(f"{name} has no file in {spec_files.FOLDER}/, so there is nothing to delete.")
    kept = path.parent / ".deleted" / f"{path.stem}-{uuid.uuid4().hex[:6]}{path.suffix}"
    kept.parent.mkdir(exist_ok=True)
    return place.show(path.rename(kept))


def generate(name: str, input: str | None, *, workspace: Folder = None, **limits: Any) -> Generated:
    """One answer by the scenario's agent with the served context, and its score."""
    place = Workspace(workspace)
    spec = spec_of(place, database(place), name)
    with bench(place, name, limits) as setup:
        asked = [Case(input or spec.prompt)]
        with setup.playing("evaluate", asked, None, seen=True) as sitting:
            [outcome] = sitting.contact.outcomes(setup.bundle("served"), asked)
    if outcome.error and not outcome.output:
        raise AutoctxError(outcome.feedback)
    return Generated(outcome.output, outcome.score, outcome.feedback, sitting.spend)


def best_output(db: Database, name: str) -> BestOutput:
    """Among the runs that the latest one's judge scored, since other scores cannot be compared."""
    with db.transaction():
        linked = {errand.id for errand in errands.of_kind(db, "revise", name)}
        linked |= {job.run_id for job in jobs.every(db) if job.scenario == name}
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
