"""How a command gives a flow the run that it has opened. A flow's parameters go to the server, so cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class Handover:
    work: Any
    ended: bool = False
    error: Exception | None = None
    heard: bool = False
    """The server still answered at the end."""


_current: ContextVar[Handover | None] = ContextVar("handover", default=None)


def handed() -> Handover | None:
    """None under a deployment."""
    return _current.get()


@contextmanager
def handing_over(work: object) -> Iterator[Handover]:
    handover = Handover(work)
    token = _current.set(handover)
    try:
        yield handover
    finally:
        _current.reset(token)
