"""Splits CSV and its kin into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from autoctx.core import limits
from autoctx.core.errors import InputError
from autoctx.scenarios.data.grid import (
    INPUT_NAMES,
    SAMPLE,
    Row,
    check_shape,
    has_usual_name,
    long_cell,
    names_in,
)

DECLARED = re.compile(r'(?i)"?sep=([^\w\n"])"?[,;\t]*\n')
"""A first line that tells Excel the separator."""


def rows(text: str, name: str, wanted: set[str]) -> Iterator[Row]:
    # The module's own limit is 128 KiB a cell, and can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL))
    if declared := DECLARED.match(text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _separator(text, "\t,;" if name.lower().endswith(".tsv") else ",;\t", wanted)
    form: dict[str, Any] = {"delimiter": separator, "skipinitialspace": _is_spaced(text, separator)}
    if separator == "\t" and _has_bare_quotes(text):
        form["quoting"] = csv.QUOTE_NONE
    for line in _lines(text) if len(text) > limits.CELLS else ():  # the reader builds a whole row at once
        check_shape(1, line.count(separator), name)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(_lines(text), strict=True, **form), 1):
            yield number, cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise long_cell(number + 1, name, ", or a quote that is never closed") from error
        raise InputError(
            f"Row {number + 1} of {name} has a quote that is not closed where its cell ends. Put the whole "
            'cell in "quotes", and write each quote inside it twice.'
        ) from error


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _sample(text: str, separator: str) -> list[list[str]]:
    found = csv.reader(_lines(text[: limits.MIB]), delimiter=separator, skipinitialspace=True)
    return list(islice((cells for cells in found if any(map(str.strip, cells))), SAMPLE))


def _separator(text: str, candidates: str, wanted: set[str]) -> str:
    """The one that gives a header with known names, or else splits the most rows, and evenly."""

    def merit(separator: str) -> tuple[bool, int, int, int]:
        sample = _sample(text, separator)
        split = [cells for cells in sample if len(cells) > 1]
        named = any(has_usual_name(cells) or wanted & names_in(cells) for cells in split[:1])
        if not named and (len(split) < 2 or 2 * len(split) < len(sample)):
            return False, 0, 0, 0
        even = max(Counter(map(len, split)).values())
        unbroken = next((n for n, cells in enumerate(reversed(sample)) if len(cells) < 2), len(sample))
        return named, len(split), even, unbroken

    best = max(candidates, key=merit)
    first = names_in([text.lstrip().partition("\n")[0].strip('" ')])
    one_column = first and (first == wanted or INPUT_NAMES.fullmatch(min(first)))
    return candidates[0] if one_column and not merit(best)[0] else best


def _is_spaced(text: str, separator: str) -> bool:
    """A space after every separator, in the header and below it, is the file's style and no cell's text."""
    found = csv.reader(_lines(text[: limits.MIB]), delimiter=separator)
    top = list(islice((cells for cells in found if any(map(str.strip, cells[1:]))), 2))
    return len(top) == 2 and all(cell.startswith(" ") for cell in (*top[0][1:], top[1][1]))


def _has_bare_quotes(text: str) -> bool:
    """Programs that write tabs often quote nothing. Then every line is a row, and all are equally wide."""
    if '"' not in text:
        return False
    with suppress(csv.Error):
        for _ in csv.reader(_lines(text), delimiter="\t", strict=True):
            pass
        return False
    return len({line.count("\t") for line in _lines(text) if line.strip()}) == 1
