"""A span and its scores as they are kept, and the exports of OpenTelemetry, Tempo and Jaeger.

These differ in where a span has its ids, times and attributes. What those mean is in `conventions.py`.

A score may measure anything, on any scale: a toxicity of 0.8 is no success. So one counts only if its name
says that it rates the outcome, or the user has named it.
"""

import base64
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, Self

from autoctx.core.case import Turn
from autoctx.core.memory import SUCCESS
from autoctx.core.text import brief
from autoctx.memory.traces.messages import as_text, first
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import normalise
from autoctx_runtime.units import OUTCOMES

USUAL = re.compile(
    r"((is|user|human|task|answer|response|overall|final|qa|eval|evaluation) )?"
    r"(score|reward|outcome|success|pass|passed|resolved|correct|correctness|accuracy|exact match|quality|"
    r"helpful|helpfulness|feedback|rating|thumbs|thumbs up)( (score|rating))?"
)
WORDS = {
    **OUTCOMES,
    **dict.fromkeys(("correct", "good", "positive", "helpful", "resolved", "up", "thumbs up", "like"), 1.0),
    **dict.fromkeys(("incorrect", "wrong", "bad", "negative", "unhelpful", "unresolved"), 0.0),
    **dict.fromkeys(("not helpful", "down", "thumbs down", "dislike"), 0.0),
    "partially correct": 0.5,
}
SCALE = re.compile(r"(.+)=\s*(-?\d+(?:\.\d+)?)\s*\.\.\s*(-?\d+(?:\.\d+)?)\s*")


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return normalise(re.sub(r"[-_.]|(?<=[a-z])(?=[A-Z])", " ", name))


@dataclass(frozen=True)
class Score:
    name: str
    value: float | None = None
    label: str = ""
    comment: str = ""

    @classmethod
    def of(cls, name: object, value: object, label: object = None, comment: object = None) -> Self:
        """Read a score whose value may be a number, a truth value or a word."""
        number = None
        try:
            number = float(str(int(value) if isinstance(value, bool) else value))
        except ValueError:
            label = label or (value if isinstance(value, str) else None)
        number = number if number is not None and math.isfinite(number) else None
        return cls(str(name or "score"), number, str(label or ""), str(comment or ""))

    @property
    def given(self) -> bool:
        return self.value is not None or bool(self.label)

    def describe(self) -> str:
        return f"{self.name} {self.label if self.value is None else format(self.value, 'g')}"


@dataclass(frozen=True)
class Rating:
    """Which score rates a trace, and its scale. Without a name, any of the usual ones does."""

    name: str = ""
    worst: float = 0.0
    best: float = 1.0

    @classmethod
    def named(cls, given: str | None) -> Self:
        """Read `NAME` or `NAME=WORST..BEST`."""
        if given is None:
            return cls()
        if (found := SCALE.fullmatch(given)) and float(found[2]) != float(found[3]):
            return cls(found[1].strip(), float(found[2]), float(found[3]))
        if "=" in given or not given.strip():
            raise InputError(
                f"--score cannot be {brief(given)!r}. Write a name, or a name with its worst and its best "
                "value, such as stars=1..5 or toxicity=1..0."
            )
        return cls(given.strip())

    def takes(self, name: str) -> bool:
        return _words(name) == _words(self.name) if self.name else bool(USUAL.fullmatch(_words(name)))

    def among(self, fields: Mapping[str, Any]) -> Iterator[Score]:
        """Yield the scores that stand among other fields, and so are known only by their names."""
        for name, held in fields.items():
            for value in (held if isinstance(held, list) else [held]) if self.takes(name) else ():
                if isinstance(value, dict):
                    yield listed_score({"name": name} | value)
                else:
                    yield Score.of(name, value)

    def outcome(self, scores: Sequence[Score]) -> tuple[float, Score] | None:
        """Return the lowest of the scores that count, from 0 to 1. One off its scale is a ValueError."""
        rated = [(share, s) for s in scores if self.takes(s.name) and (share := self._share(s)) is not None]
        return min(rated, key=lambda pair: pair[0], default=None)

    def _share(self, score: Score) -> float | None:
        word, value = WORDS.get(_words(score.label)), score.value
        if self.worst > self.best and _words(score.label) in ("true", "yes", "false", "no"):
            word = 1 - (word or 0)  # they say that the bad thing is there, or is not
        if value is None:
            return word
        if 0 <= (share := (value - self.worst) / (self.best - self.worst)) <= 1:
            return word if word == 0 and share >= SUCCESS else abs(round(share, 9))
        if word is None:
            raise ValueError(
                f"its score {brief(score.name)!r} is {value:g}, which is not from {self.worst:g} to "
                f"{self.best:g}. Give its worst and its best value, as in --score '{brief(score.name)}=1..5'"
            )
        return word


