"""Model calls and jobs, through the ledger.

A coding agent's command is a client like any other. A job is work on a host whose claim outlives a kill: the
next process takes it up and collects it.
"""

import math
import re
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from autoctx.core import limits
from autoctx.core.codec import decode, encode
from autoctx.core.errors import CallError, Halt, RouteError
from autoctx.core.model import Caps, Charge, Finished, Invocation, Reply, Request, Route
from autoctx.core.run import Executor, RunConfig
from autoctx.core.settings import DOLLARS, OFFLINE, PREFIX, Settings
from autoctx.core.text import brief, storable
from autoctx.core.workspace import Workspace, of_backend, require
from autoctx.executors.hosts import Done, Host, Job, Local, Ssh
from autoctx.executors.process import Processes, invoke, within
from autoctx.ledger.accounts import JOB, Accounts
from autoctx.ledger.cache import Estimate
from autoctx.ledger.ledger import Call, Ledger, PaidError
from autoctx.providers import agents, prices
from autoctx.providers.agents import DIALECTS, base, command
from autoctx.providers.agents.base import Order, Report
from autoctx.providers.client import Client, check_attachments, connect
from autoctx.providers.routing import IN_PROCESS, api_key, endpoint_of
from autoctx.store import jobs
from autoctx.store.claims import Claim, Result
from autoctx_runtime.codec import digest
from autoctx_runtime.errors import AutoctxError, InputError


@dataclass(frozen=True)
class Harvest:
    """What a job brings back: results to be remembered under their own keys, and their cost in all."""

    results: list[Result] = field(default_factory=list)
    charge: Charge = field(default_factory=Charge)
    halt: str | None = None
    error: str | None = None


def own_host(executor: Executor, workspace: Workspace, processes: Processes) -> Host:
    return Ssh(executor, processes) if executor.mode == "ssh" else Local(workspace.runs / ".jobs", processes)


