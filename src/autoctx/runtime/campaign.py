"""Opens a night: a new one, or one to go on with. Two nights of a campaign never overlap."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from autoctx.core.campaign import Campaign, CampaignEntry
from autoctx.core.codec import encode
from autoctx.core.errors import explained
from autoctx.core.examples import redact
from autoctx.core.model import Caps
from autoctx.core.run import Run, now
from autoctx.core.text import stamp
from autoctx.ledger.accounts import Stop
from autoctx.reports.files import EventLog
from autoctx.runtime.campaign_file import read_campaign
from autoctx.runtime.config import Shared
from autoctx.runtime.context import Ending, RunContext, finish, is_suspension
from autoctx.runtime.night import LiveNight, close_night, webhook_url
from autoctx.runtime.plan import Plan, make_plan
from autoctx.runtime.start import RunEnvironment, check_new_caps, resolve, resume_run, start_run
from autoctx.scenarios.spec import refusal
from autoctx.store import locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Night
from autoctx_runtime.errors import InputError

HANDOVER_SECONDS = 900
"""How long a night waits for the one before, which is past its deadline, to finish its calls."""


class Skipped(InputError):
    """The refusal of a night that cannot be had now."""


@dataclass(frozen=True)
class NightRequest:
    """Which night is wanted: a new one of the campaign in `path`, or else the stored `night`."""

    path: str | None = None
    night: str | None = None
    due: datetime | None = None
    """When a schedule wanted it to start."""
    flow_run: str | None = None
    by_person: bool = True
    """A person's word also reopens what failed or was stopped, and moves a deadline that has passed."""
    caps: Caps = field(default_factory=Caps)
    deadline: str | None = None


def _terms(campaign: Campaign, entry: CampaignEntry, night: str) -> tuple[dict[str, Any], Shared]:
    shared = Shared(
        night=night,
        scenarios=len(campaign.entrants),
        false_promotions=campaign.false_promotions,
        audit=campaign.audit,
        audit_seconds=campaign.audit_seconds,
        approval=campaign.approval,
    )
    return entry.options | vars(campaign.caps) | {"run_id": f"{night}-{entry.name}"}, shared


def check_campaign(env: RunEnvironment, path: str | Path) -> tuple[Campaign, list[Plan]]:
    """Check all that can be known to be wrong without spending. A plan assumes an even share."""
    campaign, plans = read_campaign(env.workspace, path), []
    webhook_url(env.workspace, campaign)
    for entry in campaign.entrants:
        options, shared = _terms(campaign, entry, f"{campaign.name}-20000101-000000")
        try:
            prepared, config, _ = resolve(env, entry.source, options, shared)
        except InputError as error:
            raise refusal(path, entry.line, str(error)) from error
        with closing(prepared.scenario):
            plans.append(make_plan(env.reader(), prepared, config, shared.scenarios))
    return campaign, plans


@contextmanager
def open_night(env: RunEnvironment, request: NightRequest) -> Iterator[LiveNight | Night]:
    """Gives only the row of a night that has nothing left to do."""
    db, stop = env.db or Database(env.workspace.prepared_database()), env.stop or Stop()
    env = replace(env, db=db, stop=stop)
    begun = request.flow_run and next(
        (n.id for n in nights.every(db) if n.flow_run == request.flow_run), None
    )
    stored = nights.get(db, request.night or begun or "") if request.night or begun else None
    campaign = (
        stored.plan if stored else _capped(read_campaign(env.workspace, request.path or ""), request.caps)
    )
    with ExitStack() as stack:
        stack.callback(_one_at_a_time(db, campaign.name, stop).release)
        row = nights.get(db, stored.id) if stored else _cut_off(env, db, campaign, request)
        with db.transaction():  # readers see no night that is running and has no owner
            row, wanted = _going_on(db, row, request) if row else _new(env, db, campaign, request)
            if wanted is not None and (lock := locks.take(db, "night", row.id)):
                stack.callback(lock.release)
        if wanted is None:
            yield row
            return
        log = EventLog(env.workspace, db, row.id, env.listener)
        stop.probe = _watch(db, row)
        try:
            stack.enter_context(db.bursts())
            live_runs = [s for entry in wanted if (s := _open(stack, env, log, row, entry))]
            yield LiveNight(row, log, stop, live_runs)
        except (Exception, KeyboardInterrupt) as error:
            if nights.get(db, row.id).status == "running":
                ending = (
                    Ending.of_error(error)
                    if isinstance(error, Exception)
                    else Ending("interrupted", None, True)
                )
                close_night(log, ending)
            raise
        except BaseException as error:
            if is_suspension(error) and nights.get(db, row.id).status == "running":
                close_night(log, Ending("stopped", stopped=True))
            raise


def _one_at_a_time(db: Database, name: str, stop: Stop) -> FileLock:
    until = time.monotonic() + HANDOVER_SECONDS
    while (lock := locks.take(db, "campaign", name)) is None:
        live = next((night for night in nights.every(db, name) if night.status == "running"), None)
        if (live and not live.overdue) or stop.reason or time.monotonic() > until:
            which = f"The night {live.id}" if live else f"The campaign {name}"
            raise Skipped(
                f"{which} is still running, and two nights never overlap. Follow it with "
                f"`autoctx campaign status {name}`, or end it with `autoctx campaign stop {name}`."
            )
        time.sleep(0.5)
    return lock