def listed_score(fields: Mapping[str, Any]) -> Score:
    """Read a score that is an object with its name."""
    value = fields["score"] if fields.get("score") is not None else fields.get("value")
    comment = fields.get("explanation") or fields.get("comment")
    return Score.of(fields.get("name"), value, fields.get("label"), comment)


Kind = Literal["model", "tool", "aside", "evaluator", "step", "trace", "event"]
"""An aside, such as a retrieval or a guardrail, never gives the answer, and nor does an evaluator. A `trace`
is what an export says of the whole, and an `event` is a log's addition to the span with its id."""
Attributes = dict[str, Any]
BASE64, HEX = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII), re.compile(r"(0x)?[\da-fA-F]+")
NANOS = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Span:
    trace: str
    id: str
    parent: str = ""
    kind: Kind = "step"
    start: int = 0
    end: int = 0
    """In nanoseconds of Unix time, and 0 where it is not known."""
    model: str = ""
    asked: list[Turn] = field(default_factory=list)
    said: list[Turn] = field(default_factory=list)
    error: str = ""
    cut_short: bool = False
    """A limit on the length of attributes has left its messages unreadable."""
    scores: list[Score] = field(default_factory=list)
    expected: str = ""


@dataclass
class Exported:
    """A span whose attributes and events have yet to be read."""

    span: Span
    name: str = ""
    attributes: Attributes = field(default_factory=dict)
    events: list[tuple[str, Attributes]] = field(default_factory=list)


