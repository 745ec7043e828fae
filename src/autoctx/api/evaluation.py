"""Scores a bundle with a scenario's saved agent and scorer. It learns nothing and changes nothing served."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from autoctx.api.bench import Sitting, bench
from autoctx.core.case import Case, Outcome
from autoctx.core.spend import Spend
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import intervals
from autoctx.reports.events import Listener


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
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Any,
) -> Evaluation:
    """Uses the learn cases, or the rows of `data`. An agent or scorer given as a function is given again."""
    with bench(Workspace(workspace), scenario, limits) as setup:
        tested = setup.bundle(bundle)
        with setup.sitting("evaluate", [tested], data, on_event) as sitting:
            played, outcomes = sitting.cases, sitting.contact.outcomes(tested, sitting.cases)
    unscored = sum(outcome.score is None for outcome in outcomes)
    figures = *estimate(played, outcomes), len(played), unscored, sitting.skipped
    return Evaluation(setup.name, tested.digest, *figures, errors_of(outcomes, sitting), sitting.spend)


def estimate(played: list[Case], outcomes: list[Outcome]) -> tuple[float | None, float | None, float | None]:
    scores = intervals.unit_scores(played, outcomes)
    return astuple(intervals.score(scores)) if scores else (None, None, None)


def errors_of(outcomes: list[Outcome], sitting: Sitting) -> list[str]:
    errors = list(dict.fromkeys(outcome.feedback for outcome in outcomes if outcome.error))[:3]
    suspect = sitting.contact.scenario.if_none_pass
    if suspect and not errors and not any(outcome.score for outcome in outcomes):
        return [f"{suspect} {outcome.feedback}" for outcome in outcomes[:1]]
    return errors
