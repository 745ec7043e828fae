"""Finds scenario plugins, and opens a scenario from its stored definition."""

from importlib.metadata import entry_points

from autoctx.core.codec import decode
from autoctx.core.errors import InputError
from autoctx.core.recipe import PLUGIN
from autoctx.core.run import Definition
from autoctx.core.workspace import Workspace
from autoctx.scenarios.agent_scenario import AgentScenario
from autoctx.scenarios.base import Environment, Scenario
from autoctx.scenarios.data.options import DataOptions, Functions
from autoctx.scenarios.data.repo_scenario import RepoScenario
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.episodes.scenario import EpisodeScenario, briefing, stored_spec
from autoctx.scenarios.judge.revision import Revision
from autoctx.scenarios.kernels import study as kernels
from autoctx.scenarios.mission import Mission
from autoctx.scenarios.studies import program, recipe
from autoctx.scenarios.studies.study import Study

GROUP = "autoctx.scenarios"
DATA, EPISODES, REVISION, MISSION = "data", "autoctx:episodes", "autoctx:revision", "autoctx:mission"
WITH_AGENT: dict[str, type[AgentScenario]] = {
    DATA: DataScenario,
    EPISODES: EpisodeScenario,
    REVISION: Revision,
    MISSION: Mission,
}
"""The kinds that are no plugins. Their definitions hold `DataOptions`."""
KERNEL, PROGRAM, RECIPE = STUDIES = "autoctx:kernel", "autoctx:program", PLUGIN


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


def kind_of(plugin: str, options: DataOptions) -> type[AgentScenario]:
    return RepoScenario if options.repo else WITH_AGENT[plugin]


def open_scenario(
    definition: Definition, workspace: Workspace, functions: Functions | None = None
) -> Scenario:
    if options := options_of(definition):
        return kind_of(definition.plugin, options)(options, workspace, functions or Functions())
    if definition.plugin in STUDIES:
        return open_study(definition.plugin, definition.options, workspace, functions)
    return load_plugin(definition.plugin)


def open_study(plugin: str, options: str, workspace: Workspace, functions: Functions | None = None) -> Study:
    if plugin == RECIPE:
        return recipe.RecipeStudy(decode(recipe.RecipeOptions, options), functions or Functions())
    if plugin == KERNEL:
        return kernels.KernelStudy(decode(kernels.KernelOptions, options))
    return program.ProgramStudy(decode(program.ProgramOptions, options), workspace)


def options_of(definition: Definition) -> DataOptions | None:
    return decode(DataOptions, definition.options) if definition.plugin in WITH_AGENT else None


def task_of(definition: Definition) -> str:
    """The scenario's description, without starting its agent."""
    if definition.plugin == KERNEL:
        return kernels.describe(decode(kernels.KernelOptions, definition.options))
    if definition.plugin == RECIPE:
        return recipe.describe(decode(recipe.RecipeOptions, definition.options))
    if definition.plugin == PROGRAM:
        return program.describe(decode(program.ProgramOptions, definition.options))
    options = options_of(definition)
    if options is None:
        return load_plugin(definition.plugin).description
    return briefing(stored_spec(options)) if options.spec else options.prompt or derive_prompt(options)