def nanoseconds(time: Any, units: Sequence[int] = (NANOS, 10**6, 1000, 1)) -> int:
    """Read a time in ISO 8601, or Unix time in the first of the `units` that gives a likely year."""
    if time in (None, "", 0, "0"):
        return 0
    with suppress(ValueError, OverflowError, TypeError):
        if isinstance(time, list):  # seconds and nanoseconds, as JavaScript's SDK has them
            return nanoseconds(time[0] * NANOS + time[1], [1])
        if isinstance(time, str) and not time.replace(".", "").isdigit():
            read = datetime.fromisoformat(time)
            return (read.replace(tzinfo=read.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
        number = int(time) if str(time).isdigit() else float(time)
        for unit in units:
            if 0 <= number * unit < 10**11 * NANOS:
                return int(number * unit)
    raise ValueError(f"its time is {brief(str(time))!r}; write it as 2026-03-31T14:05:00Z or as Unix time")


def id_of(given: Any) -> str:
    """Spell an id in one way. Protobuf's own JSON has it in base64, and Jaeger without its first zeros."""
    text = as_text(given)
    if BASE64.fullmatch(text):
        text = base64.b64decode(text, altchars=b"-_").hex()
    return text.lower().removeprefix("0x").lstrip("0") if HEX.fullmatch(text) else text


def _value(held: Any) -> Any:
    """Read one of OTLP's typed values."""
    if not (isinstance(held, dict) and len(held) == 1):
        return held or None if isinstance(held, dict) else held
    ((kind, value),) = held.items()
    if kind in ("arrayValue", "array_value"):
        return [_value(item) for item in value.get("values") or ()]
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(value.get("values"))
    if kind in ("intValue", "int_value"):
        return int(value)
    return value if kind.endswith(("Value", "_value")) else held


def _attributes(given: Any) -> Attributes:
    if isinstance(given, dict):
        return flattened(given)
    return {pair["key"]: _value(pair.get("value")) for pair in given or ()}


def flattened(given: Mapping[str, Any]) -> Attributes:
    """Give attributes that an export has nested their dotted names again. The nested ones stay too."""
    found = dict(given)
    for name, value in given.items():
        if isinstance(value, dict):
            found |= {f"{name}.{inner}": held for inner, held in flattened(value).items()}
    return found


def _ids(item: Mapping[str, Any]) -> tuple[Any, Any]:
    fields = {**item, **item["context"]} if isinstance(item.get("context"), dict) else item
    trace = first(fields, "traceId", "traceID", "trace_id", "context.trace_id")
    return trace, first(fields, "spanId", "spanID", "span_id", "context.span_id")


def is_span(item: Mapping[str, Any]) -> bool:
    return all(_ids(item)) and bool(item.keys() & {"name", "operationName", "attributes", "tags"})


def is_log(item: Mapping[str, Any]) -> bool:
    """Return whether this is a log record as an SDK prints it. In OTLP, its place says so."""
    return "body" in item and "severity_number" in item


def span_of(item: Mapping[str, Any]) -> Exported:
    """Read a span of OTLP or Jaeger, or one as an SDK prints it."""
    trace, own = _ids(item)
    attributes = _attributes(first(item, "attributes", "tags"))
    attributes |= {n.removeprefix("attributes."): v for n, v in item.items() if n.startswith("attributes.")}
    if item.get("span_kind"):
        attributes.setdefault("openinference.span.kind", item["span_kind"])
    parents = (one.get("spanID") for one in item.get("references") or () if one.get("refType") == "CHILD_OF")
    parent = first(item, "parentSpanId", "parentSpanID", "parent_span_id", "parent_id") or next(parents, "")
    unit = [1000 if "operationName" in item else 1]  # Jaeger counts microseconds
    start = nanoseconds(first(item, "startTimeUnixNano", "start_time_unix_nano"), unit)
    start = start or nanoseconds(item.get("startTime"), unit) or nanoseconds(item.get("start_time"))
    end = nanoseconds(first(item, "endTimeUnixNano", "end_time_unix_nano", "endTime"), unit)
    end = end or nanoseconds(item.get("end_time"))
    events = []
    for event in first(item, "events", "logs") or ():
        fields = _attributes(first(event, "attributes", "fields"))
        events.append((as_text(event.get("name") or first(fields, "event", "event.name")), fields))
    span = Span(id_of(trace), id_of(own), id_of(parent), start=start)
    span.end = end or start + nanoseconds(item.get("duration"), unit)
    span.error = _error(item, attributes, dict(events).get("exception", {}))
    return Exported(span, as_text(first(item, "name", "operationName")), attributes, events)


def _error(item: Mapping[str, Any], attributes: Attributes, exception: Attributes) -> str:
    status = {**item, **item["status"]} if isinstance(item.get("status"), dict) else item
    code = str(first(status, "code", "status_code") or attributes.get("otel.status_code"))
    if not (code == "2" or code.endswith("ERROR") or attributes.get("error") in (True, "true")):
        return as_text(attributes.get("error.type"))
    said = first(status, "message", "description", "status_message") or exception.get("exception.message")
    return as_text(said or first(attributes, "otel.status_description", "error.type") or "an error")


def log_of(item: Mapping[str, Any]) -> Exported:
    """Read a log record as an event of the span that it names."""
    trace, own = _ids(item)
    attributes, body = _attributes(item.get("attributes")), _value(item.get("body"))
    name = first(item, "eventName", "event_name") or attributes.get("event.name")
    time = first(item, "timeUnixNano", "timestamp", "observedTimeUnixNano", "observed_timestamp")
    span = Span(id_of(trace), id_of(own), kind="event", start=nanoseconds(time, [1]))
    return Exported(span, events=[(as_text(name), attributes | {"body": body})])
