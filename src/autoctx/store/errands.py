"""Long work that a server has handed to a process of its own."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from autoctx.core.run import now
from autoctx.core.spend import Charge
from autoctx.core.text import storable
from autoctx.store import flock
from autoctx.store.database import Database

Kind = Literal["run", "resume", "solve", "revise", "train", "kernel", "campaign", "evaluate", "reflect"]
Ledgers = dict[str, Charge]
"""Each run that was spent through, and what it had spent before."""


@dataclass(frozen=True)
class Errand:
    id: str
    kind: Kind
    subject: str
    arguments: dict[str, Any]
    created_at: str = field(default_factory=now)
    ledgers: Ledgers = field(default_factory=dict)
    stop_requested: bool = False
    result: dict[str, Any] | None = None
    error: str | None = None


def add(db: Database, errand: Errand) -> None:
    row = asdict(errand) | {"arguments": storable(json.dumps(errand.arguments)), "ledgers": "{}"}
    db.insert("errands", [row])


def update(db: Database, errand_id: str, **changes: object) -> None:
    for name in changes.keys() & {"ledgers", "result"}:
        changes[name] = json.dumps(changes[name], default=asdict, allow_nan=False)
    db.update("errands", "id", errand_id, changes)


def _select(db: Database, where: str, *parameters: object) -> list[Errand]:
    columns = "id, kind, subject, arguments, created_at, ledgers, stop_requested, result, error"
    found = []
    for row in db.query(f"SELECT {columns} FROM errands WHERE {where} ORDER BY rowid", *parameters):
        errand_id, kind, subject, arguments, created_at, ledgers, stop_requested, result, error = row
        before = {run_id: Charge(**spent) for run_id, spent in json.loads(ledgers).items()}
        ending = stop_requested, result and json.loads(result), error
        found.append(Errand(errand_id, kind, subject, json.loads(arguments), created_at, before, *ending))
    return found


def find(db: Database, errand_id: str) -> Errand | None:
    return next(iter(_select(db, "id = ?", errand_id)), None)


def of_kind(db: Database, kind: Kind, subject: str | None = None) -> list[Errand]:
    return _select(db, "kind = $1 AND ($2 IS NULL OR subject = $2)", kind, subject)


def lock_file(db: Database, errand_id: str) -> Path:
    """It takes the process's stderr too, for when that dies without a word to the store."""
    return db.locks / f"errand-{errand_id}"


def last_words(db: Database, errand: Errand) -> str | None:
    lines = lock_file(db, errand.id).read_text(encoding="utf-8", errors="replace").splitlines()
    return lines[-1] if lines else None


def is_live(db: Database, errand: Errand) -> bool:
    """Ask within the transaction that read it, or it may have ended in between."""
    return errand.result is None and errand.error is None and flock.is_held(lock_file(db, errand.id))


def live(db: Database) -> list[Errand]:
    with db.transaction():
        return [e for e in _select(db, "result IS NULL AND error IS NULL") if is_live(db, e)]
