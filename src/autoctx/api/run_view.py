"""A run as it stands: its curve, its trial, and its spend against the caps."""

from dataclasses import dataclass

from autoctx.api.trial_view import TrialView, trial_view
from autoctx.api.view import View
from autoctx.core.case import Outcome
from autoctx.core.codec import decode
from autoctx.core.gauge import Gauge
from autoctx.core.run import GateDecision, Generation, Run
from autoctx.core.spend import Caps, Spend
from autoctx.gates import intervals
from autoctx.knowledge.search import Search
from autoctx.reports.result import RunResult, because, result_of
from autoctx.reports.study_files import series_of, shapes_of
from autoctx.scenarios.kernels.measuring import Measurement
from autoctx.store import events, generations, nights, runs, trials
from autoctx.store.database import Database
from autoctx.store.generations import Spread

MOST_NOTICES = 20


@dataclass(frozen=True)
class Point(View):
    """One generation. Its figures are scores, or in a study the measurements that those stand for."""

    generation_index: int
    parent: str
    child: str | None
    proposer: str | None
    change: str
    gate_decision: GateDecision
    reason: str
    value: float | None
    """The child's mean in its round, or the parent's when nothing was proposed."""
    low: float | None
    high: float | None
    """With `low`, a 95% interval; in a study, the range over the round's cases."""
    parent_value: float | None
    best: float | None
    """The best draft's mean over the learn cases that it has played."""
    elo: float
    parent_elo: float | None
    """None once the parent has left the pool of drafts."""
    wins: int
    losses: int
    cases: int


@dataclass(frozen=True)
class ShapeRow(View):
    shape: str
    kernels: dict[str, Measurement]
    """The kernel that the run began with, and its draft."""


@dataclass(frozen=True)
class RunView(View):
    run: Run
    stopping: bool
    ended_because: str | None
    result: RunResult
    summary: list[str]
    """What `autoctx run` prints at the end."""
    opening: str
    """The bundle that was served when the run began."""
    gauge: Gauge | None
    """Set for a study."""
    caps: Caps
    counted: Spend
    """What counts against `caps`: in a campaign, the whole night's spend."""
    minutes: float
    points: list[Point]
    trial: TrialView | None
    shapes: list[ShapeRow]
    """A kernel study's primary shapes. The trial's are sealed."""
    warnings: list[str]
    latest: str
    """The latest event's message."""


def run_view(db: Database, run_id: str, after: int = 0) -> RunView:
    """`points` holds the generations later than `after`, since earlier ones never change."""
    with db.transaction():
        run, state, result = runs.get(db, run_id), runs.state(db, run_id), result_of(db, run_id)
        config, rows = runs.config(db, run_id), generations.after(db, run_id, after)
        spreads = generations.spreads(db, run_id, after) if config.gauge else {}
        tried = result.student and result.student.trial_run
        number = runs.state(db, tried).trial if tried else state.trial
        trial = None if number is None else trials.get(db, number)
        counted = Spend.of(nights.total(db, state.night)) if state.night else result.spend
        shapes = _shape_rows(db, run_id) if result.study and result.study.hardware else []
        stopping = run.status == "running" and runs.stop_requested(db, run_id)
        warnings, latest = events.messages(db, run_id, "warning", MOST_NOTICES), events.messages(db, run_id)
    ratings = {draft.digest: draft.elo for draft in decode(Search, state.search).drafts}
    return RunView(
        run=run,
        stopping=stopping,
        ended_because=because(run.stop_reason, state.night) if run.stop_reason else None,
        result=result,
        summary=result.summary(),
        opening=state.opening,
        gauge=config.gauge,
        caps=config.caps,
        counted=counted,
        minutes=state.seconds / 60,
        points=[_point(row, config.gauge, spreads, ratings.get(row.parent)) for row in rows],
        trial=trial_view(db, trial) if trial else None,
        shapes=shapes,
        warnings=warnings,
        latest="".join(latest),
    )


def _point(
    row: Generation, gauge: Gauge | None, spreads: dict[tuple[int, str], Spread], parent_elo: float | None
) -> Point:
    value, parent, best, low, high = row.mean_score, row.parent_score, row.best_score, None, None
    if gauge:
        practice = spreads.get((row.generation_index, "practice"))
        own, theirs = (spreads.get((row.generation_index, side)) for side in ("child", "parent"))
        value, low, high = _measured(gauge, own if row.child else practice)
        parent, best = _measured(gauge, theirs or practice)[0], gauge.figure(best) if best else None
    elif value is not None and row.cases > 1:
        estimate = intervals.score([value] * row.cases)  # Wilson's reads only the mean and the count
        low, high = estimate.low, estimate.high
    same = ("generation_index", "parent", "child", "proposer", "change", "gate_decision", "reason", "elo")
    return Point(
        **{name: getattr(row, name) for name in (*same, "wins", "losses", "cases")},
        value=value,
        low=low,
        high=high,
        parent_value=parent,
        best=best,
        parent_elo=parent_elo,
    )


def _measured(gauge: Gauge, spread: Spread | None) -> tuple[float | None, float | None, float | None]:
    """A source that failed on any case has no figure."""
    if spread is None or not spread.least:
        return None, None, None
    low, high = sorted((gauge.figure(spread.least), gauge.figure(spread.most)))
    return gauge.figure(spread.mean), low, high


def _shape_rows(db: Database, run_id: str) -> list[ShapeRow]:
    def measurement(shape: str, outcome: Outcome) -> Measurement:
        """Only a timed kernel leaves a trace, so nothing from Triton's interpreter can pose as a speed."""
        return (
            decode(Measurement, outcome.trace)
            if outcome.trace
            else Measurement(shape, False, outcome.feedback)
        )

    series = series_of(db, run_id)
    return [
        ShapeRow(
            shape, {name: measurement(shape, met[shape]) for name, met in series.items() if shape in met}
        )
        for shape in shapes_of(series)
    ]
