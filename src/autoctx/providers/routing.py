"""Turns settings into a route for each role and a rate for each endpoint, and says why each is so."""

import ipaddress
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args
from urllib.parse import urlsplit

from autoctx.core import known
from autoctx.core.judge import Panel
from autoctx.core.model import AUDITOR, ROLES, Effort, Role, Route, Tier
from autoctx.core.settings import PREFIX, Setting, Settings, one_of
from autoctx.providers import agents
from autoctx.providers.agents import DIALECTS
from autoctx_runtime.errors import InputError

Prices = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Vendor:
    base_url: str | None
    key_variable: str | None = None
    """Set for hosted services, which need a key and are never taken to be local."""
    url_variable: str | None = None
    models: dict[Tier, str] = field(default_factory=dict)


CLAUDE: dict[Tier, str] = {
    "fast": "claude-haiku-5-5",
    "mid_tier": "claude-sonnet-5-5",
    "frontier": "claude-opus-5-5",
}
VENDORS = {
    "anthropic": Vendor("https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", CLAUDE),
    "openai": Vendor(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        {"fast": "gpt-6-luna", "mid_tier": "gpt-6.2-sol", "frontier": "gpt-6.3-astra"},
    ),
    "openrouter": Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "openai-compatible": Vendor(None),
    "ollama": Vendor("http://localhost:11434/v1"),
    "vllm": Vendor("http://localhost:8000/v1"),
    **{name: Vendor(None, models=CLAUDE if name == "claude-cli" else {}) for name in DIALECTS},
    "torch": Vendor(None),
    "mlx": Vendor(None),
}
IN_PROCESS = ("torch", "mlx")
PROVIDERS = ("deterministic", *VENDORS)
HOSTED_TIERS: dict[Role, Tier] = {
    "competitor": "mid_tier",
    "translator": "fast",
    "analyst": "mid_tier",
    "coach": "frontier",
    "architect": "mid_tier",
    "curator": "fast",
    AUDITOR: "mid_tier",
    "judge": "mid_tier",
    "second_judge": "mid_tier",
}
# A loopback address can be a proxy to a paid service, and these names give that away.
HOSTED_MODEL = re.compile(r"(^|/)(claude-|gpt-\d|o\d|gemini-)|cloud$")
SMALL_MODEL = re.compile(
    r"(?i)(?<![\d.])(?<!\dx)(?<!-a)(1?\d(\.\d+)?b|\d{2,3}m)(?![a-z])|small|smol|tiny|phi-?\d"
)
"""A name such as `qwen3:8b`, of under 20 billion parameters."""
OUTPUT_TOKENS, IN_PROCESS_TOKENS = 16_000, 2048
"""Most models think before they answer, and that counts against the limit."""


def routes(settings: Settings, prices: Prices) -> dict[Role, Route]:
    resolved = {role: resolve(settings, role, prices)[0] for role in ROLES}
    return {role: route for role, route in resolved.items() if route}


def panel(settings: Settings, prices: Prices) -> Panel | None:
    judge = resolve(settings, "judge", prices)[0]
    if judge is None:
        return None
    second = resolve(settings, "second_judge", prices)[0] if has_second_judge(settings) else None
    if has_second_judge(settings) and (second is None or second.model == judge.model):
        raise InputError(
            f"The second judge must be another model than the first, which is {judge.model!r}. "
            f"Set {PREFIX}SECOND_JUDGE_PROVIDER and {PREFIX}SECOND_JUDGE_MODEL."
        )
    return Panel(judge, settings.get(known.JUDGE_SAMPLES), second)


def has_second_judge(settings: Settings) -> bool:
    return bool(settings.find("MODEL_SECOND_JUDGE", "SECOND_JUDGE_MODEL", "SECOND_JUDGE_PROVIDER"))


