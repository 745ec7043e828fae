"""The rules: movement, energy, tagging and captures. How a team chooses its moves is not here."""

from dataclasses import dataclass

from autoctx.scenarios.grid_ctf.board import CELLS, WIDTH, Board, side_of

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
        """Where a unit may end its turn. The flag is too heavy to sprint with."""
        cells = [unit.cell, *self.board.exits[unit.cell]]
        if sprint and unit.energy >= SPRINT_COST and not unit.carrying:
            cells = list(dict.fromkeys(cells + [far for near in cells[1:] for far in self.board.exits[near]]))
        return cells

    def move(self, unit: Unit, cell: int) -> None:
        if cell not in self.reach(unit, sprint=True):
            raise ValueError(f"a unit cannot move from {unit.cell} to {cell}")
        if cell == unit.cell:
            unit.energy = min(FULL_ENERGY, unit.energy + REST_GAIN)
        elif cell not in self.board.exits[unit.cell]:
            unit.energy -= SPRINT_COST
        unit.cell = cell
        if cell == self.board.flags[1 - unit.team] and not self.carrier(unit.team):
            unit.carrying = True
            self.pickups[unit.team] += 1
            self._note(unit.team, "takes the flag")
        elif unit.carrying and side_of(cell) == unit.team:
            unit.carrying = False
            self.captures[unit.team] += 1
            self._note(unit.team, "captures")
        self._tag(unit)

    def _tag(self, unit: Unit) -> None:
        near = (unit.cell, *self.board.exits[unit.cell])
        intruders = [e for e in self.teams[1 - unit.team] if e.cell in near and side_of(e.cell) == unit.team]
        if intruders and unit.can_tag:
            caught = max(intruders, key=lambda enemy: enemy.carrying)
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
        """A and B carry a flag, a and b do not, F is a flag at home, and # is a wall."""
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
