"""The promotion test, which decides a trial: paired, distribution-free, and valid whenever it is stopped.

A gambler starts with a wealth of 1 and stakes a share of it on the candidate at every pair. The candidate
wins when the wealth reaches 1/level. Each stake depends on earlier pairs alone, so one that is no better wins
with a chance of at most `level`, however the stakes are chosen: they decide only how soon a gain is found.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, fmean, pstdev

from autoctx.core.case import Outcome
from autoctx.core.scale import amount
from autoctx.core.verdict import Aim, Credit, Decision, Pair, Rule, Verdict
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import count

MOST_STAKE = 0.99
"""Short of everything, so that one loss leaves something to bound the gain with."""
UNSEEN = 4
"""Pairs imagined before the first, one of them a whole loss, so that ties are not read as certainty."""
DOUBT = 1.25
"""Standard errors taken off the gain so far, before staking on it."""
OPENING_PAIRS, MOST_OPENING = 20, 0.7
GIVE_UP = 0.003
BETS = tuple(tenths / 10 for tenths in range(1, 10))


def _kelly(total: float, squares: float, played: int) -> float:
    """Return the stake at which wealth grows fastest, on a doubtful reading of the edges so far."""
    seen = played + UNSEEN
    mean, square = (total - 1) / seen, squares / seen
    return (mean - DOUBT * math.sqrt(max(square - mean * mean, 0) / seen)) / square


def opening_stake(edges: Sequence[float]) -> float:
    """Return the opening stake that these gains per stake, on learn cases, justify."""
    stake = _kelly(sum(edges), 1 + sum(edge * edge for edge in edges), len(edges))
    return round(min(max(stake, 0.0), MOST_OPENING), 2)


class AimedGambler:
    """One gambler, who stakes what it takes to reach the goal by the last pair, and more on a clear gain.

    It bets that the mean of the differences is above `bar`. None of them is below `-aim.scale`.
    """

    def __init__(
        self, differences: Sequence[float], bar: float, planned: int, level: float, aim: Aim
    ) -> None:
        self._differences, self._level, self._scale = differences, level, aim.scale
        self._left, self._stakes = planned - len(differences), list[float]()
        self._most = min(MOST_STAKE, aim.most)
        self._best_edge = (1 - bar) / (aim.scale + bar)
        self.won, self._wealth, self.progress = False, 1.0, level
        self._total, self._squares = 0.0, 1.0
        for played, difference in enumerate(differences):
            # Beyond the aim are pairs that a higher cap would pay for. Some wealth is kept for them.
            left = max(planned - played, 1.0)
            if played < aim.pairs:
                left = min(left, max(aim.pairs - played, aim.pairs / 5))
            stake = min(self._most, max(self._stake(played, left), aim.opening * (played < OPENING_PAIRS)))
            edge = (difference - bar) / (aim.scale + bar)
            self._stakes.append(stake)
            self._total += edge
            self._squares += edge * edge
            if not self.won:
                self._wealth *= 1 + stake * edge
                self.won = self._wealth * level >= 1
                self.progress = planned - played if self.won else max(self.progress, self._wealth * level)

    def _stake(self, played: int, left: float) -> float:
        square = self._squares / (played + UNSEEN)
        if self.won:  # later pairs only narrow the interval
            return math.sqrt(-2 * math.log(self._level) / (played * square))
        aimed = math.sqrt(-2 * math.log(max(self._wealth * self._level, 1e-300)) / (left * square))
        return max(aimed, _kelly(self._total, self._squares, played))

    def rejects(self, mean: float) -> bool:
        """Return whether the same stakes disprove this mean. Then they disprove every lower one too."""
        wealth = 1.0
        for stake, difference in zip(self._stakes, self._differences, strict=True):
            wealth *= 1 + stake * (difference - mean) / (self._scale + mean)
            if wealth * self._level >= 1:
                return True
        return False

    @property
    def hopeless(self) -> bool:
        """Whether a win has become all but impossible. Giving up can cost power, but never validity."""
        share, left = self._wealth * self._level, self._left
        if self.won or left <= 0 or share <= 0:
            return left <= 0 or share <= 0
        if math.log(share) + left * math.log1p(self._most * self._best_edge) < 0:
            return True
        seen = len(self._differences) + UNSEEN
        drift = self._total / seen * math.sqrt(left * seen / self._squares)
        return NormalDist().cdf((NormalDist().inv_cdf(share) + drift) / math.sqrt(1 + left / seen)) < GIVE_UP


class FixedGamblers:
    """Nine gamblers with fixed stakes, who pool their wealth. They need no aim.

    They bound every gain from above, and decide the stored trials that have no aim.
    """

    def __init__(self, differences: Sequence[float], bar: float, planned: int, level: float) -> None:
        self._differences, self._level, self._left = differences, level, planned - len(differences)
        self._edges = [(difference - bar) / (1 + bar) for difference in differences]
        self.won, self._wealth = self._gamble(bar)

    def _gamble(self, mean: float) -> tuple[bool, list[float]]:
        wealth, goal = [1.0] * len(BETS), 1 / self._level
        for difference in self._differences:
            if edge := (difference - mean) / (1 + mean):
                wealth = [w * (1 + bet * edge) for w, bet in zip(wealth, BETS, strict=True)]
                if sum(wealth) >= goal * len(BETS):
                    return True, wealth
        return False, wealth

    def rejects(self, mean: float) -> bool:
        return self._gamble(mean)[0]

    @property
    def hopeless(self) -> bool:
        """Whether even a hopeful reading of the pairs so far would not win in the pairs left."""
        if (left := self._left) <= 0:
            return True
        seen = [*self._edges, 1.0, -1.0]  # an unseen win and loss, so that ties are not read as certainty
        for bet, held in zip(BETS, self._wealth, strict=True):
            growth = [math.log1p(bet * edge) for edge in seen]
            mean = sum(growth) / len(seen)
            variance = sum((g - mean) ** 2 for g in growth) / len(seen)
            spread = math.sqrt(variance * (left + left * left / len(seen)))
            hope = min(left * mean + 1.8 * spread, left * math.log1p(bet))
            if held * math.exp(min(hope, 100)) >= 1 / self._level:
                return False
        return True


def lower_bound(gambler: AimedGambler | FixedGamblers, rejected: float) -> float:
    """Return the highest mean that the gambler disproves, given one that it does or that cannot be."""
    kept = 1.0
    for _ in range(20):
        middle = (rejected + kept) / 2
        if gambler.rejects(middle):
            rejected = middle
        else:
            kept = middle
    return rejected


MOST_PAIRS = 1000


def pair(unit: str, incumbent: Sequence[Outcome], candidate: Sequence[Outcome], margin: float = 0.0) -> Pair:
    """Pair both sides' mean scores on one unit. A case that fails alike on both sides is a tie.

    Any other unscored attempt counts as 1 for the incumbent and 0 for the candidate, so it never helps. With
    a `margin` ties do help. Then only a refusal makes one: it is what a user would get from either side,
    whereas another failure hides how the two differ.
    """

    def alike(before: Outcome, after: Outcome) -> bool:
        unscored = before.score is None and after.score is None
        return unscored and before.refused == after.refused and (after.refused or margin <= 0)

    ties = [alike(*both) for both in zip(incumbent, candidate, strict=True)]

    def mean(outcomes: Sequence[Outcome], unscored: float) -> float:
        counted = (outcome for outcome, tie in zip(outcomes, ties, strict=True) if not tie)
        return sum(unscored if o.score is None else o.score for o in counted) / len(outcomes)

    return Pair(unit, mean(incumbent, 1.0), mean(candidate, 0.0), all(ties))


def slack(margin: float, clip: float) -> float:
    """Convert a margin to a share of the clip."""
    return min(margin / clip, 0.5)


def edges(differences: Sequence[float], allowed: float) -> list[float]:
    """Return what a gambler gains per stake when the candidate may fall short by `allowed`.

    Never below -1.
    """
    return [(difference + allowed) / (1 - allowed) for difference in differences]


def under_floor(pairs: Sequence[Pair], floor: float) -> int:
    """Count the pairs that the candidate failed, or lost by more than `floor`. A floor of 0 is none."""
    return sum(pair.candidate == 0 or pair.difference < -floor for pair in pairs) if floor else 0


def _counted(pairs: Sequence[Pair], rule: Rule) -> list[float]:
    """Return the differences as they count: clipped, and as shares of the clip."""
    least = -rule.aim.scale if rule.aim else -1.0
    return [max(least, min(1.0, p.difference / rule.clip)) for p in pairs]


def _gambler(pairs: Sequence[Pair], rule: Rule) -> AimedGambler | FixedGamblers:
    terms = _counted(pairs, rule), 0.0 - slack(rule.margin, rule.clip), rule.planned, rule.level
    return AimedGambler(*terms, rule.aim) if rule.aim else FixedGamblers(*terms)


def _plain_mean_agrees(pairs: Sequence[Pair], rule: Rule) -> bool:
    """Return whether the differences bear a win out when none is clipped.

    A narrow scale would hide rare large losses. So all the pairs aimed at are played to find them, and the
    plain mean has to be clear of chance by the normal approximation.
    """
    if rule.aim is None:
        return True
    plain, needed = [p.difference for p in pairs], -rule.margin
    if rule.aim.scale < 1:
        needed -= NormalDist().inv_cdf(rule.level) * pstdev(plain) / math.sqrt(len(plain))
    return fmean(plain) > needed and (rule.aim.scale == 1 or len(pairs) >= rule.aim.pairs)


def decide(pairs: Sequence[Pair], rule: Rule) -> Decision:
    """Decide a trial on its pairs so far. `inconclusive` means that it should go on.

    `promoted` means here only that it has won. It is stored as `held` until it is served.
    """
    return _decision(pairs, rule, _gambler(pairs, rule))


def _decision(pairs: Sequence[Pair], rule: Rule, gambler: AimedGambler | FixedGamblers) -> Decision:
    if under_floor(pairs, rule.floor):
        return "vetoed"
    if gambler.won and _plain_mean_agrees(pairs, rule):
        return "promoted"
    return "refused" if gambler.hopeless else "inconclusive"


def progress(pairs: Sequence[Pair], rule: Rule) -> float:
    """Return how near the pairs came to a win: 1 or more for one, and the more the sooner it came."""
    gambler = _gambler(pairs, rule)
    assert isinstance(gambler, AimedGambler)
    return gambler.progress


def verdict(pairs: Sequence[Pair], rule: Rule) -> Verdict:
    """Decide a trial and bound its gain. A narrow scale gives only a winner's lower bound."""
    gambler = _gambler(pairs, rule)
    decision = _decision(pairs, rule, gambler)
    differences = _counted(pairs, replace(rule, aim=None))
    effect = sum(differences) / len(differences) if differences else 0.0
    bar, clip = 0.0 - slack(rule.margin, rule.clip), rule.clip
    if decision != "promoted" and rule.aim and rule.aim.scale < 1:
        gambler = FixedGamblers(differences, bar, rule.planned, rule.level)
    low = lower_bound(gambler, bar if decision == "promoted" else -1.0)
    if rule.aim and decision != "promoted":
        low = min(low, bar)
    high = -lower_bound(FixedGamblers([-difference for difference in differences], 0.0, 0, rule.level), -1.0)
    low, high = min(low, effect), max(high, effect)
    reason = _reason(pairs, rule, decision)
    return Verdict(
        decision, effect * clip, low * clip, high * clip, len(pairs), rule.level, reason, rule.span
    )


