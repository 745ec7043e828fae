"""Rows and cells of a table that are no data: repeated headers, totals, footers and failed formulas.

What is certain is left out with a note, and what is in doubt is refused.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, takewhile
from statistics import fmean

from autoctx.core.text import brief, number_in
from autoctx.scenarios.data.formats import Row
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, normalise

TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|sub|overall)[ -]?)?(?:total(?:s|e|es|t)?|totaal|sum|summe|suma|somme|count|average|"
    r"gesamt\w*|ergebnis|razem|toplam|итого|всего|合計|合计|總計|总计|総計|小計|합계|कुल|รวม|المجموع)"
    r"(?: (?:rows|count|général|general|geral))?[\W\d]*"
)
ALSO_LABELS = ("average", "count", "sum", "total")
AMOUNT = re.compile(r"\W{0,3}\d[\d\WT]{0,30}(?:[^\W\d]{1,12}\W?)?")
"""A number with any currency or unit, or a date."""
ERROR = re.compile(
    r"#(?:N/A|NV|N/D|N/B|Н/Д|NULL!|DIV/0!|VALUE!|WERT!|VALEUR!|REF!|BEZUG!|NAME\?|NOM\?|NUM!|ZAHL!|SPILL!|"  # noqa: RUF001
    r"CALC!|FIELD!|BLOCKED!|CONNECT!|BUSY!|UNKNOWN!|GETTING_DATA|ERROR!|¡\w+!|¿\w+\?)|Err:\d{3}"
)
"""What spreadsheets show for a formula that failed."""
MISSING = re.compile(rf"{ERROR.pattern}|#{{4,}}|nan|NaN|NaT|<NA>|\\N|\[object Object\]")
"""And what programs write in place of a value. `NA`, `none` and `null` can be labels."""
SHORT = 40
"""Characters that a cell of a header or a total has at most."""
MOST_NAMED = 5
Cell = tuple[int, str]
"""With its row's number."""


def numbered(numbers: Sequence[int]) -> str:
    """Name some rows, for instance "rows 3, 9"."""
    more = f" and {len(numbers) - MOST_NAMED:,} more" if len(numbers) > MOST_NAMED else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:MOST_NAMED]))}{more}"


