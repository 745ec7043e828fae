"""A workspace at a glance: what waits for a person, and its scenarios, runs and nights."""

from dataclasses import dataclass

from autoctx.api import nights
from autoctx.api.trial_view import TrialView, trial_view
from autoctx.api.view import View
from autoctx.core.run import Run
from autoctx.core.verdict import Verdict
from autoctx.core.workspace import Workspace
from autoctx.reports.history import origin_of
from autoctx.scenarios import registry
from autoctx.store import generations, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import Action

TREND_POINTS = 30
NEVER_SERVING = (registry.REVISION, registry.MISSION, registry.RECIPE)


@dataclass(frozen=True)
class RunRow(View):
    run: Run
    generations: int
    trend: list[float]
    """The best draft's score on learn cases, thinned to a few points."""
    verdict: Verdict | None


@dataclass(frozen=True)
class ScenarioRow(View):
    name: str
    served_by: Action | None
    """None for a scenario that has only records or notes."""
    since: str | None
    proof: Verdict | None


@dataclass(frozen=True)
class Overview(View):
    workspace: str
    """The name of its folder."""
    held: list[TrialView]
    scenarios: list[ScenarioRow]
    runs: list[RunRow]
    """The live ones, and then the newest."""
    nights: list[nights.Listed]
    more: bool
    """There are runs or nights past the limit."""


def overview(place: Workspace, db: Database, limit: int = 25) -> Overview:
    with db.transaction():
        every, listed = runs.of_kind(db, "improve"), nights.listing(db)
        rows = run_rows(db, sorted(every, key=lambda run: run.status != "running")[:limit])
        tried = {trial.id: trial for trial in trials.every(db)}
        standing = [row for name in scenarios.remembered(db) if (row := _scenario_row(db, name, tried))]
    held = [trial_view(db, trial) for trial in tried.values() if trial.held]
    return Overview(
        place.root.name, held, standing, rows, listed[:limit], max(len(every), len(listed)) > limit
    )


def run_rows(db: Database, listed: list[Run]) -> list[RunRow]:
    scores = generations.best_scores(db, [run.run_id for run in listed])
    verdicts = {trial.run_id: None if trial.state == "open" else trial.verdict for trial in trials.every(db)}

    def row(run: Run) -> RunRow:
        best = scores.get(run.run_id, [None])
        known = [score for score in best if score is not None]
        trend = known[: -1 : len(known) // TREND_POINTS + 1] + known[-1:]
        return RunRow(run, len(best) - 1, trend, verdicts.get(run.run_id))

    return [row(run) for run in listed]


def _scenario_row(db: Database, name: str, tried: dict[int, trials.Trial]) -> ScenarioRow | None:
    saved = scenarios.find(db, name)
    if saved is None:
        return ScenarioRow(name, None, None, None)
    if saved.definition.plugin in NEVER_SERVING:
        return None
    servings = scenarios.servings(db, name)
    origin = origin_of(servings)
    proof = tried[origin.trial].verdict if origin.trial else None
    return ScenarioRow(name, origin.action, servings[-1].created_at, proof)
