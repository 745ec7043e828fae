"""Locks that are held for a moment, at each call. A `FileLock` would cost more than the rest of the call."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path


@contextmanager
def locked(file: FileIO, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    fcntl.flock(file, mode)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough, if a user's function has forked meanwhile


@contextmanager
def held(path: Path, mode: int = fcntl.LOCK_EX, *, create: bool = True) -> Iterator[None]:
    """Without `create`, it works in a read-only folder."""
    with FileIO(path, "a" if create else "r") as file, locked(file, mode):
        yield


def is_held(path: Path) -> bool:
    try:
        with held(path, fcntl.LOCK_EX | fcntl.LOCK_NB, create=False):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
