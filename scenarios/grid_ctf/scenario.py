"""grid_ctf as a scenario: a case is a board and an opponent, and the score is the result."""

from collections.abc import Callable

from autoctx.core.case import Outcome
from autoctx.core.strategy import Parameter, StrategySpace
from autoctx.scenarios.grid_ctf import game as rules
from autoctx.scenarios.grid_ctf.board import HEIGHT, WIDTH
from autoctx.scenarios.grid_ctf.team import play
from autoctx.scenarios.matches import Fixture, MatchGame, Strategy, result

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
POINTS = {"won": 1.0, "drew": 0.5, "lost": 0.0}


class GridCtf(MatchGame[rules.Game]):
    description = (
        f"Capture the flag between two teams of {rules.UNITS} on a {WIDTH} by {HEIGHT} grid with walls. "
        f"Each turn a unit steps, sprints two cells for {rules.SPRINT_COST} energy, or rests and gains "
        f"{rules.REST_GAIN}. For {rules.TAG_COST} of its {rules.FULL_ENERGY} energy it tags an adjacent "
        f"enemy who is in its half, who dodges for {rules.DODGE_COST} energy or else drops the flag and sits "
        f"out {rules.TURNS_OUT} turns. Carrying the enemy's flag into your own half captures it. The first "
        f"to {rules.CAPTURES_TO_WIN} captures wins, or whoever leads after {rules.TURNS} turns. A win scores "
        f"1 and a draw 0.5. You are team A. Opponents: {', '.join(OPPONENTS)}, and earlier champions."
    )
    space = SPACE
    opponents = OPPONENTS
    round_size = 60

    def play(self, ours: Strategy, fixture: Fixture, watch: Callable[[rules.Game], None]) -> rules.Game:
        return play(fixture.seed, ours, fixture.theirs, watch)

    def result(self, game: rules.Game, fixture: Fixture) -> Outcome:
        ours, theirs = game.captures
        ending = result(ours, theirs)
        feedback = (
            f"{ending.capitalize()} {ours}:{theirs} in {game.turn} turns. Flags taken {game.pickups[0]}:"
            f"{game.pickups[1]}, tags made {game.tags[0]}:{game.tags[1]}."
        )
        dimensions = {"attack": ours / rules.CAPTURES_TO_WIN, "defense": 1 - theirs / rules.CAPTURES_TO_WIN}
        output = f"{ending} against {fixture.opponent}"
        return Outcome(POINTS[ending], output, feedback, dimensions, "\n".join(game.log))
