"""A ledger for work with a deadline of its own, which does not wait for a call that is out."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from autoctx.core.errors import Halt
from autoctx.core.spend import Charge
from autoctx.executors.deadline import in_background
from autoctx.ledger.ledger import Call, Ledger
from autoctx.store.claims import Claim, Result

T = TypeVar("T")
GLANCE_SECONDS = 0.2


class ImpatientLedger(Ledger):
    def __init__(self, patient: Ledger, give_up: Callable[[], str | None]) -> None:
        """Once `give_up` gives a reason, calls raise Halt with it, and one that is out is left in doubt."""
        super().__init__(patient.books, 1, patient.max_retries)
        self._give_up = give_up

    def _check(self) -> None:
        if reason := self._give_up():
            raise Halt(reason)

    def _ask(self, key: str, purpose: str, reserve: Charge, endpoint: str) -> Claim | Result | None:
        self._check()
        return super()._ask(key, purpose, reserve, endpoint)

    def _halted(self) -> bool:
        return bool(self._give_up()) or super()._halted()

    def _dispatch(self, call: Call[T], claim: Claim) -> T:
        dispatch = super()._dispatch
        out = in_background(lambda: dispatch(call, claim))
        try:
            while wait([out], GLANCE_SECONDS).not_done:
                self._check()
        except BaseException:
            self.books.abandon(claim)
            raise
        return out.result()
