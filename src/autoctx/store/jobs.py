"""Runs that `up` is to start, or to go on with after a crash."""

import json
from dataclasses import dataclass
from typing import Any

from autoctx.core.run import now
from autoctx.core.text import storable
from autoctx.store import locks
from autoctx.store.database import Database


@dataclass(frozen=True)
class Job:
    run_id: str
    scenario: str
    options: dict[str, Any]
    priority: int
    created_at: str
    error: str | None
    """Why its run could not begin."""


def add(db: Database, run_id: str, scenario: str, options: dict[str, Any], priority: int) -> None:
    row = {
        "run_id": run_id,
        "scenario": scenario,
        "options": storable(json.dumps(options)),
        "priority": priority,
    }
    with db.transaction():
        db.insert("jobs", [row | {"created_at": now()}])
        locks.ring(db)


def every(db: Database) -> list[Job]:
    """In the order of their turns."""
    rows = db.query(
        "SELECT run_id, scenario, options, priority, created_at, error FROM jobs "
        "ORDER BY priority DESC, rowid"
    )
    return [Job(run_id, scenario, json.loads(options), *rest) for run_id, scenario, options, *rest in rows]


def find(db: Database, run_id: str) -> Job | None:
    return next((job for job in every(db) if job.run_id == run_id), None)


def fail(db: Database, run_id: str, error: str) -> None:
    db.update("jobs", "run_id", run_id, {"error": error})


def remove(db: Database, run_id: str) -> None:
    with db.transaction():
        db.query("DELETE FROM jobs WHERE run_id = ?", run_id)
        locks.ring(db)
