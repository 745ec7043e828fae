"""Requests for paid sandboxes. Each step is stored before the next, so a restart knows where one stands."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from autoctx.store.database import Database


@dataclass(frozen=True)
class Request:
    label: str
    run_id: str
    claim: int
    executor: str
    created_at: str
    sandbox: str | None = None
    readings: str | None = None
    """Of its GPUs. Set once the sandbox has been checked, and before any work is sent to it."""
    result: str | None = None
    fault: str | None = None
    usd: float | None = None
    """Set once the sandbox is deleted."""

    @property
    def state(self) -> str:
        if self.usd is not None:
            return "deleted" if self.sandbox else "never made"
        if self.result or self.fault:
            return "to be deleted"
        return "dispatched" if self.readings else "created" if self.sandbox else "in doubt"


def _select(db: Database, where: str, *parameters: object) -> list[Request]:
    columns = ", ".join(field.name for field in fields(Request))
    rows = db.query(f"SELECT {columns} FROM rentals WHERE {where} ORDER BY created_at", *parameters)
    return [Request(*row) for row in rows]


def every(db: Database) -> list[Request]:
    return _select(db, "true")


def unresolved(db: Database) -> list[Request]:
    return _select(db, "usd IS NULL")


def of_claim(db: Database, run_id: str, claim: int) -> Request | None:
    return next(iter(_select(db, "run_id = ? AND claim = ?", run_id, claim)), None)


def add(db: Database, request: Request) -> None:
    db.insert("rentals", [asdict(request)])


def note(db: Database, request: Request, **changes: Any) -> Request:
    db.update("rentals", "label", request.label, changes)
    return replace(request, **changes)
