"""Training records, and what a student is taught from them: one answer for each input, in one form."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from autoctx.core.case import Case
from autoctx.core.limits import read_json
from autoctx.core.strategy import StrategySpace
from autoctx_runtime.context import JsonSchema, object_schema

DATA, MODEL = "data", "model"
"""Who gave a record its answer."""


@dataclass(frozen=True)
class Record:
    run_id: str
    scenario: str
    generation_index: int
    strategy: str
    """A game's strategy as JSON, or else the answer to `context["input"]`."""
    score: float | None
    gate_decision: str
    context: dict[str, Any] = field(default_factory=dict)

    @property
    def matches(self) -> list[tuple[str, float]]:
        """A game's cases and scores. autocontext's records do not name the case."""
        listed = [(match["input"], match["score"]) for match in self.context.get("matches", ())]
        return listed or ([] if self.score is None else [("", self.score)])


def _parsed(row: Mapping[str, str], name: str, kind: type) -> Any:
    try:
        value = read_json(row[name]) if row.get(name, "").strip() else kind()
    except ValueError:
        value = None
    if not isinstance(value, kind):
        raise ValueError(f"its {name} is not a JSON {'object' if kind is dict else 'list'}")
    return value


def _is_score(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def _from_chat(row: Mapping[str, str]) -> Record:
    match _parsed(row, "messages", list):
        case [*_, {"role": "user", "content": str(asked)}, {"role": "assistant", "content": str(answer)}]:
            context = {"input": asked, "labelled_by": row.get("labelled_by", "")}
            return Record(row.get("run_id", ""), row.get("scenario", ""), 0, answer, None, "", context)
    raise ValueError("its messages do not end with a user's turn and then an assistant's")


def read_record(row: Mapping[str, str]) -> Record | None:
    """Read a record from cells of text.

    None for a match whose strategy autocontext refused. Raises ValueError.
    """
    if row.get("messages"):
        return _from_chat(row)
    if row.get("passed_validation", "").lower() in ("false", "0"):
        return None
    if not row.get("strategy", "").strip():
        raise ValueError("it has no strategy")
    try:
        score = float(row["score"]) if row.get("score", "").strip() else None
    except ValueError:
        score = math.nan
    if score is not None and not _is_score(score):
        raise ValueError(f"its score is {row['score']!r}, which is not a number")
    context = _parsed(row, "context", dict)
    matches = context.get("matches", [])
    if not isinstance(matches, list) or not all(
        isinstance(m, dict) and isinstance(m.get("input"), str) and _is_score(m.get("score")) for m in matches
    ):
        raise ValueError("each of its matches needs an input and a score")
    if not all(isinstance(context.get(name) or "", str) for name in ("input", "group")):
        raise ValueError("its input and its group must be text")
    place = row.get("run_id", ""), row.get("scenario", ""), 0
    return Record(*place, row["strategy"], score, row.get("gate_decision", ""), context)


PRIOR_MATCHES = 10
TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", type(None): "null"}


def best_records(records: Sequence[Record]) -> list[Record]:
    """Keep one record for each input. A user's own answer beats a model's, and then the higher score wins."""
    ranked = sorted(records, key=lambda r: (r.context.get("labelled_by") == MODEL, -(r.score or 0)))
    best: dict[str, Record] = {}
    for record in (record for record in ranked if record.context.get("input")):
        best.setdefault(Case(record.context["input"]).mark, record)
    return list(best.values())


def example_of(record: Record) -> Case:
    return Case(record.context["input"], record.strategy.strip(), record.context.get("group"))


def spelled(space: StrategySpace, strategy: str) -> str:
    """Write a strategy in the one form that `strategy_schema` allows. Raises ValueError."""
    if not isinstance(values := read_json(strategy), dict):
        raise ValueError("it is not a JSON object")
    return json.dumps(
        {name: int(value * 1000 + 1e-6) / 1000 for name, value in space.complete(values).items()}
    )


def best_replies(
    records: Sequence[Record], inputs: Sequence[str], situation: Callable[[Case], str]
) -> list[Case]:
    """Return each input with the best strategy for its situation.

    A few matches prove little, so a strategy's score there starts from how it does overall. One that has
    hardly been tried there is taken only if all are like that.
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
    """Return what all of these JSON values have in common."""
    if all(isinstance(value, dict) and [*value] == [*values[0]] for value in values):
        return object_schema({key: schema_of([value[key] for value in values]) for key in values[0]})
    return {"type": sorted({TYPES.get(type(value), "object") for value in values})}


def as_json(examples: Sequence[Case]) -> tuple[list[Case], JsonSchema | None]:
    """Where every answer is a JSON object, return a schema and the examples, spaced as decoding does."""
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
