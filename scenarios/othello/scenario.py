"""othello as a scenario: a case is an opening, a colour and an opponent, and the score counts the discs."""

from collections.abc import Callable
from statistics import fmean

from autoctx.core.case import Outcome
from autoctx.core.strategy import Parameter, StrategySpace
from autoctx.scenarios.matches import Fixture, MatchGame, Strategy, result
from autoctx.scenarios.othello import board
from autoctx.scenarios.othello.game import COLOURS, Game
from autoctx.scenarios.othello.player import LONGEST_ENDGAME, OPENING_TURNS, play

SPACE = StrategySpace(
    (
        Parameter("mobility_weight", 0.0, "leaving the opponent few moves"),
        Parameter("corner_weight", 0.0, "taking corners, offering none, and keeping away from empty ones"),
        Parameter("stability_weight", 0.0, "holding discs that can never be flipped"),
        Parameter("frontier_weight", 0.0, "holding few discs that touch an empty square"),
        Parameter("edge_weight", 0.0, "holding discs on the edges"),
        Parameter("disc_weight", 0.25, "holding many discs, before the endgame"),
        Parameter("endgame", 0.0, f"the share of the last {LONGEST_ENDGAME} moves in which discs weigh 1"),
    )
)
"""The defaults are a beginner, who flips all that it can. Even weights would leave too little to learn."""
NOTHING = dict.fromkeys(SPACE.defaults(), 0.0)
OPPONENTS = {
    "grabber": NOTHING | {"disc_weight": 1.0, "corner_weight": 0.5},
    "cornerer": NOTHING | {"corner_weight": 1.0, "stability_weight": 1.0, "edge_weight": 0.5},
    "squeezer": NOTHING | {"mobility_weight": 1.0, "corner_weight": 0.5, "endgame": 0.2},
    "burrower": NOTHING | {"frontier_weight": 1.0, "corner_weight": 0.7, "stability_weight": 0.5},
    "all-rounder": dict.fromkeys(NOTHING, 0.5),
}


class Othello(MatchGame[Game]):
    description = (
        "Othello on an 8 by 8 board. A move must trap a line of the opponent's discs between the new disc "
        "and another of yours, and flips every such line. A side with no move passes, and the game ends when "
        f"neither has one. The first {OPENING_TURNS} moves are drawn by lot. After them each side takes the "
        "move that leaves the best position by its weights. The score is your share of the discs at the end, "
        f"so above 0.5 is a win. Opponents: {', '.join(OPPONENTS)}, and earlier champions."
    )
    space = SPACE
    opponents = OPPONENTS
    sides = COLOURS
    round_size = 80
    clip = 0.5

    def play(self, ours: Strategy, fixture: Fixture, watch: Callable[[Game], None]) -> Game:
        return play(fixture.seed, (fixture.theirs, ours) if fixture.side else (ours, fixture.theirs), watch)

    def result(self, game: Game, fixture: Fixture) -> Outcome:
        sides = fixture.side, 1 - fixture.side
        discs = [game.counts[side] for side in sides]
        corners = [(game.discs[side] & board.CORNERS).bit_count() for side in sides]
        stable = [board.stable(game.discs[side]).bit_count() for side in sides]
        choices = [fmean(had for mover, _, had in game.history if mover == side) for side in sides]
        first = next(((turn, t[0]) for turn, t in enumerate(game.history, 1) if t[1] & board.CORNERS), None)
        ending = result(*discs)
        feedback = (
            f"{ending.capitalize()} {discs[0]}:{discs[1]}. "
            + (
                f"{'You' if first[1] == fixture.side else 'They'} took the first corner, on turn {first[0]}. "
                if first
                else ""
            )
            + f"Corners {corners[0]}:{corners[1]}, stable discs {stable[0]}:{stable[1]}, "
            f"moves to choose from per turn {choices[0]:.1f}:{choices[1]:.1f}."
        )
        dimensions = {"mobility": _share(*choices), "corners": _share(*corners), "stability": _share(*stable)}
        output = f"{ending} as {COLOURS[fixture.side]} against {fixture.opponent}"
        return Outcome(_share(*discs), output, feedback, dimensions, "\n".join(game.log()))


def _share(ours: float, theirs: float) -> float:
    return ours / (ours + theirs) if ours + theirs else 0.5
