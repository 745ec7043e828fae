"""What a scenario's scores stand for: pass rates and grades, or the logarithm of a measurement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from autoctx.core.case import Outcome


def amount(difference: float, span: float) -> str:
    return f"{2 ** (difference * span) - 1:+.1%}" if span else f"{difference:+.3f}"


TINY = 1e-9
"""A metric is read on a log scale down to about this size, and linearly through zero."""
LOWEST = 1e-6
"""Only a failure scores 0."""


class Scale:
    """What a scenario's scores mean. By default they are pass rates, or grades from 0 to 1."""

    @property
    def span(self) -> float:
        """The doublings between a score of 0 and one of 1, or 0 where scores are not logarithms."""
        return 0.0

    @property
    def unit(self) -> float:
        """The difference of scores that counts as a whole win in the search."""
        return 1.0

    def gain(self, difference: float) -> str:
        """Format a difference of scores."""
        return f"{difference:+.2f}"

    def lead(self, difference: float, parent: Sequence[Outcome]) -> str:
        """Describe a child's lead over its parent, where the draft gate's own words would mislead."""
        return ""

    def describe(self, *sides: Sequence[Outcome]) -> str:
        """Describe the measurements behind each side's scores, if there are any."""
        return ""


@dataclass(frozen=True)
class MetricScale(Scale):
    """Scores that stand for a measurement, so that a difference of scores is the logarithm of a ratio."""

    metric: str = ""
    """Without one, the figure is a speed as a multiple of the baseline's."""
    lower_is_better: bool = False

    @property
    def span(self) -> float:
        return 256.0 if self.metric else 32.0

    @property
    def unit(self) -> float:
        return self.step(2)

    def gain(self, difference: float) -> str:
        return amount(difference, self.span)

    def lead(self, difference: float, parent: Sequence[Outcome]) -> str:
        if not all(outcome.score for outcome in parent):
            return f"its parent fails, and it {'passes more' if difference > 0 else 'does too'}"
        return f"{self.gain(difference)} against its parent"

    def score(self, figure: float) -> float:
        level = math.asinh(figure / TINY) / math.log(2) if self.metric else math.log2(figure)
        return min(max(0.5 + (-level if self.lower_is_better else level) / self.span, LOWEST), 1 - LOWEST)

    def figure(self, score: float) -> float:
        level = (score - 0.5) * self.span * (-1 if self.lower_is_better else 1)
        return math.sinh(level * math.log(2)) * TINY if self.metric else 2**level

    def step(self, ratio: float) -> float:
        """Return the difference of scores when one figure is `ratio` times as good as another."""
        return math.log2(ratio) / self.span

    def mean(self, outcomes: Sequence[Outcome]) -> float | None:
        """Return the geometric mean, or None if any attempt failed."""
        scores = [outcome.score or 0.0 for outcome in outcomes]
        return self.figure(math.fsum(scores) / len(scores)) if scores and all(scores) else None

    def describe(self, *sides: Sequence[Outcome]) -> str:
        form = "{:.5g}" if self.metric else "{:.3g}x"
        figures = " -> ".join("fails" if (m := self.mean(s)) is None else form.format(m) for s in sides if s)
        return f"{self.metric} {figures}" if self.metric else f"speed {figures}"
