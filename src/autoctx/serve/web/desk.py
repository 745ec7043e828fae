"""The workspace that the page shows, and whether anything has been written to it."""

from contextlib import suppress

from autoctx.api import held
from autoctx.core.workspace import Workspace
from autoctx.store.database import Database


class Desk:
    def __init__(self, place: Workspace) -> None:
        self.place = place

    @property
    def db(self) -> Database:
        return held.database(self.place)

    def footprint(self) -> list[tuple[int, int]]:
        """Changes with each write to the store, and costs no look inside it."""
        path, marks = self.place.database, []
        for suffix in ("", ".wal", ".journal"):
            with suppress(FileNotFoundError):
                status = path.with_name(path.name + suffix).stat()
                marks.append((status.st_mtime_ns, status.st_size))
        return marks