def auditor(settings: Settings, prices: Prices, proposers: Iterable[Route]) -> Route:
    """Return the auditor's route, whose model must be no proposer's.

    A model that wrote a change would excuse its own habits, whichever address it is reached at.
    """
    route, name = resolve(settings, AUDITOR, prices)[0], f"{PREFIX}CAMPAIGN_AUDITOR"
    if route is None:
        raise InputError(f"The audit needs a model. Set {name}_PROVIDER and {name}_MODEL.")
    for other in proposers:
        if len({model.rpartition("/")[2].casefold() for model in (route.model, other.model)}) == 1:
            raise InputError(
                f"The auditor must not be the model that proposes, and the {other.role} is also "
                f"{other.model!r}. Name another in {name}_MODEL."
            )
    return route


def resolve(settings: Settings, role: Role, prices: Prices) -> tuple[Route | None, dict[str, str]]:
    """Return the route, or None for a role without a model; and the origin of each of its parts."""
    own = role.upper()
    named = _provider(settings, role)
    provider = one_of(named, PROVIDERS)
    if provider == "deterministic":
        return None, {"provider": named.origin}
    vendor = VENDORS[provider]
    address = _address(settings, role, provider)
    # A shared "local" is about another service, and would make an agent's calls look free.
    apart = provider in DIALECTS and not _shares_provider(settings, provider)
    hosting = settings.find(f"{own}_PROVIDER_HOSTING", *([] if apart else ["PROVIDER_HOSTING"]))
    capability = settings.find(f"{own}_PROVIDER_CAPABILITY", "PROVIDER_CAPABILITY")

    local = provider in IN_PROCESS or (
        one_of(hosting, ("local", "remote")) == "local" if hosting else _looks_local(vendor, address.value)
    )
    tier: Tier = one_of(capability, get_args(Tier)) if capability else "fast" if local else HOSTED_TIERS[role]
    model = _model(settings, role, provider, tier)
    small = local and (provider in IN_PROCESS or SMALL_MODEL.search(model.value))
    if not (capability or small or "MODEL_TIER_FAST" in model.origin):  # an address says nothing of a model
        tier = HOSTED_TIERS[role]
    if (
        not hosting
        and local
        and address.value
        and (HOSTED_MODEL.search(model.value) or model.value in prices)
    ):
        local = False
    route = Route(
        role=role,
        provider=provider,
        model=model.value,
        base_url=address.value,
        local=local,
        tier=tier,
        constrained=settings.get(known.CONSTRAINED_OUTPUT),
        max_output_tokens=settings.number(
            _own_or_shared(settings, role, "MAX_OUTPUT_TOKENS"),
            IN_PROCESS_TOKENS if provider in IN_PROCESS else OUTPUT_TOKENS,
            1,
        ),
        price=prices.get(model.value),
        effort=_effort(settings, role, provider),
        temperature=_temperature(settings, role, provider),
    )
    return route, {
        "provider": named.origin,
        "base_url": address.origin,
        "model": model.origin,
        "hosting": hosting.origin if hosting else "inferred from the address and the model's name",
        "tier": capability.origin if capability else "inferred from the model's name" if small else "default",
    } | {
        name.lower(): found.origin
        for name in ("EFFORT", "TEMPERATURE")
        if (found := settings.find(_own_or_shared(settings, role, name)))
    }


def _provider(settings: Settings, role: Role) -> Setting:
    """Return the provider's name.

    The judge's `auto` follows a role's coding agent, whose login may be all that the user has.
    """
    shared = settings.find("AGENT_PROVIDER") or Setting("deterministic", "default")
    named = settings.find(f"{role.upper()}_PROVIDER") or shared
    if role != "judge" or named is shared or named.value.lower() != "auto":
        return named
    first = settings.find(*(f"{one}_PROVIDER" for one in ("COMPETITOR", "ARCHITECT", "ANALYST", "COACH")))
    follows = first and (first.value.lower() in DIALECTS or shared.value.lower() == "deterministic")
    return first if first and follows else shared


