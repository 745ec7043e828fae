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


def of_scenario(db: Database, scenario: str, day: str = "") -> list[Record]:
    """Oldest first."""
    sql = f"SELECT {_COLUMNS} FROM records WHERE scenario = ? AND starts_with(finished_at, ?) "
    return [Record(*row) for row in db.query(sql + "ORDER BY finished_at, rowid", scenario, day)]


def days(db: Database, scenario: str) -> list[str]:
    sql = "SELECT DISTINCT left(finished_at, 10) FROM records WHERE scenario = ? ORDER BY 1"
    return [day for (day,) in db.query(sql, scenario)]


def mark_reflected(db: Database, scenario: str, ids: Sequence[str]) -> None:
    sql = "UPDATE records SET reflected = true WHERE scenario = ? AND id IN (SELECT unnest(?::VARCHAR[]))"
    db.query(sql, scenario, list(ids))


def scenario_names(db: Database) -> list[str]:
    """Those with records or notes, which need not have been run."""
    sql = "SELECT scenario FROM records UNION SELECT scenario FROM notes WHERE scenario <> '' ORDER BY 1"
    return [name for (name,) in db.query(sql)]
