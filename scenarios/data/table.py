"""Reads a data file into rows of text. No cell is ever taken for a number, a date or a missing value."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from autoctx.core import limits
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.reading import TOO_DEEP, read_bytes, read_text
from autoctx.core.text import brief
from autoctx.scenarios.data import delimited, records
from autoctx.scenarios.data.grid import Row, check_shape, filled_rows, header_at, is_named

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[Row]
    above: int = 0
    """How many rows over the header were taken for a title."""
    top: int = 0
    """The header's row."""

    def column(self, name: str) -> str | None:
        """The header's spelling of that name."""
        return next((column for column in self.header if normalise(column) == normalise(name)), None)


def read_table(path: Path, names: Collection[str] = ()) -> Table:
    """`names` are columns that the user has named. They help to tell the header from a title."""
    suffix, wanted = path.suffix.lower(), {normalise(name) for name in names}
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path.name} is not a data file that autoctx reads. Save it as CSV, .xlsx, JSONL or Parquet."
        )
    if suffix == ".xlsx":
        return _sheet(path, wanted)
    if suffix == ".parquet":
        return _table(path.name, records.from_parquet(read_bytes(path, limits.DATA_FILE), path.name))
    text = read_text(path, limits.DATA_FILE)
    if suffix in (".csv", ".tsv"):
        return _table(path.name, delimited.rows(text, path.name, wanted), wanted)
    return _table(path.name, records.from_json(text, path.name))


def table_of(given: Iterable[Mapping[str, object]]) -> Table:
    """Rows given from Python."""
    try:
        text = json.dumps(list(given), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        cause = TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError(f"The data cannot be written as JSON: {cause}.") from error
    return _table("the data", records.from_json(text, "the data"))


def _sheet(path: Path, wanted: set[str]) -> Table:
    """Sheets of notes may lie beside the one that holds the table."""
    from autoctx.scenarios.data.workbook import sheets  # openpyxl is slow to import

    every = sheets(read_bytes(path, limits.DATA_FILE), path.name)
    found = {title: rows for title, rows in every.items() if len(rows) > 1}
    headers = {title: rows[header_at(rows, wanted)][1] for title, rows in found.items()}
    named = [title for title, header in headers.items() if is_named(header, wanted)]
    wide = [title for title, header in headers.items() if sum(map(bool, header)) > 1]
    if len(titles := named or wide or list(found)) > 1:
        raise InputError(
            f"{path.name} has a table on each of the sheets {brief(', '.join(map(repr, titles)), 200)}. "
            "Hide all but one, or save that one as a file of its own."
        )
    return _table(path.name, found[titles[0]] if titles else [], wanted)


def _table(name: str, given: Iterable[Row], wanted: set[str] | None = None) -> Table:
    """Without `wanted`, the format has no room for a title."""
    rows = filled_rows(given, name)
    above = 0 if wanted is None else header_at(rows, wanted)
    if len(rows) < above + 2:
        raise InputError(f"{name} is empty: it needs a header and at least one row under it.")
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
    return Table(name, header, table, above, top)
