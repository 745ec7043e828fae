"""Sorts an endpoint's errors into those to retry, those that fail one call, and those that end a run."""

import re

from autoctx.core.errors import CallError, RouteError
from autoctx.core.route import Route
from autoctx.core.settings import PREFIX, Setting
from autoctx.core.text import brief
from autoctx.providers.routing import VENDORS


def scrub(detail: object, key: Setting | None) -> str:
    """Servers echo keys in their errors, and errors are stored."""
    text = str(detail)
    return brief(text.replace(key.value, "[key]") if key and len(key.value) > 7 else text, 300)


def status_fault(
    route: Route, key: Setting | None, status: int, detail: object, retry_after: str | None = None
) -> CallError | RouteError:
    text = scrub(detail, key)
    said = f"{route.base_url} answered {status} to the {route.role} ({text})"
    # OpenRouter's 403 is a moderation flag on one input.
    if status == 401 or (status == 403 and route.provider != "openrouter"):
        variable = key.origin if key else VENDORS[route.provider].key_variable or f"{PREFIX}AGENT_API_KEY"
        return RouteError(f"The API key was refused: {said}. Put a valid key in {variable}.")
    if status == 402 or re.search("insufficient_quota|credit balance|API usage limits", str(detail)):
        return RouteError(f"The account is out of credit: {said}. Add credit, or raise its spending limit.")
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
    return CallError(f"Request refused: {said}", billed=False)


def connection_fault(route: Route, key: Setting | None, error: Exception) -> CallError:
    """Only a connection that never opened is sure to have cost nothing."""
    cause = error.__cause__ or error
    unsent = type(cause).__name__ in ("ConnectError", "ConnectTimeout")
    return CallError(f"No answer from {route.base_url}: {scrub(cause, key)}", retry=True, billed=not unsent)


def unreadable(route: Route, key: Setting | None, body: object) -> CallError:
    return CallError(
        f"{route.base_url} answered 200 with no model reply in it: {scrub(body, key)}", retry=True
    )
