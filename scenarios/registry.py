"""Finds scenario plugins, and opens a scenario from its stored definition."""

from importlib.metadata import entry_points

from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.run import Definition
from autoctx.core.workspace import Workspace
from autoctx.scenarios.base import Environment, Scenario
from autoctx.scenarios.data.options import DataOptions, Functions
from autoctx.scenarios.data.scenario import DataScenario

GROUP = "autoctx.scenarios"
DATA = "data"


def plugin_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_plugin(name: str) -> Environment:
    if name not in plugin_names():
        raise InputError(f"The scenario plugin {name!r} is not installed. Install it in this environment.")
    entry = entry_points(group=GROUP)[name]
    try:
        scenario = entry.load()()
    except Exception as error:
        raise InputError(f"The scenario plugin {name!r} ({entry.value}) failed to load: {error!r}") from error
    if not isinstance(scenario, Environment):
        raise InputError(f"{entry.value} must be a subclass of autoctx.scenarios.base.Environment.")
    return scenario


def open_scenario(
    definition: Definition, workspace: Workspace, functions: Functions | None = None
) -> Scenario:
    if definition.plugin != DATA:
        return load_plugin(definition.plugin)
    return DataScenario(decode(DataOptions, definition.options), workspace, functions or Functions())
