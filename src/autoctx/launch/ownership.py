"""Owning a run: its lock, its ledger, and Ctrl-C."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar

from autoctx.core.errors import AutoctxError, Halt, InputError
from autoctx.core.run import RunConfig
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace
from autoctx.launch.configuration import create_run, new_run_id
from autoctx.ledger.books import Books
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.ledger.stop import Stop
from autoctx.providers import limits
from autoctx.reports.events import EventLog, Listener
from autoctx.store import locks, rentals, runs
from autoctx.store.database import Database

meter: ContextVar[Callable[[Database, str], None] | None] = ContextVar("meter", default=None)
"""Told of each run before it spends, for a caller that holds several runs to one cap."""


@contextmanager
def owning(db: Database, run_id: str) -> Iterator[None]:
    lock = locks.take(db, "run", run_id)
    if lock is None:
        raise InputError(
            f"The run {run_id!r} is already running in another process. "
            f"Follow it with `autoctx watch {run_id}`, or end it with `autoctx stop {run_id}`."
        )
    try:
        yield
    finally:
        lock.release()


@contextmanager
def spending(log: EventLog, config: RunConfig, started: float, stop: Stop | None = None) -> Iterator[Models]:
    """Without a `stop` that others share, the run takes Ctrl-C for itself."""
    settings = log.workspace.settings
    if tell := meter.get():
        tell(log.db, log.run_id)
    books = Books(log.db, log.run_id, config.caps, started, stop, limits.rates(settings))
    ledger = Ledger(books, config.concurrency, config.max_retries)

    def show() -> None:
        books.check_for_stop()  # calls that are backing off make no claim, and would not notice
        if books.halted == "interrupted":
            log.warn("Finishing the calls in flight. Press Ctrl-C again to leave them in doubt.")
        log.tick(books.spend.describe())

    ledger.on_wait = show
    models = Models(ledger, settings)
    models.jobs = Jobs(ledger, config, log.workspace)
    if config.executor.rental and (left := [r for r in rentals.unresolved(log.db) if r.run_id != log.run_id]):
        log.warn(
            f"The sandbox request {left[0].label} of {left[0].run_id} is still open, and may be costing "
            "money. Resume that run, or see `autoctx sandboxes list`."
        )
    with (
        closing(books),
        closing(models.jobs),
        nullcontext() if stop else books.stop.on_signal(signal.SIGINT, lambda: "interrupted"),
        log.db.bursts(),
    ):
        yield models


@contextmanager
def side_run(
    place: Workspace, kind: runs.Kind, config: RunConfig, epoch: str, listener: Listener | None
) -> Iterator[tuple[EventLog, Models]]:
    """A ledger for work outside the loop. It needs no resume: what was finished replays when asked again."""
    started, db, run_id, status = time.monotonic(), Database(place.database), new_run_id(kind), "failed"
    with owning(db, run_id):
        create_run(db, run_id, kind, config, epoch)
        log = EventLog(place, db, run_id, listener)
        try:
            with spending(log, config, started) as models:
                yield log, models
            status = "completed"
        except Halt as halt:
            raise AutoctxError(cut_short(halt)) from halt
        finally:
            runs.update(db, run_id, status=status)


def cut_short(halt: Halt) -> str:
    why = "was interrupted" if halt.on_request else f"reached {flag(halt.reason)}"
    return f"The work {why}. Run it again to go on; remembered answers cost nothing."
