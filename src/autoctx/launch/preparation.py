"""Reads what the user named into a scenario that is ready to run. Nothing is stored or spent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from autoctx.core.bundle import tally
from autoctx.core.case import Case
from autoctx.core.codec import decode, encode
from autoctx.core.errors import InputError
from autoctx.core.route import Role, Route
from autoctx.core.run import Definition
from autoctx.core.workspace import Workspace, folder_name
from autoctx.gates.split import split
from autoctx.knowledge.inheritance import outdated
from autoctx.launch.options import DATA_ONLY, Options
from autoctx.scenarios import registry
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data import columns, rows, scorers, table
from autoctx.scenarios.data.options import GIVEN, Columns, DataOptions, Functions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import bundles, cases, scenarios, trials
from autoctx.store.database import Database

Source = str | Path | Iterable[Mapping[str, object]]
RELATED_SHARE = 0.2
CHAMPIONS = 3


@dataclass(frozen=True)
class Prepared:
    definition: Definition
    scenario: Scenario
    learn: list[Case]
    sealed: list[Case]
    routes: dict[Role, Route]
    notes: list[str]
    gone: frozenset[str] = frozenset()
    """Answers of a closed set that the last run's data had, and this data has not."""
    functions: Functions = field(default_factory=Functions)


def with_functions(values: Mapping[str, object]) -> tuple[dict[str, object], Functions]:
    """Separates an agent or scorer given as a Python object from the name that is stored for it."""
    given: dict[str, Callable[..., object]] = {
        key: value for key in ("agent", "scorer") if callable(value := values.get(key))
    }
    names = {
        key: GIVEN + getattr(value, "__qualname__", type(value).__name__) for key, value in given.items()
    }
    return {**values, **names}, Functions(**given)


def prepare(
    workspace: Workspace,
    db: Database,
    source: Source,
    options: Options,
    functions: Functions,
    routes: dict[Role, Route],
) -> Prepared:
    """The caller closes the scenario."""
    if isinstance(source, str) and source in registry.plugin_names():
        return _plugin(db, source, options, routes)

    path: Path | None = None
    if not isinstance(source, str | Path):
        name = options.name or "data"
    elif scenarios.find(db, str(source)) and not (workspace.root / source).is_file():
        name = str(source)
        if options.name not in (None, name):
            raise InputError("--name goes with a data file. To save it under another name, run the file.")
    else:
        path = _data_file(workspace, db, source)
        name = options.name or path.stem
    if folder_name(name, "scenario name") in registry.plugin_names():
        raise InputError(f"{name!r} is the name of a built-in scenario. Choose another with --name.")

    saved = scenarios.find(db, name)
    if saved and saved.definition.plugin != registry.DATA:
        raise InputError(f"The scenario plugin {name!r} is not installed. Install it in this environment.")
    data = _merged(
        workspace, decode(DataOptions, saved.definition.options) if saved else DataOptions(), options
    )
    stored = (
        [*cases.load(db, saved.definition.learn), *cases.load(db, saved.definition.sealed)] if saved else []
    )
    notes = []
    if (
        path is None
        and isinstance(source, str | Path)
        and data.path
        and (workspace.root / data.path).is_file()
    ):
        path = workspace.root / data.path
    if path is None and isinstance(source, str | Path):
        found = stored
        notes += [f"{data.path} is gone, so the rows stored with {name!r} are used."] if data.path else []
    else:
        read = table.read_table(path) if path else table.table_of(source)  # type: ignore[arg-type]
        resolved = columns.resolve(read, data.columns, needs_answers=data.scorer in scorers.BUILT_IN)
        found = rows.to_cases(read, resolved)
        data = replace(data, path=workspace.show(path) if path else "", columns=resolved)
        _refuse_unrelated(name, found, stored)
    scorers.check_answers(data.scorer, found)

    route = None if data.agent else routes.get("competitor", data.route)
    choices = rows.closed_set(found) if data.scorer in ("exact", "contains") else ()
    answers = {(case.expected or "").casefold() for case in found}
    gone = frozenset(answer for answer in rows.closed_set(stored) if answer.casefold() not in answers)
    if gone and (stale := outdated(bundles.load(db, scenarios.served(db, name)), gone)):
        notes.append(
            f"The data no longer has the answer {', '.join(sorted(gone))}, which the served bundle "
            f"still names in {tally(stale)}. The drafts have dropped those."
        )
    learn, sealed = split(found, cases.seen(db))
    scenario = DataScenario(replace(data, route=route, choices=choices), workspace, functions)
    sets = cases.digest_of(learn), cases.digest_of(sealed)
    definition = Definition(name, registry.DATA, encode(scenario.options), *sets)
    routes = {role: other for role, other in routes.items() if role != "competitor"}
    routes |= {"competitor": route} if route else {}
    return Prepared(definition, scenario, learn, sealed, routes, notes, gone, functions)


