"""Reads Langfuse's traces, observations and scores as spans.

Its downloads and its API name fields in camel case, and its scheduled exports with underscores. Each of the
three may stand alone, or inside the trace that it belongs to.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from autoctx.memory.traces import conventions
from autoctx.memory.traces.conventions import KINDS, decoded
from autoctx.memory.traces.messages import as_text, first, parsed, reply, request
from autoctx.memory.traces.spans import NANOS, Exported, Rating, Score, Span, flattened, id_of, nanoseconds

OF_A_TRACE = {"project_id", "html_path", "observations", "scores", "bookmarked", "session_id", "tags"}
Fields = dict[str, Any]


@lru_cache(maxsize=1024)
def _underscored(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _fields(item: Mapping[str, Any]) -> Fields:
    return {_underscored(str(name)): value for name, value in item.items()}


def _is_score(fields: Fields) -> bool:
    return {"trace_id", "name"} <= fields.keys() and bool(fields.keys() & {"value", "string_value"})


def _is_observation(fields: Fields) -> bool:
    return {"id", "trace_id", "type"} <= fields.keys()


def _is_trace(fields: Fields) -> bool:
    signs = fields.keys() & OF_A_TRACE
    return "id" in fields and (
        "observations" in signs or (bool(signs) and {"timestamp", "input"} <= fields.keys())
    )


def is_export(item: Mapping[str, Any]) -> bool:
    fields = _fields(item)
    download = isinstance(fields.get("observations"), list)
    return download or _is_observation(fields) or _is_score(fields) or _is_trace(fields)


def spans_of(item: Mapping[str, Any], rating: Rating) -> Iterator[Span]:
    fields = _fields(item)
    if _is_observation(fields):
        yield from _observation(fields, "", rating)
    elif _is_score(fields):
        yield _score(fields, "")
    else:
        trace = _fields(fields["trace"]) if isinstance(fields.get("trace"), dict) else fields
        if name := id_of(trace.get("id")):
            yield _trace(trace, name, rating)
        for holder in (fields,) if trace is fields else (fields, trace):
            for observation in _objects(holder, "observations"):
                yield from _observation(observation, name, rating)
            yield from (_score(score, name) for score in _objects(holder, "scores", "corrections"))


def _objects(holder: Fields, *names: str) -> list[Fields]:
    """Return the objects in these lists. A list of traces has only their ids there."""
    lists = (holder[name] for name in names if isinstance(holder.get(name), list))
    return [_fields(item) for listed in lists for item in listed if isinstance(item, dict)]


def _trace(fields: Fields, name: str, rating: Rating) -> Span:
    start = nanoseconds(fields.get("timestamp"))
    span = Span(name, "", kind="trace", start=start, end=start)
    if start and isinstance(fields.get("latency"), int | float) and not _objects(fields, "observations"):
        span.end = start + int(fields["latency"] * NANOS)
    span.asked, span.said = request(decoded(fields.get("input"))), reply(decoded(fields.get("output")))
    span.scores += rating.among(fields)  # a table's export has a column for each score
    if isinstance(named := fields.get("scores"), dict):
        span.scores += (Score.of(score, value) for score, value in named.items())
    return span


def _observation(fields: Fields, trace: str, rating: Rating) -> Iterator[Span]:
    if not (trace := id_of(fields.get("trace_id")) or trace):
        raise ValueError("an observation names no trace")
    span = Span(trace, id_of(fields.get("id")), id_of(fields.get("parent_observation_id")))
    span.start, span.end = nanoseconds(fields.get("start_time")), nanoseconds(fields.get("end_time"))
    if fields.get("level") == "ERROR":
        span.error = as_text(fields.get("status_message")) or "an error"
    kind = str(fields.get("type")).lower()
    given, returned = decoded(fields.get("input")), decoded(fields.get("output"))
    metadata = parsed(fields.get("metadata"))
    sent = parsed(metadata.get("attributes")) if isinstance(metadata, dict) else None
    attributes = flattened(sent) if isinstance(sent, dict) else {}  # of the span that it was made from
    conventions.read(Exported(span, as_text(fields.get("name")), attributes), rating)
    span.kind = "aside" if kind == "event" else KINDS.get(kind, span.kind)
    span.model = as_text(first(fields, "model", "provided_model_name")) or span.model
    if span.kind == "tool":
        name = first(attributes, *conventions.TOOL) or fields.get("name")
        if given is not None or returned is not None or not span.asked:
            conventions.use_tool(span, name, attributes.get("gen_ai.tool.call.id"), given, returned)
    else:
        span.asked, span.said = request(given) or span.asked, reply(returned) or span.said
    yield span
    yield from (_score({"observation_id": span.id} | one, trace) for one in _objects(fields, "scores"))


def _score(fields: Fields, trace: str) -> Span:
    span = Span(id_of(fields.get("trace_id")) or trace, id_of(fields.get("observation_id")), kind="event")
    kind, value, label = fields.get("data_type"), fields.get("value"), fields.get("string_value")
    if kind == "CORRECTION":
        span.expected = as_text(first(fields, "long_string_value", "string_value", "value"))
        return span
    if kind == "CATEGORICAL" and label:  # its number only says which of the categories it is
        value = None
    span.scores.append(Score.of(fields.get("name"), value, label, fields.get("comment")))
    return span
