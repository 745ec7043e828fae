"""The user's own limits on how often an endpoint is called."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from autoctx.core.errors import InputError
from autoctx.core.settings import Settings


def rates(settings: Settings) -> dict[str, float]:
    """Requests a minute by host, or by host and port. The empty name stands for all others."""
    given, found = settings.find("REQUESTS_PER_MINUTE"), {}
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
    """Seconds between two requests."""
    names = (endpoint, re.sub(r":\d+$", "", endpoint), "")
    return next((60 / limits[name] for name in names if name in limits), 0.0)