def _plugin(db: Database, name: str, options: Options, routes: dict[Role, Route]) -> Prepared:
    if unused := [flag for flag in DATA_ONLY if getattr(options, flag) not in (None, [])]:
        raise InputError(
            f"--{unused[0].replace('_', '-')} is for data files, and {name} is a built-in scenario."
        )
    scenario = registry.load_plugin(name)
    draw = sum(trial.level > 0 for trial in trials.of_scenario(db, name))
    won = [serving.bundle for serving in scenarios.servings(db, name) if serving.action == "promote"]
    drawn = scenario.cases_against(draw, [bundles.load(db, champion) for champion in won[-CHAMPIONS:]])
    learn, sealed = split(list({case.id: case for case in drawn}.values()), cases.seen(db))
    definition = Definition(name, name, "{}", cases.digest_of(learn), cases.digest_of(sealed))
    return Prepared(definition, scenario, learn, sealed, routes, [])


def _data_file(workspace: Workspace, db: Database, source: str | Path) -> Path:
    path = workspace.root / Path(source).expanduser()
    if not path.is_file():
        known = ", ".join(sorted({*registry.plugin_names(), *scenarios.names(db)}))
        raise InputError(
            f"{str(source)!r} is neither a data file nor a scenario. The scenarios here are: {known}."
        )
    return path


def _merged(workspace: Workspace, saved: DataOptions, options: Options) -> DataOptions:
    """What is not given again stays as it was saved, and an empty value clears it."""

    def pick(given: str | None, before: str | None) -> str | None:
        return before if given is None else given.strip() or None

    prompt = table.read_text(workspace.root / options.prompt) if options.prompt else saved.prompt
    if prompt is not None and not prompt.strip():
        raise InputError(f"The prompt file {options.prompt} is empty.")
    return DataOptions(
        path=saved.path,
        columns=Columns(
            tuple(options.input) or saved.columns.inputs,
            pick(options.expected, saved.columns.expected),
            pick(options.group, saved.columns.group),
            pick(options.must_pass, saved.columns.must_pass),
        ),
        prompt=prompt,
        agent=pick(options.agent, saved.agent),
        route=saved.route,
        scorer=pick(options.scorer, saved.scorer) or "exact",
        timeout=options.timeout or saved.timeout,
        usd_per_rollout=saved.usd_per_rollout if options.usd_per_rollout is None else options.usd_per_rollout,
        agent_version=pick(options.agent_version, saved.agent_version) or "",
    )


def _refuse_unrelated(name: str, found: list[Case], stored: list[Case]) -> None:
    new, old = {case.mark for case in found}, {case.mark for case in stored}
    if len(new & old) < RELATED_SHARE * min(len(new), len(old)):
        raise InputError(
            f"The scenario {name!r} already holds unrelated data: only {len(new & old)} of these {len(new)} "
            "inputs are in it. Give this data a name of its own with --name."
        )
