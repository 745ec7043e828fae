"""Works out which column is which, when there is only one reading."""

import re

from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.text import brief
from autoctx.scenarios.data.options import Columns
from autoctx.scenarios.data.table import ANSWER_NAMES, INPUT_NAMES, Table

ID_NAMES = re.compile(r"(\w+[ _])?id|index|column 1")


def resolve(table: Table, wanted: Columns, *, needs_answers: bool) -> Columns:
    """Gives every column the file's own spelling."""

    def find(name: str | None, flag: str) -> str | None:
        match = [
            column for column in table.header if name is not None and normalise(column) == normalise(name)
        ]
        if name is not None and not match:
            raise InputError(
                f"{table.name} has no column {name!r} ({flag}). Its columns are: {_listed(table)}."
            )
        return match[0] if match else None

    inputs = [column for name in wanted.inputs if (column := find(name, "--input"))]
    expected = find(wanted.expected, "--expected")
    group, must_pass = find(wanted.group, "--group"), find(wanted.must_pass, "--must-pass")
    if expected in inputs:
        raise InputError(
            f"{expected!r} is both an input and the expected answer, which gives the answer away."
        )
    rest = [c for c in table.header if c not in (*inputs, expected, group, must_pass)]
    rest = [column for column in rest if not ID_NAMES.fullmatch(column.casefold())]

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
    return Columns(tuple(dict.fromkeys(inputs or rest)), expected, group, must_pass)


def _answer_column(table: Table, rest: list[str], *, inputs_known: bool) -> str | None:
    named = [column for column in rest if ANSWER_NAMES.fullmatch(column.casefold())]
    if len(named) == 1:
        return named[0]
    if inputs_known:
        return rest[0] if len(rest) == 1 else None
    if len(rest) != 2:
        return None
    others = [column for column in rest if not INPUT_NAMES.fullmatch(column.casefold())]
    if len(others) == 1:
        return others[0]
    distinct = {c: len({cells[table.header.index(c)] for _, cells in table.rows}) for c in rest}
    fewer, more = sorted(rest, key=lambda column: distinct[column])
    # A first line that also occurs below it is a row of data, and the file has no header.
    headless = any(cells[table.header.index(fewer)] == fewer for _, cells in table.rows)
    return fewer if 2 * distinct[fewer] <= distinct[more] and not headless else None


def _listed(table: Table) -> str:
    return ", ".join(repr(brief(column, 40)) for column in table.header[:30])
