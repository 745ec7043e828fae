"""Runs a flow in this process on a Prefect server, and leaves Prefect's settings as they were."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterName
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import temporary_settings
from prefect.states import Crashed

from autoctx.core.errors import AutoctxError
from autoctx.core.text import brief
from autoctx.flows.handover import handing_over
from autoctx.flows.server import Server

DRAIN_SECONDS = 30


@contextmanager
def connected(server: Server) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="autoctx-") as cache:
        settings: dict[Any, Any] = {
            "api.url": server.api_url,
            "results.local_storage_path": cache,
            "cloud.enable_orchestration_telemetry": False,
            "client.server_version_check_enabled": not server.ours,
            "client.max_retries": 2,
        }
        if server.ours:
            settings |= {"api.auth_string": server.auth, "api.key": None}
        with temporary_settings(settings), _quiet_console():
            yield


def run_here(flow: Flow[..., Any], server: Server, work: object, title: str, **parameters: object) -> None:
    """`work` is what the flow would otherwise open from its parameters. The outcome is in the store."""
    with connected(server), handing_over(work) as handover:
        try:
            _close_dead_attempts(title)
            flow(**parameters, return_state=True)
        except Exception as error:  # once the flow has done its work, the server can only lose history
            if not handover.ended:
                raise AutoctxError(
                    f"Cannot use the Prefect server at {server.api_url}: {brief(str(error), 200)}. "
                    "Start it, or unset PREFECT_API_URL to use an embedded one."
                ) from error
        finally:
            with suppress(Exception):
                _send_history(DRAIN_SECONDS if handover.heard else 1)
    if handover.error or not handover.ended:
        raise handover.error or AutoctxError(
            f"The Prefect server at {server.api_url} did not start the flow."
        )


def _send_history(seconds: float) -> None:
    """What is unsent by then is dropped. Prefect has no call for that, and would retry each event at exit."""
    services = list(EventsWorker._instances.values())  # type: ignore[misc]
    senders = [one for one in services if isinstance(one, EventsWorker | APILogWorker)]
    EventsWorker.drain_all(timeout=seconds, at_exit=False)
    APILogWorker.drain_all(timeout=seconds, at_exit=False)
    for waiting in (sender._queue for sender in senders):
        with waiting.mutex:
            while len(waiting.queue) > 1:  # the last tells the sender to end
                waiting.queue.popleft()


def _close_dead_attempts(title: str) -> None:
    """A flow that was killed stays RUNNING in Prefect. This process holds the run's lock, so it is dead."""
    with get_client(sync_client=True) as client:
        same = FlowRunFilter(name=FlowRunFilterName(any_=[title]))
        for flow_run in client.read_flow_runs(flow_run_filter=same):
            if flow_run.state and (flow_run.state.is_running() or flow_run.state.is_cancelling()):
                client.set_flow_run_state(flow_run.id, Crashed(message="Its process died."), force=True)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect would print each task and each error's traceback; they still reach its server."""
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
