"""Owning a run: its lock, its ledger, and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from autoctx.api.configuration import create_run, new_run_id
from autoctx.core.errors import AutoctxError, Halt, InputError
from autoctx.core.run import RunConfig
from autoctx.core.spend import Spend
from autoctx.core.workspace import Workspace
from autoctx.ledger.books import Books
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.reports.events import EventLog, Listener
from autoctx.store import locks, runs
from autoctx.store.database import Database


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
def spending(log: EventLog, config: RunConfig, started: float) -> Iterator[Models]:
    """The first Ctrl-C lets calls in flight finish, since they are paid for. The second does not."""
    books = Books(log.db, log.run_id, config.caps, started)
    ledger = Ledger(books, config.concurrency, config.max_retries)

    def show() -> None:
        books.check_for_stop()  # calls that are backing off make no claim, and would not notice
        if books.halted == "interrupted":
            log.warn("Finishing the calls in flight. Press Ctrl-C again to leave them in doubt.")
        log.tick(Spend.of(books.total).describe())

    def interrupt(number: int, frame: object) -> None:
        books.halted = "interrupted"
        signal.signal(signal.SIGINT, signal.default_int_handler)

    ledger.on_wait = show
    main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, interrupt) if main else None
    try:
        with log.db.bursts():
            yield Models(ledger, log.workspace.settings)
    finally:
        if main:
            signal.signal(signal.SIGINT, before)
        books.close()
        runs.update(log.db, log.run_id, seconds=books.seconds)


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
    why = "was interrupted" if halt.on_request else f"reached --{halt.reason.replace('_', '-')}"
    return f"The work {why}. Run it again to go on; remembered answers cost nothing."
