"""Fits a student's route to the trial that has to prove it no worse.

Where the teacher answers, a pair is a tie, and ties prove "no worse" fastest. So a higher threshold saves
less and is confirmed on fewer pairs. All here is worked out from learn cases and the number of sealed ones.
It decides which route is tried and at what stakes, and so cannot raise the chance of a false promotion.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from autoctx.core.student import Forecast, Routing
from autoctx.core.verdict import Aim
from autoctx.gates import budget, power, promotion
from autoctx.gates.budget import Design
from autoctx.gates.promotion import AimedGambler
from autoctx.gates.routing import Observed

Array = np.typing.NDArray[np.float64]

DRAWS, MOST_ROUTES = 64, 30
LOG_RATE, SLOPE = (-3.0, 2.0), (-2.0, 4.0)
"""The priors' means and deviations: a middling case is seldom lost or won, and a surer one less often."""
STAKE_LIMITS = (0.75, 1.0)
"""After a run of ties nearly all would be staked, and one loss would end the trial. The lower limit survives
a few, and the higher suits pairs that are too few to make up for any."""
SIMULATED_PAIRS, MOST_REPEATS = 80_000, 6
USUAL_DISAGREEMENT = 0.1


@dataclass(frozen=True)
class Room:
    """What a trial has to work with."""

    trial: Design
    pairs: int
    """Those of its pairs that the caps allow."""
    margin: float
    clip: float = 1.0

    def expected(self, lost: float, won: float, size: float = 1.0) -> power.Differences:
        """Return the gains per stake, when these shares of the pairs are lost and won by `size`."""
        whole = max(lost + won, 1.0)
        edges = promotion.edges([-size, size, 0.0], promotion.slack(self.margin, self.clip))
        return dict(zip(edges, (lost / whole, won / whole, 1 - (lost + won) / whole), strict=True))

    def rows_to_add(self, pairs: int) -> int:
        rows = pairs * self.trial.rollouts_per_pair / 2 / budget.SEALED_SHARE
        return 10 * math.ceil(rows / 10)


def _rates(counts: Array, ranks: Array, fitted: Array, rng: np.random.Generator) -> Array:
    """Draw each case's rate from the posterior of a curve that is exponential in its rank.

    A few dozen cases hold only a handful of losses. Counted above each threshold they would jump about,
    and the luckiest threshold would be chosen.
    """
    axes = np.meshgrid(np.linspace(-10, 0.5, 85), np.linspace(-14, 6, 41))
    level, slope = (axis.reshape(-1, 1) for axis in axes)
    logs = level + slope * ranks
    prior = ((level - LOG_RATE[0]) / LOG_RATE[1]) ** 2 + ((slope - SLOPE[0]) / SLOPE[1]) ** 2
    fit = (counts * logs - np.exp(logs)) @ fitted - prior[:, 0] / 2
    weights = np.exp(fit - fit.max())
    return np.minimum(np.exp(logs[rng.choice(len(fit), DRAWS, p=weights / weights.sum())]), 1.0)


def _without_luck(rates: Array) -> Array:
    """Turn wins into losses, until a lead is gone or one standard error smaller.

    A wide route is confirmed only if its lead is real, and one that was luck costs a look at the sealed
    cases. The held-out cases also chose the recipe and the epoch, so they flatter the student.
    """
    lost, won = rates.mean(1).sum(1).tolist()
    moved = min(max(won - lost, 0.0), math.sqrt(won + lost)) / 2
    return np.array([rates[0] * (1 + moved / lost), rates[1] * (1 - moved / won)])


