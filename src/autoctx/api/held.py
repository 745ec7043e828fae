"""The database as a server holds it, which may be before the first run or after the file is deleted."""

from functools import lru_cache
from pathlib import Path

from autoctx.core.workspace import Workspace
from autoctx.store.database import Database


def database(place: Workspace) -> Database:
    """It takes the file only for a transaction, and so keeps no run waiting between requests."""
    return _opened(place.database, place.database.exists())


@lru_cache(maxsize=1)
def _opened(path: Path, exists: bool) -> Database:
    return Database(path, create=False)
