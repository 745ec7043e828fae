"""A distilled student in a bundle: when it answers, and how it compares with its teacher."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.verdict import Aim
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.text import digest

HELD_OUT_SHARE = 0.2
SUREST = 1 - 1e-6
WIDER, LIKELY = 0.05, 0.8
"""A forecast names more rows for a share that is so much wider, or for a trial that is less likely."""


def held_out(case: Case) -> bool:
    """Return whether a case is for validation, on which no student trains.

    The rule is a hash of the unit, so that nobody has to keep a list.
    """
    return int(digest("validation", case.unit)[:8], 16) < HELD_OUT_SHARE * 16**8


def folder_of(root: Path, model: str) -> Path:
    return root / "models" / model


def log_odds(probability: float) -> float:
    bounded = min(max(probability, 1 - SUREST), SUREST)
    return math.log(bounded / (1 - bounded))


@dataclass(frozen=True)
class Routing:
    model: str
    slope: float = 1.0
    bias: float = 0.0
    """They turn the model's own probability of its answer into the score to expect of it."""
    threshold: float = 0.0
    cases: int = 0
    share: float = 1.0
    agreement: float = 0.0
    """On so many held-out learn cases: the share that it answered, and how like the teacher's that was."""

    def confidence(self, probability: float) -> float:
        return 0.5 + 0.5 * math.tanh((self.slope * log_odds(probability) + self.bias) / 2)

    def stands(self, probability: float) -> bool:
        return probability > 0 and self.confidence(probability) >= self.threshold

    @property
    def component(self) -> Component:
        return Component("student", json.dumps(asdict(self), sort_keys=True))


def routing_of(bundle: Bundle) -> Routing | None:
    return next((Routing(**json.loads(student.text)) for student in bundle.of("student")), None)


def trial_run(run_id: str, model: str) -> str:
    """Return the id of the run that routes and proves a training's student."""
    return f"{run_id}-{model[:6]}"


@dataclass(frozen=True)
class Forecast:
    """What a route's trial for "no worse" can confirm, from learn cases and before it opens."""

    aim: Aim
    sealed: int
    """The pairs that there are. The aim has those that the caps allow."""
    level: float
    margin: float
    chance: float
    """That the trial confirms the likeliest route."""
    goal: float
    rows_to_add: int | None
    """New rows with which a later trial would probably confirm a route that answers the share `goal`."""

    def describe(self, share: float) -> str:
        """Describe a trial that opens, for a route that answers this `share`."""
        odds = f"a chance of about {min(round(self.chance * 20) / 20, 0.95):.0%}"
        said = f"{self._trial.capitalize()} has {odds} to prove it no worse by {self.margin:g}."
        said += f" The caps leave out {self.sealed - self.aim.pairs:,} more." * (self.aim.pairs < self.sealed)
        if self.rows_to_add and self.goal >= share + WIDER:
            return f"{said} To confirm it on {self.goal:.0%} of the inputs would take {self._rows}."
        if self.rows_to_add and self.chance < LIKELY:
            return f"{said} A second trial would take {self._rows}."
        return said

    def doubt(self) -> str:
        """Say why no trial opens, and what would help."""
        odds = f"at best a chance of {self.chance:.0%}"  # not rounded, or it could seem to reach the least
        said = f"{self._trial} has {odds} to prove the route no worse by {self.margin:g}"
        capped = self.aim.pairs < self.sealed
        if self.rows_to_add:
            rows = f"To confirm it on {self.goal:.0%} of the inputs takes {self._rows}"
            return f"{said}. {rows}. Add them{', raise the caps' * capped} and train again"
        if capped:
            return f"{said}. There are {self.sealed:,} pairs, so raise the caps and train again"
        return f"{said}. Give the student more data or another --base-model, or widen NO_WORSE_MARGIN"

    @property
    def _trial(self) -> str:
        return f"a trial of {self.aim.pairs:,} sealed pairs at level {self.level:.3g}"

    @property
    def _rows(self) -> str:
        return f"about {self.rows_to_add:,} more rows"


@dataclass(frozen=True)
class Comparison:
    """A student beside its teacher on held-out learn cases. It sets the route, and proves nothing."""

    cases: int
    student_score: float | None = None
    teacher_score: float | None = None
    student_seconds: float | None = None
    teacher_usd: float | None = None
    teacher_seconds: float | None = None
    """These three are for one answer."""
    pair_score: float | None = None
    routing: Routing | None = None
    doubt: str | None = None
    forecast: Forecast | None = None
    """Set where the pair has to be no worse, and not better."""

    @property
    def refused(self) -> bool:
        return self.routing is None and self.student_score is not None

    def describe(self) -> str:
        if self.student_score is None:
            return f"Only {self.cases} held-out learn cases were scored."
        scores = (
            f"the student scores {self.student_score:.2f} alone, and the teacher {self.teacher_score:.2f}"
        )
        pair = self.routing and (
            f" At a confidence of {self.routing.threshold:.2f} or more the student answers "
            f"{self.routing.share:.0%} of them, and the pair scores {self.pair_score:.2f}."
        )
        if self.routing and self.forecast and not self.doubt:
            pair = f"{pair} {self.forecast.describe(self.routing.share)}"
        return f"On {self.cases} held-out learn cases {scores}.{pair or ''}"

    def lines(self) -> list[str]:
        if not (self.routing and self.student_seconds and self.teacher_seconds is not None):
            return [self.describe()]
        share = self.routing.share
        money = f", or ${1000 * share * self.teacher_usd:.2f} in 1,000 inputs" if self.teacher_usd else ""
        ours, theirs = 1000 * self.student_seconds, 1000 * self.teacher_seconds
        times = f"{ours:,.0f} ms, and one of the teacher's {theirs:,.0f} ms"
        return [
            self.describe(),
            f"Saving: {share:.0%} of the teacher's calls{money}. An answer takes {times}.",
        ]
