"""A flow run's page in the Prefect UI: its logs, its artifacts and its cancel button.

The server is only told and asked from a thread of its own, so one that is slow or gone holds no run up.
"""

import logging
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger

from autoctx.core.hashing import digest
from autoctx.core.run import Event
from autoctx.flows.handover import handed
from autoctx.ledger.stop import Stop
from autoctx.reports import artifacts
from autoctx.reports.artifacts import Artifact
from autoctx.tasks.allowance import share_done
from autoctx.tasks.session import Session
from autoctx.tasks.step import heading

ASK_SECONDS = 2.0
POST_SECONDS = 10.0
FAREWELL_SECONDS = 20.0


def flow_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


class Stage:
    def __init__(self, stop: Stop) -> None:
        self.id, self.logger, self._stop = flow_run().id, get_run_logger(), stop
        self.heard = True
        self.on_cancel: Callable[[], None] = lambda: None
        """Stores the request. Prefect may kill the process before it has stopped, which is then no crash."""
        self._title: str | None = None
        self._waiting: dict[tuple[str, str], Callable[[], list[Artifact]]] = {}
        self._posted: dict[str, UUID] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._attend], daemon=True)
        self._thread.start()

    def rename(self, title: str) -> None:
        self._title = title

    def tell(self, event: Event) -> None:
        if event.event != "tick":
            level = logging.WARNING if event.event == "warning" else logging.INFO
            with suppress(Exception):
                get_run_logger().log(level, "%s%s", heading.get(), event.message)

    def post(self, subject: str, what: str, make: Callable[[], list[Artifact]]) -> None:
        """Takes the place of an earlier post of the same, whether or not that has been sent."""
        self._waiting[subject, what] = make

    def follow(self, session: Session, *, progress: bool = True) -> None:
        db, run_id, name = session.db, session.run_id, session.name

        def listen(event: Event) -> None:
            self.tell(event)
            if event.event == "run_finished":
                self.post(name, "ending", lambda: artifacts.of_ending(db, run_id))
            if event.event in ("generation_completed", "run_finished"):
                ended = event.data.get("status") == "completed"
                share = 1.0 if ended else min(share_done(session) or 0.0, 0.99)
                self.post(
                    name, "search", lambda: artifacts.of_search(db, run_id, share if progress else None)
                )

        session.log.listeners.append(listen)
        for event in session.log.opening:
            self.tell(event)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(FAREWELL_SECONDS if self.heard else 0)

    def cancelled(self) -> bool:
        with suppress(Exception), _client() as client:
            return self._cancelled(client)
        return False

    def _cancelled(self, client: SyncPrefectClient) -> bool:
        state = client.read_flow_run(self.id).state
        return bool(state and (state.is_cancelling() or state.is_cancelled()))

    def _attend(self) -> None:
        posted, last = 0.0, False
        with _client() as client:
            while not last:
                last = self._closing.wait(ASK_SECONDS)
                try:
                    if not last and self._cancelled(client):
                        self._stop.ask("stopped")
                        self.on_cancel()
                    if title := self._title:
                        client.set_flow_run_name(self.id, title)
                        self._title = None
                    if self._waiting and (last or time.monotonic() - posted > POST_SECONDS):
                        self._send(client)
                        posted = time.monotonic()
                    self.heard = True
                except Exception:
                    self.heard = False

    def _send(self, client: SyncPrefectClient) -> None:
        for slot in list(self._waiting):
            make = self._waiting.pop(slot)
            try:
                for artifact in make():
                    self._upsert(client, _key(slot[0], artifact.name), artifact)
            except Exception:
                self._waiting.setdefault(slot, make)
                raise

    def _upsert(self, client: SyncPrefectClient, key: str, artifact: Artifact) -> None:
        if key in self._posted:
            change = ArtifactUpdate(data=artifact.data, description=artifact.description)
            client.update_artifact(self._posted[key], change)
        else:
            new = ArtifactCreate(
                key=key,
                type=artifact.type,
                data=artifact.data,
                description=artifact.description,
                flow_run_id=self.id,
            )
            self._posted[key] = client.create_artifact(new).id


def _client() -> SyncPrefectClient:
    return get_client(sync_client=True, httpx_settings={"timeout": 10})


def _key(subject: str, name: str) -> str:
    """Prefect allows only small letters, digits and dashes."""
    plain = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")
    return f"{plain if subject.isascii() and plain else digest(subject)[:8]}-{name}"


def _worth_reading(record: logging.LogRecord) -> bool:
    return not re.match(r"Finished in state (Completed|Cached)", record.getMessage())


@contextmanager
def on_stage(stop: Stop) -> Iterator[Stage]:
    """Under a deployment, SIGTERM is how Prefect cancels a run and how `up` shuts down."""
    handover, tasks = handed(), logging.getLogger("prefect.task_runs")
    with ExitStack() as stack:
        stage = Stage(stop)
        stack.callback(stage.close)
        tasks.addFilter(_worth_reading)
        stack.callback(tasks.removeFilter, _worth_reading)
        if handover is None:
            stack.enter_context(
                stop.on_signal(signal.SIGTERM, lambda: "stopped" if stage.cancelled() else "shutdown")
            )
        try:
            yield stage
        except Exception as error:
            if handover:
                handover.error = error
            raise
        finally:
            stack.close()
            if handover:
                handover.ended, handover.heard = True, stage.heard
