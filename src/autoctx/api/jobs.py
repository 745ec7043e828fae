"""Background jobs: long work in a process of its own, which outlives the server that asked for it.

That process is this module, run as a program, and it calls the same operation as the command would.
`ServerBudget` is one cap over all that a workspace's MCP servers start in any 24 hours, and the access checks
say what their callers may name and run.

Each piece of work is given a share beforehand, as its own cap.
"""

import fcntl
import inspect
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import autoctx
from autoctx.api import campaigns, status
from autoctx.core.errors import explained
from autoctx.core.model import Caps, Charge
from autoctx.core.run import MISSION, Definition, new_run_id
from autoctx.core.text import brief, flag
from autoctx.core.workspace import Workspace
from autoctx.executors.process import in_background
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.runtime.context import meter
from autoctx.runtime.sources.load import known_names
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import RULES
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.store import claims, jobs, locks, nights, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.jobs import BackgroundJob, Ledgers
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
    elif found.status == "interrupted" and (night := _night_of(db, job)):
        campaigns.stop_night(workspace, db, night.id)
    return job_status(db, job_id)


def stop_ledger(workspace: Workspace, db: Database, run_id: str) -> None:
    if night := runs.state(db, run_id).night:
        campaigns.stop_night(workspace, db, night)
    else:
        runs.request_stop(db, run_id)


Share = dict[str, float]
Asked = Mapping[str, float | None]
DEFAULT = Caps(max_usd=5.0)
PERIOD = timedelta(hours=24)


def _spent(db: Database, ledgers: Ledgers) -> Charge:
    total = Charge()
    for run_id, before in ledgers.items():
        total = total.plus(claims.total(db, run_id)).plus(before, -1)
    return total


class ServerBudget:
    def __init__(self, caps: Caps) -> None:
        self.caps: Share = caps.limits

    def left(self, workspace: Workspace) -> Share:
        """Return what was neither spent in the last day nor is promised to work that is still going on."""
        db, since = status.cached_database(workspace), (datetime.now(UTC) - PERIOD).isoformat()
        with db.transaction():
            promised = []
            for share in jobs.unsettled_shares(db):
                if (charge := _final_cost(db, share)) is None:
                    promised.append(share.caps)
                else:
                    jobs.settle_share(db, share.id, charge)
            taken = [*promised, *(charge.by_cap for charge in jobs.spent_since(db, since))]
        return {
            cap: max(0, round(most - sum(t.get(cap, 0) for t in taken), 10))
            for cap, most in self.caps.items()
        }

    @contextmanager
    def _holding(self, workspace: Workspace, asked: Asked) -> Iterator[tuple[Database, jobs.Share]]:
        """Reserve a share: by default half of what is left, so that other work can go on too."""
        if not workspace.database.exists():
            Database(workspace.prepared_database())
        db, caps = (
            status.cached_database(workspace),
            {cap: amount for cap, amount in asked.items() if amount is not None},
        )
        with ExitStack() as stack:
            with db.transaction():
                for cap, left in self.left(workspace).items():
                    caps.setdefault(cap, left / 2 if cap == "max_usd" else max(1, math.ceil(left / 2)))
                    if caps[cap] > left:
                        raise InputError(
                            f"This server has {flag(cap)} {self.caps[cap]:g} for any 24 hours, and "
                            f"{left:g} is free. Ask for less, wait for a job to end, "
                            "or have a person raise it."
                        )
                jobs.add_share(db, share := jobs.Share(new_run_id("share"), caps))
                if lock := locks.take(db, "share", share.id):
                    stack.callback(lock.release)
            yield db, share

    @contextmanager
    def spending(self, workspace: Workspace) -> Iterator[dict[str, Any]]:
        """Reserve a share for work that is done while the caller waits, and yield its caps."""
        with self._holding(workspace, {}) as (_, share):
            token = meter.set(lambda db, run_id: jobs.add_share_ledger(db, share.id, run_id))
            try:
                yield share.caps
            finally:
                meter.reset(token)

    def start(
        self, workspace: Workspace, kind: str, subject: str, arguments: Mapping[str, Any], asked: Asked
    ) -> str:
        with self._holding(workspace, asked) as (db, share):
            caps = _caps_for_resume(workspace, subject, share.caps, asked) if kind == "resume" else share.caps
            job_id = start(workspace, kind, subject, {**arguments, **caps})
            jobs.hand_over_share(db, share.id, "errand", job_id)
        return job_id

    def queue(self, workspace: Workspace, scenario: str, priority: int, options: Mapping[str, Any]) -> str:
        with self._holding(workspace, {}) as (db, share):
            jobs.hand_over_share(db, share.id, "queued", run_id := new_run_id("task"))
            campaigns.enqueue(workspace, scenario, priority, {**options, **share.caps, "run_id": run_id})
        return run_id


