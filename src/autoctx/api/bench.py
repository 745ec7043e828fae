"""A scenario set up for measuring: its agent, its scorer and cases that are safe to show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autoctx.api.reading import database
from autoctx.api.serving import bundle_of, scenario_name
from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, mark_of
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.route import Role, Route
from autoctx.core.spend import Spend
from autoctx.core.workspace import Workspace
from autoctx.knowledge.adoption import current_draft
from autoctx.knowledge.growth import Policy
from autoctx.knowledge.search import trained_on, unseen_by
from autoctx.launch.configuration import configure, routes_for
from autoctx.launch.options import Limits, Options, checked
from autoctx.launch.ownership import side_run
from autoctx.launch.preparation import (
    Prepared,
    is_plugin,
    known_names,
    prepare,
    with_functions,
    without_functions,
)
from autoctx.providers.routing import parse_prices
from autoctx.reports.events import EventLog, Listener
from autoctx.retrieval.view import Viewer
from autoctx.scenarios import registry
from autoctx.scenarios.contact import Contact
from autoctx.scenarios.data import columns, rows, scorers, table
from autoctx.scenarios.data.options import Columns
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import cases, runs, scenarios
from autoctx.store.database import Database


@dataclass(frozen=True)
class Sitting:
    contact: Contact
    log: EventLog
    cases: list[Case]
    """In a fixed order that has nothing to do with their content."""
    skipped: int

    @property
    def spend(self) -> Spend:
        return self.contact.models.ledger.books.spend


@dataclass(frozen=True)
class Bench:
    place: Workspace
    db: Database
    prepared: Prepared
    options: Options

    @property
    def name(self) -> str:
        return self.prepared.definition.name

    def bundle(self, which: str) -> Bundle:
        """A scenario that has never been run serves its baseline."""
        baseline, saved = self.prepared.scenario.baseline(), scenarios.find(self.db, self.name)
        if which == "none" or (which == "served" and not saved):
            return baseline
        if which == "draft" and not saved:
            return current_draft(self.db, self.name, Policy.of(self.place.settings), baseline=baseline)
        return bundle_of(self.place, self.db, self.name, which)

    @contextmanager
    def sitting(
        self, kind: runs.Kind, tested: Sequence[Bundle], data: str | Path | None, listener: Listener | None
    ) -> Iterator[Sitting]:
        """On the learn cases or the rows of `data`, less the examples of the `tested` bundles."""
        prepared = self.prepared
        offered = prepared.learn if data is None else self.rows(data)
        hidden = {case.mark for case in prepared.sealed}
        hidden |= {mark_of(example.text) for bundle in tested for example in bundle.of("example")}
        taught = trained_on(tested, prepared.learn)
        hidden |= {case.mark for case in prepared.learn if case.unit in taught}
        usable = unseen_by([bundle.teacher for bundle in tested], offered)
        played = sorted(
            (c for c in offered if c.mark not in hidden and usable(c)), key=lambda c: digest(c.unit)
        )
        if not played:
            raise InputError(
                "Each of those rows is sealed or is an example in the bundle. Give others with --data."
            )
        with self.playing(kind, played, listener, seen=data is None) as sitting:  # its errors are shown
            for warning in prepared.scenario.cautions:
                sitting.log.warn(warning)
            yield replace(sitting, skipped=len(offered) - len(played))

    @contextmanager
    def playing(
        self, kind: runs.Kind, played: list[Case], listener: Listener | None, *, seen: bool
    ) -> Iterator[Sitting]:
        """With `seen`, those cases can never be sealed afterwards."""
        prepared, config = self.prepared, configure(self.place, self.prepared, self.options)
        with side_run(self.place, kind, config, prepared.scenario.epoch, listener) as (log, models):
            if seen:
                cases.mark_seen(log.db, (case.mark for case in played))
            contact = Contact(prepared.scenario, models, Viewer(prepared.learn + played), len(played))
            yield Sitting(contact, log, played, 0)

    def rows(self, data: str | Path, *, answered: bool = True) -> list[Case]:
        if not isinstance(self.prepared.scenario, DataScenario):
            raise InputError(
                f"--data is for scenarios whose cases are rows, and those of {self.name} are not."
            )
        options = self.prepared.scenario.options
        read = table.read_table(self.place.path(data), options.columns.inputs)
        saved, header = options.columns, {column.casefold() for column in read.header}
        group = saved.group if saved.group and read.column(saved.group) else None
        wanted = Columns(saved.inputs, saved.expected, group)
        if header == {"input", "expected"}:  # as in regressions.jsonl
            wanted = Columns(("input",), "expected")
        if not answered:
            named = columns.resolve(read, Columns(saved.inputs, group=group), needs_answers=False)
            return rows.to_cases(read, replace(named, expected=None))
        found = rows.to_cases(read, columns.resolve(read, wanted, needs_answers=False))
        scorers.check_answers(options.scorer, found)
        return found


@contextmanager
def bench(
    place: Workspace, source: str | Path, given: Mapping[str, Any], *, saved: bool = True
) -> Iterator[Bench]:
    """With `saved`, only limits may be given, and an agent or scorer that was given as a function."""
    values, functions = with_functions(given)
    if saved:
        checked(Limits, without_functions(given))
    options, db = checked(Options, values), database(place)
    name = options.name or scenario_name(db, str(source))
    if saved and name not in known_names(place, db):
        scenarios.get(db, name)
    routes = _model(place, db, name, options)
    prepared = prepare(place, db, name if saved else source, options, functions, routes, measuring=True)
    with closing(prepared.scenario):
        yield Bench(place, db, prepared, options)


def _model(place: Workspace, db: Database, name: str, options: Options) -> dict[Role, Route]:
    """Today's settings may give the saved model a new address or price, but do not replace it."""
    if is_plugin(db, name) or options.agent:
        return {}
    saved = scenarios.find(db, name)
    before = registry.options_of(saved.definition) if saved else None
    route = before.route if before else None
    if saved and route is None and options.agent is None:
        return {}
    today = routes_for(place.settings, options.price).get("competitor")
    if route is None or (today and today.model == route.model):
        return {"competitor": today} if today else {}
    return {"competitor": replace(route, price=parse_prices(options.price).get(route.model, route.price))}
