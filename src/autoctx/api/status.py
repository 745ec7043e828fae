"""Reads runs, also while they are live, and asks one to stop. Nothing slow is imported here."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from autoctx.core.model import Spend
from autoctx.core.run import Generation, Run
from autoctx.core.workspace import Workspace
from autoctx.store import claims, runs
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError

WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class RunStatus:
    run_id: str
    run: Run
    latest_generation: Generation | None
    generations: list[Generation]
    spend: Spend


def status(db: Database, run_id: str) -> RunStatus:
    with db.transaction():
        run, rows = runs.get(db, run_id), runs.generations(db, run_id)
        return RunStatus(run_id, run, rows[-1] if rows else None, rows, claims.spend_of(db, run))


def watch(db: Database, run_id: str) -> Iterator[RunStatus]:
    """Yield the status at first, after each generation, and at the end."""
    shown = -1
    while (now := status(db, run_id)).run.status == "running":
        if len(now.generations) != shown:
            shown = len(now.generations)
            yield now
        time.sleep(WATCH_SECONDS)
    yield now


def pick_generation(state: RunStatus, number: int | None, best: bool) -> Generation | None:
    if number is not None and best:
        raise InputError("Give --best or --generation, not both.")
    if number is not None:
        if not 1 <= number <= len(state.generations):
            raise InputError(
                f"The run {state.run_id} has no generation {number}; it has {len(state.generations)}."
            )
        return state.generations[number - 1]
    if best:
        return max(state.generations, key=lambda g: (g.gate_decision == "advance", g.elo), default=None)
    return state.latest_generation


def has_run(db: Database, run_id: str) -> bool:
    return runs.exists(db, run_id)


def all_runs(db: Database) -> list[Run]:
    return runs.of_kind(db, "improve")


def stop(db: Database, run_id: str) -> Run:
    """Stop a run, which finishes its calls in flight and then ends. One that has ended stays as it is."""
    with db.transaction():
        run = runs.get(db, run_id)
        if run.status == "running":
            runs.request_stop(db, run_id)
        elif run.cut_off:
            runs.update(db, run_id, status="stopped", stop_reason="stopped")
        return runs.get(db, run_id)


def cached_database(workspace: Workspace) -> Database:
    """Return a shared database, which takes the file only for a transaction and so keeps no run waiting."""
    return _opened(workspace.database, workspace.database.exists())


@lru_cache(maxsize=1)
def _opened(path: Path, exists: bool) -> Database:
    return Database(path, create=False)


def name_of(db: Database, given: str) -> str:
    """Return the scenario that a name or a data file stands for."""
    from autoctx.store.scenarios import scenario_name  # `status` has no need of it

    return scenario_name(db, given)
