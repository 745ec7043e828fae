"""A data file as a table of text, and which of its columns is which.

No cell is ever taken for a number, a date or a missing value, and a column is chosen only when there is one
reading.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile, zip_longest
from pathlib import Path

from autoctx.core import conversations, limits
from autoctx.core.inputs import Layout
from autoctx.core.limits import read_bytes, read_text
from autoctx.core.text import brief
from autoctx.scenarios.data import formats, frames
from autoctx.scenarios.data.formats import (
    ANSWER_NAMES,
    INPUT_NAMES,
    SAMPLE,
    Row,
    check_shape,
    filled_rows,
    has_usual_name,
    header_at,
    is_named,
    names_in,
)
from autoctx.scenarios.data.strays import data_rows
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, normalise

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
MOST_NOTES = 20
"""Rows that a sheet of several columns may have, and still pass for notes or a legend."""


@dataclass(frozen=True)
class Columns:
    inputs: tuple[str, ...] = ()
    expected: str | None = None
    group: str | None = None
    must_pass: str | None = None
    conversations: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The inputs that are not text."""
    attached: tuple[str, ...] = ()
    """The kinds of file that the rows have."""
    ends_in_answer: bool = False
    """The last message of each conversation is no part of the input."""

    @property
    def layout(self) -> Layout:
        return Layout(self.inputs, self.conversations, self.files)

    @property
    def names(self) -> list[str]:
        """The columns that every file of the scenario has."""
        return [*self.inputs, *filter(None, [None if self.ends_in_answer else self.expected])]

    def for_another_file(self, table: "Table") -> "Columns":
        """Return what to ask of other rows for a saved scenario, which need no groups or must-pass cases."""
        group, must_pass = (
            name if name and table.column(name) else None for name in (self.group, self.must_pass)
        )
        return replace(self, group=group, must_pass=must_pass, ends_in_answer=False)


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[Row]
    top: int = 0
    """The header's row."""
    notes: tuple[str, ...] = ()
    """What the file holds besides these rows. Whoever reads a table tells the user."""
    folder: Path | None = None
    """Of its file, from which the paths in its cells start."""

    def column(self, name: str) -> str | None:
        """Return the header's spelling of that name."""
        return next((column for column in self.header if normalise(column) == normalise(name)), None)


def read_table(path: Path, names: Collection[str] = ()) -> Table:
    """Read a data file.

    `names` are columns that the user has named. They help to tell the header from a title.
    """
    return replace(_read(path, {normalise(name) for name in names}), folder=path.parent)


def _read(path: Path, wanted: set[str]) -> Table:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path.name} is not a data file that autoctx reads. Save it as CSV, .xlsx, JSONL or Parquet."
        )
    if suffix == ".xlsx":
        return _sheet(path, wanted)
    if suffix == ".parquet":
        return _table(path.name, formats.from_parquet(read_bytes(path, limits.DATA_FILE), path.name))
    text = read_text(path, limits.DATA_FILE)
    limits.refuse_fence(text, path.name)
    if suffix in (".csv", ".tsv"):
        return _table(path.name, formats.rows(text, path.name, wanted), wanted)
    return _table(path.name, formats.from_json(text, path.name))


def table_of(given: object) -> Table:
    """Read rows that were given from Python: dicts, a frame or a dataset."""
    return _table(frames.NAME, formats.from_json(frames.as_json(given), frames.NAME))


def _sheet(path: Path, wanted: set[str]) -> Table:
    """Read the sheet that holds the table, which may lie beside sheets of notes.

    Each one that is not read is named.
    """
    from autoctx.scenarios.data.workbook import sheets  # openpyxl is slow to import

    found, hidden = sheets(read_bytes(path, limits.DATA_FILE), path.name)
    headers = {title: rows[header_at(rows, wanted)][1] for title, rows in found.items() if len(rows) > 1}
    named = [title for title, header in headers.items() if is_named(header, wanted)]
    wide = [title for title, header in headers.items() if sum(map(bool, header)) > 1]
    if not (titles := named or wide or list(headers)):
        return _table(path.name, [], wanted)
    titles = titles + [
        title
        for title in headers
        if title not in titles
        and (
            _continues(found[titles[0]], found[title], wanted)
            or (title in wide and len(found[title]) > MOST_NOTES)
        )
    ]
    if len(titles) > 1:
        starts = (brief(", ".join(filter(None, headers[title])), 60) for title in titles[:5])
        raise InputError(
            f"{path.name} has a table on each of the sheets {brief(', '.join(map(repr, titles)), 200)}, with "
            f"the headers {', '.join(map(repr, starts))}. Put all rows on one sheet, or hide the others."
        )
    table = _table(path.name, found[titles[0]], wanted)
    unread = [f"{title!r} ({count(len(rows), 'row')})" for title, rows in found.items() if title != titles[0]]
    unread += [f"{title!r} (hidden)" for title in hidden]
    note = f"Only the sheet {titles[0]!r} of {path.name} is read, and not {', '.join(unread)}."
    return replace(table, notes=(note, *table.notes)) if unread else table


