"""Reads a data file into rows of text. No cell is ever taken for a number, a date or a missing value."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.errors import InputError
from autoctx.core.text import brief, storable

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
ANSWER_NAMES = re.compile(r"expected([ _]\w+)?|label|answer|output|target|gold|category|class|intent")
INPUT_NAMES = re.compile(r"input|text|question|query|prompt|message")


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each with its number as a spreadsheet or an editor shows it."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} is not UTF-8 text. Save it again as UTF-8 (in Excel: CSV UTF-8)."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_table(path: Path) -> Table:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path.name} is not a data file that autoctx reads. Save it as CSV, TSV, JSONL or Parquet."
        )
    if suffix == ".parquet":
        rows = _parquet(path)
    elif not (text := read_text(path)).strip():
        rows = []
    else:
        rows = _delimited(path, text) if suffix in (".csv", ".tsv") else _json(path, text)
    return _table(path, rows)


def table_of(records: Iterable[Mapping[str, object]]) -> Table:
    """Rows given from Python."""
    path = Path("the data")
    return _table(path, _json(path, json.dumps(list(records), default=str)))


def _table(path: Path, rows: list[tuple[int, list[str]]]) -> Table:
    rows = [(number, cells) for number, cells in rows if any(cell.strip() for cell in cells)]
    if len(rows) < 2:
        raise InputError(f"{path.name} is empty: it needs a header and at least one row under it.")
    header = [name.strip() for name in rows[0][1]]
    used = [i for i, name in enumerate(header) if name or any(cells[i].strip() for _, cells in rows[1:])]
    if unnamed := [i for i in used if i and not header[i]]:  # pandas leaves its index, the first, unnamed
        raise InputError(
            f"Column {unnamed[0] + 1} of {path.name} has no name. "
            "Name it, or remove the title above the header."
        )
    header = [header[i] or "column 1" for i in used]
    if repeated := [name for name, times in Counter(name.casefold() for name in header).items() if times > 1]:
        raise InputError(f"{path.name} has two columns named {repeated[0]!r}. Rename one.")
    return Table(path.name, header, [(number, [cells[i] for i in used]) for number, cells in rows[1:]])


def _delimited(path: Path, text: str) -> list[tuple[int, list[str]]]:
    import polars

    body = _from_header(text)
    first = re.sub(r'"[^"]*"', "", body[:100_000]).partition("\n")[0]
    separator = max("\t,;" if path.suffix.lower() == ".tsv" else ",;\t", key=first.count)
    try:
        frame = polars.read_csv(body.encode(), has_header=False, separator=separator, infer_schema=False)
    except polars.exceptions.PolarsError as error:
        raise InputError(
            f"Cannot read {path.name} as a table: {brief(str(error).splitlines()[0], 160)}. "
            f"Remove any title above the header. A cell that holds {separator!r}, a quote or a line "
            'break must be in "quotes".'
        ) from error
    start = text.count("\n") - body.count("\n") + 1
    return [(number, [cell or "" for cell in row]) for number, row in enumerate(frame.iter_rows(), start)]


def _from_header(text: str) -> str:
    """Drops a title above a header that is known by its names, and empty lines above any other."""
    lines, rows_above = text.lstrip("\n").split("\n", 10), 0
    for number, line in enumerate(lines[:10]):
        names = [name.strip(' "').casefold() for name in re.split(r"[,;\t]", line)]
        if any(map(INPUT_NAMES.fullmatch, names)) and any(map(ANSWER_NAMES.fullmatch, names)):
            return "\n".join(lines[number:])
        rows_above += sum(map(bool, names)) > 1
        # Two full lines are a header and its data, and a later row may hold any words.
        if rows_above > 1 or (number == 0 and any(map(ANSWER_NAMES.fullmatch, names))):
            break
    return "\n".join(lines)


def _parquet(path: Path) -> list[tuple[int, list[str]]]:
    import polars

    try:
        frame = polars.read_parquet(path, glob=False)
    except (polars.exceptions.PolarsError, OSError) as error:
        raise InputError(f"Cannot read {path.name} as Parquet: {brief(str(error), 160)}") from error
    return [(0, frame.columns), *enumerate(([_text(cell) for cell in row] for row in frame.iter_rows()), 1)]


def _json(path: Path, text: str) -> list[tuple[int, list[str]]]:
    """Not through polars, which would turn the number 1.10 into "1.1"."""
    documents = [(1, text)] if text.lstrip().startswith("[") else list(enumerate(text.split("\n"), 1))
    records: list[tuple[int, dict[str, str]]] = []
    for line, document in documents:
        if not document.strip():
            continue
        try:
            parsed, spelled = json.loads(document), json.loads(document, parse_float=str, parse_int=str)
        except (ValueError, RecursionError) as error:
            raise InputError(f"Line {line} of {path.name} is not valid JSON: {error}.") from error
        pairs = zip(parsed, spelled, strict=True) if isinstance(parsed, list) else [(parsed, spelled)]
        for number, (record, as_written) in enumerate(pairs, line):
            if not isinstance(record, dict):
                raise InputError(f"Row {number} of {path.name} is not a JSON object.")
            cells = {k: as_written[k] if isinstance(v, int | float) else v for k, v in record.items()}
            records.append((number, {storable(key): _text(value) for key, value in cells.items()}))
    header = list(dict.fromkeys(key for _, record in records for key in record))
    return [(0, header), *((number, [record.get(key, "") for key in header]) for number, record in records)]


def _text(cell: object) -> str:
    if isinstance(cell, dict | list | bool):
        return storable(json.dumps(cell, ensure_ascii=False, default=str))
    return "" if cell is None else storable(str(cell))
