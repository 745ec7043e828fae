"""The course of a game: turns, forced passes, the end and the count. How a side chooses is not here."""

from autoctx.scenarios.othello import board

COLOURS = ("black", "white")
START = (board.square("d5") | board.square("e4"), board.square("d4") | board.square("e5"))


class Game:
    def __init__(self, discs: tuple[int, int] = START, mover: int = 0) -> None:
        self.discs, self.mover = discs, mover
        self.legal = board.moves(discs[mover], discs[1 - mover])
        self.history: list[tuple[int, int, int]] = []
        """Each turn's side, its move or 0 for a pass, and how many moves it had."""

    @property
    def over(self) -> bool:
        return not self.legal and not board.moves(self.discs[1 - self.mover], self.discs[self.mover])

    @property
    def counts(self) -> list[int]:
        return [discs.bit_count() for discs in self.discs]

    def options(self) -> list[int]:
        """A side passes only when it has no move and the other side has one."""
        return [] if self.over else list(board.each(self.legal)) or [0]

    def move(self, move: int) -> None:
        if move not in self.options():
            raise ValueError(f"{COLOURS[self.mover]} cannot {_wording(move)}")
        self.history.append((self.mover, move, self.legal.bit_count()))
        own, other = self.discs[self.mover], self.discs[1 - self.mover]
        if move:
            own, other = board.place(own, other, move)
        self.discs = (other, own) if self.mover else (own, other)
        self.mover, self.legal = 1 - self.mover, board.moves(other, own)

    def log(self) -> list[str]:
        return [
            f"turn {turn}: {COLOURS[side]} " + (f"{board.name_of(move)}, of {had}" if move else "passes")
            for turn, (side, move, had) in enumerate(self.history, 1)
        ]

    def frame(self) -> str:
        """X is black, O is white, and * is where the next side may move."""
        layers = (("X", self.discs[0]), ("O", self.discs[1]), ("*", self.legal), (".", board.ALL))
        marks = [next(mark for mark, held in layers if held & square) for square in board.each(board.ALL)]
        rows = [" ".join([str(rank + 1), *marks[8 * rank : 8 * rank + 8]]) for rank in range(8)]
        black, white = self.counts
        return "\n".join([f"black X {black}:{white} O white", "  a b c d e f g h", *rows, *self.log()[-1:]])


def _wording(move: int) -> str:
    return f"play {board.name_of(move)}" if move else "pass"
