"""Copies of the database, taken while runs may be writing to it: whole, or as tables to query.

The names and columns of those tables are promises, which the database's own are not.

None has a row for a sealed case: `attempts` holds only learn cases, and trials come without their pairs.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autoctx.store import journal
from autoctx.store.database import Database, literal
from autoctx_runtime.errors import AutoctxError, InputError


def read_through(db: Database) -> None:
    """Read every block, since DuckDB checks one only as it reads it."""
    with db.transaction():
        for (table,) in db.query("SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"):
            db.query(f"SELECT max(hash(COLUMNS(*))) FROM store.{table}")


def copy(db: Database, path: Path, meanwhile: Callable[[], object] = lambda: None) -> Database:
    """Make a checked copy in one file. Runs wait only while bytes are copied, and for `meanwhile`."""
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


FORMAT_VERSION = 1
_CHARGE = "calls, rollouts, input_tokens, output_tokens, CASE WHEN unpriced = 0 THEN usd END AS usd"
TABLES = {
    "runs": (
        f"SELECT run_id, kind, scenario, night, status, stop_reason, epoch, seconds, {_CHARGE}, "
        "created_at::TIMESTAMP AS created_at FROM runs ORDER BY rowid"
    ),
    "generations": (
        "SELECT run_id, generation_index, parent, child, proposer, change, gate_decision, parent_score, "
        "mean_score, best_score, elo, wins, losses, cases FROM generations ORDER BY rowid"
    ),
    "attempts": (
        "SELECT run_id, generation_index, stage, bundle, attempt ->> '$.case.input' AS input, "
        "attempt ->> '$.case.expected' AS expected, attempt ->> '$.outcome.output' AS output, "
        "(attempt ->> '$.outcome.score')::DOUBLE AS score, attempt ->> '$.outcome.feedback' AS feedback "
        "FROM attempts ORDER BY rowid"
    ),
    "spend": (
        "SELECT run_id, purpose, "
        + ", ".join(
            f"sum(coalesce(r.{name}, c.{name}))::BIGINT AS {name}"
            for name in ("calls", "rollouts", "input_tokens", "output_tokens")
        )
        + ", CASE WHEN sum(coalesce(r.unpriced, c.unpriced)) = 0 THEN sum(coalesce(r.usd, c.usd)) END AS usd "
        "FROM claims c LEFT JOIN results r USING (run_id, number) GROUP BY ALL ORDER BY ALL"
    ),
    "trials": (
        "SELECT id AS trial, run_id, scenario, incumbent, candidate, level, margin, decision, effect, low, "
        "high, pairs, created_at::TIMESTAMP AS created_at, live FROM trials ORDER BY id"
    ),
    "servings": (
        "SELECT scenario, number, action, bundle, trial, created_at::TIMESTAMP AS created_at "
        "FROM servings ORDER BY rowid"
    ),
    "bundles": "SELECT digest, parent, components FROM bundles ORDER BY rowid",
}


def write_parquet(db: Database, table: str, path: Path) -> int:
    """Write a table as Parquet, and return the number of its rows."""
    options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{format_version: '{FORMAT_VERSION}'}}"
    return int(db.value(f"COPY ({TABLES[table]}) TO {literal(path)} ({options})"))
