"""Rollouts on Dask. The coordinator deals out batches, and claims and commits for the workers.

A worker has no database, and uses its own API keys.
"""

import logging
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask
from distributed import LocalCluster, Queue, Security, get_client
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings
from prefect_dask import DaskTaskRunner

from autoctx.core.case import Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.errors import Halt
from autoctx.core.model import Route
from autoctx.core.run import Executor
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.executors.process import Processes, in_background, proxy_bypass
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.ledger.remote import Answer, Ask, ClaimServer, RemoteAccounts
from autoctx.orchestration.task import heading
from autoctx.providers.client import Client
from autoctx.reports.files import EventLog
from autoctx.runtime.context import RunContext
from autoctx.scenarios.base import Scenario, Turns
from autoctx.scenarios.remote_player import Rollouts
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import count

SILENCE_SECONDS = 60
"""The coordinator gives a sign of life far more often."""


@dataclass(frozen=True)
class Batch:
    name: str
    claim_server: str
    """The Dask queue on which the coordinator takes requests."""
    work: Rollouts
    import_usd: float | None
    """What the agent may spend while it is imported: one worker's share of what the run has left."""


@dataclass(frozen=True)
class Played:
    outcomes: list[Outcome] = field(default_factory=list)
    halt: str | None = None
    error: str | None = None


_open: dict[tuple[str, str, str], Scenario] = {}
"""By claim server, epoch and name. An agent's processes take too long to start for each batch."""
_clients: dict[Route, Client] = {}
_lock = threading.Lock()


def play_batch(order: str) -> str:
    batch = decode(Batch, order)
    try:
        workspace = Workspace()
        with _accounts(batch) as accounts:
            scenario = _scenario(batch, workspace, accounts)
            ledger = Ledger(accounts, batch.work.concurrency, batch.work.max_retries)
            found = batch.work.play(scenario, Models(ledger, workspace.settings, _clients))
        return encode(Played(found))
    except Halt as halt:
        return encode(Played(halt=halt.reason))
    except AutoctxError as error:
        return encode(Played(error=f"On a Dask worker: {error}"))