def _continues(table: list[Row], other: list[Row], wanted: set[str]) -> bool:
    """Return whether the other sheet has the table's column of inputs, or its labels.

    A legend has each label only once.
    """
    top = header_at(table, wanted)
    shared, body = names_in(other[header_at(other, wanted)][1]), [cells for _, cells in table[top + 1 :]]
    for name, *column in zip_longest(table[top][1], *body, fillvalue=""):
        values = set(filter(None, column))
        if 2 * len(values) > len(body):
            if normalise(name) in shared:
                return True
        elif max(Counter(c for _, row in other for c in set(row) & values).values(), default=0) > 1:
            return True
    return False


def _table(name: str, given: Iterable[Row], wanted: set[str] | None = None) -> Table:
    """Build a table from raw rows. Without `wanted`, the format has no room for a title."""
    rows = filled_rows(given, name)
    above = 0 if wanted is None else header_at(rows, wanted)
    if len(rows) < above + 2:
        needs = "at least one row" if wanted is None else "a header and at least one row under it"
        raise InputError(f"{name} is empty: it needs {needs}.")
    (top, header), rows = rows[above], rows[above + 1 :]
    header = [column.strip() for column in header]
    nameless = {i for i, column in enumerate(header) if not column}
    for number, cells in rows:
        for i in range(1, len(cells)) if nameless or len(cells) > len(header) else ():
            if (i in nameless or i >= len(header)) and cells[i].strip():
                raise InputError(
                    f"Row {number} of {name} has {brief(cells[i], 40)!r} in column {i + 1}, which has no "
                    f"name in the header (row {top}). Name the column. In a CSV, a cell that holds the "
                    'separator must be in "quotes".'
                )
    if 0 in nameless and any(cells[0].strip() for _, cells in rows):
        header[0] = "column 1"  # pandas leaves its index unnamed
    used = [i for i, column in enumerate(header) if column]
    header = [header[i] for i in used]
    if repeated := [column for column, times in Counter(map(normalise, header)).items() if times > 1]:
        raise InputError(f"{name} has two columns named {brief(repeated[0])!r}. Rename one.")
    check_shape(len(rows), len(used), name)
    table = [(number, [cells[i] if i < len(cells) else "" for i in used]) for number, cells in rows]
    table, notes = data_rows(name, header, table)
    if not table:
        raise InputError(f"{name} is empty: it has nothing but headers and totals.")
    title = [f"{name} has {count(above, 'row')} above its header, taken for a title."] if above else []
    return Table(name, header, table, top, (*title, *notes))


ID_NAMES = re.compile(r"(\w+[ _])?id|index|column 1")
PLAIN_ANSWER = re.compile(r"expected.*|label|answer|target|gold")
MOST_IDS = 100
LAST_REPLY = "last reply"
"""In place of a column, names the assistant's message that ends each conversation."""
BESIDE_A_CHAT = ("tools", "functions", "parallel_tool_calls")


def resolve(table: Table, wanted: Columns, *, needs_answers: bool) -> Columns:
    """Decide which column is which.

    A name that was given keeps its spelling, so that a case stays the same when the header's changes. An
    `expected` of "" says that no column holds answers.
    """
    spelled: dict[str | None, str] = {}

    def find(name: str | None, flag: str) -> str | None:
        if not name:
            return None
        if (column := table.column(name)) is None:
            raise InputError(
                f"{table.name} has no column {name!r} ({flag}). Its columns are: {_listed(table)}."
            )
        spelled.setdefault(column, name.strip())
        return column

    inputs = [column for name in wanted.inputs if (column := find(name, "--input"))]
    as_reply = normalise(wanted.expected or "") == LAST_REPLY and not table.column(LAST_REPLY)
    expected = None if as_reply else find(wanted.expected, "--expected")
    group, must_pass = find(wanted.group, "--group"), find(wanted.must_pass, "--must-pass")
    if expected in inputs:
        raise InputError(
            f"{expected!r} is both an input and the expected answer, which gives the answer away."
        )
    rest = [c for c in table.header if c not in (*inputs, expected, group, must_pass)]
    ids = [column for column in rest if ID_NAMES.fullmatch(normalise(column))]
    rest = [c for c in rest if c not in ids and (has_usual_name([c]) or _is_filled(table, c))]

    chat = _chat(table, inputs, rest, as_reply) if as_reply or wanted.expected is None else None
    if chat:
        inputs, expected = inputs or [chat], LAST_REPLY
    elif wanted.expected is None:
        expected = _answer_column(table, rest, inputs_known=bool(inputs))
        if expected and not PLAIN_ANSWER.fullmatch(normalise(expected)):
            expected = None if any(_repeats(table, column) for column in ids) else expected
        named = [column for column in rest if ANSWER_NAMES.fullmatch(normalise(column))]
        if expected is None and (needs_answers or named):
            if not inputs and len(named) == 1 and len(rest) > 2:
                raise _which_input(table, ", and the answer with --expected")
            raise _which_answer(table, needs_answers)
        rest = [column for column in rest if column != expected]
    elif expected is None and needs_answers:
        raise _which_answer(table, needs_answers)
    if not inputs and len(rest) != 1:
        raise _which_input(table)
    names = tuple(spelled.get(column, column) for column in dict.fromkeys(inputs or rest))
    expected, group, must_pass = (spelled.get(column, column) for column in (expected, group, must_pass))
    found = replace(wanted, inputs=names, expected=expected, group=group, must_pass=must_pass)
    return replace(found, ends_in_answer=True) if chat else found


