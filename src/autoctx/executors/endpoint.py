"""A user's agent behind a URL."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException

from autoctx.core.errors import CallError
from autoctx.core.text import brief
from autoctx.executors.deadline import within
from autoctx.executors.pipes import MOST_OUTPUT, flooded


def post(url: str, body: Mapping[str, object], timeout: float) -> str:
    def send() -> str:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=timeout + 1) as response:
            reply: bytes = response.read(MOST_OUTPUT + 1)
        if len(reply) > MOST_OUTPUT:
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
