"""The students of a workspace: where each came from, how it scored, and whether it is served."""

from dataclasses import dataclass
from statistics import fmean

from autoctx.api.routed import samples
from autoctx.core.student import Comparison, routing_of
from autoctx.core.training import Training
from autoctx.core.verdict import Verdict
from autoctx.core.workspace import Workspace
from autoctx.gates.drift import drift
from autoctx.reports.result import RunResult, result_of
from autoctx.store import bundles, runs, scenarios
from autoctx.store.database import Database


@dataclass(frozen=True)
class Checks:
    """The latest sampled calls of production."""

    samples: int
    share: float
    agreement: float | None
    drift: str | None


@dataclass(frozen=True)
class Model:
    id: str
    scenario: str
    status: str
    run_id: str
    teacher: str | None
    bundle: str | None
    """The digests of what it was compared with, and of the pair."""
    training: Training
    comparison: Comparison | None
    verdict: Verdict | None
    checks: Checks | None

    def lines(self) -> list[str]:
        taught = f", with the teacher {self.teacher[:12]}" if self.teacher else ""
        pair = f", in the bundle {self.bundle[:12]}" if self.bundle else ""
        lines = [f"From {self.run_id}{taught}{pair}.", self.training.describe()]
        lines += self.comparison.lines() if self.comparison else []
        lines += [f"Verdict: {self.verdict.describe()}."] if self.verdict else []
        if checks := self.checks:
            agreed = (
                "" if checks.agreement is None else f", and agreed with the teacher on {checks.agreement:.0%}"
            )
            lines.append(
                f"In production it answered {checks.share:.0%} of {checks.samples} sampled calls{agreed}."
            )
            lines += [f"Drift: {checks.drift}. `autoctx rollback` undoes the route."] if checks.drift else []
        return [f"{self.id}  {self.scenario}  {self.status}", *(f"  {line}" for line in lines)]


def models(place: Workspace, db: Database, scenario: str | None = None) -> list[Model]:
    results = [result_of(db, run_id) for run_id in runs.with_event(db, "student_trained")]
    return [_model(place, db, result) for result in results if scenario in (None, result.scenario)]


def _model(place: Workspace, db: Database, result: RunResult) -> Model:
    assert result.student and result.student.training
    training = result.student.training
    comparison, name, checks = result.student.comparison, training.scenario, None
    served = routing_of(bundles.load(db, scenarios.served(db, name))) if scenarios.find(db, name) else None
    if served and served.model == training.model:
        status = "served"
    elif result.verdict:
        status = "no longer served" if result.promoted else result.verdict.decision
    else:
        status = "not tried" if comparison is None else "refused" if comparison.refused else "unconfirmed"
    if comparison and comparison.routing and (found := samples(place.root, training.model)):
        checked = [sample for sample in found if sample is not None]
        agreement = fmean(checked) if checked else None
        checks = Checks(len(found), len(checked) / len(found), agreement, drift(comparison.routing, found))
    teacher = bundles.load(db, result.draft).teacher.digest if comparison else None
    pair = result.draft if comparison and comparison.routing else None
    return Model(
        training.model,
        name,
        status,
        result.run_id,
        teacher,
        pair,
        training,
        comparison,
        result.verdict,
        checks,
    )
