"""The rules: supply, prices and how orders clear. How a trader chooses its orders is not here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from autoctx.core.hashing import seeded

Supply = Literal["scarce", "normal", "glut"]
ROUNDS = 30
STAKE = 1000.0
FEE = 0.01
PULL = 0.25
"""How much of the way to its supply's level a price goes in a round."""
JITTER = 0.04
LEVEL: dict[Supply, float] = {"scarce": 1.3, "normal": 1.0, "glut": 1 / 1.3}
DEPTH: dict[Supply, float] = {"scarce": 0.5, "normal": 1.0, "glut": 1.5}


@dataclass(frozen=True)
class Good:
    name: str
    norm: float
    depth: float
    """What the town spends on it in a normal round. The more that is, the less an order moves the price."""
    spell: int
    """The mean number of rounds for which its supply stays as it is."""
    growth: float
    """Of a stock, per round."""


GOODS = (
    Good("grain", norm=10, depth=30_000, spell=4, growth=-0.002),
    Good("cattle", norm=25, depth=16_000, spell=6, growth=0.01),
    Good("ore", norm=50, depth=12_000, spell=9, growth=0.0),
)


@dataclass
class Stall:
    good: Good
    price: float
    before: float
    """The price a round ago."""
    supply: Supply = "normal"


@dataclass(frozen=True)
class Order:
    """Bids are in money and offers in units, so that no price can leave a trader owing either."""

    spend: float = 0.0
    sell: float = 0.0


@dataclass
class Account:
    cash: float = STAKE
    stock: dict[str, float] = field(default_factory=lambda: {good.name: 0.0 for good in GOODS})
    fees: float = 0.0
    slippage: float = 0.0
    """What it lost by trading at the cleared price and not the quoted one."""
    gains: dict[Supply, float] = field(default_factory=lambda: dict.fromkeys(LEVEL, 0.0))
    """What its stock gained between rounds, by the supply under which it chose to hold it."""


class Market:
    def __init__(self, seed: int) -> None:
        self._luck = seeded("market", seed)
        self.stalls = [Stall(good, good.norm, good.norm) for good in GOODS]
        self.accounts = [Account(), Account()]
        self.round = 0
        """How many have been played."""
        self.log: list[str] = []
        self._turn_season()

    @property
    def over(self) -> bool:
        return self.round >= ROUNDS

    def worth(self, account: Account) -> float:
        return account.cash + sum(account.stock[stall.good.name] * stall.price for stall in self.stalls)

    def trade(self, orders: Sequence[Mapping[str, Order]]) -> None:
        """One round, with each trader's orders by good. In the last, all stock is sold instead."""
        for account, given in zip(self.accounts, orders, strict=True):
            if sum(order.spend for order in given.values()) > account.cash + 1e-9 or any(
                order.spend < 0 or not 0 <= order.sell <= account.stock[name] for name, order in given.items()
            ):
                raise ValueError("a trader can spend only its cash, and sell only its stock")
        self.round += 1
        if self.over:
            orders = [{name: Order(sell=units) for name, units in a.stock.items()} for a in self.accounts]
        for stall in self.stalls:
            self._clear(stall, [given.get(stall.good.name, Order()) for given in orders])
        if not self.over:
            self._turn_season()

    def _clear(self, stall: Stall, orders: Sequence[Order]) -> None:
        """One price for all: the money bid over the units offered, with the town's own on both sides."""
        name, quoted, town = stall.good.name, stall.price, stall.good.depth * DEPTH[stall.supply]
        price = (town + sum(o.spend for o in orders)) / (town / quoted + sum(o.sell for o in orders))
        for trader, account, order in zip("AB", self.accounts, orders, strict=True):
            units = order.spend * (1 - FEE) / price - order.sell
            account.cash += order.sell * price * (1 - FEE) - order.spend
            account.stock[name] += units
            account.fees += FEE * (order.spend + order.sell * price)
            account.slippage += units * (price - quoted)
            if abs(units) >= 0.05:
                deal = f"{'buys' if units > 0 else 'sells'} {abs(units):.1f} {name} at {price:.2f}"
                self.log.append(f"round {self.round}: {trader} {deal} ({stall.supply})")
        stall.price, stall.before = price, quoted

    def _turn_season(self) -> None:
        """No draw depends on a trade, so every strategy meets the same luck."""
        for stall in self.stalls:
            good, old = stall.good, stall.price
            pull = (good.norm * LEVEL[stall.supply] / old) ** PULL
            stall.price *= pull * math.exp(self._luck.gauss(0, JITTER))
            for account in self.accounts:
                held = account.stock[good.name]
                account.stock[good.name] *= 1 + good.growth
                account.gains[stall.supply] += account.stock[good.name] * stall.price - held * stall.before
            if self._luck.random() < 1 / good.spell:
                stall.supply = self._luck.choice([supply for supply in LEVEL if supply != stall.supply])

    def frame(self) -> str:
        a, b = self.accounts
        rows = [
            f"{s.good.name:7}{s.supply:7}{s.price:7.2f}{s.price / s.good.norm - 1:+8.0%}"
            f"{a.stock[s.good.name]:9.1f}{b.stock[s.good.name]:9.1f}"
            for s in self.stalls
        ]
        return "\n".join(
            [
                f"round {self.round}  A {self.worth(a):.0f}:{self.worth(b):.0f} B",
                f"{'price':>21}{'to norm':>8}{'A holds':>9}{'B holds':>9}",
                *rows,
                f"{'cash':29}{abs(a.cash):9.0f}{abs(b.cash):9.0f}",
                *(line for line in self.log if line.startswith(f"round {self.round}:")),
            ]
        )
