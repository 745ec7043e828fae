"""A seeded board. Turned half round it is the same board, so neither side has the better ground."""

from collections import deque

from autoctx.core.hashing import seeded

WIDTH, HEIGHT = 18, 9
CELLS = WIDTH * HEIGHT
WALL_SHARE = 0.16
FAR = 999


def side_of(cell: int) -> int:
    return int(cell % WIDTH >= WIDTH // 2)


def mirror(cell: int) -> int:
    return CELLS - 1 - cell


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
            half = [
                c for c in range(CELLS) if side_of(c) == 0 and c not in clear and rng.random() < WALL_SHARE
            ]
            self.walls = {*half, *map(mirror, half)}
            self.exits = [[n for n in _around(cell) if n not in self.walls] for cell in range(CELLS)]
            self._distances: dict[int, list[int]] = {}
            if all(self.distances(flag)[cell] < FAR for cell in (*self.flags, *self.bases)):
                return

    def distances(self, origin: int) -> list[int]:
        """Steps from `origin` to every cell, round the walls."""
        if origin not in self._distances:
            steps = [FAR] * CELLS
            steps[origin] = 0
            frontier = deque([origin])
            while frontier:
                cell = frontier.popleft()
                for neighbour in self.exits[cell]:
                    if steps[neighbour] == FAR:
                        steps[neighbour] = steps[cell] + 1
                        frontier.append(neighbour)
            self._distances[origin] = steps
        return self._distances[origin]
