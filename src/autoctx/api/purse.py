"""One cap over all that a server starts. Each piece of work is given a share beforehand, as its own cap."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from autoctx.api import errands as running
from autoctx.api import held, queueing
from autoctx.core.errors import InputError
from autoctx.core.spend import Caps, Charge
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace
from autoctx.launch.configuration import new_run_id
from autoctx.launch.ownership import meter
from autoctx.store import claims, errands, jobs, runs
from autoctx.store.database import Database
from autoctx.store.errands import Kind, Ledgers

Share = dict[str, float]
Asked = Mapping[str, float | None]
DEFAULT = Caps(max_usd=5.0)


def _spent(db: Database, ledgers: Ledgers) -> Charge:
    total = Charge()
    for run_id, before in ledgers.items():
        total = total.plus(claims.total(db, run_id)).plus(before, -1)
    return total


@dataclass(eq=False)
class _Hold:
    share: Share
    ended: Callable[[Database], Charge | None] | None = None
    """What it came to, once nothing more can be spent under it."""


class Purse:
    def __init__(self, caps: Caps) -> None:
        self.caps: Share = caps.limits
        self._settled, self._holds, self._lock = Charge(), list[_Hold](), threading.RLock()

    def left(self, place: Workspace) -> Share:
        """What is neither spent nor promised to work that is still going on."""
        with self._lock:
            db = held.database(place)
            for hold in list(self._holds):
                if hold.ended and (charge := hold.ended(db)) is not None:
                    self._settled = self._settled.plus(charge)
                    self._holds.remove(hold)
            taken = {c: self._settled.by_cap[c] + sum(h.share[c] for h in self._holds) for c in self.caps}
            return {cap: max(0, round(limit - taken[cap], 10)) for cap, limit in self.caps.items()}

    @contextmanager
    def _holding(self, place: Workspace, asked: Asked) -> Iterator[_Hold]:
        """Unasked, a share is half of what is left, so that other work can go on beside it."""
        with self._lock:
            share = {cap: amount for cap, amount in asked.items() if amount is not None}
            for cap, left in self.left(place).items():
                share.setdefault(cap, left / 2 if cap == "max_usd" else max(1, math.ceil(left / 2)))
                if share[cap] > left:
                    raise InputError(
                        f"This server was started with {flag(cap)} {self.caps[cap]:g}, and "
                        f"{left:g} is free. Ask for less, wait for a job to end, or have a person raise it."
                    )
            self._holds.append(hold := _Hold(share))
        try:
            yield hold
        finally:
            hold.ended = hold.ended or (lambda db: Charge())  # it never began

    @contextmanager
    def spending(self, place: Workspace) -> Iterator[dict[str, Any]]:
        """For work that is done while the caller waits. It yields that work's caps."""
        ledgers: Ledgers = {}
        with self._holding(place, {}) as hold:
            token = meter.set(lambda db, run_id: ledgers.update({run_id: Charge()}))
            try:
                yield hold.share
            finally:
                meter.reset(token)
                hold.ended = lambda db: _spent(db, ledgers)

    def start(
        self, place: Workspace, kind: Kind, subject: str, arguments: Mapping[str, Any], asked: Asked
    ) -> str:
        with self._holding(place, asked) as hold:
            caps = _beyond(place, subject, hold.share, asked) if kind == "resume" else hold.share
            job_id = running.start(place, kind, subject, {**arguments, **caps})
            hold.ended = lambda db: _errand_cost(db, job_id)
        return job_id

    def queue(self, place: Workspace, scenario: str, priority: int, options: Mapping[str, Any]) -> str:
        with self._holding(place, {}) as hold:
            run_id = new_run_id("task")
            queueing.add(place, scenario, priority, {**options, **hold.share, "run_id": run_id})
            hold.ended = lambda db: _queued_cost(db, run_id)
        return run_id


def _beyond(place: Workspace, run_id: str, share: Share, asked: Asked) -> Share:
    """A run's caps count from its start. One of its own that is tighter stays, unless more is asked for."""
    db, caps = held.database(place), dict[str, float]()
    spent, own = claims.total(db, run_id), runs.config(db, run_id).caps
    for cap, amount in share.items():
        limit, before = round(spent.by_cap[cap] + amount, 10), getattr(own, cap)
        caps[cap] = limit if asked.get(cap) is not None or before is None else min(limit, before)
    return caps


def _errand_cost(db: Database, job_id: str) -> Charge | None:
    with db.transaction():
        errand = errands.find(db, job_id)
        if errand is None or errands.is_live(db, errand):
            return None
        resumable = errand.kind == "campaign" and errand.result is None and errand.error is None
        return None if resumable else _spent(db, errand.ledgers)  # `up` goes on with a night that was cut off


def _queued_cost(db: Database, run_id: str) -> Charge | None:
    with db.transaction():
        if not runs.exists(db, run_id):
            job = jobs.find(db, run_id)
            return None if job and not job.error else Charge()
        run = runs.get(db, run_id)
        return None if run.status == "running" or run.cut_off else claims.total(db, run_id)
