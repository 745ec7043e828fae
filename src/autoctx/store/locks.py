"""Locks that the operating system frees when their process dies, and a bell for live runs."""

from pathlib import Path

from filelock import FileLock, Timeout

from autoctx.core.hashing import digest
from autoctx.store import faults, flock
from autoctx.store.database import Database


def _path(db: Database, kind: str, name: str) -> Path:
    return db.locks / f"{kind}-{digest(name)}"


def take(db: Database, kind: str, name: str) -> FileLock | None:
    """The held lock, or None when someone else has it."""
    if db.read_only:
        raise faults.read_only(db.path)
    lock = FileLock(_path(db, kind, name), thread_local=False)
    with db.transaction():  # so that a reader's brief probe is never mistaken for an owner
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
    return lock


def is_live(db: Database, name: str, kind: str = "run") -> bool:
    with db.transaction():
        return flock.is_held(_path(db, kind, name))


def ring(db: Database) -> None:
    """Tells live runs to look at the database, which costs too much to do before each call."""
    with (db.locks / "bell").open("ab") as bell:
        bell.write(b".")


def rung(db: Database) -> int:
    try:
        return (db.locks / "bell").stat().st_size
    except FileNotFoundError:
        return 0
