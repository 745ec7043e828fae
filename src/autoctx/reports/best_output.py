"""The best output of a judged task, or the last of a mission."""

from dataclasses import dataclass

from autoctx.core.case import Attempt
from autoctx.core.codec import decode
from autoctx.store import generations
from autoctx.store.database import Database


@dataclass(frozen=True)
class Best:
    output: str
    score: float
    round: int


def best_of(db: Database, run_id: str, draft: str) -> Best | None:
    """Of the best draft, on learn cases; the earliest among equals."""
    stored = generations.attempts(db, run_id)
    own = [entry for entry in stored if entry.bundle == draft] or stored
    outcomes = [(decode(Attempt, entry.attempt).outcome, entry.generation_index) for entry in own]
    scored = [Best(o.output, o.score, number) for o, number in outcomes if o.score is not None]
    return max(scored, key=lambda best: best.score, default=None)
