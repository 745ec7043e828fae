"""Turns settings into a route for each role, and says why each part is what it is."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args
from urllib.parse import urlsplit

from autoctx.core.errors import InputError
from autoctx.core.route import AUDITOR, ROLES, Role, Route, Tier
from autoctx.core.rubric import Panel
from autoctx.core.settings import PREFIX, Setting, Settings, one_of
from autoctx.providers.agents import commands
from autoctx.providers.agents.commands import DIALECTS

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
    return Panel(judge, settings.number("JUDGE_SAMPLES", 1, 1), second)


def has_second_judge(settings: Settings) -> bool:
    return bool(settings.find("MODEL_SECOND_JUDGE", "SECOND_JUDGE_MODEL", "SECOND_JUDGE_PROVIDER"))


def auditor(settings: Settings, prices: Prices, proposers: Iterable[Route]) -> Route:
    """A model that wrote a change would excuse its own habits, whichever address it is reached at."""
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
    """The route, or None for a role without a model; and the origin of each of its parts."""
    own = role.upper()
    named = settings.find(f"{own}_PROVIDER", "AGENT_PROVIDER") or Setting("deterministic", "default")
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
        constrained=settings.flag("CONSTRAINED_OUTPUT", True),
        max_output_tokens=settings.number("MAX_OUTPUT_TOKENS", 512 if local else 4096, 1),
        price=prices.get(model.value),
    )
    return route, {
        "provider": named.origin,
        "base_url": address.origin,
        "model": model.origin,
        "hosting": hosting.origin if hosting else "inferred from the address and the model's name",
        "tier": capability.origin if capability else "default",
    }


def _shares_provider(settings: Settings, provider: str) -> bool:
    """The AGENT_ settings describe one service; a role that names another must not inherit them."""
    return settings.text("AGENT_PROVIDER", "deterministic").lower() in (provider, "deterministic")


def _address(settings: Settings, role: Role, provider: str) -> Setting:
    vendor = VENDORS[provider]
    if provider in IN_PROCESS:
        return Setting("", "it runs in this process")
    if provider in DIALECTS:
        return commands.address(settings, DIALECTS[provider])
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
    shared = ["MODEL_TIER_" + tier.upper(), "LOCAL_MODEL", "AGENT_DEFAULT_MODEL"]
    own = "CAMPAIGN_AUDITOR_MODEL" if role == AUDITOR else f"MODEL_{role.upper()}"
    inherits = _shares_provider(settings, provider) or not (defaults or provider in DIALECTS)
    alias = [f"{role.upper()}_MODEL"] if role.endswith("judge") else []
    found = settings.find(own, *alias, *(shared if inherits else []))
    if found is None and not defaults and provider in DIALECTS:
        return commands.own_model(settings, DIALECTS[provider])
    if found is None and not defaults:
        raise InputError(
            f"No model is named for the {role} on {provider}. Set {PREFIX}LOCAL_MODEL or "
            f"{PREFIX}AGENT_DEFAULT_MODEL for every role, or {PREFIX}{own} for this one."
        )
    return found or Setting(defaults[tier], f"default for {tier}")


def api_key(settings: Settings, route: Route) -> Setting | None:
    """Looked up afresh on each start, and only among the keys meant for this route's service."""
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
    """The prices that the user gave for these, as `parse_prices` reads them."""
    return [f"{r.model}={r.price[0]:f}/{r.price[1]:f}" for r in routes if r and r.price]


def parse_prices(entries: list[str]) -> dict[str, tuple[float, float]]:
    prices = {}
    for entry in entries:
        match = re.fullmatch(r"\s*(\S+?)\s*=\s*(\d*\.?\d+)\s*/\s*(\d*\.?\d+)\s*", entry)
        if not match:
            raise InputError(
                f"A price is MODEL=IN/OUT in dollars per million tokens, as in m=2/10; got {entry!r}."
            )
        prices[match[1]] = (float(match[2]), float(match[3]))
    return prices
