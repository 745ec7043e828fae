"""Model calls through the ledger, and what is checked of a route before its first one."""

import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from autoctx.core import limits
from autoctx.core.model import Caps, Charge, Reply, Request, Route
from autoctx.core.settings import DOLLARS, OFFLINE, PREFIX, Settings
from autoctx.core.workspace import of_backend, require
from autoctx.executors.process import within
from autoctx.ledger.accounts import Accounts, Estimate
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Call, FirstTry, Ledger, PaidError
from autoctx.providers import prices
from autoctx.providers.agents import DIALECTS, command
from autoctx.providers.client import Client, check_attachments, connect
from autoctx.providers.routing import IN_PROCESS, api_key, endpoint_of
from autoctx_runtime.errors import InputError

TIMEOUT = 600.0
CUT_OFF = f"the reply was cut off; {PREFIX}MAX_OUTPUT_TOKENS raises the limit"
SMALL_SHARE = 1 / 16
"""Of a dollar cap. What a call reserves, the run cannot spend at its end."""


def check_legacy_limits(settings: Settings, route: Route, caps: Caps) -> None:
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
    check_legacy_limits(settings, route, caps)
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


THINK_TAG = re.compile(r"""<think>|(?P<mention>(?<=[ `'"])</think>(?=[ `'".,]))|</think>""")


def without_thinking(reply: Reply) -> Reply:
    """Remove the thinking with which a reply opens. Tags that it only quotes, as a prompt may, stay.

    Servers with no reasoning parser leave the thinking in the text, at times without its opening tag.
    """
    text = reply.text.strip()
    with suppress(ValueError):
        if "think>" in text:
            limits.read_json(text)  # in JSON, any tag is quoted
        return replace(reply, text=text)
    while text.startswith("<think>"):
        if (rest := _after_thinking(text.removeprefix("<think>"), opened=True)) is None:
            return replace(reply, text="", cut_off=True)
        text = rest
    if text == reply.text.strip() and (rest := _after_thinking(text, opened=False)) is not None:
        text = rest
    return replace(reply, text=text)


def _after_thinking(text: str, *, opened: bool) -> str | None:
    """Return what follows the first closing tag that has no opening one in this text."""
    depth = 0
    for tag in THINK_TAG.finditer(text):
        if tag[0] == "<think>":
            depth += 1
        elif depth:
            depth -= 1
        elif opened or not tag["mention"]:
            return text[tag.end() :].strip()
    return text.rpartition("</think>")[2].strip() if opened and "</think>" in text else None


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
        except FirstTry:
            return self._ask(route, request, key, 0, timeout)

    def _ask(
        self, route: Route, request: Request, key: str, rollouts: int, timeout: float, *, whole: bool = False
    ) -> Reply:
        """Make the call.

        With `whole`, a cut-off reply raises FirstTry, so no other run takes it for the answer.
        """
        exchange, most, stated = self._sender(route), prices.most(route, request), self._stated[route.role]
        reserve = Charge(
            calls=1, rollouts=rollouts, usd=most or stated.most(request.size), unpriced=int(most is None)
        )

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
                raise FirstTry("the reply needs more than the tokens that it was first allowed", charge)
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
