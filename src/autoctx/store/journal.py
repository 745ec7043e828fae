"""A write-ahead log for the rows that each call adds.

A DuckDB commit takes milliseconds of CPU and locks out every other process. So claims and results are made
durable here, a line at a time, and whoever next reads their tables folds them in. The database records how
far it has folded in the same transaction, so a kill at any point neither loses nor repeats a row.
"""

import json
import os
import uuid
import zlib
from contextlib import AbstractContextManager, ExitStack, suppress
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


def _lock(db: Database) -> AbstractContextManager[None]:
    """Never wait for the database while holding this."""
    return flock.held(db.locks / "journal")


def _sync(path: Path) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)


def append(db: Database, entry: Entry) -> tuple[Place, Place]:
    """Durable on return. Gives where the entry starts and ends."""
    body = json.dumps(entry).encode()
    line = b"%s%08x%s\n" % (SEAL, zlib.crc32(body), body)
    with ExitStack() as stack:
        with _lock(db):
            file = stack.enter_context(db.journal.open("a+b", buffering=0))
            if (start := file.tell()) < NAME_BYTES:
                file.truncate(0)
                start = file.write(uuid.uuid4().hex.encode())
                _sync(db.journal.parent)
            if start < NAME_BYTES or file.write(line) < len(line):
                raise OSError("the disk took only part of an entry")
        os.fsync(file.fileno())
        name = os.pread(file.fileno(), NAME_BYTES, 0).hex()
        return Place(name, start), Place(name, start + len(line))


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
        with db.transaction():
            fold(db)
            stack.enter_context(_lock(db))
            fold(db)  # only what came meanwhile, so that writers wait but a moment
        if db.journal.exists():
            locks.ring(db)
            db.journal.unlink()
