"""Stored packages and artifacts from outside."""

from dataclasses import asdict, dataclass, field

from autoctx.core.run import now
from autoctx.store.database import Database

PACKAGE = "package"


@dataclass(frozen=True)
class Stored:
    id: str
    scenario: str
    kind: str
    content: str
    draft: str | None = None
    created_at: str = field(default_factory=now)


def add(db: Database, stored: Stored) -> None:
    with db.transaction():
        db.query("DELETE FROM artifacts WHERE id = ? AND scenario = ?", stored.id, stored.scenario)
        db.insert("artifacts", [asdict(stored)])


def _select(db: Database, where: str, *parameters: object) -> list[Stored]:
    sql = f"SELECT id, scenario, kind, content, draft, created_at FROM artifacts WHERE {where} ORDER BY rowid"
    return [Stored(*row) for row in db.query(sql, *parameters)]


def packages(db: Database, scenario: str) -> list[Stored]:
    return _select(db, "kind = ? AND scenario = ?", PACKAGE, scenario)


def published(db: Database, scenario: str | None = None) -> list[Stored]:
    return _select(db, "kind <> $1 AND ($2 IS NULL OR scenario = $2)", PACKAGE, scenario)
