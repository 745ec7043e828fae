"""Stored runs: their state, committed steps and events."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from autoctx.core.errors import InputError
from autoctx.core.run import Event, Run, RunConfig, now, orphaned
from autoctx.store import locks
from autoctx.store.database import Database

Kind = Literal[
    "improve", "evaluate", "compare", "ablate", "reflect", "audit", "judge", "design", "transfer", "label"
]
_RUN = ", ".join(field.name for field in fields(Run))


@dataclass(frozen=True)
class State:
    """What a run needs to go on."""

    config: str
    search: str
    epoch: str
    opening: str
    draft: str
    elo: float
    trial: int | None
    leg: int
    failures_from: int
    seconds: float
    night: str | None


def create(db: Database, run_id: str, kind: Kind, config: RunConfig, config_json: str, epoch: str) -> None:
    providers = dict.fromkeys(route.provider for route in config.routes.values())
    row = {
        "run_id": run_id,
        "kind": kind,
        "scenario": config.definition.name,
        "epoch": epoch,
        "status": "running",
        "target_generations": config.generations,
        "agent_provider": "+".join(providers) or "deterministic",
        "executor_mode": config.executor.mode,
        "night": config.night,
        "config": config_json,
        "created_at": now(),
        "updated_at": now(),
    }
    db.insert("runs", [row])


def update(db: Database, run_id: str, **changes: object) -> None:
    db.update("runs", "run_id", run_id, changes | {"updated_at": now()})


def _select(db: Database, where: str, *parameters: object) -> list[Run]:
    with db.transaction():
        rows = db.query(f"SELECT {_RUN} FROM runs WHERE {where} ORDER BY created_at DESC", *parameters)
        return [_as_it_stands(db, Run(*row)) for row in rows]


def _as_it_stands(db: Database, run: Run) -> Run:
    if run.status != "running" or locks.is_live(db, run.run_id):
        return run
    return replace(run, **orphaned(stop_requested(db, run.run_id)))


def exists(db: Database, run_id: str) -> bool:
    return bool(db.value("SELECT count(*) FROM runs WHERE run_id = ?", run_id))


def get(db: Database, run_id: str) -> Run:
    found = _select(db, "run_id = ? AND kind = 'improve'", run_id)
    if not found:
        raise InputError(f"There is no run {run_id!r} in this workspace. `autoctx list` shows the runs.")
    return found[0]


def of_kind(db: Database, kind: Kind) -> list[Run]:
    return _select(db, "kind = ?", kind)


def of_night(db: Database, night: str, kind: Kind | None = None) -> list[Run]:
    return _select(db, "night = $1 AND ($2 IS NULL OR kind = $2)", night, kind)


def every(db: Database) -> list[Run]:
    return _select(db, "true")


def latest_epoch(db: Database, scenario: str) -> str | None:
    sql = "SELECT arg_max(epoch, created_at) FROM runs WHERE scenario = ? AND kind = 'improve'"
    epoch: str | None = db.value(sql, scenario)
    return epoch


def state(db: Database, run_id: str) -> State:
    columns = ", ".join(field.name for field in fields(State))
    return State(*db.query(f"SELECT {columns} FROM runs WHERE run_id = ?", run_id)[0])


def config(db: Database, run_id: str) -> RunConfig:
    from autoctx.core.codec import decode  # pydantic is slow to import

    return decode(RunConfig, db.value("SELECT config FROM runs WHERE run_id = ?", run_id))


def request_stop(db: Database, run_id: str) -> None:
    with db.transaction():
        update(db, run_id, stop_requested=True)
        locks.ring(db)


def stop_requested(db: Database, run_id: str) -> bool:
    return bool(db.value("SELECT stop_requested FROM runs WHERE run_id = ?", run_id))


def step(db: Database, run_id: str, key: str) -> str | None:
    value: str | None = db.value("SELECT value FROM steps WHERE run_id = ? AND key = ?", run_id, key)
    return value


def commit_step(db: Database, run_id: str, key: str, value: str) -> None:
    db.insert("steps", [{"run_id": run_id, "key": key, "value": value}])


def add_event(db: Database, event: Event) -> None:
    row = {"run_id": event.run_id, "created_at": event.at, "event": event.event, "message": event.message}
    db.insert("events", [row | {"data": json.dumps(event.data)}])


def last_event(db: Database, run_id: str, kind: str) -> dict[str, Any] | None:
    """Its data."""
    data = db.value("SELECT arg_max(data, rowid) FROM events WHERE run_id = ? AND event = ?", run_id, kind)
    return None if data is None else dict(json.loads(data))


def with_event(db: Database, kind: str) -> list[str]:
    """The ids of the runs that had one, the earliest first."""
    sql = "SELECT run_id FROM events WHERE event = ? GROUP BY run_id ORDER BY min(rowid)"
    return [run_id for (run_id,) in db.query(sql, kind)]


def events(db: Database, run_id: str | None = None) -> list[Event]:
    rows = db.query(
        "SELECT run_id, created_at, event, message, data FROM events "
        "WHERE $1 IS NULL OR run_id = $1 ORDER BY rowid",
        run_id,
    )
    return [Event(run, at, event, message, json.loads(data)) for run, at, event, message, data in rows]
