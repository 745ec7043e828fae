"""Copies of the database, taken while runs may be writing to it."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autoctx.core.errors import AutoctxError, InputError
from autoctx.store import journal
from autoctx.store.database import Database


def read_through(db: Database) -> None:
    """DuckDB checks a block only as it reads it."""
    with db.transaction():
        for (table,) in db.query("SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"):
            db.query(f"SELECT max(hash(COLUMNS(*))) FROM store.{table}")


def copy(db: Database, path: Path, meanwhile: Callable[[], object] = lambda: None) -> Database:
    """A checked copy in one file. Runs wait only while bytes are copied, and for `meanwhile`."""
    if not db.on_disk:
        raise InputError(f"There is no {db.path}, so there is nothing to copy. Is this the workspace?")
    path.parent.mkdir(parents=True, exist_ok=True)
    with db.at_rest():
        shutil.copyfile(db.path, path)
        for log in (db.wal, db.journal):
            with suppress(FileNotFoundError):
                shutil.copyfile(log, path.with_name(path.name + log.suffix))
        meanwhile()
    try:
        made = Database(path)
        journal.clear(made)
        read_through(made)
    except AutoctxError as error:
        raise AutoctxError(f"No copy was made. {str(error).replace(str(path), str(db.path))}") from error
    return made
