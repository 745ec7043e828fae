"""Sorts a coding agent's errors as an endpoint's are sorted. Most give their cause only in words."""

import re

from autoctx.core.errors import CallError, RouteError
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx.providers.agents.dialect import Dialect

STATUS = re.compile(r"(?:^|HTTP |status:? |Error: )([45]\d\d)\b")
LOGGED_OUT = re.compile(
    r"not logged in|no api key|no inference provider|/login|(log|sign) ?in again|missing environment var",
    re.I,
)
USED_UP = re.compile(
    r"usage limit|hit your [\w ]*limit|insufficient_quota|credit balance|quota exceeded", re.I
)
NO_MODEL = re.compile(r"model \S+ not found|model is not supported", re.I)
OTHER_VERSION = re.compile(r"unknown option|unexpected argument|unrecognized arguments|valid toolsets", re.I)


def logged_out(dialect: Dialect, said: str = "") -> RouteError:
    return RouteError(f"{dialect.program} is not logged in{said and f' ({said})'}. {dialect.login}.")


def fault(dialect: Dialect, model: str, error: str, status: int | None = None) -> CallError | RouteError:
    program, said = dialect.program, brief(error, 300)
    status = status or (int(found[1]) if (found := STATUS.search(error)) else None)
    if status == 402 or USED_UP.search(error):
        return RouteError(f"The plan or credit of {program} is used up ({said}). Wait for it, or add credit.")
    if status in (401, 403) or LOGGED_OUT.search(error):
        return logged_out(dialect, brief(error.strip().partition("\n")[0], 200))
    if status == 404 or NO_MODEL.search(error):
        return RouteError(
            f"{program} did not find the model {model!r} ({said}). "
            f"Name another in {PREFIX}AGENT_DEFAULT_MODEL."
        )
    if OTHER_VERSION.search(error):
        return RouteError(
            f"{program} refused its arguments ({said}). They suit version {dialect.checked_with}; "
            f"`{dialect.install}` installs the latest."
        )
    if status in (429, 529):
        return CallError.rate_limited(f"{program} is rate limited: {said}", None)
    if status and status < 500 and status not in (408, 409):
        return CallError(f"The request of {program} was refused: {said}", billed=False)
    return CallError(f"{program} failed: {said}", retry=True)
