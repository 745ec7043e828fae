"""The first stages of a distillation: the examples are written out, and the student is trained."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from statistics import fmean

from autoctx.core.errors import Halt
from autoctx.core.training import Training
from autoctx.reports import training_files
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.store import runs
from autoctx.tasks.session import Session
from autoctx.tasks.step import step

SAY_SECONDS = 10.0


@step("export", "export")
def export(session: Session, study: RecipeStudy) -> None:
    """Writes exactly what the student is taught and validated on."""
    folder = session.log.workspace.runs / session.run_id / "artifacts"
    for name, side in zip(("train", "validation"), study.sides(session.models), strict=True):
        rows = [training_files.chat(study.options.brief.prompt, example) for example in side]
        training_files.write_rows(folder / f"{name}.jsonl", rows)


@step("train", "train")
def train(session: Session, study: RecipeStudy) -> str:
    """Trains the best recipe in full, and returns the model's id."""
    o, trained = study.options, study.train(session.bundle(session.search.champion.digest), session.models)
    found = Training(
        model=trained.model,
        scenario=o.scenario,
        student=o.brief.describe(),
        backend=o.backend,
        device=trained.device,
        examples=o.size,
        model_labelled=o.model_labelled,
        steps=trained.steps,
        planned_steps=trained.planned,
        seconds=round(trained.seconds + study.spent(session.models), 1),
        validation_loss=fmean(trained.losses),
    )
    if runs.last_event(session.db, session.run_id, "student_trained") != asdict(found):
        session.emit("student_trained", found.describe(), **asdict(found))
    return trained.model


@contextmanager
def watched(session: Session) -> Iterator[None]:
    """Shows a training's progress. A stop does not wait for it, since it goes on from its checkpoint."""
    ledger, usual = session.models.ledger, session.models.ledger.on_wait
    said, at = "", 0.0

    def look() -> None:
        nonlocal said, at
        if not (line := session.models.jobs.progress):
            usual()
            return
        session.log.tick(line)
        if line != said and (time.monotonic() - at > SAY_SECONDS or not line.startswith("step")):
            said, at = line, time.monotonic()
            session.emit("training_progress", f"training: {line}")
        session.books.check_for_stop()
        if session.books.halted and not session.config.executor.rental:  # a sandbox would go on costing
            raise Halt(session.books.halted)

    ledger.on_wait = look
    try:
        yield
    finally:
        ledger.on_wait = usual
