"""Stored records of real work."""

from collections.abc import Sequence
from dataclasses import asdict, fields

from autoctx.core.memory import Record
from autoctx.store.database import Database

_COLUMNS = ", ".join(field.name for field in fields(Record))


def add(db: Database, scenario: str, given: Sequence[Record]) -> list[Record]:
    """Returns those that were not yet stored."""
    with db.transaction():
        sql = "SELECT id FROM records WHERE scenario = ? AND id IN (SELECT unnest(?::VARCHAR[]))"
        known = {found for (found,) in db.query(sql, scenario, [record.id for record in given])}
        new = list({record.id: record for record in given if record.id not in known}.values())
        db.insert("records", [{"scenario": scenario} | asdict(record) for record in new])
    return new


def _select(db: Database, scenario: str, where: str, *parameters: object) -> list[Record]:
    """Oldest first."""
    sql = f"SELECT {_COLUMNS} FROM records WHERE scenario = ? AND {where} ORDER BY finished_at, rowid"
    return [Record(*row) for row in db.query(sql, scenario, *parameters)]


def standing(db: Database, scenario: str) -> list[Record]:
    return _select(db, scenario, "NOT withdrawn")


def of_day(db: Database, scenario: str, day: str) -> list[Record]:
    return _select(db, scenario, "starts_with(finished_at, ?)", day)


def with_ids(db: Database, scenario: str, ids: Sequence[str]) -> list[Record]:
    return _select(db, scenario, "id IN (SELECT unnest(?::VARCHAR[]))", list(ids))


def regressions(db: Database, scenario: str) -> list[Record]:
    """The latest record of each input, newest first."""
    found = _select(db, scenario, "regression AND NOT withdrawn")
    return list({record.mark: record for record in found}.values())[::-1]


def days(db: Database, scenario: str) -> list[str]:
    sql = "SELECT DISTINCT left(finished_at, 10) FROM records WHERE scenario = ? ORDER BY 1"
    return [day for (day,) in db.query(sql, scenario)]


def set_regressions(db: Database, scenario: str, ids: Sequence[str]) -> None:
    sql = "UPDATE records SET regression = id IN (SELECT unnest(?::VARCHAR[])) WHERE scenario = ?"
    db.query(sql, list(ids), scenario)


def withdraw(db: Database, scenario: str, record_id: str) -> None:
    db.query("UPDATE records SET withdrawn = true WHERE scenario = ? AND id = ?", scenario, record_id)
