"""Running, scheduling, reading and stopping campaigns, and the queue of runs that wait for `up`."""

import signal
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

from autoctx.core.model import Caps
from autoctx.core.options import Budget, Limits, checked, declared
from autoctx.core.workspace import Folder, Workspace
from autoctx.ledger.accounts import Stop
from autoctx.orchestration import server
from autoctx.reports.campaign import NightReport, markdown, report_of, write_report
from autoctx.reports.files import Listener
from autoctx.runtime.campaign import NightRequest, check_campaign, open_night
from autoctx.runtime.campaign_file import checked_deadline
from autoctx.runtime.night import LiveNight
from autoctx.runtime.plan import Plan
from autoctx.runtime.start import RunEnvironment
from autoctx.store import jobs, locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Night
from autoctx_runtime.errors import InputError


@dataclass(frozen=True)
class CampaignPlan:
    campaign: str
    next_start: str | None
    deadline: str | None
    """Of the night that starts then, or else of one that starts now."""
    plans: list[Plan]
    """Each with an even share of the budget."""
    up: bool
    """`autoctx up` is running in this workspace."""


def plan(file: str | Path, *, workspace: Folder = None) -> CampaignPlan:
    ws, moment = Workspace(workspace), datetime.now(UTC)
    campaign, plans = check_campaign(RunEnvironment(ws), file)
    start = campaign.next_start(moment)
    end = campaign.end_of(start or moment)
    times = [campaign.local(time).isoformat(timespec="minutes") if time else None for time in (start, end)]
    return CampaignPlan(campaign.name, times[0], times[1], plans, server.served_by_up(ws) is not None)


def schedule(file: str | Path, *, workspace: Folder = None) -> CampaignPlan:
    """Schedule a campaign. `up` then starts its nights, reading the file afresh for each."""
    ws, planned = Workspace(workspace), plan(file, workspace=workspace)
    if planned.next_start is None:
        raise InputError(f'{Path(file).name} has no schedule. Add `schedule: "22:00"` and a `timezone`.')
    db, path = Database(ws.prepared_database()), ws.show(ws.path(file).resolve())
    with db.transaction():
        for old in nights.schedules(db):
            if (old.campaign, old.path) == (planned.campaign, path):  # a night that is due stays due
                return planned
            if old.path == path:  # it may have been renamed
                nights.set_schedule(db, old.campaign, None)
        nights.set_schedule(db, planned.campaign, path)
    return planned


def run_campaign(
    file: str | Path, *, workspace: Folder = None, on_event: Listener | None = None, **caps: Unpack[Budget]
) -> NightReport:
    """Holds a night now, and returns its report. One that a crash cut off goes on in place of a new one.

    `caps` may replace the budget's max_usd, max_calls or max_rollouts.
    """
    ws = Workspace(workspace)
    check_campaign(RunEnvironment(ws), file)
    return _run_night(ws, NightRequest(path=str(file), caps=_budget(caps)), on_event)


def _budget(caps: Budget) -> Caps:
    if other := set(caps) - set(declared(Budget)):
        raise InputError(f"A night can be given more money, calls or rollouts, but no {min(other)}.")
    return Caps().updated(checked(Limits, caps))


def resume_campaign(
    name: str,
    *,
    deadline: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **caps: Unpack[Budget],
) -> NightReport:
    """Goes on with a night, or a campaign's latest. `caps` may raise max_usd, max_calls or max_rollouts."""
    ws, budget = Workspace(workspace), _budget(caps)
    try:
        until = deadline and checked_deadline(deadline)
    except ValueError as error:
        raise InputError(f"--deadline cannot be {deadline!r}: {error}.") from error
    night = nights.get(Database.of(ws), name)
    return _run_night(ws, NightRequest(night=night.id, caps=budget, deadline=until), on_event)


