"""A scenario as it stands: what it serves, what its draft would change, and how it came to that."""

from dataclasses import dataclass

from autoctx.api.diffs import TITLES, readable
from autoctx.api.overview import RunRow, run_rows
from autoctx.api.serving import remembered_name
from autoctx.api.trial_view import TrialView, trial_view
from autoctx.api.view import View
from autoctx.core.bundle import WORKED, Bundle, Component, Kind
from autoctx.core.verdict import Credit
from autoctx.core.workspace import Workspace
from autoctx.knowledge import adoption
from autoctx.knowledge.growth import Policy
from autoctx.reports.history import History, history_of, origin_of, rollback_target
from autoctx.store import bundles, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import Serving

MOST_RUNS = 20


@dataclass(frozen=True)
class Entry(View):
    id: str
    text: str
    answer: str
    served: bool
    """Otherwise only the draft has it."""
    trial: int | None
    credit: Credit | None
    """What `trial`, which promoted it, says about this entry."""


@dataclass(frozen=True)
class Section(View):
    kind: Kind
    title: str
    entries: list[Entry]
    total: int


@dataclass(frozen=True)
class ScenarioView(View):
    name: str
    history: History | None
    """None for a scenario that has only records or notes."""
    origin: Serving | None
    """The serving that brought the served bundle."""
    rolls_back_to: str | None
    draft: str | None
    """Set when it differs from the served bundle."""
    playbook: list[Section]
    held: TrialView | None
    runs: list[RunRow]


def scenario_view(place: Workspace, db: Database, scenario: str, limit: int = 100) -> ScenarioView:
    """Each section of the playbook lists up to `limit` entries."""
    policy = Policy.of(place.settings)
    with db.transaction():
        name = remembered_name(db, scenario)
        history = history_of(db, name) if scenarios.find(db, name) else None
        served = bundles.load(db, history.served) if history else Bundle()
        draft = adoption.current_draft(db, name, policy)
        held = next((trial for trial in trials.of_scenario(db, name) if trial.held), None)
        own = run_rows(db, [run for run in runs.of_kind(db, "improve") if run.scenario == name][:MOST_RUNS])
    return ScenarioView(
        name=name,
        history=history,
        origin=origin_of(history.servings) if history else None,
        rolls_back_to=rollback_target(history.servings) if history else None,
        draft=draft.digest if history and draft.teacher != served.teacher else None,
        playbook=_playbook(served, draft, history, limit),
        held=trial_view(db, held) if held else None,
        runs=own,
    )


def _playbook(served: Bundle, draft: Bundle, history: History | None, limit: int) -> list[Section]:
    proofs = {i: (t.id, label) for t in (history.trials if history else ()) for i, label in t.credit.items()}
    waiting, sections = Bundle(tuple(draft.changes_from(served)[0])), []

    def entry(component: Component, is_served: bool) -> Entry:
        trial, credit = proofs.get(component.id, (None, None)) if is_served else (None, None)
        answer = component.answer if component.kind in WORKED else ""
        return Entry(component.id, readable(component), answer, is_served, trial, credit)

    for kind in sorted(TITLES, key=lambda kind: kind in WORKED):
        found = [(c, False) for c in waiting.of(kind)] + [(c, True) for c in served.of(kind)]
        if found:
            sections.append(Section(kind, TITLES[kind], [entry(*one) for one in found[:limit]], len(found)))
    return sections