def _cut_off(env: RunEnvironment, db: Database, campaign: Campaign, request: NightRequest) -> Night | None:
    """Return the last night, if it is to go on in place of a new one.

    One that is out of time gets its report.
    """
    last = next(iter(nights.every(db, campaign.name)), None)
    if last and last.cut_off and not last.overdue:
        return last
    if last and last.cut_off:
        close_night(EventLog(env.workspace, db, last.id, None), Ending("deadline", stopped=True))
    if request.due and last and last.started_at >= stamp(request.due):
        raise Skipped(f"The night that was due has been held, as {last.id}.")
    if request.due and (end := campaign.end_of(request.due)) and end <= datetime.now(UTC):
        raise Skipped(
            f"The night was due at {campaign.local(request.due):%Y-%m-%d %H:%M}, and its deadline has passed."
        )
    return None


def _new(
    env: RunEnvironment, db: Database, campaign: Campaign, request: NightRequest
) -> tuple[Night, list[CampaignEntry] | None]:
    moment = datetime.now(UTC)
    name = stem = f"{campaign.name}-{campaign.local(moment):%Y%m%d-%H%M}"
    taken = {night.id for night in nights.every(db, campaign.name)}
    while name in taken:
        name = f"{stem}.{len(taken) + 1}" if name == stem else f"{name}.1"
    end, path = (
        campaign.end_of(request.due or moment),
        env.workspace.show(env.workspace.path(request.path or "")),
    )
    row = Night(
        name,
        campaign.name,
        path,
        encode(campaign),
        "running",
        now(),
        stamp(end) if end else None,
        request.flow_run,
    )
    nights.add(db, row)
    return row, campaign.entrants


def _going_on(db: Database, row: Night, request: NightRequest) -> tuple[Night, list[CampaignEntry] | None]:
    before = row.plan
    campaign = replace(_capped(before, request.caps), deadline=request.deadline or before.deadline)
    check_new_caps(campaign.caps, before.caps, nights.total(db, row.id))
    held, broken = {run.run_id: run for run in runs.of_night(db, row.id)}, nights.start_errors(db, row.id)

    def unfinished(run: Run | None, entry: CampaignEntry) -> bool:
        if run is None:
            return request.by_person or entry.name not in broken
        if run.status == "completed":
            more = campaign.caps != before.caps or run.stop_reason == "max_minutes"
            return request.by_person and more and (run.stop_reason or "").startswith("max_")
        return request.by_person or run.cut_off

    wanted = [entry for entry in campaign.entrants if unfinished(held.get(row.run_of(entry.name)), entry)]
    if not row.cut_off and not (request.by_person and (wanted or row.status != "completed")):
        return row, None
    deadline = row.deadline
    if request.deadline or (request.by_person and (row.overdue or row.stop_reason == "deadline")):
        end = campaign.end_of(datetime.now(UTC))
        deadline = stamp(end) if end else None
    cleared = dict.fromkeys(["stop_reason", "note", "ended_at", "webhook"]) | {"stop_requested": False}
    nights.update(db, row.id, status="running", campaign=encode(campaign), deadline=deadline, **cleared)
    row = replace(row, status="running", campaign=encode(campaign), deadline=deadline, stop_reason=None)
    return row, [] if row.overdue else wanted


def _watch(db: Database, row: Night) -> Callable[[], str | None]:
    last_signal = -1

    def probe() -> str | None:
        nonlocal last_signal
        if last_signal != (last_signal := locks.change_signal(db)) and nights.stop_requested(db, row.id):
            return "stopped"
        return "deadline" if row.overdue else None

    return probe


def _open(
    stack: ExitStack, env: RunEnvironment, log: EventLog, row: Night, entry: CampaignEntry
) -> RunContext | None:
    campaign, run_id, env = row.plan, row.run_of(entry.name), replace(env, started=time.monotonic())
    options, shared = _terms(campaign, entry, row.id)
    try:
        if runs.exists(log.db, run_id):
            run = stack.enter_context(resume_run(env, run_id, campaign.caps.limits, row.id))
        else:
            run = stack.enter_context(start_run(env, entry.source, options, shared=shared))
    except Exception as error:
        nights.set_start_error(log.db, row.id, entry.name, redact(explained(error)))
        if runs.exists(log.db, run_id) and runs.get(log.db, run_id).cut_off:
            finish(EventLog(env.workspace, log.db, run_id, None), Ending.of_error(error))
        log.warn(f"{entry.name} could not begin, and the night goes on without it: {explained(error)}")
        return None
    nights.set_start_error(log.db, row.id, entry.name, None)
    if run:
        run.accounts.pause()
    return run


def _capped(campaign: Campaign, caps: Caps) -> Campaign:
    limits: dict[str, Any] = campaign.caps.limits | caps.limits
    return replace(campaign, caps=Caps(**limits))
