"""A run's events: stored, appended to the stream file, and passed to whoever is watching."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from autoctx.core.run import Event, now
from autoctx.core.workspace import Workspace
from autoctx.reports import files
from autoctx.store import runs
from autoctx.store.database import Database

Listener = Callable[[Event], None]
OPENING_EVENTS = 20


class EventLog:
    def __init__(self, workspace: Workspace, db: Database, run_id: str, listener: Listener | None) -> None:
        self.workspace, self.db, self.run_id = workspace, db, run_id
        self.listeners = [listener] if listener else []
        self.opening: list[Event] = []
        """The first events, for a listener that joins once the run has begun."""
        self._warned: set[str] = set()

    def emit(self, event: str, message: str, **data: Any) -> None:
        made = Event(self.run_id, now(), event, message, data)
        with self.db.transaction():  # its lock also keeps two runs' lines apart
            runs.add_event(self.db, made)
            self.workspace.events.parent.mkdir(parents=True, exist_ok=True)
            with self.workspace.events.open("a", encoding="utf-8") as stream:
                stream.write(files.json_line(asdict(made)))
        if len(self.opening) < OPENING_EVENTS:
            self.opening.append(made)
        self._tell(made)

    def warn(self, message: str, kind: str | None = None) -> None:
        """Says each kind of thing once."""
        if (kind or message) not in self._warned:
            self._warned.add(kind or message)
            self.emit("warning", message, kind=kind)

    def tick(self, message: str) -> None:
        """For a live display only."""
        self._tell(Event(self.run_id, now(), "tick", message, {}))

    def _tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)


def rewrite_stream(workspace: Workspace, db: Database) -> None:
    with db.transaction():
        files.write(workspace.events, "".join(files.json_line(asdict(event)) for event in runs.events(db)))
