"""One rollout's calls: each gets the candidate's prompts, is claimed from the ledger, and joins the trace.

A reply is stored under its request, its case and how often the rollout has sent that request before. So the
agent's code always runs afresh and its model is paid once, while samples that it draws stay independent.
An error is passed on and never stored: trying again is the agent's business.
"""

import itertools
import json
import math
import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import reduce

from autoctx.core.case import REPLY, TOOL_CALL, TOOL_RESULT, Case, Cost, ModelCall, Turn
from autoctx.core.codec import decode, encode
from autoctx.core.model import Charge, Route, Usage
from autoctx.core.text import cut, storable
from autoctx.gateway import apis
from autoctx.gateway.apis import Json
from autoctx.gateway.billing import Billing, ImportBill
from autoctx.gateway.server import (
    Exchange,
    Gateway,
    Relayed,
    error_text,
    is_stream,
    refuse,
    relay,
    without_keys,
)
from autoctx.gateway.substitution import Swap, swapped
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import TIMEOUT
from autoctx.providers import prices
from autoctx.providers.routing import Prices, endpoint_of, route_at
from autoctx.store.claims import GATEWAY_CALL, Claim, Result
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.secrets import scrub
from autoctx_runtime.text import digest

SHAPING = (b"anthropic-version", b"anthropic-beta", b"openai-beta")
"""The headers that can change a reply."""
LONG_INPUT = 120


@dataclass(frozen=True)
class Stored:
    content_type: str
    body: str
    usage: Usage
    seconds: float
    about: str
    """The input and the reply as plain text, by which `forget` finds it. A stream splits its words."""


@dataclass(frozen=True)
class Rollout:
    """What a session needs to know of the attempt that it serves."""

    case: Case
    columns: Sequence[str]
    """The texts of its input."""
    context: Context
    swaps: Sequence[Swap]
    scope: str
    """Rollouts of one case with the same scope share their replies."""
    prices: Prices
    billing: Billing


@dataclass(frozen=True)
class _Request:
    """A model call, with the candidate's prompts and model in it."""

    content: Json
    body: bytes
    route: Route
    prompts: tuple[str, ...]
    shown: Mapping[str, str]
    """For each text that holds a prompt, what the trace shows."""


