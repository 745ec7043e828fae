"""Times that users give, in the form that is stored: ISO 8601 in UTC, which sorts as text."""

import re
from datetime import UTC, datetime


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
