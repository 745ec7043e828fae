"""What the accounts know of other calls: which have finished, and which are out.

A finished call's result makes a new one needless, and a call that is out in any run of the workspace is
waited for.

A call is marked by a lock on one byte of a shared file, at its key's fingerprint. The operating system frees
such a lock when its process dies, and a fork does not inherit it. It belongs to the whole process, though, so
the runs of one process share the open file and keep their own record of what it holds.
"""

import fcntl
import threading
import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from weakref import WeakValueDictionary

from autoctx.store import claims, journal
from autoctx.store.claims import Result, fingerprint
from autoctx.store.database import Database

KEPT_CHARACTERS = 16_000_000
OVERHEAD = 400
"""About the bytes of a result beside its value."""


class ResultCache:
    def __init__(self, db: Database, run_id: str, failures_from: int) -> None:
        self._db, self._run_id, self._failures_from = db, run_id, failures_from
        with db.transaction():
            self._workspace = journal.fold(db)
            self._early, self._rows = claims.fingerprints(db, 0)
        self._later: set[int] = set()
        self._recent: OrderedDict[str, Result] = OrderedDict()
        self._size = 0

    def follow(self, end: journal.Place | None) -> None:
        """Learns what other runs have committed to the journal, whose `end` may be known."""
        if end == self._workspace:
            return
        entries, self._workspace = journal.read(self._db, self._workspace)
        self._later.update(claims.fingerprint(row["key"]) for e in entries for row in e.get("results", ()))

    def catch_up(self) -> None:
        """Learns what was in a journal that has been removed."""
        found, self._rows = claims.fingerprints(self._db, self._rows)
        self._later.update(found)

    def wrote(self, results: Iterable[Result], start: journal.Place, end: journal.Place) -> None:
        if start == self._workspace:
            self._workspace = end
        for result in results:
            if result.state != "retried":
                self._later.add(claims.fingerprint(result.key))
                self._keep(result)

    def find(self, keys: Sequence[str]) -> dict[str, Result]:
        found = {key: self._recent[key] for key in keys if key in self._recent}
        if stored := [key for key in keys if key not in found and self._may_exist(key)]:
            found |= claims.finished(self._db, self._run_id, stored, self._failures_from)
        for result in found.values():
            self._keep(result)
        return found

    def _may_exist(self, key: str) -> bool:
        wanted = claims.fingerprint(key)
        at = bisect_left(self._early, wanted)
        return wanted in self._later or (at < len(self._early) and self._early[at] == wanted)

    def _keep(self, result: Result) -> None:
        if old := self._recent.pop(result.key, None):
            self._size -= len(old.value) + OVERHEAD
        self._recent[result.key] = result
        self._size += len(result.value) + OVERHEAD
        while self._size > KEPT_CHARACTERS:
            self._size -= len(self._recent.popitem(last=False)[1].value) + OVERHEAD


LONGEST_WAIT = 900.0
"""Seconds. A process that has been suspended keeps its locks."""


@dataclass
class _Marks:
    file: FileIO
    held: set[int] = field(default_factory=set)

    def __del__(self) -> None:
        self.file.close()


_files: WeakValueDictionary[tuple[int, int], _Marks] = WeakValueDictionary()
_lock = threading.Lock()


def _marks_in(path: Path) -> _Marks:
    """Open the file once, since closing any descriptor of it frees all of the process's locks."""
    with _lock:
        if not path.exists():
            path.touch()
        status = path.stat()
        if (marks := _files.get((status.st_dev, status.st_ino))) is None:
            marks = _files[status.st_dev, status.st_ino] = _Marks(FileIO(path, "a"))
        return marks


class InFlight:
    """One run's marks."""

    def __init__(self, folder: Path) -> None:
        self._marks = _marks_in(folder / "calls")
        self._own: set[str] = set()
        self._waiting_since: dict[str, float] = {}

    def take(self, key: str) -> bool:
        """Mark a call as ours, or return False while it is out elsewhere and worth waiting for."""
        if self._mark(key):
            self._waiting_since.pop(key, None)
            return True
        return time.monotonic() - self._waiting_since.setdefault(key, time.monotonic()) > LONGEST_WAIT

    def _mark(self, key: str) -> bool:
        byte = fingerprint(key)
        with _lock:
            if byte in self._marks.held:
                return False
            try:
                fcntl.lockf(self._marks.file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):  # POSIX allows either
                return False
            self._marks.held.add(byte)
        self._own.add(key)
        return True

    def release(self, key: str) -> None:
        if key in self._own:
            self._own.remove(key)
            with _lock:
                fcntl.lockf(self._marks.file, fcntl.LOCK_UN, 1, byte := fingerprint(key))
                self._marks.held.remove(byte)

    def close(self) -> None:
        for key in list(self._own):
            self.release(key)
