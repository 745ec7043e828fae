"""The views of a run and a trial, each one screen's worth of the store.

No view holds a sealed case or a single pair's scores. Only attempts on learn cases are stored.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from pydantic import ConfigDict

from autoctx.core.case import Cost, Outcome
from autoctx.core.codec import decode
from autoctx.core.model import Caps, Spend
from autoctx.core.run import GateDecision, Generation, Run
from autoctx.core.scale import MetricScale
from autoctx.core.verdict import Finding, Hold, Pair, Rule, Verdict
from autoctx.core.workspace import Workspace
from autoctx.gates import promotion, stats
from autoctx.reports import history
from autoctx.reports.result import RunResult, advice, because
from autoctx.reports.result_query import result_of
from autoctx.reports.study_files import series_of, shapes_of
from autoctx.scenarios.kernels.study import Measurement
from autoctx.search.state import Search
from autoctx.store import nights, runs, trials
from autoctx.store.database import Database
from autoctx.store.runs import Spread
from autoctx.store.trials import State, Trial


class View:
    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)  # they become the OpenAPI descriptions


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
    status: str
    """What the winner does while it is held, as in "it failed its audit"."""
    description: str
    advice: str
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
    remarks: list[str]
    """Whose draft it tried if two runs had a part in it, and how its winner stopped being served."""


def trial_view(db: Database, trial: Trial) -> TrialView:
    """Build a trial's view. Call it outside a transaction, since a long trial's intervals take a while."""
    with db.transaction():
        pairs, story = tuple(trials.pairs(db, trial.id)), history.tried(db, trial)
    sizes = [*(n for n in LOOKS if n + APART <= len(pairs)), len(pairs)] if pairs else []
    return TrialView(
        id=trial.id,
        scenario=trial.scenario,
        run_id=trial.run_id,
        created_at=trial.created_at,
        state=trial.state,
        served=trial.served,
        candidate=trial.candidate,
        change=story.change,
        planned=trial.planned,
        level=trial.level,
        bar=0.0 - promotion.slack(trial.margin, trial.clip) * trial.clip,
        span=trial.span,
        looks=[_look(pairs[:size], trial.rule) for size in sizes],
        verdict=story.verdict,
        hold=_holding(story.hold, trial) if story.hold else None,
        remarks=story.remarks,
    )


def _holding(hold: Hold, trial: Trial) -> Holding:
    status, next_step = (hold.status, advice(hold, trial.scenario)) if trial.held else ("", "")
    return Holding(
        hold.waits_for, status, hold.describe(), next_step, hold.audit.findings if hold.audit else []
    )


@lru_cache(maxsize=256)
def _look(pairs: tuple[Pair, ...], rule: Rule) -> Look:
    found = promotion.verdict(pairs, rule)
    return Look(found.pairs, found.effect, found.low, found.high)


MOST_NOTICES = 20
STAGES = ("practice", "parent", "child")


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
    """With `low`, a 95% interval in which a group counts once; in a study, the round's range."""
    parent_value: float | None
    best: float | None
    """The best draft's mean over the learn cases that it has played."""
    elo: float
    parent_elo: float | None
    """None once the parent has left the pool of drafts."""
    wins: int
    losses: int
    cases: int
    replayed: bool
    """`value` is estimated from a replay of chosen failures, and so has no interval."""
    cost: Cost | None
    """What one of the answers behind `value` took, on average."""
    parent_cost: Cost | None


@dataclass(frozen=True)
class ModelTried(View):
    """A model on the first learn cases of a run with `--try-model`."""

    model: str | None
    """None for the agent's own."""
    score: float
    cost: Cost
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
    """What `autoctx run` prints at the end, without the named scores."""
    opening: str
    """The bundle that was served when the run began."""
    gauge: MetricScale | None
    """Set for a study."""
    caps: Caps
    counted: Spend
    """What counts against `caps`: in a campaign, the whole night's spend."""
    minutes: float
    after: int
    """The generations that `points` leaves out."""
    points: list[Point]
    models: list[ModelTried]
    """The one that it began with, and then those of `--try-model`."""
    trial: TrialView | None
    """Its latest. `result.trials` has them all."""
    no_trial: str
    """Why a completed run held no trial, or none after it was extended."""
    resume_command: str
    shapes: list[ShapeRow]
    """A kernel study's primary shapes. The trial's are sealed."""
    warnings: list[str]
    latest: str
    """The latest event's message."""

    @property
    def compared(self) -> tuple[str, str]:
        """The two bundles whose difference is what the run learned."""
        return self.result.compared