class Session:
    def __init__(self, gateway: Gateway, ledger: Ledger, rollout: Rollout) -> None:
        self._gateway, self._ledger, self._rollout = gateway, ledger, rollout
        self.calls: list[ModelCall] = []
        self.stopped: Future[Exception] = Future()
        """Gets what ends the rollout early, such as a cap."""
        self.unmetered = False
        """The agent has used something of the service's that has no price by the token."""
        self.saved_seconds = 0.0
        self.unanswered: dict[str, str] = {}
        """By its key, the error of each request that has failed and has had no reply since."""
        self._costs: list[Cost] = []
        self._taken: set[str] = set()
        self._queued: list[list[float]] = []
        self._told = {(turn["role"], str(turn["content"])) for turn in rollout.context.messages[1:]}
        self._tools: dict[str, str] = {}
        self._out, self._closed, self._changed = 0, False, threading.Condition()

    @property
    def cost(self) -> Cost | None:
        """What the calls would cost if none were remembered."""
        total = reduce(Cost.plus, self._costs) if self._costs else None
        return replace(total, usd=None) if total and self.unmetered else total

    @property
    def queued_seconds(self) -> float:
        """How long its calls have waited for room under a cap or a rate limit."""
        return sum(min(end, time.monotonic()) - start for start, end in self._queued[:])

    def close(self, seconds: float) -> None:
        """Refuse further calls, and wait for those that are out, since they are paid for."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._out, seconds)

    def __call__(self, exchange: Exchange) -> None:
        with self._changed:
            admitted = not (self._closed or self.stopped.done())
            self._out += admitted
        if not admitted:
            return refuse(exchange)
        try:
            return self._serve(exchange)
        except Exception as error:
            with self._changed:
                if not self.stopped.done():
                    self.stopped.set_result(error)
        finally:
            with self._changed:
                self._out -= 1
                self._changed.notify_all()
        if not exchange.begun:
            refuse(exchange)

    def _serve(self, exchange: Exchange) -> None:
        if (request := self._prepared(exchange)) is None:
            self.unmetered |= self._rollout.billing.is_unmetered(exchange.method, exchange.path)
            return relay(self._gateway, exchange, exchange.body).finish()
        earlier = sum(cost.input_tokens + cost.output_tokens for cost in self._costs[-1:])
        writes = not exchange.path.endswith("/embeddings")
        self.unmetered |= self._rollout.billing.has_fees(request.content)
        reserve = self._rollout.billing.reserve(request.route, request.content, earlier, writes)
        key = self._next_sample(exchange, request)
        self._queued.append(wait := [time.monotonic(), math.inf])
        claim = self._ledger.claim(key, GATEWAY_CALL, reserve, endpoint_of(exchange.service.url))
        wait[1] = time.monotonic()
        if isinstance(claim, Result):
            return self._replay(exchange, request, decode(Stored, claim.value))
        if self._closed:  # the attempt has ended meanwhile
            self._ledger.accounts.commit(Result(claim.number, claim.key, "retried", "", Charge()))
            return refuse(exchange)
        try:
            started, seconds = time.monotonic(), min(TIMEOUT, self._ledger.accounts.seconds_left)
            relayed = relay(self._gateway, exchange, request.body, seconds)
            self._commit(exchange, request, claim, relayed, time.monotonic() - started)
        except BaseException:
            self._ledger.accounts.abandon(claim)
            raise
        relayed.finish()

    def _prepared(self, exchange: Exchange) -> _Request | None:
        """Return the call with the candidate in it, or None if it is no model call."""
        if (given := apis.model_request(exchange.method, exchange.path, exchange.body)) is None:
            return None
        with self._changed:
            known = [*self._rollout.columns, *(call.reply for call in self.calls)]
        names: list[str] = []
        shown: dict[str, str] = {}

        def change(text: str) -> str:
            if (found := swapped(text, self._rollout.swaps, known)).names:
                names.extend(found.names)
                shown[found.text] = found.shown
            return found.text

        content = apis.map_texts(given, change) if self._rollout.swaps else dict(given)
        if self._rollout.context.model and apis.CHAT.search(exchange.path):
            content["model"] = self._rollout.context.model
        body = exchange.body if content == given else json.dumps(content).encode()
        model = storable(str(content.get("model") or "a model with no name"))
        route = route_at(exchange.service.url, model, self._rollout.prices)
        return _Request(content, body, route, tuple(dict.fromkeys(names)), shown)

    def _next_sample(self, exchange: Exchange, request: _Request) -> str:
        """Return the key of the first sample of this request that the rollout has not had."""
        headers = sorted(
            f"{name.lower()!r}{value!r}" for name, value in exchange.headers if name.lower() in SHAPING
        )
        asked = json.dumps({name: one for name, one in request.content.items() if name not in apis.LABELS})
        address = exchange.service.origin + exchange.target
        same = digest(self._rollout.scope, self._rollout.case.id, address, headers, asked)
        with self._changed:
            key = next(
                key for n in itertools.count() if (key := digest(GATEWAY_CALL, same, n)) not in self._taken
            )
            self._taken.add(key)
        return key

    def _replay(self, exchange: Exchange, request: _Request, stored: Stored) -> None:
        body = stored.body.encode()
        self.saved_seconds += stored.seconds
        self._costs.append(prices.of_answer(request.route, stored.usage, stored.seconds))
        self._record(request, apis.read_reply(body, is_stream(stored.content_type)).turns)
        exchange.reply(200, [(b"content-type", stored.content_type.encode())], body)

    def _commit(
        self, exchange: Exchange, request: _Request, claim: Claim, relayed: Relayed, seconds: float
    ) -> None:
        def fail(fault: str, charge: Charge) -> None:
            self._ledger.accounts.commit(Result(claim.number, claim.key, "retried", "", charge))
            self._taken.discard(claim.key)  # the agent's next try is the same sample
            self.unanswered[claim.key] = said = error_text(exchange, fault)
            self._record(request, [], said)

        if relayed.fault:
            return fail(relayed.fault, claim.charge if relayed.may_be_billed else Charge(1))
        kind, route = relayed.headers.get("content-type", ""), request.route
        reply = apis.read_reply(relayed.body, is_stream(kind))
        usage, charge = self._rollout.billing.charge(
            route, request.content, claim.charge, reply, relayed.headers
        )
        if reply.error:
            return fail(reply.error, charge)
        about = "\n".join([cut(self._rollout.case.input, 1000), *(turn.text for turn in reply.turns)])
        stored = encode(Stored(kind, relayed.body.decode(errors="replace"), usage, round(seconds, 3), about))
        self._ledger.accounts.commit(
            Result(claim.number, claim.key, "done", scrub(without_keys(exchange, stored)), charge)
        )
        self.unanswered.pop(claim.key, None)
        self._costs.append(prices.of_answer(route, usage, round(seconds, 3)))
        self._record(request, reply.turns)
        self.unmetered |= self._rollout.billing.thought_unseen(route, request.content, reply)

    def _record(self, request: _Request, reply: list[Turn], error: str = "") -> None:
        """Add a call to the trace, without the turns that an earlier call or the context has shown."""
        text, new = self._rollout.case.input, []
        with self._changed:
            for turn in apis.request_turns(request.content):
                mark = (turn.id or turn.role, turn.text)
                if turn.role == TOOL_CALL:
                    self._tools.setdefault(turn.id, turn.tool)
                elif mark not in self._told:
                    self._told.add(mark)
                    shown = request.shown.get(turn.text, turn.text)
                    shown = shown.replace(text, "[the input]") if len(text) > LONG_INPUT else shown
                    tool = self._tools.get(turn.id, "") if turn.role == TOOL_RESULT else ""
                    if not re.fullmatch(r"(\[prompt \S+\]\s*)+", shown):  # the call's heading names those
                        new.append(replace(turn, text=shown, tool=tool))
            self._told.update(("assistant", turn.text) for turn in reply if turn.role == REPLY)
            self._tools.update((turn.id, turn.tool) for turn in reply if turn.role == TOOL_CALL)
            self.calls.append(ModelCall(request.route.model, request.prompts, (*new, *reply), error))


class Startup:
    """Handles the model calls that a function makes while it is imported, as when it builds an index.

    Its first worker starts before the run has a ledger, so these calls go on a bill. The other workers get
    the same replies for nothing.
    """

    def __init__(self, gateway: Gateway, bill: ImportBill, prices: Prices, *, covered: bool) -> None:
        self._gateway, self.bill, self._prices = gateway, bill, prices
        self._billing = Billing(bill.max_usd, covered)
        self._replies: dict[tuple[str, bytes], Relayed] = {}
        self.refusal: InputError | None = None

    def __call__(self, exchange: Exchange) -> None:
        try:
            self._serve(exchange)
        except InputError as error:
            self.refusal = error
            refuse(exchange)

    def _serve(self, exchange: Exchange) -> None:
        if (request := apis.model_request(exchange.method, exchange.path, exchange.body)) is None:
            if self._billing.is_unmetered(exchange.method, exchange.path):
                self.bill.add(Charge(calls=1, unpriced=int(not self._billing.covered)))
            return relay(self._gateway, exchange, exchange.body).finish()
        key = exchange.service.origin + exchange.target, exchange.body
        if kept := self._replies.get(key):
            return exchange.reply(200, [(b"content-type", kept.headers["content-type"].encode())], kept.body)
        route = route_at(exchange.service.url, str(request.get("model")), self._prices)
        if self._billing.has_fees(request):
            self.bill.add(Charge(unpriced=int(not self._billing.covered)))
        reserve = self._billing.reserve(route, request, 0, not exchange.path.endswith("/embeddings"))
        self.bill.reserve(reserve)
        relayed = relay(self._gateway, exchange, exchange.body)
        if not relayed.fault:
            reply = apis.read_reply(relayed.body, is_stream(relayed.headers.get("content-type", "")))
            charge = self._billing.charge(route, request, reserve, reply, relayed.headers)[1]
            self.bill.add(charge.plus(reserve, -1))
            self._replies |= {} if reply.error else {key: relayed}
        elif not relayed.may_be_billed:
            self.bill.add(Charge(1).plus(reserve, -1))
        return relayed.finish()
