"""Tells a file of traces from a table, and reads it as records, in memory that does not grow with it.

The spans of a trace may lie anywhere in the file. So all are first put into a temporary database, which hands
them back a trace at a time. The records wait there too, so that one bad trace refuses the file.
"""

import json
import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from autoctx.core.codec import encode
from autoctx.core.memory import Calls, Record
from autoctx.core.text import brief
from autoctx.memory.records import is_row
from autoctx.memory.traces import assembly, chats, conventions, langfuse, spans, stream
from autoctx.memory.traces.assembly import Task, record_of
from autoctx.memory.traces.messages import is_message
from autoctx.memory.traces.spans import Rating
from autoctx.memory.traces.stream import Piece
from autoctx.scenarios.data.frames import as_json
from autoctx.scenarios.data.table import SUFFIXES
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import digest, encodable

JSON = (".json", ".jsonl", ".ndjson")
NO_TABLE = ("", ".gz", ".log", ".otlp", ".pb", ".binpb", ".zst")
LOGS = ("logRecords", "log_records")
ENVELOPES = {
    *("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "batches", *LOGS),
}
"""What OTLP, Tempo and Jaeger put around spans."""
WRAPPERS = {
    *ENVELOPES,
    "data",
    "traces",
    "trace",
    "result",
    "results",
    "records",
    "rows",
    "items",
    "conversations",
}
NO_SPANS = {"resource", "scope", "instrumentationLibrary", "resourceMetrics", "resource_metrics"}
Shape = Literal["row", "span", "log", "langfuse", "chat", "envelope"]
MALFORMED = (AttributeError, LookupError, TypeError, RecursionError, OverflowError)
MOST_NAMES = 20
BATCH_RECORDS, BATCH_BYTES = 5000, 8 << 20
NO_CONTENT = "without an input, as when a tracer is not set to record messages"
CUT_SHORT = "whose messages the tracer has cut short"
NO_TRACE = "that belong to no trace"


def _shape(place: str, value: Any) -> Shape | None:
    if not isinstance(value, dict):
        return "chat" if chats.is_chat(value) else None
    if place == "spans":
        return "span" if spans.is_span(value) else None
    if place in LOGS or spans.is_log(value):
        return "log"
    if is_row(value):
        return "row"
    if "messages" not in value and spans.is_span(value):
        return "span"
    if "messages" not in value and langfuse.is_export(value):
        return "langfuse"
    if chats.is_chat(value):
        return "chat"
    empty = not value or any(isinstance(value.get(name), dict | list) for name in NO_SPANS)
    return "envelope" if empty or value.keys() & ENVELOPES else None


def _is_whole(place: str, value: Any) -> bool:
    return bool(_shape(place, value)) if place else not is_message(value)


def _unwrapped(place: str, value: Any) -> Iterator[tuple[Shape | None, Any]]:
    """Yield what a value holds, each after its shape. That is None for what is no part of a trace."""
    shape = _shape(place, value)
    if shape not in (None, "envelope"):
        yield shape, value
    elif isinstance(value, list):
        yield from (found for item in value for found in _unwrapped(place, item))
    elif isinstance(value, dict) and (shape or value.keys() & WRAPPERS):
        yield from [(shape, value)] if shape and value else []
        for name in (name for name in value if name in WRAPPERS and value[name] is not None):
            yield from _unwrapped(name, value[name])
    else:
        yield None, value


def pieces_of(given: object) -> Iterable[Piece] | None:
    """Return the pieces of a file or a list that holds traces, or None for what is to be read as a table."""
    if isinstance(given, list | tuple):
        return [("", json.loads(as_json(given)))] if _are_traces(("", row) for row in given) else None
    if not isinstance(given, Path) or given.suffix.lower() in set(SUFFIXES) - set(JSON):
        return None
    try:
        found = _are_traces(stream.pieces(given, WRAPPERS, _is_whole))
    except InputError:
        if given.suffix.lower() in NO_TABLE:
            raise
        return None  # the reader of tables takes more, and says what is wrong with the rest
    return stream.pieces(given, WRAPPERS, _is_whole) if found else None


def _are_traces(pieces: Iterable[Piece]) -> bool:
    shapes = (shape for piece in pieces for shape, _ in _unwrapped(*piece))
    return next(shapes, None) not in (None, "row")


class Reading:
    """The records of one file, and what it held besides."""

    def __init__(self, name: str, blank: Record, rating: Rating, spool: sqlite3.Connection) -> None:
        self._name, self._blank, self._rating, self._spool = name, blank, rating, spool
        self.left_out = Counter[str]()
        self.unread_fields: dict[str, None] = {}
        self.unused_scores: dict[str, None] = {}
        self.rated = self.whole = 0
        spool.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;"
            "CREATE TABLE spans (trace TEXT, span BLOB); CREATE TABLE records (record BLOB);"
            "CREATE TABLE chats (name TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID;"
        )

    def read(self, pieces: Iterable[Piece]) -> None:
        items = (found for piece in pieces for found in _unwrapped(*piece) if found[0] != "envelope")
        for number, (shape, value) in enumerate(items, 1):
            with self._naming(f"Item {number:,}"):
                self._take(shape, value)
        self._spool.execute("CREATE INDEX by_trace ON spans (trace)")
        rows = self._spool.execute("SELECT trace, span FROM spans ORDER BY trace, rowid")
        for trace, group in groupby(rows, lambda row: row[0]):
            with self._naming(f"The trace {brief(trace)}"):
                self._keep(digest("trace", trace), assembly.task_of([pickle.loads(one) for _, one in group]))

    @contextmanager
    def _naming(self, place: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, *MALFORMED) as error:
            cause = str(error) if isinstance(error, ValueError) else "a field of it has an unexpected form"
            raise InputError(
                f"{place} of {self._name} cannot be recorded: {brief(cause, 300)}. Nothing was stored."
            ) from error

    def _take(self, shape: Shape | None, value: Any) -> None:
        if shape == "chat" or (shape == "row" and chats.is_chat(value)):
            task = chats.task_of(value, self._rating)
            name = chats.name_of(value, task)
            sql = "INSERT INTO chats VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET times = times + 1"
            self._spool.execute(sql, [name])
            (times,) = self._spool.execute("SELECT times FROM chats WHERE name = ?", [name]).fetchone()
            _note(self.unread_fields, chats.unread(value, task))
            return self._keep(digest("chat", name, times), task)
        if shape == "langfuse":
            found = list(langfuse.spans_of(value, self._rating))
        elif shape in ("span", "log"):
            exported = spans.span_of(value) if shape == "span" else spans.log_of(value)
            found = [conventions.read(exported, self._rating)]
        else:
            fields = f" Its fields are: {brief(', '.join(value), 150)}" if isinstance(value, dict) else ""
            raise ValueError(f"it is neither a span with its ids nor a conversation.{fields}".rstrip("."))
        for span in found:
            if span.kind == "event" and not (span.asked or span.said or span.scores or span.expected):
                continue  # an application's ordinary log
            if span.trace:
                self._spool.execute(
                    "INSERT INTO spans VALUES (?, ?)", (encodable(span.trace), pickle.dumps(span))
                )
            else:
                self.left_out[NO_TRACE] += 1

    def _keep(self, name: str, task: Task) -> None:
        if task.cut_short:
            self.left_out[CUT_SHORT] += 1
            return
        record, calls = record_of(task, replace(self._blank, id=name[:12]), self._rating)
        self.rated += record.score is not None
        self.whole += bool(record.input.strip())
        if record.score is None:
            _note(self.unused_scores, (score.name for score in task.scores))
        trace = Calls(calls, task.steps, task.rated_spans if not record.input.strip() else [])
        kept = (record, encode(trace) if trace != Calls([]) else "")
        self._spool.execute("INSERT INTO records VALUES (?)", [pickle.dumps(kept)])

    def batches(self) -> Iterator[list[tuple[Record, str]]]:
        """Yield the records, each with its calls as JSON. One without an input can only rate a stored one."""
        batch, size = [], 0
        for (kept,) in self._spool.execute("SELECT record FROM records ORDER BY rowid"):
            batch.append(pickle.loads(kept))
            size += len(kept)
            if len(batch) == BATCH_RECORDS or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield from [batch] if batch else []


def _note(names: dict[str, None], more: Iterable[str]) -> None:
    for name in more:
        if name not in names and len(names) < MOST_NAMES:
            names[encodable(brief(name))] = None


@contextmanager
def reading(pieces: Iterable[Piece], name: str, blank: Record, rating: Rating) -> Iterator[Reading]:
    """Read all the pieces. `blank` has what every record starts with."""
    try:
        # SQLite unlinks a database without a name as it opens it, so not even a kill leaves a trace behind.
        with closing(sqlite3.connect("")) as spool:
            found = Reading(name, blank, rating, spool)
            found.read(pieces)
            yield found
    except sqlite3.OperationalError as error:
        raise AutoctxError(
            f"Cannot sort {name} in a temporary file: {error}. Set TMPDIR to a folder with room for it."
        ) from error