class Jobs:
    def __init__(self, ledger: Ledger, accounts: Accounts, config: RunConfig, workspace: Workspace) -> None:
        self.ledger, self.accounts, self.executor = ledger, accounts, config.executor
        self.definition, self._settings = config.definition, workspace.settings
        self._processes = Processes(workspace.root, workspace.settings.environ)
        self._workspace = workspace

    @cached_property
    def _host(self) -> Host:
        return own_host(self.executor, self._workspace, self._processes)

    def close(self) -> None:
        self._processes.close()

    @property
    def progress(self) -> str:
        return self._host.progress

    @property
    def rent(self) -> float:
        """The most that a job's host can cost."""
        return self.executor.rental.most_usd if self.executor.rental else 0.0

    def fill(self, name: object, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> bool:
        """Run a job and store its results. `name` must be the same when the run is resumed.

        Returns False for a job that had finished before. That may not have covered everything, and then the
        caller asks again under its next name.
        """
        key = digest("job", self.accounts.run_id, name)
        earlier = self.accounts.recall(key)
        stored = earlier or self.ledger.gather(lambda _: self._work(key, job, reserve, read), [None])[0]
        harvest = decode(Harvest, stored.value)
        for result in harvest.results:
            if result.state == "done" or stored.number >= self.accounts.failures_from:
                claim = self.ledger.claim(result.key, "rollout", Charge())
                if isinstance(claim, Claim):
                    self.accounts.commit(replace(result, number=claim.number, charge=Charge()))
        if not earlier and (harvest.error or harvest.halt):
            raise AutoctxError(harvest.error) if harvest.error else Halt(harvest.halt or "")
        return not earlier

    def _work(self, key: str, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> Result:
        claim = self.ledger.claim(key, JOB, reserve.plus(Charge(usd=self.rent)))
        if isinstance(claim, Result):
            return claim
        job_id, rented = digest(key, claim.number), jobs.rental_of_claim(self.accounts.db, *self._name(claim))
        try:
            if rented or self.executor.rental:
                harvest = self._rented(claim, job, reserve, read)
            else:
                harvest = _read(self._host.run(job_id, job, self.accounts.seconds_left), reserve, read)
            result = Result(claim.number, key, "done", encode(harvest), harvest.charge)
            self.accounts.commit(result)
        except BaseException:
            self.accounts.abandon(claim)
            raise
        if not self.executor.rental:
            self._host.forget(job_id)
        return result

    def _name(self, claim: Claim) -> tuple[str, int]:
        return self.accounts.run_id, claim.number

    def _rented(self, claim: Claim, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> Harvest:
        from autoctx.ledger import renting  # the SDK is an extra

        accounts = self.accounts
        request = renting.rent(
            accounts.db, self._settings, self.executor, self._name(claim), job, accounts.seconds_left
        )
        if request.result:
            harvest = _read(decode(Done, request.result), reserve, read)
        else:
            harvest = Harvest(charge=reserve if request.readings else Charge())
            if request.fault == renting.OUT_OF_TIME:
                harvest = replace(harvest, halt="max_minutes")
            else:
                harvest = replace(
                    harvest, error=f"The request {request.label} gave nothing: {request.fault}."
                )
        return replace(harvest, charge=harvest.charge.plus(Charge(usd=request.usd or 0.0)))


def _read(done: Done, reserve: Charge, read: Callable[[Done], Harvest]) -> Harvest:
    """Read a job's results. Nobody knows how far a failed one got, so it is charged what it reserved."""
    try:
        return read(done)
    except AutoctxError as error:
        return Harvest(charge=reserve, error=str(error))


PROBE_SECONDS = 60.0


class AgentCli:
    def __init__(self, route: Route, settings: Settings) -> None:
        self.route, self.settings, self.dialect = route, settings, agents.DIALECTS[route.provider]
        self._command = agents.command(settings, self.dialect)
        self._environ = agents.environment(settings.environ, self.dialect)

    def send(self, request: Request, timeout: float) -> Reply:
        """Ask the agent as a model: in an empty folder, and without tools."""
        system, prompt = base.flatten(request, self.dialect.takes_schema)
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            (cwd := Path(folder, "empty")).mkdir()
            order = replace(self.order(prompt, cwd, Path(folder)), system=system, schema=request.schema)
            try:
                report = self.run(order, timeout)
            except CallError as error:
                error.retry = error.retry or str(error).startswith("timed out")
                raise
        text = base.unfenced(report.text) if request.schema else report.text
        return Reply(text, report.usage, report.cut_off, report.error)

    def order(self, prompt: str, cwd: Path, aside: Path) -> Order:
        """Build an order. The agent's own model is not named, or Hermes would look for another provider."""
        own = agents.unnamed(self.dialect), self.dialect.own_model(self._environ)
        model, effort, limit = self.route.model, self.route.effort, self.route.max_output_tokens
        named = None if model in own else model
        return Order(prompt, named, cwd, aside, self._environ, effort=effort, max_output_tokens=limit)

    def run(self, order: Order, seconds: float, sandbox: Sequence[str] = ()) -> Report:
        """Run the agent. A failure raises unless it reports usage, which has to be charged, error or not."""
        invocation = self.dialect.invocation(order)
        done = invoke([*sandbox, *self._command], invocation, order.cwd, order.environ, seconds)
        report = self._read(done, order)
        error = report.error and storable(report.error)
        if error and not report.usage:
            raise base.fault(self.dialect, self.route.model, error, report.status)
        if report.usage and (self.route.price or self.route.local):  # its figure is only a list price
            report = replace(report, usage=replace(report.usage, usd=None))
        failure = error and f"{self.dialect.program} failed: {brief(error, 300)}"
        steps = [storable(step) for step in report.steps]
        return replace(report, text=storable(report.text), error=failure, steps=steps)

    def _read(self, done: Finished, order: Order) -> Report:
        try:
            report = self.dialect.read(done, order)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            wanted = self.dialect.checked_with
            return Report(error=f"its output is not like that of version {wanted} ({error!r})")
        said = storable(done.stderr.strip() or done.stdout.strip())[-2000:]
        lines = [line for line in said.split("\n") if not line.lower().startswith(("warning", " "))]
        return report or Report(error="\n".join(lines[-6:]) or f"no result, and exit status {done.status}")

    def version(self) -> str:
        """Return the agent's version, or raise RouteError unless it is ready for a call."""
        done = self._probe(["--version"])
        if done.status:
            said = brief(done.stderr or done.stdout, 300)
            raise RouteError(f"{self._command[0]} does not run ({said}). Try `{self.dialect.install}`.")
        if not self.dialect.logged_in(self._probe, self._environ):
            raise base.logged_out(self.dialect)
        return brief(done.stdout.strip().partition("\n")[0])

    def _probe(self, arguments: list[str]) -> Finished:
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            return invoke(self._command, Invocation(arguments), Path(folder), self._environ, PROBE_SECONDS)


TIMEOUT = 600.0
CUT_OFF = f"the reply was cut off; {PREFIX}MAX_OUTPUT_TOKENS raises the limit"
TOO_SHORT = "the reply needs more than the tokens that it was first allowed"
SMALL_SHARE = 1 / 16
"""Of a dollar cap. What a call reserves, the run cannot spend at its end."""


def keep_old_limits(settings: Settings, route: Route, caps: Caps) -> None:
    """Refuse a hosted model where autocontext's own settings would have kept it from being called freely."""
    if route.local:
        return
    if settings.flag(OFFLINE, False):
        raise InputError(
            f"{PREFIX}{OFFLINE} is set, and the {route.role}'s model, {route.model}, is not "
            f"local. Unset it, or set {PREFIX}PROVIDER_HOSTING=local for a server of your own."
        )
    if (dollars := settings.number(DOLLARS, 0.0, 0.0)) and caps.max_usd is None:
        raise InputError(f"{PREFIX}{DOLLARS} caps nothing here. Give --max-usd {dollars:g}, or unset it.")


def check_route(settings: Settings, route: Route, caps: Caps) -> None:
    """Refuse what can be known to be wrong before the first call."""
    keep_old_limits(settings, route, caps)
    api_key(settings, route)
    if route.provider in IN_PROCESS:
        require(of_backend(route.provider))
    if route.provider in DIALECTS:
        command(settings, DIALECTS[route.provider])
    if caps.max_usd is not None and not prices.is_priced(route):
        raise InputError(
            f"The price of {route.model!r} is unknown, so --max-usd could not be kept. Give it in dollars "
            f"per million tokens with --price {route.model}=IN/OUT, or set {PREFIX}PROVIDER_HOSTING=local "
            "if the model runs on your own machine."
            + f" On a subscription, --price {route.model}=0/0 counts it as free."
            * (route.provider in DIALECTS)
        )


def check_room(route: Route, caps: Caps) -> None:
    """Refuse a cap too small for a coding agent as a model, whose calls reserve a great deal."""
    if (
        route.provider in DIALECTS
        and caps.max_usd is not None
        and (least := prices.least_reserve(route)) > caps.max_usd
    ):
        raise InputError(
            f"One call of {route.provider} with {route.model} can cost ${least:.2f}, since it may think at "
            f"length, so --max-usd {caps.max_usd:g} could not be kept. "
            f"Give --max-usd {math.ceil(4 * least)} or more, or cap it with --max-calls. "
            f"On a subscription, --price {route.model}=0/0 counts it as free."
        )


def without_thinking(reply: Reply) -> Reply:
    """Remove a model's thinking.

    Servers with no reasoning parser leave the thinking in the text, at times without its opening tag.
    """
    text = reply.text.rpartition("</think>")[2]
    if re.match(r"\s*<think>", text):
        return replace(reply, text="", cut_off=True)
    return replace(reply, text=text.strip())


class Models:
    jobs: Jobs
    """Set where the accounts are a run's own."""

    def __init__(
        self, ledger: Ledger, settings: Settings, clients: dict[Route, Client] | None = None
    ) -> None:
        self.ledger, self.settings = ledger, settings
        self._clients = {} if clients is None else clients
        self._lock = threading.Lock()
        self._stated: dict[str, Estimate] = defaultdict(Estimate)

    @property
    def caps(self) -> Caps:
        return self.ledger.accounts.caps

    @property
    def accounts(self) -> Accounts:
        """The run's whole accounts. Like `jobs`, they exist only in the process that has the database."""
        return self.jobs.accounts

    def ask(
        self, route: Route, request: Request, key: str, *, rollouts: int = 0, timeout: float = TIMEOUT
    ) -> Reply:
        """Ask a model through the ledger, or raise CallError when no attempt gave a reply.

        A reply that was cut off is still a reply.
        """
        check_room(route, self.caps)
        check_attachments(route, {one.file.kind for one in request.attached})
        cap, short = self.caps.max_usd, prices.shortened(route)
        most, least = (prices.most(one, request) or 0.0 for one in (route, short))
        if cap is None or most <= max(least, SMALL_SHARE * cap):
            return self._ask(route, request, key, rollouts, timeout)
        try:
            return self._ask(short, request, key, rollouts, timeout, whole=True)
        except CallError as error:
            if str(error) != TOO_SHORT:
                raise
        return self._ask(route, request, f"{key} in full", 0, timeout)

    def _ask(
        self, route: Route, request: Request, key: str, rollouts: int, timeout: float, *, whole: bool = False
    ) -> Reply:
        """Make the call.

        With `whole`, a cut-off reply is a failure, so no other run takes it for the answer.
        """
        exchange, most, stated = self._sender(route), prices.most(route, request), self._stated[route.role]
        reserve = Charge(1, rollouts, usd=most or stated.most(request.size), unpriced=int(most is None))

        def send(seconds: float) -> tuple[Reply, Charge]:
            started = time.monotonic()
            reply = without_thinking(exchange(request, seconds))
            reply, charge = replace(reply, seconds=round(time.monotonic() - started, 3)), reserve
            if reply.usage:
                usd = prices.cost(route, reply.usage)
                used = reply.usage.input_tokens, reply.usage.output_tokens
                charge = Charge(1, rollouts, *used, usd=reserve.usd if usd is None else usd)
                charge = replace(charge, unpriced=int(usd is None and most is None))
                stated.note(request.size, reply.usage.usd or 0.0)
            if reply.cut_off and whole:
                raise PaidError(TOO_SHORT, charge, retry=False)
            if reply.fault or not (reply.text or reply.cut_off):
                raise PaidError(
                    reply.fault or "the model's reply has no content", charge, refused=reply.refused
                )
            if len(reply.text) > limits.OUTPUT:
                cause = f"the model's reply is over the limit of {limits.size(limits.OUTPUT)}"
                raise PaidError(cause, charge, retry=False)
            return reply, charge

        return self.ledger.call(
            Call(key, route.role, Reply, reserve, send, timeout, endpoint_of(route.base_url))
        )

    def _sender(self, route: Route) -> Callable[[Request, float], Reply]:
        if route.provider in DIALECTS:  # a process is killed at its deadline
            return lambda request, seconds: AgentCli(route, self.settings).send(request, seconds)
        with self._lock:
            if route not in self._clients:
                self._clients[route] = connect(self.settings, route)
        client = self._clients[route]
        # The SDKs' timeouts are per read, so a trickling server would outlast them.
        return lambda request, seconds: within(seconds, lambda: client.send(request, seconds + 1), retry=True)
