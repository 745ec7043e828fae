"""How a live trial stands, for the command, Python and the page alike. It holds only totals."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from autoctx.core.changes import describe_change
from autoctx.core.live import Scores, Tally, mean
from autoctx.core.verdict import Decision, Verdict, risk
from autoctx.gates import live as gate
from autoctx.reports.result import advice
from autoctx.reports.views import View
from autoctx.store import live, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.live import LiveTrial
from autoctx_runtime.text import count

GAINS, USUAL_RATE = (0.1, 0.03), 0.7
FEWEST_FOR_A_RATE = 100
STRAY_SHARE = 0.05
LACKING_HOURS = 24
"""How long the draft's side may lack good outcomes, which might only be late, before the trial ends."""


@dataclass(frozen=True)
class Side(View):
    bundle: str
    units: int
    """Those whose outcome counts."""
    score: float | None


@dataclass(frozen=True)
class LiveStatus(View):
    scenario: str
    trial: int
    state: Literal["running"] | Decision
    share: float
    started_at: str
    ended_at: str | None
    change: str
    draft: Side
    served: Side
    wrong_bundle: int
    """Units whose outcome does not count, since it names another bundle than they were assigned."""
    verdict: Verdict
    """While it runs, the figures so far."""
    progress: float
    """The part of the evidence for a promotion that is there, from 0 to 1. It can fall again."""
    notes: list[str]
    """How many outcomes a gain takes while it runs, and afterwards what a person can do."""
    warnings: list[str]

    @property
    def headline(self) -> str:
        name = f"Live trial {self.trial} of {self.scenario}"
        if self.state == "running":
            return f"{name} serves the draft {self.draft.bundle[:12]} to {100 * self.share:g}% of units."
        return f"{name} has ended. Verdict: {self.verdict.describe()}."

    def lines(self) -> list[str]:
        lines = [self.headline, f"Change: {self.change}."]
        if self.state == "running":
            lines += [f"So far: {self.verdict.describe().partition(': ')[2]}."]
            lines += [f"Evidence: {self.progress:.0%} of what a promotion takes, {risk(self.level)}."]
        if self.wrong_bundle:
            lines += [
                f"Not counted: {count(self.wrong_bundle, 'unit')} with another bundle than was assigned."
            ]
        return [*lines, *self.notes, *(f"Warning: {warning}" for warning in self.warnings)]

    @property
    def level(self) -> float:
        return self.verdict.level


def live_status(db: Database, trial_id: int) -> LiveStatus:
    with db.transaction():
        trial, found = trials.get(db, trial_id), live.get(db, trial_id)
        (counted, every), hold = live.tallies(db, trial_id), trials.find_hold(db, trial_id)
        served, draft = (scenarios.load_bundle(db, digest) for digest in (trial.served, trial.candidate))
    verdict = trial.verdict or gate.verdict(counted, found.share, trial.level)
    wealth = min(gate.log_wealth(counted, found.share, base) for base in (gate.GOOD, gate.BAD))
    notes = [] if found.ended_at else [_traffic(counted, found.share, trial.level)]
    if trial.held and hold:
        notes = [f"Until then every unit gets the served bundle. {advice(hold, trial.scenario)}"]
        notes = [f"It is held: {hold.describe()}.", *notes]
    elif verdict.decision == "refused":
        notes = [
            "The drafts have lost that change. To try it again: "
            f"`autoctx live start {shlex.quote(trial.scenario)} --bundle {trial.candidate[:12]}`"
        ]
    return LiveStatus(
        scenario=trial.scenario,
        trial=trial.id,
        state=verdict.decision if found.ended_at else "running",
        share=found.share,
        started_at=trial.created_at,
        ended_at=found.ended_at,
        change=describe_change(served, draft),
        draft=_side(trial.candidate, counted.draft),
        served=_side(trial.served, counted.served),
        wrong_bundle=every.units - counted.units,
        verdict=verdict,
        progress=min(1.0, max(0.0, wealth / -math.log(trial.level))),
        notes=notes,
        warnings=[] if found.ended_at else list(_warnings(found, counted, every)),
    )


def _side(bundle: str, scores: Scores) -> Side:
    return Side(bundle, sum(scores.values()), mean(scores))


def _traffic(counted: Tally, share: float, level: float) -> str:
    known = mean(counted.served) if sum(counted.served.values()) >= FEWEST_FOR_A_RATE else None
    rate = USUAL_RATE if known is None else known
    large, small = (gate.units_needed(gain, rate, share, level) for gain in GAINS)
    return (
        f"From a score of {rate:.2f}, a gain of {GAINS[0]} takes about {large:,} outcomes in all, "
        f"and one of {GAINS[1]} about {small:,}."
    )


def _warnings(found: LiveTrial, counted: Tally, every: Tally) -> Iterator[str]:
    if found.lacking_since:
        yield (
            f"The draft's side has had too few good outcomes since {found.lacking_since[:16]}Z. It may be "
            f"worse, or fail before it reports. After {LACKING_HOURS} hours of that the trial ends."
        )
    if gate.uneven(every, found.share):
        yield (
            f"The draft's side has {sum(every.draft.values()) / every.units:.1%} of the outcomes, and "
            f"{100 * found.share:g}% of the units. Outcomes that one side loses can keep a gain unproven."
        )
    lost = [sum(all_.values()) - sum(ok.values()) for all_, ok in zip(every, counted, strict=True)]
    if any(n > STRAY_SHARE * sum(side.values()) for n, side in zip(lost, every, strict=True)):
        yield (
            f"{sum(lost) / every.units:.1%} of the outcomes name another bundle than was assigned. "
            "Give every `load_context` the unit and the query, and a late outcome the time of its answer."
        )
    if counted.units >= FEWEST_FOR_A_RATE and len({*counted.draft, *counted.served}) == 1:
        yield "Every outcome has the same score. Report both the good and the bad ones."
