"""Intervals for a fixed number of scores. They describe; only the promotion test decides what is served."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance

from autoctx.core.case import Case, Outcome

ERROR = 0.05


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


def _per_unit(values: Iterable[tuple[Case, float]]) -> list[float]:
    """A group counts once."""
    units: dict[str, list[float]] = {}
    for case, value in values:
        units.setdefault(case.unit, []).append(value)
    return [fmean(found) for found in units.values()]


def unit_scores(cases: Sequence[Case], outcomes: Sequence[Outcome]) -> list[float]:
    return _per_unit((case, o.score) for case, o in zip(cases, outcomes, strict=True) if o.score is not None)


def differences(cases: Sequence[Case], first: Sequence[Outcome], second: Sequence[Outcome]) -> list[float]:
    """The first's lead, on the cases that both scored."""
    both = ((case, one.score, other.score) for case, one, other in zip(cases, first, second, strict=True))
    return _per_unit((case, a - b) for case, a, b in both if a is not None and b is not None)


def _z(comparisons: int) -> float:
    """Bonferroni's: all of the intervals hold together, with a chance of 1 - ERROR."""
    return NormalDist().inv_cdf(1 - ERROR / (2 * comparisons))


def score(scores: Sequence[float]) -> Estimate:
    """Wilson's, which is cautious for scores between 0 and 1."""
    mean, n, z = fmean(scores), len(scores), _z(1)
    centre = (mean + z * z / (2 * n)) / (1 + z * z / n)
    half = z * math.sqrt(mean * (1 - mean) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    return Estimate(mean, max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half)))


def paired(differences: Sequence[float], comparisons: int = 1) -> Estimate:
    """Bonett and Price's: an unseen win and loss are added, so that ties are not read as certainty."""
    padded = [*differences, 1.0, -1.0]
    half = _z(comparisons) * math.sqrt(pvariance(padded) / len(padded))
    return _around(fmean(differences or [0.0]), fmean(padded), half)


def unpaired(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """Agresti and Caffo's: an unseen success and failure are added to each side."""
    first, second = [*before, 0.0, 1.0], [*after, 0.0, 1.0]
    half = _z(1) * math.sqrt(pvariance(first) / len(first) + pvariance(second) / len(second))
    return _around(fmean(after) - fmean(before), fmean(second) - fmean(first), half)


def _around(mean: float, centre: float, half: float) -> Estimate:
    return Estimate(mean, max(-1.0, min(mean, centre - half)), min(1.0, max(mean, centre + half)))
