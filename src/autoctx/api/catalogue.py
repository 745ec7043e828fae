"""The scenarios that can be run here: plugins, specs and saved data files."""

from dataclasses import asdict, dataclass, field

from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace
from autoctx.launch import spec_source
from autoctx.launch.preparation import is_plugin, known_names
from autoctx.scenarios import registry, spec_files
from autoctx.scenarios.data.options import DataOptions
from autoctx.scenarios.episodes.world import EpisodeSpec
from autoctx.scenarios.judge.spec import FAMILY, TaskSpec
from autoctx.store import cases, scenarios
from autoctx.store.database import Database


@dataclass(frozen=True)
class Listing:
    name: str
    family: str
    description: str
    served: str | None
    details: dict[str, object] = field(default_factory=dict)


def names(db: Database, place: Workspace) -> list[str]:
    """Without what `improve` and `mission` stored, which is a run and nothing to run again."""

    def one_off(name: str) -> bool:
        saved = scenarios.find(db, name)
        options = registry.options_of(saved.definition) if saved else None
        return bool(options and options.occasion)

    return [name for name in known_names(place, db) if not one_off(name)]


def saved_names(db: Database) -> list[str]:
    return scenarios.names(db)


def listing(db: Database, place: Workspace) -> list[Listing]:
    """One broken plugin or spec does not hide the others."""
    found = []
    for name in names(db, place):
        try:
            found.append(describe(db, name, place))
        except InputError as error:
            found.append(Listing(name, "unknown", str(error), None))
    return found


def describe(db: Database, name: str, place: Workspace) -> Listing:
    if not is_plugin(db, name) and (found := spec_source.find(place, db, name)):
        saved = scenarios.find(db, found.name)
        served = scenarios.served(db, found.name) if saved else None
        return Listing(found.name, found.spec.family, found.spec.description, served, _of_spec(found))
    saved = scenarios.find(db, name) if is_plugin(db, name) else scenarios.get(db, name)
    served = scenarios.served(db, name) if saved else None
    options = registry.options_of(saved.definition) if saved else None
    if saved and saved.definition.plugin in registry.STUDIES:
        return Listing(
            name, saved.definition.plugin.partition(":")[2], registry.task_of(saved.definition), served
        )
    if saved is None or options is None:
        plugin = registry.load_plugin(name)
        strategy: dict[str, object] = {"strategy": plugin.space.describe()} if plugin.space else {}
        return Listing(name, plugin.family, plugin.description, served, strategy)
    sizes = {side: cases.size(db, getattr(saved.definition, side)) for side in ("learn", "sealed")}
    details = _of_rows(options) | {f"{side}_cases": size for side, size in sizes.items()}
    rows = f"The rows of {options.path or 'a Python list'}."
    about = options.summary or (rows if saved.definition.plugin == registry.DATA else options.prompt or "")
    return Listing(name, options.family or FAMILY, about, served, details)


def _of_rows(options: DataOptions) -> dict[str, object]:
    return {
        **asdict(options.columns),
        "agent": options.agent or (options.route and f"{options.route.provider} {options.route.model}"),
        "scorer": options.scorer,
        "rubric": options.rubric and options.rubric.text,
        "choices": options.choices,
    }


def _of_spec(found: spec_source.Found) -> dict[str, object]:
    """A task's cases are only counted, since some are sealed."""
    spec = found.spec
    flag = f"--template {found.name}" if found.name in spec_files.TEMPLATES else f"--family {spec.family}"
    details: dict[str, object] = {
        "spec": found.path or f"built in; `autoctx scenario create {flag}` makes a copy to edit",
        "cases_written_by": spec.written_by,
    }
    if isinstance(spec, EpisodeSpec):
        return details | {"rules": spec.rules(), "max_steps": spec.max_steps}
    assert isinstance(spec, TaskSpec)
    weights = tuple(f"{dimension.name} ({dimension.weight:g})" for dimension in spec.rubric_dimensions)
    return details | {
        "task": spec.prompt,
        "rubric": spec.judge_rubric,
        "dimensions": weights,
        "cases": len(spec.cases),
    }
