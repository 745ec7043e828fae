"""Reads records of real work and a person's entries, and finds whether that work is getting better.

One bad row refuses them all. The trend sets the later half of the records against the earlier.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import fmean, median
from typing import Any, Literal, cast, get_args

from pydantic import ValidationError

from autoctx.core.limits import read_json
from autoctx.core.memory import Record
from autoctx.core.run import now
from autoctx.core.text import brief, moment, number_in, respelled, stamp
from autoctx.gates import stats
from autoctx.scenarios.data.table import Table
from autoctx.scenarios.spec import fault_of
from autoctx.search.playbook import checked_entry
from autoctx_runtime.bundle import Component, Scope
from autoctx_runtime.errors import InputError
from autoctx_runtime.secrets import scrub
from autoctx_runtime.text import count, digest, normalise
from autoctx_runtime.units import OUTCOMES

Names = Mapping[str, tuple[str, ...]]
"""Each field, and what else its column may be called."""

RECORD: Names = {
    "input": ("task", "text", "question", "query", "prompt"),
    "output": ("response", "answer", "reply"),
    "outcome": ("score", "success", "passed", "status"),
    "time": ("timestamp", "finished_at", "date"),
    "seconds": ("duration",),
    "expected": ("label",),
    "feedback": (),
    "scope": (),
    "subtask": (),
}
ENTRY: Names = {"text": ("lesson",), "files": ("file",), "events": ("event",)}
ENTRY = {**ENTRY, **dict.fromkeys(("kind", "topic", "scope", "subtask", "until"), ())}
UNRATED = "unrated"
OF_A_TRACE = ("rated_by", "scores")
"""These are no part of a row's id, which has to stay what it was before records had them."""
FIRST_TIMESTAMP = 10**9
"""A smaller number is no time of this century, so it says how long the task took."""


def _columns(table: Table, names: Names) -> dict[str, int]:
    header = [normalise(name).replace(" ", "_") for name in table.header]
    spelled = {
        field: next((n for n in (field, *others) if n in header), None) for field, others in names.items()
    }
    return {field: header.index(name) for field, name in spelled.items() if name}


def is_row(fields: Mapping[str, Any]) -> bool:
    """Return whether an object has the columns of a table of records, with a plain value as its outcome."""
    named = {str(name).lower().strip(): value for name, value in fields.items()}
    given = (
        [named[n] for n in (name, *RECORD[name]) if n in named] for name in ("input", "output", "outcome")
    )
    return bool(
        next(given) and next(given) and (found := next(given)) and not isinstance(found[0], dict | list)
    )


def unread(table: Table, names: Names) -> list[str]:
    return [name for i, name in enumerate(table.header) if i not in _columns(table, names).values()]


