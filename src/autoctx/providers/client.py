"""One way to reach any route, and what the SDKs' clients share.

Each SDK takes a second or two to import, so only the one in use is. An error is retried, fails one call or
ends the run. An answer is read only up to the limit, where either SDK would take in all of it.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, Protocol
from urllib.parse import urlsplit

from autoctx.core import limits
from autoctx.core.attachments import PDF
from autoctx.core.errors import IN_FLIGHT, NO_CREDIT, CallError, RouteError, is_filtered
from autoctx.core.model import Reply, Request, Route
from autoctx.core.settings import PREFIX, Setting, Settings
from autoctx.core.text import brief
from autoctx.core.workspace import of_backend, require
from autoctx.providers.agents import DIALECTS
from autoctx.providers.routing import IN_PROCESS, VENDORS, api_key
from autoctx_runtime.errors import InputError


class Client(Protocol):
    def send(self, request: Request, timeout: float) -> Reply:
        """Send one request, which is never retried here. Raises CallError or RouteError."""

    def models(self) -> list[str]:
        """List the endpoint's models, free of charge."""


def connect(settings: Settings, route: Route) -> Client:
    if route.provider in IN_PROCESS:
        require(of_backend(route.provider))
        from autoctx.providers.local.client import Local

        return Local(route, settings.root)
    key = api_key(settings, route)
    if route.provider == "anthropic":
        from autoctx.providers.anthropic import AnthropicMessages

        return AnthropicMessages(route, key)
    from autoctx.providers import openai

    return (openai.Ollama if _is_ollama(route) else openai.OpenAIChat)(route, key)


OLLAMA_PORT = 11434


def _is_ollama(route: Route) -> bool:
    return route.provider == "ollama" or urlsplit(route.base_url).port == OLLAMA_PORT


def check_attachments(route: Route, kinds: Collection[str]) -> None:
    """Refuse a provider that has no way to take these kinds of file."""
    if kinds and (route.provider in IN_PROCESS or route.provider in DIALECTS):
        raise InputError(
            f"The rows have files attached, and {route.provider} takes only text as the {route.role}. Set "
            f"{PREFIX}{route.role.upper()}_PROVIDER to anthropic, openai, openrouter or a compatible server."
        )
    if PDF in kinds and (route.provider == "vllm" or _is_ollama(route)):
        raise InputError(
            f"The rows have PDFs attached, and {route.provider} takes none as the {route.role}. Save their "
            f"pages as images, or set {PREFIX}{route.role.upper()}_PROVIDER to anthropic or openai."
        )


TUNABLE = {"EFFORT": r"effort|\bthink", "TEMPERATURE": "temperature", "MAX_OUTPUT_TOKENS": "max_\\w*tokens"}
"""The settings that a refused request may point to."""


def scrub(detail: object, key: Setting | None) -> str:
    """Remove the key from an error, since servers echo keys and errors are stored."""
    text = str(detail)
    return brief(text.replace(key.value, "[key]") if key and len(key.value) > 7 else text, 300)


def status_fault(
    route: Route, key: Setting | None, status: int, detail: object, retry_after: str | None = None
) -> CallError | RouteError:
    text = scrub(detail, key)
    said = f"{route.base_url} answered {status} to the {route.role} ({text})"
    if is_filtered(status, str(detail)):  # first, as it may quote the input
        return CallError(f"A content filter refused the request: {said}", billed=False, refused=True)
    if status == 402 and IN_FLIGHT in str(detail):
        return CallError.rate_limited(f"Too much credit is reserved by open requests: {said}", retry_after)
    if status == 402 or NO_CREDIT.search(str(detail)):
        return RouteError(f"The account is out of credit: {said}. Add credit, or raise its spending limit.")
    if status in (401, 403):
        variable = key.origin if key else VENDORS[route.provider].key_variable or f"{PREFIX}AGENT_API_KEY"
        return RouteError(f"The API key was refused: {said}. Put a valid key in {variable}.")
    if status == 404:
        return RouteError(
            f"The model {route.model!r} or the address was not found: {said}. "
            "Check them with `autoctx doctor`."
        )
    if status in (429, 529):
        return CallError.rate_limited(f"Rate limited: {said}", retry_after)
    if status >= 500 or status in (408, 409):
        return CallError(f"Server error: {said}", retry=True)
    if re.search("response_format|json_schema|output_config", text):
        said += f". If it cannot constrain its output, set {PREFIX}CONSTRAINED_OUTPUT=false"
    for name, words in TUNABLE.items():
        said += f". Check {PREFIX}{route.role.upper()}_{name}" * bool(re.search(words, text))
    return CallError(f"Request refused: {said}", billed=False)


def connection_fault(route: Route, key: Setting | None, error: Exception) -> CallError:
    """Return the error for a failed connection. Only one that never opened is sure to have cost nothing."""
    cause = error.__cause__ or error
    unsent = type(cause).__name__ in ("ConnectError", "ConnectTimeout")
    return CallError(f"No answer from {route.base_url}: {scrub(cause, key)}", retry=True, billed=not unsent)


def unreadable(route: Route, key: Setting | None, body: object) -> CallError:
    return CallError(
        f"{route.base_url} answered 200 with no model reply in it: {scrub(body, key)}", retry=True
    )


def bound(response: Any) -> None:
    """Limit a response's size, as a hook for the SDKs' HTTP client.

    It counts after unpacking, and the answers with an error too.
    """
    unpacked = response.iter_bytes

    def counted(chunk_size: int | None = None) -> Iterator[bytes]:
        size = 0
        for chunk in unpacked(chunk_size):
            if (size := size + len(chunk)) > limits.RESPONSE:
                response.close()
                raise CallError(f"The endpoint sent more than the limit of {limits.size(limits.RESPONSE)}")
            yield chunk

    response.iter_bytes = counted