def with_model(route: Route, model: str, prices: Prices) -> Route:
    """Return the route to another model of the same service."""
    paid = bool(route.base_url) and bool(HOSTED_MODEL.search(model) or model in prices)
    return replace(route, model=model, price=prices.get(model), local=route.local and not paid)


def route_at(url: str, model: str, prices: Prices) -> Route:
    """Return the route of a call that a user's agent makes, by which it is priced."""
    hosted = (
        name
        for name, v in VENDORS.items()
        if v.key_variable and endpoint_of(v.base_url or "") == endpoint_of(url)
    )
    provider = next(hosted, "openai-compatible")
    local = _looks_local(VENDORS[provider], url)
    return with_model(
        Route("competitor", provider, model, url, local, "mid_tier", False, OUTPUT_TOKENS), model, prices
    )


def _own_or_shared(settings: Settings, role: Role, name: str) -> str:
    return own if settings.find(own := f"{role.upper()}_{name}") else name


def _is_taken(settings: Settings, role: Role, name: str, provider: str, possible: bool) -> bool:
    """Return whether a setting applies.

    A shared one is for the roles that can take it; their own must fit.
    """
    if not possible and (own := settings.find(f"{role.upper()}_{name}")):
        raise InputError(f"{own.origin} is set, and {provider} has no such setting. Unset it.")
    return possible and settings.find(_own_or_shared(settings, role, name)) is not None


def _effort(settings: Settings, role: Role, provider: str) -> Effort | None:
    found = settings.find(_own_or_shared(settings, role, "EFFORT"))
    taken = _is_taken(settings, role, "EFFORT", provider, provider not in (*IN_PROCESS, "hermes"))
    return one_of(found, get_args(Effort)) if found and taken else None


def _temperature(settings: Settings, role: Role, provider: str) -> float | None:
    taken = _is_taken(settings, role, "TEMPERATURE", provider, provider not in DIALECTS)
    return settings.number(_own_or_shared(settings, role, "TEMPERATURE"), 0.0, 0.0) if taken else None


def _shares_provider(settings: Settings, provider: str) -> bool:
    """Return whether the AGENT_ settings apply.

    The AGENT_ settings describe one service; a role that names another must not inherit them.
    """
    return settings.text("AGENT_PROVIDER", "deterministic").lower() in (provider, "deterministic")


