"""A night: the scenarios learn in turns, then each holds its trial, then comes the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from autoctx.core.errors import Halt
from autoctx.flows.improve import generation
from autoctx.flows.promotion import promotion
from autoctx.orchestration.engine import host_night
from autoctx.orchestration.task import headed, step
from autoctx.reports.campaign import NightReport
from autoctx.reports.files import EventLog
from autoctx.runtime.allowance import admit, expected_gain
from autoctx.runtime.context import Ending, RunContext
from autoctx.runtime.night import LiveNight, close_night
from autoctx.store import runs
from autoctx.tasks.model_choice import model_choice


@flow(name="campaign", persist_result=False)
def campaign(file: str | None = None, night: str | None = None) -> State[Any]:
    """Improves several scenarios under one budget, and writes a report. A retry goes on where it stopped.

    Args:
        file: A campaign file in the workspace, to start a night of.
        night: In place of a file, a night or a campaign to go on with.
    """
    return host_night(hold_night, file, night)


def hold_night(night: LiveNight) -> NightReport:
    return morning_report(night.log, work(night))


def work(night: LiveNight) -> Ending:
    """Let each scenario learn in turn, and then hold the trials.

    No trial comes before all learning is over, since what one costs would tell of its sealed cases.
    """
    try:
        while run := night.next_up():
            with _turn(night, run):
                if run.has_models_to_try:
                    model_choice(run)
                number = run.search.generation + 1
                generation(run, number, admit(run, number, None).spare)
        for run in sorted(night.unfinished, key=expected_gain, reverse=True):
            with _turn(night, run, trial=True):
                run.halt_on_request()
                note = promotion(run, replace(night.caps(run, "audit"), max_minutes=None))
                night.end(run, Ending(night.learned[run.name].stop_reason, note))
    except Halt as halt:
        for run in list(night.unfinished):
            with headed(run.name):
                night.end(run, Ending.of_halt(halt))
        return Ending.of_halt(halt)
    return _ending(night)


@step("morning-report", "morning report")
def morning_report(log: EventLog, ending: Ending) -> NightReport:
    return close_night(log, ending)


def _ending(night: LiveNight) -> Ending:
    held = runs.of_night(night.log.db, night.row.id, "improve")
    if night.row.overdue and any(run.cut_off for run in held):
        return Ending("deadline", stopped=True)
    if all(run.status == "failed" for run in held):
        return (
            Ending("deadline", stopped=True)
            if night.row.overdue
            else Ending("error", "Every scenario failed.")
        )
    reasons = {run.stop_reason or "" for run in held}
    capped = any(reason.startswith("max_") for reason in reasons)
    return Ending("deadline" if "max_minutes" in reasons else "budget" if capped else "finished")


@contextmanager
def _turn(night: LiveNight, run: RunContext, *, trial: bool = False) -> Iterator[None]:
    with headed(run.name), night.turn(run, trial=trial):
        yield
