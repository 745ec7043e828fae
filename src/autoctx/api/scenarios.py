"""Lists and finds scenarios, and plays a strategy of the caller's own.

Such matches are on cases that no trial uses.
"""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Unpack

from autoctx.api.bundles import bundle_of
from autoctx.api.evaluate import estimate, open_evaluation
from autoctx.api.packages import harnesses
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.options import Limits
from autoctx.core.strategy import StrategySpace
from autoctx.core.text import brief
from autoctx.core.workspace import Folder, Workspace
from autoctx.executors.sandbox import Sandbox
from autoctx.runtime.sources.load import is_plugin, known_names
from autoctx.runtime.sources.spec import SpecFile, find_spec
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import DataOptions
from autoctx.scenarios.base import Environment
from autoctx.scenarios.episodes.world import EpisodeSpec
from autoctx.scenarios.judge.judge import FAMILY, TaskSpec
from autoctx.store import cases, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import ENTRIES, Bundle, Component, strategy_component
from autoctx_runtime.errors import InputError
from autoctx_runtime.view import Query

if TYPE_CHECKING:
    from autoctx_runtime.ranking import Hit


@dataclass(frozen=True)
class Listing:
    name: str
    family: str
    description: str
    served: str | None
    details: dict[str, object] = field(default_factory=dict)


def names(db: Database, workspace: Workspace) -> list[str]:
    """List the scenarios, without what `improve` and `mission` stored, which is nothing to run again."""

    def one_off(name: str) -> bool:
        saved = scenarios.find(db, name)
        options = registry.options_of(saved.definition) if saved else None
        return bool(options and options.occasion)

    return [name for name in known_names(workspace, db) if not one_off(name)]


def saved_names(db: Database) -> list[str]:
    return scenarios.names(db)


def listing(db: Database, workspace: Workspace) -> list[Listing]:
    """Describe each scenario. One broken plugin or spec does not hide the others."""
    found = []
    for name in names(db, workspace):
        try:
            found.append(describe(db, name, workspace))
        except InputError as error:
            found.append(Listing(name, "unknown", str(error), None))
    return found


def describe(db: Database, name: str, workspace: Workspace) -> Listing:
    if not is_plugin(db, name) and (found := find_spec(workspace, db, name)):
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


def _of_spec(found: SpecFile) -> dict[str, object]:
    """Describe a spec. A task's cases are only counted, since some are sealed."""
    spec = found.spec
    flag = f"--template {found.name}" if found.name in registry.TEMPLATES else f"--family {spec.family}"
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


SHOWN = 5


@dataclass(frozen=True)
class Suited:
    scenario_name: str
    family: str
    description: str
    learned: bool
    """It serves more than its baseline."""
    best_strategy: dict[str, float] | None
    lessons: list[str]
    relevance: float | None = None


def discover(workspace: Workspace, db: Database, query: str | None = None) -> list[Suited]:
    """List the scenarios, or with a query those that share a word with it, the best first."""
    listed = {listing.name: listing for listing in listing(db, workspace)}
    saved = {name: found for name in listed if (found := scenarios.find(db, name))}
    served = {
        name: bundle_of(workspace, db, name, "served") if name in saved else Bundle() for name in listed
    }

    def suited(name: str, relevance: float | None = None) -> Suited:
        listing, entries = listed[name], served[name].of(*ENTRIES)
        hits = [hit.entry for hit in _ranked(entries, query)] if query and entries else []
        lessons = [brief(entry.text, 300) for entry in dict.fromkeys(hits + entries)][:SHOWN]
        learned = name in saved and served[name].digest != saved[name].baseline
        about = brief(listing.description, 300)
        return Suited(name, listing.family, about, learned, served[name].strategy, lessons, relevance)

    if not (query and query.strip()):
        return [suited(name) for name in listed]
    pages = {
        Component("skill", " ".join([name.replace("_", " "), one.description, *_words(served[name])])): name
        for name, one in listed.items()
    }
    return [suited(pages[hit.entry], hit.score) for hit in _ranked(list(pages), query)]


