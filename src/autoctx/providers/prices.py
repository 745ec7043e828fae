"""What a model's call costs. A price that nobody knows is None, never zero."""

import json

from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from autoctx.core.route import Request, Route, Usage
from autoctx.providers.agents.commands import DIALECTS

TURN_OVERHEAD = 16
REQUEST_OVERHEAD = 512  # providers add hidden instructions, above all for a schema
AGENT_OVERHEAD = 5000  # a coding agent adds a prompt of its own


def cost(route: Route, usage: Usage) -> float | None:
    if usage.usd is not None:
        return usage.usd
    if route.price:
        return (usage.input_tokens * route.price[0] + usage.output_tokens * route.price[1]) / 1e6
    if route.local:
        return 0.0
    priced = PricedUsage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    vendor = route.provider if route.provider in ("anthropic", "openai", "openrouter") else None
    model = route.model.rpartition("/")[2] if route.provider in DIALECTS else route.model
    try:
        return float(calc_price(priced, model, provider_id=vendor).total_price)
    except (LookupError, ValueError):
        return None


def is_priced(route: Route) -> bool:
    return cost(route, Usage(1, 1)) is not None


def most(route: Route, request: Request) -> float | None:
    """An upper bound on a call's cost: no token is shorter than a byte.

    For a coding agent it is an estimate, since those take no limit on their output.
    """
    sent = sum(len(turn["content"].encode()) + TURN_OVERHEAD for turn in request.messages)
    sent += REQUEST_OVERHEAD + len(json.dumps(request.schema)) + AGENT_OVERHEAD * (route.provider in DIALECTS)
    written = sent if request.stable_turns and route.provider == "anthropic" else 0  # dearer than plain input
    return cost(route, Usage(sent, route.max_output_tokens, cache_write_tokens=written))