@task(name="rollouts", task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
def rollouts(title: str, order: str) -> str:
    return play_batch(order)


def close_batches(server: str) -> None:
    with _lock:
        for key in [key for key in _open if key[0] == server]:
            _open.pop(key).close()
        _clients.clear()


def _scenario(batch: Batch, workspace: Workspace, accounts: RemoteAccounts) -> Scenario:
    key = batch.claim_server, batch.work.epoch, batch.work.definition.name
    with _lock:
        if key not in _open:
            _open[key] = batch.work.open(workspace, accounts, batch.import_usd)
        return _open[key]


@contextmanager
def _accounts(batch: Batch) -> Iterator[RemoteAccounts]:
    client, attempt = get_client(), f"autoctx-{uuid.uuid4().hex}"
    server, answers = Queue(batch.claim_server, client), Queue(attempt, client)
    accounts = RemoteAccounts(batch.name, attempt, batch.work.caps, lambda ask: server.put(encode(ask)))

    def listen() -> None:
        try:
            while answer := answers.get(timeout=SILENCE_SECONDS):
                accounts.receive(decode(Answer, answer))
        finally:
            accounts.lose_contact()

    in_background(listen)
    try:
        accounts.begin()
        yield accounts
    finally:
        with suppress(Exception):
            answers.put("")
            answers.close()
            server.close()


LARGEST_BATCH = 200
LIFE_SECONDS = 2.0
PATIENCE_SECONDS = 20.0
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Coordinator:
    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner, self._client, self._claim_server = runner, runner.client, ClaimServer()
        self._name = f"autoctx-{uuid.uuid4().hex}"
        self._asks = Queue(self._name, self._client)
        self._closed = threading.Event()
        in_background(self._listen)
        in_background(self._stay_alive)

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):  # the cluster may be gone
            self._asks.put("")
            self._client.run(close_batches, self._name, on_error="ignore", callback_timeout=10)
            self._asks.close()

    def player_for(self, run: RunContext) -> Callable[[Turns], list[Outcome]]:
        return partial(self._play, run)

    def _listen(self) -> None:
        while text := self._asks.get():
            in_background(partial(self._serve, decode(Ask, text)))

    def _serve(self, ask: Ask) -> None:
        self._answer(ask.attempt, encode(self._claim_server.serve(ask)))

    def _stay_alive(self) -> None:
        while not self._closed.wait(LIFE_SECONDS):
            for attempt, sign in self._claim_server.signs_of_life().items():
                with suppress(Exception):
                    self._answer(attempt, encode(sign))

    def _answer(self, attempt: str, text: str) -> None:
        with closing(Queue(attempt, self._client)) as answers:
            answers.put(text)

    def _workers(self, run: RunContext) -> dict[str, int]:
        """Return the workers' threads by address. Waits for the first."""
        since = time.monotonic()
        while not (workers := self._client.nthreads()):
            if time.monotonic() - since > PATIENCE_SECONDS:
                run.log.warn("The Dask cluster has no workers. The run waits for one.")
            _halt_if_over(run)
            time.sleep(0.2)
        return dict(workers)

    def _play(self, run: RunContext, turns: Turns) -> list[Outcome]:
        """Play rollouts on the cluster. The batches out at once share the run's concurrency."""
        if not turns:
            return []
        with ExitStack() as stack:
            stack.enter_context(_explaining())
            workers, width = self._workers(run), run.config.concurrency
            lanes = min(sum(workers.values()), width, len(turns))
            size, found = min(LARGEST_BATCH, -(-len(turns) // lanes)), []
            parts = [turns[start : start + size] for start in range(0, len(turns), size)]
            for first in range(0, len(parts), lanes):
                wave = parts[first : first + lanes]
                importers = min(len(workers), len(wave))
                orders = [
                    self._order(run, part, (width + i) // len(wave), importers) for i, part in enumerate(wave)
                ]
                for order in orders:
                    stack.enter_context(self._claim_server.open_for(order.name, run.accounts))
                found += _outcomes(self._await(run, [self._submit(order, workers) for order in orders]))
            return found

    def _order(self, run: RunContext, turns: Turns, concurrency: int, importers: int) -> Batch:
        config, epoch, caps = run.config, run.scenario.epoch, run.accounts.caps
        rollouts = Rollouts.of(config.definition, epoch, turns, caps, concurrency, config.max_retries)
        share = caps.max_usd and max(0.0, caps.max_usd - run.accounts.total.usd) / importers
        return Batch(uuid.uuid4().hex, self._name, rollouts, share)

    def _submit(self, order: Batch, workers: dict[str, int]) -> Any:
        """Submit a batch, as a Prefect task only where the workers can report to its server."""
        on_loopback = urlsplit(get_current_settings().api.url or "").hostname in LOOPBACK
        if on_loopback and any(urlsplit(worker).hostname not in LOOPBACK for worker in workers):
            return self._client.submit(play_batch, encode(order), pure=False)
        title = f"{heading.get()}{count(len(order.work.turns), 'rollout')} on Dask"
        return self._runner.submit(rollouts, {"title": title, "order": encode(order)}).wrapped_future

    def _await(self, run: RunContext, futures: list[Any]) -> list[Played]:
        for future in futures:
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                run.models.ledger.on_wait()
                if not future.done():
                    self._workers(run)
        results = [future.result() for future in futures]
        return [decode(Played, r if isinstance(r, str) else r.result(_sync=True)) for r in results]


def _outcomes(wave: list[Played]) -> list[Outcome]:
    if error := next((played.error for played in wave if played.error), None):
        raise AutoctxError(error)
    if halt := next((played.halt for played in wave if played.halt), None):
        raise Halt(halt)
    return [outcome for played in wave for outcome in played.outcomes]


def _halt_if_over(run: RunContext) -> None:
    run.halt_on_request()
    if run.accounts.seconds_left <= 0:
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
            if not executor.address:
                stack.enter_context(_own_certificate())
            address = executor.address or stack.enter_context(_local_cluster(executor.workers, log))
            runner = stack.enter_context(DaskTaskRunner(address=address))
            coordinator = stack.enter_context(closing(Coordinator(runner)))
        yield coordinator


@contextmanager
def _own_certificate() -> Iterator[None]:
    """Set up TLS, without which any user of the machine could have the cluster run their code."""
    made = Security.temporary()
    with tempfile.TemporaryDirectory(prefix="autoctx-") as folder:
        (file := Path(folder, "cluster.pem")).write_text(made.tls_worker_key + made.tls_worker_cert)
        names = ("ca-file", "client.cert", "scheduler.cert", "worker.cert")
        with dask.config.set({f"distributed.comm.tls.{name}": str(file) for name in names}):
            yield


@contextmanager
def _local_cluster(workers: int, log: EventLog) -> Iterator[str]:
    """Start a local cluster.

    Dask's own way to start workers would import the user's main script again, and pass Ctrl-C to them.
    """
    workspace, quiet = log.workspace, {"silence_logs": logging.CRITICAL, "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tls",
            security=Security(),
            scheduler_kwargs=scheduler,
            **quiet,
        ) as cluster,
        closing(Processes(workspace.root, workspace.settings.environ)) as processes,
        (workspace.runs / "dask.log").open("wb") as out,
    ):
        argv = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        argv += ["--nworkers", str(workers), "--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
        certificate = dask.config.get("distributed.comm.tls.ca-file")
        argv += ["--tls-ca-file", certificate, "--tls-cert", certificate]
        processes.start([*argv, "--memory-limit", "0"], proxy_bypass(processes.environ), output=out)
        yield cluster.scheduler_address
