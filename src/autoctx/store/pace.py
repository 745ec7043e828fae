"""When each endpoint may next be called, for all of a workspace's processes. A power cut may lose it."""

import time
from pathlib import Path

from autoctx.core.hashing import digest
from autoctx.store import flock
from autoctx.store.database import Database

FURTHEST = 3600.0
"""A time further ahead than this comes from a clock that has since been set back."""


def _path(db: Database, endpoint: str) -> Path:
    return db.locks / f"pace-{digest(endpoint)}"


def _left(path: Path) -> float:
    try:
        left = float(path.read_bytes()) - time.time()
    except (FileNotFoundError, ValueError):
        return 0.0
    return left if 0 < left <= FURTHEST else 0.0


def booked(db: Database, endpoint: str) -> bool:
    return _path(db, endpoint).exists()


def enter(db: Database, endpoint: str, spacing: float) -> float:
    """The seconds to wait. When that is 0, the caller has the turn and the next comes `spacing` later."""
    path = _path(db, endpoint)
    with flock.held(db.locks / "pace"):
        left = _left(path)
        if not left and spacing:
            path.write_bytes(b"%f" % (time.time() + spacing))
        elif not left:
            path.unlink(missing_ok=True)
    return left


def cool_off(db: Database, endpoint: str, seconds: float) -> None:
    path = _path(db, endpoint)
    with flock.held(db.locks / "pace"):
        path.write_bytes(b"%f" % (time.time() + max(seconds, _left(path))))
