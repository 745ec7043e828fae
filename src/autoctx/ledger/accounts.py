"""One run's accounts: they grant claims within the caps, and store claims and results.

A gateway, a coding agent, or a user's agent or scorer states its cost only afterwards. So the first call of
each purpose goes out alone, and once a call has overrun its reservation, later ones reserve more.

Whatever the run's threads have queued is made durable in a single write. `Stop` asks work to end at its next
safe point, and the runs of one night share one.
"""

import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce

from autoctx.core.errors import Halt, explained
from autoctx.core.model import Caps, Charge, Spend
from autoctx.ledger.cache import InFlight, ResultCache
from autoctx.providers.routing import spacing
from autoctx.store import claims, journal, locks, runs
from autoctx.store.claims import IMPORT, JOB, Claim, Result
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError

HEADROOM = 2


class Estimate:
    """What to reserve for a callee that has stated costs: more than its dearest, and more for more text."""

    def __init__(self) -> None:
        self._dearest, self._longest = 0.0, (0, 0.0)

    def note(self, size: int, usd: float) -> None:
        self._dearest, self._longest = max(self._dearest, usd), max(self._longest, (size, usd))

    def most(self, size: int) -> float:
        longest, usd = self._longest
        return HEADROOM * max(self._dearest, usd * size / max(longest, 1))


class Overruns:
    """Learns from calls that cost more than they reserved, so that later ones cannot pass a cap."""

    def __init__(self, dearest: dict[str, float]) -> None:
        """Start from `dearest`, the highest cost so far of a call that overran, by purpose."""
        self._dearest = dearest
        self._answered: set[str] = set()

    def note(self, claim: Claim, result: Result) -> None:
        if result.state in ("done", "failed"):
            self._answered.add(claim.purpose)
        if result.charge.usd > claim.charge.usd:
            self._dearest[claim.purpose] = max(result.charge.usd, self._dearest.get(claim.purpose, 0.0))

    def admit(self, wanted: Claim, caps: Caps, total: Charge, out: Collection[Claim]) -> Claim | Halt | None:
        """Check a call against the caps, and return it with what it has to reserve.

        Return a Halt if it would break a cap, or None if it has to wait for the calls that are `out`. Those
        may cost less than they reserved, and under a dollar cap the first of a purpose goes out alone.
        """
        if wanted.purpose == IMPORT:
            return wanted
        if caps.max_usd is not None and wanted.charge.calls and wanted.purpose != JOB:
            if wanted.purpose not in self._answered and any(c.purpose == wanted.purpose for c in out):
                return None
            least = HEADROOM * self._dearest.get(wanted.purpose, 0.0)
            wanted = replace(wanted, charge=replace(wanted.charge, usd=max(wanted.charge.usd, least)))
        if cap := caps.broken_by(total.plus(wanted.charge)):
            return None if wanted.may_wait_for(out) else Halt(cap)
        return wanted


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
        """Stop on a signal.

        The first lets calls in flight finish, since they are paid for. The second does not.
        """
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


JOURNAL_BYTES = 2_000_000
PATIENCE = 0.5
POLL = 0.03
"""Seconds between looks at a call that is out elsewhere."""


@dataclass
class _Entry:
    """A request for a claim, or a result to commit."""

    item: Claim | Result
    endpoint: str = ""
    reply: Claim | Result | BaseException | float | None = None
    """A number is the seconds after which to ask again."""
    handled: bool = False


