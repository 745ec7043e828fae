"""A flow run's page in the Prefect UI: its logs, its artifacts, and its buttons that cancel and suspend.

The server is only told and asked from a thread of its own, so one that is slow or gone holds no run up.
"""

import json
import logging
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any, Literal
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import Pause
from prefect.logging import get_run_logger

from autoctx.core.changes import describe_change
from autoctx.core.run import Event
from autoctx.core.text import score
from autoctx.ledger.accounts import Stop
from autoctx.orchestration.task import handed, heading
from autoctx.reports import campaign
from autoctx.reports.files import fenced
from autoctx.reports.result_query import result_of
from autoctx.reports.run_files import report
from autoctx.runtime.allowance import share_done
from autoctx.runtime.context import RunContext
from autoctx.search import playbook
from autoctx.store import nights, runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import digest

MOST_LINES = 300


@dataclass(frozen=True)
class Artifact:
    name: str
    type: Literal["progress", "table", "markdown"]
    data: str | float
    description: str


def of_search(db: Database, run_id: str, share: float | None) -> list[Artifact]:
    rows = runs.generations(db, run_id, last=MOST_LINES)
    table = [
        {
            "Generation": row.generation_index,
            "Proposer": row.proposer or "-",
            "Parent": score(row.parent_score),
            "Child": score(row.mean_score if row.child else None),
            "Best draft": score(row.best_score),
            "Gate": row.gate_decision,
            "Change": playbook.inline(row.change),
        }
        for row in rows
    ]
    scores = Artifact(
        "scores", "table", json.dumps(table), "Scores on learn cases. They steer and prove nothing."
    )
    return [scores] if share is None else [_progress(share), scores]


def _progress(share: float) -> Artifact:
    return Artifact("progress", "progress", round(100 * share, 1), "How much of the nearest limit is used")


def of_night(db: Database, night_id: str, share: float) -> list[Artifact]:
    night = nights.get(db, night_id)
    if night.status == "running":
        return [_progress(share)]
    text = campaign.markdown(campaign.report_of(db, night), night.plan)
    return [_progress(share), Artifact("morning-report", "markdown", text, "The morning report")]


def of_ending(db: Database, run_id: str) -> list[Artifact]:
    with db.transaction():
        result = result_of(db, run_id)
        before, after = (scenarios.load_bundle(db, digest) for digest in result.compared)
        whole = report(db, run_id)
    standing = "Served" if result.in_service else "Not served"
    diff = [f"**{standing}:** {playbook.inline(describe_change(before, after))}", "", *_diff(before, after)]
    said = [line for line in result.summary() if line.startswith(("Verdict", "Before serving"))]
    verdict = [playbook.inline(line) for line in said] or ["The run ended before any trial had a verdict."]
    return [
        Artifact("playbook-diff", "markdown", "\n".join(diff), "What the run would change in the playbook"),
        Artifact("verdict", "markdown", "\n\n".join(verdict), "The trial on sealed cases"),
        Artifact("report", "markdown", whole, "The whole run"),
    ]


def _diff(before: Bundle, after: Bundle) -> list[str]:
    old, new = playbook.render(before, {}), playbook.render(after, {})
    lines = list(unified_diff(old, new, before.digest[:12], after.digest[:12], lineterm="", n=2))
    more = [f"... and {len(lines) - MOST_LINES:,} more lines"] if lines[MOST_LINES:] else []
    return fenced("\n".join(lines[:MOST_LINES] + more), "diff") if lines else []


ASK_SECONDS = 2.0
POST_SECONDS = 10.0
FAREWELL_SECONDS = 20.0


def flow_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


class UiReporter:
    def __init__(self, stop: Stop) -> None:
        self.id, self.logger, self._stop = flow_run().id, get_run_logger(), stop
        self.heard = True
        self.on_cancel: Callable[[], None] = lambda: None
        """Stores the request. Prefect may kill the process before it has stopped, which is then no crash."""
        self.paused: State[Any] | None = None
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

    def follow(self, run: RunContext, *, progress: bool = True) -> None:
        db, run_id, name = run.db, run.run_id, run.name

        def listen(event: Event) -> None:
            self.tell(event)
            if event.event == "run_finished":
                self.post(name, "ending", lambda: of_ending(db, run_id))
            if event.event in ("generation_completed", "run_finished"):
                ended = event.data.get("status") == "completed"
                share = 1.0 if ended else min(share_done(run) or 0.0, 0.99)
                self.post(name, "search", lambda: of_search(db, run_id, share if progress else None))

        run.log.listeners.append(listen)
        for event in run.log.opening:
            self.tell(event)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(FAREWELL_SECONDS if self.heard else 0)

    def cancelled(self) -> bool:
        with suppress(Exception), _client() as client:
            return self._cancelled(client)
        return False

    def _cancelled(self, client: SyncPrefectClient) -> bool:
        """Return whether the flow run was cancelled or paused.

        A pause is a stop too: Prefect itself would let the work go on, at least until the next task.
        """
        state = client.read_flow_run(self.id).state
        self.paused = state if state and state.is_paused() else None
        return bool(state and (state.is_cancelling() or state.is_cancelled() or state.is_paused()))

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
    """Build an artifact's key, in which Prefect allows only small letters, digits and dashes."""
    plain = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")
    return f"{plain if subject.isascii() and plain else digest(subject)[:8]}-{name}"


def _worth_reading(record: logging.LogRecord) -> bool:
    return not re.match(r"Finished in state (Completed|Cached)", record.getMessage())


@contextmanager
def reporting(stop: Stop) -> Iterator[UiReporter]:
    """Report to Prefect's UI, and stop when it asks.

    Under a deployment, SIGTERM is how Prefect cancels a run and how `up` shuts down.
    """
    handover, tasks = handed(), logging.getLogger("prefect.task_runs")
    with ExitStack() as stack:
        ui = UiReporter(stop)
        stack.callback(ui.close)
        tasks.addFilter(_worth_reading)
        stack.callback(tasks.removeFilter, _worth_reading)
        if handover is None:
            if flow_run().deployment_id and threading.current_thread() is threading.main_thread():
                # Until Prefect has stored how the work ended, it would take the signal for a crash.
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)
            stack.enter_context(
                stop.on_signal(signal.SIGTERM, lambda: "stopped" if ui.cancelled() else "shutdown")
            )
        try:
            yield ui
            if ui.paused and ui.paused.state_details.pause_reschedule:
                raise Pause(state=ui.paused)  # so that it stays suspended, and Resume goes on with it
        except Exception as error:
            if handover:
                handover.error = error
            raise
        finally:
            stack.close()
            if handover:
                handover.ended, handover.heard = True, ui.heard
