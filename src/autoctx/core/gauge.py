"""Turns a measured figure into a score, so that a difference of scores is the logarithm of a ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from autoctx.core.case import Outcome

TINY = 1e-9
"""A metric is read on a log scale down to about this size, and linearly through zero."""
LOWEST = 1e-6
"""Only a failure scores 0."""


@dataclass(frozen=True)
class Gauge:
    metric: str = ""
    """Without one, the figure is a speed as a multiple of the baseline's."""
    lower_is_better: bool = False

    @property
    def span(self) -> float:
        """The doublings between a score of 0 and one of 1."""
        return 256.0 if self.metric else 32.0

    def score(self, figure: float) -> float:
        level = math.asinh(figure / TINY) / math.log(2) if self.metric else math.log2(figure)
        return min(max(0.5 + (-level if self.lower_is_better else level) / self.span, LOWEST), 1 - LOWEST)

    def figure(self, score: float) -> float:
        level = (score - 0.5) * self.span * (-1 if self.lower_is_better else 1)
        return math.sinh(level * math.log(2)) * TINY if self.metric else 2**level

    def step(self, ratio: float) -> float:
        """The difference of scores when one figure is `ratio` times as good as another."""
        return math.log2(ratio) / self.span

    def mean(self, outcomes: Sequence[Outcome]) -> float | None:
        """Geometric, and None if any failed."""
        scores = [outcome.score or 0.0 for outcome in outcomes]
        return self.figure(fmean(scores)) if scores and all(scores) else None

    def describe(self, *sides: Sequence[Outcome]) -> str:
        form = "{:.5g}" if self.metric else "{:.3g}x"
        figures = " -> ".join("fails" if (m := self.mean(s)) is None else form.format(m) for s in sides if s)
        return f"{self.metric} {figures}" if self.metric else f"speed {figures}"
