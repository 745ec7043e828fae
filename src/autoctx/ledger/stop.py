"""A request to end work at its next safe point. The runs of one night share one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stop:
    def __init__(self) -> None:
        self.reason: str | None = None
        self.probe: Callable[[], str | None] = lambda: None
        """Gives a reason that nobody will report by themselves, such as a deadline."""

    def ask(self, reason: str | None) -> None:
        self.reason = self.reason or reason

    def check(self) -> str | None:
        self.ask(self.reason or self.probe())
        return self.reason

    @contextmanager
    def on_signal(self, number: signal.Signals, reason: Callable[[], str]) -> Iterator[None]:
        """The first signal lets calls in flight finish, since they are paid for. The second does not."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(*_: object) -> None:
            self.ask(reason())
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else before)

        before = signal.signal(number, handle)
        try:
            yield
        finally:
            signal.signal(number, before)
