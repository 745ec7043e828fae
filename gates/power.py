"""How likely a trial is to confirm a gain, and the aim that suits what the learn cases showed.

Searches use a normal approximation, which benchmarks/promotion_gate.py holds against the test itself. What a
plan states is then simulated with that test.
"""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import NormalDist, fmean

from autoctx.core.verdict import Aim
from autoctx.gates.promotion import MOST_STAKE, AimedGambler, opening_stake

Differences = Mapping[float, float]
"""How often each gain per stake occurs. Between passes and fails, those are the differences in score."""

PLANNED_POWER = 0.8
WORTH_A_LOOK = 0.3
HARMED = 0.05
"""When only a gain is given, this share of pairs is assumed to get worse."""
STAKES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, MOST_STAKE)
AIMING = 0.7
"""About the log wealth that aimed stakes gain over the best fixed one, where the result is in doubt."""
OVERSHOOT = 0.58
"""Siegmund's correction, in standard deviations of a step, for wealth that moves in steps."""
SEARCH_LIMIT = 100_000
SIMULATED_PAIRS, MOST_TRIALS, LONG_TRIAL = 40_000, 1000, 200
LEAST_SCALE, SCALE_CASES, SCALE_HELPS = 0.02, 20, 0.1


def for_gain(gain: float) -> Differences:
    """Return the distribution of pass/fail differences that has this mean gain."""
    harmed = min(HARMED, (1 - gain) / 2)
    return {1.0: gain + harmed, -1.0: harmed, 0.0: max(0.0, 1 - gain - 2 * harmed)}


def from_evidence(differences: Sequence[float]) -> Differences:
    """Adds one loss of the usual size, since the best of many drafts looks better than it is."""
    counts = Counter([*differences, -min(_usual_size(differences), 1.0)])
    return {value: number / (len(differences) + 1) for value, number in counts.items()}


def _usual_size(differences: Sequence[float]) -> float:
    return fmean([abs(difference) for difference in differences if difference] or [1.0])


def chance(differences: Differences, pairs: int, level: float) -> float:
    """Return the chance of a promotion within this many pairs, by a normal approximation."""
    if pairs < fewest_pairs(level):
        return 0.0
    best = 0.0
    for stake in STAKES:
        mean = sum(share * math.log1p(stake * d) for d, share in differences.items())
        variance = sum(share * (math.log1p(stake * d) - mean) ** 2 for d, share in differences.items())
        if mean > 0:
            spread = math.sqrt(pairs * variance) + 1e-9
            goal = (
                math.log(1 / level)
                - AIMING * (1 - stake) * min(spread, 1.0)
                + OVERSHOOT * math.sqrt(variance)
            )
            above, mirrored = (pairs * mean - goal) / spread, (pairs * mean + goal) / spread
            # The second term is for wealth that meets the goal on the way and would have ended below it.
            best = max(best, min(1.0, NormalDist().cdf(above) + NormalDist().pdf(above) / mirrored))
    return best


@cache
def fewest_pairs(level: float, edge: float = 1.0) -> int:
    """Return the wins of this size that a promotion takes: six clean ones at the first trial."""
    wins = math.ceil(-math.log(level) / math.log1p(MOST_STAKE * edge))
    while not AimedGambler([edge] * wins, 0.0, wins, level, Aim(wins)).won:
        wins += 1 + wins // 200
    return wins


def pairs_needed(differences: Differences, level: float) -> int | None:
    pairs = bisect_left(range(SEARCH_LIMIT), PLANNED_POWER, key=lambda n: chance(differences, n, level))
    return pairs if pairs < SEARCH_LIMIT else None


def smallest_gain(pairs: int, level: float) -> float | None:
    gains = (hundredths / 100 for hundredths in range(1, 101))
    return next((gain for gain in gains if chance(for_gain(gain), pairs, level) >= PLANNED_POWER), None)


def steady_gain(pairs: int, level: float) -> float | None:
    """Return the least gain that so many pairs confirm, if each of them shows it."""
    gains = (hundredths / 100 for hundredths in range(1, 101))
    return next((gain for gain in gains if fewest_pairs(level, gain) <= pairs), None)


@cache
def simulated(gain: float, pairs: int, level: float) -> float:
    """Return the share of seeded trials in which the test itself confirms this gain in the pass rate.

    For a long trial, the approximation is closer than the few that could be simulated at once.
    """
    rng, shares = random.Random(0), for_gain(gain)
    if pairs > LONG_TRIAL:
        return chance(shares, pairs, level)
    trials = min(SIMULATED_PAIRS // pairs, MOST_TRIALS)
    drawn = (rng.choices([*shares], [*shares.values()], k=pairs) for _ in range(trials))
    return fmean(AimedGambler(differences, 0.0, pairs, level, Aim(pairs)).won for differences in drawn)


def aimed(edges: Sequence[float], pairs: int, level: float, may_narrow: bool) -> tuple[Aim, Differences]:
    """Return the aim for a trial, from each learn case's gain per stake, and what it can expect at that aim.

    Small steady gains take thousands of pairs if any pair might lose everything. So where the whole scale is
    unlikely to confirm them, it is narrowed to the largest loss seen, or to the usual difference if larger.
    That needs enough cases, learn and sealed, that total losses which cancel the gain would be among them.
    """
    whole = from_evidence(edges)
    scale = round(max(-min(edges, default=0.0), _usual_size(edges), LEAST_SCALE) + 0.00499, 2)
    unaided = chance(whole, pairs, level)
    would_show = len(edges) >= SCALE_CASES and (1 - fmean(edges)) ** (len(edges) + pairs) <= level
    if may_narrow and would_show and scale < 1 and unaided < PLANNED_POWER:
        narrowed = [max(edge / scale, -1.0) for edge in edges]
        if chance(expected := from_evidence(narrowed), pairs, level) >= unaided + SCALE_HELPS:
            return Aim(pairs, scale=scale), expected
    return Aim(pairs, opening_stake(edges)), whole