def _reason(pairs: Sequence[Pair], rule: Rule, decision: Decision) -> str:
    wins, losses = sum(p.difference > 0 for p in pairs), sum(p.difference < 0 for p in pairs)
    reason, proves = f"better on {wins}, worse on {losses}", "proves"
    if decision != "promoted":
        proves = "does not prove"
    if decision == "vetoed":
        reason += f"; {under_floor(pairs, rule.floor)} failed or fell below the floor"
    elif rule.margin < 0 and decision != "inconclusive":
        reason += f", which {proves} {amount(-rule.margin, rule.span)}"
    elif rule.margin and decision != "inconclusive":
        reason += f", which {proves} it no worse by {rule.margin:g}"
    elif decision == "refused":
        reason += ", which proves no gain" if len(pairs) >= rule.planned else ", with a win out of reach"
    if ties := sum(pair.unscored for pair in pairs):
        reason += f"; {count(ties, 'pair')} tied, refused or unscored on both sides"
    if any(abs(pair.difference) > rule.clip + 1e-9 for pair in pairs):
        most = amount(rule.clip, rule.span) if rule.span else f"{rule.clip:g}"
        reason += f"; no pair counts for more than {most}"
    if rule.aim and rule.aim.scale < 1 and pairs:
        reason += (
            f"; the test is of a gain where no loss counts for more than {rule.aim.scale * rule.clip:.2g}"
        )
    return reason


def veto(reason: str) -> Verdict:
    """Return a veto, which comes before any sealed case is seen and so takes nothing from the budget."""
    return Verdict("vetoed", 0.0, -1.0, 1.0, 0, 0.0, reason)


def credit(incumbent: Bundle, candidate: Bundle) -> dict[str, Credit]:
    added, retired = candidate.changes_from(incumbent)
    label: Credit = "causal" if len(added) == 1 and not retired else "paired"
    exercised = candidate.exercised.components
    return {component.id: label if component in exercised else "correlated" for component in added}
