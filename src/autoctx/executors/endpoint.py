"""A user's agent behind a URL."""

import json
import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.parse import quote

from autoctx.core import limits, secrets
from autoctx.core.errors import CallError, InputError
from autoctx.core.settings import Settings
from autoctx.core.text import brief
from autoctx.executors.deadline import within
from autoctx.executors.pipes import flooded

VARIABLE = r"\$\{(\w+)\}"
LITERAL_KEY = rf"[?&][\w-]*(key|token|secret|password)=(?!{VARIABLE})[^&]{{{secrets.SHORTEST}}}"


def refuse_credentials(agent: str) -> None:
    if re.match(rf"https?://([^/?#]*@|.*{LITERAL_KEY})", agent, re.IGNORECASE):
        raise InputError(
            "The agent's address holds a key or a password, and would be stored. Put the key in a variable, "
            "and name that in the query: --agent 'https://host/answer?key=${AGENT_KEY}'."
        )


def address(template: str, settings: Settings) -> str:
    """Only the template is stored, with `${NAME}` where a key goes."""

    def value(named: re.Match[str]) -> str:
        if found := settings.variable(named[1]):
            return quote(found.value, safe="")
        raise InputError(f"The agent's address needs {named[1]}. Set it, or put it in .env.")

    return re.sub(VARIABLE, value, template)


def post(url: str, body: Mapping[str, object], timeout: float) -> str:
    def send() -> str:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=timeout + 1) as response:
            reply: bytes = response.read(limits.OUTPUT + 1)
        if len(reply) > limits.OUTPUT:
            raise flooded()
        return reply.decode(errors="replace")

    try:
        return within(timeout, send)
    except urllib.error.HTTPError as error:
        with error:
            message = f"answered HTTP {error.code} {brief(error.reason)}"
        if error.code == 429:
            raise CallError.rate_limited(message, error.headers.get("retry-after")) from error
        raise CallError(message) from error
    except (OSError, HTTPException, ValueError) as error:
        unsent = isinstance(getattr(error, "reason", None), ConnectionRefusedError)
        raise CallError(f"could not be reached: {error}", retry=unsent, billed=not unsent) from error