def _rows(
    table: Table, names: Names, needed: tuple[str, ...], defaults: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    columns = _columns(table, names)
    if missing := [field for field in needed if field not in columns and defaults.get(field) is None]:
        found = brief(", ".join(table.header), 200)
        raise InputError(f"{table.name} has no column {missing[0]!r}. Its columns are: {found}.")
    for number, cells in table.rows:
        given = {field: cells[i] for field, i in columns.items() if cells[i].strip()}
        place = f"Row {number} of {table.name}" if len(table.rows) > 1 else "This"
        yield place, {name: value for name, value in defaults.items() if value} | given


def read_records(table: Table, defaults: Mapping[str, str | None], salt: str = "") -> list[Record]:
    """Read a table as records.

    An id follows from its row, so the same file can be given again. `salt` makes the rows new.
    """
    found, times, arrived = [], Counter[str](), now()
    dated = "time" not in (name.casefold() for name in table.header)  # `date` never holds a duration
    rows = list(_rows(table, RECORD, ("input", "output", "outcome"), defaults))
    local = respelled(row.get("time", "").strip() for _, row in rows)
    for place, row in rows:
        if time := local.get(row.get("time", "").strip()):
            row["time"] = time
        try:
            record = _record(row, dated)
        except ValueError as error:
            raise InputError(f"{place} cannot be recorded: {error}. Nothing was stored.") from error
        content = digest({name: value for name, value in vars(record).items() if name not in OF_A_TRACE})
        times[content] += 1
        name = digest(content, times[content], "" if record.finished_at else salt)[:12]
        found.append(replace(record, id=name, finished_at=record.finished_at or arrived))
    return found


def read_sent(task: Mapping[str, object]) -> Record:
    """Read a record that a program has sent, or raise ValueError. Its `id` tells it from one just like it."""
    row = {name: str(value) for name, value in task.items() if value is not None and str(value).strip()}
    record = _record(row, dated=True)
    content = {name: value for name, value in vars(record).items() if name not in OF_A_TRACE}
    return replace(record, id=digest(content, row.get("id"))[:12])


def reach_of(row: Mapping[str, str]) -> tuple[Scope, str]:
    """Read a scope and a subtask, or raise ValueError."""
    scope, subtask = row.get("scope", "task").strip().lower(), " ".join(row.get("subtask", "").split())
    if scope not in get_args(Scope) or (subtask and scope != "task"):
        raise ValueError(
            f"its scope is {scope!r}; write global, project or task, and a subtask only with task"
        )
    return cast(Scope, scope), subtask


def _record(row: Mapping[str, str], dated: bool) -> Record:
    if not row.get("input", "").strip():
        raise ValueError("it has no input")
    scope, subtask = reach_of(row)
    finished_at, took = _time(row.get("time", "").strip())
    if took is not None and (dated or "seconds" in row):
        raise ValueError(f"its time is {row['time']!r}, perhaps a spreadsheet's date; write it as 2026-03-31")
    if "seconds" in row and ((took := number_in(row["seconds"])) is None or took < 0):
        raise ValueError(f"its seconds are {brief(row['seconds'])!r}; write a number from 0, such as 1200.5")
    return Record(
        id="",
        input=scrub(row["input"]),
        output=scrub(row.get("output", "")),
        score=_score(row.get("outcome", "")),
        finished_at=finished_at,
        seconds=took,
        expected=row.get("expected", "").strip() or None,
        feedback=scrub(row.get("feedback", "")).strip(),
        scope=scope,
        subtask=subtask,
    )


def _score(text: str) -> float | None:
    if text.strip().lower() == UNRATED:
        return None
    score = OUTCOMES.get(text.strip().lower(), number_in(text))
    if score is None or not 0 <= score <= 1:
        raise ValueError(
            f"its outcome is {brief(text)!r}; write success, failure, unrated or a number from 0 to 1"
        )
    return score


def _time(text: str) -> tuple[str, float | None]:
    """Read when it finished, or else how long it took."""
    number = number_in(text)
    if not text or (number is not None and 0 <= number < FIRST_TIMESTAMP):
        return "", number
    try:
        if number is None or number < 0:
            return moment(text), None
        return stamp(datetime.fromtimestamp(number / 1000 if number > 10**11 else number, UTC)), None
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(f"its time is {brief(text)!r}; {error}") from error


def read_entries(table: Table, defaults: Mapping[str, Any]) -> list[Component]:
    found, rows = [], list(_rows(table, ENTRY, ("text",), defaults))
    local = respelled(row.get("until", "").strip() for _, row in rows)
    for place, row in rows:
        try:
            if until := row.get("until", "").strip():
                row["until"] = _day(local.get(until, until))
            words = {name: row[name].strip().lower() for name in ("kind", "scope", "until") if name in row}
            found.append(
                checked_entry(row | words | {n: _list(row[n]) for n in ("files", "events") if n in row})
            )
        except ValueError as error:
            cause = fault_of(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(f"{place} cannot be an entry: {cause}. Nothing was stored.") from error
    return list(dict.fromkeys(found))


def _day(text: str) -> str:
    try:
        return datetime.fromisoformat(text).date().isoformat()
    except ValueError as error:
        raise ValueError(f"until is {brief(text)!r}; write it as 2026-03-31") from error


def _list(cell: object) -> object:
    """Read a cell that holds a JSON list, or names with commas between them."""
    if not isinstance(cell, str):
        return cell
    return read_json(cell) if re.match(r'\s*\[\s*["\]]', cell) else [n for n in cell.split(",") if n.strip()]


Direction = Literal["improving", "flat", "declining", "too little data"]
FEWEST, FEWEST_FOR_FLAT = 10, 20
WIDEST_FLAT = 0.4
"""A wider interval could hide a large change."""


@dataclass(frozen=True)
class Half:
    since: str
    records: int
    score: float
    median_seconds: float | None


@dataclass(frozen=True)
class Trend:
    direction: Direction
    records: int
    change: float | None = None
    low: float | None = None
    high: float | None = None
    earlier: Half | None = None
    later: Half | None = None
    unrated: int = 0
    """Records that have no score, and so are in none of the figures."""

    def lines(self) -> list[str]:
        return self._figures() + [f"Not counted: {count(self.unrated, 'unrated record')}."] * bool(
            self.unrated
        )

    def _figures(self) -> list[str]:
        if not (self.earlier and self.later):
            return [
                f"{self.direction}: {count(self.records, 'record')}, and a trend takes at least {FEWEST}."
            ]
        lines = [f"{self.direction}: {self.change:+.3f} (95% interval {self.low:+.3f} to {self.high:+.3f})."]
        for half in (self.earlier, self.later):
            took = (
                "" if half.median_seconds is None else f", taking {half.median_seconds:.3g} s at the median"
            )
            lines.append(
                f"From {half.since[:10]}: {half.score:.3f} on {count(half.records, 'record')}{took}."
            )
        return lines


def _scores(records: Sequence[Record]) -> list[float]:
    return [record.score for record in records if record.score is not None]


def _half(records: Sequence[Record]) -> Half:
    times = [record.seconds for record in records if record.seconds is not None]
    return Half(
        records[0].finished_at, len(records), fmean(_scores(records)), median(times) if times else None
    )


def trend_of(records: Sequence[Record]) -> Trend:
    """Return the trend of records that come oldest first."""
    rated = [record for record in records if record.score is not None]
    total, unrated = len(rated), len(records) - len(rated)
    if total < FEWEST:
        return Trend("too little data", total, unrated=unrated)
    earlier, later = rated[: total // 2], rated[total // 2 :]
    change = stats.unpaired(_scores(earlier), _scores(later))
    direction: Direction = "improving" if change.low > 0 else "declining" if change.high < 0 else "flat"
    if direction == "flat" and (total < FEWEST_FOR_FLAT or change.high - change.low > WIDEST_FLAT):
        direction = "too little data"
    return Trend(
        direction, total, change.mean, change.low, change.high, _half(earlier), _half(later), unrated
    )
