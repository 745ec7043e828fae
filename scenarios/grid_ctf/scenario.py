"""grid_ctf as a scenario: a case is a board and an opponent, and the score is the result."""

import json

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.strategy import Parameter, StrategySpace
from autoctx.scenarios.base import Environment
from autoctx.scenarios.grid_ctf import game as rules
from autoctx.scenarios.grid_ctf.board import HEIGHT, WIDTH
from autoctx.scenarios.grid_ctf.team import Strategy, play

SPACE = StrategySpace(
    (
        Parameter("aggression", 0.5, "the share of units that raid"),
        Parameter("defense", 0.5, "the share of units that guard the flag; the rest patrol the middle"),
        Parameter("path_bias", 0.5, "0 takes the shortest path, 1 keeps well away from defenders"),
        Parameter("sprint", 0.5, "how much of their energy raiders spend on sprinting"),
        Parameter("chase", 0.5, "how far defenders leave their post to tag"),
    ),
    sum_limits=((("aggression", "defense"), 1.4),),
)
OPPONENTS = {
    "rusher": SPACE.complete({"aggression": 1.0, "defense": 0.0, "path_bias": 0.0, "sprint": 1.0}),
    "turtle": SPACE.complete({"aggression": 0.25, "defense": 0.75, "chase": 0.2}),
    "balanced": SPACE.complete({"path_bias": 0.2, "sprint": 0.8}),
    "flanker": SPACE.complete({"aggression": 0.75, "defense": 0.25, "path_bias": 0.8}),
    "hunter": SPACE.complete({"aggression": 0.5, "defense": 0.25, "path_bias": 0.2, "chase": 1.0}),
}
CASES_PER_DRAW = 1500


class GridCtf(Environment):
    description = (
        f"Capture the flag between two teams of {rules.UNITS} on a {WIDTH} by {HEIGHT} grid with walls. "
        f"Each turn a unit steps, sprints two cells for {rules.SPRINT_COST} energy, or rests and gains "
        f"{rules.REST_GAIN}. For {rules.TAG_COST} of its {rules.FULL_ENERGY} energy it tags an adjacent "
        f"enemy who is in its half, who dodges for {rules.DODGE_COST} energy or else drops the flag and sits "
        f"out {rules.TURNS_OUT} turns. Carrying the enemy's flag into your own half captures it. The first "
        f"to {rules.CAPTURES_TO_WIN} captures wins, or whoever leads after {rules.TURNS} turns. A win scores "
        f"1 and a draw 0.5. You are team A. Opponents: {', '.join(OPPONENTS)}."
    )
    space = SPACE
    round_size = 60

    def cases(self, draw: int) -> list[Case]:
        names = list(OPPONENTS)
        seeds = range(draw * CASES_PER_DRAW, (draw + 1) * CASES_PER_DRAW)
        return [Case(json.dumps({"seed": seed, "opponent": names[seed % len(names)]})) for seed in seeds]

    def attempt(self, bundle: Bundle, case: Case) -> Outcome:
        game = play(*_match(bundle, case))
        ours, theirs = game.captures
        score, result = (1.0, "won") if ours > theirs else (0.5, "drew") if ours == theirs else (0.0, "lost")
        feedback = (
            f"{result.capitalize()} {ours}:{theirs} in {game.turn} turns. Flags taken {game.pickups[0]}:"
            f"{game.pickups[1]}, tags made {game.tags[0]}:{game.tags[1]}."
        )
        dimensions = {"attack": ours / rules.CAPTURES_TO_WIN, "defense": 1 - theirs / rules.CAPTURES_TO_WIN}
        output = f"{result} against {json.loads(case.input)['opponent']}"
        return Outcome(score, output, feedback, dimensions, "\n".join(game.log))

    def replay(self, bundle: Bundle, case: Case) -> list[str]:
        frames: list[str] = []
        play(*_match(bundle, case), watch=lambda game: frames.append(game.frame()))
        return frames


def _match(bundle: Bundle, case: Case) -> tuple[int, Strategy, Strategy]:
    fixture = json.loads(case.input)
    return fixture["seed"], SPACE.complete(bundle.strategy or {}), OPPONENTS[fixture["opponent"]]
