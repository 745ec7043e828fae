"""Runs that wait for `up`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace
from autoctx.store import jobs, runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class Queued:
    run_id: str
    scenario: str
    priority: int
    status: str
    """`waiting`, or that of its run."""
    created_at: str
    error: str | None


def add(place: Workspace, scenario: str, priority: int, options: Mapping[str, Any]) -> Queued:
    """Checked now as a run would be, so that a mistake shows while someone is there to see it."""
    from autoctx.launch.jobs import asked
    from autoctx.launch.opening import Host, settled

    prepared, _, run_id = settled(Host(place), *asked(Host(place), scenario, options))
    prepared.scenario.close()
    db = Database(place.database)
    with db.transaction():
        if runs.exists(db, run_id) or jobs.find(db, run_id):
            raise InputError(f"The run {run_id!r} already exists or is queued. Choose another --run-id.")
        jobs.add(
            db, run_id, scenario, {key: v for key, v in options.items() if v not in (None, ())}, priority
        )
    return next(job for job in status(db) if job.run_id == run_id)


def status(db: Database) -> list[Queued]:
    """In the order of their turns."""
    with db.transaction():
        held, queued = {run.run_id: run for run in runs.of_kind(db, "improve")}, jobs.every(db)
    found = []
    for job in queued:
        run = held.get(job.run_id)
        state = run.status if run else "failed" if job.error else "waiting"
        error = (run.note if run else job.error) if state == "failed" else None
        found.append(Queued(job.run_id, job.scenario, job.priority, state, job.created_at, error))
    return found


def remove(db: Database, run_id: str) -> None:
    with db.transaction():
        job = next((job for job in status(db) if job.run_id == run_id), None)
        if job is None:
            raise InputError(f"{run_id!r} is not in the queue. `autoctx queue status` lists it.")
        if job.status == "running":
            raise InputError(f"{run_id} is running. End it with `autoctx stop {run_id}`.")
        jobs.remove(db, run_id)
