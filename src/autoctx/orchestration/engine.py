"""Runs a flow on a Prefect server, and hosts a run or a night inside it.

A command calls `run_here`, which leaves Prefect's settings as they were. Every flow calls `host_run` or
`host_night`, whether a command or a deployment started it.
"""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

import certifi
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.context import SettingsContext, get_settings_context
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.states import Cancelled, Completed, Crashed, Failed, Scheduled
from pydantic import SecretStr

from autoctx.core.run import Event
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.executors.process import in_background
from autoctx.ledger.accounts import Stop
from autoctx.orchestration.server import Server, proxy_bypassed
from autoctx.orchestration.task import handed, handing_over, headed
from autoctx.orchestration.ui import UiReporter, flow_run, of_night, reporting
from autoctx.reports.campaign import NightReport
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.runtime.campaign import NightRequest, Skipped, open_night
from autoctx.runtime.context import Ending, RunContext, finish
from autoctx.runtime.night import LiveNight
from autoctx.runtime.start import Reader, RunEnvironment, open_job
from autoctx.store import nights, runs
from autoctx.store.nights import Night
from autoctx_runtime.errors import AutoctxError, InputError

BUSY = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
UNATTENDED = "unattended"
"""The tag of flow runs that `up` starts by itself."""


def start_flow_run(
    client: SyncPrefectClient, deployment: UUID, parameters: dict[str, Any], due: datetime | None = None
) -> UUID:
    return client.create_flow_run_from_deployment(
        deployment, parameters=parameters, tags=[UNATTENDED], state=Scheduled(scheduled_time=due)
    ).id


def find_flow_runs(client: SyncPrefectClient, states: list[StateType], **any_of: list[Any]) -> list[FlowRun]:
    fields = {name: {"any_": values} for name, values in any_of.items()}
    return _read(client, fields | {"state": {"type": {"any_": states}}})


def flow_runs_due_at(client: SyncPrefectClient, deployment: UUID, due: datetime) -> list[FlowRun]:
    exactly = dict.fromkeys(("after_", "before_"), due.astimezone(UTC))
    return _read(client, {"deployment_id": {"any_": [deployment]}, "expected_start_time": exactly})


def _read(client: SyncPrefectClient, fields: dict[str, Any]) -> list[FlowRun]:
    """Read all pages of the matching flow runs."""
    wanted = FlowRunFilter.model_validate(fields)
    found: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(found)):
        found += page
    return found


def close_dead_flow_runs(client: SyncPrefectClient, **any_of: list[Any]) -> None:
    """Mark killed flow runs as crashed, since Prefect leaves them RUNNING."""
    for run in find_flow_runs(client, BUSY, **any_of):
        client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)


DRAIN_SECONDS = 30


@contextmanager
def connected(server: Server) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="autoctx-") as cache:
        changes: dict[str, dict[str, object]] = {
            "api": {"url": server.api_url},
            "results": {"local_storage_path": Path(cache)},
            "cloud": {"enable_orchestration_telemetry": False},
            "client": {"server_version_check_enabled": not server.ours, "max_retries": 2},
        }
        if server.ours or server.auth:
            changes["api"] |= {"auth_string": SecretStr(server.auth) if server.auth else None, "key": None}
        if server.ours:
            changes["api"]["ssl_cert_file"] = _one_root(Path(cache))
        with _settings(changes), proxy_bypassed(), _quiet_console():
            yield


def _one_root(folder: Path) -> str:
    """Write a file with one root certificate. A flow makes ten clients, which would each load them all.

    Our own server speaks plain HTTP, so none is used.
    """
    end = "-----END CERTIFICATE-----"
    (path := folder / "root.pem").write_text(certifi.contents().partition(end)[0] + end)
    return str(path)


def _settings(changes: dict[str, dict[str, object]]) -> SettingsContext:
    """Change Prefect's settings for a while.

    Prefect's `temporary_settings` reads all sources of settings again, in a third of a second.
    """
    now = get_settings_context()
    parts = {name: getattr(now.settings, name).model_copy(update=new) for name, new in changes.items()}
    return SettingsContext(profile=now.profile, settings=now.settings.model_copy(update=parts))


def run_here(
    flow: Flow[..., Any], server: Server, work: object, title: str | None, **parameters: object
) -> None:
    """Run a flow in this process on `work`, which it would otherwise open from its parameters.

    The outcome is in the store. `title` names the flow runs that earlier tries of this work may have left.
    """
    flow = copy(flow)
    # The parameters are plain values, and Prefect would spend a fifth of a second importing FastAPI for them.
    flow.serialize_parameters = dict  # type: ignore[method-assign, assignment]
    with connected(server), handing_over(work) as handover:
        try:
            if title:
                with get_client(sync_client=True) as client:  # this process holds the run's lock
                    close_dead_flow_runs(client, name=[title])
            flow(**parameters, return_state=True)
        except Exception as error:  # once the flow has done its work, the server can only lose history
            if not handover.ended:
                raise AutoctxError(
                    f"Cannot use the Prefect server at {server.api_url}: {brief(str(error), 200)}. "
                    "Start it, or unset PREFECT_API_URL to use an embedded one."
                ) from error
        finally:
            with suppress(Exception):
                # In a thread, since Prefect does not wait where an event loop runs, as in a notebook.
                in_background(lambda: _send_history(DRAIN_SECONDS if handover.heard else 1)).result()
    if handover.error or not handover.ended:
        raise handover.error or AutoctxError(
            f"The Prefect server at {server.api_url} did not start the flow."
        )


