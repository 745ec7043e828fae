"""What is asked for. A trial knows only a case's input, so everything that routes can be read from that."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from autoctx.core.bundle import Component

MOST_READ = 4000
"""Characters of a query or an entry that ranking reads."""


@dataclass(frozen=True)
class Query:
    text: str = ""
    files: tuple[str, ...] = ()
    event: str = ""
    subtask: str = ""

    @classmethod
    def read(cls, text: str, files: Sequence[str] = (), event: str = "", subtask: str = "") -> "Query":
        """Paths in the text count as files. An input of several columns may have `event` and `subtask`."""
        columns: dict[str, str] = {}
        with suppress(ValueError, AttributeError, RecursionError):
            columns = {k.lower(): v.strip() for k, v in json.loads(text).items() if isinstance(v, str)}
        words = re.findall(r"[\w./\\-]+", " ".join(columns.values())[:MOST_READ] or text[:MOST_READ])
        paths = (path.rstrip(".").replace("\\", "/") for path in (*files, *words))
        return cls(
            text,
            tuple(dict.fromkeys(paths)),
            event or columns.get("event", ""),
            subtask or columns.get("subtask", ""),
        )

    @property
    def empty(self) -> bool:
        return not (self.text.strip() or self.files or self.event)

    def admits(self, entry: Component) -> bool:
        return entry.subtask.casefold() in ("", self.subtask.casefold())

    def trigger(self, entry: Component) -> str | None:
        """The event or file pattern by which this query loads the entry. A pattern matches at any depth."""
        if entry.events and any(event.casefold() == self.event.casefold() for event in entry.events):
            return f"event {self.event}"
        for pattern in entry.files:
            anywhere = "*/" + pattern.replace("**/", "*").lstrip("/")
            if any(fnmatchcase(f"/{path}", anywhere) for path in self.files):
                return f"file {pattern}"
        return None
