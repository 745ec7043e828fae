"""Shares a night's caps among its scenarios, by their progress on learn cases alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

Amounts = Mapping[str, float]
"""By the name of a cap."""

FAVOUR = 4.0
"""A scenario that is climbing gets up to this many times the share of one that is not."""
STEEP = 0.1
WINDOW = 4
KEPT_AT_MOST = 0.5


@dataclass(frozen=True)
class Progress:
    spent: Amounts
    scores: Sequence[float]
    """Of its parents in the last rounds, on cases that did not choose them."""


def weight(scores: Sequence[float]) -> float:
    """Return how much a scenario's recent rise favours it. One that has hardly begun gets the most."""
    half = min(WINDOW, len(scores) // 2)
    if half < 2:
        return FAVOUR
    rise = fmean(scores[-half:]) - fmean(scores[-2 * half : -half])
    return 1 + (FAVOUR - 1) * min(1.0, max(0.0, rise / STEEP))


def share(spent: Amounts, budget: Amounts) -> float:
    """Return the largest share that it has used of any part of the budget."""
    return max((spent[cap] / limit for cap, limit in budget.items() if limit > 0), default=0.0)


def next_up(standings: Mapping[str, Progress], budget: Amounts) -> str:
    """Return the scenario that is furthest behind its due."""
    return min(
        standings, key=lambda name: share(standings[name].spent, budget) / weight(standings[name].scores)
    )


def kept_back(needs: Mapping[str, Amounts], budget: Amounts) -> dict[str, dict[str, float]]:
    """Return what each trial needs, cut down alike where that would leave too little to learn with."""
    kept: dict[str, dict[str, float]] = {name: {} for name in needs}
    for cap, limit in budget.items():
        wanted = sum(need[cap] for need in needs.values())
        scale = min(1.0, KEPT_AT_MOST * limit / wanted) if wanted else 0.0
        for name, need in needs.items():
            kept[name][cap] = scale * need[cap]
    return kept
