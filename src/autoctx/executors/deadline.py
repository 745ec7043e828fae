"""A time limit for work that cannot be killed, such as a Python callable or a network call."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from autoctx.core.errors import CallError

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> "Future[T]":
    """A daemon thread, since a pool's threads would keep the process alive behind a hung call."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, work: Callable[[], T], *, retry: bool = False) -> T:
    """Past the limit the work is abandoned, not ended."""
    future = in_background(work)
    if not wait([future], seconds).done:
        raise timed_out(seconds, retry=retry)
    return future.result()


def timed_out(seconds: float, *, retry: bool = False) -> CallError:
    return CallError(f"timed out after {seconds:.3g} s", retry=retry)
