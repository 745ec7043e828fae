"""What is remembered beside the bundles: records of real work, and what was made of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from autoctx.core.bundle import Component, Scope
from autoctx.core.case import mark_of

SUCCESS = 0.5
Finding = Literal["helpful", "harmful", "worthless", "unclear", "unused"]


@dataclass(frozen=True)
class Record:
    id: str
    input: str
    output: str
    score: float
    finished_at: str
    seconds: float | None = None
    expected: str | None = None
    feedback: str = ""
    scope: Scope = "task"
    subtask: str = ""
    regression: bool = False
    """Reflection found that this failure recurs."""
    withdrawn: bool = False

    @property
    def failed(self) -> bool:
        return self.score < SUCCESS

    @property
    def right_answer(self) -> str | None:
        """As far as this record tells."""
        return self.expected or (None if self.failed else self.output)

    @cached_property
    def mark(self) -> str:
        return mark_of(self.input)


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
