"""A write-ahead log for the rows that each call adds.

A DuckDB commit takes milliseconds of CPU and locks out every other process. So claims and results are made
durable here, a line at a time, and whoever next reads their tables folds them in. The database records how
far it has folded in the same transaction, so a kill at any point neither loses nor repeats a row.
"""

import json
import logging
import os
import uuid
import zlib
from contextlib import ExitStack, closing, suppress
from dataclasses import fields
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from autoctx.core.model import Charge
from autoctx.core.run import now
from autoctx.store import database, locks
from autoctx.store.database import Database, Row

Entry = dict[str, Any]
"""`claims` and `results` hold rows, `seen` marks, and `run` the new totals of a run."""
NAME_BYTES = 32
SEAL = b"~\n"
"""Goes before each line. It spoils the checksum of one that a killed writer left unfinished."""


class Place(NamedTuple):
    journal: str = ""
    offset: int = 0


def _sync(path: Path) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)


class JournalWriter:
    """Appends for one thread at a time. It keeps its files open, since under load each system call
    costs a wait for the interpreter's lock, and all of a run's calls wait behind it."""

    def __init__(self, db: Database) -> None:
        self._path, self._name = db.journal, ""
        self._lock = (db.locks / "journal").open("ab", buffering=0)
        self._file: FileIO | None = None

    def append(self, entry: Entry, *, sync: bool = True) -> tuple[Place, Place]:
        """Gives where the entry starts and ends. Unsynced, it outlasts a kill but not a power cut."""
        body = json.dumps(entry).encode()
        line = b"%s%08x%s\n" % (SEAL, zlib.crc32(body), body)
        with database.locked(self._lock):
            start = self.end() or self._open()
            self._write(line)
        assert self._file
        if sync:
            os.fsync(self._file)
        return start, Place(self._name, start.offset + len(line))

    def end(self) -> Place | None:
        """Return where the journal ends, or None while none is open or it has been removed."""
        status = self._file and os.fstat(self._file.fileno())
        return Place(self._name, status.st_size) if status and status.st_nlink else None

    def close(self) -> None:
        self._lock.close()
        if self._file:
            self._file.close()

    def _open(self) -> Place:
        if self._file:
            self._file.close()
        self._file = file = self._path.open("a+b", buffering=0)
        if file.tell() < NAME_BYTES:
            file.truncate(0)
            self._write(uuid.uuid4().hex.encode())
            _sync(self._path.parent)
        self._name = os.pread(file.fileno(), NAME_BYTES, 0).hex()
        return Place(self._name, file.seek(0, os.SEEK_END))

    def _write(self, data: bytes) -> None:
        assert self._file
        while data:  # a disk that fills takes part of it, and gives its error for the rest
            data = data[self._file.write(data) :]


def append(db: Database, entry: Entry) -> None:
    with closing(JournalWriter(db)) as writer:
        writer.append(entry)


def _lines(db: Database, after: Place) -> tuple[list[bytes], Place, bool]:
    """Return the finished lines, where they end, and whether they start at the top."""
    try:
        with db.journal.open("rb", buffering=0) as file:
            name = file.read(NAME_BYTES).hex()
            known = name == after.journal and after.offset <= os.fstat(file.fileno()).st_size
            start = file.seek(after.offset if known else NAME_BYTES)
            whole = file.readall().rpartition(b"\n")
    except FileNotFoundError:
        return [], after, False
    # A line that ends in a seal was never finished, so nothing relied on it.
    lines = [line for line in whole[0].split(b"\n") if line and not line.endswith(SEAL[:1])]
    return lines, Place(name, start + len(whole[0]) + len(whole[1])), not known


def _sound(lines: list[bytes]) -> list[Entry]:
    return [json.loads(line[8:]) for line in lines if line[:8] == b"%08x" % zlib.crc32(line[8:])]


def read(db: Database, after: Place) -> tuple[list[Entry], Place]:
    lines, end, _ = _lines(db, after)
    return _sound(lines), end


def fold(db: Database) -> Place:
    """Copy the journal into the database, and return how far. Only `clear` relies on that being committed."""
    with db.transaction():
        before = Place(*db.query("SELECT name, folded FROM journal")[0])
        lines, end, from_top = _lines(db, before)
        if lines or (end.journal == before.journal and end != before):
            with suppress(FileNotFoundError):  # or a power cut could leave the file shorter than `end`
                _sync(db.journal)
            with db.incidental("claims", "results", "seen", "runs", "journal"):
                _enter(db, lines, from_top)
                db.query("UPDATE journal SET name = ?, folded = ?", *end)
        return end


def _enter(db: Database, lines: list[bytes], from_top: bool) -> None:
    entries = _sound(lines)
    damaged = len(entries) < len(lines)
    for table in ("claims", "results"):
        rows = [row for entry in entries for row in entry.get(table, ())]
        if from_top and rows and (held := _held(db, table, rows)):  # it was cut short, or its name spoilt
            rows, damaged = [row for row in rows if (row["run_id"], row["number"]) not in held], True
        db.insert(table, rows)
    if marks := [mark for entry in entries for mark in entry.get("seen", ())]:
        db.query("INSERT INTO seen SELECT unnest(?::VARCHAR[]) EXCEPT SELECT mark FROM seen", marks)
    for run_id, totals in {e["run"]["run_id"]: e["run"] for e in entries if "run" in e}.items():
        db.update("runs", "run_id", run_id, totals | {"updated_at": now()})
    if damaged:
        _mend(db)


def _held(db: Database, table: str, rows: list[dict[str, Any]]) -> set[Row]:
    first = {row["run_id"]: row["number"] for row in sorted(rows, key=lambda row: -row["number"])}
    sql = f"SELECT run_id, number FROM {table} WHERE run_id = ? AND number >= ?"
    held = {found for start in first.items() for found in db.query(sql, *start)}
    return held & {(row["run_id"], row["number"]) for row in rows}


def _mend(db: Database) -> None:
    """Mend a journal with lost lines.

    A result stands for its lost claim, and a claim whose result was lost is in doubt like any other.
    """
    db.query(
        "INSERT INTO claims BY NAME SELECT * EXCLUDE (state, value), 'recovered' AS purpose "
        "FROM results ANTI JOIN claims USING (run_id, number)"
    )
    names = [field.name for field in fields(Charge)]
    sums = ", ".join(f"sum(coalesce(r.{name}, c.{name})) AS {name}" for name in names)
    db.query(
        f"UPDATE runs SET {', '.join(f'{name} = summed.{name}' for name in names)} FROM (SELECT run_id, "
        f"{sums} FROM claims c LEFT JOIN results r USING (run_id, number) GROUP BY run_id) summed "
        "WHERE summed.run_id = runs.run_id"
    )
    logging.getLogger(__name__).warning(
        "Warning: %s is damaged. Its sound entries are kept, and a call whose result was lost is made again.",
        db.journal,
    )


def clear(db: Database) -> None:
    """Folds the journal and removes it. Not for use inside a transaction, which might yet be undone."""
    with ExitStack() as stack:
        with db.transaction():  # first, since nobody may wait for it while holding the journal's lock
            fold(db)
            stack.enter_context(database.held(db.locks / "journal"))
            end = fold(db)  # only what came meanwhile, so that writers wait but a moment
            db.query("UPDATE journal SET name = ?, folded = ?", *end)  # a failed commit is now an error
        if db.journal.exists():
            locks.signal_change(db)
            db.journal.unlink()
