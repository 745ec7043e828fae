"""Reads a spec file, a built-in spec or one output to revise as a scenario."""

import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.limits import read_text
from autoctx.core.options import FOR_ROWS, RunOptions
from autoctx.core.run import new_run_id
from autoctx.core.text import storable
from autoctx.core.workspace import Workspace
from autoctx.runtime.sources.data import (
    AgentSource,
    refuse_unused,
    stored_cases,
    with_agent,
    without_forgotten,
)
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import JUDGE, DataOptions
from autoctx.scenarios.episodes.scenario import stored_spec
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.scenarios.spec import Spec, validated
from autoctx.store import scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError


@dataclass(frozen=True)
class SpecFile:
    name: str
    spec: Spec
    path: str
    """Empty for a built-in one."""


def find_spec(workspace: Workspace, db: Database, source: str | Path) -> SpecFile | None:
    """Find a spec: a file, then the file of a saved scenario, then one in specs/, then a built-in."""
    name, path = str(source), workspace.path(source)
    if path.suffix.lower() in registry.SUFFIXES and (path.is_file() or not scenarios.find(db, name)):
        return _file(workspace, path, None)
    if path.is_file():
        return None
    if saved := scenarios.find(db, name):
        before = registry.options_of(saved.definition)
        if not (before and before.family):
            return None
        if before.path and (workspace.root / before.path).is_file():
            return _file(workspace, workspace.root / before.path, name)
        if before.path:
            return None
    if own := registry.in_workspace(workspace.root).get(name):
        return _file(workspace, own, name)
    if name in registry.BUILT_IN_SPECS:
        text = registry.example_of(registry.BUILT_IN_SPECS[name])
        return SpecFile(name, registry.read_spec(text, f"{name}.yaml"), "")
    return None


def judged_task(workspace: Workspace, db: Database, name: str) -> TaskSpec | None:
    """Return a scenario's spec, or what a spec would say of a data file that a judge scores."""
    if found := find_spec(workspace, db, name):
        return found.spec if isinstance(found.spec, TaskSpec) else None
    saved = scenarios.find(db, name)
    options = registry.options_of(saved.definition) if saved else None
    if not (saved and options and (rubric := options.rubric)):
        return None
    values = {
        "description": options.summary,
        "task_prompt": registry.task_of(saved.definition),
        "judge_rubric": rubric.text,
        "rubric_dimensions": [asdict(dimension) for dimension in rubric.dimensions],
        "reference_context": rubric.reference,
        "required_concepts": rubric.concepts,
        "quality_threshold": options.threshold,
    }
    return validated(TaskSpec, values, name)


def _file(workspace: Workspace, path: Path, name: str | None) -> SpecFile:
    """Read a spec's file. In specs/ it is known by its own name, so a copy of another is a new scenario."""
    spec = registry.read_spec(read_text(path), path.name)
    listed = path.parent == workspace.root / registry.FOLDER
    return SpecFile(name or (path.stem if listed else spec.name or path.stem), spec, workspace.show(path))


def load_spec(db: Database, name: str, found: SpecFile, options: RunOptions) -> AgentSource:
    refuse_unused(
        options, FOR_ROWS, f"is for data files. For {name}, edit a spec; `autoctx scenario create` makes one"
    )
    spec, saved = found.spec, scenarios.find(db, name)
    plugin = (
        registry.EPISODES
        if not isinstance(spec, TaskSpec)
        else registry.DATA
        if spec.cases
        else registry.REVISION
    )
    before = (
        registry.options_of(saved.definition) if saved else DataOptions(tools=plugin == registry.EPISODES)
    )
    if before is None or (saved and (before.family, saved.definition.plugin) != (spec.family, plugin)):
        raise InputError(f"{name!r} is already a scenario of another kind. Give this one a name with --name.")
    data = replace(_fresh(before, options), path=found.path, family=spec.family, summary=spec.description)
    if not isinstance(spec, TaskSpec):
        stored = spec.model_copy(update={"name": name, "written_by": ""}).model_dump_json()
        return _episodes(db, name, replace(data, spec=stored, written_by=spec.written_by), options)
    data = with_task(replace(data, written_by=spec.written_by), spec)
    if spec.cases:
        notes: list[str] = []
        return AgentSource(name, plugin, data, without_forgotten(db, spec.rows, notes), notes)
    refuse_unused(
        options, ("agent", "tools"), f"needs cases, and {found.path} has none: its one output is revised"
    )
    return AgentSource(name, plugin, data, [Case(spec.prompt)], generations=spec.max_rounds)


def with_task(options: DataOptions, spec: TaskSpec) -> DataOptions:
    return replace(
        options,
        prompt=spec.prompt,
        scorer=JUDGE,
        rubric=spec.rubric,
        threshold=spec.quality_threshold,
        revision_prompt=spec.revision_prompt,
    )


def as_saved(db: Database, saved: scenarios.Saved, before: DataOptions, options: RunOptions) -> AgentSource:
    """Load a scenario that has no file, or has lost it."""
    name, plugin = saved.definition.name, saved.definition.plugin
    refuse_unused(options, FOR_ROWS, f"is for data files, and {name} is not one")
    notes = [f"{before.path} is gone, so {name!r} is run as it was stored."] if before.path else []
    if plugin == registry.EPISODES:
        return replace(_episodes(db, name, _fresh(before, options), options), notes=notes)
    rounds = None if plugin == registry.DATA else TaskSpec.model_fields["max_rounds"].default
    return AgentSource(
        name, plugin, _fresh(before, options), stored_cases(db, saved), notes, generations=rounds
    )


def _fresh(before: DataOptions, options: RunOptions) -> DataOptions:
    return replace(with_agent(before, options), agent_source="", scorer_source="")


def _episodes(db: Database, name: str, data: DataOptions, options: RunOptions) -> AgentSource:
    refuse_unused(
        options, ("verify_cmd",), f"checks a text, and {name} is an environment, which scores itself"
    )
    return AgentSource(name, registry.EPISODES, data, stored_spec(data).cases(draw_of(db, name)))


def draw_of(db: Database, name: str) -> int:
    """Return the number of the current draw, since each trial is followed by new cases."""
    return sum(trial.level > 0 for trial in trials.of_scenario(db, name))


def revision_of(
    spec: TaskSpec, text: str, output: str | None, rounds: int | None = None, verify_cmd: str | None = None
) -> AgentSource:
    """Describe a revision. `text` is what the output answers: the task itself, or one input of it."""
    prompt = spec.prompt if text == spec.prompt else f"{spec.prompt}\n\n{text}"
    options = replace(
        with_task(DataOptions(), spec),
        prompt=prompt,
        output=storable(output) if output and output.strip() else "",
        verify_cmd=verify_cmd,
        occasion=uuid.uuid4().hex,
    )
    return AgentSource(
        new_run_id("improve"),
        registry.REVISION,
        options,
        [Case(prompt)],
        generations=rounds or spec.max_rounds,
    )
