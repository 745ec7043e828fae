"""What a student is taught from records: one answer for each input, and the form that answers take."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from autoctx.core.case import Case
from autoctx.core.reading import read_json
from autoctx.core.route import JsonSchema, object_schema
from autoctx.core.strategy import StrategySpace
from autoctx.training.records import MODEL, Record

PRIOR_MATCHES = 10
TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", type(None): "null"}


def best_records(records: Sequence[Record]) -> list[Record]:
    """One for each input. A user's own answer beats a model's, and then the higher score wins."""
    ranked = sorted(records, key=lambda r: (r.context.get("labelled_by") == MODEL, -(r.score or 0)))
    best: dict[str, Record] = {}
    for record in (record for record in ranked if record.context.get("input")):
        best.setdefault(Case(record.context["input"]).mark, record)
    return list(best.values())


def example_of(record: Record) -> Case:
    return Case(record.context["input"], record.strategy.strip(), record.context.get("group"))


def spelled(space: StrategySpace, strategy: str) -> str:
    """In the one form that `strategy_schema` allows. Raises ValueError."""
    if not isinstance(values := read_json(strategy), dict):
        raise ValueError("it is not a JSON object")
    return json.dumps(
        {name: int(value * 1000 + 1e-6) / 1000 for name, value in space.complete(values).items()}
    )


def best_replies(
    records: Sequence[Record], inputs: Sequence[str], situation: Callable[[Case], str]
) -> list[Case]:
    """Each input with the best strategy for its situation.

    A few matches prove little, so a strategy's score there starts from how it does overall. One that
    has hardly been tried there is taken only if all are like that.
    """
    played: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for record in records:
        played[record.strategy] += [(text and situation(Case(text)), score) for text, score in record.matches]
    every = [match for matches in played.values() for match in matches]
    usual = {where: fmean(s for w, s in every if w == where) for where in dict(every)}

    def lead(strategy: str, where: str) -> tuple[bool, float]:
        leads = [(w, score - usual[w]) for w, score in played[strategy]]
        overall = sum(value for _, value in leads) / (len(leads) + PRIOR_MATCHES)
        there = [value for w, value in leads if w == where]
        tried = len(there) >= PRIOR_MATCHES
        return tried, (sum(there) + PRIOR_MATCHES * overall) / (len(there) + PRIOR_MATCHES)

    asked = {text: situation(Case(text)) for text in inputs}
    best = {where: max(played, key=lambda s: lead(s, where)) for where in set(asked.values())}
    return [Case(text, best[where]) for text, where in asked.items()]


def strategy_schema(space: StrategySpace) -> JsonSchema:
    return object_schema({p.name: {"type": "number", "minimum": 0, "maximum": 1} for p in space.parameters})


def schema_of(values: Sequence[Any]) -> JsonSchema:
    """What all of these JSON values have in common."""
    if all(isinstance(value, dict) and [*value] == [*values[0]] for value in values):
        return object_schema({key: schema_of([value[key] for value in values]) for key in values[0]})
    return {"type": sorted({TYPES.get(type(value), "object") for value in values})}


def as_json(examples: Sequence[Case]) -> tuple[list[Case], JsonSchema | None]:
    """Where every answer is a JSON object: the examples, spaced as decoding spaces them, and a schema."""
    try:
        values = [read_json(example.expected or "") for example in examples]
    except ValueError:
        return list(examples), None
    if not all(isinstance(value, dict) for value in values):
        return list(examples), None
    both = zip(examples, values, strict=True)
    return [Case(e.input, json.dumps(value, ensure_ascii=False), e.group) for e, value in both], schema_of(
        values
    )
