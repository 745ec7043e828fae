"""Repeats an agent on a goal until a verifier passes. It is a run like any other, so it stops and resumes."""

import uuid
from typing import Any

from autoctx.api import running
from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.spend import Caps
from autoctx.core.text import storable
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch.configuration import new_run_id
from autoctx.launch.described import Described, refuse_unused, with_agent
from autoctx.launch.options import FOR_ROWS, Options, checked
from autoctx.launch.preparation import with_functions
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import DataOptions

ATTEMPTS = 10
SECONDS = 1800.0


def mission(
    goal: str,
    *,
    verify_cmd: str,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Any,
) -> RunResult:
    """`gens` is the most attempts. `met_threshold` in the result says whether the verifier passed."""
    goal = storable(goal).strip()
    if not (goal and verify_cmd.strip()):
        raise InputError("A mission needs a goal, and a --verify-cmd that exits with 0 once it is reached.")
    given = checked(Options, with_functions(options)[0])
    refuse_unused(given, ("name", "tools", *FOR_ROWS), "is not for a mission")
    start = DataOptions(prompt=goal, verify_cmd=verify_cmd, timeout=SECONDS, occasion=uuid.uuid4().hex)
    attempts = ATTEMPTS if given.caps() == Caps() else None
    described = Described(
        new_run_id("mission"), registry.MISSION, with_agent(start, given), [Case(goal)], generations=attempts
    )
    return running.start(
        Workspace(workspace), described, options | {"run_id": given.run_id or described.name}, on_event
    )
