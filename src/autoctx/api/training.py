"""Trains a student for a scenario, and routes to it if the promotion gate allows."""

from typing import Any

from autoctx.api import running
from autoctx.api.reading import database
from autoctx.api.serving import scenario_name
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch.options import Extension, checked
from autoctx.launch.preparation import with_functions, without_functions
from autoctx.launch.training import TrainFlags, recipe_study
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult


def train(
    scenario: str,
    *,
    run_id: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Any,
) -> RunResult:
    """The options are the flags of `autoctx train`. An agent or scorer given as a function is given again."""
    place, functions = Workspace(workspace), with_functions(options)[1]
    flags = checked(TrainFlags, without_functions(options))
    name = scenario_name(database(place), scenario)
    limits = flags.model_dump(include={*Extension.model_fields, "seed"}) | {"concurrency": None}
    return running.start(
        place, recipe_study(place, name, flags, functions), limits | {"run_id": run_id}, on_event
    )
