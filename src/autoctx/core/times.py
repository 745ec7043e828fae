"""Times that users give, in the form that is stored: ISO 8601 in UTC, which sorts as text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

DATES = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y")
CLOCKS = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")


def stamp(time: datetime) -> str:
    """A time without a zone is taken as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")


def moment(text: str, *, end_of_day: bool = False) -> str:
    """Raises ValueError."""
    if end_of_day and re.fullmatch(r"[\d-]+", text):
        text += "T23:59:59.999"
    try:
        return stamp(datetime.fromisoformat(text))
    except (ValueError, OverflowError) as error:
        raise ValueError("write it as 2026-03-31 or 2026-03-31T14:05:00Z") from error


def respelled(column: Iterable[str]) -> dict[str, str]:
    """The times that a spreadsheet saved in its country's way, unless day and month could be swapped."""
    local = {text for text in column if re.match(r"\d+([./]\d+[./]| [a-zA-Z])", text)}
    readings = []
    for date in DATES:
        with suppress(ValueError):
            readings.append({text: _read(text, date) for text in local})
    return readings[0] if readings and all(other == readings[0] for other in readings) else {}


def _read(text: str, date: str) -> str:
    for clock in CLOCKS:
        with suppress(ValueError):
            return stamp(datetime.strptime(text, date + clock))
    raise ValueError(text)