def replying(table: Table, names: Iterable[str]) -> list[str]:
    """Return those of these columns that hold conversations, most of which end with the assistant."""

    def ends_so(cell: str) -> bool:
        messages = conversations.read(cell) or []
        return len(messages) > 1 and conversations.side_of(messages[-1]) == "assistant"

    sample, places = table.rows[:SAMPLE], {n: table.header.index(table.column(n) or n) for n in names}
    return [n for n, at in places.items() if 2 * sum(ends_so(cells[at]) for _, cells in sample) > len(sample)]


def _chat(table: Table, inputs: list[str], rest: list[str], asked: bool) -> str | None:
    """Return the column whose conversations end in the expected answer, if that is the only reading."""
    chats = replying(table, inputs or rest)
    if asked and len(chats) != 1:
        raise InputError(
            f"--expected {LAST_REPLY!r} needs one input column of conversations that end with the assistant, "
            f"and {table.name} has {len(chats)}. Its columns are: {_listed(table)}."
        )
    others = [column for column in rest if column not in (*chats, *BESIDE_A_CHAT)]
    if len(chats) == 1 and (asked or not (others or inputs[1:])):
        return chats[0]
    if len(chats) == 1 and not inputs[1:] and not any(ANSWER_NAMES.fullmatch(normalise(c)) for c in others):
        raise InputError(
            f"Cannot tell whether the expected answer in {table.name} is a column, or the reply that ends "
            f"{chats[0]!r}. Give --expected COLUMN or --expected {LAST_REPLY!r}, and the input with --input. "
            f"Its columns are: {_listed(table)}."
        )
    return None


def _which_input(table: Table, more: str = "") -> InputError:
    return InputError(
        f"Cannot tell which column of {table.name} the agent should read. Name it with --input, which can be "
        f"repeated{more}. Its columns are: {_listed(table)}."
    )


def _which_answer(table: Table, needed: bool) -> InputError:
    or_none = "" if needed else " (or give --expected '' if none does)"
    return InputError(
        f"Cannot tell which column of {table.name} holds the expected answer. Name it with --expected"
        f"{or_none}, and the input with --input. Its columns are: {_listed(table)}."
    )


def _repeats(table: Table, column: str) -> bool:
    """Return whether a column repeats a few values, as `team_id` does, and so could hold labels."""
    place = table.header.index(column)
    return 1 < len({cells[place] for _, cells in table.rows}) <= min(len(table.rows) // 4, MOST_IDS)


def _is_filled(table: Table, column: str) -> bool:
    place = table.header.index(column)
    return any(cells[place].strip() for _, cells in table.rows)


def _answer_column(table: Table, rest: list[str], *, inputs_known: bool) -> str | None:
    named = [column for column in rest if ANSWER_NAMES.fullmatch(normalise(column))]
    # A usual name does not settle it, since `category` may lie beside the `team` that is meant.
    rivals = [c for c in rest if c not in named and not INPUT_NAMES.fullmatch(normalise(c))]
    room = not inputs_known and len(rest) == len(named) + len(rivals)  # one of them is the input
    if len(named) == 1 and (len(rivals) <= room or normalise(named[0]).startswith("expected")):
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
    """Return whether the top rows, which pass for rare answers, are an export's details and its header."""
    top = list(takewhile(lambda row: counts[row[1][column]] == 1, table.rows[:SAMPLE]))
    # So would a title and the header right under it, when no other answer is alone.
    lone = len(top) == sum(times == 1 for times in counts.values()) == 1
    return lone or any(
        below > above + 1 for above, below in pairwise([table.top, *(number for number, _ in top)])
    )


def _listed(table: Table) -> str:
    return ", ".join(repr(brief(column, 40)) for column in table.header[:30])
