"""Running, scheduling, reading and stopping campaigns."""

import signal
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from autoctx.api.reading import database
from autoctx.core.errors import InputError
from autoctx.core.spend import Caps
from autoctx.core.workspace import Folder, Workspace
from autoctx.flows import server
from autoctx.launch import nightfall
from autoctx.launch.campaign_file import checked_deadline
from autoctx.launch.nightfall import Wish
from autoctx.launch.opening import Host
from autoctx.launch.options import Limits, checked
from autoctx.launch.plan import Plan
from autoctx.ledger.stop import Stop
from autoctx.reports.events import Listener
from autoctx.reports.morning import NightReport, report_of
from autoctx.store import nights
from autoctx.store.database import Database
from autoctx.tasks.night import LiveNight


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
    place, moment = Workspace(workspace), datetime.now(UTC)
    campaign, plans = nightfall.check(Host(place), file)
    start = campaign.next_start(moment)
    end = campaign.end_of(start or moment)
    times = [campaign.local(time).isoformat(timespec="minutes") if time else None for time in (start, end)]
    return CampaignPlan(campaign.name, times[0], times[1], plans, server.served_by_up(place) is not None)


def schedule(file: str | Path, *, workspace: Folder = None) -> CampaignPlan:
    """`up` then starts its nights, reading the file afresh for each."""
    place, planned = Workspace(workspace), plan(file, workspace=workspace)
    if planned.next_start is None:
        raise InputError(f'{Path(file).name} has no schedule. Add `schedule: "22:00"` and a `timezone`.')
    db, path = Database(place.database), place.show(place.path(file).resolve())
    with db.transaction():
        for old in nights.schedules(db):
            if old.path == path:  # it may have been renamed
                nights.set_schedule(db, old.campaign, None)
        nights.set_schedule(db, planned.campaign, path)
    return planned


def run_campaign(
    file: str | Path, *, workspace: Folder = None, on_event: Listener | None = None, **caps: Any
) -> NightReport:
    """Holds a night now, and returns its report. One that a crash cut off goes on in place of a new one.

    `caps` may replace the budget's max_usd, max_calls or max_rollouts.
    """
    place = Workspace(workspace)
    nightfall.check(Host(place), file)
    return _hold(place, Wish(path=str(file), caps=_budget(caps)), on_event)


def _budget(caps: dict[str, Any]) -> Caps:
    if other := set(caps) - {"max_usd", "max_calls", "max_rollouts"}:
        raise InputError(f"A night can be given more money, calls, rollouts or time, but no {min(other)}.")
    return checked(Limits, caps).caps()


def resume_campaign(
    name: str,
    *,
    deadline: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **caps: Any,
) -> NightReport:
    """Goes on with a night, or a campaign's latest. `caps` may raise max_usd, max_calls or max_rollouts."""
    place, budget = Workspace(workspace), _budget(caps)
    try:
        until = deadline and checked_deadline(deadline)
    except ValueError as error:
        raise InputError(f"--deadline cannot be {deadline!r}: {error}.") from error
    night = nights.get(database(place), name)
    return _hold(place, Wish(night=night.id, caps=budget, deadline=until), on_event)


def _hold(place: Workspace, wish: Wish, listener: Listener | None) -> NightReport:
    db, stop = Database(place.database), Stop()
    with (
        stop.on_signal(signal.SIGINT, lambda: "interrupted"),
        nightfall.opened(Host(place, listener, db, stop), wish) as night,
    ):
        if not isinstance(night, LiveNight):
            return report_of(db, night)
        with server.server_for(place) as prefect:
            from autoctx.flows.campaign import campaign
            from autoctx.flows.engine import run_here

            run_here(campaign, prefect, night, night.row.id, night=night.row.id)
    return report_of(db, nights.get(db, night.row.id))
