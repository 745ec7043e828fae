"""How a strategy's numbers become orders. Both sides of a match trade through this."""

from collections.abc import Callable

from autoctx.scenarios.matches import Strategy
from autoctx.scenarios.resource_trader.market import ROUNDS, Account, Market, Order, Stall

FAR_OFF, FAST = 0.3, 0.1
"""The gap to the norm, and the change in a round, at which a rule on prices applies in full."""
LAST_ROUNDS = 5


def conditions(stall: Stall, rounds_left: int) -> dict[str, float]:
    """How far each rule's condition holds, from 0 to 1."""
    gap, change = stall.price / stall.good.norm - 1, stall.price / stall.before - 1
    degrees = {
        "when_scarce": stall.supply == "scarce",
        "when_glut": stall.supply == "glut",
        "when_cheap": -gap / FAR_OFF,
        "when_dear": gap / FAR_OFF,
        "when_rising": change / FAST,
        "when_ending": 1 - (rounds_left - 2) / LAST_ROUNDS,
    }
    return {rule: min(1.0, max(0.0, degree)) for rule, degree in degrees.items()}


def targets(market: Market, strategy: Strategy) -> list[float]:
    """The share of its worth that a trader wants in each good. A rule at 0.5 changes nothing."""
    shares = []
    for stall in market.stalls:
        holding = conditions(stall, ROUNDS - market.round).items()
        tilt = sum((2 * strategy[rule] - 1) * degree for rule, degree in holding)
        shares.append(max(0.0, strategy[stall.good.name] + tilt))
    return [share / max(1.0, sum(shares)) for share in shares]


def orders(market: Market, account: Account, strategy: Strategy) -> dict[str, Order]:
    worth, wanted = market.worth(account), {}
    for stall, share in zip(market.stalls, targets(market, strategy), strict=True):
        name, held = stall.good.name, account.stock[stall.good.name]
        units = strategy["pace"] * (share * worth / stall.price - held)
        wanted[name] = Order(spend=units * stall.price) if units > 0 else Order(sell=min(held, -units))
    bids, cash = sum(order.spend for order in wanted.values()), max(account.cash, 0.0)
    afforded = cash / bids if bids > cash else 1.0  # a sale's money comes too late for the same round
    return {name: Order(order.spend * afforded, order.sell) for name, order in wanted.items()}


def play(seed: int, a: Strategy, b: Strategy, watch: Callable[[Market], None]) -> Market:
    market = Market(seed)
    watch(market)
    while not market.over:
        market.trade([orders(market, *trader) for trader in zip(market.accounts, (a, b), strict=True)])
        watch(market)
    return market
