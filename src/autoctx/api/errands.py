"""Starts long work in a process of its own, which outlives the server that asked, and tells how it stands."""

import fcntl
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from autoctx.api import nights, queueing, reading
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace
from autoctx.executors.deadline import in_background
from autoctx.launch.configuration import new_run_id
from autoctx.reports.result import result_of
from autoctx.store import errands, generations, runs
from autoctx.store.database import Database
from autoctx.store.errands import Errand, Kind

MOST_AT_ONCE = 4
NAMED: tuple[Kind, ...] = ("run", "solve", "revise", "train", "kernel")
"""These begin a run, which takes the errand's id."""


@dataclass(frozen=True)
class Standing:
    job_id: str
    kind: str
    subject: str
    status: str
    """`waiting` in the queue, or else as of a run."""
    run_id: str | None = None
    progress: str | None = None
    summary: list[str] | None = None
    result: dict[str, Any] | None = None
    error: str | None = None


def start(place: Workspace, kind: Kind, subject: str, arguments: Mapping[str, Any]) -> str:
    db, errand_id = Database(place.database), new_run_id(kind)
    given = {**arguments, "run_id": errand_id} if kind in NAMED else dict(arguments)
    path = errands.lock_file(db, errand_id)
    # The child inherits the lock, so it counts as live from the start. Its own children get only the log.
    with path.open("ab") as lock, path.open("ab") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with db.transaction():
            if len(live := errands.live(db)) >= MOST_AT_ONCE:
                raise InputError(
                    f"These jobs are running: {', '.join(e.id for e in live)}. Wait, or stop one."
                )
            errands.add(db, Errand(errand_id, kind, subject, given))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autoctx.api.errand_worker", errand_id],
            cwd=place.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    in_background(process.wait)
    return errand_id


def standing(db: Database, job_id: str) -> Standing:
    """Of an errand, a queued run or any other run."""
    with db.transaction():
        if errand := errands.find(db, job_id):
            return _of_errand(db, errand)
        job = next((job for job in queueing.status(db) if job.run_id == job_id), None)
        if job and not runs.exists(db, job_id):
            waits = "It waits for `autoctx up`." if job.status == "waiting" else None
            return Standing(job_id, "queued", job.scenario, job.status, None, waits, error=job.error)
        run = runs.get(db, job_id)
        return _of_run(db, job_id, "run", job.scenario if job else run.scenario, job_id, run.status)


def standings(db: Database, kind: Kind, subject: str | None) -> list[Standing]:
    with db.transaction():
        return [_of_errand(db, errand) for errand in errands.of_kind(db, kind, subject)]


def _of_errand(db: Database, errand: Errand) -> Standing:
    live, run_id = errands.is_live(db, errand), errand.arguments.get("run_id")
    if errand.error is not None:
        status = "stopped" if errand.stop_requested else "failed"
        begun = run_id if run_id in errand.ledgers else None
        return Standing(errand.id, errand.kind, errand.subject, status, begun, error=errand.error)
    if run_id in errand.ledgers or (run_id and errand.result):
        status = "running" if live else runs.get(db, run_id).status
        return _of_run(db, errand.id, errand.kind, errand.subject, run_id, status, errand.result)
    status = (
        "running" if live else errand.result.get("status", "completed") if errand.result else "interrupted"
    )
    error = errands.last_words(db, errand) if not (live or errand.result) else None
    return Standing(errand.id, errand.kind, errand.subject, status, run_id, result=errand.result, error=error)


def _of_run(
    db: Database,
    job_id: str,
    kind: str,
    subject: str,
    run_id: str,
    status: str,
    returned: dict[str, Any] | None = None,
) -> Standing:
    """A run's own result is read afresh, since it may have been resumed or approved since."""
    progress = next((row.headline for row in generations.of_run(db, run_id, last=1)), None)
    if status == "running":
        return Standing(job_id, kind, subject, status, run_id, progress)
    result = result_of(db, run_id)
    values = asdict(result) | ({"spend": returned["spend"]} if returned and kind == "solve" else {})
    error = result.note if status == "failed" else None
    return Standing(job_id, kind, subject, status, run_id, progress, result.summary(), values, error)


def stop(place: Workspace, db: Database, job_id: str) -> Standing:
    """Calls in flight finish first. A run that is only queued leaves the queue."""
    found, errand = standing(db, job_id), errands.find(db, job_id)
    if found.status == "waiting":
        queueing.remove(db, job_id)
        return Standing(job_id, found.kind, found.subject, "stopped")
    if errand is None:
        reading.stop(db, job_id)
    elif found.status == "running":
        with db.transaction():
            errands.update(db, job_id, stop_requested=True)
            for run_id in (errands.find(db, job_id) or errand).ledgers:
                stop_ledger(place, db, run_id)
    return standing(db, job_id)


def stop_ledger(place: Workspace, db: Database, run_id: str) -> None:
    if night := runs.state(db, run_id).night:
        nights.stop(place, db, night)
    else:
        runs.request_stop(db, run_id)
