"""Improves a rule table without a model, by trying small changes on learn cases.

These episodes are free, so they are not rollouts. What they find still has to win its round.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autoctx.core.case import Case
from autoctx.scenarios.episodes.table import Row, Table
from autoctx.scenarios.episodes.world import EpisodeSpec, Facts, Move, Observation, play

STEPS = 25_000
"""Played in one call. A count and not a time, so that a seed gives the same table on any machine."""
CASES = 48
GLANCES = (6, 12, 24)
MOST_ROWS = 24
ROW_PRICE, CONDITION_PRICE = 0.004, 0.002
"""Of the mean score, so that a row which helps one case by luck does not stay."""


@dataclass(frozen=True)
class _Episode:
    score: float
    choices: list[tuple[Facts, Sequence[Move], Move]]


class _Rehearsal:
    def __init__(self, spec: EpisodeSpec, cases: list[Case], rng: random.Random) -> None:
        self.spec, self.cases, self.rng, self.steps = spec, cases, rng, 0

    def episode(self, rows: list[Row], case: Case) -> _Episode:
        table, choices = Table(rows), []

        def player(seen: Observation) -> Move:
            choices.append((seen.facts, seen.moves, move := table(seen)))
            return move

        score = play(self.spec, case, player).score or 0.0
        self.steps += len(choices) + 1
        return _Episode(score, choices)

    def better(self, rows: list[Row], price: float, old: list[_Episode], first: int) -> list[_Episode] | None:
        """Gives up early, starting with the case that suggested the change."""
        new, gain = list(old), 0.0
        order = [first, *self.rng.sample([i for i in range(len(old)) if i != first], len(old) - 1)]
        for played, i in enumerate(order, 1):
            new[i] = self.episode(rows, self.cases[i])
            gain += new[i].score - old[i].score
            if (played == 1 or played in GLANCES) and (gain < 0 or (gain == 0 and price >= 0)):
                return None
        return new if gain / len(old) > price + 1e-9 else None

    def change(self, rows: list[Row], episode: _Episode) -> list[Row]:
        rng, kind = self.rng, self.rng.random() if rows else 0.0
        facts, moves, made = rng.choice(episode.choices)
        rest = list(rows)
        if kind < 0.6:
            never = rng.random() < 0.3
            verb = made.verb if never else rng.choice(sorted({move.verb for move in moves}))
            move = made if never else rng.choice([move for move in moves if move.verb == verb])
            known = sorted({**facts, **move.facts}.items())
            when = rng.sample(known, min(len(known), rng.choice((0, 1, 1, 1, 2, 2, 3))))
            row, at = Row(verb, tuple(sorted(when)), never), rng.choice([0, len(rows), len(rows)])
            rest.insert(rng.choice([at, rng.randint(0, len(rows))]), row)
            return list(dict.fromkeys(rest))
        row = rest.pop(at := rng.randrange(len(rows)))
        if kind < 0.82:
            move = rng.choice([move for move in moves if move.verb == row.verb] or moves)
            known = sorted({**facts, **move.facts}.items())
            when = list({**dict(row.when), **dict(rng.sample(known, min(len(known), 1)))}.items())
            rest.insert(at, replace(row, when=tuple(sorted(when))))
        elif kind < 0.88:
            kept = rng.sample(row.when, max(len(row.when) - 1, 0))
            rest.insert(at, replace(row, when=tuple(sorted(kept))))
        elif kind < 0.94:
            rest.insert(rng.randint(0, len(rest)), row)
        return list(dict.fromkeys(rest))


def _price(rows: Sequence[Row]) -> float:
    return sum(ROW_PRICE + CONDITION_PRICE * len(row.when) for row in rows)


def rehearse(
    spec: EpisodeSpec, rows: Sequence[Row], learn: Sequence[Case], rng: random.Random, steps: int = STEPS
) -> list[Row]:
    stage, best = _Rehearsal(spec, rng.sample(learn, min(len(learn), CASES)), rng), list(rows)
    episodes = [stage.episode(best, case) for case in stage.cases]
    while stage.steps < steps and any(episode.choices for episode in episodes):
        stage.steps += 1
        (weak,) = rng.choices(range(len(episodes)), [1.05 - episode.score for episode in episodes])
        changed = stage.change(best, episodes[weak]) if episodes[weak].choices else best
        if changed == best or len(changed) > MOST_ROWS:
            continue
        if found := stage.better(changed, _price(changed) - _price(best), episodes, weak):
            best, episodes = changed, found
    return best
