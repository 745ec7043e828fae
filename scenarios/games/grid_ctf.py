"""The game grid_ctf: its board, its rules, how a strategy's numbers become moves, and its scenario.

A case is a seeded board and an opponent. Turned half round a board is the same, so neither side has the
better ground, and both sides choose moves by the same code.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

from autoctx.core.case import Outcome
from autoctx.core.codec import seeded
from autoctx.core.strategy import Parameter, StrategySpace
from autoctx.scenarios.games.matches import Fixture, MatchGame, Strategy, result

WIDTH, HEIGHT = 18, 9
CELLS = WIDTH * HEIGHT
WALL_SHARE = 0.16
FAR = 999
SIDE = [int(cell % WIDTH >= WIDTH // 2) for cell in range(CELLS)]
"""The team in whose half each cell lies."""


def mirror(cell: int) -> int:
    return CELLS - 1 - cell


@cache
def _around(cell: int) -> list[int]:
    row, column = divmod(cell, WIDTH)
    steps = ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column))
    return [r * WIDTH + c for r, c in steps if 0 <= r < HEIGHT and 0 <= c < WIDTH]


class Board:
    def __init__(self, seed: int) -> None:
        rng = seeded("board", seed)
        flag, base = rng.randrange(2, HEIGHT - 2) * WIDTH + 3, HEIGHT // 2 * WIDTH
        self.flags, self.bases = (flag, mirror(flag)), (base, mirror(base))
        clear = {flag, base, *_around(flag), *_around(base)}
        while True:
            half = [c for c in range(CELLS) if SIDE[c] == 0 and c not in clear and rng.random() < WALL_SHARE]
            self.walls = {*half, *map(mirror, half)}
            self.exits = [[n for n in _around(cell) if n not in self.walls] for cell in range(CELLS)]
            self.near = [[cell, *exits] for cell, exits in enumerate(self.exits)]
            self._distances: dict[int, list[int]] = {}
            if all(self.distances(flag)[cell] < FAR for cell in (*self.flags, *self.bases)):
                return

    def distances(self, origin: int) -> list[int]:
        """Count the steps from `origin` to every cell, round the walls."""
        if origin not in self._distances:
            self._distances[origin] = self._walk(origin)
        return self._distances[origin]

    def _walk(self, origin: int) -> list[int]:
        if opposite := self._distances.get(mirror(origin)):
            return opposite[::-1]
        steps, frontier, exits = [FAR] * CELLS, [origin], self.exits
        steps[origin] = 0
        for cell in frontier:
            for neighbour in exits[cell]:
                if steps[neighbour] == FAR:
                    steps[neighbour] = steps[cell] + 1
                    frontier.append(neighbour)
        return steps


@lru_cache(maxsize=128)
def board_of(seed: int) -> Board:
    """Return a seed's board, with the distances known so far, since both sides of a round play on it."""
    return Board(seed)


UNITS = 4
TURNS = 60
CAPTURES_TO_WIN = 3
FULL_ENERGY, SPRINT_COST, TAG_COST, DODGE_COST, REST_GAIN = 10, 2, 8, 4, 1
TURNS_OUT = 4


@dataclass
class Unit:
    team: int
    cell: int
    energy: int = FULL_ENERGY
    out: int = 0
    """Turns until a tagged unit plays again."""
    carrying: bool = False

    @property
    def can_tag(self) -> bool:
        return not self.out and self.energy >= TAG_COST


