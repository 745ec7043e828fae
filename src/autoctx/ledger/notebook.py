"""Books in memory: for a remote host, which has no database, and for finding out what is already known."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import cast

from autoctx.core.errors import Halt
from autoctx.core.spend import Caps, Charge
from autoctx.ledger.books import Books
from autoctx.ledger.ledger import Ledger
from autoctx.store.claims import Claim, Result


class Notebook:
    """What a ledger and a scenario use of `Books`. `known` may raise, so that nothing new is done."""

    halted, seconds_left = None, math.inf

    def __init__(self, caps: Caps, known: Callable[[str], Result | None]) -> None:
        self.caps, self._known, self.total = caps, known, Charge()
        self.results: dict[str, Result] = {}
        self._open: dict[int, Claim] = {}
        self._numbers, self._changed = itertools.count(), threading.Condition()

    def ledger(self, concurrency: int, max_retries: int) -> Ledger:
        return Ledger(cast(Books, self), concurrency, max_retries)

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None:
        with self._changed:
            if found := self.results.get(key) or self._known(key):
                return found
            cap = self.caps.broken_by(self.total.plus(reserve))
            if cap and not self._open:
                raise Halt(cap)
            if cap or any(claim.key == key for claim in self._open.values()):
                self._changed.wait(0.5)
                return None
            claim = Claim(next(self._numbers), key, purpose, reserve)
            self._open[claim.number], self.total = claim, self.total.plus(reserve)
            return claim

    def commit(self, result: Result) -> None:
        with self._changed:
            self.total = self.total.plus(self._open.pop(result.number).charge, -1).plus(result.charge)
            if result.state != "retried":
                self.results[result.key] = result
            self._changed.notify_all()

    def abandon(self, claim: Claim) -> None:
        with self._changed:
            self._open.pop(claim.number, None)

    def cool_off(self, endpoint: str, seconds: float) -> None:
        time.sleep(seconds)
