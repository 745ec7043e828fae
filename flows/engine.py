"""Runs a flow in this process on a Prefect server, and leaves Prefect's settings as they were."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.context import SettingsContext, get_settings_context
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from pydantic import SecretStr

from autoctx.core.errors import AutoctxError
from autoctx.core.text import brief
from autoctx.flows import flow_runs, proxy
from autoctx.flows.handover import handing_over
from autoctx.flows.server import Server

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
        with _settings(changes), proxy.bypassed(), _quiet_console():
            yield


def _settings(changes: dict[str, dict[str, object]]) -> SettingsContext:
    """Prefect's `temporary_settings` reads all sources of settings again, in a third of a second."""
    now = get_settings_context()
    parts = {name: getattr(now.settings, name).model_copy(update=new) for name, new in changes.items()}
    return SettingsContext(profile=now.profile, settings=now.settings.model_copy(update=parts))


def run_here(flow: Flow[..., Any], server: Server, work: object, title: str, **parameters: object) -> None:
    """`work` is what the flow would otherwise open from its parameters. The outcome is in the store."""
    with connected(server), handing_over(work) as handover:
        try:
            with get_client(sync_client=True) as client:  # this process holds the run's lock
                flow_runs.close_dead(client, name=[title])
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
