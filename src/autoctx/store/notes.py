"""Stored notes, and what came of each in each scenario."""

from collections.abc import Mapping, Sequence

from autoctx.core.bundle import Component
from autoctx.core.codec import decode, encode
from autoctx.core.memory import Note
from autoctx.core.run import now
from autoctx.store.database import Database


def add(db: Database, scenario: str, given: Sequence[Note]) -> None:
    """A note that is given again gets another round."""
    with db.transaction():
        sql = "DELETE FROM offers WHERE (scenario = ? OR ?) AND id IN (SELECT unnest(?::VARCHAR[]))"
        for wide in (False, True):
            ids = [n.entry.id for n in given if n.stands and (n.entry.scope != "task") == wide]
            db.query(sql, scenario, wide, ids)
        rows = [{"id": n.entry.id, "scope": n.entry.scope, "note": encode(n)} for n in given]
        db.insert("notes", [{"scenario": scenario} | row for row in rows])


def reaching(db: Database, scenario: str) -> list[Note]:
    """The scenario's own and those of wider scope, each as it was last given."""
    rows = db.query(
        "SELECT id, note FROM notes WHERE scenario = ? OR scope <> 'task' ORDER BY rowid", scenario
    )
    latest: dict[str, str] = dict(rows)
    return [decode(Note, note) for note in latest.values()]


def outcomes(db: Database, scenario: str) -> dict[str, str]:
    return dict(db.query("SELECT id, outcome FROM offers WHERE scenario = ? ORDER BY rowid", scenario))


def waiting(db: Database, scenario: str, source: str) -> list[Note]:
    """Those that have had no round here."""
    with db.transaction():
        tried = outcomes(db, scenario)
        found = reaching(db, scenario)
    return [note for note in found if note.stands and note.source == source and note.entry.id not in tried]


def mark_offered(db: Database, scenario: str, results: Mapping[str, str]) -> None:
    rows = [{"id": note, "outcome": outcome, "created_at": now()} for note, outcome in results.items()]
    db.insert("offers", [{"scenario": scenario} | row for row in rows])


def withdrawn(db: Database, scenario: str) -> list[Component]:
    return [note.entry for note in reaching(db, scenario) if note.withdrawn]
