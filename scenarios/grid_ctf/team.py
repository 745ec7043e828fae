"""How a strategy's numbers become moves. Both sides of a match play through this."""

import random
from collections.abc import Callable

from autoctx.core.hashing import seeded
from autoctx.scenarios.grid_ctf.board import Board, side_of
from autoctx.scenarios.grid_ctf.game import FULL_ENERGY, SPRINT_COST, TAG_COST, UNITS, Game, Unit
from autoctx.scenarios.matches import Strategy


class Team:
    def __init__(self, game: Game, side: int, strategy: Strategy, rng: random.Random) -> None:
        self.game, self.side, self.strategy, self.rng = game, side, strategy, rng
        # Rounding by lot lets a small change of strategy show in the win rate.
        raiders = min(UNITS, int(strategy["aggression"] * UNITS + rng.random()))
        guards = min(UNITS - raiders, int(strategy["defense"] * UNITS + rng.random()))
        self.jobs = ([self._raid] * raiders + [self._guard] * guards + [self._patrol] * UNITS)[:UNITS]
        self.enemies = game.teams[1 - side]
        self.flag, self.prize = game.board.flags[side], game.board.flags[1 - side]

    def take_turn(self) -> None:
        for unit, job in zip(self.game.teams[self.side], self.jobs, strict=True):
            if unit.out:
                unit.out -= 1
            else:
                self.game.move(unit, self._run_home(unit) if unit.carrying else job(unit))

    def _step(self, unit: Unit, target: int, *, sprint: bool, wary: bool = False, within: int = 0) -> int:
        board = self.game.board
        distance = board.distances(target)
        if distance[unit.cell] <= within:
            return unit.cell
        weight = 2 * self.strategy["path_bias"] if wary else 0
        threats = [board.distances(enemy.cell) for enemy in self.enemies if weight and enemy.can_tag]

        def cost(cell: int) -> float:
            danger = sum(max(0, 4 - t[cell]) for t in threats) if side_of(cell) != self.side else 0
            return distance[cell] + weight * danger + self.rng.random() / 2

        # Wariness may pick a sideways step or a pause, but endless retreat would make every match a draw.
        cells = self.game.reach(unit, sprint)
        if wary and unit.energy == FULL_ENERGY:
            cells = cells[1:]
        return min((cell for cell in cells if distance[cell] <= distance[unit.cell]), key=cost)

    def _run_home(self, unit: Unit) -> int:
        return self._step(unit, self.flag, sprint=False, wary=True)

    def _raid(self, unit: Unit) -> int:
        keep = FULL_ENERGY * (1 - self.strategy["sprint"])
        sprint = side_of(unit.cell) != self.side and unit.energy - SPRINT_COST >= keep
        return self._step(unit, self.prize, sprint=sprint, wary=True)

    def _quarry(self, unit: Unit, post: int, radius: float) -> Unit | None:
        near = self.game.board.distances(post)
        intruders = [
            e for e in self.enemies if side_of(e.cell) == self.side and (e.carrying or near[e.cell] <= radius)
        ]
        mine = self.game.board.distances(unit.cell)
        return (
            min(intruders, key=lambda e: (not e.carrying, mine[e.cell]), default=None)
            if unit.can_tag
            else None
        )

    def _chase(self, unit: Unit, quarry: Unit) -> int:
        return self._step(unit, quarry.cell, sprint=unit.energy >= TAG_COST + SPRINT_COST, within=1)

    def _guard(self, unit: Unit) -> int:
        if quarry := self._quarry(unit, self.flag, 1 + 8 * self.strategy["chase"]):
            return self._chase(unit, quarry)
        return self._step(unit, self.flag, sprint=False, within=1) if unit.can_tag else unit.cell

    def _patrol(self, unit: Unit) -> int:
        """Waits near the middle, tags what comes close, and raids when the other side is short of units."""
        if quarry := self._quarry(unit, unit.cell, 1 + 2 * self.strategy["chase"]):
            return self._chase(unit, quarry)
        if side_of(unit.cell) != self.side or sum(enemy.can_tag for enemy in self.enemies) <= 1:
            return self._raid(unit)
        middle = self.game.board.distances(self.prize)[self.flag] // 2 + 2
        return self._step(unit, self.prize, sprint=False, within=middle)


def play(seed: int, a: Strategy, b: Strategy, watch: Callable[[Game], None] = lambda game: None) -> Game:
    game = Game(Board(seed))
    teams = [Team(game, side, strategy, seeded("team", seed, side)) for side, strategy in enumerate((a, b))]
    seeded("first", seed).shuffle(teams)
    watch(game)
    while not game.over:
        game.turn += 1
        for team in teams:
            if not game.over:
                team.take_turn()
        watch(game)
    return game
