"""A night's morning report as it stands, with the winners that a person can settle."""

from dataclasses import dataclass

from autoctx.api.trial_view import TrialView, trial_view
from autoctx.api.view import View
from autoctx.reports.morning import ENDINGS, NightReport, report_of
from autoctx.reports.result import because
from autoctx.store import nights, trials
from autoctx.store.database import Database


@dataclass(frozen=True)
class NightView(View):
    report: NightReport
    """As from `autoctx campaign status --json`."""
    stopping: bool
    ended_because: str | None
    endings: dict[str, str]
    """Why each scenario's run ended."""
    held: list[TrialView]


def night_view(db: Database, name: str) -> NightView:
    with db.transaction():
        night = nights.get(db, name)
        report = report_of(db, night)
        names = {part.scenario for part in report.scenarios}
        held = [trial for trial in trials.every(db) if trial.held and trial.scenario in names]
    ended = [part.run for part in report.scenarios if part.run]
    return NightView(
        report=report,
        stopping=night.status == "running" and night.stop_requested,
        ended_because=ENDINGS.get(night.stop_reason or ""),
        endings={run.scenario: because(run.stop_reason, night.id) for run in ended if run.stop_reason},
        held=[trial_view(db, trial) for trial in held],
    )
