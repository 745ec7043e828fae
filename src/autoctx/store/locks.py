"""Locks that the operating system frees when their process dies."""

from filelock import FileLock, Timeout

from autoctx.core.hashing import digest
from autoctx.store.database import Database


def _lock(db: Database, kind: str, name: str) -> FileLock:
    return FileLock(db.locks / f"{kind}-{digest(name)}", thread_local=False)


def take(db: Database, kind: str, name: str) -> FileLock | None:
    """The held lock, or None when someone else has it."""
    lock = _lock(db, kind, name)
    with db.transaction():  # so that a reader's brief probe is never mistaken for an owner
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
    return lock


def is_live(db: Database, run_id: str) -> bool:
    with db.transaction():
        lock = take(db, "run", run_id)
        if lock:
            lock.release()
    return lock is None
