"""Whether a spec tells good play from bad."""

from collections.abc import Sequence
from statistics import fmean

from autoctx.core.case import Case
from autoctx.core.hashing import seeded
from autoctx.scenarios.episodes.rehearsal import STEPS, rehearse
from autoctx.scenarios.episodes.table import Row, Table
from autoctx.scenarios.episodes.world import EpisodeSpec, Move, Observation, Player, play

DRAW = -1
"""No run uses it."""
MOST_FOR_NOTHING = 0.5
LEAST_LEAD = 0.1


def mean_score(spec: EpisodeSpec, player: Player, cases: Sequence[Case]) -> float:
    return fmean(play(spec, case, player).score or 0.0 for case in cases)


def mindless(spec: EpisodeSpec, cases: Sequence[Case]) -> dict[str, float]:
    """The scores of policies that look at nothing."""
    verbs: set[str] = set()

    def at_random(seen: Observation) -> Move:
        verbs.update(move.verb for move in seen.moves if not move.takes)
        return Table()(seen)

    scores = {"moving at random": mean_score(spec, at_random, cases)}
    scores["making no move"] = mean_score(spec, lambda seen: "", cases)
    return scores | {f"always `{v}`": mean_score(spec, Table([Row(v)]), cases) for v in sorted(verbs)}


def fault(spec: EpisodeSpec) -> str | None:
    cases = spec.cases(DRAW)
    policy, score = max(mindless(spec, cases[:60]).items(), key=lambda item: item[1])
    if score > MOST_FOR_NOTHING:
        return f"{policy} scores {score:.2f}, and a bad policy must score at most {MOST_FOR_NOTHING}"
    found = mean_score(spec, Table(rehearse(spec, [], cases[60:], seeded(DRAW), 2 * STEPS)), cases[:60])
    if found < score + LEAST_LEAD:
        return f"a search found no way to do clearly better than {policy}, which scores {score:.2f}"
    return None
