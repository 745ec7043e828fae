"""What to tell the user when the database cannot be used."""

import re
from pathlib import Path

import duckdb

from autoctx.core.errors import AutoctxError
from autoctx.core.text import brief

# DuckDB gives these no classes of their own.
DAMAGE = "Corrupt|not a valid DuckDB|Could not read enough bytes|replaying WAL|Serialization Error"
NO_ROOM = "No space left|quota exceeded|File too large"


def newer(path: Path) -> AutoctxError:
    return AutoctxError(f"{path} was written by a newer version. Upgrade autoctx; the file is unchanged.")


def read_only(path: Path) -> AutoctxError:
    return AutoctxError(
        f"This has to write to {path}, which is read-only, or lies in a folder that is. "
        "Make both writable, or work in a copy of the workspace."
    )


def gone(path: Path) -> AutoctxError:
    return AutoctxError(
        f"The database {path} is gone. If the workspace was moved, go on in its new folder. "
        "Otherwise put the file back, or restore a copy made by `autoctx backup`."
    )


def orphan(path: Path, log: Path) -> AutoctxError:
    return AutoctxError(
        f"The database {path} is gone, but {log.name} is still there, with its newest part. "
        "Put the database back, or move that aside too, to start afresh."
    )


def of_duckdb(path: Path, error: duckdb.Error) -> AutoctxError | None:
    """None for a fault of the statement, which is a bug."""
    said = brief(str(error), 400).rstrip(".")
    if "database file with version number" in said:
        return newer(path)
    if re.search(NO_ROOM, said):
        return AutoctxError(f"There is no room to write {path} ({said}). Free some space.")
    if "replaying WAL" in said:
        return AutoctxError(
            f"The log {path}.wal is damaged ({said}). Restore a copy made by `autoctx backup`; or move the "
            "log aside, which gives up the latest changes, and run `autoctx verify`."
        )
    if re.search(DAMAGE, said):
        return AutoctxError(
            f"The database {path} is damaged ({said}). Restore a copy made by `autoctx backup`, or move the "
            "file aside to start afresh. `load_context` goes on working without it."
        )
    if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
        return AutoctxError(
            f"Cannot use the database {path}: {said}. Check that the disk has room, that the folder is "
            "writable, and that no other program has the file open."
        )
    return None
