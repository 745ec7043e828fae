"""Stored runs: their state, committed steps, events, generations and attempts on learn cases."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from autoctx.core.case import Cost
from autoctx.core.run import Event, Generation, Run, RunConfig, now, orphaned
from autoctx.store import locks
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError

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
    resumed_at_claim: int


def create(db: Database, run_id: str, kind: str, config: RunConfig, config_json: str, epoch: str) -> None:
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


def of_kind(db: Database, kind: str) -> list[Run]:
    return _select(db, "kind = ?", kind)


def of_night(db: Database, night: str, kind: str | None = None) -> list[Run]:
    return _select(db, "night = $1 AND ($2 IS NULL OR kind = $2)", night, kind)


def every(db: Database) -> list[Run]:
    return _select(db, "true")


EPOCH_FROM, EPOCH_SEEN = "epoch: after generation", "epoch: seen at"
"""The steps of a run whose agent or scorer was found changed when it resumed."""


def latest_epoch(db: Database, scenario: str) -> str | None:
    """Return the epoch of the scenario's agent and scorer, as a run last found them."""
    epoch: str | None = db.value(
        "SELECT arg_max(epoch, coalesce(s.value, created_at)) FROM runs r LEFT JOIN steps s "
        "ON s.run_id = r.run_id AND s.key = ? WHERE scenario = ? AND kind = 'improve'",
        EPOCH_SEEN,
        scenario,
    )
    return epoch


def change_epoch(db: Database, run_id: str, epoch: str, generation: int) -> None:
    """Move a run to a new epoch, to which its generations so far do not belong.

    The scenario moves with it, unless a later run has given that another agent or scorer.
    """
    with db.transaction():
        if state(db, run_id).epoch == latest_epoch(db, get(db, run_id).scenario):
            set_step(db, run_id, EPOCH_SEEN, now())
        set_step(db, run_id, EPOCH_FROM, str(generation))
        update(db, run_id, epoch=epoch)


def current_trials(db: Database) -> dict[str, int]:
    """Return the trial of each run that has one. A run that is extended has none until it holds the next."""
    return dict(db.query("SELECT run_id, trial FROM runs WHERE trial IS NOT NULL"))


def trials_taken_up(db: Database) -> dict[int, list[str]]:
    """Return for each trial that was left open the runs that took it up, the earliest first."""
    rows = db.query(
        "SELECT coalesce((data ->> 'trial')::INTEGER, trial), list(run_id ORDER BY events.rowid) "
        "FROM events JOIN runs USING (run_id) WHERE event = 'trial_resumed' GROUP BY 1"
    )
    return dict(rows)


def state(db: Database, run_id: str) -> State:
    columns = ", ".join(field.name for field in fields(State))
    return State(*db.query(f"SELECT {columns} FROM runs WHERE run_id = ?", run_id)[0])


def config(db: Database, run_id: str) -> RunConfig:
    from autoctx.core.codec import decode  # pydantic is slow to import

    return decode(RunConfig, db.value("SELECT config FROM runs WHERE run_id = ?", run_id))


def request_stop(db: Database, run_id: str) -> None:
    with db.transaction():
        update(db, run_id, stop_requested=True)
        locks.signal_change(db)


def stop_requested(db: Database, run_id: str) -> bool:
    return bool(db.value("SELECT stop_requested FROM runs WHERE run_id = ?", run_id))


def step(db: Database, run_id: str, key: str) -> str | None:
    value: str | None = db.value("SELECT value FROM steps WHERE run_id = ? AND key = ?", run_id, key)
    return value


def commit_step(db: Database, run_id: str, key: str, value: str) -> None:
    db.insert("steps", [{"run_id": run_id, "key": key, "value": value}])


def set_step(db: Database, run_id: str, key: str, value: str) -> None:
    with db.transaction():
        if step(db, run_id, key) is None:
            commit_step(db, run_id, key, value)
        else:
            db.query("UPDATE steps SET value = ? WHERE run_id = ? AND key = ?", value, run_id, key)


def add_event(db: Database, event: Event) -> None:
    row = {"run_id": event.run_id, "created_at": event.at, "event": event.event, "message": event.message}
    db.insert("events", [row | {"data": json.dumps(event.data)}])


