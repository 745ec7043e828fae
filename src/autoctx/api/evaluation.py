"""Scores a bundle with a scenario's saved agent and scorer. It learns nothing and changes nothing served."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from autoctx.api.configuration import configure, create_run, new_run_id, routes_for
from autoctx.api.options import Limits, Options, checked
from autoctx.api.ownership import owning, spending
from autoctx.api.preparation import Prepared, prepare, with_functions
from autoctx.api.serving import bundle_of, scenario_name
from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome, mark_of
from autoctx.core.codec import decode
from autoctx.core.errors import AutoctxError, Halt, InputError
from autoctx.core.route import Role, Route
from autoctx.core.spend import Spend
from autoctx.core.workspace import Workspace
from autoctx.knowledge.search import unseen_by
from autoctx.providers.routing import parse_prices
from autoctx.reports.events import EventLog, Listener
from autoctx.retrieval.view import Viewer
from autoctx.scenarios import registry
from autoctx.scenarios.contact import Contact
from autoctx.scenarios.data import columns, rows, scorers, table
from autoctx.scenarios.data.options import Columns, DataOptions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import cases, claims, runs, scenarios
from autoctx.store.database import Database

Z = 1.96


@dataclass(frozen=True)
class Evaluation:
    scenario: str
    bundle: str
    score: float | None
    low: float | None
    high: float | None
    """A 95% Wilson interval, which counts a group once."""
    cases: int
    unscored: int
    skipped: int
    """Cases that are sealed, or whose answer the bundle holds."""
    errors: list[str]
    spend: Spend


def evaluate(
    scenario: str,
    *,
    data: str | Path | None = None,
    bundle: str = "served",
    workspace: str | Path | None = None,
    on_event: Listener | None = None,
    **limits: Any,
) -> Evaluation:
    """Uses the learn cases, or the rows of `data`. An agent or scorer given as a function is given again."""
    started, place = time.monotonic(), Workspace(workspace)
    values, functions = with_functions(limits)
    checked(Limits, {key: value for key, value in values.items() if getattr(functions, key, None) is None})
    options = checked(Options, values)
    db = Database(place.database, create=False)
    name = scenario_name(db, scenario)
    tested = bundle_of(place, db, name, bundle)
    prepared = prepare(place, db, name, options, functions, _saved_model(place, db, name, options))
    db, run_id = Database(place.database), new_run_id("evaluate")
    with closing(prepared.scenario), owning(db, run_id):
        played, skipped = _cases(place, prepared, tested, data)
        config = configure(place.settings, prepared, options)
        create_run(db, run_id, "evaluate", config, prepared)
        if data is None:  # errors on these cases are shown
            cases.mark_seen(db, (case.mark for case in played))
        status = "failed"
        try:
            with spending(EventLog(place, db, run_id, on_event), config, started) as models:
                outcomes = Contact(
                    prepared.scenario, models, Viewer(prepared.learn + played), len(played)
                ).outcomes(tested, played)
            status = "completed"
        except Halt as halt:
            why = "was interrupted" if halt.on_request else f"reached --{halt.reason.replace('_', '-')}"
            raise AutoctxError(
                f"The evaluation of {len(played)} cases {why}. Run it again; remembered answers cost nothing."
            ) from halt
        finally:
            runs.update(db, run_id, status=status)
    errors = list(dict.fromkeys(outcome.feedback for outcome in outcomes if outcome.error))[:3]
    unscored = sum(outcome.score is None for outcome in outcomes)
    spend = Spend.of(claims.total(db, run_id))
    return Evaluation(
        name, tested.digest, *_estimate(played, outcomes), len(played), unscored, skipped, errors, spend
    )


def _saved_model(place: Workspace, db: Database, name: str, options: Options) -> dict[Role, Route]:
    """Today's settings may give the saved model a new address or price, but do not replace it."""
    saved = scenarios.find(db, name)
    if saved is None or saved.definition.plugin != registry.DATA:
        return {}
    route = decode(DataOptions, saved.definition.options).route
    if route is None:
        return {}
    today = routes_for(place.settings, options.price).get("competitor")
    if today and today.model == route.model:
        return {"competitor": today}
    return {"competitor": replace(route, price=parse_prices(options.price).get(route.model, route.price))}


def _cases(
    place: Workspace, prepared: Prepared, tested: Bundle, data: str | Path | None
) -> tuple[list[Case], int]:
    offered = prepared.learn
    if data is not None:
        if not isinstance(prepared.scenario, DataScenario):
            raise InputError(
                f"--data is for scenarios made from a data file, and {prepared.definition.name} is not."
            )
        options, read = prepared.scenario.options, table.read_table(place.root / data)
        saved, header = options.columns, {column.casefold() for column in read.header}
        group = saved.group if saved.group and saved.group.casefold() in header else None
        offered = rows.to_cases(
            read, columns.resolve(read, Columns(saved.inputs, saved.expected, group), needs_answers=False)
        )
        scorers.check_answers(options.scorer, offered)
    hidden = {case.mark for case in prepared.sealed} | {
        mark_of(example.text) for example in tested.of("example")
    }
    usable = unseen_by([tested], offered)
    played = [case for case in offered if case.mark not in hidden and usable(case)]
    if not played:
        raise InputError(
            "Every one of those rows is sealed or is an example in the bundle. Give other rows with --data."
        )
    return played, len(offered) - len(played)


def _estimate(played: list[Case], outcomes: list[Outcome]) -> tuple[float | None, float | None, float | None]:
    units: dict[str, list[float]] = {}
    for case, outcome in zip(played, outcomes, strict=True):
        if outcome.score is not None:
            units.setdefault(case.unit, []).append(outcome.score)
    if not units:
        return None, None, None
    mean, n = fmean(fmean(scores) for scores in units.values()), len(units)
    centre = (mean + Z * Z / (2 * n)) / (1 + Z * Z / n)
    half = Z * math.sqrt(mean * (1 - mean) / n + Z * Z / (4 * n * n)) / (1 + Z * Z / n)
    return mean, max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
