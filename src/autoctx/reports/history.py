"""A scenario's past: what was served, and each trial with the credit that it gives."""

from dataclasses import dataclass

from autoctx.core.bundle import describe_change
from autoctx.core.verdict import Credit, Verdict
from autoctx.gates.credit import credit
from autoctx.store import bundles, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import Serving


@dataclass(frozen=True)
class TrialRecord:
    id: int
    run_id: str
    created_at: str
    state: str
    level: float
    incumbent: str
    candidate: str
    change: str
    verdict: Verdict | None
    credit: dict[str, Credit]
    """By component id; empty unless the trial promoted."""


@dataclass(frozen=True)
class History:
    scenario: str
    served: str
    servings: list[Serving]
    trials: list[TrialRecord]

    @property
    def standing(self) -> str:
        """Why the served bundle is served."""
        origin = origin_of(self.servings)
        proof = next((trial.verdict for trial in self.trials if trial.id == origin.trial), None)
        if proof:
            return proof.describe()
        return (
            "forced, without proof" if origin.action == "force" else "the baseline; nothing learned is served"
        )


def origin_of(servings: list[Serving]) -> Serving:
    """The serving that brought the served bundle, other than by a rollback."""
    return next(s for s in reversed(servings) if s.bundle == servings[-1].bundle and s.action != "rollback")


def rollback_target(servings: list[Serving]) -> str | None:
    stack: list[str] = []
    for serving in servings:
        below = stack[:-1] if serving.action in ("rollback", "baseline") else stack
        stack = below if serving.action == "rollback" else [*below, serving.bundle]
    return stack[-2] if stack[1:] else None


def history_of(db: Database, name: str) -> History:
    records = []
    with db.transaction():
        servings = scenarios.servings(db, name)
        for trial in trials.of_scenario(db, name):
            incumbent, candidate = bundles.load(db, trial.incumbent), bundles.load(db, trial.candidate)
            records.append(
                TrialRecord(
                    id=trial.id,
                    run_id=trial.run_id,
                    created_at=trial.created_at,
                    state=trial.state,
                    level=trial.level,
                    incumbent=trial.incumbent,
                    candidate=trial.candidate,
                    change=describe_change(bundles.load(db, trial.served), candidate),
                    verdict=trial.verdict,
                    credit=credit(incumbent, candidate) if trial.promoted and trial.margin <= 0 else {},
                )
            )
    return History(name, servings[-1].bundle, servings, records)
