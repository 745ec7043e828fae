import random
from statistics import fmean

import pytest

from autoctx.scenarios.games import othello
from autoctx.scenarios.games.othello import NOTHING, Game, Othello, choose
from autoctx_runtime.bundle import Bundle, strategy_component

GAME = Othello()


def squares(names):
    return sum(othello.square(name) for name in names.split())


def position(black, white, mover=0):
    return Game((squares(black), squares(white)), mover)


def count_leaves(game, counts, depth=0):
    options = game.options()
    counts[depth] += len(options)
    for move in options if depth + 1 < len(counts) else ():
        child = Game(game.discs, game.mover)
        child.move(move)
        count_leaves(child, counts, depth + 1)
    return counts


def random_games(count):
    """Each position of each game, with the move that is made from it."""
    for seed in range(count):
        game, rng = Game(), random.Random(seed)
        while not game.over:
            move = rng.choice(game.options())
            yield game, move
            game.move(move)


def flips_by_walking(own, other, cell):
    flipped = 0
    for down, right in ((d, r) for d in (-1, 0, 1) for r in (-1, 0, 1) if d or r):
        steps = [(cell // 8 + down * n, cell % 8 + right * n) for n in range(1, 8)]
        ray = [1 << 8 * rank + file for rank, file in steps if 0 <= rank < 8 and 0 <= file < 8]
        end = next((n for n, square in enumerate(ray) if not square & other), None)
        flipped += sum(ray[:end]) if end and ray[end] & own else 0
    return flipped


def test_leaf_counts_from_the_opening_position():
    assert count_leaves(Game(), [0] * 8) == [4, 12, 56, 244, 1396, 8200, 55092, 390216]


def test_moves_and_flips_agree_with_a_walk_over_the_squares_to_the_rim_and_the_end():
    for game, _ in random_games(10):
        own, other = game.discs[game.mover], game.discs[1 - game.mover]
        walked = {1 << c: flips_by_walking(own, other, c) for c in range(64) if not 1 << c & (own | other)}
        found = {move: other ^ othello.place(own, other, move)[1] for move in othello.each(game.legal)}
        assert found == {move: flipped for move, flipped in walked.items() if flipped}


def test_one_move_flips_in_eight_directions_and_no_further():
    game = position("b2 d2 f2 b4 f4 b6 d6 f6", "c3 d3 e3 c4 e4 c5 d5 e5 g4")
    game.move(othello.square("d4"))
    assert (game.counts, game.discs[1]) == ([17, 1], squares("g4"))


def test_a_side_passes_when_it_has_no_move_and_only_then():
    game = position("a1", "b1", mover=1)
    assert (game.over, game.options()) == (False, [0])
    with pytest.raises(ValueError, match="white cannot play c1"):
        game.move(othello.square("c1"))
    game.move(0)
    assert (game.counts, game.log()) == ([1, 1], ["turn 1: white passes"])
    with pytest.raises(ValueError, match="black cannot pass"):
        game.move(0)


def test_the_game_ends_when_neither_side_can_move_though_squares_are_empty():
    game = position("a1", "b1 h8")
    game.move(othello.square("c1"))
    assert (game.over, game.options(), game.counts) == (True, [], [3, 1])
    with pytest.raises(ValueError, match="cannot pass"):
        game.move(0)


def test_a_stable_disc_never_flips():
    assert othello.stable_discs(squares("a1 b1 c1 a2 b2 e1 d4 h2")) == squares("a1 b1 c1 a2 b2")
    safe = 0
    for game, move in random_games(30):
        own, other = game.discs[game.mover], game.discs[1 - game.mover]
        safe += (held := othello.stable_discs(other)).bit_count()
        assert not move or othello.place(own, other, move)[1] & held == held
    assert safe > 1000


@pytest.mark.parametrize(
    ("weight", "move"), [("corner_weight", "a1"), ("stability_weight", "a1"), ("disc_weight", "g5")]
)
def test_a_weight_chooses_its_own_kind_of_move(weight, move):
    game = position("c1 c5", "b1 d5 e5 f5")
    assert choose(game, NOTHING | {weight: 1.0}, random.Random(0)) == othello.square(move)


def test_each_opponent_is_met_with_each_colour_from_many_openings():
    cases = GAME.cases(0)[:40]
    assert len({(f.opponent, f.side) for f in map(GAME.fixture, cases)}) == 2 * len(GAME.opponents)
    assert len({GAME.replay(GAME.baseline(), case)[0] for case in cases}) > 35


def test_the_score_is_the_share_of_the_discs_of_the_colour_played():
    for case in GAME.cases(0)[:4]:
        rows = "".join(GAME.replay(GAME.baseline(), case)[-1].splitlines()[2:10])
        ours, theirs = (rows.count(mark) for mark in ("XO" if "black" in case.input else "OX"))
        outcome = GAME.attempt(GAME.baseline(), case)
        assert outcome.score == ours / (ours + theirs)
        assert f" {ours}:{theirs}." in outcome.feedback


def scores(strategy):
    return [GAME.attempt(Bundle((strategy_component(strategy),)), case).score for case in GAME.cases(0)[:100]]


@pytest.mark.long
def test_a_positional_strategy_wins_most_games_and_a_greedy_or_random_one_hardly_any():
    positional = dict.fromkeys(NOTHING, 0.6) | {"disc_weight": 0.1}
    good, greedy, aimless = (scores(s) for s in (positional, NOTHING | {"disc_weight": 1}, NOTHING))
    assert sum(score > 0.5 for score in good) > 50
    for bad in (greedy, aimless):
        assert sum(score > 0.5 for score in bad) < 15
        assert fmean(bad) < fmean(good) - 0.25


def test_the_three_main_weights_make_a_whole_strategy():
    weights = {"mobility_weight": 0.3, "corner_weight": 0.4, "stability_weight": 0.3}
    given, whole = (Bundle((strategy_component(s),)) for s in (weights, GAME.space.defaults() | weights))
    assert GAME.replay(given, GAME.cases(0)[0]) == GAME.replay(whole, GAME.cases(0)[0])
