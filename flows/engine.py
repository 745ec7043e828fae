"""Runs the flow for a session on a Prefect server, and leaves Prefect's settings as they were."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterName
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import temporary_settings
from prefect.states import Crashed

from autoctx.core.errors import AutoctxError
from autoctx.core.text import brief
from autoctx.flows.improve import Ending, improve
from autoctx.flows.server import Server
from autoctx.tasks.session import Session, current


def run_flow(session: Session, server: Server, cache: Path) -> Ending:
    settings: dict[Any, Any] = {
        "api.url": server.api_url,
        "results.local_storage_path": cache,
        "cloud.enable_orchestration_telemetry": False,
        "client.server_version_check_enabled": server.auth is None,
    }
    if server.auth:
        settings |= {"api.auth_string": server.auth, "api.key": None}
    token = current.set(session)
    with temporary_settings(settings), _quiet_console():
        try:
            _close_dead_attempts(session, server)
            return improve(session.name, session.run_id)
        finally:
            current.reset(token)
            with suppress(Exception):  # history is for display; the run's results are already stored
                EventsWorker.drain_all(timeout=10, at_exit=False)
                APILogWorker.drain_all(timeout=10, at_exit=False)


def _close_dead_attempts(session: Session, server: Server) -> None:
    """A flow that was killed stays RUNNING in Prefect. This process holds the run's lock, so it is dead."""
    same_run = FlowRunFilter(name=FlowRunFilterName(any_=[f"{session.name}: {session.run_id}"]))
    try:
        with get_client(sync_client=True) as client:
            for flow_run in client.read_flow_runs(flow_run_filter=same_run):
                if flow_run.state and flow_run.state.is_running():
                    client.set_flow_run_state(flow_run.id, Crashed(message="Its process died."), force=True)
    except Exception as error:
        raise AutoctxError(
            f"Cannot use the Prefect server at {server.api_url}: {brief(str(error), 200)}. "
            "Start it, or unset PREFECT_API_URL to use an embedded one."
        ) from error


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
