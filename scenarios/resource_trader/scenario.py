"""resource_trader as a scenario: a case is a season's luck and a rival, and the score counts the lead."""

import math
from collections.abc import Callable

from autoctx.core.case import Outcome
from autoctx.core.strategy import Parameter, StrategySpace
from autoctx.scenarios.matches import Fixture, MatchGame, Strategy, result
from autoctx.scenarios.resource_trader.market import FEE, GOODS, ROUNDS, STAKE, Market
from autoctx.scenarios.resource_trader.trader import LAST_ROUNDS, play

RULES = {
    "when_scarce": "it is scarce",
    "when_glut": "there is a glut of it",
    "when_cheap": "its price is below its norm",
    "when_dear": "its price is above its norm",
    "when_rising": "its price rose in the last round",
    "when_ending": f"the closing sale is within {LAST_ROUNDS} rounds",
}
SPACE = StrategySpace(
    (
        *(
            Parameter(good.name, 0.25, f"the usual share of your worth to hold in {good.name}")
            for good in GOODS
        ),
        *(
            Parameter(rule, 0.5, f"hold less of a good (0), the same (0.5) or more (1) when {condition}")
            for rule, condition in RULES.items()
        ),
        Parameter("pace", 0.5, "how much of the way to the wanted holdings you trade in a round"),
    ),
    sum_limits=((tuple(good.name for good in GOODS), 1.0),),
)
OPPONENTS = {
    "rancher": SPACE.complete({"grain": 0.1, "cattle": 0.7, "ore": 0.1}),
    "hoarder": SPACE.complete({"when_scarce": 0.8}),
    "bargainer": SPACE.complete({"when_cheap": 0.8, "when_dear": 0.3}),
    "chaser": SPACE.complete({"when_rising": 0.7, "when_glut": 0.3}),
    "merchant": SPACE.complete({"when_scarce": 0.7, "when_glut": 0.3, "when_dear": 0.3, "when_ending": 0.3}),
}


class ResourceTrader(MatchGame[Market]):
    description = (
        f"Two traders start with {STAKE:.0f} in cash each and trade in one market for {ROUNDS} rounds. The "
        "supply of each good is scarce, normal or in glut. It is known to both and changes by chance, and "
        "the price drifts above its norm in a shortage and below it in a glut. "
        + " ".join(
            f"{good.name.capitalize()}: norm {good.norm:g}, supply changes about every {good.spell} rounds, "
            f"stock changes by {good.growth:+.1%} a round."
            for good in GOODS
        )
        + " Both traders' orders clear at one price, which buying lifts and selling lowers, most of all for "
        f"a scarce good. Each trade costs {FEE:.0%}. The last round is a closing sale of all stock. The "
        "score is 0.5 for equal cash at the end, and nears 1 or 0 as the lead grows. You are trader A. "
        f"Opponents: {', '.join(OPPONENTS)}, and earlier champions."
    )
    space = SPACE
    opponents = OPPONENTS
    round_size = 40
    clip = 0.25

    def play(self, ours: Strategy, fixture: Fixture, watch: Callable[[Market], None]) -> Market:
        return play(fixture.seed, ours, fixture.theirs, watch)

    def result(self, game: Market, fixture: Fixture) -> Outcome:
        ours, theirs = game.accounts
        ending, costs = result(ours.cash, theirs.cash), [a.fees + a.slippage for a in game.accounts]
        held = ", ".join(
            f"{supply} {gain:.0f}:{theirs.gains[supply]:.0f}" for supply, gain in ours.gains.items()
        )
        feedback = (
            f"{ending.capitalize()} {ours.cash:.0f}:{theirs.cash:.0f}. Gained on stock held, by its supply: "
            f"{held}. Lost to fees {ours.fees:.0f}:{theirs.fees:.0f}, and to prices that orders moved "
            f"{ours.slippage:.0f}:{theirs.slippage:.0f}."
        )
        dimensions = {supply: _lead(gain - theirs.gains[supply]) for supply, gain in ours.gains.items()}
        output = f"{ending} against {fixture.opponent}"
        return Outcome(
            _lead(ours.cash - theirs.cash),
            output,
            feedback,
            {"costs": _lead(costs[1] - costs[0]), **{f"{name} stock": d for name, d in dimensions.items()}},
            "\n".join(game.log),
        )


def _lead(money: float) -> float:
    return (1 + math.tanh(2 * money / STAKE)) / 2
