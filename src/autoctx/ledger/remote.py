"""Accounts for processes that have no database.

A Dask worker asks the coordinator's `ClaimServer` for each claim, and hands it each result. A remote host
keeps `MemoryAccounts`, which also serve to find out what is already known.

A batch may be played again, or twice at once, when its worker dies or seems to. Only the latest attempt is
granted claims, and what an earlier one had out is left in doubt.
"""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from autoctx.core.errors import Halt, explained
from autoctx.core.model import Caps, Charge
from autoctx.ledger.accounts import PATIENCE, Accounts, Overruns
from autoctx.providers.routing import spacing
from autoctx.store.claims import Claim, Result
from autoctx_runtime.errors import AutoctxError

Action = Literal["begin", "claim", "commit", "abandon", "cool_off"]


@dataclass(frozen=True)
class Ask:
    batch: str
    attempt: str
    serial: int
    action: Action
    claim: Claim | None = None
    result: Result | None = None
    endpoint: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Answer:
    serial: int
    """-1 for a sign of life."""
    halted: str | None
    seconds_left: float | None
    claim: Claim | None = None
    result: Result | None = None
    halt: str | None = None
    error: str | None = None


@dataclass
class _Batch:
    accounts: Accounts
    attempt: str = ""
    granted: dict[int, Claim] = field(default_factory=dict)

    def disown(self) -> None:
        for claim in self.granted.values():
            self.accounts.abandon(claim)

    def answer(self, serial: int, reply: object = None) -> Answer:
        left = self.accounts.seconds_left
        return Answer(
            serial,
            self.accounts.halted,
            left if math.isfinite(left) else None,
            claim=reply if isinstance(reply, Claim) else None,
            result=reply if isinstance(reply, Result) else None,
            halt=reply.reason if isinstance(reply, Halt) else None,
            error=explained(reply) if isinstance(reply, Exception) else None,
        )


class ClaimServer:
    def __init__(self) -> None:
        self._batches: dict[str, _Batch] = {}
        self._lock = threading.Lock()

    @contextmanager
    def open_for(self, name: str, accounts: Accounts) -> Iterator[None]:
        self._batches[name] = _Batch(accounts)
        try:
            yield
        finally:
            with self._lock:
                self._batches.pop(name).disown()

    def signs_of_life(self) -> dict[str, Answer]:
        """Return a heartbeat to send to each batch's worker, by attempt."""
        return {batch.attempt: batch.answer(-1) for batch in list(self._batches.values()) if batch.attempt}

    def serve(self, ask: Ask) -> Answer:
        batch = self._batches.get(ask.batch)
        if batch is None:
            return Answer(ask.serial, "interrupted", None, halt="interrupted")
        try:
            return batch.answer(ask.serial, self._serve(batch, ask))
        except Exception as error:
            return batch.answer(ask.serial, error)

    def _serve(self, batch: _Batch, ask: Ask) -> Claim | Result | None:
        if ask.action == "begin":
            with self._lock:
                batch.disown()
                batch.attempt = ask.attempt
        elif ask.action == "claim" and ask.claim:
            return self._claim(batch, ask, ask.claim)
        elif ask.action == "abandon" and ask.claim:
            batch.accounts.abandon(ask.claim)
        elif ask.action == "cool_off":
            batch.accounts.cool_off(ask.endpoint, ask.seconds)
        elif ask.result:
            with self._lock:
                granted = batch.granted.pop(ask.result.number, None)
            if granted:
                batch.accounts.commit(ask.result)
        return None

    def _claim(self, batch: _Batch, ask: Ask, wanted: Claim) -> Claim | Result | None:
        def current() -> bool:
            return batch.attempt == ask.attempt and ask.batch in self._batches

        reply = current() and batch.accounts.claim(wanted.key, wanted.purpose, wanted.charge, ask.endpoint)
        with self._lock:
            if isinstance(reply, Claim):
                batch.granted[reply.number] = reply
            if not current():
                if isinstance(reply, Claim):
                    batch.accounts.abandon(reply)
                raise AutoctxError("This batch has been given to another worker.")
        return reply or None


