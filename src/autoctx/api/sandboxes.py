"""Paid sandboxes: how each request stands, and settling one that stays in doubt."""

import json
import time
from contextlib import closing
from dataclasses import dataclass

from autoctx.core.errors import InputError
from autoctx.core.spend import Caps, Charge
from autoctx.core.workspace import Workspace
from autoctx.store import rentals
from autoctx.store.claims import Result
from autoctx.store.database import Database
from autoctx.store.rentals import Request


@dataclass(frozen=True)
class Standing:
    label: str
    run_id: str
    state: str
    sandbox: str | None
    usd: float | None
    fault: str | None
    telemetry: list[dict[str, str]]
    created_at: str


def _standing(r: Request) -> Standing:
    readings = json.loads(r.readings or "[]")
    return Standing(r.label, r.run_id, r.state, r.sandbox, r.usd, r.fault, readings, r.created_at)


def listing(db: Database) -> list[Standing]:
    return [_standing(request) for request in rentals.every(db)]


def settle(workspace: Workspace, db: Database, label: str, usd: float | None) -> Standing:
    """Deletes the request's sandbox, if there is one, and charges its run what that cost."""
    from autoctx.launch.options import Limits, checked
    from autoctx.launch.ownership import owning
    from autoctx.ledger import renting
    from autoctx.ledger.books import Books

    def find() -> Request:
        if request := next((one for one in rentals.unresolved(db) if one.label == label), None):
            return request
        raise InputError(f"No request {label!r} is open. `autoctx sandboxes list` shows them.")

    try:
        checked(Limits, {"max_usd": usd})
    except InputError:
        raise InputError("--usd must be an amount in dollars, 0 or more.") from None
    with owning(db, find().run_id):
        closed = renting.settle(db, workspace.settings, find(), usd)
        if closed is None:
            raise InputError(
                "Prime shows no sandbox for it, or cannot be reached. Look for the label in Prime's console, "
                "and give what it cost with --usd: 0 if nothing was made."
            )
        with closing(Books(db, closed.run_id, Caps(), time.monotonic())) as books:
            claim = books.unsettled(closed.claim)
            if claim and not closed.result:  # a result waits for the run to be resumed
                cost = Charge(usd=closed.usd or 0.0)
                books.commit(Result(claim.number, claim.key, "retried", closed.fault or "", cost))
    return _standing(closed)