def last_event(db: Database, run_id: str, kind: str) -> dict[str, Any] | None:
    """Return the data of a run's last event of this kind."""
    data = db.value("SELECT arg_max(data, rowid) FROM events WHERE run_id = ? AND event = ?", run_id, kind)
    return None if data is None else dict(json.loads(data))


def last_of_scenario(db: Database, scenario: str, kind: str) -> dict[str, Any] | None:
    """Return the data of the last event of this kind in any run of the scenario."""
    data = db.value(
        "SELECT arg_max(data, events.rowid) FROM events JOIN runs USING (run_id) "
        "WHERE runs.scenario = ? AND event = ?",
        scenario,
        kind,
    )
    return None if data is None else dict(json.loads(data))


def event_data(db: Database, run_id: str, kind: str) -> list[dict[str, Any]]:
    rows = db.query("SELECT data FROM events WHERE run_id = ? AND event = ? ORDER BY rowid", run_id, kind)
    return [json.loads(data) for (data,) in rows]


def with_event(db: Database, kind: str) -> list[str]:
    """Return the ids of the runs that had such an event, the earliest first."""
    sql = "SELECT run_id FROM events WHERE event = ? GROUP BY run_id ORDER BY min(rowid)"
    return [run_id for (run_id,) in db.query(sql, kind)]


def events(db: Database, run_id: str | None = None) -> list[Event]:
    rows = db.query(
        "SELECT run_id, created_at, event, message, data FROM events "
        "WHERE $1 IS NULL OR run_id = $1 ORDER BY rowid",
        run_id,
    )
    return [Event(run, at, event, message, json.loads(data)) for run, at, event, message, data in rows]


def last_messages(db: Database, run_id: str, kind: str | None = None, most: int = 1) -> list[str]:
    """Return the latest messages that differ, oldest first."""
    rows = db.query(
        "SELECT message FROM events WHERE run_id = $1 AND ($2 IS NULL OR event = $2) "
        "GROUP BY message ORDER BY max(rowid) DESC LIMIT $3",
        run_id,
        kind,
        most,
    )
    return [message for (message,) in reversed(rows)]


_COLUMNS = ", ".join(f"g.{field.name}" for field in fields(Generation))


@dataclass(frozen=True)
class StoredAttempt:
    generation_index: int
    stage: str
    """`practice`, or the side in the round: `parent` or `child`."""
    bundle: str
    attempt: str


@dataclass(frozen=True)
class Spread:
    """The spread of one side's scores in a round. An unscored attempt counts as 0."""

    mean: float
    least: float
    most: float


def add_generation(db: Database, generation: Generation, played: Sequence[StoredAttempt]) -> None:
    with db.transaction():
        db.insert("generations", [asdict(generation)])
        db.insert("attempts", [{"run_id": generation.run_id} | asdict(attempt) for attempt in played])


def generations(db: Database, run_id: str, last: int | None = None) -> list[Generation]:
    sql = f"SELECT {_COLUMNS} FROM generations g WHERE run_id = ? ORDER BY generation_index DESC LIMIT ?"
    return [Generation(*row) for row in reversed(db.query(sql, run_id, last))]


def generations_after(db: Database, run_id: str, number: int, most: int | None = None) -> list[Generation]:
    sql = f"SELECT {_COLUMNS} FROM generations g WHERE run_id = ? AND generation_index > ? "
    return [
        Generation(*row) for row in db.query(sql + "ORDER BY generation_index LIMIT ?", run_id, number, most)
    ]


def best_scores(db: Database, run_ids: list[str]) -> dict[str, list[float | None]]:
    """Return each run's first parent's score, and then its best draft's after each generation."""
    rows = db.query(
        "SELECT run_id, first(parent_score ORDER BY generation_index), "
        "list(best_score ORDER BY generation_index) FROM generations "
        "WHERE run_id IN (SELECT unnest(?::VARCHAR[])) GROUP BY run_id",
        run_ids,
    )
    return {run_id: [first, *later] for run_id, first, later in rows}


