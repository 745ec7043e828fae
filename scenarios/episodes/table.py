"""A rule table: a policy that a person can read and edit, and that plays without a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from autoctx.core.text import brief
from autoctx.scenarios.episodes.world import Facts, Move, Observation

FORM = (
    "Each row is `VERB`, `VERB when FACT=VALUE and FACT=VALUE`, or either with `never` before it. "
    "Where rows disagree, the later one wins."
)
_WORD = r"[^\s=]+"
_ROW = re.compile(rf"(never )?({_WORD})(?: when ({_WORD}={_WORD}(?: and {_WORD}={_WORD})*))?")


@dataclass(frozen=True)
class Row:
    verb: str
    when: tuple[tuple[str, str], ...] = ()
    never: bool = False

    def __str__(self) -> str:
        when = " and ".join(f"{name}={value}" for name, value in self.when)
        return "never " * self.never + self.verb + (f" when {when}" if when else "")

    def fits(self, move: Move, facts: Facts) -> bool:
        return move.verb == self.verb and all(
            move.facts.get(name, facts.get(name)) == value for name, value in self.when
        )


@lru_cache(maxsize=1024)
def read_row(text: str) -> Row:
    """Raises ValueError."""
    match = _ROW.fullmatch(re.sub(r" ?= ?", "=", " ".join(text.split())))
    if match is None:
        raise ValueError(f"{brief(text)!r} is not a row. {FORM.rstrip('.')}")
    when = (condition.partition("=")[::2] for condition in (match[3] or "").split(" and ") if condition)
    return Row(match[2], tuple(sorted(when)), bool(match[1]))


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row] = ()

    def __call__(self, seen: Observation) -> Move:
        """Where no row applies, or a row fits several moves, it draws lots."""
        moves, lot = [move for move in seen.moves if not move.takes] or seen.moves, seen.luck.random()
        for row in reversed(self.rows):
            fitting = [move for move in moves if move.verb == row.verb and row.fits(move, seen.facts)]
            if fitting and not row.never:
                moves = fitting
                break
            if fitting:
                moves = [move for move in moves if move not in fitting] or moves
        return moves[int(lot * len(moves))]
