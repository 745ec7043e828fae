"""A case, and the outcome of attempting it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from autoctx.core.hashing import digest, normalise
from autoctx.core.text import cut

KEPT_TOKENS = 4000
"""Of an output, its feedback or its trace in a run's records. The ledger holds them whole."""


def mark_of(text: str) -> str:
    """Names an input whatever its letter case and spacing."""
    return digest(normalise(text))


@dataclass(frozen=True)
class Case:
    input: str
    expected: str | None = None
    group: str | None = None
    must_pass: bool = False
    regression: bool = False
    """A failure that recurred in real work. Nobody has checked its answer, so no role learns from it."""

    @property
    def guards(self) -> bool:
        return self.must_pass or self.regression

    @cached_property
    def id(self) -> str:
        return digest(self.input)

    @cached_property
    def mark(self) -> str:
        return mark_of(self.input)

    @cached_property
    def unit(self) -> str:
        """Cases of one unit stay on one side of the split and make one pair in a trial."""
        return digest("group", normalise(self.group)) if self.group else self.mark


def by_unit(cases: Iterable[Case]) -> dict[str, list[Case]]:
    units: dict[str, list[Case]] = {}
    for case in cases:
        units.setdefault(case.unit, []).append(case)
    return units


@dataclass(frozen=True)
class Outcome:
    score: float | None
    """In [0, 1]; None when the scorer or the provider failed."""
    output: str = ""
    feedback: str = ""
    dimensions: dict[str, float] = field(default_factory=dict)
    trace: str = ""
    error: bool = False
    """The attempt itself broke; `feedback` says how."""

    @property
    def passed(self) -> bool:
        return self.score is not None and self.score > 1 - 1e-9


@dataclass(frozen=True)
class Attempt:
    case: Case
    outcome: Outcome

    def abridged(self) -> "Attempt":
        return Attempt(self.case, replace(self.outcome, trace=cut(self.outcome.trace, KEPT_TOKENS)))


def mean_score(outcomes: Iterable[Outcome]) -> float | None:
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return sum(scores) / len(scores) if scores else None
