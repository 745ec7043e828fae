"""Works out which column is which, when there is only one reading."""

import re
from collections import Counter
from itertools import pairwise, takewhile

from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.text import brief
from autoctx.scenarios.data.grid import ANSWER_NAMES, INPUT_NAMES, SAMPLE, has_usual_name
from autoctx.scenarios.data.options import Columns
from autoctx.scenarios.data.table import Table

ID_NAMES = re.compile(r"(\w+[ _])?id|index|column 1")


def resolve(table: Table, wanted: Columns, *, needs_answers: bool) -> Columns:
    """A name that was given keeps its spelling, so that a case stays the same when the header's changes."""
    spelled: dict[str | None, str] = {}

    def find(name: str | None, flag: str) -> str | None:
        if name is None:
            return None
        if (column := table.column(name)) is None:
            raise InputError(
                f"{table.name} has no column {name!r} ({flag}). Its columns are: {_listed(table)}."
            )
        spelled.setdefault(column, name.strip())
        return column

    inputs = [column for name in wanted.inputs if (column := find(name, "--input"))]
    expected = find(wanted.expected, "--expected")
    group, must_pass = find(wanted.group, "--group"), find(wanted.must_pass, "--must-pass")
    if expected in inputs:
        raise InputError(
            f"{expected!r} is both an input and the expected answer, which gives the answer away."
        )
    rest = [c for c in table.header if c not in (*inputs, expected, group, must_pass)]
    rest = [column for column in rest if not ID_NAMES.fullmatch(normalise(column))]
    rest = [column for column in rest if has_usual_name([column]) or _is_filled(table, column)]

    if expected is None:
        expected = _answer_column(table, rest, inputs_known=bool(inputs))
        rest = [column for column in rest if column != expected]
    if expected is None and needs_answers:
        raise InputError(
            f"Cannot tell which column of {table.name} holds the expected answer. Name it with --expected, "
            f"and the input with --input. Its columns are: {_listed(table)}."
        )
    if not inputs and len(rest) != 1:
        raise InputError(
            f"Cannot tell which column of {table.name} the agent should read. Name it with --input, which "
            f"can be repeated. Its columns are: {_listed(table)}."
        )
    names = tuple(spelled.get(column, column) for column in dict.fromkeys(inputs or rest))
    return Columns(names, *(spelled.get(column, column) for column in (expected, group, must_pass)))


def _is_filled(table: Table, column: str) -> bool:
    place = table.header.index(column)
    return any(cells[place].strip() for _, cells in table.rows)


def _answer_column(table: Table, rest: list[str], *, inputs_known: bool) -> str | None:
    named = [column for column in rest if ANSWER_NAMES.fullmatch(normalise(column))]
    if len(named) == 1:
        return named[0]
    if inputs_known:
        return rest[0] if len(rest) == 1 else None
    if len(rest) != 2:
        return None
    others = [column for column in rest if not INPUT_NAMES.fullmatch(normalise(column))]
    if len(others) == 1:
        return others[0]
    counts = {c: Counter(cells[table.header.index(c)] for _, cells in table.rows) for c in rest}
    fewer, more = sorted(rest, key=lambda column: len(counts[column]))
    # A first line that also occurs below it is a row of data, and the file has no header.
    doubt = fewer in counts[fewer] or _under_details(table, table.header.index(fewer), counts[fewer])
    return fewer if 2 * len(counts[fewer]) <= len(counts[more]) and not doubt else None


def _under_details(table: Table, column: int, counts: Counter[str]) -> bool:
    """An export's details, an empty row and then the true header would all pass for rare answers."""
    top = list(takewhile(lambda row: counts[row[1][column]] == 1, table.rows[:SAMPLE]))
    # So would a title and the header right under it, when no other answer is alone.
    lone = len(top) == sum(times == 1 for times in counts.values()) == 1
    return lone or any(
        below > above + 1 for above, below in pairwise([table.top, *(number for number, _ in top)])
    )


def _listed(table: Table) -> str:
    return ", ".join(repr(brief(column, 40)) for column in table.header[:30])