class Game:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.teams = [[Unit(team, board.bases[team]) for _ in range(UNITS)] for team in (0, 1)]
        self.turn = 0
        self.captures = [0, 0]
        self.tags = [0, 0]
        self.pickups = [0, 0]
        self.log: list[str] = []

    @property
    def over(self) -> bool:
        return self.turn >= TURNS or max(self.captures) >= CAPTURES_TO_WIN

    def carrier(self, team: int) -> Unit | None:
        return next((unit for unit in self.teams[team] if unit.carrying), None)

    def reach(self, unit: Unit, sprint: bool) -> list[int]:
        """Return where a unit may end its turn. The flag is too heavy to sprint with."""
        cells = self.board.near[unit.cell]
        if sprint and unit.energy >= SPRINT_COST and not unit.carrying:
            cells = list(dict.fromkeys(cells + [far for near in cells[1:] for far in self.board.exits[near]]))
        return cells

    def move(self, unit: Unit, cell: int) -> None:
        if cell == unit.cell:
            unit.energy = min(FULL_ENERGY, unit.energy + REST_GAIN)
        elif cell not in self.board.exits[unit.cell]:
            if cell not in self.reach(unit, sprint=True):
                raise ValueError(f"a unit cannot move from {unit.cell} to {cell}")
            unit.energy -= SPRINT_COST
        unit.cell = cell
        if cell == self.board.flags[1 - unit.team] and not self.carrier(unit.team):
            unit.carrying = True
            self.pickups[unit.team] += 1
            self._note(unit.team, "takes the flag")
        elif unit.carrying and SIDE[cell] == unit.team:
            unit.carrying = False
            self.captures[unit.team] += 1
            self._note(unit.team, "captures")
        if unit.energy >= TAG_COST:
            near, caught = self.board.near[cell], None
            for enemy in self.teams[1 - unit.team]:
                if enemy.cell in near and SIDE[enemy.cell] == unit.team and (not caught or enemy.carrying):
                    caught = enemy
            if caught:
                self._tag(unit, caught)

    def _tag(self, unit: Unit, caught: Unit) -> None:
        unit.energy -= TAG_COST
        if caught.energy >= DODGE_COST:
            caught.energy -= DODGE_COST
            return
        self.tags[unit.team] += 1
        self._note(unit.team, "tags the carrier" if caught.carrying else "tags a raider")
        caught.cell, caught.out, caught.carrying = self.board.bases[caught.team], TURNS_OUT, False
        caught.energy = FULL_ENERGY

    def _note(self, team: int, what: str) -> None:
        self.log.append(f"turn {self.turn}: {'AB'[team]} {what}")

    def frame(self) -> str:
        """Draw the board. A and B carry a flag, a and b do not, F is a flag at home, and # is a wall."""
        marks = ["#" if cell in self.board.walls else "." for cell in range(CELLS)]
        for team in (0, 1):
            if not self.carrier(1 - team):
                marks[self.board.flags[team]] = "F"
        for unit in sorted((u for team in self.teams for u in team if not u.out), key=lambda u: u.carrying):
            marks[unit.cell] = ("AB" if unit.carrying else "ab")[unit.team]
        half = WIDTH // 2
        rows = [
            " ".join([*marks[start : start + half], "|", *marks[start + half : start + WIDTH]])
            for start in range(0, CELLS, WIDTH)
        ]
        energy = ["".join(f"{unit.energy:3}" for unit in team) for team in self.teams]
        title = f"turn {self.turn}  A {self.captures[0]}:{self.captures[1]} B  energy{energy[0]} |{energy[1]}"
        news = [line for line in self.log if line.startswith(f"turn {self.turn}:")]
        return "\n".join([title, *rows, *news])


