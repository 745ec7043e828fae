"""The kinds of scenario: finds plugins and spec files, and opens a scenario from its stored definition."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from autoctx.core.codec import decode
from autoctx.core.run import MISSION, Definition
from autoctx.core.text import brief
from autoctx.core.training import PLUGIN
from autoctx.core.workspace import Workspace
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.agent_options import DataOptions, Functions
from autoctx.scenarios.base import Environment, Scenario
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.episodes.families import FAMILIES, spec_of
from autoctx.scenarios.episodes.scenario import EpisodeScenario, briefing, stored_spec
from autoctx.scenarios.judge.judge import FAMILY, TaskSpec
from autoctx.scenarios.judge.revision import Revision
from autoctx.scenarios.kernels import study
from autoctx.scenarios.mission import Mission
from autoctx.scenarios.repo.scenario import RepoScenario
from autoctx.scenarios.spec import Spec, parse
from autoctx.scenarios.studies import program, recipe
from autoctx.scenarios.studies.study import Study
from autoctx_runtime.errors import InputError

GROUP = "autoctx.scenarios"
DATA, EPISODES, REVISION = "data", "autoctx:episodes", "autoctx:revision"
WITH_AGENT: dict[str, type[AgentScenario]] = {
    DATA: DataScenario,
    EPISODES: EpisodeScenario,
    REVISION: Revision,
    MISSION: Mission,
}
"""The kinds that are no plugins. Their definitions hold `DataOptions`."""
KERNEL, PROGRAM, RECIPE = "autoctx:kernel", "autoctx:program", PLUGIN


class StudyKind(NamedTuple):
    options: type[Any]
    open: Callable[[Any, Workspace, Functions], Study]
    describe: Callable[[Any], str]


STUDIES = {
    KERNEL: StudyKind(study.KernelOptions, lambda options, *_: study.KernelStudy(options), study.describe),
    PROGRAM: StudyKind(
        program.ProgramOptions, lambda o, ws, _: program.ProgramStudy(o, ws), program.describe
    ),
    RECIPE: StudyKind(
        recipe.RecipeOptions, lambda o, _, given: recipe.RecipeStudy(o, given), recipe.describe
    ),
}


def _installed() -> EntryPoints:
    folders = [path for path in map(Path, sys.path) if path.is_dir()]
    return _plugins_in(tuple((folder, folder.stat().st_mtime_ns) for folder in folders))


@lru_cache(maxsize=1)
def _plugins_in(folders: object) -> EntryPoints:
    """Read the entry points once between installs, since that opens a file of every installed package."""
    return entry_points(group=GROUP)


def plugin_names() -> list[str]:
    return sorted(_installed().names)


def load_plugin(name: str) -> Environment:
    if name not in (installed := _installed()).names:
        raise InputError(f"The scenario plugin {name!r} is not installed. Install it in this environment.")
    entry = installed[name]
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
    kind = STUDIES[plugin]
    return kind.open(decode(kind.options, options), workspace, functions or Functions())


def options_of(definition: Definition) -> DataOptions | None:
    return decode(DataOptions, definition.options) if definition.plugin in WITH_AGENT else None


def task_of(definition: Definition) -> str:
    """Return the scenario's description, without starting its agent."""
    if kind := STUDIES.get(definition.plugin):
        return kind.describe(decode(kind.options, definition.options))
    options = options_of(definition)
    if options is None:
        return load_plugin(definition.plugin).description
    return briefing(stored_spec(options)) if options.spec else options.prompt or derive_prompt(options)


FOLDER = "specs"
SUFFIXES = (".yaml", ".yml")
TEMPLATES = ("postmortem", "support_reply", "code_review", "proof", "clinical_protocol")
BUILT_IN_SPECS = {
    "support_reply": FAMILY,
    "service_recovery": "simulation",
    "config_repair": "artifact_editing",
    "outage_diagnosis": "investigation",
    "order_fulfilment": "workflow",
    "supplier_contract": "negotiation",
    "customer_migration": "schema_evolution",
    "flaky_tools": "tool_fragility",
    "access_desk": "operator_loop",
    "report_assembly": "coordination",
}
WRITABLE = {
    FAMILY: "write a text, such as a reply, a report or code, which a judge scores by a rubric"
} | FAMILIES


def family_named(given: str) -> str:
    """Return the family's proper name, or raise ValueError."""
    family = given.strip().lower().replace("-", "_").replace(" ", "_")
    if family == "game":
        raise ValueError("a game is a plugin in Python, and has no spec. See docs/scenarios.md")
    if family not in WRITABLE:
        raise ValueError(f"it must be one of {', '.join(WRITABLE)}, not {brief(given, 40)!r}")
    return family


def _kind_of(values: Mapping[str, Any]) -> type[Spec]:
    if "scenarios" in values and "family" not in values:
        raise ValueError("it is missing. If this is a campaign, start it with `autoctx campaign run`")
    family = family_named(str(values.get("family", FAMILY)))
    return TaskSpec if family == FAMILY else spec_of(family)


def read_spec(text: str, file_name: str) -> Spec:
    return parse(text, file_name, _kind_of)


def template(given: str) -> str:
    name = given.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in TEMPLATES:
        raise InputError(f"There is no template {brief(given)!r}. They are: {', '.join(TEMPLATES)}.")
    return files("autoctx.scenarios.judge").joinpath("templates", f"{name}.yaml").read_text(encoding="utf-8")


def example_of(family: str) -> str:
    """Return the text of that family's built-in scenario."""
    if family == FAMILY:
        return template("support_reply")
    return files("autoctx.scenarios.episodes.families").joinpath(f"{family}.yaml").read_text(encoding="utf-8")


def in_workspace(root: Path) -> dict[str, Path]:
    found = sorted((root / FOLDER).glob("[!.]*"), reverse=True)
    return {path.stem: path for path in found if path.suffix.lower() in SUFFIXES and path.is_file()}
