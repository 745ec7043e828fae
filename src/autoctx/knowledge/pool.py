"""The pool of drafts: Elo ratings, a Pareto front over cases, Thompson sampling and pruning."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

START, K = 1500.0, 24.0
POOL_SIZE = 8
KEPT_SCORES = 300
DOUBT = 80.0
"""The spread of a rating after one case; it narrows with the square root of the cases played."""


@dataclass
class Draft:
    digest: str
    elo: float = START
    scores: dict[str, float] = field(default_factory=dict)
    """By case id, oldest first."""

    @property
    def mean(self) -> float | None:
        return sum(self.scores.values()) / len(self.scores) if self.scores else None

    def record(self, scores: Mapping[str, float]) -> None:
        earlier = {case: score for case, score in self.scores.items() if case not in scores}
        self.scores = dict([*earlier.items(), *scores.items()][-KEPT_SCORES:])


def rate(parent: float, differences: Iterable[float]) -> float:
    """A child's rating after a round, in which each case is a game against its parent.

    The child enters at its parent's rating, so each game's expected result is a half. The parent
    stays where it is: beating a bad child would otherwise lift it over its own better ones.
    """
    return parent + K * sum((1 + difference) / 2 - 0.5 for difference in differences)


def champion(pool: Sequence[Draft]) -> Draft:
    return max(reversed(pool), key=lambda draft: draft.elo)


def _dominates(one: Draft, other: Draft) -> bool:
    gaps = [score - other.scores[case] for case, score in one.scores.items() if case in other.scores]
    return any(gap > 0 for gap in gaps) and all(gap >= 0 for gap in gaps)


def front(pool: Sequence[Draft]) -> list[Draft]:
    """The champion, and each draft that no other matches or beats on every case that both played."""
    best = champion(pool)
    return [draft for draft in pool if draft is best or not any(_dominates(other, draft) for other in pool)]


def pick_parent(pool: Sequence[Draft], rng: random.Random) -> Draft:
    return max(front(pool), key=lambda d: rng.gauss(d.elo, DOUBT / math.sqrt(max(len(d.scores), 20))))


def pruned(pool: Sequence[Draft]) -> list[Draft]:
    """Drops the lowest-rated, taking those off the front first."""
    safe = {draft.digest for draft in front(pool)}
    kept = sorted(pool, key=lambda draft: (draft.digest in safe, draft.elo))[-POOL_SIZE:]
    return [draft for draft in pool if draft in kept]