class Outlook:
    """The wins and losses to expect of a route, in several draws, since the held-out cases leave doubt."""

    def __init__(self, seen: Sequence[Observed], room: Room) -> None:
        self._room, self._seen = room, sorted(seen, key=lambda one: one.probability)
        ours, theirs = np.array([one.leads for one in self._seen]).T / room.clip
        ours, theirs, chances = ours.clip(-1, 1), theirs.clip(-1, 1), [o.probability for o in self._seen]
        ends = np.searchsorted(chances, chances, "left") + np.searchsorted(chances, chances, "right")
        ranks, valid = ends / (2 * len(seen)) - 0.5, np.array(chances) > 0
        # Graded scores count as wins and losses of the one size that has the same mean and variance.
        sizes = np.abs([1.0, *ours[valid], *theirs])
        self._size, rng = float((sizes**2).sum() / sizes.sum()), np.random.default_rng(0)

        def curves(leads: Array, fitted: Array) -> Array:
            sides = (np.maximum(sign * leads, 0) / self._size for sign in (-1, 1))
            return _without_luck(np.array([_rates(counts, ranks, fitted, rng) for counts in sides]))

        self._local = curves(ours, valid.astype(float))
        self._deferred = curves(theirs, np.ones(len(seen))) if theirs.any() else np.zeros_like(self._local)

    def _shares(self, route: Routing) -> Array:
        """Return the shares of pairs that are lost and won, in each draw."""
        local = [route.stands(one.probability) for one in self._seen]
        return np.asarray(np.where(local, self._local, self._deferred).mean(2).T)

    def draws(self, route: Routing) -> list[power.Differences]:
        return [self._room.expected(lost, won, self._size) for lost, won in self._shares(route).tolist()]

    def chance(self, route: Routing) -> float:
        room = self._room
        return fmean(power.chance(drawn, room.pairs, room.trial.level) for drawn in self.draws(route))

    def expected(self, route: Routing) -> power.Differences:
        lost, won = self._shares(route).mean(0).tolist()
        return self._room.expected(lost, won, self._size)

    def pairs_needed(self, route: Routing) -> float:
        needed = power.pairs_needed(self.expected(route), self._room.trial.level)
        return needed if needed and needed <= promotion.MOST_PAIRS else math.inf


def _staked(draws: Sequence[power.Differences], room: Room) -> tuple[Aim, float]:
    """Return the aim that wins most often, and how often, by running the test itself on simulated pairs."""
    rng, pairs = random.Random(0), max(room.pairs, 1)
    repeats = min(SIMULATED_PAIRS // (pairs * len(draws)), MOST_REPEATS)
    trials = [rng.choices([*drawn], [*drawn.values()], k=pairs) for drawn in [*draws] * repeats]
    aims = [Aim(room.pairs, most=limit) for limit in STAKE_LIMITS]
    wins = {
        aim: fmean(AimedGambler(t, 0.0, pairs, room.trial.level, aim).won for t in trials) for aim in aims
    }
    return max(wins.items(), key=lambda item: item[1])


def sized(
    routes: Sequence[Routing], seen: Sequence[Observed], room: Room, served: float = 0.0
) -> tuple[Routing, Forecast]:
    """Return the route with the largest saving to expect, and the forecast of its trial.

    That saving is its share, beyond the one that is `served` already, times its chance of being confirmed.
    `routes` keep level with the teacher, the widest first. If none is worth a trial, it is that one.
    """
    outlook, routes = Outlook(seen, room), routes[:: math.ceil(len(routes) / MOST_ROUTES)]
    best = max(routes, key=lambda route: (route.share - served) * outlook.chance(route))
    aim, chance = _staked(outlook.draws(best), room)
    opens, have = chance >= power.WORTH_A_LOOK, len(room.trial.units)

    def more_pairs(route: Routing) -> int | None:
        return room.trial.more_pairs(outlook.expected(route), opens)

    if opens:  # the widest that a second trial could confirm
        goal = next((r for r in routes if r.share >= best.share and more_pairs(r) is not None), best)
    else:
        goal = max(routes, key=lambda route: route.share / outlook.pairs_needed(route))
    more = more_pairs(goal)
    rows = None if more is None else room.rows_to_add(more)
    forecast = Forecast(aim, have, room.trial.level, room.margin, round(chance, 2), goal.share, rows)
    return best if opens else routes[0], forecast


def beforehand(room: Room) -> str:
    """Say what a trial can confirm, for a user who has not trained the student yet."""
    level, have = room.trial.level, len(room.trial.units)

    def needed(disagreement: float) -> int | None:
        return power.pairs_needed(room.expected(disagreement / 2, disagreement / 2), level)

    def confirmed(disagreement: float) -> bool:
        expected = room.expected(disagreement / 2, disagreement / 2)
        return power.chance(expected, have, level) >= power.PLANNED_POWER

    most = next((n / 100 for n in range(100, 0, -1) if confirmed(n / 100)), 0.0)
    said = f"Its trial has {have:,} sealed pairs at level {level:.3g}, "
    if most:
        said += (
            f"enough to prove a route no worse by {room.margin:g} if it is as good as its teacher and their "
            f"scores differ on up to {most:.0%} of the rows."
        )
    else:
        said += f"too few to prove a route no worse by {room.margin:g} unless it beats its teacher."
    wider = USUAL_DISAGREEMENT if most else 0.02
    if most < wider and (pairs := needed(wider)) and pairs <= promotion.MOST_PAIRS:
        what = f"{wider:.0%}" if most else f"one whose scores differ on {wider:.0%} of the rows"
        said += f" For {what}, add about {room.rows_to_add(pairs - have):,} rows."
    return said
