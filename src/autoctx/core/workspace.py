"""Where a workspace keeps its files."""

import os
import re
from pathlib import Path

from autoctx.core.errors import InputError
from autoctx.core.settings import Settings

Folder = str | Path | None
"""A workspace as Python callers name it. None is the current folder."""


class Workspace:
    def __init__(self, root: Folder = None) -> None:
        self.root = Path(root or ".").resolve()
        if not self.root.is_dir():
            raise InputError(f"The workspace {self.root} is not a folder.")
        self.settings = Settings.load(self.root)
        self.runs = self._path("RUNS_ROOT", Path("runs"))
        self.knowledge = self._path("KNOWLEDGE_ROOT", Path("knowledge"))
        self.events = self._path("EVENT_STREAM_PATH", self.runs / "events.ndjson")
        self.database = self._path("DB_PATH", self.runs / "autoctx.duckdb")
        if _is_sqlite(self.database):  # autocontext's own database, which stays untouched
            self.database = self.database.with_name(self.database.name + ".autoctx.duckdb")

    def _path(self, name: str, default: Path) -> Path:
        return self.path(self.settings.text(name, str(default)))

    def path(self, given: str | Path) -> Path:
        """Of a file that the user names. pathlib's expansion would fail on a name such as `~old.csv`."""
        return self.root / os.path.expanduser(given)  # noqa: PTH111

    @property
    def global_database(self) -> Path:
        """Holds the notes that reach all of this user's workspaces."""
        data = self.settings.variable("XDG_DATA_HOME")
        return (
            self._path("GLOBAL_ROOT", Path(data.value if data else "~/.local/share", "autoctx"))
            / "global.duckdb"
        )

    def active_file(self, scenario: str) -> Path:
        return self.knowledge / scenario / "context_bundles" / "active.json"

    def show(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def _is_sqlite(path: Path) -> bool:
    # Reading an open DuckDB file would drop this process's lock on it, so our own suffix is not opened.
    if path.suffix == ".duckdb" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def folder_name(name: str, what: str) -> str:
    """Run ids and scenario names become folders."""
    usable = (
        re.fullmatch(r"[^./\\\x00-\x1f-][^/\\\x00-\x1f]*", name) and len(name.encode(errors="replace")) <= 200
    )
    if not usable or name.endswith((".duckdb", ".ndjson")):
        raise InputError(
            f"{name!r} cannot be a {what}: it names a folder, so keep it short, leave out slashes, "
            "and do not start it with a dot or a dash."
        )
    return name
