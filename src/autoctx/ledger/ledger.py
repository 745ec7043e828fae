"""Where every call is paid for: claim, dispatch, commit. A call that has finished is never sent again."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from autoctx.core.codec import decode, encode
from autoctx.core.errors import CallError, Halt
from autoctx.core.model import Caps, Charge
from autoctx.core.text import storable
from autoctx.executors.process import in_background
from autoctx.store.claims import Claim, Result, State
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.secrets import scrub

T = TypeVar("T")
Item = TypeVar("Item")
RATE_LIMIT_RETRIES = 8
LONGEST_WAIT = 60.0


class Claims(Protocol):
    """What a ledger needs of a run's accounts. A Dask worker and a remote host keep theirs differently."""

    caps: Caps

    @property
    def halted(self) -> str | None: ...
    @property
    def seconds_left(self) -> float: ...
    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None: ...
    def commit(self, result: Result) -> None: ...
    def abandon(self, claim: Claim) -> None: ...
    def cool_off(self, endpoint: str, seconds: float) -> None: ...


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

    def __init__(
        self, message: str, charge: Charge, *, retry: bool = True, refused: bool = False, outage: bool = False
    ) -> None:
        super().__init__(message, retry=retry and not refused, billed=not outage, refused=refused)
        self.charge = charge


class FirstTry(PaidError):
    """A cheaper form of a call did not do. Its key stays free for the caller to send the dearer one."""


class CutShort(Halt):
    """A halt in the middle of a call whose parts are paid for one by one, so that none of it is in doubt."""


def _charge_for(error: CallError, reserve: Charge) -> Charge:
    if isinstance(error, PaidError):
        return error.charge
    return reserve if error.billed else Charge(calls=reserve.calls)


def _final_state(error: CallError) -> State:
    return "refused" if error.refused else "failed" if error.billed else "unserved"


def _why_retried(error: CallError) -> str:
    """Explain a retry without the error's own text, which may quote a sealed case."""
    if error.wait is not None:
        return "met a rate limit, so it waits and is tried again. A lower --concurrency may help"
    if "timed out" in str(error):
        return "timed out, and is tried again. A higher --timeout or a lower --concurrency may help"
    return "failed, and is tried again. Each try counts in the cost"


def _failure(state: State, message: str) -> CallError:
    """Return the error for a stored failure, which is the same the first time and in a replay."""
    return CallError(message, billed=state != "unserved", refused=state == "refused")


class Ledger:
    """Replays a finished call's stored result, or else claims its cost, sends it and commits the result."""

    def __init__(self, accounts: Claims, concurrency: int, max_retries: int) -> None:
        self.accounts, self.concurrency, self.max_retries = accounts, concurrency, max_retries
        self.on_wait: Callable[[], None] = lambda: None
        """Called now and then while calls are out, for a live display."""
        self.retries: list[str] = []
        """Each kind of retry so far, in words for that display."""

    def call(self, call: Call[T]) -> T:
        """Claim, send and commit a call, or replay its result.

        Each attempt is a claim of its own. Raises CallError when the last one fails.
        """
        failures = throttles = 0
        pause = 0.0
        while True:
            self._back_off(pause)
            claim = self.claim(call.key, call.purpose, call.reserve, call.endpoint)
            if isinstance(claim, Result):
                if claim.state != "done":
                    raise _failure(claim.state, claim.value)
                return decode(call.returns, claim.value)
            try:
                return self._dispatch(call, claim)
            except FirstTry as error:
                self._commit(claim, "retried", str(error), error.charge)
                raise
            except CallError as error:
                throttles += error.wait is not None
                failures += error.wait is None
                again = error.retry and failures <= self.max_retries and throttles <= RATE_LIMIT_RETRIES
                state: State = "retried" if again else _final_state(error)
                self._commit(claim, state, str(error), _charge_for(error, call.reserve))
                if not again:
                    raise _failure(state, storable(str(error))) from None
                if (why := _why_retried(error)) not in self.retries:
                    self.retries.append(why)
                pause = min(0.25 * 2 ** (failures + throttles - 1), LONGEST_WAIT) * random.uniform(1, 1.5)
                if error.wait is not None and call.endpoint:
                    self.accounts.cool_off(call.endpoint, min(error.wait or pause, LONGEST_WAIT))
                    pause = 0.0
                elif error.wait:
                    pause = max(pause, min(error.wait, LONGEST_WAIT))

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result:
        while (claim := self._ask(key, purpose, reserve, endpoint)) is None:
            pass
        return claim

    def _ask(self, key: str, purpose: str, reserve: Charge, endpoint: str) -> Claim | Result | None:
        return self.accounts.claim(key, purpose, reserve, endpoint)

    def _halted(self) -> bool:
        return bool(self.accounts.halted) or self.accounts.seconds_left <= 0

    def _dispatch(self, call: Call[T], claim: Claim) -> T:
        try:
            value, charge = call.send(max(min(call.timeout, self.accounts.seconds_left), 0.001))
            stored = scrub(encode(value))
        except CallError:
            if self.accounts.seconds_left > 0:
                raise
            self.accounts.abandon(claim)  # the cap cut it short, which says nothing about the callee
            raise Halt("max_minutes") from None
        except CutShort:
            self._commit(claim, "retried", "", replace(call.reserve, rollouts=0, unpriced=0))
            raise
        except AutoctxError as error:
            self._commit(claim, "retried", str(error), Charge(calls=call.reserve.calls))
            raise error from None  # Prefect logs an error's causes, and an SDK's may quote the key
        except BaseException:
            self.accounts.abandon(claim)
            raise
        self._commit(claim, "done", stored, charge)
        return decode(call.returns, stored)  # exactly what a replay would give

    def _commit(self, claim: Claim, state: State, value: str, charge: Charge) -> None:
        try:
            self.accounts.commit(Result(claim.number, claim.key, state, storable(value), charge))
        except BaseException:
            self.accounts.abandon(claim)  # or calls at a cap would wait for it to settle for ever
            raise

    def _back_off(self, pause: float) -> None:
        until = time.monotonic() + pause
        while (left := until - time.monotonic()) > 0:
            if self._halted():
                return
            time.sleep(min(left, 0.1))

    def gather(self, work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """Run the work at once, and return its results in the items' order.

        After an error nothing new starts, and what is out is waited for.
        """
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


GLANCE_SECONDS = 0.2


class CancellableLedger(Ledger):
    def __init__(self, patient: Ledger, give_up: Callable[[], str | None]) -> None:
        """Wrap a ledger. Once `give_up` gives a reason, calls raise Halt, and one that is out is in doubt."""
        super().__init__(patient.accounts, 1, patient.max_retries)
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
            self.accounts.abandon(claim)
            raise
        return out.result()
