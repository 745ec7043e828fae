"""A scenario's written pages, read from the store, and the feedback that callers have left on it."""

import uuid

from autoctx.api import catalogue, recording
from autoctx.api.serving import bundle_of
from autoctx.core.errors import InputError
from autoctx.core.run import now
from autoctx.core.workspace import Workspace
from autoctx.launch.preparation import known_names
from autoctx.launch.spec_source import judged_task
from autoctx.packages.package import playbook_of
from autoctx.store import feedback, generations, scenarios
from autoctx.store.database import Database
from autoctx.store.feedback import Feedback


def playbook(place: Workspace, db: Database, name: str) -> str:
    """As autoctx last wrote it, so without a person's edit that nothing has tested."""
    written = scenarios.playbooks(db, name)
    return written[0][0] if written else playbook_of(bundle_of(place, db, name, "served"))


def analysis(db: Database, name: str, generation: int) -> str:
    rows = [row for row in generations.of_scenario(db, name) if row.generation_index == generation]
    if not rows:
        raise InputError(f"No run of {name} has a generation {generation}.")
    return f"{rows[-1].headline}\n\n{rows[-1].analysis}".strip()


def add_feedback(
    place: Workspace, name: str, output: str, score: float | None, notes: str, generation_id: str | None
) -> Feedback:
    """Nobody knows that a person gave it, so it is a record, and never part of the judge's check."""
    if score is None and not notes.strip():
        raise InputError("Give human_score, human_notes or both.")
    db = Database(place.database)
    if score is not None:
        spec = judged_task(place, db, name)
        known = name in known_names(place, db)
        task = spec.prompt if spec else catalogue.describe(db, name, place).description if known else ""
        recording.record(name, task or name, output, score, feedback=notes, workspace=place.root)
    given = Feedback(uuid.uuid4().hex[:12], name, output, score, notes, generation_id, now())
    feedback.add(db, given)
    return given


def latest_feedback(db: Database, name: str, limit: int) -> list[Feedback]:
    return feedback.latest(db, name, limit)
