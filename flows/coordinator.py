"""The coordinator's side of Dask: it deals out batches, and claims and commits for the workers."""

import logging
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from distributed import LocalCluster, Queue
from prefect.settings import get_current_settings
from prefect_dask import DaskTaskRunner

from autoctx.core.case import Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, Halt
from autoctx.core.run import Executor
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief, count
from autoctx.executors.deadline import in_background
from autoctx.executors.processes import Processes
from autoctx.flows import proxy
from autoctx.ledger.remote import Ask, Desk
from autoctx.reports.events import EventLog
from autoctx.scenarios.contact import Turns
from autoctx.scenarios.rollouts import Rollouts
from autoctx.tasks import batch
from autoctx.tasks.batch import Batch, Played
from autoctx.tasks.session import Session
from autoctx.tasks.step import heading

LARGEST_BATCH = 200
LIFE_SECONDS = 2.0
PATIENCE_SECONDS = 20.0
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Coordinator:
    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner, self._client, self._desk = runner, runner.client, Desk()
        self._name = f"autoctx-{uuid.uuid4().hex}"
        self._asks = Queue(self._name, self._client)
        self._closed = threading.Event()
        in_background(self._listen)
        in_background(self._stay_alive)

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):  # the cluster may be gone
            self._asks.put("")
            self._client.run(batch.close, self._name, on_error="ignore", callback_timeout=10)
            self._asks.close()

    def player_for(self, session: Session) -> Callable[[Turns], list[Outcome]]:
        return partial(self._play, session)

    def _listen(self) -> None:
        while text := self._asks.get():
            in_background(partial(self._serve, decode(Ask, text)))

    def _serve(self, ask: Ask) -> None:
        self._answer(ask.attempt, encode(self._desk.serve(ask)))

    def _stay_alive(self) -> None:
        while not self._closed.wait(LIFE_SECONDS):
            for attempt, sign in self._desk.signs_of_life().items():
                with suppress(Exception):
                    self._answer(attempt, encode(sign))

    def _answer(self, attempt: str, text: str) -> None:
        with closing(Queue(attempt, self._client)) as answers:
            answers.put(text)

    def _workers(self, session: Session) -> dict[str, int]:
        """Their threads, by address. Waits for the first."""
        since = time.monotonic()
        while not (workers := self._client.nthreads()):
            if time.monotonic() - since > PATIENCE_SECONDS:
                session.log.warn("The Dask cluster has no workers. The run waits for one.")
            _halt_if_over(session)
            time.sleep(0.2)
        return dict(workers)

    def _play(self, session: Session, turns: Turns) -> list[Outcome]:
        """The batches out at once share the run's concurrency."""
        if not turns:
            return []
        with ExitStack() as stack:
            stack.enter_context(_explaining())
            workers, width = self._workers(session), session.config.concurrency
            lanes = min(sum(workers.values()), width, len(turns))
            size, found = min(LARGEST_BATCH, -(-len(turns) // lanes)), []
            parts = [turns[start : start + size] for start in range(0, len(turns), size)]
            for first in range(0, len(parts), lanes):
                wave = parts[first : first + lanes]
                orders = [self._order(session, part, (width + i) // len(wave)) for i, part in enumerate(wave)]
                for order in orders:
                    stack.enter_context(self._desk.open_for(order.name, session.books))
                found += _outcomes(self._await(session, [self._submit(order, workers) for order in orders]))
            return found

    def _order(self, session: Session, turns: Turns, concurrency: int) -> Batch:
        config, epoch, caps = session.config, session.scenario.epoch, session.books.caps
        rollouts = Rollouts.of(config.definition, epoch, turns, caps, concurrency, config.max_retries)
        return Batch(uuid.uuid4().hex, self._name, rollouts)

    def _submit(self, order: Batch, workers: dict[str, int]) -> Any:
        """As a Prefect task only where the workers can report to its server."""
        on_loopback = urlsplit(get_current_settings().api.url or "").hostname in LOOPBACK
        if on_loopback and any(urlsplit(worker).hostname not in LOOPBACK for worker in workers):
            return self._client.submit(batch.play, encode(order), pure=False)
        title = f"{heading.get()}{count(len(order.work.turns), 'rollout')} on Dask"
        return self._runner.submit(batch.rollouts, {"title": title, "order": encode(order)}).wrapped_future

    def _await(self, session: Session, futures: list[Any]) -> list[Played]:
        for future in futures:
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                session.models.ledger.on_wait()
                if not future.done():
                    self._workers(session)
        results = [future.result() for future in futures]
        return [decode(Played, r if isinstance(r, str) else r.result(_sync=True)) for r in results]


def _outcomes(wave: list[Played]) -> list[Outcome]:
    if error := next((played.error for played in wave if played.error), None):
        raise AutoctxError(error)
    if halt := next((played.halt for played in wave if played.halt), None):
        raise Halt(halt)
    return [outcome for played in wave for outcome in played.outcomes]


def _halt_if_over(session: Session) -> None:
    session.halt_on_request()
    if session.books.seconds_left <= 0:
        raise Halt("max_minutes")


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (AutoctxError, Halt):
        raise
    except Exception as error:
        raise AutoctxError(
            f"The Dask cluster failed: {brief(repr(error), 300)}. Check {PREFIX}DASK_ADDRESS, and that each "
            "worker has autoctx with its dask extra."
        ) from error


@contextmanager
def coordinating(executor: Executor, log: EventLog) -> Iterator[Coordinator]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        with _explaining():
            address = executor.address or stack.enter_context(_local_cluster(executor.workers, log))
            runner = stack.enter_context(DaskTaskRunner(address=address))
            coordinator = stack.enter_context(closing(Coordinator(runner)))
        yield coordinator


@contextmanager
def _local_cluster(workers: int, log: EventLog) -> Iterator[str]:
    """Dask's own way to start workers would import the user's main script again, and pass Ctrl-C to them."""
    place, quiet = log.workspace, {"silence_logs": logging.CRITICAL, "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=scheduler, **quiet) as cluster,
        closing(Processes(place.root, place.settings.environ)) as processes,
        (place.runs / "dask.log").open("wb") as out,
    ):
        argv = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        argv += ["--nworkers", str(workers), "--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
        processes.start([*argv, "--memory-limit", "0"], proxy.bypass(processes.environ), output=out)
        yield cluster.scheduler_address
