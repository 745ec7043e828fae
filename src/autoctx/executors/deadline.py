"""A time limit for work that cannot be killed, such as a Python callable or a network call."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from autoctx.core.errors import CallError

T = TypeVar("T")
_idle: list[SimpleQueue[Any]] = []
"""The inboxes of threads that `within` has used. Starting one for each call would slow a busy run."""
os.register_at_fork(after_in_child=_idle.clear)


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
    try:
        inbox = _idle.pop()
    except IndexError:
        in_background(partial(_serve, inbox := SimpleQueue()))
    outbox: SimpleQueue[tuple[T, BaseException | None]] = SimpleQueue()
    inbox.put((work, outbox))
    try:
        result, error = outbox.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
    except Empty:
        raise timed_out(seconds, retry=retry) from None
    if error is not None:
        raise error
    return result


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        work, outbox = inbox.get()
        try:
            answer: tuple[Any, BaseException | None] = work(), None
        except BaseException as error:
            answer = None, error
        _idle.append(inbox)
        outbox.put(answer)
        del work, answer


def timed_out(seconds: float, *, retry: bool = False) -> CallError:
    return CallError(f"timed out after {seconds:.3g} s", retry=retry)
