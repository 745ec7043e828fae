"""Stored sets of cases, which inputs a role has seen, and what `forget` has erased.

Erased bundles and sets of cases keep their digests as names, so that history holds.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from autoctx.core.case import NEAR, Case
from autoctx.core.run import now
from autoctx.store import journal
from autoctx.store.database import Database
from autoctx_runtime.text import digest, mark_of

Erased = Literal["row", "answered", "record", "bundle", "cases"]


def add_erasures(db: Database, kind: Erased, erased: Iterable[tuple[str, str | None]]) -> None:
    """Record erasures, each digest with that of what remains.

    A row is named by its mark and a record by its id, and nothing remains of either. An `answered`
    row held one customer's answer to a question that others may go on asking.
    """
    rows = [{"kind": kind, "digest": name, "remains": left, "created_at": now()} for name, left in erased]
    db.insert("erasures", rows)


def erased(db: Database, kind: Erased) -> dict[str, str | None]:
    return dict(db.query("SELECT digest, remains FROM erasures WHERE kind = ? ORDER BY rowid", kind))


def forgotten(db: Database) -> set[str]:
    """Return the marks of the rows and the ids of the records that may not come back."""
    return {*erased(db, "row"), *erased(db, "record")}


def forgotten_rows(db: Database) -> set[str]:
    """Return the marks of the inputs that may not be rows again."""
    return {*erased(db, "row"), *erased(db, "answered")}


def lift_erasures(db: Database, kind: Erased, digest: str) -> bool:
    """Lift the erasures of content that is stored again, and return whether there were any."""
    if not db.value("SELECT count(*) FROM erasures WHERE kind = ? AND digest = ?", kind, digest):
        return False
    db.query("DELETE FROM erasures WHERE kind = ? AND digest = ?", kind, digest)
    return True


def digest_of(cases: Sequence[Case]) -> str:
    return digest([(case.input, case.expected, case.group, case.must_pass) for case in cases])


def save(db: Database, cases: Sequence[Case]) -> str:
    case_set = digest_of(cases)
    with db.transaction():
        if lift_erasures(db, "cases", case_set):
            db.query("DELETE FROM cases WHERE case_set = ?", case_set)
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


def load(db: Database, case_set: str, *, erased: bool = False) -> list[Case]:
    """Load cases. With `erased`, a forgotten row has a stand-in, with its unit and none of its text."""
    sql = "SELECT input, expected, group_key, must_pass FROM cases WHERE case_set = ? AND (? OR NOT erased)"
    return [Case(*row) for row in db.query(f"{sql} ORDER BY position", case_set, erased)]


def every(db: Database) -> list[Case]:
    sql = "SELECT DISTINCT input, expected, group_key FROM cases WHERE NOT erased ORDER BY ALL"
    return [Case(*row) for row in db.query(sql)]


def erase(db: Database, marks: Collection[str]) -> list[str]:
    """Erase rows, and return the sets that held any of them."""
    rows = db.query(
        "SELECT rowid, case_set, input, group_key FROM cases WHERE mark IN (SELECT unnest(?::VARCHAR[]))",
        list(marks),
    )
    found = [Case(text, group=group) for _, _, text, group in rows]
    db.query(
        "UPDATE cases SET input = new.input, mark = new.mark, group_key = new.unit, expected = NULL, "
        "erased = true FROM (SELECT unnest(?::BIGINT[]) AS place, unnest(?::VARCHAR[]) AS input, "
        "unnest(?::VARCHAR[]) AS mark, unnest(?::VARCHAR[]) AS unit) new WHERE cases.rowid = new.place",
        [row[0] for row in rows],
        [case.mark for case in found],
        [mark_of(case.mark) for case in found],
        [NEAR + case.unit for case in found],
    )
    changed = sorted({row[1] for row in rows})
    add_erasures(db, "cases", [(name, digest_of(load(db, name, erased=True))) for name in changed])
    return changed


def of_scenario(db: Database, name: str) -> list[Case]:
    """Return every row that a run of it has read, today's or not."""
    rows = db.query(
        "SELECT DISTINCT input, expected, group_key FROM cases WHERE NOT erased AND case_set IN ("
        "SELECT unnest([config ->> '$.definition.learn', config ->> '$.definition.sealed']) "
        "FROM runs WHERE scenario = ?) ORDER BY ALL",
        name,
    )
    return [Case(*row) for row in rows]


def relabelled(db: Database, case_set: str, name: str) -> bool:
    """Return whether any of these cases has another answer in the rows that the scenario last read."""
    today = "FROM cases WHERE case_set IN (SELECT unnest([learn, sealed]) FROM scenarios WHERE name = $2)"
    changed = f"SELECT mark, expected FROM cases WHERE case_set = $1 EXCEPT SELECT mark, expected {today}"
    return bool(
        db.value(f"SELECT count(*) FROM ({changed}) WHERE mark IN (SELECT mark {today})", case_set, name)
    )


def size(db: Database, case_set: str) -> int:
    return int(db.value("SELECT count(*) FROM cases WHERE case_set = ? AND NOT erased", case_set))


def all_sets(db: Database) -> list[str]:
    return [case_set for (case_set,) in db.query("SELECT DISTINCT case_set FROM cases")]


def mark_seen(db: Database, marks: Iterable[str]) -> None:
    if listed := list(marks):
        journal.append(db, {"seen": listed})


def seen(db: Database) -> set[str]:
    return _marks(db, "SELECT mark FROM seen")


def sealed_marks(db: Database) -> set[str]:
    """Return the marks of every scenario's sealed cases."""
    sql = (
        "SELECT mark FROM cases WHERE case_set IN (SELECT sealed FROM scenarios) EXCEPT SELECT mark FROM seen"
    )
    return _marks(db, sql)


def sealed_units(db: Database, apart_from: str = "") -> set[str]:
    """Return the units of every scenario's sealed cases, or of every other's."""
    sets = "SELECT sealed FROM scenarios WHERE name <> ?"
    rows = db.query(f"SELECT DISTINCT mark, group_key FROM cases WHERE case_set IN ({sets})", apart_from)
    return {Case("", group=group).unit if group else mark for mark, group in rows}


def learn_marks(db: Database, name: str) -> set[str]:
    sql = "SELECT mark FROM cases WHERE case_set IN (SELECT learn FROM scenarios WHERE name = ?)"
    return {mark for (mark,) in db.query(sql, name)}


def _marks(db: Database, sql: str) -> set[str]:
    with db.transaction():
        journal.fold(db)
        return {mark for (mark,) in db.query(sql)}