def _ranked(entries: list[Component], query: str) -> list["Hit"]:
    from autoctx_runtime.ranking import Entries  # it loads numpy, which most runs do without

    return Entries(entries).rank(Query(query))


def _words(bundle: Bundle) -> list[str]:
    return [entry.text for entry in bundle.of(*ENTRIES)]


EXHIBITION = 10**6
"""The first draw of cases for this. Trials count theirs up from 0."""
CHECK = "\nimport json\ndef _check(text):\n    return list(validate_strategy(json.loads(text), None))\n"


@dataclass(frozen=True)
class Validation:
    valid: bool
    reason: str
    strategy: dict[str, float] | None = None
    """With its defaults filled in."""
    harness_loaded: tuple[str, ...] = ()
    harness_errors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Played:
    matches: int
    scores: list[float | None]
    mean_score: float | None
    low: float | None
    high: float | None
    outcomes: list[Outcome]
    served_scores: list[float | None]
    """On the same cases, where that was asked for."""


def _space(db: Database, name: str) -> StrategySpace:
    if is_plugin(db, name) and (space := registry.load_plugin(name).space):
        return space
    raise InputError(
        f"{name} is no game, so it takes no strategy. The games: {', '.join(registry.plugin_names())}."
    )


def validate(db: Database, name: str, strategy: Mapping[str, object], *, harness: bool = False) -> Validation:
    """Check a strategy; with `harness`, also by each stored `validate_strategy`, in the sandbox."""
    try:
        whole = _space(db, name).complete(strategy)
    except ValueError as error:
        return Validation(False, str(error))
    codes = {
        key: code for key, code in harnesses(db, name).items() if harness and "validate_strategy" in code
    }
    with closing(Sandbox()) as sandbox:
        errors = [f"{key}: {why}" for key, code in codes.items() for why in _objections(sandbox, code, whole)]
    return Validation(not errors, "; ".join(errors) or "ok", whole, tuple(codes), tuple(errors))


def _objections(sandbox: Sandbox, code: str, strategy: dict[str, float]) -> list[str]:
    try:
        match json.loads(sandbox.call(code + CHECK, "_check", json.dumps(strategy)) or "null"):
            case [passed, list(errors)]:
                return [] if passed else [*map(str, errors)] or ["it refused the strategy"]
    except CallError as error:
        return [f"it {error}"]
    return ["it did not return whether it passed and a list of errors"]


def play(
    name: str,
    strategy: Mapping[str, object],
    seeds: range,
    *,
    against_served: bool = False,
    workspace: Folder = None,
    **limits: Unpack[Limits],
) -> Played:
    ws = Workspace(workspace)
    checked = validate(Database.of(ws), name, strategy)
    if checked.strategy is None:
        raise InputError(f"That strategy is not allowed: {checked.reason}.")
    with open_evaluation(ws, name, limits) as setup:
        game = setup.prepared.scenario
        assert isinstance(game, Environment)
        sealed = cases.sealed_marks(setup.db) | {case.mark for case in setup.prepared.sealed}
        played = _exhibition(game, seeds, sealed)
        with setup.start_on("evaluate", played, None, seen=True) as eval_run:
            outcomes = eval_run.runner.outcomes(Bundle((strategy_component(checked.strategy),)), played)
            theirs = eval_run.runner.outcomes(setup.bundle("served"), played) if against_served else []
    scores, served = ([outcome.score for outcome in side] for side in (outcomes, theirs))
    return Played(len(played), scores, *estimate(played, outcomes), outcomes, served)


def _exhibition(game: Environment, seeds: range, sealed: set[str]) -> list[Case]:
    """Return unsealed cases for these seeds. A plugin may give the same cases in every draw."""
    size = len(game.cases(EXHIBITION))
    draws = {draw: game.cases(EXHIBITION + draw) for draw in {seed // size for seed in seeds}}
    shown = {draw: [case for case in drawn if case.mark not in sealed] for draw, drawn in draws.items()}
    return [shown[seed // size][seed % size % len(shown[seed // size])] for seed in seeds]
