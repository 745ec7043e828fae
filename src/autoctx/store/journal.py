"""A write-ahead log for the rows that each call adds.

A DuckDB commit takes milliseconds of CPU and locks out every other process. So claims and results are made
durable here, a line at a time, and whoever next reads their tables folds them in. The database records how
far it has folded in the same transaction, so a kill at any point neither loses nor repeats a row.
"""

import json
import os
import uuid
import zlib
from contextlib import ExitStack, closing, suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from autoctx.core.run import now
from autoctx.store import flock, locks
from autoctx.store.database import Database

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


class Pen:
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
        with flock.locked(self._lock):
            start = self.end() or self._open()
            self._write(line)
        assert self._file
        if sync:
            os.fsync(self._file)
        return start, Place(self._name, start.offset + len(line))

    def end(self) -> Place | None:
        """None while this has no journal open, or one that has been removed."""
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
        if self._file.write(data) < len(data):
            raise OSError("the disk took only part of an entry")


def append(db: Database, entry: Entry) -> None:
    with closing(Pen(db)) as pen:
        pen.append(entry)


def read(db: Database, after: Place) -> tuple[list[Entry], Place]:
    try:
        with db.journal.open("rb", buffering=0) as file:
            name = file.read(NAME_BYTES).hex()
            start = file.seek(after.offset if name == after.journal else NAME_BYTES)
            whole = file.readall().rpartition(b"\n")
    except FileNotFoundError:
        return [], after
    sound = (line[8:] for line in whole[0].split(b"\n") if line[:8] == b"%08x" % zlib.crc32(line[8:]))
    return [json.loads(body) for body in sound], Place(name, start + len(whole[0]) + len(whole[1]))


def fold(db: Database) -> Place:
    """Returns how far the database now holds the journal."""
    with db.transaction():
        entries, end = read(db, Place(*db.query("SELECT name, folded FROM journal")[0]))
        if entries:
            with suppress(FileNotFoundError):  # or a power cut could leave the file shorter than `end`
                _sync(db.journal)
            for table in ("claims", "results"):
                db.insert(table, [row for entry in entries for row in entry.get(table, ())])
            if marks := [mark for entry in entries for mark in entry.get("seen", ())]:
                db.query("INSERT INTO seen SELECT unnest(?::VARCHAR[]) EXCEPT SELECT mark FROM seen", marks)
            for run_id, totals in {e["run"]["run_id"]: e["run"] for e in entries if "run" in e}.items():
                db.update("runs", "run_id", run_id, totals | {"updated_at": now()})
            db.query("UPDATE journal SET name = ?, folded = ?", *end)
        return end


def clear(db: Database) -> None:
    """Folds the journal and removes it. Not for use inside a transaction, which might yet be undone."""
    with ExitStack() as stack:
        with db.transaction():  # first, since nobody may wait for it while holding the journal's lock
            fold(db)
            stack.enter_context(flock.held(db.locks / "journal"))
            fold(db)  # only what came meanwhile, so that writers wait but a moment
        if db.journal.exists():
            locks.ring(db)
            db.journal.unlink()
