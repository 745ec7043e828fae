"""What a trial is likely to find, so that a look at the sealed cases is spent only on a likely win."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import NormalDist

from autoctx.gates.promotion import BETS

Differences = Mapping[float, float]
"""How often each score difference occurs."""

PLANNED_POWER = 0.8
WORTH_A_LOOK = 0.3
HARMED = 0.05
"""When only a gain is given, this share of pairs is assumed to get worse."""
MIXING_COST = 0.8
"""About the log wealth lost by spreading the stake. benchmarks/promotion_gate.py checks the predictions."""
SEARCH_LIMIT = 100_000


def for_gain(gain: float) -> Differences:
    """Pass/fail scores with this mean gain."""
    harmed = min(HARMED, (1 - gain) / 2)
    return {1.0: gain + harmed, -1.0: harmed, 0.0: 1 - gain - 2 * harmed}


def from_evidence(differences: Sequence[float]) -> Differences:
    """Adds one loss of the usual size, since the best of many drafts looks better than it is."""
    sizes = [abs(difference) for difference in differences if difference]
    counts = Counter([*differences, -sum(sizes) / len(sizes) if sizes else -1.0])
    return {value: number / (len(differences) + 1) for value, number in counts.items()}


def power(differences: Differences, pairs: int, level: float) -> float:
    """The chance of a promotion within this many pairs, by a normal approximation."""
    if pairs < fewest_pairs(level):
        return 0.0
    goal, best = math.log(1 / level) + MIXING_COST, 0.0
    for bet in BETS:
        mean = sum(share * math.log1p(bet * d) for d, share in differences.items())
        variance = sum(share * (math.log1p(bet * d) - mean) ** 2 for d, share in differences.items())
        if mean > 0:
            spread = math.sqrt(pairs * variance) + 1e-9
            above, mirrored = (pairs * mean - goal) / spread, (pairs * mean + goal) / spread
            # The second term is for wealth that meets the goal on the way and would have ended below it.
            best = max(best, min(1.0, NormalDist().cdf(above) + NormalDist().pdf(above) / mirrored))
    return best


@cache
def fewest_pairs(level: float) -> int:
    """The clean wins that a promotion takes: eight at the first trial."""
    wins = 1
    while sum((1 + bet) ** wins for bet in BETS) / len(BETS) < 1 / level:
        wins += 1
    return wins


def pairs_needed(differences: Differences, level: float) -> int | None:
    pairs = bisect_left(range(SEARCH_LIMIT), PLANNED_POWER, key=lambda n: power(differences, n, level))
    return pairs if pairs < SEARCH_LIMIT else None


def smallest_gain(pairs: int, level: float) -> float | None:
    gains = (hundredths / 100 for hundredths in range(1, 101))
    return next((gain for gain in gains if power(for_gain(gain), pairs, level) >= PLANNED_POWER), None)