class RemoteAccounts:
    """A Dask worker's accounts, which pass every request on to the coordinator's."""

    def __init__(self, batch: str, attempt: str, caps: Caps, send: Callable[[Ask], None]) -> None:
        self.caps, self._names, self._send = caps, (batch, attempt), send
        self.halted: str | None = None
        self._end = math.inf
        self._serials, self._lock = itertools.count(), threading.Lock()
        self._waiting: dict[int, Future[Answer]] = {}
        self._lost = False

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def receive(self, answer: Answer) -> None:
        self.halted = answer.halted
        self._end = math.inf if answer.seconds_left is None else time.monotonic() + answer.seconds_left
        with self._lock:
            if waiting := self._waiting.pop(answer.serial, None):
                waiting.set_result(answer)

    def lose_contact(self) -> None:
        with self._lock:
            self._lost, self.halted = True, "interrupted"
            while self._waiting:
                self._waiting.popitem()[1].set_exception(_lost())

    def begin(self) -> None:
        self._ask("begin")

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None:
        answer = self._ask("claim", claim=Claim(-1, key, purpose, reserve), endpoint=endpoint)
        return answer.claim or answer.result

    def commit(self, result: Result) -> None:
        self._ask("commit", result=result)

    def abandon(self, claim: Claim) -> None:
        self._ask("abandon", claim=claim)

    def cool_off(self, endpoint: str, seconds: float) -> None:
        self._ask("cool_off", endpoint=endpoint, seconds=seconds)

    def _ask(self, request: Action, **details: Any) -> Answer:
        waiting: Future[Answer] = Future()
        with self._lock:
            if self._lost:
                raise _lost()
            ask = Ask(*self._names, next(self._serials), request, **details)
            self._waiting[ask.serial] = waiting
        self._send(ask)
        answer = waiting.result()
        if answer.halt:
            raise Halt(answer.halt)
        if answer.error:
            raise AutoctxError(answer.error)
        return answer


def _lost() -> AutoctxError:
    return AutoctxError("A Dask worker lost contact with the coordinator.")


class MemoryAccounts:
    """Accounts that store nothing, and grant claims by the same rules as `Accounts`.

    `known` gives a key's earlier result. It may raise, so that nothing new is done.
    """

    halted, seconds_left = None, math.inf

    def __init__(self, caps: Caps, known: Callable[[str], Result | None], rates: Mapping[str, float]) -> None:
        self.caps, self._known, self._rates, self.total = caps, known, rates, Charge()
        self.results: dict[str, Result] = {}
        self._open: dict[int, Claim] = {}
        self._next_turn: dict[str, float] = {}
        self._numbers, self._changed, self._overruns = itertools.count(), threading.Condition(), Overruns({})

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None:
        with self._changed:
            if found := self.results.get(key) or self._known(key):
                return found
            out, now = self._open.values(), time.monotonic()
            wanted = self._overruns.admit(Claim(-1, key, purpose, reserve), self.caps, self.total, out)
            if isinstance(wanted, Halt):
                raise wanted
            early = self._next_turn.get(endpoint, 0.0) - now
            if wanted is None or early > 0 or any(claim.key == key for claim in out):
                self._changed.wait(early if early > 0 else PATIENCE)
                return None
            if endpoint:
                self._next_turn[endpoint] = now + spacing(self._rates, endpoint)
            claim = replace(wanted, number=next(self._numbers))
            self._open[claim.number], self.total = claim, self.total.plus(claim.charge)
            return claim

    def commit(self, result: Result) -> None:
        with self._changed:
            claim = self._open.pop(result.number)
            self.total = self.total.plus(claim.charge, -1).plus(result.charge)
            self._overruns.note(claim, result)
            if result.state != "retried":
                self.results[result.key] = result
            self._changed.notify_all()

    def abandon(self, claim: Claim) -> None:
        with self._changed:
            self._open.pop(claim.number, None)

    def cool_off(self, endpoint: str, seconds: float) -> None:
        time.sleep(seconds)
