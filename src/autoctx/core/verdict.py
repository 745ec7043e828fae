"""The result of a matched trial of two bundles."""

from dataclasses import dataclass
from typing import Literal

Decision = Literal["promoted", "refused", "inconclusive", "vetoed", "superseded", "held", "rejected"]
WON: tuple[Decision, ...] = ("promoted", "superseded", "held", "rejected")
Credit = Literal["causal", "paired", "correlated"]


@dataclass(frozen=True)
class Pair:
    """Both bundles' mean scores on one unit, with failures already counted against the candidate."""

    unit: str
    incumbent: float
    candidate: float

    @property
    def difference(self) -> float:
        return self.candidate - self.incumbent


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    effect: float
    low: float
    high: float
    pairs: int
    level: float
    """The chance of a false promotion that the trial was allowed; also that of each bound being wrong."""
    reason: str
    span: float = 0.0
    """Set in a study, where a difference d of scores stands for a ratio of 2 ** (d * span)."""

    def describe(self) -> str:
        if not self.pairs:
            return f"{self.decision}: {self.reason}"
        effect, low, high = (amount(d, self.span) for d in (self.effect, self.low, self.high))
        return (
            f"{self.decision}: {effect} ({100 * (1 - 2 * self.level):.4g}% interval "
            f"{low} to {high}) on {self.pairs} sealed pairs; {self.reason}"
        )


def amount(difference: float, span: float) -> str:
    return f"{2 ** (difference * span) - 1:+.1%}" if span else f"{difference:+.3f}"
