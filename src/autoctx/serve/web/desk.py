"""The workspace as a server holds it, which may be before its first run or after its database is deleted."""

from contextlib import suppress

from autoctx.api import reading
from autoctx.core.workspace import Workspace
from autoctx.store.database import Database


class Desk:
    def __init__(self, place: Workspace) -> None:
        self.place = place
        self._held = place.database.exists(), reading.database(place)

    @property
    def db(self) -> Database:
        """It takes the file only for a transaction, and so keeps no run waiting between requests."""
        if (exists := self.place.database.exists()) != self._held[0]:
            self._held = exists, reading.database(self.place)
        return self._held[1]

    def footprint(self) -> list[tuple[int, int]]:
        """Changes with each write to the store, and costs no look inside it."""
        path, marks = self.place.database, []
        for suffix in ("", ".wal", ".journal"):
            with suppress(FileNotFoundError):
                status = path.with_name(path.name + suffix).stat()
                marks.append((status.st_mtime_ns, status.st_size))
        return marks
