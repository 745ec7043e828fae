"""One generation's attempts, case by case. Only learn cases are ever stored for this."""

from dataclasses import dataclass

from autoctx.api.reading import pick_generation, status
from autoctx.core.case import Attempt
from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.run import Generation
from autoctx.scenarios import registry
from autoctx.store import bundles, generations, runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class Replay:
    run_id: str
    generation: Generation
    attempts: list[Attempt]
    case: int
    frames: list[str]
    """Of the attempt numbered `case`, where the scenario has something to watch."""


def replay(db: Database, run_id: str, number: int | None, case: int) -> Replay:
    row = pick_generation(status(db, run_id), number, best=False)
    if row is None:
        raise InputError(f"The run {run_id} has finished no generation, so there is nothing to replay.")
    stage = "child" if row.child else "practice"
    stored = generations.attempts(db, run_id, row.generation_index)
    attempts = [decode(Attempt, entry.attempt) for entry in stored if entry.stage == stage]
    if attempts and not 1 <= case <= len(attempts):
        raise InputError(f"--case must be from 1 to {len(attempts)}.")
    plugin, frames = runs.config(db, run_id).definition.plugin, []
    if attempts and plugin not in (*registry.WITH_AGENT, *registry.STUDIES):
        frames = registry.load_plugin(plugin).replay(
            bundles.load(db, row.child or row.parent), attempts[case - 1].case
        )
    elif attempts and plugin == registry.EPISODES:
        outcome = attempts[case - 1].outcome
        frames = [f"{outcome.trace}\n{outcome.feedback}"]
    return Replay(run_id, row, attempts, case, frames)