def run_view(db: Database, run_id: str, after: int = 0, created_at: str | None = None) -> RunView:
    """Build a run's view. `points` holds the generations after `after`, since earlier ones never change.

    `created_at` is of the run whose earlier points the reader has. A workspace can be cleared and the id used
    again, and then they are all given.
    """
    with db.transaction():
        run, state, result = runs.get(db, run_id), runs.state(db, run_id), result_of(db, run_id)
        after = after if created_at in (None, run.created_at) else 0
        config, rows = runs.config(db, run_id), runs.generations_after(db, run_id, after)
        spreads = runs.spreads(db, run_id, after) if config.gauge else {}
        costs, groups = runs.costs(db, run_id, after), runs.group_sizes(db, run_id, after)
        models = _models(db, run_id)
        trial = trials.get(db, result.trials[-1].trial) if result.trials else None
        counted = Spend.of(nights.total(db, state.night)) if state.night else result.spend
        shapes = _shape_rows(db, run_id) if result.study and result.study.hardware else []
        stopping = run.status == "running" and runs.stop_requested(db, run_id)
        warnings, latest = (
            runs.last_messages(db, run_id, "warning", MOST_NOTICES),
            runs.last_messages(db, run_id),
        )
    ratings = {draft.digest: draft.elo for draft in decode(Search, state.search).drafts}
    return RunView(
        run=run,
        stopping=stopping,
        ended_because=because(run.stop_reason, state.night) if run.stop_reason else None,
        result=result,
        summary=replace(result, named_scores=[]).summary(),
        opening=state.opening,
        gauge=config.gauge,
        caps=config.caps,
        counted=counted,
        minutes=state.seconds / 60,
        after=after,
        points=[
            _point(
                row,
                config.gauge,
                spreads,
                costs,
                groups.get(row.generation_index, []),
                ratings.get(row.parent),
            )
            for row in rows
        ],
        models=models,
        trial=trial_view(db, trial) if trial else None,
        no_trial=result.no_trial,
        resume_command=result.resume_command,
        shapes=shapes,
        warnings=warnings,
        latest="".join(latest),
    )


def _models(db: Database, run_id: str) -> list[ModelTried]:
    told = [found for found in runs.event_data(db, run_id, "model_measured") if "present" in found]
    measured = {found["model"]: found for event in told for found in (event["present"], event)}
    return [decode(ModelTried, json.dumps(found)) for found in measured.values()]


def _point(
    row: Generation,
    gauge: MetricScale | None,
    spreads: dict[tuple[int, str], Spread],
    costs: dict[tuple[int, str], Cost],
    groups: list[int],
    parent_elo: float | None,
) -> Point:
    value, parent, best, low, high = row.mean_score, row.parent_score, row.best_score, None, None
    if gauge:
        practice = spreads.get((row.generation_index, "practice"))
        own, theirs = (spreads.get((row.generation_index, side)) for side in ("child", "parent"))
        value, low, high = _measured(gauge, own if row.child else practice)
        parent, best = _measured(gauge, theirs or practice)[0], gauge.figure(best) if best else None
    elif value is not None and row.cases > 1 and not row.replayed:
        estimate = stats.score(
            [value] * _independent(row.cases, groups)
        )  # Wilson's reads only mean and count
        low, high = estimate.low, estimate.high
    practised, of_parent, of_child = (costs.get((row.generation_index, side)) for side in STAGES)
    same = ("generation_index", "parent", "child", "proposer", "change", "gate_decision", "reason", "elo")
    return Point(
        **{name: getattr(row, name) for name in (*same, "wins", "losses", "cases", "replayed")},
        value=value,
        low=low,
        high=high,
        parent_value=parent,
        best=best,
        parent_elo=parent_elo,
        cost=of_child if row.child else practised,
        parent_cost=of_parent or practised,
    )


def _independent(cases: int, groups: list[int]) -> int:
    """Return how many independent cases a mean is worth if those of a group all score alike, after Kish."""
    squares = sum(size**2 for size in groups) + max(0, cases - sum(groups))
    return max(1, cases**2 // squares)


def _measured(gauge: MetricScale, spread: Spread | None) -> tuple[float | None, float | None, float | None]:
    """Return a source's figure and range, which it lacks if it failed on any case."""
    if spread is None or not spread.least:
        return None, None, None
    low, high = sorted((gauge.figure(spread.least), gauge.figure(spread.most)))
    return gauge.figure(spread.mean), low, high


def _shape_rows(db: Database, run_id: str) -> list[ShapeRow]:
    def measurement(shape: str, outcome: Outcome) -> Measurement:
        """Read an outcome's measurement.

        Only a timed kernel leaves a trace, so nothing from Triton's interpreter can pose as a speed.
        """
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


FRESH_SECONDS = 15
"""A run that is killed writes nothing, so a view has to lapse for that to show."""
REST, LONGEST_REST = 9, 20.0
"""After a poll, the next waits this many times as long as that one took, up to so many seconds."""


def footprint(workspace: Workspace) -> list[tuple[int, int]]:
    """Return a mark that changes with each write to the store or a playbook, and costs no look inside."""
    store, marks = workspace.database, []
    paths = [store.with_name(store.name + suffix) for suffix in ("", ".wal", ".journal")]
    for path in [*paths, *sorted(workspace.knowledge.glob("*/playbook.md"))]:
        with suppress(FileNotFoundError):
            status = path.stat()
            marks.append((status.st_mtime_ns, status.st_size))
    return marks
