"""Writes the files that project the database, and a run's stream of events.

A reader sees the old file or the new, never half of one. Pages hold no time of writing, so an unchanged one
makes no diff.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from autoctx.core.examples import redact
from autoctx.core.run import Event, now
from autoctx.core.workspace import Workspace
from autoctx.search.playbook import inline
from autoctx.store import runs
from autoctx.store.database import Database


def write(path: Path, content: str | bytes, mode: int | None = None) -> None:
    data = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(0o666 if mode is None else 0o600)  # a private file is never readable to others
        partial.write_bytes(data)
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # the user has never heard of the other
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def json_line(value: object) -> str:
    return json.dumps(value, allow_nan=False) + "\n"


WRITTEN = "<!-- Written by autoctx, which will overwrite it. Edit playbook.md, or use `autoctx memory`. -->"


def link(text: str, target: Path, page: Path) -> str:
    label = re.sub(r"([\[\]\\])", r"\\\1", inline(text))
    return f"[{label}]({quote(os.path.relpath(target, page.parent), errors='surrogateescape')})"


def fenced(text: str, language: str = "text") -> list[str]:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return [f"{fence}{language}", text, fence]


def section(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return ["", f"## {title}", "", *lines] if lines else []


def write_page(page: Path, title: str, lines: Iterable[str]) -> None:
    write(page, "\n".join([WRITTEN, f"# {inline(title)}", *lines]) + "\n")


def remove_others(folder: Path, kept: Iterable[Path]) -> None:
    """Remove the other pages that autoctx wrote. A file that a person put there stays."""
    for path in set(folder.glob("*.md")) - set(kept):
        if path.read_bytes().startswith(WRITTEN.encode()):
            path.unlink()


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
                stream.write(json_line(asdict(made)))
        if len(self.opening) < OPENING_EVENTS:
            self.opening.append(made)
        self._tell(made)

    def warn(self, message: str, kind: str | None = None) -> None:
        """Says each kind of thing once. Reports show it, and an agent's error may quote its input."""
        message, kind = redact(message), kind and redact(kind)
        if (kind or message) not in self._warned:
            self._warned.add(kind or message)
            self.emit("warning", message, kind=kind)

    def tick(self, message: str, **data: Any) -> None:
        """Send a message to a live display only."""
        self._tell(Event(self.run_id, now(), "tick", message, data))

    def _tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)


def rewrite_stream(workspace: Workspace, db: Database) -> None:
    with db.transaction():
        write(workspace.events, "".join(json_line(asdict(event)) for event in runs.events(db)))