def spreads(db: Database, run_id: str, after: int) -> dict[tuple[int, str], Spread]:
    """Return the spreads by generation and stage."""
    rows = db.query(
        "SELECT generation_index, stage, avg(score), min(score), max(score) FROM ("
        "SELECT *, coalesce((attempt ->> '$.outcome.score')::DOUBLE, 0) AS score FROM attempts "
        "WHERE run_id = ? AND generation_index > ?) GROUP BY ALL",
        run_id,
        after,
    )
    return {(number, stage): Spread(*figures) for number, stage, *figures in rows}


def costs(db: Database, run_id: str, after: int) -> dict[tuple[int, str], Cost]:
    """Return the mean cost of an answer by generation and stage, where any was measured."""
    rows = db.query(
        "SELECT generation_index, stage, CASE WHEN count(usd) = count(*) THEN avg(usd) END, "
        "round(avg(input_tokens))::INTEGER, round(avg(output_tokens))::INTEGER, avg(seconds) FROM ("
        "SELECT generation_index, stage, unnest(from_json(attempt -> '$.outcome.cost', ?)) FROM attempts "
        "WHERE run_id = ? AND generation_index > ?) WHERE input_tokens IS NOT NULL GROUP BY ALL",
        json.dumps(dict.fromkeys(("usd", "input_tokens", "output_tokens", "seconds"), "DOUBLE")),
        run_id,
        after,
    )
    return {(number, stage): Cost(*figures) for number, stage, *figures in rows}


def group_sizes(db: Database, run_id: str, after: int) -> dict[int, list[int]]:
    """Return for each round the number of its cases in each group, less those that only guard."""
    rows = db.query(
        "SELECT generation_index, list(size) FROM (SELECT generation_index, count(*) AS size FROM ("
        "SELECT generation_index, unnest(from_json(attempt -> '$.case', ?)) FROM attempts "
        "WHERE run_id = ? AND generation_index > ? AND stage = 'child') "
        'WHERE "group" IS NOT NULL AND must_pass IS NOT true AND regression IS NOT true '
        'GROUP BY generation_index, lower(trim("group"))) GROUP BY generation_index',
        json.dumps({"group": "VARCHAR", "must_pass": "BOOLEAN", "regression": "BOOLEAN"}),
        run_id,
        after,
    )
    return dict(rows)


def generations_of_scenario(
    db: Database, scenario: str, epoch: str | None = None, last: int | None = None
) -> list[Generation]:
    rows = db.query(
        f"SELECT {_COLUMNS} FROM generations g JOIN runs r USING (run_id) "
        "LEFT JOIN (SELECT run_id, value FROM steps WHERE key = $4) s USING (run_id) WHERE r.scenario = $1 "
        "AND ($2 IS NULL OR r.epoch = $2 AND g.generation_index > coalesce(s.value, '0')::INTEGER) "
        "ORDER BY r.created_at DESC, g.generation_index DESC LIMIT $3",
        scenario,
        epoch,
        last,
        EPOCH_FROM,
    )
    return [Generation(*row) for row in reversed(rows)]


def attempts(
    db: Database, run_id: str, generation: int | None = None, bundle: str | None = None
) -> list[StoredAttempt]:
    rows = db.query(
        "SELECT generation_index, stage, bundle, attempt FROM attempts "
        "WHERE run_id = $1 AND ($2 IS NULL OR generation_index = $2) AND ($3 IS NULL OR bundle = $3) "
        "ORDER BY rowid",
        run_id,
        generation,
        bundle,
    )
    return [StoredAttempt(*row) for row in rows]


def figures(db: Database, run_id: str, bundle: str) -> list[tuple[str, str]]:
    """Return each of a bundle's attempts as a hash of its input, and its outcome without the long texts."""
    rows = db.query(
        "SELECT md5(attempt ->> '$.case.input'), json_merge_patch(attempt -> '$.outcome', ?)::VARCHAR "
        "FROM attempts WHERE run_id = ? AND bundle = ? ORDER BY rowid",
        json.dumps(dict.fromkeys(("output", "feedback", "trace"), "")),
        run_id,
        bundle,
    )
    return [(case, outcome) for case, outcome in rows]


def attempts_by(db: Database, bundle: str, most: int) -> list[str]:
    rows = db.query(
        "SELECT attempt FROM attempts WHERE bundle = ? GROUP BY attempt ORDER BY min(rowid) LIMIT ?",
        bundle,
        most,
    )
    return [attempt for (attempt,) in rows]