def data_rows(name: str, header: list[str], rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Return the rows without repeated headers and totals, and a note on each kind that was left out."""
    kinds = {"repeated header": _headers(name, header, rows), "total": _totals(rows)}
    gone = {number for numbers in kinds.values() for number in numbers}
    notes = [
        f"Left out of {name}: {count(len(numbers), kind)} ({numbered(numbers)})."
        for kind, numbers in kinds.items()
        if numbers
    ]
    return [row for row in rows if row[0] not in gone], notes


def _name(cell: str) -> str:
    """Normalise a header's cell.

    Joined files leave a byte-order mark before each header, and so its quotes.
    """
    return normalise(cell.strip('\ufeff" '))


def _headers(name: str, header: list[str], rows: list[Row]) -> list[int]:
    names = [_name(column) for column in header if column != "column 1"]
    found, partial = [], []
    for number, cells in rows:
        if max(map(len, cells)) > max(SHORT, *map(len, header)) + 3:
            continue
        if (said := [*filter(None, map(_name, cells))]) == names:
            found.append(number)
        elif not set(said).isdisjoint(names):
            partial.append((number, cells, set(said)))
    # A label or an input may be spelled like its column, but then the rest of its row is like the others.
    columns = [Counter(map(_name, column)) for column in zip(*(c for _, c in rows), strict=True) if partial]
    labelled = any(2 * len(column) <= len(rows) for column in columns)
    for number, cells, said_names in partial:
        alone = all(column[_name(cell)] == 1 for column, cell in zip(columns, cells, strict=True) if cell)
        if len(said_names.intersection(names)) > 1 + (not alone) or (alone and labelled):
            raise InputError(
                f"Row {number} of {name} looks like a second header, with other columns than the first: "
                f"{brief(', '.join(cells))}. Give all rows the same columns, and remove that row."
            )
    return found


def _totals(rows: list[Row]) -> list[int]:
    """Find rows of totals: a word such as Total, beside only numbers that are unusual in their columns."""
    suspects = []
    for number, cells in rows:
        filled = [(i, cell.strip()) for i, cell in enumerate(cells) if cell.strip()]
        if not (filled and len(filled[0][1]) < SHORT and TOTAL.fullmatch(filled[0][1])):
            continue
        amounts = [(i, cell) for i, cell in filled[1:] if len(cell) < SHORT and AMOUNT.fullmatch(cell)]
        words = [cell for i, cell in filled if (i, cell) not in amounts]
        # With no number, "total,total" is a row of a dictionary.
        if len(cells) > 1 and (all(map(TOTAL.fullmatch, words)) if amounts else len(words) == 1):
            suspects.append((number, amounts))
    left, wanted = {number for number, _ in suspects}, {pair for _, pairs in suspects for pair in pairs}
    others = (cells for number, cells in rows if wanted and number not in left)
    times = Counter(pair for cells in others for pair in enumerate(cells) if pair in wanted)
    found = {number for number, pairs in suspects if not pairs or any(times[pair] < 3 for pair in pairs)}
    return sorted(found - _labelled_like_totals(rows, left)) if found else []


def _labelled_like_totals(rows: list[Row], suspects: set[int]) -> set[int]:
    """Return the suspects whose first word is a label like any other, as in `average,120,2`.

    Several rows have such a word, and most of them sum up neither the rows above nor those below.
    """
    blocks = [list(block) for _, block in groupby(rows, lambda row: row[0] in suspects)]
    by_word: dict[str, dict[int, bool]] = {}
    for place, block in enumerate(blocks):
        if labelled := [row for row in block if row[0] in suspects and normalise(row[1][0]) in ALSO_LABELS]:
            beside = [_summaries(blocks[at]) for at in (place - 1, place + 1) if 0 <= at < len(blocks)]
            for number, (word, *cells) in labelled:
                is_total = any(_sums_up(cells, one) for one in beside)
                by_word.setdefault(normalise(word), {})[number] = is_total
    labels = (own for own in by_word.values() if len(own) > 1 and 2 * sum(own.values()) < len(own))
    return {number for own in labels for number in own}


def _summaries(block: list[Row]) -> list[list[float]]:
    """Return the sum, mean and count of each column but the first. One of words has none."""
    columns = zip(*(cells[1:] for _, cells in block), strict=True)
    numbers = ([number for number in map(_amount, column) if number is not None] for column in columns)
    return [[sum(own), fmean(own), len(own)] if 2 * len(own) > len(block) else [] for own in numbers]


def _sums_up(cells: list[str], summaries: list[list[float]]) -> bool:
    """Return whether each cell is a summary of its column, as far as its digits go, or one is no number."""
    numbers = [number for number in map(_amount, cells) if number is not None]
    if len(numbers) < len(cells) or not all(summaries):
        return True
    places = (len(f"{number:f}".rstrip("0").partition(".")[2]) for number in numbers)
    return all(
        any(abs(number - summary) <= 0.501 / 10**digits for summary in own)
        for number, digits, own in zip(numbers, places, summaries, strict=True)
    )


def _amount(cell: str) -> float | None:
    digits = re.search(r"-?\d(?:[\d.,' ]*\d)?", cell) if AMOUNT.fullmatch(cell.strip()) else None
    return number_in(digits[0]) or number_in(digits[0].replace(",", "")) if digits else None


def refuse_missing(name: str, column: str, cells: Sequence[Cell], missing: re.Pattern[str]) -> None:
    if found := [(number, cell) for number, cell in cells if missing.fullmatch(cell)]:
        (number, cell), others = found[0], [number for number, _ in found[1:]]
        raise InputError(
            f"Row {number} of {name} has {cell!r} in {column!r}, which stands for an error or a "
            "missing value. Fill it in or remove the row."
            + (f" The same goes for {numbered(others)}." if others else "")
        )


def _lone(answers: Sequence[Cell]) -> list[Cell]:
    """Return the answers that only one row has, if the others are labels."""
    times = Counter(answer.casefold() for _, answer in answers)
    lone = [(number, answer) for number, answer in answers if times[answer.casefold()] == 1]
    return lone if len(lone) <= max(len(answers) // 20, min(len(answers) // 10, 3)) else []


def refuse_footer(name: str, column: str, answers: Sequence[Cell]) -> None:
    """Refuse last rows that have a number or a date of their own, under labels that are words."""
    lone = set(_lone(answers))
    footer = [cell for cell in takewhile(lone.__contains__, reversed(answers)) if AMOUNT.fullmatch(cell[1])]
    if footer and not any(AMOUNT.fullmatch(cell[1]) for cell in answers if cell not in lone):
        number, answer = footer[-1]
        raise InputError(
            f"Row {number} of {name} looks like a footer: it has {brief(answer, 40)!r} in {column!r}, where "
            "the rows above have words. Remove it, or move it up if it is data."
        )


def lone_answers(name: str, answers: Sequence[Cell]) -> list[str]:
    """Return a note on the labels that may be slips."""
    if not (lone := _lone(answers)):
        return []
    named = ", ".join(f"{brief(answer, 40)!r} (row {number})" for number, answer in lone[:MOST_NAMED])
    more = f" and {len(lone) - MOST_NAMED:,} more" if len(lone) > MOST_NAMED else ""
    return [f"Check these answers, each of which only one row of {name} has: {named}{more}."]
