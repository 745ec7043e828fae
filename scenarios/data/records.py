"""Turns records with named fields, in JSON or Parquet, into rows under a header."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.reading import TOO_DEEP, shallow
from autoctx.core.text import brief, encodable
from autoctx.scenarios.data.grid import Row, check_shape, has_usual_name

VALUES, SPELLINGS = json.JSONDecoder(), json.JSONDecoder(parse_float=str, parse_int=str)
"""Not polars, which would turn the number 1.10 into "1.1"."""
FILLED = re.compile(r"\S")


def from_json(text: str, name: str) -> Iterator[Row]:
    """A field is the same column however a record spaces or capitalises its name."""
    header: dict[str, str] = {}
    columns: dict[str, str] = {}
    found: list[tuple[int, dict[str, str]]] = []
    for number, record, spelled in _records(text, name):
        if not isinstance(record, dict):
            raise InputError(f"Row {number} of {name} is not a JSON object.")
        cells: dict[str, str] = {}
        for key, value in record.items():
            if key not in columns:
                columns[key] = header.setdefault(normalise(key), encodable(key))
            if columns[key] in cells:
                raise InputError(f"Row {number} of {name} has two fields named {brief(key)!r}. Rename one.")
            cells[columns[key]] = _text(spelled[key] if isinstance(value, int | float) else value)
        found.append((number, cells))
        check_shape(len(found), len(header), name)
    yield 0, list(header.values())
    yield from ((number, [cells.get(column, "") for column in header.values()]) for number, cells in found)


def _records(text: str, name: str) -> Iterator[tuple[int, Any, Any]]:
    """Objects that follow each other are numbered by their line, and those of an array by their place."""
    line, start, end = 1, 0, 0
    while following := FILLED.search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        try:
            (value, end), (spelled, _) = VALUES.raw_decode(text, start), SPELLINGS.raw_decode(text, start)
            shallow(value)
        except json.JSONDecodeError as error:
            # An object that lacks its end is only found out on the next line.
            at = error.lineno if name.lower().endswith(".json") or text[start] == "[" else line
            place = f"column {error.colno}" if at == error.lineno else "its end"
            cause = error.msg.removesuffix(" at")
            raise InputError(f"Line {at} of {name} is not valid JSON. {cause} at {place}.") from error
        except (ValueError, RecursionError) as error:
            cause = TOO_DEEP if isinstance(error, RecursionError) else brief(str(error))
            raise InputError(f"Line {line} of {name} cannot be read: {cause}.") from error
        alone = name.lower().endswith(".json") and not FILLED.search(text, end) and not text[:start].strip()
        if alone and (key := _wrapped(value)) is not None:
            value, spelled = value[key], spelled[key]
        if isinstance(value, list):
            yield from ((n, *pair) for n, pair in enumerate(zip(value, spelled, strict=True), line))
        else:
            yield line, value, spelled


def _wrapped(value: object) -> str | None:
    """The field that holds the rows, as in {"version": 2, "data": [...]}, unless the object is one."""
    if not isinstance(value, dict) or "messages" in value or has_usual_name(list(value)):
        return None
    lists = [
        key for key, held in value.items() if held and isinstance(held, list) and isinstance(held[0], dict)
    ]
    return lists[0] if len(lists) == 1 else None


def from_parquet(content: bytes, name: str) -> Iterator[Row]:
    import polars

    try:
        scan = polars.scan_parquet(io.BytesIO(content))
        header, length = scan.collect_schema().names(), scan.select(polars.len()).collect().item()
        check_shape(length, len(header), name)  # before a byte is unpacked
        yield 0, header
        for number, row in enumerate(scan.collect().iter_rows(buffer_size=16), 1):
            yield number, [_text(cell) for cell in row]
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {brief(str(error), 160)}") from error


def _text(cell: object) -> str:
    if isinstance(cell, dict | list | bool):
        return encodable(json.dumps(cell, ensure_ascii=False, default=str))
    return "" if cell is None else encodable(str(cell))
