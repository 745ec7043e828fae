"""What a model's call costs, by a price list or by what the reply states.

A price that nobody knows is None, never zero. Gateways each have their own way to state a cost.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, NonNegativeFloat

from autoctx.core.case import Cost
from autoctx.core.model import Request, Route, Usage
from autoctx.providers.agents import DIALECTS
from autoctx.providers.routing import HOSTED_MODEL

TURN_OVERHEAD = 16
REQUEST_OVERHEAD = 512  # providers add hidden instructions, above all for a schema
AGENT_OVERHEAD = 5000  # a coding agent adds a prompt of its own
MINI_PICTURE = 48_169  # gpt-4o-mini counts 33 times the tokens that gpt-4o does
CACHING = ("anthropic", "openai", "claude-cli")
"""These charge more than plain input for what they write to their cache."""
SHORT_REPLY = 4096
"""The output tokens that a call is first allowed, where its whole limit would take much of a cap."""


def cost(route: Route, usage: Usage) -> float | None:
    if usage.usd or (usage.usd == 0 and not route.price):  # a gateway states 0 for what it cannot price
        return usage.usd
    if route.price:
        return (usage.input_tokens * route.price[0] + usage.output_tokens * route.price[1]) / 1e6
    if route.local:
        return 0.0
    import genai_prices  # slow to load, and a run may have no model

    priced = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    model = route.model.rpartition("/")[2] if route.provider in DIALECTS else route.model
    for seller in _sellers(route):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(priced, model, **seller).total_price)
    return None


def _sellers(route: Route) -> list[dict[str, Any]]:
    """Return whose price lists to try, of which an empty one is that of the model's maker.

    Each host has its own price for an open model. A closed one may be reached through any proxy.
    """
    if route.provider in ("anthropic", "openai", "openrouter"):
        return [{"provider_id": route.provider}]
    by_name = route.provider in DIALECTS or HOSTED_MODEL.search(route.model)
    return [{"provider_api_url": route.base_url}, *[{}] * bool(by_name)]


def of_answer(route: Route, usage: Usage | None, seconds: float) -> Cost:
    if usage is None:
        return Cost(seconds=seconds, model_seconds=seconds, models=(route.model,))
    return Cost(cost(route, usage), usage.input_tokens, usage.output_tokens, seconds, seconds, (route.model,))


def is_priced(route: Route) -> bool:
    return cost(route, Usage(1, 1)) is not None


def extra_picture_tokens(model: str) -> int:
    return MINI_PICTURE if "gpt-4o-mini" in model else 0


def most(route: Route, request: Request) -> float | None:
    """Return an upper bound on a call's cost: no token is shorter than a byte."""
    sent = request.size + TURN_OVERHEAD * len(request.messages)
    sent += REQUEST_OVERHEAD + len(json.dumps(request.schema))
    dearer = extra_picture_tokens(route.model)
    sent += sum(one.file.most_tokens + dearer * one.file.pictures for one in request.attached)
    output, dialect = route.max_output_tokens, DIALECTS.get(route.provider)
    if dialect:
        sent, output = dialect.most_tokens(sent + AGENT_OVERHEAD, output)
    written = sent if (request.cache_mark or dialect) and route.provider in CACHING else 0
    return cost(route, Usage(sent, output, cache_write_tokens=written))


def shortened(route: Route) -> Route:
    return replace(route, max_output_tokens=min(route.max_output_tokens, SHORT_REPLY))


def least_reserve(route: Route) -> float:
    """Return what a cap needs for even one call."""
    return most(shortened(route), Request([])) or 0.0


HEADER = "x-litellm-response-cost"
TICKS_PER_USD = 1e10


class _Parts(BaseModel):
    total_cost: NonNegativeFloat | None = None
    upstream_inference_cost: NonNegativeFloat | None = None


class Costs(BaseModel):
    """The fields of a reply's `usage`: OpenRouter's and Perplexity's, DeepInfra's and xAI's."""

    cost: NonNegativeFloat | _Parts | None = None
    cost_details: _Parts | None = None
    is_byok: bool | None = None
    estimated_cost: NonNegativeFloat | None = None
    cost_in_usd_ticks: NonNegativeFloat | None = None

    @property
    def usd(self) -> float | None:
        usd = self.cost.total_cost if isinstance(self.cost, _Parts) else self.cost
        if usd is not None and self.is_byok and self.cost_details:  # `cost` is then only OpenRouter's fee
            return usd + (self.cost_details.upstream_inference_cost or 0)
        if usd is None and self.cost_in_usd_ticks is not None:
            return self.cost_in_usd_ticks / TICKS_PER_USD
        return self.estimated_cost if usd is None else usd


def with_cost(
    route: Route, usage: Usage | None, costs: Costs | None, headers: Mapping[str, str], model: str | None
) -> Usage | None:
    """Add a stated cost to the usage.

    Where no cost is stated, the `model` that answered may still show that a local server is a proxy.
    """
    usd = costs.usd if costs else None
    with suppress(KeyError, ValueError):
        usd = float(headers[HEADER]) if usd is None else usd
    if usd is None and usage and route.local and model != route.model and HOSTED_MODEL.search(model or ""):
        usd = cost(replace(route, local=False, model=(model or "").rpartition("/")[2]), usage)
    if usd is None or not math.isfinite(usd) or usd < 0:
        return usage
    return replace(usage or Usage(0, 0), usd=usd)
