"""What is remembered beside the bundles: records of real work, and what was made of them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from autoctx.core.case import ModelCall
from autoctx_runtime.bundle import Component, Scope
from autoctx_runtime.text import mark_of

SUCCESS = 0.5
Finding = Literal["helpful", "harmful", "worthless", "unclear", "unused"]


@dataclass(frozen=True)
class Record:
    id: str
    input: str
    output: str
    score: float | None
    """None while it is unrated, which is neither a success nor a failure."""
    finished_at: str
    seconds: float | None = None
    expected: str | None = None
    feedback: str = ""
    scope: Scope = "task"
    subtask: str = ""
    regression: bool = False
    """Reflection found that this failure recurs."""
    withdrawn: bool = False
    rated_by: str = ""
    """The name of the trace's score that rates it, or the judge that did."""
    scores: str = ""
    """All the scores of its trace, in words."""

    @property
    def failed(self) -> bool:
        return self.score is not None and self.score < SUCCESS

    @property
    def succeeded(self) -> bool:
        return self.score is not None and self.score >= SUCCESS

    @property
    def state(self) -> str:
        return (
            "withdrawn" if self.withdrawn else "unrated" if self.score is None else f"scored {self.score:g}"
        )

    @property
    def right_answer(self) -> str | None:
        """The right answer, as far as this record tells."""
        return self.expected or (self.output if self.succeeded else None)

    @cached_property
    def mark(self) -> str:
        return mark_of(self.input)


@dataclass(frozen=True)
class Calls:
    """Those of a record's trace. They are far larger than the record, and so are read only when asked for."""

    calls: list[ModelCall]
    steps: list[str] = field(default_factory=list)
    """The spans whose scores do not rate the answer. A later file of scores has only their ids."""
    rated_spans: list[str] = field(default_factory=list)
    """The spans whose scores were taken for the answer's."""


@dataclass(frozen=True)
class Note:
    """An entry that did not come from a run: a person's, or a reflection's."""

    entry: Component
    source: Literal["person", "reflection"]
    created_at: str
    accepted: bool = True
    check: str = ""
    """The validator's reason."""
    worked: str = ""
    failed: str = ""
    missing: str = ""
    evidence: tuple[str, ...] = ()
    """Ids of records."""
    withdrawn: Literal["", "itself", "its evidence"] = ""
    """What a person took back."""

    @property
    def stands(self) -> bool:
        return self.accepted and not self.withdrawn


@dataclass(frozen=True)
class Ablation:
    id: str
    """A component's, or `examples` or `precedents` for all of those together."""
    label: str
    finding: Finding
    effect: float
    """The score with it, less the score without."""
    low: float
    high: float
    pairs: int
    tokens: int


@dataclass(frozen=True)
class Retirement:
    id: str
    text: str
    reason: str
    successor: str = ""
