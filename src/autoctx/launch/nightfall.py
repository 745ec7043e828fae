"""Opens a night: a new one, or one to go on with. Two nights of a campaign never overlap."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from autoctx.core.campaign import Campaign, Entrant
from autoctx.core.codec import encode
from autoctx.core.errors import InputError, explained
from autoctx.core.run import Run, now
from autoctx.core.spend import Caps
from autoctx.core.times import stamp
from autoctx.launch import opening
from autoctx.launch.campaign_file import read_campaign
from autoctx.launch.configuration import Shared
from autoctx.launch.opening import Host
from autoctx.launch.plan import Plan, make_plan
from autoctx.ledger.stop import Stop
from autoctx.reports.events import EventLog
from autoctx.scenarios.yaml_file import refusal
from autoctx.store import locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Night
from autoctx.tasks.ending import Ending, finish
from autoctx.tasks.morning import close_night, webhook_url
from autoctx.tasks.night import LiveNight
from autoctx.tasks.session import Session

HANDOVER_SECONDS = 900
"""How long a night waits for the one before, which is past its deadline, to finish its calls."""


class Skipped(InputError):
    """There is no night to be had now."""


@dataclass(frozen=True)
class Wish:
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


def _terms(campaign: Campaign, entrant: Entrant, night: str) -> tuple[dict[str, Any], Shared]:
    shared = Shared(
        night=night,
        scenarios=len(campaign.entrants),
        false_promotions=campaign.false_promotions,
        audit=campaign.audit,
        audit_seconds=campaign.audit_seconds,
        approval=campaign.approval,
    )
    return entrant.options | vars(campaign.caps) | {"run_id": f"{night}-{entrant.name}"}, shared


def check(host: Host, path: str | Path) -> tuple[Campaign, list[Plan]]:
    """Everything that can be known to be wrong without spending. A plan assumes an even share."""
    campaign, plans = read_campaign(host.place, path), []
    webhook_url(host.place, campaign)
    for entrant in campaign.entrants:
        options, shared = _terms(campaign, entrant, f"{campaign.name}-20000101-000000")
        try:
            prepared, config, _ = opening.settled(host, entrant.source, options, shared)
        except InputError as error:
            raise refusal(path, entrant.line, str(error)) from error
        with closing(prepared.scenario):
            plans.append(make_plan(host.reader(), prepared, config, shared.scenarios))
    return campaign, plans


@contextmanager
def opened(host: Host, wish: Wish) -> Iterator[LiveNight | Night]:
    """Gives only the row of a night that has nothing left to do."""
    db, stop = host.db or Database(host.place.database), host.stop or Stop()
    host = replace(host, db=db, stop=stop)
    begun = wish.flow_run and next((n.id for n in nights.every(db) if n.flow_run == wish.flow_run), None)
    stored = nights.get(db, wish.night or begun or "") if wish.night or begun else None
    campaign = stored.plan if stored else _capped(read_campaign(host.place, wish.path or ""), wish.caps)
    with ExitStack() as stack:
        stack.callback(_one_at_a_time(db, campaign.name, stop).release)
        row = nights.get(db, stored.id) if stored else _cut_off(host, db, campaign, wish)
        with db.transaction():  # readers see no night that is running and has no owner
            row, wanted = _going_on(db, row, wish) if row else _new(host, db, campaign, wish)
            if wanted is not None and (lock := locks.take(db, "night", row.id)):
                stack.callback(lock.release)
        if wanted is None:
            yield row
            return
        log = EventLog(host.place, db, row.id, host.listener)
        stop.probe = _watch(db, row)
        try:
            stack.enter_context(db.bursts())
            sessions = [s for entrant in wanted if (s := _open(stack, host, log, row, entrant))]
            yield LiveNight(row, log, stop, sessions)
        except (Exception, KeyboardInterrupt) as error:
            if nights.get(db, row.id).status == "running":
                ending = (
                    Ending.of_error(error)
                    if isinstance(error, Exception)
                    else Ending("interrupted", None, True)
                )
                close_night(log, ending)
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


def _cut_off(host: Host, db: Database, campaign: Campaign, wish: Wish) -> Night | None:
    """The last night, if it is to go on in place of a new one. One that is out of time gets its report."""
    last = next(iter(nights.every(db, campaign.name)), None)
    if last and last.cut_off and not last.overdue:
        return last
    if last and last.cut_off:
        close_night(EventLog(host.place, db, last.id, None), Ending("deadline", stopped=True))
    if wish.due and last and last.started_at >= stamp(wish.due):
        raise Skipped(f"The night that was due has been held, as {last.id}.")
    if wish.due and (end := campaign.end_of(wish.due)) and end <= datetime.now(UTC):
        raise Skipped(
            f"The night was due at {campaign.local(wish.due):%Y-%m-%d %H:%M}, and its deadline has passed."
        )
    return None


def _new(host: Host, db: Database, campaign: Campaign, wish: Wish) -> tuple[Night, list[Entrant] | None]:
    moment = datetime.now(UTC)
    name = stem = f"{campaign.name}-{campaign.local(moment):%Y%m%d-%H%M}"
    taken = {night.id for night in nights.every(db, campaign.name)}
    while name in taken:
        name = f"{stem}.{len(taken) + 1}" if name == stem else f"{name}.1"
    end, path = campaign.end_of(wish.due or moment), host.place.show(host.place.path(wish.path or ""))
    row = Night(
        name,
        campaign.name,
        path,
        encode(campaign),
        "running",
        now(),
        stamp(end) if end else None,
        wish.flow_run,
    )
    nights.add(db, row)
    return row, campaign.entrants


def _going_on(db: Database, row: Night, wish: Wish) -> tuple[Night, list[Entrant] | None]:
    before = row.plan
    campaign = replace(_capped(before, wish.caps), deadline=wish.deadline or before.deadline)
    opening.check_new_caps(campaign.caps, before.caps, nights.total(db, row.id))
    held, broken = {run.run_id: run for run in runs.of_night(db, row.id)}, nights.mishaps(db, row.id)

    def unfinished(run: Run | None, entrant: Entrant) -> bool:
        if run is None:
            return wish.by_person or entrant.name not in broken
        if run.status == "completed":
            more = campaign.caps != before.caps or run.stop_reason == "max_minutes"
            return wish.by_person and more and (run.stop_reason or "").startswith("max_")
        return wish.by_person or run.cut_off

    wanted = [
        entrant for entrant in campaign.entrants if unfinished(held.get(row.run_of(entrant.name)), entrant)
    ]
    if not row.cut_off and not (wish.by_person and (wanted or row.status != "completed")):
        return row, None
    deadline = row.deadline
    if wish.deadline or (wish.by_person and (row.overdue or row.stop_reason == "deadline")):
        end = campaign.end_of(datetime.now(UTC))
        deadline = stamp(end) if end else None
    cleared = dict.fromkeys(["stop_reason", "note", "ended_at", "webhook"]) | {"stop_requested": False}
    nights.update(db, row.id, status="running", campaign=encode(campaign), deadline=deadline, **cleared)
    row = replace(row, status="running", campaign=encode(campaign), deadline=deadline, stop_reason=None)
    return row, [] if row.overdue else wanted


def _watch(db: Database, row: Night) -> Callable[[], str | None]:
    bell = -1

    def probe() -> str | None:
        nonlocal bell
        if bell != (bell := locks.rung(db)) and nights.stop_requested(db, row.id):
            return "stopped"
        return "deadline" if row.overdue else None

    return probe


def _open(stack: ExitStack, host: Host, log: EventLog, row: Night, entrant: Entrant) -> Session | None:
    campaign, run_id, host = row.plan, row.run_of(entrant.name), replace(host, started=time.monotonic())
    options, shared = _terms(campaign, entrant, row.id)
    try:
        if runs.exists(log.db, run_id):
            session = stack.enter_context(opening.reopened(host, run_id, campaign.caps.limits, row.id))
        else:
            session = stack.enter_context(opening.begun(host, entrant.source, options, shared=shared))
    except Exception as error:
        nights.set_mishap(log.db, row.id, entrant.name, explained(error))
        if runs.exists(log.db, run_id) and runs.get(log.db, run_id).cut_off:
            finish(EventLog(host.place, log.db, run_id, None), Ending.of_error(error))
        log.warn(f"{entrant.name} could not begin, and the night goes on without it: {explained(error)}")
        return None
    nights.set_mishap(log.db, row.id, entrant.name, None)
    if session:
        session.books.pause()
    return session


def _capped(campaign: Campaign, caps: Caps) -> Campaign:
    limits: dict[str, Any] = campaign.caps.limits | caps.limits
    return replace(campaign, caps=Caps(**limits))