class Team:
    def __init__(self, game: Game, side: int, strategy: Strategy, rng: random.Random) -> None:
        self.game, self.side, self.strategy, self.rng = game, side, strategy, rng
        # Rounding by lot lets a small change of strategy show in the win rate.
        raiders = min(UNITS, int(strategy["aggression"] * UNITS + rng.random()))
        guards = min(UNITS - raiders, int(strategy["defense"] * UNITS + rng.random()))
        self.jobs = ([self._raid] * raiders + [self._guard] * guards + [self._patrol] * UNITS)[:UNITS]
        self.enemies, self.caution = game.teams[1 - side], 2 * strategy["path_bias"]
        self.flag, self.prize = game.board.flags[side], game.board.flags[1 - side]

    def take_turn(self) -> None:
        for unit, job in zip(self.game.teams[self.side], self.jobs, strict=True):
            if unit.out:
                unit.out -= 1
            else:
                self.game.move(unit, self._run_home(unit) if unit.carrying else job(unit))

    def _step(self, unit: Unit, target: int, *, sprint: bool, wary: bool = False, within: int = 0) -> int:
        distance = self.game.board.distances(target)
        if (now := distance[unit.cell]) <= within:
            return unit.cell
        # Wariness may pick a sideways step or a pause, but endless retreat would make every match a draw.
        cells = self.game.reach(unit, sprint)
        if wary and unit.energy == FULL_ENERGY:
            cells = cells[1:]
        best, least = unit.cell, math.inf
        for cell in cells:
            if (steps := distance[cell]) <= now:
                danger = self._danger(cell) if wary and self.caution and SIDE[cell] != self.side else 0
                if (cost := steps + self.caution * danger + self.rng.random() / 2) < least:
                    best, least = cell, cost
        return best

    def _danger(self, cell: int) -> int:
        """Sum how near the enemies are who could tag there."""
        steps, danger = self.game.board.distances(cell), 0
        for enemy in self.enemies:
            if steps[enemy.cell] < 4 and enemy.can_tag:
                danger += 4 - steps[enemy.cell]
        return danger

    def _run_home(self, unit: Unit) -> int:
        return self._step(unit, self.flag, sprint=False, wary=True)

    def _raid(self, unit: Unit) -> int:
        keep = FULL_ENERGY * (1 - self.strategy["sprint"])
        sprint = SIDE[unit.cell] != self.side and unit.energy - SPRINT_COST >= keep
        return self._step(unit, self.prize, sprint=sprint, wary=True)

    def _quarry(self, unit: Unit, post: int, radius: float) -> Unit | None:
        intruders = [e for e in self.enemies if SIDE[e.cell] == self.side] if unit.can_tag else []
        if not intruders:
            return None
        steps = self.game.board.distances
        near = [e for e in intruders if e.carrying or steps(post)[e.cell] <= radius]
        return min(near, key=lambda e: (not e.carrying, steps(unit.cell)[e.cell])) if near else None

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
        if SIDE[unit.cell] != self.side or sum(enemy.can_tag for enemy in self.enemies) <= 1:
            return self._raid(unit)
        middle = self.game.board.distances(self.prize)[self.flag] // 2 + 2
        return self._step(unit, self.prize, sprint=False, within=middle)


def play(seed: int, a: Strategy, b: Strategy, watch: Callable[[Game], None] = lambda game: None) -> Game:
    game = Game(board_of(seed))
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


class GridCtf(MatchGame[Game]):
    epoch_name = "autoctx.scenarios.grid_ctf.scenario"
    description = (
        f"Capture the flag between two teams of {UNITS} on a {WIDTH} by {HEIGHT} grid with walls. "
        f"Each turn a unit steps, sprints two cells for {SPRINT_COST} energy, or rests and gains "
        f"{REST_GAIN}. For {TAG_COST} of its {FULL_ENERGY} energy it tags an adjacent "
        f"enemy who is in its half, who dodges for {DODGE_COST} energy or else drops the flag and sits "
        f"out {TURNS_OUT} turns. Carrying the enemy's flag into your own half captures it. The first "
        f"to {CAPTURES_TO_WIN} captures wins, or whoever leads after {TURNS} turns. A win scores "
        f"1 and a draw 0.5. You are team A. Opponents: {', '.join(OPPONENTS)}, and earlier champions."
    )
    space = SPACE
    opponents = OPPONENTS
    round_size = 60

    def play(self, ours: Strategy, fixture: Fixture, watch: Callable[[Game], None]) -> Game:
        return play(fixture.seed, ours, fixture.theirs, watch)

    def result(self, game: Game, fixture: Fixture) -> Outcome:
        ours, theirs = game.captures
        ending = result(ours, theirs)
        feedback = (
            f"{ending.capitalize()} {ours}:{theirs} in {game.turn} turns. Flags taken {game.pickups[0]}:"
            f"{game.pickups[1]}, tags made {game.tags[0]}:{game.tags[1]}."
        )
        dimensions = {"attack": ours / CAPTURES_TO_WIN, "defense": 1 - theirs / CAPTURES_TO_WIN}
        output = f"{ending} against {fixture.opponent}"
        return Outcome(POINTS[ending], output, feedback, dimensions, "\n".join(game.log))
