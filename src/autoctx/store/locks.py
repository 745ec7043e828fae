"""What processes share beside the database: locks, a signal of change, and each endpoint's pace.

The operating system frees a lock when its process dies. A power cut may lose the pace.
"""

import time
from pathlib import Path

from filelock import FileLock, Timeout

from autoctx.store import database
from autoctx.store.database import Database
from autoctx_runtime.text import digest


def _path(db: Database, kind: str, name: str) -> Path:
    return db.locks / f"{kind}-{digest(name)}"


def take(db: Database, kind: str, name: str) -> FileLock | None:
    """Return the held lock, or None when someone else has it."""
    if db.read_only:
        raise database.read_only(db.path)
    lock = FileLock(_path(db, kind, name), thread_local=False)
    with db.transaction():  # so that a reader's brief probe is never mistaken for an owner
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
    return lock


def is_live(db: Database, name: str, kind: str = "run") -> bool:
    with db.transaction():
        return database.is_held(_path(db, kind, name))


def signal_change(db: Database) -> None:
    """Tells live runs to look at the database, which costs too much to do before each call."""
    with (db.locks / "bell").open("ab") as last_signal:
        last_signal.write(b".")


def change_signal(db: Database) -> int:
    try:
        return (db.locks / "bell").stat().st_size
    except FileNotFoundError:
        return 0


FURTHEST = 3600.0
"""A time further ahead than this comes from a clock that has since been set back."""


def _pace_path(db: Database, endpoint: str) -> Path:
    return db.locks / f"pace-{digest(endpoint)}"


def _left(path: Path) -> float:
    try:
        left = float(path.read_bytes()) - time.time()
    except (FileNotFoundError, ValueError):
        return 0.0
    return left if 0 < left <= FURTHEST else 0.0


def is_paced(db: Database, endpoint: str) -> bool:
    return _pace_path(db, endpoint).exists()


def book_call(db: Database, endpoint: str, spacing: float) -> float:
    """Return the seconds to wait.

    When that is 0, the caller has the turn and the next comes `spacing` later.
    """
    path = _pace_path(db, endpoint)
    with database.held(db.locks / "pace"):
        left = _left(path)
        if not left and spacing:
            path.write_bytes(b"%f" % (time.time() + spacing))
        elif not left:
            path.unlink(missing_ok=True)
    return left


def cool_off(db: Database, endpoint: str, seconds: float) -> None:
    path = _pace_path(db, endpoint)
    with database.held(db.locks / "pace"):
        path.write_bytes(b"%f" % (time.time() + max(seconds, _left(path))))
