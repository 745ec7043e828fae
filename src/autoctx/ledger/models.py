"""Model calls, through the ledger."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace

from autoctx.core import extras, limits
from autoctx.core.errors import InputError
from autoctx.core.route import Reply, Request, Route
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.spend import Caps, Charge
from autoctx.executors.deadline import within
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Call, Ledger, PaidError
from autoctx.providers import prices
from autoctx.providers.agents.commands import DIALECTS, command
from autoctx.providers.client import Client, connect
from autoctx.providers.limits import endpoint_of
from autoctx.providers.routing import IN_PROCESS, api_key

TIMEOUT = 600.0
CUT_OFF = f"the reply was cut off; {PREFIX}MAX_OUTPUT_TOKENS raises the limit"


def check_route(settings: Settings, route: Route, caps: Caps) -> None:
    """What can be known to be wrong before the first call."""
    api_key(settings, route)
    if route.provider in IN_PROCESS:
        extras.require(extras.of_backend(route.provider))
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


def without_thinking(reply: Reply) -> Reply:
    """Servers with no reasoning parser leave the thinking in the text, at times without its opening tag."""
    text = reply.text.rpartition("</think>")[2]
    if re.match(r"\s*<think>", text):
        return replace(reply, text="", cut_off=True)
    return replace(reply, text=text.strip())


class Models:
    jobs: Jobs
    """Set where the books are a run's own."""

    def __init__(
        self, ledger: Ledger, settings: Settings, clients: dict[Route, Client] | None = None
    ) -> None:
        self.ledger, self.settings = ledger, settings
        self._clients = {} if clients is None else clients
        self._lock = threading.Lock()

    def ask(
        self, route: Route, request: Request, key: str, *, rollouts: int = 0, timeout: float = TIMEOUT
    ) -> Reply:
        """Raises CallError when no attempt gave a reply. A reply that was cut off is still a reply."""
        exchange, most = self._sender(route), prices.most(route, request)
        reserve = Charge(calls=1, rollouts=rollouts, usd=most or 0.0, unpriced=int(most is None))

        def send(seconds: float) -> tuple[Reply, Charge]:
            reply = without_thinking(exchange(request, seconds))
            charge = reserve
            if reply.usage:
                usd = prices.cost(route, reply.usage)
                used = reply.usage.input_tokens, reply.usage.output_tokens
                charge = Charge(1, rollouts, *used, usd=reserve.usd if usd is None else usd)
                charge = replace(charge, unpriced=int(usd is None and most is None))
            if reply.fault or not (reply.text or reply.cut_off):
                raise PaidError(reply.fault or "the model's reply has no content", charge)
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
