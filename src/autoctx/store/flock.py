"""Locks that are held for a moment, at each call. A `FileLock` would cost more than the rest of the call."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def held(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(file, mode)
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough, if a user's function has forked meanwhile
        os.close(file)


def is_held(path: Path) -> bool:
    try:
        with held(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True