def _final_cost(db: Database, share: jobs.Share) -> Charge | None:
    """Return what a share came to, once nothing more can be spent under it."""
    if locks.is_live(db, share.id, "share"):
        return None
    if share.kind == "call":
        return _spent(db, dict.fromkeys(share.ledgers, Charge()))
    return (_job_cost if share.kind == "errand" else _queued_cost)(db, share.subject)


def _caps_for_resume(workspace: Workspace, run_id: str, share: Share, asked: Asked) -> Share:
    """Return the caps of a resumed run, which count from its start.

    One of its own that is tighter stays, unless more is asked for.
    """
    db, caps = status.cached_database(workspace), dict[str, float]()
    spent, own = claims.total(db, run_id), runs.config(db, run_id).caps
    for cap, amount in share.items():
        limit, before = round(spent.by_cap[cap] + amount, 10), getattr(own, cap)
        caps[cap] = limit if asked.get(cap) is not None or before is None else min(limit, before)
    return caps


def _job_cost(db: Database, job_id: str) -> Charge | None:
    with db.transaction():
        job = jobs.find(db, job_id)
        if job is None or jobs.is_live(db, job):
            return None
        if not (night := _night_of(db, job)):
            return _spent(db, job.ledgers)
        may_go_on = night.status == "running" or night.cut_off  # `up` goes on with one that was cut off
        return None if may_go_on and job.result is None and job.error is None else nights.total(db, night.id)


def _night_of(db: Database, job: BackgroundJob) -> Night | None:
    """Return the night that a campaign's job began."""
    every = nights.every(db, job.subject) if job.kind == "campaign" else []
    own = {runs.state(db, run_id).night for run_id in job.ledgers} if every else set()
    if own or job.result or job.error:
        return next((night for night in every if night.id in own), None)
    return next((night for night in reversed(every) if night.started_at >= job.created_at), None)


def _queued_cost(db: Database, run_id: str) -> Charge | None:
    with db.transaction():
        if not runs.exists(db, run_id):
            job = jobs.find_queued(db, run_id)
            return None if job and not job.error else Charge()
        run = runs.get(db, run_id)
        return None if run.status == "running" or run.cut_off else claims.total(db, run_id)


def check_name(workspace: Workspace, db: Database, name: str, *, runnable: bool) -> None:
    """Refuse anything but a scenario's name.

    The commands take a file too, but a remote caller may not. A caller may only name.
    """
    names = sorted({*known_names(workspace, db), *(() if runnable else scenarios.remembered(db))})
    if name not in names or (workspace.root / name).is_file():
        listed = brief(", ".join(names), 1000)
        raise InputError(
            f"There is no scenario {brief(name)!r}{' to run' * runnable} here. They are: {listed}."
        )


def check_scenario(db: Database, name: str, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """Refuse a scenario that cannot run under these caps. `flags` are a campaign's for it."""
    saved = scenarios.find(db, name)
    _check(name, saved.definition if saved else None, caps, flags)


def check_run(db: Database, run_id: str, caps: Mapping[str, float]) -> None:
    _check(runs.get(db, run_id).scenario, runs.config(db, run_id).definition, caps, {})


def _check(name: str, saved: Definition | None, caps: Mapping[str, float], flags: Mapping[str, Any]) -> None:
    """Refuses what would let a caller run commands or pass the cap."""
    options = saved and registry.options_of(saved)
    given = (vars(options) if options else {}) | dict(flags)
    if given.get("repo") or (saved and saved.plugin == MISSION):
        raise InputError(
            f"The agent of {name} has a shell and obeys its context, so only a person can run it."
        )
    unpriced = given.get("agent") not in (None, RULES) and given.get("usd_per_rollout") is None
    if unpriced and "max_usd" in caps:
        raise InputError(
            f"The agent of {name} has no known price, so this server's cap in dollars could not be kept. "
            "A person can run it once with --usd-per-rollout (0 if it is free), or start the server with "
            "only --max-calls or --max-rollouts."
        )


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
        jobs.update(db, job_id, error=explained(error))
    jobs.lock_file(db, job_id).unlink()


if __name__ == "__main__":
    main(sys.argv[1])
