"""The ways in which work ends early, and how a failure is put into words that quote no key."""

import errno
import re

from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.secrets import scrub_error, unnamed_key_in, variable_in

REFUSAL = re.compile(
    r"content_filter\b|content_policy|content (management|filtering) policy|ResponsibleAIPolicy|"
    r"(cyber|bio)_policy|flagged|'refusal'|PROHIBITED_CONTENT|data_inspection_failed|guardrail_intervened|"
    r"Violated guardrail|Request blocked",
    re.I,
)
NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|API usage limits|(key|budget|spending) limit exceeded|"
    r"budget[ _](has been )?exceeded|openrouter_\w+_(limit|budget)",
    re.I,
)
IN_FLIGHT = "in_flight_budget"
"""OpenRouter's 402 for credit that open requests have reserved, and that comes back as they end."""


def is_filtered(status: int | None, said: str) -> bool:
    """Return whether a service's error is that of a content filter."""
    return status in (400, 403, 422, 451) and bool(REFUSAL.search(said))


def refuse_key(text: str, what: str, *, command: bool = False) -> None:
    """Refuse a key in a text that has to be stored as it was given.

    In a `command`, a label such as `--token` marks a key.
    """
    if name := variable_in(text):
        raise InputError(
            f"{what} would be stored with the value of {name} in it. Take that out: a command can read the "
            f"variable itself, and the address of an agent or a webhook can name it, as ${{{name}}}."
        )
    if key := unnamed_key_in(text, command=command):
        raise InputError(
            f"{what} would be stored with {key} in it. Put the key in a variable: a command can read that "
            "itself, and the address of an agent or a webhook can name it, as ${NAME}."
        )


def explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"{cause}. Free some space."
        if error.errno == errno.EROFS:
            return f"{cause}. Make its folder writable, or work in a copy of the workspace."
        return f"{cause}. Check the path and its permissions."
    return scrub_error(str(error) if isinstance(error, AutoctxError | OSError) else repr(error))


class Halt(Exception):
    """An end of the work for an ordinary reason, such as a cap or a request to stop."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    @property
    def on_request(self) -> bool:
        return self.reason in ("stopped", "interrupted", "shutdown", "deadline")


class CallError(Exception):
    """One call to a model, an agent or a scorer gave no usable result. The run goes on."""

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        billed: bool = True,
        wait: float | None = None,
        refused: bool = False,
    ) -> None:
        super().__init__(scrub_error(message))
        self.retry = retry
        self.billed = billed
        self.wait = wait
        """Set when the other side is rate limiting: the seconds that it asked for, or 0."""
        self.refused = refused
        """A content filter or the model declined this very text, and would decline it again."""

    @classmethod
    def rate_limited(cls, message: str, retry_after: str | None) -> "CallError":
        seconds = re.fullmatch(r"\d+(\.\d+)?", retry_after or "")
        return cls(message, retry=True, billed=False, wait=float(seconds[0]) if seconds else 0.0)


class RouteError(AutoctxError):
    """An endpoint refused in a way that no retry can mend, such as a wrong key."""
