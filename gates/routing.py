"""When a student answers in its teacher's place, how that is fitted to its trial, and whether it has drifted.

Where the teacher answers, a pair is a tie, and ties prove "no worse" fastest. So a higher threshold saves
less and is confirmed on fewer pairs. The route and its stakes are worked out from held-out learn cases and
the number of sealed ones, and so cannot raise the chance of a false promotion.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from statistics import fmean

import numpy as np

from autoctx.core.student import Forecast, Routing, log_odds
from autoctx.core.verdict import Aim
from autoctx.gates import budget, power, promotion, stats
from autoctx.gates.budget import Design
from autoctx.gates.promotion import AimedGambler
from autoctx_runtime.text import normalise

FEWEST_CASES = 10
LEAST_SHARE = 0.1
SPENT_MARGIN = 0.2
"""The part of the margin that the threshold may use. The trial needs the rest to prove anything."""
FLATTEST = 0.05


@dataclass(frozen=True)
class Observed:
    probability: float
    student: float
    teacher: float
    """Their scores on one case."""
    agreement: float
    opponent: float | None = None
    """The score of the bundle that the route's trial is against, where that is not the teacher."""

    @property
    def leads(self) -> tuple[float, float]:
        """The student's and the teacher's leads on the trial's opponent."""
        other = self.teacher if self.opponent is None else self.opponent
        return self.student - other, self.teacher - other


def calibrated(model: str, seen: Sequence[Observed]) -> Routing:
    """Fit Platt's scaling to the student's scores, with a prior that keeps it finite when none is wrong."""
    x = np.array([[log_odds(one.probability), 1.0] for one in seen])
    y, weights = np.array([one.student for one in seen]), np.zeros(2)
    for _ in range(25):
        p = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        weights += np.linalg.solve((x.T * (p * (1 - p))) @ x + np.eye(2), x.T @ (y - p) - weights)
    if weights[0] < FLATTEST:  # its probability tells nothing, but a surer answer must not rank lower
        weights = np.array([FLATTEST, log_odds((y.sum() + 1) / (len(y) + 2)) - FLATTEST * x[:, 0].mean()])
    return Routing(model, round(float(weights[0]), 4), round(float(weights[1]), 4))


def level_routes(model: str, seen: Sequence[Observed], margin: float) -> list[Routing]:
    """Return the routes that keep the pair level with the teacher and save enough, the widest first."""
    valid = [one for one in seen if one.probability > 0]
    if not valid:
        return []
    curve, routes = calibrated(model, valid), []
    for threshold in sorted({math.floor(curve.confidence(one.probability) * 1e4) / 1e4 for one in valid}):
        routing = replace(curve, threshold=threshold, cases=len(seen))
        local = [one for one in valid if routing.stands(one.probability)]
        if len(local) < LEAST_SHARE * len(seen):
            break
        if sum(one.teacher - one.student for one in local) <= SPENT_MARGIN * margin * len(seen):
            share, agreement = len(local) / len(seen), fmean(one.agreement for one in local)
            routes.append(replace(routing, share=round(share, 4), agreement=round(agreement, 4)))
    return routes


WINDOW = 200
FEWEST = 20
SLACK = 0.05
"""The samples are looked at again and again, so a fall has to pass this as well as its interval."""


def agreement(student: str, teacher: str, closed: bool) -> float:
    ours, theirs = normalise(student), normalise(teacher)
    return float(ours == theirs) if closed else SequenceMatcher(None, ours.split(), theirs.split()).ratio()


def _fell(before: float, cases: float, now: Sequence[float]) -> bool:
    """Return whether agreement is clearly below what it was.

    Only the earlier mean is known, so it is read as passes and failures, which vary most.
    """
    earlier = [1.0] * round(before * cases) + [0.0] * round((1 - before) * cases)
    return bool(earlier) and len(now) >= FEWEST and stats.unpaired(earlier, now).high < -SLACK


def drift(routing: Routing, samples: Sequence[float | None]) -> str | None:
    """Return how the student has drifted, if it has.

    A sample is the agreement of a local answer with the teacher's, or None where the teacher answered.
    """
    recent = samples[-WINDOW:]
    checks = [sample for sample in recent if sample is not None]
    if _fell(routing.agreement, routing.cases * routing.share, checks):
        return (
            f"it agrees with its teacher {sum(checks) / len(checks):.0%} of the time in the last "
            f"{len(checks)} checks, down from {routing.agreement:.0%}"
        )
    if _fell(routing.share, routing.cases, [sample is not None for sample in recent]):
        share = len(checks) / len(recent)
        return f"it answers {share:.0%} of the last {len(recent)} samples, down from {routing.share:.0%}"
    return None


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