def _address(settings: Settings, role: Role, provider: str) -> Setting:
    vendor = VENDORS[provider]
    if provider in IN_PROCESS:
        return Setting("", "it runs in this process")
    if provider in DIALECTS:
        return agents.address(settings, DIALECTS[provider])
    found = (
        settings.find(f"{role.upper()}_BASE_URL")
        or (settings.find("AGENT_BASE_URL") if _shares_provider(settings, provider) else None)
        or (settings.variable(vendor.url_variable) if vendor.url_variable else None)
        or (Setting(vendor.base_url, "default") if vendor.base_url else None)
    )
    if found is None:
        raise InputError(f"{provider} has no default address. Set {PREFIX}AGENT_BASE_URL, ending in /v1.")
    if not re.fullmatch(r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", found.value):
        raise InputError(
            f"{found.origin} must be an address such as http://localhost:8000/v1, with no password or "
            f"query in it. A key goes in {PREFIX}AGENT_API_KEY."
        )
    url = found.value.rstrip("/")
    return Setting(url.removesuffix("/v1") if provider == "anthropic" else url, found.origin)


def _looks_local(vendor: Vendor, url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not vendor.key_variable and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    except ValueError:
        return False


def _model(settings: Settings, role: Role, provider: str, tier: Tier) -> Setting:
    defaults = VENDORS[provider].models
    agent = [f"{DIALECTS[provider].program.upper()}_MODEL"] if provider in DIALECTS else []
    shared = ["MODEL_TIER_" + tier.upper(), "LOCAL_MODEL", *agent, "AGENT_DEFAULT_MODEL"]
    own = "CAMPAIGN_AUDITOR_MODEL" if role == AUDITOR else f"MODEL_{role.upper()}"
    inherits = _shares_provider(settings, provider) or not (defaults or provider in DIALECTS)
    alias = [f"{role.upper()}_MODEL"] if role.endswith("judge") else []
    found = settings.find(own, *alias, *(shared if inherits else agent))
    if found is None and not defaults and provider in DIALECTS:
        return agents.own_model(settings, DIALECTS[provider])
    if found is None and not defaults:
        raise InputError(
            f"No model is named for the {role} on {provider}. Set {PREFIX}LOCAL_MODEL or "
            f"{PREFIX}AGENT_DEFAULT_MODEL for every role, or {PREFIX}{own} for this one."
        )
    return found or Setting(defaults[tier], f"default for {tier}")


def api_key(settings: Settings, route: Route) -> Setting | None:
    """Look a key up afresh, and only among the keys meant for this route's service."""
    if route.provider in (*IN_PROCESS, *DIALECTS):
        return None
    variable = VENDORS[route.provider].key_variable
    own = route.role.upper()
    # The shared key goes with the shared address, which may have changed since a run stored its route.
    if shared_url := settings.find("AGENT_BASE_URL"):
        shared = shared_url.value.rstrip("/").removesuffix("/v1") == route.base_url.removesuffix("/v1")
    else:
        shared = settings.find(f"{own}_BASE_URL") is None
    shared = shared and _shares_provider(settings, route.provider)
    found = settings.find(f"{own}_API_KEY", *(["AGENT_API_KEY"] if shared else []))
    if found is None and variable:
        found = settings.variable(variable, PREFIX + variable)
        if found is None and not route.local:
            raise InputError(f"The {route.role} uses {route.provider}, which needs a key. Set {variable}.")
    if found and not re.fullmatch(r"[!-~]+", found.value):
        raise InputError(f"{found.origin} holds a space or an unusual character. Paste the key again.")
    return found


def price_flags(routes: Iterable[Route | None]) -> list[str]:
    """Return the prices that the user gave for these, as `parse_prices` reads them."""
    return [f"{r.model}={r.price[0]:f}/{r.price[1]:f}" for r in routes if r and r.price]


def parse_prices(entries: Sequence[str]) -> dict[str, tuple[float, float]]:
    prices = {}
    for entry in entries:
        match = re.fullmatch(r"\s*(\S+?)\s*=\s*(\d*\.?\d+)\s*/\s*(\d*\.?\d+)\s*", entry)
        if not match:
            raise InputError(
                f"A price is MODEL=IN/OUT in dollars per million tokens, as in m=2/10; got {entry!r}."
            )
        prices[match[1]] = (float(match[2]), float(match[3]))
    return prices


def rates(settings: Settings) -> dict[str, float]:
    """Requests a minute by host, or by host and port. The empty name stands for all others."""
    given, found = settings.find(known.REQUESTS_PER_MINUTE.name), {}
    if given is None:
        return {}
    for entry in given.value.split(","):
        match = re.fullmatch(r"\s*(?:([\w.:\[\]-]+)\s*=\s*)?(\d+(?:\.\d+)?)\s*", entry)
        if not match or float(match[2]) < 1:
            raise InputError(
                f"{given.origin} must be a number of at least 1, or a list such as "
                f"api.anthropic.com=50, localhost:8000=600; got {entry.strip()!r}."
            )
        found[(match[1] or "").lower()] = float(match[2])
    return found


def endpoint_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def spacing(limits: Mapping[str, float], endpoint: str) -> float:
    """Return the seconds between two requests."""
    names = (endpoint, re.sub(r":\d+$", "", endpoint), "")
    return next((60 / limits[name] for name in names if name in limits), 0.0)
