"""A case, the outcome of attempting it, and the model calls that the attempt made."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

from autoctx.core.text import cut
from autoctx_runtime.text import digest, mark_of, normalise

TOOL_CALL, TOOL_RESULT, REPLY = "tool call", "tool result", "reply"


@dataclass(frozen=True)
class Turn:
    role: str
    """That of a message, or one of the three above."""
    text: str
    tool: str = ""
    id: str = ""
    """Joins a tool's result to its call."""

    def describe(self) -> str:
        text = f"{self.tool}({self.text})" if self.role == TOOL_CALL else self.text.strip()
        named = f"{self.tool}: " if self.role == TOOL_RESULT and self.tool else ""
        return f"  {self.role}: {named}" + text.replace("\n", "\n    ")


@dataclass(frozen=True)
class ModelCall:
    model: str
    prompts: tuple[str, ...] = ()
    """The names of the prompts that its request held."""
    turns: tuple[Turn, ...] = ()
    """What was new in its request, and then its reply."""
    error: str = ""

    @property
    def reply(self) -> str:
        return "\n".join(turn.text for turn in self.turns if turn.role == REPLY)

    def lines(self, number: int) -> Iterator[str]:
        held = f", with the prompt{'s' * (len(self.prompts) > 1)} {', '.join(self.prompts)}"
        yield f"Call {number} to {self.model}{held if self.prompts else ''}"
        yield from (turn.describe() for turn in self.turns)
        if self.error:
            yield Turn("error", self.error).describe()


def trace_text(calls: Sequence[ModelCall], own: str = "") -> str:
    """Write the calls, and after them the agent's own trace."""
    lines = [line for number, call in enumerate(calls, 1) for line in call.lines(number)]
    return "\n".join([*lines, *filter(None, [own])])


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any
    """Parsed, where the model wrote valid JSON."""
    result: str | None
    """None unless the agent gave one back to its model."""


def tool_calls(calls: Sequence[ModelCall]) -> list[ToolCall]:
    found: list[ToolCall] = []
    for turn in (turn for call in calls for turn in call.turns if turn.role == TOOL_CALL):
        arguments: Any = turn.text
        with suppress(ValueError, RecursionError):
            arguments = json.loads(turn.text)
        found.append(ToolCall(turn.tool, arguments, None))
    waiting: dict[str, int] = {}
    number = 0
    for turn in (turn for call in calls for turn in call.turns):
        if turn.role == TOOL_CALL:
            waiting[turn.id], number = number, number + 1
        elif turn.role == TOOL_RESULT and (at := waiting.pop(turn.id, None)) is not None:
            found[at] = ToolCall(found[at].name, found[at].arguments, turn.text)
    return found


class Trace(str):
    """What a scorer's parameter `trace` gets: the text, with the calls behind it."""

    calls: list[ModelCall]
    tool_calls: list[ToolCall]

    @classmethod
    def of(cls, text: str, calls: Sequence[Mapping[str, Any]]) -> Self:
        """Build a trace from calls in the form of JSON."""
        trace = cls(text)
        trace.calls = [
            ModelCall(c["model"], tuple(c["prompts"]), tuple(Turn(**t) for t in c["turns"]), c["error"])
            for c in calls
        ]
        trace.tool_calls = tool_calls(trace.calls)
        return trace

    def called(self, tool: str) -> bool:
        return any(call.name == tool for call in self.tool_calls)


KEPT_TOKENS = 4000
"""Of an output, its feedback or its trace in a run's records. The ledger holds them whole."""
NEAR = "near:"
"""Starts the group of near-identical rows. The mark of the one that stands for them follows."""


@dataclass(frozen=True)
class Case:
    input: str
    expected: str | None = None
    group: str | None = None
    must_pass: bool = False
    regression: bool = False
    """A failure that recurred in real work. Nobody has checked its answer, so no role learns from it."""
    trial: int | None = None
    """Set while a trial plays the case, so that a user's agent answers both of its sides afresh."""

    @property
    def guards(self) -> bool:
        return self.must_pass or self.regression

    @property
    def has_twins(self) -> bool:
        """Whether its group is that of near-identical rows, and not the user's."""
        return bool(self.group and self.group.startswith(NEAR) and len(self.group) == len(NEAR) + 32)

    @cached_property
    def id(self) -> str:
        return digest(self.input)

    @cached_property
    def mark(self) -> str:
        """A hash of the input that ignores letter case and spacing, which `id` does not."""
        return mark_of(self.input)

    @cached_property
    def unit(self) -> str:
        """The key of the cases that stay on one side of the split and make one pair in a trial."""
        if self.group and self.has_twins:
            return self.group.removeprefix(NEAR)
        return digest("group", normalise(self.group)) if self.group else self.mark


def by_unit(cases: Iterable[Case]) -> dict[str, list[Case]]:
    units: dict[str, list[Case]] = {}
    for case in cases:
        units.setdefault(case.unit, []).append(case)
    return units


@dataclass(frozen=True)
class Cost:
    """What one answer takes when nothing is remembered, which is what it would take in production."""

    usd: float | None = None
    """None where the price is unknown."""
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = field(default=0.0, compare=False)
    model_seconds: float = field(default=0.0, compare=False)
    """The sum over its model calls, without the agent's own start and work."""
    models: tuple[str, ...] = field(default=(), compare=False)
    """Those that it called."""

    def plus(self, other: "Cost") -> "Cost":
        usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        used = self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        times = self.seconds + other.seconds, self.model_seconds + other.model_seconds
        return Cost(usd, *used, *times, tuple(sorted({*self.models, *other.models})))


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
    refused: bool = False
    """A content filter or the model declined the text, so the attempt is unscored."""
    cost: Cost | None = None
    """Of the agent's answer, without its scoring. None where nothing was measured."""
    reached: tuple[str, ...] | None = field(default=None, compare=False)
    """The parts of the bundle that a user's agent used, as `core/reach.py` names them. None for any other."""

    @property
    def passed(self) -> bool:
        return self.score is not None and self.score > 1 - 1e-9

    def fell_short(self, wins_above: float | None = None) -> bool:
        """Return whether it is a failure. An unscored attempt is none, and neither is a win by any margin."""
        return self.score is not None and not self.passed and (wins_above is None or self.score <= wins_above)


@dataclass(frozen=True)
class Attempt:
    case: Case
    outcome: Outcome

    def abridged(self) -> "Attempt":
        return Attempt(self.case, replace(self.outcome, trace=cut(self.outcome.trace, KEPT_TOKENS)))


def mean_cost(outcomes: Iterable[Outcome]) -> Cost | None:
    costs = [outcome.cost for outcome in outcomes if outcome.cost]
    if not costs:
        return None
    total, number = reduce(Cost.plus, costs), len(costs)
    used = round(total.input_tokens / number), round(total.output_tokens / number)
    times = total.seconds / number, total.model_seconds / number
    return Cost(total.usd and total.usd / number, *used, *times, total.models)


def mean_score(outcomes: Iterable[Outcome]) -> float | None:
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return sum(scores) / len(scores) if scores else None
