"""The false-promotion budget.

A candidate can depend on sealed cases only through which earlier trials promoted. Those histories
form a tree, and the shares below add up to at most the budget over any set of first mistakes in it.
"""

from collections.abc import Iterable

BUDGET = 0.05


def next_level(promoted: Iterable[bool], budget: float = BUDGET) -> float:
    """The level of an account's next trial, given whether each earlier one promoted."""
    current, j = budget, 1
    for won in promoted:
        current, j = (current / (j * (j + 1)), 1) if won else (current, j + 1)
    return current / (j * (j + 1))


def trial_level(campaign: Iterable[bool], sealed_set: Iterable[bool], share: float = BUDGET) -> float:
    """`share` is the part of its campaign's budget that this scenario has."""
    return min(next_level(campaign, share), next_level(sealed_set))
