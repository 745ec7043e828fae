"""Background jobs: long work in a process of its own, which outlives the server that asked for it.

That process is this module, run as a program, and it calls the same operation as the command would.
"""

import fcntl
import inspect
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import autoctx
from autoctx.api import campaigns, status
from autoctx.core.errors import explained
from autoctx.core.examples import redact
from autoctx.core.run import new_run_id
from autoctx.core.workspace import Workspace
from autoctx.executors.process import in_background
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.runtime.context import meter
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.store import claims, jobs, nights, runs
from autoctx.store.database import Database
from autoctx.store.jobs import BackgroundJob
from autoctx.store.nights import Night
from autoctx_runtime.errors import AutoctxError, InputError

MOST_AT_ONCE = 4
OPERATIONS = {"run": "improve", "kernel": "kernel_study", "campaign": "run_campaign"}
"""A job's kind is the name of its operation in `autoctx`, but for these, which are stored differently."""


@dataclass(frozen=True)
class JobStatus:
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


def _operation(kind: str) -> Callable[..., object]:
    operation: Callable[..., object] = getattr(autoctx, OPERATIONS.get(kind, kind))
    return operation


def start(workspace: Workspace, kind: str, subject: str, arguments: Mapping[str, Any]) -> str:
    db, job_id = Database(workspace.prepared_database()), new_run_id(kind)
    is_run = inspect.signature(_operation(kind)).return_annotation is RunResult
    given = {"run_id": job_id, **arguments} if is_run else dict(arguments)  # a new run takes the job's id
    path = jobs.lock_file(db, job_id)
    # The child inherits the lock, so it counts as live from the start. Its own children get only the log.
    with path.open("ab") as lock, path.open("ab") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with db.transaction():
            if len(live := jobs.live(db)) >= MOST_AT_ONCE:
                raise InputError(
                    f"These jobs are running: {', '.join(e.id for e in live)}. Wait, or stop one."
                )
            jobs.add(db, BackgroundJob(job_id, kind, subject, given))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autoctx.api.jobs", job_id],
            cwd=workspace.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    in_background(process.wait)
    return job_id


def wait_until_begun(workspace: Workspace, job_id: str) -> str | None:
    """Wait until a job has opened its run, and return that run's id, or None if it had nothing to do.

    A job that fails sooner leaves no run to show why, so its error is raised.
    """
    db = status.cached_database(workspace)
    while True:
        with db.transaction():
            job = jobs.find(db, job_id)
            assert job
            if job.ledgers or job.result:
                return next(iter(job.ledgers), None)
            if not jobs.is_live(db, job):
                raise AutoctxError(job.error or jobs.last_words(db, job) or "Its process was killed.")
        time.sleep(status.WATCH_SECONDS)


def job_status(db: Database, job_id: str) -> JobStatus:
    """Return the status of a background job, a queued run or any other run."""
    with db.transaction():
        if background := jobs.find(db, job_id):
            return _of_job(db, background)
        job = next((job for job in campaigns.queue_status(db) if job.run_id == job_id), None)
        if job and not runs.exists(db, job_id):
            waits = "It waits for `autoctx up`." if job.status == "waiting" else None
            return JobStatus(job_id, "queued", job.scenario, job.status, None, waits, error=job.error)
        run = runs.get(db, job_id)
        return _of_run(db, job_id, "run", job.scenario if job else run.scenario, job_id, run.status)


def list_jobs(db: Database, kind: str, subject: str | None) -> list[JobStatus]:
    with db.transaction():
        return [_of_job(db, job) for job in jobs.of_kind(db, kind, subject)]


def _of_job(db: Database, job: BackgroundJob) -> JobStatus:
    live, run_id = jobs.is_live(db, job), job.arguments.get("run_id")
    if job.error is not None:
        status = "stopped" if job.stop_requested else "failed"
        begun = run_id if run_id in job.ledgers else None
        return JobStatus(job.id, job.kind, job.subject, status, begun, error=job.error)
    if run_id in job.ledgers or (run_id and job.result):
        status = "running" if live else runs.get(db, run_id).status
        return _of_run(db, job.id, job.kind, job.subject, run_id, status, job.result)
    status = "running" if live else job.result.get("status", "completed") if job.result else "interrupted"
    error = jobs.last_words(db, job) if not (live or job.result) else None
    return JobStatus(job.id, job.kind, job.subject, status, run_id, result=job.result, error=error)


def _of_run(
    db: Database,
    job_id: str,
    kind: str,
    subject: str,
    run_id: str,
    status: str,
    returned: dict[str, Any] | None = None,
) -> JobStatus:
    """Return a run's status, read afresh, since it may have been resumed or approved since."""
    progress = next((row.headline for row in runs.generations(db, run_id, last=1)), None)
    if status == "running":
        return JobStatus(job_id, kind, subject, status, run_id, progress)
    result = result_of(db, run_id)
    values = asdict(result) | ({"spend": returned["spend"]} if returned and kind == "solve" else {})
    error = result.note if status == "failed" else None
    return JobStatus(job_id, kind, subject, status, run_id, progress, result.summary(), values, error)


def stop(workspace: Workspace, db: Database, job_id: str) -> JobStatus:
    """Stop a job, whose calls in flight finish first. A run that is only queued leaves the queue."""
    found, job = job_status(db, job_id), jobs.find(db, job_id)
    if found.status == "waiting":
        campaigns.dequeue(db, job_id)
        return JobStatus(job_id, found.kind, found.subject, "stopped")
    if job is None:
        status.stop(db, job_id)
    elif found.status == "running":
        with db.transaction():
            jobs.update(db, job_id, stop_requested=True)
            for run_id in (jobs.find(db, job_id) or job).ledgers:
                stop_ledger(workspace, db, run_id)
    elif found.status == "interrupted" and (night := night_of(db, job)):
        campaigns.stop_night(workspace, db, night.id)
    return job_status(db, job_id)


def stop_ledger(workspace: Workspace, db: Database, run_id: str) -> None:
    if night := runs.state(db, run_id).night:
        campaigns.stop_night(workspace, db, night)
    else:
        runs.request_stop(db, run_id)


def night_of(db: Database, job: BackgroundJob) -> Night | None:
    """Return the night that a campaign's job began."""
    every = nights.every(db, job.subject) if job.kind == "campaign" else []
    own = {runs.state(db, run_id).night for run_id in job.ledgers} if every else set()
    if own or job.result or job.error:
        return next((night for night in every if night.id in own), None)
    return next((night for night in reversed(every) if night.started_at >= job.created_at), None)


def _do(job: BackgroundJob) -> object:
    def note(db: Database, run_id: str) -> None:
        with db.transaction():
            current = jobs.find(db, job.id) or job
            jobs.update(db, job.id, ledgers={run_id: claims.total(db, run_id)} | current.ledgers)
            if current.stop_requested:
                stop_ledger(Workspace(), db, run_id)

    meter.set(note)
    arguments = job.arguments
    if job.kind == "revise":
        arguments = arguments | {"rubric": TaskSpec.model_validate(arguments["rubric"])}
    return _operation(job.kind)(**arguments)


def main(job_id: str) -> None:
    db = Database(Workspace().database)
    job = jobs.find(db, job_id)
    assert job
    try:
        jobs.update(db, job_id, result=_do(job))
    except Exception as error:
        jobs.update(db, job_id, error=redact(explained(error)))
    jobs.lock_file(db, job_id).unlink()


if __name__ == "__main__":
    main(sys.argv[1])
