"""A batch of rollouts, as a Dask worker plays it. The worker has no database, and uses its own API keys."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import cast

from distributed import Queue, get_client
from prefect import task
from prefect.cache_policies import NO_CACHE

from autoctx.core.case import Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, Halt
from autoctx.core.route import Route
from autoctx.core.workspace import Workspace
from autoctx.executors.deadline import in_background
from autoctx.ledger.books import Books
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.ledger.remote import Answer, RemoteBooks
from autoctx.providers.client import Client
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.rollouts import Rollouts

SILENCE_SECONDS = 60
"""The coordinator gives a sign of life far more often."""


@dataclass(frozen=True)
class Batch:
    name: str
    desk: str
    """The Dask queue on which the coordinator takes requests."""
    work: Rollouts


@dataclass(frozen=True)
class Played:
    outcomes: list[Outcome] = field(default_factory=list)
    halt: str | None = None
    error: str | None = None


_open: dict[tuple[str, str, str], Scenario] = {}
"""By desk, epoch and name. An agent's processes take too long to start for each batch."""
_clients: dict[Route, Client] = {}
_lock = threading.Lock()


def play(order: str) -> str:
    batch = decode(Batch, order)
    try:
        workspace = Workspace()
        scenario = _scenario(batch, workspace)
        with _books(batch) as books:
            ledger = Ledger(cast(Books, books), batch.work.concurrency, batch.work.max_retries)
            found = batch.work.play(scenario, Models(ledger, workspace.settings, _clients))
        return encode(Played(found))
    except Halt as halt:
        return encode(Played(halt=halt.reason))
    except AutoctxError as error:
        return encode(Played(error=f"On a Dask worker: {error}"))


@task(name="rollouts", task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
def rollouts(title: str, order: str) -> str:
    return play(order)


def close(desk: str) -> None:
    with _lock:
        for key in [key for key in _open if key[0] == desk]:
            _open.pop(key).close()
        _clients.clear()


def _scenario(batch: Batch, workspace: Workspace) -> Scenario:
    key = batch.desk, batch.work.epoch, batch.work.definition.name
    with _lock:
        if key not in _open:
            _open[key] = batch.work.open(workspace)
        return _open[key]


@contextmanager
def _books(batch: Batch) -> Iterator[RemoteBooks]:
    client, attempt = get_client(), f"autoctx-{uuid.uuid4().hex}"
    desk, answers = Queue(batch.desk, client), Queue(attempt, client)
    books = RemoteBooks(batch.name, attempt, batch.work.caps, lambda ask: desk.put(encode(ask)))

    def listen() -> None:
        try:
            while answer := answers.get(timeout=SILENCE_SECONDS):
                books.receive(decode(Answer, answer))
        finally:
            books.lose_contact()

    in_background(listen)
    try:
        books.begin()
        yield books
    finally:
        with suppress(Exception):
            answers.put("")
            answers.close()
            desk.close()
