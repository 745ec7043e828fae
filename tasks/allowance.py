"""How far the caps stretch, and how much of that is kept back for the trial."""

import math
from dataclasses import dataclass
from statistics import fmean

from autoctx.core.run import RunConfig
from autoctx.gates import power
from autoctx.gates.design import Design
from autoctx.tasks.session import Session

DEARER = 1.25
"""Contexts grow, so later rollouts take more money and time than the mean so far."""
LEAST_GAIN = 0.1
QUALIFYING_ROUNDS = 2
NOISE = 0.1
"""About the standard error of a gain measured on a few rounds. A reserve that is too small wastes the run."""


@dataclass(frozen=True)
class Allowance:
    rollouts: float
    cap: str | None
    """The cap that will be met first."""


def allowance(session: Session) -> Allowance:
    """The rollouts still affordable, at this run's own cost per rollout."""
    caps, total, books = session.config.caps, session.books.total, session.books
    made = max(total.rollouts, 1)
    left: dict[str | None, float] = {None: math.inf}
    if caps.max_rollouts is not None:
        left["max_rollouts"] = caps.max_rollouts - total.rollouts
    if caps.max_calls is not None and total.calls:
        left["max_calls"] = (caps.max_calls - total.calls) * made / total.calls
    if caps.max_usd is not None and total.usd:
        left["max_usd"] = (caps.max_usd - total.usd) * made / (total.usd * DEARER)
    if caps.max_minutes is not None and total.rollouts:
        left["max_minutes"] = (caps.max_minutes * 60 - books.seconds) * made / (books.seconds * DEARER)
    cap = min(left, key=lambda name: left[name])
    return Allowance(max(left[cap], 0), cap)


def reserve(config: RunConfig, trial: Design, gain: float, whole: float) -> int:
    """Rollouts for the qualifier and a trial of this gain; at most half of the `whole` budget."""
    if len(trial.units) < power.fewest_pairs(trial.level):
        return 0
    gain = min(max(gain, LEAST_GAIN), 1.0)  # a study's gain can be many whole wins
    needed = power.pairs_needed(power.for_gain(gain), trial.level) or len(trial.units)
    pairs = min(len(trial.units), 1.5 * needed)
    return int(min(pairs * trial.rollouts_per_pair + 2 * QUALIFYING_ROUNDS * config.round_size, whole / 2))


def expected_gain(session: Session) -> float:
    """How far the drafts have come in this run, on learn cases."""
    search = session.search
    return fmean(search.recent[-4:]) - search.opening_score - NOISE if search.recent else 0.0


def share_done(session: Session) -> float | None:
    """How much of the nearest limit is used, when there is one."""
    books, config = session.books, session.config
    used = books.total.by_cap | {"max_minutes": books.seconds / 60, "generations": session.search.generation}
    limits = config.caps.limits | {"generations": config.generations or 0}
    return max((used[name] / limit for name, limit in limits.items() if limit), default=None)
