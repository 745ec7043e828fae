"""Rows of text in whichever format: how many there may be, and which of them is the header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from autoctx.core import limits
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise

Row = tuple[int, list[str]]
"""With its number as a spreadsheet or an editor shows it."""
ANSWER_NAMES = re.compile(r"expected([ _]\w+)?|label|answer|output|target|gold|category|class|intent")
INPUT_NAMES = re.compile(r"input|text|question|query|prompt|message")
SAMPLE = 60
"""The rows that show a file's shape. The header is in the first half of them."""
LONGEST_NAME = 200
SAMPLE_IT = "Take a sample of its rows, or remove the columns that are not needed."


def check_shape(rows: int, columns: int, name: str) -> None:
    _check(rows, rows * columns, 0, name)


def _check(rows: int, cells: int, characters: int, name: str) -> None:
    if rows > limits.ROWS:
        raise InputError(f"{name} has over {limits.ROWS:,} rows, the limit for a table. {SAMPLE_IT}")
    if cells > limits.CELLS:
        raise InputError(
            f"{name} has over {limits.CELLS:,} cells with the empty ones, the limit for a table. {SAMPLE_IT}"
        )
    if characters > limits.DATA_FILE:
        raise InputError(
            f"{name} holds over {limits.size(limits.DATA_FILE)} of text, the limit for a table. {SAMPLE_IT}"
        )


def long_cell(number: int, name: str, or_else: str = "") -> InputError:
    return InputError(
        f"Row {number} of {name} has a cell of over {limits.CELL:,} characters, the limit for one{or_else}. "
        "Mend it or remove the row."
    )


def filled_rows(rows: Iterable[Row], name: str) -> list[Row]:
    """Stops at a limit, before the rest is read."""
    found: list[Row] = []
    total = characters = 0
    for seen, (number, cells) in enumerate(rows):
        length = sum(map(len, cells))
        total, characters = total + len(cells), characters + length
        _check(seen, total, characters, name)
        if length > limits.CELL and max(map(len, cells)) > limits.CELL:
            raise long_cell(number, name)
        if any(map(str.strip, cells)):
            found.append((number, cells))
    return found


def names_in(cells: Sequence[str]) -> set[str]:
    return {normalise(cell) for cell in cells if len(cell) <= LONGEST_NAME} - {""}


def has_usual_name(cells: Sequence[str]) -> bool:
    return any(INPUT_NAMES.fullmatch(name) or ANSWER_NAMES.fullmatch(name) for name in names_in(cells))


def is_named(cells: Sequence[str], wanted: set[str]) -> bool:
    """It has the names that the user gave or, without any, usual ones for an input and an answer."""
    names = names_in(cells)
    if wanted:
        return wanted <= names
    return any(map(INPUT_NAMES.fullmatch, names)) and any(map(ANSWER_NAMES.fullmatch, names))


def header_at(rows: Sequence[Row], wanted: set[str]) -> int:
    """The first row that is as wide as the data, unless a later one is known by its names."""
    sample = rows[:SAMPLE]
    filled = [{i for i, cell in enumerate(cells) if cell.strip()} for _, cells in sample]
    lower = filled[len(filled) // 2 :]
    times = Counter(column for columns in lower for column in columns)
    usual = {column for column in times if 2 * times[column] > len(lower)}
    # pandas leaves its index, the first column, unnamed
    full = [
        at for at, columns in enumerate(filled[: min(len(rows) - 1, SAMPLE // 2)]) if usual - {0} <= columns
    ]
    for before, at in enumerate(full):
        number, cells = sample[at]
        # Two full rows are a header and its data, and a later row may hold any words.
        set_apart = before < 2 or sample[at - 1][0] < number - 1
        label = any(wanted & names_in(below) for _, below in sample[at + 1 :])
        if set_apart and is_named(cells, wanted) and not (before and label):
            return at
        if has_usual_name(cells) and len(filled[at]) > 1:
            break
    first = full[0] if full else 0
    # Above that there may be the header itself, with a name missing.
    return next((at for at in range(first) if _is_short(sample, at, first, wanted)), first)


def _is_short(sample: Sequence[Row], at: int, first: int, wanted: set[str]) -> bool:
    cells, later = sample[at][1], sample[first][1]
    return (has_usual_name(cells) or bool(wanted & names_in(cells))) and not has_usual_name(later)
