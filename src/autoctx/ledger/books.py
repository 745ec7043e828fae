"""One run's accounts. Whatever its threads have queued is made durable in a single write."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce

from autoctx.core.errors import AutoctxError, Halt, explained
from autoctx.core.spend import Caps, Charge, Spend
from autoctx.ledger.remembered import Remembered
from autoctx.ledger.stop import Stop
from autoctx.providers.limits import spacing
from autoctx.store import claims, journal, locks, pace, runs
from autoctx.store.claims import Claim, Result
from autoctx.store.database import Database

JOURNAL_BYTES = 2_000_000
PATIENCE = 0.5
JOB = "job"
"""The purpose of a claim that is taken up again, and not made anew, when it was left in doubt."""


@dataclass
class _Entry:
    """A request for a claim, or a result to commit."""

    item: Claim | Result
    endpoint: str = ""
    reply: Claim | Result | BaseException | float | None = None
    """A number is the seconds after which to ask again."""
    handled: bool = False


class Books:
    def __init__(
        self,
        db: Database,
        run_id: str,
        caps: Caps,
        started: float,
        stop: Stop | None = None,
        rates: Mapping[str, float] | None = None,
    ) -> None:
        """`started` is when this process took the run up, on the monotonic clock."""
        self.db, self.run_id, self.caps = db, run_id, caps
        self.stop, self._rates = stop or Stop(), rates or {}
        with db.transaction():
            self._bell = locks.rung(db)
            self.total = claims.total(db, run_id)
            """What is spent, plus what open claims have reserved."""
            self._next = claims.next_number(db, run_id)
            state, self._stopped = runs.state(db, run_id), runs.stop_requested(db, run_id)
            self._remembered = Remembered(db, run_id, state.failures_from)
            self._abandoned = {claim.number: claim for claim in claims.unsettled(db, run_id, JOB)}
        self.failures_from = state.failures_from
        self._pen = journal.Pen(db)
        self._earlier = state.seconds
        self._since: float | None = started
        self._broken: BaseException | None = None
        self._open: dict[int, Claim] = {}
        self._queue: list[_Entry] = []
        self._queue_lock = threading.Lock()
        self._writer = threading.RLock()
        self._settled = threading.Condition(self._writer)

    @property
    def seconds(self) -> float:
        """Time spent running, over all resumes."""
        return self._earlier + (0 if self._since is None else time.monotonic() - self._since)

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.caps.max_minutes is None else self.caps.max_minutes * 60 - self.seconds

    @property
    def halted(self) -> str | None:
        """Once set, nothing new is claimed."""
        return self.stop.reason or ("stopped" if self._stopped else None)

    @property
    def spend(self) -> Spend:
        return Spend.of(self.total)

    def pause(self) -> None:
        self._earlier, self._since = self.seconds, None

    @contextmanager
    def turn(self, caps: Caps) -> Iterator[None]:
        """For a run that shares its budget: its caps for now, and a clock that runs only meanwhile."""
        self.caps, self._since = caps, time.monotonic()
        try:
            yield
        finally:
            self.pause()

    def check_for_stop(self) -> None:
        self.stop.check()
        with self._writer:
            if (bell := locks.rung(self.db)) != self._bell:
                self._bell = bell
                with self.db.transaction():
                    self._stopped = self._stopped or runs.stop_requested(self.db, self.run_id)
                    self._remembered.catch_up()

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None:
        """A durable claim, the result that makes one needless, or after a wait None, to be asked again.

        Raises Halt when it may not be made.
        """
        if purpose == JOB and (earlier := self._take_up(key)):
            return earlier
        reply = self._submit(_Entry(Claim(-1, key, purpose, reserve), endpoint))
        if isinstance(reply, float):
            time.sleep(min(reply, PATIENCE))
            return None
        if reply is None:
            with self._settled:  # open claims hold the money, and may not need all of it
                self._settled.wait(PATIENCE if self._open else 0)
        return reply

    def _take_up(self, key: str) -> Claim | None:
        """No cap or stop applies, since it is reserved already and may be running."""
        with self._writer:
            claim = next((claim for claim in self._abandoned.values() if claim.key == key), None)
            if claim:
                self._open[claim.number] = self._abandoned.pop(claim.number)
        return claim

    @property
    def in_jobs(self) -> Charge:
        """What jobs that are still to be taken up have reserved."""
        return reduce(Charge.plus, (c.charge for c in self._abandoned.values() if c.purpose == JOB), Charge())

    def unsettled(self, number: int) -> Claim | None:
        return self._abandoned.get(number)

    def recall(self, key: str) -> Result | None:
        with self._writer:
            self._remembered.follow(self._pen.end())
            return self._remembered.find([key]).get(key)

    def commit(self, result: Result) -> None:
        self._submit(_Entry(result))

    def abandon(self, claim: Claim) -> None:
        """Leaves the claim in doubt, charged what it reserved. A late result still settles it."""
        with self._writer:
            if self._open.pop(claim.number, None):
                self._abandoned[claim.number] = claim

    def cool_off(self, endpoint: str, seconds: float) -> None:
        pace.cool_off(self.db, endpoint, seconds)

    def close(self) -> None:
        """After this the run may have another owner, so late threads must not write."""
        with self._writer:
            self._broken = Halt("interrupted")
            self._pen.close()
        journal.clear(self.db)
        runs.update(self.db, self.run_id, seconds=self.seconds)

    def _submit(self, entry: _Entry) -> Claim | Result | float | None:
        with self._queue_lock:
            self._queue.append(entry)
        with self._writer:
            if not entry.handled:
                with self._queue_lock:
                    batch, self._queue = self._queue, []
                self._flush(batch)
        if isinstance(entry.reply, BaseException):
            raise entry.reply
        return entry.reply

    def _flush(self, batch: list[_Entry]) -> None:
        try:
            if self._broken:
                raise self._broken
            self._post(batch)
        except BaseException as error:
            self._broken = error  # how much of the batch is on disk is unknown, until the run is opened again
            for entry in batch:
                entry.reply = error
        for entry in batch:
            entry.handled = True
        if any(isinstance(entry.item, Result) for entry in batch):
            self._settled.notify_all()

    def _post(self, batch: list[_Entry]) -> None:
        results = [entry.item for entry in batch if isinstance(entry.item, Result)]
        for result in results:
            claim = self._open.pop(result.number, None) or self._abandoned.pop(result.number)
            self.total = self.total.plus(claim.charge, -1).plus(result.charge)
        wanted = [(entry, entry.item) for entry in batch if isinstance(entry.item, Claim)]
        if wanted:
            self._remembered.follow(self._pen.end())
            self.check_for_stop()
            known = self._remembered.find([claim.key for _, claim in wanted])
            known |= {result.key: result for result in results if result.state != "retried"}
            apart = cache(self._spacing)
            for entry, claim in wanted:
                entry.reply = known.get(claim.key) or self._grant(
                    claim, entry.endpoint, apart(entry.endpoint)
                )
        granted = [entry.reply for entry in batch if isinstance(entry.reply, Claim)]
        if granted or results:
            try:
                start, end = claims.append(self._pen, self.run_id, granted, results, self.total, self.seconds)
            except OSError as error:
                raise AutoctxError(f"Cannot write {self.db.journal}. {explained(error)}") from error
            self._remembered.wrote(results, start, end)
            if end.offset > JOURNAL_BYTES:
                journal.clear(self.db)

    def _spacing(self, endpoint: str) -> float | None:
        """None when calls to the endpoint never have to wait."""
        if not endpoint:
            return None
        return spacing(self._rates, endpoint) or (0.0 if pace.booked(self.db, endpoint) else None)

    def _grant(self, wanted: Claim, endpoint: str, apart: float | None) -> Claim | Halt | float | None:
        if self.halted or self.seconds_left <= 0:
            return Halt(self.halted or "max_minutes")
        if cap := self.caps.broken_by(self.total.plus(wanted.charge)):
            return None if self._open else Halt(cap)
        if apart is not None and (wait := pace.enter(self.db, endpoint, apart)):
            return wait
        claim = Claim(self._next, wanted.key, wanted.purpose, wanted.charge)
        self._next += 1
        self._open[claim.number] = claim
        self.total = self.total.plus(claim.charge)
        return claim
