"""One claim, at most one sandbox. Whatever is cut off goes on from its stored step."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import TypeVar

from autoctx.core.codec import decode, encode
from autoctx.core.errors import Halt
from autoctx.core.run import Executor, Rental, now
from autoctx.core.settings import Settings
from autoctx.executors.hosts import Job, Unreached
from autoctx.executors.prime import Prime, Unusable
from autoctx.store import jobs
from autoctx.store.database import Database
from autoctx.store.jobs import SandboxRequest

T = TypeVar("T")
OUT_OF_TIME = "it was ended at --max-minutes"


def rent(
    db: Database, settings: Settings, executor: Executor, claim: tuple[str, int], job: Job, seconds: float
) -> SandboxRequest:
    """Run a job in a sandbox, and return the closed request with its cost. Or raise Unreached."""
    end, request = time.monotonic() + seconds, jobs.rental_of_claim(db, *claim)
    if request and request.usd is not None:
        return request
    fresh = request is None
    request = request or SandboxRequest(f"autoctx-{uuid.uuid4().hex[:16]}", *claim, encode(executor), now())
    with closing(Prime(settings, decode(Executor, request.executor), request.label)) as prime:
        try:
            if fresh:
                jobs.add_rental(db, request)
                request = jobs.update_rental(db, request, sandbox=prime.create(job.offline))
            request = (
                request if request.sandbox else jobs.update_rental(db, request, sandbox=_reconcile(prime))
            )
            prime.sandbox = request.sandbox or ""
            if not (request.readings or request.fault):
                readings = _insist(prime, lambda: prime.arrival(job.offline, end - time.monotonic()))
                if readings is None:
                    raise Halt("max_minutes")
                request = jobs.update_rental(db, request, readings=json.dumps(readings))
            if not (request.result or request.fault):
                done = prime.run(request.label, job, end - time.monotonic())
                request = jobs.update_rental(db, request, result=encode(done))
        except (Unusable, Halt) as error:
            request = jobs.update_rental(
                db, request, fault=OUT_OF_TIME if isinstance(error, Halt) else str(error)
            )
        return _close(db, prime, request)


def _insist(prime: Prime, work: Callable[[], T]) -> T:
    give_up = time.monotonic() + prime.patience
    while True:
        try:
            return work()
        except ConnectionError as error:
            if time.monotonic() >= give_up:
                raise Unreached(
                    f"The request {prime.label} is in doubt: {str(error).rstrip('.')}. It is never sent "
                    "again. If it stays so, look in Prime's console, and run "
                    f"`autoctx sandboxes settle {prime.label}`."
                ) from error
            time.sleep(min(2.0, prime.patience))


def _reconcile(prime: Prime) -> str:
    def look() -> str:
        found = prime.find()
        if not found:
            raise ConnectionError("no reply to it arrived, and Prime lists no sandbox with that label")
        for extra in found[1:]:
            prime.delete(extra)
        return found[0]

    return _insist(prime, look)


def _close(db: Database, prime: Prime, request: SandboxRequest) -> SandboxRequest:
    if not (sandbox := request.sandbox):
        return jobs.update_rental(db, request, usd=0.0)
    ended = _insist(prime, lambda: prime.delete(sandbox))
    return jobs.update_rental(db, request, usd=cost(prime.rental, request, ended))


def cost(rental: Rental, request: SandboxRequest, ended: datetime | None) -> float:
    """Price a sandbox from the asking to the end, at the pool's rate. Prime's API gives no bill."""
    end = ended.replace(tzinfo=ended.tzinfo or UTC) if ended else datetime.now(UTC)
    hours = (end - datetime.fromisoformat(request.created_at)).total_seconds() / 3600
    return round(min(max(hours, 0) * rental.usd_per_hour, rental.most_usd), 6)


def settle(
    db: Database, settings: Settings, request: SandboxRequest, usd: float | None
) -> SandboxRequest | None:
    """Deletes whatever the request made. None when only a person can say what it cost, and has not."""
    executor, known = decode(Executor, request.executor), None
    with closing(Prime(settings, executor, request.label)) as prime, suppress(ConnectionError):
        for sandbox in dict.fromkeys(filter(None, [request.sandbox, *prime.find()])):
            request = jobs.update_rental(db, request, sandbox=request.sandbox or sandbox)
            known = (known or 0) + cost(prime.rental, request, prime.delete(sandbox))
    if (charged := known if usd is None else usd) is None:
        return None
    return jobs.update_rental(
        db, request, usd=charged, fault=None if request.result else "a person settled it"
    )
