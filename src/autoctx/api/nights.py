"""Reading nights, also while they are live, and asking one to stop. No SDK or Prefect is imported here."""

from dataclasses import dataclass

from autoctx.core.errors import InputError
from autoctx.core.run import Status
from autoctx.core.workspace import Workspace
from autoctx.reports.morning import NightReport, markdown, report_of, write_report
from autoctx.store import locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Night


@dataclass(frozen=True)
class Listed:
    campaign: str
    file: str
    scheduled: bool
    night: str | None
    status: Status | None
    stop_reason: str | None


def listing(db: Database) -> list[Listed]:
    """Each night, newest first, after the scheduled campaigns that have had none."""
    held, scheduled = nights.every(db), {s.campaign: s.path for s in nights.schedules(db)}
    begun = {night.name for night in held}
    waiting = [
        Listed(name, path, True, None, None, None) for name, path in scheduled.items() if name not in begun
    ]
    return waiting + [
        Listed(n.name, n.path, n.name in scheduled, n.id, n.status, n.stop_reason) for n in held
    ]


def names_night(db: Database, name: str) -> bool:
    """Where a name may be a run's too, the run wins."""
    return not runs.exists(db, name) and nights.find(db, name) is not None


def status(db: Database, name: str) -> tuple[NightReport, str]:
    """The report as it stands, and the same as Markdown."""
    night = nights.get(db, name)
    report = report_of(db, night)
    return report, markdown(report, night.plan)


def stop(place: Workspace, db: Database, name: str) -> Night:
    """A live night finishes its calls in flight. One that was cut off stays off when `up` next starts."""
    with db.transaction():
        night = nights.get(db, name)
        if night.status == "running":
            nights.update(db, night.id, stop_requested=True)
            locks.ring(db)
        elif night.cut_off:
            nights.update(db, night.id, status="stopped", stop_reason="stopped")
            for run in runs.of_night(db, night.id, "improve"):
                if run.cut_off:
                    runs.update(db, run.run_id, status="stopped", stop_reason="stopped")
            write_report(place, db, nights.get(db, night.id))
        return nights.get(db, night.id)


def unschedule(db: Database, name: str) -> str:
    found = next((s.campaign for s in nights.schedules(db) if name in (s.campaign, s.path)), None)
    if found is None:
        raise InputError(f"No campaign named {name!r} is scheduled. `autoctx campaign status` lists them.")
    nights.set_schedule(db, found, None)
    return found
