"""What an agent's own model call reserves before it is sent, and what it is charged afterwards."""

import json
import re
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace

from autoctx.core.model import Charge, Route, Usage
from autoctx.core.text import brief
from autoctx.gateway import apis
from autoctx.gateway.apis import Json, Reading
from autoctx.ledger.ledger import Claims
from autoctx.ledger.models import SMALL_SHARE
from autoctx.providers import prices
from autoctx.store.claims import IMPORT, Claim, Result
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import tokens

THINKS = re.compile(r"(^|/)(o\d|gpt-[5-9])")


def _thinks(route: Route, request: Json) -> bool:
    return bool(THINKS.search(route.model)) or "reasoning_effort" in request


@dataclass(frozen=True)
class Billing:
    max_usd: float | None
    covered: bool
    """The user has stated what a rollout costs, so a call needs no price of its own."""

    def require_price(self, what: str, flag: str = "") -> None:
        """Refuse a call of unknown price under a cap."""
        if self.max_usd is not None and not self.covered:
            raise InputError(
                f"The price of {what} is unknown, so --max-usd could not be kept. Give {flag}"
                "--usd-per-rollout, the most that one call of your agent can cost."
            )

    def is_unmetered(self, method: str, path: str) -> bool:
        """Return whether a request that is no model call may cost money, and refuse it under a cap if so."""
        if unmetered := method == "POST" and not apis.FREE.search(path):
            self.require_price(f"your agent's call of {brief(path)}")
        return unmetered

    def has_fees(self, request: Json) -> bool:
        """Return whether a model call costs more than its tokens, and refuse it under a cap if so."""
        if tool := apis.hosted_tool(request):
            self.require_price(f"your agent's tool {tool}")
        return bool(tool)

    def thought_unseen(self, route: Route, request: Json, reply: Reading) -> bool:
        """Return whether nothing bounds what a reply cost, and end the work under a cap if so."""
        bounded = reply.usage or (self.max_usd is not None and apis.most_output_tokens(request))
        if bounded or not _thinks(route, request) or prices.cost(route, Usage(0, 1)) == 0:
            return False
        self.require_price(
            f"what {route.model!r} thinks, in a reply that states no usage,",
            "the request `stream_options` with `include_usage`, or a limit on its tokens, or give ",
        )
        return True

    def reserve(self, route: Route, request: Json, earlier_tokens: int, writes: bool) -> Charge:
        """Return the most that a call can cost.

        A reply that the agent has not limited gets a guess. The accounts raise that once one has overrun it.
        """
        limit, sent = (
            apis.most_output_tokens(request),
            apis.most_input_tokens(request, route.model) + prices.REQUEST_OVERHEAD,
        )
        if request.keys() & {"previous_response_id", "conversation"}:  # the service holds the rest
            sent += earlier_tokens
        written = sent if self.max_usd and "cache_control" in json.dumps(request) else 0
        known = prices.cost(route, Usage(sent, limit or 0, cache_write_tokens=written))
        if known is None:
            self.require_price(
                repr(route.model), f"--price {route.model}=IN/OUT in dollars per million tokens, or "
            )
            return Charge(1, unpriced=int(not self.covered))
        if limit or not writes:
            return Charge(1, usd=known)
        guess = prices.cost(route, Usage(0, prices.SHORT_REPLY)) or 0.0
        return Charge(
            1, usd=known + (guess if self.max_usd is None else min(guess, SMALL_SHARE * self.max_usd))
        )

    def charge(
        self, route: Route, request: Json, reserve: Charge, reply: Reading, headers: Mapping[str, str]
    ) -> tuple[Usage, Charge]:
        """Return a reply's usage and its charge.

        OpenAI's streams state no usage unless they are asked to, and it is then estimated. A cap is charged
        the most that the visible text can have cost, or the reservation where the model also thinks unseen.
        """
        said = "".join(turn.tool + turn.text for turn in reply.turns)
        sent = 0 if reply.usage else sum(tokens(turn.text) + 4 for turn in apis.request_turns(request))
        counted = reply.usage or Usage(sent, tokens(said))
        usage = prices.with_cost(route, counted, reply.costs, headers, reply.model) or counted
        if (usd := prices.cost(route, usage)) is None:
            return usage, replace(reserve, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        if self.max_usd is not None and not (reply.usage or usage.usd):
            most = (
                prices.cost(route, Usage(apis.most_input_tokens(request, route.model), len(said.encode())))
                or 0.0
            )
            unseen = reply.error or _thinks(route, request)
            usd = max(most, reserve.usd if unseen else 0.0)
        return usage, Charge(1, 0, usage.input_tokens, usage.output_tokens, usd)


class ImportBill:
    """What an agent spends while it is imported: held to the dollar cap here, and charged to a run later."""

    def __init__(self, max_usd: float | None = None) -> None:
        self.max_usd = max_usd
        self._total = self._owed = Charge()
        self._lock = threading.RLock()

    def reserve(self, charge: Charge) -> None:
        with self._lock:
            if self.max_usd is not None and self._total.plus(charge).usd > self.max_usd:
                raise InputError(
                    "The model calls that your agent makes while it is imported would pass --max-usd. "
                    f"They were stopped at ${self._total.usd:.2f}."
                )
            self.add(charge)

    def add(self, charge: Charge) -> None:
        with self._lock:
            self._total, self._owed = self._total.plus(charge), self._owed.plus(charge)

    def settle(self, accounts: Claims) -> None:
        """Charge what has been spent since the last time."""
        with self._lock:
            owed, self._owed = self._owed, Charge()
        if owed != Charge():
            claim = accounts.claim(uuid.uuid4().hex, IMPORT, Charge())
            assert isinstance(claim, Claim)
            accounts.commit(Result(claim.number, claim.key, "retried", "", owed))