class Accounts:
    """Stores a run's claims and results, and grants a claim only while the caps have room for it."""

    def __init__(
        self,
        db: Database,
        run_id: str,
        caps: Caps,
        started: float,
        stop: Stop | None = None,
        rates: Mapping[str, float] | None = None,
    ) -> None:
        """Load a run's totals. `started` is when this process took it up, on the monotonic clock."""
        self.db, self.run_id, self.caps = db, run_id, caps
        self.stop, self.rates = stop or Stop(), rates or {}
        with db.transaction():
            self._last_signal = locks.change_signal(db)
            self.total = claims.total(db, run_id)
            """What is spent, plus what open claims have reserved."""
            self._next = claims.next_number(db, run_id)
            state, self._stopped = runs.state(db, run_id), runs.stop_requested(db, run_id)
            self._cache = ResultCache(db, run_id, state.failures_from)
            self._abandoned = {claim.number: claim for claim in claims.unsettled(db, run_id, JOB)}
            self._overruns = Overruns(claims.overruns(db, run_id) if self.total.usd else {})
        self.paid = self.total
        """The total without the calls in flight, which mostly cost far less than they reserve."""
        self.failures_from = state.failures_from
        self._journal, self._in_flight = journal.JournalWriter(db), InFlight(db.locks)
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
        """The time spent running, over all resumes."""
        return self._earlier + (0 if self._since is None else time.monotonic() - self._since)

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.caps.max_minutes is None else self.caps.max_minutes * 60 - self.seconds

    @property
    def halted(self) -> str | None:
        """Why the run has halted. Once it is set, nothing new is claimed."""
        return self.stop.reason or ("stopped" if self._stopped else None)

    @property
    def spend(self) -> Spend:
        return Spend.of(self.total)

    def pause(self) -> None:
        self._earlier, self._since = self.seconds, None

    @contextmanager
    def turn(self, caps: Caps) -> Iterator[None]:
        """Give a run that shares its budget its caps for now, with a clock that runs only meanwhile."""
        self.caps, self._since = caps, time.monotonic()
        try:
            yield
        finally:
            self.pause()

    def check_for_stop(self) -> None:
        self.stop.check()
        with self._writer:
            if (last_signal := locks.change_signal(self.db)) != self._last_signal:
                self._last_signal = last_signal
                with self.db.transaction():
                    self._stopped = self._stopped or runs.stop_requested(self.db, self.run_id)
                    self._cache.catch_up()

    def claim(self, key: str, purpose: str, reserve: Charge, endpoint: str = "") -> Claim | Result | None:
        """Return a durable claim, the result that makes one needless, or after a wait None, to ask again.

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
        """Take over an abandoned job. No cap or stop applies, since it is reserved and may be running."""
        with self._writer:
            claim = next((claim for claim in self._abandoned.values() if claim.key == key), None)
            if claim:
                self._open[claim.number] = self._abandoned.pop(claim.number)
        return claim

    @property
    def in_jobs(self) -> Charge:
        """Return what jobs that are still to be taken up have reserved."""
        return reduce(Charge.plus, (c.charge for c in self._abandoned.values() if c.purpose == JOB), Charge())

    def unsettled(self, number: int) -> Claim | None:
        return self._abandoned.get(number)

    def recall(self, key: str) -> Result | None:
        with self._writer:
            self._cache.follow(self._journal.end())
            return self._cache.find([key]).get(key)

    def commit(self, result: Result) -> None:
        self._submit(_Entry(result))

    def abandon(self, claim: Claim) -> None:
        """Leaves the claim in doubt, charged what it reserved. A late result still settles it."""
        with self._writer:
            if self._open.pop(claim.number, None):
                self._abandoned[claim.number] = claim
                self._in_flight.release(claim.key)

    def cool_off(self, endpoint: str, seconds: float) -> None:
        locks.cool_off(self.db, endpoint, seconds)

    def close(self) -> None:
        """Close the accounts. The run may then have another owner, so late threads must not write."""
        with self._writer:
            self._broken = Halt("interrupted")
            self._journal.close()
            self._in_flight.close()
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
            self._in_flight.close()
            for entry in batch:
                entry.reply = error
        for entry in batch:
            entry.handled = True
        if any(isinstance(entry.item, Result) for entry in batch):
            self._settled.notify_all()

    def _post(self, batch: list[_Entry]) -> None:
        results = [entry.item for entry in batch if isinstance(entry.item, Result)]
        returned = [result.key for result in results if result.number in self._open]
        for result in results:
            claim = self._open.pop(result.number, None) or self._abandoned.pop(result.number)
            self.total = self.total.plus(claim.charge, -1).plus(result.charge)
            self._overruns.note(claim, result)
        if results:
            self.paid = reduce(lambda rest, out: rest.plus(out.charge, -1), self._open.values(), self.total)
        if wanted := [(entry, entry.item) for entry in batch if isinstance(entry.item, Claim)]:
            self._answer(wanted, results)
        granted = [entry.reply for entry in batch if isinstance(entry.reply, Claim)]
        if granted or results:
            try:
                start, end = claims.append(
                    self._journal, self.run_id, granted, results, self.total, self.seconds
                )
            except OSError as error:
                raise AutoctxError(f"Cannot write {self.db.journal}. {explained(error)}") from error
            self._cache.wrote(results, start, end)
            if end.offset > JOURNAL_BYTES:
                journal.clear(self.db)
        for key in returned:  # only now can another run find the result
            self._in_flight.release(key)

    def _answer(self, wanted: list[tuple[_Entry, Claim]], results: list[Result]) -> None:
        """Marks each call before looking for its result, or another run's could arrive in between."""
        paid = [claim.charge.calls > 0 for _, claim in wanted]
        marked = [p and self._in_flight.take(claim.key) for p, (_, claim) in zip(paid, wanted, strict=True)]
        self._cache.follow(self._journal.end())
        self.check_for_stop()
        known = self._cache.find([claim.key for _, claim in wanted])
        known |= {result.key: result for result in results if result.state != "retried"}
        apart = cache(self._spacing)
        for (entry, claim), costs, ours in zip(wanted, paid, marked, strict=True):
            if claim.key in known:
                entry.reply = known[claim.key]
            elif (self.halted or self.seconds_left <= 0) and claim.purpose != IMPORT:
                entry.reply = Halt(self.halted or "max_minutes")
            elif costs and not ours:
                entry.reply = POLL
            else:
                entry.reply = self._grant(claim, entry.endpoint, apart(entry.endpoint))
            if ours and not isinstance(entry.reply, Claim):
                self._in_flight.release(claim.key)

    def _spacing(self, endpoint: str) -> float | None:
        """Return the seconds between calls to the endpoint, or None when they never have to wait."""
        if not endpoint:
            return None
        return spacing(self.rates, endpoint) or (0.0 if locks.is_paced(self.db, endpoint) else None)

    def _grant(self, wanted: Claim, endpoint: str, apart: float | None) -> Claim | Halt | float | None:
        """Check a call against the caps, and reserve its cost.

        Return the claim; a Halt if it would break a cap; the seconds until a rate limit allows it; or None
        if it has to wait for calls in flight, which may cost less than they reserved.
        """
        admitted = self._overruns.admit(wanted, self.caps, self.total, self._open.values())
        if not isinstance(admitted, Claim):
            return admitted
        if apart is not None and (wait := locks.book_call(self.db, endpoint, apart)):
            return wait
        claim = replace(admitted, number=self._next)
        self._next += 1
        self._open[claim.number] = claim
        self.total = self.total.plus(claim.charge)
        return claim
