"""Claim, dispatch, commit. A call that has finished is never sent again."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, CallError, Halt
from autoctx.core.secrets import scrub
from autoctx.core.spend import Charge
from autoctx.core.text import storable
from autoctx.executors.deadline import in_background
from autoctx.ledger.books import Books
from autoctx.store.claims import Claim, Result, State

T = TypeVar("T")
Item = TypeVar("Item")
RATE_LIMIT_RETRIES = 8
LONGEST_WAIT = 60.0


@dataclass(frozen=True)
class Call(Generic[T]):
    key: str
    """Calls with one key are the same work, in whichever run."""
    purpose: str
    returns: type[T]
    reserve: Charge
    """The most that it can cost; also what it is charged when nobody knows what it did cost."""
    send: Callable[[float], tuple[T, Charge]]
    """Takes a time limit. Raises CallError."""
    timeout: float
    endpoint: str = ""
    """Calls to one endpoint share its rate limit and back off together, in all of a workspace's runs."""


class PaidError(CallError):
    """A failure whose exact cost is known."""

    def __init__(self, message: str, charge: Charge, *, retry: bool = True) -> None:
        super().__init__(message, retry=retry)
        self.charge = charge


def _charge_for(error: CallError, reserve: Charge) -> Charge:
    if isinstance(error, PaidError):
        return error.charge
    return reserve if error.billed else Charge(calls=reserve.calls)


class Ledger:
    def __init__(self, books: Books, concurrency: int, max_retries: int) -> None:
        self.books, self.concurrency, self.max_retries = books, concurrency, max_retries
        self.on_wait: Callable[[], None] = lambda: None
        """Called now and then while calls are out, for a live display."""

    def call(self, call: Call[T]) -> T:
        """Each attempt is a claim of its own. Raises CallError when the last one fails."""
        failures = throttles = 0
        pause = 0.0
        while True:
            self._back_off(pause)
            claim = self.claim(call.key, call.purpose, call.reserve, call.endpoint)
            if isinstance(claim, Result):
                if claim.state != "done":
                    raise CallError(claim.value, billed=claim.state == "failed")
                return decode(call.returns, claim.value)
            try:
                return self._dispatch(call, claim)
            except CallError as error:
                throttles += error.wait is not None
                failures += error.wait is None
                again = error.retry and failures <= self.max_retries and throttles <= RATE_LIMIT_RETRIES
                state: State = "retried" if again else "failed" if error.billed else "unserved"
                self._commit(claim, state, str(error), _charge_for(error, call.reserve))
                if not again:
                    raise CallError(storable(str(error)), billed=error.billed) from None
                pause = min(0.25 * 2 ** (failures + throttles - 1), LONGEST_WAIT) * random.uniform(1, 1.5)
                if error.wait is not None and call.endpoint:
                    self.books.cool_off(call.endpoint, min(error.wait or pause, LONGEST_WAIT))
                    pause = 0.0

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result:
        while (claim := self._ask(key, purpose, reserve, endpoint)) is None:
            pass
        return claim

    def _ask(self, key: str, purpose: str, reserve: Charge, endpoint: str) -> Claim | Result | None:
        return self.books.claim(key, purpose, reserve, endpoint)

    def _halted(self) -> bool:
        return bool(self.books.halted) or self.books.seconds_left <= 0

    def _dispatch(self, call: Call[T], claim: Claim) -> T:
        try:
            value, charge = call.send(max(min(call.timeout, self.books.seconds_left), 0.001))
            stored = scrub(encode(value))
        except CallError:
            if self.books.seconds_left > 0:
                raise
            self.books.abandon(claim)  # the cap cut it short, which says nothing about the callee
            raise Halt("max_minutes") from None
        except AutoctxError as error:
            self._commit(claim, "retried", str(error), Charge(calls=call.reserve.calls))
            raise error from None  # Prefect logs an error's causes, and an SDK's may quote the key
        except BaseException:
            self.books.abandon(claim)
            raise
        self._commit(claim, "done", stored, charge)
        return decode(call.returns, stored)  # exactly what a replay would give

    def _commit(self, claim: Claim, state: State, value: str, charge: Charge) -> None:
        try:
            self.books.commit(Result(claim.number, claim.key, state, storable(value), charge))
        except BaseException:
            self.books.abandon(claim)  # or calls at a cap would wait for it to settle for ever
            raise

    def _back_off(self, pause: float) -> None:
        until = time.monotonic() + pause
        while (left := until - time.monotonic()) > 0:
            if self._halted():
                return
            time.sleep(min(left, 0.1))

    def gather(self, work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """Results in the items' order. After an error nothing new starts, and what is out is waited for."""
        results: dict[int, T] = {}
        errors: list[BaseException] = []
        queue, lock = iter(enumerate(items)), threading.Lock()

        def drain() -> None:
            while not errors:
                with lock:
                    entry = next(queue, None)
                if entry is None:
                    return
                try:
                    results[entry[0]] = work(entry[1])
                except BaseException as error:
                    errors.append(error)

        threads = [in_background(drain) for _ in range(min(self.concurrency, len(items)))]
        while wait(threads, 0.5).not_done:
            self.on_wait()
        if errors:
            raise next((error for error in errors if not isinstance(error, Halt)), errors[0])
        return [results[index] for index in range(len(items))]
