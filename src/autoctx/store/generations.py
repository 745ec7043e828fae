"""Finished generations and their attempts on learn cases."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from autoctx.core.run import Generation
from autoctx.store.database import Database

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
    """Of the scores of one side of a round. An unscored attempt counts as 0."""

    mean: float
    least: float
    most: float


def add(db: Database, generation: Generation, played: Sequence[StoredAttempt]) -> None:
    with db.transaction():
        db.insert("generations", [asdict(generation)])
        db.insert("attempts", [{"run_id": generation.run_id} | asdict(attempt) for attempt in played])


def of_run(db: Database, run_id: str, last: int | None = None) -> list[Generation]:
    sql = f"SELECT {_COLUMNS} FROM generations g WHERE run_id = ? ORDER BY generation_index DESC LIMIT ?"
    return [Generation(*row) for row in reversed(db.query(sql, run_id, last))]


def after(db: Database, run_id: str, number: int, most: int | None = None) -> list[Generation]:
    sql = f"SELECT {_COLUMNS} FROM generations g WHERE run_id = ? AND generation_index > ? "
    return [
        Generation(*row) for row in db.query(sql + "ORDER BY generation_index LIMIT ?", run_id, number, most)
    ]


def best_scores(db: Database, run_ids: list[str]) -> dict[str, list[float | None]]:
    """Each run's first parent's score, and then its best draft's after each generation."""
    rows = db.query(
        "SELECT run_id, first(parent_score ORDER BY generation_index), "
        "list(best_score ORDER BY generation_index) FROM generations "
        "WHERE run_id IN (SELECT unnest(?::VARCHAR[])) GROUP BY run_id",
        run_ids,
    )
    return {run_id: [first, *later] for run_id, first, later in rows}


def spreads(db: Database, run_id: str, after: int) -> dict[tuple[int, str], Spread]:
    """By generation and stage."""
    rows = db.query(
        "SELECT generation_index, stage, avg(score), min(score), max(score) FROM ("
        "SELECT *, coalesce((attempt ->> '$.outcome.score')::DOUBLE, 0) AS score FROM attempts "
        "WHERE run_id = ? AND generation_index > ?) GROUP BY ALL",
        run_id,
        after,
    )
    return {(number, stage): Spread(*figures) for number, stage, *figures in rows}


def of_scenario(
    db: Database, scenario: str, epoch: str | None = None, last: int | None = None
) -> list[Generation]:
    rows = db.query(
        f"SELECT {_COLUMNS} FROM generations g JOIN runs r USING (run_id) WHERE r.scenario = $1 "
        "AND ($2 IS NULL OR r.epoch = $2) ORDER BY r.created_at DESC, g.generation_index DESC LIMIT $3",
        scenario,
        epoch,
        last,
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


def attempts_by(db: Database, bundle: str, most: int) -> list[str]:
    rows = db.query(
        "SELECT attempt FROM attempts WHERE bundle = ? GROUP BY attempt ORDER BY min(rowid) LIMIT ?",
        bundle,
        most,
    )
    return [attempt for (attempt,) in rows]
