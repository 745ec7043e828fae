"""The keys that this process has been given, so that they can be kept out of all that it stores or sends on.

They are held for the whole process, since an error may quote one far from where any settings are known.
"""

import json
import os
import re
import threading
from collections.abc import Mapping
from urllib.parse import quote

NAME = re.compile(r"((^|_|API)KEY|TOKEN|SECRET|PASSWORD|AUTH_STRING|WEBHOOK)(_|$)", re.IGNORECASE)
ONLY_ABOUT_ONE = re.compile(r"_(COLUMN|EVENT|FIELD|HEADER|LINK|NAME|TYPE)$|(?<!WEBHOOK)_URL$", re.IGNORECASE)
SURELY_ONE = re.compile(r"API_?KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
SHORTEST = 12
"""A shorter value, such as a local server's `ollama`, may well be an ordinary word of an answer."""
MARK = "[key]"

_lock = threading.Lock()
_known: dict[str, str] = {}
"""The variable of each spelling, the longest first. Never changed in place, so readers need no lock."""


def _secret_in(name: str, value: str) -> str:
    if login := re.match(r"[\w+]+://[^/:@]*:([^/@]+)@", value):
        return login[1]
    if not NAME.search(name) or ONLY_ABOUT_ONE.search(name):
        return ""
    ordinary = re.fullmatch(r"[a-z_ ]+", value) and not SURELY_ONE.search(name)  # SORT_KEY=customer_name
    return "" if ordinary or value.isdigit() or os.path.exists(value) else value  # noqa: PTH110 (too long for it)


def remember(variables: Mapping[str, str | None]) -> None:
    global _known
    found = {
        spelling: name
        for name, value in variables.items()
        if len(secret := _secret_in(name, (value or "").strip())) >= SHORTEST
        for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
    }
    with _lock:
        _known = dict(sorted((_known | found).items(), key=lambda item: -len(item[0])))


def scrub(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MARK)
    return text


def variable_in(text: str) -> str | None:
    """The name of a variable whose secret the text holds."""
    return next((name for secret, name in _known.items() if secret in text), None)


def withheld(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for code that a model has written."""
    return {
        name: value
        for name, value in environ.items()
        if not (name.endswith(("_API_KEY", "_AUTH_STRING")) or variable_in(value))
    }
