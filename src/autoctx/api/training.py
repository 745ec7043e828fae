"""Trains a student for a scenario, and routes to it if the promotion gate allows."""

from pathlib import Path
from typing import Any

from autoctx.api import running
from autoctx.api.serving import scenario_name
from autoctx.core.workspace import Workspace
from autoctx.launch.options import Extension, checked
from autoctx.launch.preparation import with_functions
from autoctx.launch.training import TrainFlags, recipe_study
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult
from autoctx.store.database import Database


def train(
    scenario: str,
    *,
    run_id: str | None = None,
    workspace: str | Path | None = None,
    on_event: Listener | None = None,
    **options: Any,
) -> RunResult:
    """The options are the flags of `autoctx train`. An agent or scorer given as a function is given again."""
    place, (values, functions) = Workspace(workspace), with_functions(options)
    flags = checked(TrainFlags, {k: v for k, v in values.items() if getattr(functions, k, None) is None})
    name = scenario_name(Database(place.database, create=False), scenario)
    limits = flags.model_dump(include={*Extension.model_fields, "seed"}) | {"concurrency": None}
    return running.start(
        place, recipe_study(place, name, flags, functions), limits | {"run_id": run_id}, on_event
    )
