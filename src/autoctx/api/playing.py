"""Checks and plays a strategy of the caller's own, on cases that no trial uses."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from autoctx.api.artifacts import harnesses
from autoctx.api.bench import bench
from autoctx.api.evaluation import estimate
from autoctx.api.reading import database
from autoctx.core.bundle import Bundle, strategy_component
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.strategy import StrategySpace
from autoctx.core.workspace import Folder, Workspace
from autoctx.executors.sandbox import Sandbox
from autoctx.launch.preparation import is_plugin
from autoctx.scenarios import registry
from autoctx.scenarios.base import Environment
from autoctx.store import cases
from autoctx.store.database import Database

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
    """With `harness`, also by each imported or published `validate_strategy`, in the sandbox."""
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
    **limits: Any,
) -> Played:
    place = Workspace(workspace)
    checked = validate(database(place), name, strategy)
    if checked.strategy is None:
        raise InputError(f"That strategy is not allowed: {checked.reason}.")
    with bench(place, name, limits) as setup:
        game = setup.prepared.scenario
        assert isinstance(game, Environment)
        sealed = cases.sealed_marks(setup.db) | {case.mark for case in setup.prepared.sealed}
        played = _exhibition(game, seeds, sealed)
        with setup.playing("evaluate", played, None, seen=True) as sitting:
            outcomes = sitting.contact.outcomes(Bundle((strategy_component(checked.strategy),)), played)
            theirs = sitting.contact.outcomes(setup.bundle("served"), played) if against_served else []
    scores, served = ([outcome.score for outcome in side] for side in (outcomes, theirs))
    return Played(len(played), scores, *estimate(played, outcomes), outcomes, served)


def _exhibition(game: Environment, seeds: range, sealed: set[str]) -> list[Case]:
    """A plugin may give the same cases in every draw, so the sealed ones are taken out even so."""
    size = len(game.cases(EXHIBITION))
    draws = {draw: game.cases(EXHIBITION + draw) for draw in {seed // size for seed in seeds}}
    shown = {draw: [case for case in drawn if case.mark not in sealed] for draw, drawn in draws.items()}
    return [shown[seed // size][seed % size % len(shown[seed // size])] for seed in seeds]
