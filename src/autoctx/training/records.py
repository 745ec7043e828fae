"""The training record: its fields, and how it is read from a row of a file."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autoctx.core.reading import read_json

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
    """From cells of text. None for a match whose strategy autocontext refused. Raises ValueError."""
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
