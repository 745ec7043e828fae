"""Reads what a training came to from the store."""

import json
from dataclasses import dataclass

from autoctx.core.codec import decode
from autoctx.core.student import Comparison, trial_run
from autoctx.core.training import Training
from autoctx.store import runs
from autoctx.store.database import Database


@dataclass(frozen=True)
class StudentResult:
    history: str
    """The git command that shows the experiments."""
    training: Training | None = None
    trial_run: str | None = None
    comparison: Comparison | None = None


def student_of(db: Database, run_id: str) -> StudentResult:
    history = (runs.last_event(db, run_id, "history_written") or {}).get("log", "")
    if (trained := runs.last_event(db, run_id, "student_trained")) is None:
        return StudentResult(history)
    training = decode(Training, json.dumps(trained))
    if not runs.exists(db, trial := trial_run(run_id, training.model)):
        return StudentResult(history, training)
    compared = runs.last_event(db, trial, "student_compared")
    return StudentResult(
        history, training, trial, decode(Comparison, json.dumps(compared)) if compared else None
    )
