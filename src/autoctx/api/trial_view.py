"""A trial as it stands, in aggregates: no sealed case, and no single pair's scores."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from autoctx.api.view import View
from autoctx.core.audit import Finding
from autoctx.core.bundle import describe_change
from autoctx.core.verdict import Pair, Verdict
from autoctx.gates import promotion
from autoctx.store import bundles, holds, trials
from autoctx.store.database import Database
from autoctx.store.trials import State, Trial

LOOKS = (10, 20, 30, 40, 60, 80, 100, 150, 200, 300, 400, 600, 800)
APART = 10
"""The step between two looks that were closer together would give single cases' scores away."""


@dataclass(frozen=True)
class Look(View):
    pairs: int
    effect: float
    low: float
    high: float


@dataclass(frozen=True)
class Holding(View):
    waits_for: Literal["audit", "approval"] | None
    description: str
    findings: list[Finding]


@dataclass(frozen=True)
class TrialView(View):
    id: int
    scenario: str
    run_id: str
    created_at: str
    state: State
    served: str
    """The bundle that was served when the trial opened."""
    candidate: str
    change: str
    planned: int
    """The most pairs that it may play."""
    level: float
    bar: float
    """The gain that has to be proven: 0, or less when no worse is enough."""
    span: float
    """Set in a study, where a difference d of scores stands for a ratio of 2 ** (d * span)."""
    looks: list[Look]
    """The gain and its interval as pairs came in. The last is the latest."""
    verdict: Verdict | None
    hold: Holding | None


def trial_view(db: Database, trial: Trial) -> TrialView:
    """Call it outside a transaction, since a long trial's intervals take a while."""
    with db.transaction():
        pairs, hold = tuple(trials.pairs(db, trial.id)), holds.find(db, trial.id)
        served, candidate = bundles.load(db, trial.served), bundles.load(db, trial.candidate)
    sizes = [*(n for n in LOOKS if n + APART <= len(pairs)), len(pairs)] if pairs else []
    findings = hold.audit.findings if hold and hold.audit else []
    return TrialView(
        id=trial.id,
        scenario=trial.scenario,
        run_id=trial.run_id,
        created_at=trial.created_at,
        state=trial.state,
        served=trial.served,
        candidate=trial.candidate,
        change=describe_change(served, candidate),
        planned=trial.planned,
        level=trial.level,
        bar=0.0 - promotion.slack(trial.margin, trial.clip) * trial.clip,
        span=trial.span,
        looks=[_look(pairs[:size], trial.terms) for size in sizes],
        verdict=None if trial.state == "open" else trial.verdict,
        hold=Holding(hold.waits_for, hold.describe(), findings) if hold else None,
    )


@lru_cache(maxsize=256)
def _look(pairs: tuple[Pair, ...], terms: tuple[int, float, float, float, float]) -> Look:
    found = promotion.verdict(pairs, *terms)
    return Look(found.pairs, found.effect, found.low, found.high)
