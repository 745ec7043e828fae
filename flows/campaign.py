"""A night: the scenarios learn in turns, then each holds its trial, then comes the report."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Cancelled, Completed, Failed

from autoctx.core.errors import Halt, InputError
from autoctx.core.run import Event
from autoctx.core.workspace import Workspace
from autoctx.flows.cluster import cluster_for
from autoctx.flows.flow_runs import UNATTENDED
from autoctx.flows.generation import generation
from autoctx.flows.handover import handed
from autoctx.flows.promotion import promotion
from autoctx.flows.stage import Stage, flow_run, on_stage
from autoctx.launch import nightfall
from autoctx.launch.nightfall import Skipped, Wish
from autoctx.launch.opening import Host
from autoctx.ledger.stop import Stop
from autoctx.reports import artifacts
from autoctx.reports.events import EventLog
from autoctx.reports.morning import NightReport
from autoctx.store import nights, runs
from autoctx.store.nights import Night
from autoctx.tasks.admission import admit
from autoctx.tasks.allowance import expected_gain
from autoctx.tasks.ending import Ending
from autoctx.tasks.morning import close_night
from autoctx.tasks.night import LiveNight
from autoctx.tasks.session import Session
from autoctx.tasks.step import heading, step


@flow(name="campaign", persist_result=False)
def campaign(file: str | None = None, night: str | None = None) -> State[Any]:
    """Improves several scenarios under one budget, and writes a report. A retry goes on where it stopped.

    Args:
        file: A campaign file in the workspace, to start a night of.
        night: In place of a file, a night or a campaign to go on with.
    """
    handover = handed()
    stop = handover.work.stop if handover else Stop()
    with on_stage(stop) as stage, ExitStack() as stack:
        try:
            live = handover.work if handover else stack.enter_context(_opened(file, night, stop))
        except Skipped as why:
            return Cancelled(name="Skipped", message=str(why))
        if not isinstance(live, LiveNight):
            return Completed(message=f"The night {live.id} has nothing left to do.")
        _show(stage, live)
        with cluster_for(live.sessions):
            ending = work(live)
        return _state_of(morning_report(live.log, ending))


def work(night: LiveNight) -> Ending:
    """No trial comes before all learning is over, since what one costs would tell of its sealed cases."""
    try:
        while session := night.next_up():
            with _turn(night, session):
                number = session.search.generation + 1
                generation(session, number, admit(session, number, None).spare)
        for session in sorted(night.unfinished, key=expected_gain, reverse=True):
            with _turn(night, session, trial=True):
                session.halt_on_request()
                note = promotion(session, replace(night.caps(session, "audit"), max_minutes=None))
                night.end(session, Ending(night.learned[session.name].stop_reason, note))
    except Halt as halt:
        for session in list(night.unfinished):
            with _headed(session):
                night.end(session, Ending.of_halt(halt))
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
def _headed(session: Session) -> Iterator[None]:
    token = heading.set(f"{session.name}, ")
    try:
        yield
    finally:
        heading.reset(token)


@contextmanager
def _turn(night: LiveNight, session: Session, *, trial: bool = False) -> Iterator[None]:
    with _headed(session), night.turn(session, trial=trial):
        yield


def _opened(file: str | None, night: str | None, stop: Stop) -> AbstractContextManager[LiveNight | Night]:
    if bool(file) == bool(night):
        raise InputError("Give either a campaign file or a night to go on with.")
    run = flow_run()
    unattended = (run.auto_scheduled or UNATTENDED in run.tags) and run.run_count <= 1
    start = run.expected_start_time  # Prefect's own kind of time loses its zone in a sum
    due = datetime.fromtimestamp(start.timestamp(), UTC) if unattended and start else None
    return nightfall.opened(Host(Workspace(), stop=stop), Wish(file, night, due, run.id.hex, not unattended))


def _show(stage: Stage, night: LiveNight) -> None:
    db, name = night.log.db, night.campaign.name

    def progress(event: Event) -> None:
        if event.event in ("generation_completed", "night_finished"):
            share = 1.0 if event.data.get("status") == "completed" else min(night.share_done(), 0.99)
            stage.post(name, "night", lambda: artifacts.of_night(db, night.row.id, share))

    stage.rename(night.row.id)
    stage.on_cancel = lambda: nights.update(db, night.row.id, stop_requested=True)
    for event in night.log.opening:
        stage.tell(event)
    night.log.listeners += [stage.tell, progress]
    for session in night.sessions:
        with _headed(session):
            stage.follow(session, progress=False)
        session.log.listeners.append(progress)


def _state_of(report: NightReport) -> State[Any]:
    kind = {"completed": Completed, "failed": Failed}.get(report.status, Cancelled)
    return kind(message=report.headline)
