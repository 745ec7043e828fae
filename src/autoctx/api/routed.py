"""A routed answer in production, and the sampled check of it. No Prefect and no database."""

import json
import random
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autoctx.core import known
from autoctx.core.run import now
from autoctx.core.student import Routing, folder_of, routing_of
from autoctx.core.workspace import Workspace
from autoctx.gates import routing
from autoctx.gates.routing import agreement, drift
from autoctx.providers.local.pretrained import student_of
from autoctx_runtime.bundle import Bundle

CHECKS = "checks.jsonl"
_dice = random.SystemRandom()


def routed(workspace: Workspace, bundle: Bundle, query: str, teacher: Callable[[], str]) -> str:
    routing, check = routing_of(bundle), not bundle.strategy
    assert routing
    student = student_of(workspace.root, routing.model)
    found = student.answer(query)
    sampled = check and _dice.random() < workspace.settings.get(known.DRIFT_SAMPLE)
    local = routing.stands(found.probability)
    if sampled:
        try:
            closed = bool(student.config.brief.choices)
            _note(workspace.root, routing, agreement(found.text, teacher(), closed) if local else None)
        except Exception as error:  # the answer is at hand, and a check must not lose it
            warnings.warn(f"A check of the student against its teacher failed: {error!r}", stacklevel=3)
        else:
            if why := drift(routing, samples(workspace.root, routing.model)):
                undo = "`autoctx rollback` undoes the route"
                warnings.warn(f"The student {routing.model} has drifted: {why}. {undo}.", stacklevel=3)
    return found.text if local else teacher()


def _note(root: Path, routing: Routing, agreement: float | None) -> None:
    """Log one sample for the drift check, with no input and no answer."""
    with (folder_of(root, routing.model) / CHECKS).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"at": now(), "agreement": agreement}) + "\n")


def samples(root: Path, model: str) -> list[float | None]:
    found: list[float | None] = []
    with suppress(FileNotFoundError), (folder_of(root, model) / CHECKS).open("rb") as file:
        for line in deque(file, routing.WINDOW):
            with suppress(ValueError, KeyError, TypeError):  # a line that a crash cut short
                agreement = json.loads(line)["agreement"]
                found.append(None if agreement is None else float(agreement))
    return found