def _run_night(workspace: Workspace, request: NightRequest, listener: Listener | None) -> NightReport:
    db, stop = Database(workspace.prepared_database()), Stop()
    with (
        stop.on_signal(signal.SIGINT, lambda: "interrupted"),
        open_night(RunEnvironment(workspace, listener, db, stop), request) as night,
    ):
        if not isinstance(night, LiveNight):
            return report_of(db, night)
        with server.server_for(workspace) as prefect:
            from autoctx.flows.campaign import campaign
            from autoctx.orchestration.engine import run_here

            run_here(campaign, prefect, night, night.row.id, night=night.row.id)
    return report_of(db, nights.get(db, night.row.id))


def names_night(db: Database, name: str) -> bool:
    """Return whether a name is a night's or a campaign's. Where it is a run's too, the run wins."""
    return not runs.exists(db, name) and nights.find(db, name) is not None


def night_status(db: Database, name: str) -> tuple[NightReport, str]:
    """Return the report as it stands, and the same as Markdown."""
    night = nights.get(db, name)
    report = report_of(db, night)
    return report, markdown(report, night.plan)


def stop_night(workspace: Workspace, db: Database, name: str) -> Night:
    """Stop a night, which finishes its calls in flight.

    One that was cut off stays off when `up` next starts.
    """
    with db.transaction():
        night = nights.get(db, name)
        if night.status == "running":
            nights.update(db, night.id, stop_requested=True)
            locks.signal_change(db)
        elif night.cut_off:
            nights.update(db, night.id, status="stopped", stop_reason="stopped")
            for run in runs.of_night(db, night.id, "improve"):
                if run.cut_off:
                    runs.update(db, run.run_id, status="stopped", stop_reason="stopped")
            write_report(workspace, db, nights.get(db, night.id))
        return nights.get(db, night.id)


def unschedule(db: Database, name: str) -> str:
    found = next((s.campaign for s in nights.schedules(db) if name in (s.campaign, s.path)), None)
    if found is None:
        raise InputError(f"No campaign named {name!r} is scheduled. `autoctx campaign status` lists them.")
    nights.set_schedule(db, found, None)
    return found


@dataclass(frozen=True)
class Queued:
    run_id: str
    scenario: str
    priority: int
    status: str
    """`waiting`, or that of its run."""
    created_at: str
    error: str | None


def enqueue(workspace: Workspace, scenario: str, priority: int, options: Mapping[str, Any]) -> Queued:
    """Queue a run. It is checked now, so that a mistake shows while someone is there to see it."""
    from autoctx.runtime.start import job_source, resolve

    prepared, _, run_id = resolve(
        RunEnvironment(workspace), *job_source(RunEnvironment(workspace), scenario, options)
    )
    prepared.scenario.close()
    db = Database(workspace.prepared_database())
    with db.transaction():
        if runs.exists(db, run_id) or jobs.find_queued(db, run_id):
            raise InputError(f"The run {run_id!r} already exists or is queued. Choose another --run-id.")
        jobs.enqueue(
            db, run_id, scenario, {key: v for key, v in options.items() if v not in (None, ())}, priority
        )
    return next(job for job in queue_status(db) if job.run_id == run_id)


def queue_status(db: Database) -> list[Queued]:
    """List the queued runs in the order of their turns."""
    with db.transaction():
        held, queued = {run.run_id: run for run in runs.of_kind(db, "improve")}, jobs.queued(db)
    found = []
    for job in queued:
        run = held.get(job.run_id)
        state = run.status if run else "failed" if job.error else "waiting"
        error = (run.note if run else job.error) if state == "failed" else None
        found.append(Queued(job.run_id, job.scenario, job.priority, state, job.created_at, error))
    return found


def dequeue(db: Database, run_id: str) -> None:
    with db.transaction():
        job = next((job for job in queue_status(db) if job.run_id == run_id), None)
        if job is None:
            raise InputError(f"{run_id!r} is not in the queue. `autoctx queue status` lists it.")
        if job.status == "running":
            raise InputError(f"{run_id} is running. End it with `autoctx stop {run_id}`.")
        jobs.dequeue(db, run_id)
