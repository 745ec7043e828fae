"""One run's accounts. Whatever its threads have queued is made durable in a single transaction."""

import threading
import time
from dataclasses import asdict, dataclass

from autoctx.core.errors import Halt
from autoctx.core.spend import Caps, Charge
from autoctx.store import claims, runs
from autoctx.store.claims import Claim, Result
from autoctx.store.database import Database

STOP_CHECK_SECONDS = 0.1


@dataclass
class _Entry:
    """A request for a claim, or a result to commit."""

    item: Claim | Result
    reply: Claim | Result | BaseException | None = None
    handled: bool = False


class Books:
    def __init__(self, db: Database, run_id: str, caps: Caps, started: float) -> None:
        """`started` is when this process took the run up, on the monotonic clock."""
        self.db, self.run_id, self.caps = db, run_id, caps
        with db.transaction():
            self.total = claims.total(db, run_id)
            """What is spent, plus what open claims have reserved."""
            self._next = claims.next_number(db, run_id)
            state = runs.state(db, run_id)
        self._origin, self._failures_from = started - state.seconds, state.failures_from
        self._stop_checked = 0.0
        self.halted: str | None = None
        """Once set, nothing new is claimed."""
        self._closed = False
        self._open: dict[int, Claim] = {}
        self._queue: list[_Entry] = []
        self._queue_lock = threading.Lock()
        self._writer = threading.Condition()

    @property
    def seconds(self) -> float:
        """Time spent running, over all resumes."""
        return time.monotonic() - self._origin

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.caps.max_minutes is None else self.caps.max_minutes * 60 - self.seconds

    def check_for_stop(self) -> None:
        self._stop_checked = time.monotonic()
        if not self.halted and runs.stop_requested(self.db, self.run_id):
            self.halted = "stopped"

    def claim(self, key: str, purpose: str, reserve: Charge) -> Claim | Result:
        """A durable claim, or the result that makes one needless. Raises Halt when it may not be made."""
        while (reply := self._submit(Claim(-1, key, purpose, reserve))) is None:
            with self._writer:  # open claims hold the money, and may not need all of it
                self._writer.wait(0.5)
        return reply

    def commit(self, result: Result) -> None:
        self._submit(result)

    def abandon(self, claim: Claim) -> None:
        """Leaves the claim in doubt, charged what it reserved."""
        with self._writer:
            self._open.pop(claim.number, None)

    def close(self) -> None:
        """After this the run may have another owner, so late threads must not write."""
        with self._writer:
            self._closed = True

    def _submit(self, item: Claim | Result) -> Claim | Result | None:
        entry = _Entry(item)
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
        before = self.total, self._next, dict(self._open)
        try:
            if self._closed:
                raise Halt("interrupted")
            with self.db.transaction():
                self._post(batch)
        except BaseException as error:
            self.total, self._next, self._open = before
            for entry in batch:
                entry.reply = error
        for entry in batch:
            entry.handled = True
        if any(isinstance(entry.item, Result) for entry in batch):
            self._writer.notify_all()

    def _post(self, batch: list[_Entry]) -> None:
        results = [entry.item for entry in batch if isinstance(entry.item, Result)]
        for result in results:
            self.total = self.total.plus(self._open.pop(result.number).charge, -1).plus(result.charge)
        wanted = [(entry, entry.item) for entry in batch if isinstance(entry.item, Claim)]
        if wanted:
            known = claims.finished(
                self.db, self.run_id, [claim.key for _, claim in wanted], self._failures_from
            )
            if time.monotonic() - self._stop_checked > STOP_CHECK_SECONDS:
                self.check_for_stop()
            for entry, claim in wanted:
                entry.reply = known.get(claim.key) or self._grant(claim)
        granted = [entry.reply for entry in batch if isinstance(entry.reply, Claim)]
        if granted or results:
            claims.append(self.db, self.run_id, granted, results)
            runs.update(self.db, self.run_id, seconds=self.seconds, **asdict(self.total))

    def _grant(self, wanted: Claim) -> Claim | Halt | None:
        if self.halted or self.seconds_left <= 0:
            return Halt(self.halted or "max_minutes")
        if cap := self.caps.broken_by(self.total.plus(wanted.charge)):
            return None if self._open else Halt(cap)
        claim = Claim(self._next, wanted.key, wanted.purpose, wanted.charge)
        self._next += 1
        self._open[claim.number] = claim
        self.total = self.total.plus(claim.charge)
        return claim