def _send_history(seconds: float) -> None:
    """Wait for Prefect's events to be sent, and drop what is unsent by then.

    Prefect has no call for that, and would retry each event at exit.
    """
    services = list(EventsWorker._instances.values())  # type: ignore[misc]
    senders = [one for one in services if isinstance(one, EventsWorker | APILogWorker)]
    EventsWorker.drain_all(timeout=seconds, at_exit=False)
    APILogWorker.drain_all(timeout=seconds, at_exit=False)
    for waiting in (sender._queue for sender in senders):
        with waiting.mutex:
            while len(waiting.queue) > 1:  # the last tells the sender to end
                waiting.queue.popleft()


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Keep Prefect from printing each task and each error's traceback. They still reach its server."""
    loggers = [logging.getLogger(), *(logging.getLogger(n) for n in list(logging.root.manager.loggerDict))]
    handlers = {h for logger in loggers for h in logger.handlers if isinstance(h, PrefectConsoleHandler)}

    def drop(record: logging.LogRecord) -> bool:
        return False

    for handler in handlers:
        handler.addFilter(drop)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(drop)


@contextmanager
def cluster_for(live_runs: Sequence[RunContext]) -> Iterator[None]:
    remote = [run for run in live_runs if run.config.executor.mode == "dask"]
    if not remote:
        yield
        return
    from autoctx.orchestration.dask import coordinating  # Dask is an extra, and slow to import

    with coordinating(remote[0].config.executor, remote[0].log) as coordinator:
        for run in remote:
            run.runner.elsewhere = coordinator.player_for(run)
        yield


def host_run(
    body: Callable[[RunContext], Ending],
    scenario: str,
    run_id: str | None,
    limits: dict[str, Any],
    seed: int | None,
    read: Reader | None = None,
) -> State[Any]:
    """Run `body` inside a flow: open the run unless a command has, show it in the UI, and record its end."""
    handover, run_id = handed(), run_id or f"run_{flow_run().id.hex[-10:]}"
    stop = handover.work.accounts.stop if handover else Stop()
    with reporting(stop) as ui:
        ui.rename(f"{scenario}: {run_id}")
        env = RunEnvironment(handover.work.log.workspace if handover else Workspace(), stop=stop)
        with (
            nullcontext(handover.work)
            if handover
            else open_job(env, scenario, run_id, limits, seed, read, UNATTENDED in flow_run().tags) as run
        ):
            if run is None:
                return _run_state(result_of(env.reader(), run_id))
            ui.follow(run)
            ui.on_cancel = lambda: runs.request_stop(run.db, run.run_id)
            with cluster_for([run]):
                return _run_state(finish(run.log, body(run)))


def _run_state(result: RunResult) -> State[Any]:
    """Return Prefect's state for a result. A stopped run shows as cancelled, which the UI can retry."""
    ended = Failed if result.mission and not result.met_threshold else Completed
    return (ended if result.status == "completed" else Cancelled)(message=" ".join(result.summary()))


def host_night(body: Callable[[LiveNight], NightReport], file: str | None, night: str | None) -> State[Any]:
    """Do for a night what `host_run` does for a run."""
    handover = handed()
    stop = handover.work.stop if handover else Stop()
    with reporting(stop) as ui, ExitStack() as stack:
        try:
            live = handover.work if handover else stack.enter_context(_open_night(file, night, stop))
        except Skipped as why:
            return Cancelled(name="Skipped", message=str(why))
        if not isinstance(live, LiveNight):
            return Completed(message=f"The night {live.id} has nothing left to do.")
        _show_night(ui, live)
        with cluster_for(live.live_runs):
            return _night_state(body(live))


def _open_night(file: str | None, night: str | None, stop: Stop) -> AbstractContextManager[LiveNight | Night]:
    if bool(file) == bool(night):
        raise InputError("Give either a campaign file or a night to go on with.")
    run = flow_run()
    unattended = (run.auto_scheduled or UNATTENDED in run.tags) and run.run_count <= 1
    start = run.expected_start_time  # Prefect's own kind of time loses its zone in a sum
    due = datetime.fromtimestamp(start.timestamp(), UTC) if unattended and start else None
    return open_night(
        RunEnvironment(Workspace(), stop=stop), NightRequest(file, night, due, run.id.hex, not unattended)
    )


def _show_night(ui: UiReporter, night: LiveNight) -> None:
    db, name = night.log.db, night.campaign.name

    def progress(event: Event) -> None:
        if event.event in ("generation_completed", "night_finished"):
            share = 1.0 if event.data.get("status") == "completed" else min(night.share_done(), 0.99)
            ui.post(name, "night", lambda: of_night(db, night.row.id, share))

    ui.rename(night.row.id)
    ui.on_cancel = lambda: nights.update(db, night.row.id, stop_requested=True)
    for event in night.log.opening:
        ui.tell(event)
    night.log.listeners += [ui.tell, progress]
    for run in night.live_runs:
        with headed(run.name):
            ui.follow(run, progress=False)
        run.log.listeners.append(progress)


def _night_state(report: NightReport) -> State[Any]:
    kind = {"completed": Completed, "failed": Failed}.get(report.status, Cancelled)
    if kind is Completed and report.failures:  # or no alert would fire
        return Failed(message=f"Failed: {', '.join(report.failures)}. {report.headline}")
    return kind(message=report.headline)
