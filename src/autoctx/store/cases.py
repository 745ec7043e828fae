"""Stored sets of cases, and which inputs a role has seen."""

from collections.abc import Iterable, Sequence

from autoctx.core.case import Case
from autoctx.core.hashing import digest
from autoctx.store import journal
from autoctx.store.database import Database


def digest_of(cases: Sequence[Case]) -> str:
    return digest([(case.input, case.expected, case.group, case.must_pass) for case in cases])


def save(db: Database, cases: Sequence[Case]) -> str:
    case_set = digest_of(cases)
    with db.transaction():
        if not size(db, case_set):
            rows = [
                {
                    "case_set": case_set,
                    "position": position,
                    "mark": case.mark,
                    "input": case.input,
                    "expected": case.expected,
                    "group_key": case.group,
                    "must_pass": case.must_pass,
                }
                for position, case in enumerate(cases)
            ]
            db.insert("cases", rows)
    return case_set


def load(db: Database, case_set: str) -> list[Case]:
    sql = "SELECT input, expected, group_key, must_pass FROM cases WHERE case_set = ? ORDER BY position"
    return [Case(*row) for row in db.query(sql, case_set)]


def size(db: Database, case_set: str) -> int:
    return int(db.value("SELECT count(*) FROM cases WHERE case_set = ?", case_set))


def all_sets(db: Database) -> list[str]:
    return [case_set for (case_set,) in db.query("SELECT DISTINCT case_set FROM cases")]


def mark_seen(db: Database, marks: Iterable[str]) -> None:
    if listed := list(marks):
        journal.append(db, {"seen": listed})


def seen(db: Database) -> set[str]:
    return _marks(db, "SELECT mark FROM seen")


def sealed_marks(db: Database) -> set[str]:
    """Of every scenario."""
    sql = (
        "SELECT mark FROM cases WHERE case_set IN (SELECT sealed FROM scenarios) EXCEPT SELECT mark FROM seen"
    )
    return _marks(db, sql)


def _marks(db: Database, sql: str) -> set[str]:
    with db.transaction():
        journal.fold(db)
        return {mark for (mark,) in db.query(sql)}
