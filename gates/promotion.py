"""The promotion test: paired, distribution-free, and valid whenever it is stopped.

Each of nine gamblers stakes a fixed fraction of their wealth on the candidate at every pair. If the
candidate is no better, their mean wealth ever reaches 1/level with a chance of at most `level`.
"""

import math
from collections.abc import Sequence

from autoctx.core.case import Outcome
from autoctx.core.verdict import Decision, Pair, Verdict, amount

BETS = tuple(tenths / 10 for tenths in range(1, 10))
MOST_PAIRS = 1000


def pair(unit: str, incumbent: Sequence[Outcome], candidate: Sequence[Outcome]) -> Pair:
    """An unscored attempt counts as 1 for the incumbent and 0 for the candidate, so it never helps."""

    def mean(outcomes: Sequence[Outcome], unscored: float) -> float:
        return sum(unscored if o.score is None else o.score for o in outcomes) / len(outcomes)

    return Pair(unit, mean(incumbent, 1.0), mean(candidate, 0.0))


def scaled(pairs: Sequence[Pair], clip: float) -> list[float]:
    """Differences clipped to the scenario's range and stretched to [-1, 1]."""
    return [max(-1.0, min(1.0, p.difference / clip)) for p in pairs]


def _gamble(differences: Sequence[float], mean: float, goal: float) -> tuple[bool, list[float]]:
    """Bets against "the true mean is at most `mean`": whether the goal was ever met, and the wealth."""
    wealth = [1.0] * len(BETS)
    for difference in differences:
        if edge := (difference - mean) / (1 + mean):
            wealth = [w * (1 + bet * edge) for w, bet in zip(wealth, BETS, strict=True)]
            if sum(wealth) >= goal * len(BETS):
                return True, wealth
    return False, wealth


def _lower_bound(differences: Sequence[float], level: float, rejected: float = -1.0) -> float:
    """The highest mean that the same test rejects."""
    kept = 1.0
    for _ in range(20):
        middle = (rejected + kept) / 2
        if _gamble(differences, middle, 1 / level)[0]:
            rejected = middle
        else:
            kept = middle
    return rejected


def _out_of_reach(differences: Sequence[float], wealth: Sequence[float], left: int, level: float) -> bool:
    """Even a hopeful reading of the pairs so far would not win in the pairs left.

    Giving up can cost power, but can never cause a false promotion.
    """
    if left <= 0:
        return True
    seen = [*differences, 1.0, -1.0]  # an unseen win and loss, so that a run of ties is not read as certainty
    for bet, held in zip(BETS, wealth, strict=True):
        growth = [math.log1p(bet * difference) for difference in seen]
        mean = sum(growth) / len(seen)
        variance = sum((g - mean) ** 2 for g in growth) / len(seen)
        spread = math.sqrt(variance * (left + left * left / len(seen)))
        hope = min(left * mean + 1.8 * spread, left * math.log1p(bet))
        if held * math.exp(min(hope, 100)) >= 1 / level:
            return False
    return True


def slack(margin: float, clip: float) -> float:
    """A margin on the scale of `scaled`."""
    return min(margin / clip, 0.5)


def edges(differences: Sequence[float], allowed: float) -> list[float]:
    """What a gambler gains per stake when the candidate may fall short by `allowed`. Never below -1."""
    return [(difference + allowed) / (1 - allowed) for difference in differences]


def under_floor(pairs: Sequence[Pair], floor: float) -> int:
    """How many pairs the candidate failed, or lost by more than `floor`. A floor of 0 is none."""
    return sum(pair.candidate == 0 or pair.difference < -floor for pair in pairs) if floor else 0


def decide(
    pairs: Sequence[Pair], planned: int, level: float, clip: float, margin: float = 0.0, floor: float = 0.0
) -> Decision:
    """`inconclusive` means that the trial should go on.

    With a `margin`, no worse than that is enough. With a negative one, it has to be better by that much.
    """
    if under_floor(pairs, floor):
        return "vetoed"
    gains = edges(scaled(pairs, clip), slack(margin, clip))
    won, wealth = _gamble(gains, 0.0, 1 / level)
    if won:
        return "promoted"
    return "refused" if _out_of_reach(gains, wealth, planned - len(pairs), level) else "inconclusive"


def verdict(
    pairs: Sequence[Pair],
    planned: int,
    level: float,
    clip: float,
    margin: float = 0.0,
    floor: float = 0.0,
    span: float = 0.0,
) -> Verdict:
    decision = decide(pairs, planned, level, clip, margin, floor)
    differences = scaled(pairs, clip)
    effect = sum(differences) / len(differences) if differences else 0.0
    low = _lower_bound(differences, level, 0.0 - slack(margin, clip) if decision == "promoted" else -1.0)
    high = -_lower_bound([-difference for difference in differences], level)
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    reason = f"better on {wins}, worse on {losses}"
    if decision == "vetoed":
        reason += f"; {under_floor(pairs, floor)} failed or fell below the floor"
    elif margin < 0 and decision != "inconclusive":
        reason += (
            f", which {'proves' if decision == 'promoted' else 'does not prove'} {amount(-margin, span)}"
        )
    elif margin and decision != "inconclusive":
        reason += (
            f", which {'proves' if decision == 'promoted' else 'does not prove'} it no worse by {margin:g}"
        )
    elif decision == "refused":
        reason += ", which proves no gain" if len(pairs) >= planned else ", with a win out of reach"
    if any(abs(pair.difference) > clip + 1e-9 for pair in pairs):
        reason += f"; no pair counts for more than {amount(clip, span) if span else f'{clip:g}'}"
    low, high = min(low, effect), max(high, effect)
    return Verdict(decision, effect * clip, low * clip, high * clip, len(pairs), level, reason, span)


def veto(reason: str) -> Verdict:
    """Decided before any sealed case is seen, so it takes nothing from the budget."""
    return Verdict("vetoed", 0.0, -1.0, 1.0, 0, 0.0, reason)
