"""Finds the result that makes a call needless. For a new call, that takes no query."""

from array import array
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Sequence

from autoctx.store import claims, journal
from autoctx.store.claims import Result
from autoctx.store.database import Database

KEPT_CHARACTERS = 16_000_000
OVERHEAD = 400
"""About the bytes of a result beside its value."""


class Remembered:
    def __init__(self, db: Database, run_id: str, failures_from: int) -> None:
        self._db, self._run_id, self._failures_from = db, run_id, failures_from
        with db.transaction():
            self._place = journal.fold(db)
            found, self._rows = claims.fingerprints(db, 0)
        self._early = array("q", found.tobytes())  # numpy's search would give up the interpreter's lock
        self._later: set[int] = set()
        self._recent: OrderedDict[str, Result] = OrderedDict()
        self._size = 0

    def follow(self, end: journal.Place | None) -> None:
        """Learns what other runs have committed to the journal, whose `end` may be known."""
        if end == self._place:
            return
        entries, self._place = journal.read(self._db, self._place)
        self._later.update(claims.fingerprint(row["key"]) for e in entries for row in e.get("results", ()))

    def catch_up(self) -> None:
        """Learns what was in a journal that has been removed."""
        found, self._rows = claims.fingerprints(self._db, self._rows)
        self._later.update(found.tolist())

    def wrote(self, results: Iterable[Result], start: journal.Place, end: journal.Place) -> None:
        if start == self._place:
            self._place = end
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
