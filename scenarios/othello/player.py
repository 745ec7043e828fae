"""How a strategy's numbers become moves. Both sides of a match play through this."""

import random
from collections.abc import Callable, Sequence

from autoctx.core.hashing import seeded
from autoctx.scenarios.matches import Strategy
from autoctx.scenarios.othello import board
from autoctx.scenarios.othello.game import Game

OPENING_TURNS = 6
CORNER_WORTH, STABLE_WORTH = 10, 3
"""In discs, moves and other such counts, which are all worth one."""
LONGEST_ENDGAME = 30


def choose(game: Game, strategy: Strategy, rng: random.Random) -> int:
    """The move that leaves the best position, by the weighted counts. Ties go by lot."""
    options = game.options()
    if len(options) == 1:
        return options[0]
    own, other = game.discs[game.mover], game.discs[1 - game.mover]
    ending = 64 - (own | other).bit_count() <= LONGEST_ENDGAME * strategy["endgame"]
    disc_weight = 1.0 if ending else strategy["disc_weight"]

    def worth(move: int) -> float:
        ours, theirs = board.place(own, other, move)
        empty, replies = board.ALL ^ (ours | theirs), board.moves(theirs, ours)
        corners = (ours & board.CORNERS).bit_count() - bool(replies & board.CORNERS)
        risky = move & board.around(empty & board.CORNERS)
        return (
            strategy["corner_weight"] * CORNER_WORTH * (corners - bool(risky) / 2)
            - strategy["mobility_weight"] * replies.bit_count()
            + strategy["stability_weight"] * STABLE_WORTH * board.stable(ours).bit_count()
            - strategy["frontier_weight"] * (ours & board.around(empty)).bit_count()
            + strategy["edge_weight"] * (ours & board.EDGES).bit_count()
            + disc_weight * ours.bit_count()
            + rng.random() * 1e-6
        )

    return max(options, key=worth)


def play(seed: int, strategies: Sequence[Strategy], watch: Callable[[Game], None]) -> Game:
    """Black's strategy comes first. The opening's moves are drawn from the seed."""
    game, rng = Game(), seeded("othello", seed)
    for _ in range(OPENING_TURNS):
        game.move(rng.choice(game.options()))
    watch(game)
    while not game.over:
        game.move(choose(game, strategies[game.mover], rng))
        watch(game)
    return game
