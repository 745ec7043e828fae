"""Errors that reach the user. Each message names the cause and the fix, and quotes no key."""

import errno
import re

from autoctx.core.secrets import scrub, variable_in


class AutoctxError(Exception):
    """Something failed at run time."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(scrub(message))


class InputError(AutoctxError):
    """The request, a setting or a file is wrong."""

    exit_code = 2


def refuse_key(text: str, what: str) -> None:
    """For what has to be stored as it was given."""
    if name := variable_in(text):
        raise InputError(
            f"{what} would be stored with the value of {name} in it. Take that out: a command can read the "
            f"variable itself, and the address of an agent or a webhook can name it, as ${{{name}}}."
        )


def explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"{cause}. Free some space."
        if error.errno == errno.EROFS:
            return f"{cause}. Make its folder writable, or work in a copy of the workspace."
        return f"{cause}. Check the path and its permissions."
    return scrub(str(error) if isinstance(error, AutoctxError | OSError) else repr(error))


class Halt(Exception):
    """Work has to end here for an ordinary reason, such as a cap or a request to stop."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    @property
    def on_request(self) -> bool:
        return self.reason in ("stopped", "interrupted", "shutdown", "deadline")


class CallError(Exception):
    """One call to a model, an agent or a scorer gave no usable result. The run goes on."""

    def __init__(
        self, message: str, *, retry: bool = False, billed: bool = True, wait: float | None = None
    ) -> None:
        super().__init__(scrub(message))
        self.retry = retry
        self.billed = billed
        self.wait = wait
        """Set when the other side is rate limiting: the seconds that it asked for, or 0."""

    @classmethod
    def rate_limited(cls, message: str, retry_after: str | None) -> "CallError":
        seconds = re.fullmatch(r"\d+(\.\d+)?", retry_after or "")
        return cls(message, retry=True, billed=False, wait=float(seconds[0]) if seconds else 0.0)


class RouteError(AutoctxError):
    """An endpoint refused in a way that no retry can mend, such as a wrong key."""
