"""What two-sided games share: seeded fixtures, a roster of opponents, and earlier champions among them."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from autoctx.core.case import Case, Outcome
from autoctx.core.strategy import StrategySpace
from autoctx.scenarios.base import Environment
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import digest

Strategy = Mapping[str, float]
CASES_PER_DRAW = 1500
CHAMPION = "champion"


class Watchable(Protocol):
    def frame(self) -> str: ...


State = TypeVar("State", bound=Watchable)


@dataclass(frozen=True)
class Fixture:
    """A case, read: all that a match depends on but the strategy under test."""

    seed: int
    opponent: str
    theirs: Strategy
    side: int


def result(ours: float, theirs: float) -> str:
    return "won" if ours > theirs else "drew" if ours == theirs else "lost"


class MatchGame(Environment, Generic[State]):
    space: StrategySpace
    opponents: Mapping[str, Strategy]
    """A case is known by its input alone, so no two games may have an opponent of the same name."""
    sides: tuple[str, ...] = ()
    """Named where they differ. Each opponent is then met from each."""
    epoch_name: str
    """Stands for the module's name in the epoch, so that remembered scores outlast a move of the code."""

    @property
    def epoch(self) -> str:
        return digest(self.epoch_name, type(self).__qualname__, self.version)

    @abstractmethod
    def play(self, ours: Strategy, fixture: Fixture, watch: Callable[[State], None]) -> State:
        """Plays to the end, and shows `watch` the start and each step."""

    @abstractmethod
    def result(self, game: State, fixture: Fixture) -> Outcome: ...

    def cases(self, draw: int) -> list[Case]:
        return self.cases_against(draw, ())

    def cases_against(self, draw: int, champions: Sequence[Bundle]) -> list[Case]:
        roster: list[dict[str, object]] = [{"opponent": name} for name in self.opponents]
        for champion in champions:
            with suppress(ValueError):  # it won under rules that allowed other strategies
                entry: dict[str, object] = {"opponent": CHAMPION, "strategy": self._strategy(champion)}
                roster += [] if entry in roster else [entry]
        if self.sides:
            roster = [{"side": side} | entry for entry in roster for side in self.sides]
        seeds = range(draw * CASES_PER_DRAW, (draw + 1) * CASES_PER_DRAW)
        return [Case(json.dumps({"seed": seed} | roster[seed % len(roster)])) for seed in seeds]

    def fixture(self, case: Case) -> Fixture:
        given = json.loads(case.input)
        theirs = self.space.complete(given.get("strategy") or self.opponents[given["opponent"]])
        side = self.sides.index(given["side"]) if self.sides else 0
        return Fixture(given["seed"], given["opponent"], theirs, side)

    def situation(self, case: Case) -> str:
        return json.dumps({**json.loads(case.input), "seed": None}, sort_keys=True)

    def attempt(self, bundle: Bundle, case: Case) -> Outcome:
        fixture = self.fixture(case)
        return self.result(self.play(self._strategy(bundle), fixture, lambda state: None), fixture)

    def replay(self, bundle: Bundle, case: Case) -> list[str]:
        frames: list[str] = []
        self.play(self._strategy(bundle), self.fixture(case), lambda state: frames.append(state.frame()))
        return frames

    def _strategy(self, bundle: Bundle) -> Strategy:
        return self.space.complete(bundle.strategy or {})
