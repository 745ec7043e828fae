"""What `evaluate` and `compare` return, as lines and as tables.

Each case's answers are attributes and not fields, so they stay out of JSON, the MCP tools and `repr`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from decimal import Decimal
from statistics import fmean

from autoctx.core.case import Case, Cost, Outcome
from autoctx.core.model import Spend
from autoctx.core.text import brief, table_lines
from autoctx.gates import stats
from autoctx.gates.guard import NO_WORSE, Guard, State
from autoctx.reports.measures import scores_by_name
from autoctx.reports.tables import Row, Tabular
from autoctx_runtime.text import count

Cells = list[list[str]]
WITHOUT = "without"
NO_GUARD = "No guard was asked for."
HEADLINES: dict[State, str] = {"passed": "Passed", "failed": "Failed", "undecided": "Could not check"}
NOTABLE_DROP = 0.05
"""A pass that leaves a larger drop possible says so."""
KEPT_DIMENSIONS, SHOWN_DIMENSIONS = 100, 12


@dataclass(frozen=True)
class Played:
    """Each contender's outcome on each case, in the order in which they were named."""

    cases: Sequence[Case]
    outcomes: Mapping[str, Sequence[Outcome]]
    guard: Guard | None = None

    def rows(self, name: str) -> list[Row]:
        return [
            {"input": case.input, "expected": case.expected}
            | {"output": outcome.output, "score": outcome.score, "feedback": outcome.feedback}
            | _columns(scores_by_name(outcome), outcome.cost)
            for case, outcome in zip(self.cases, self.outcomes[name], strict=True)
        ]


def _columns(dimensions: Mapping[str, float], cost: Cost | None) -> Row:
    scores: Row = {f"score.{name}": float(score) for name, score in dimensions.items()}
    if cost is None:
        return scores
    counted = cost.input_tokens or cost.output_tokens
    used = {"input_tokens": cost.input_tokens, "output_tokens": cost.output_tokens} if counted else {}
    return scores | {"usd": cost.usd, **used, "seconds": cost.seconds}


def mean_dimensions(cases: Sequence[Case], outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Average the commonest named scores, each over the answers that have it. A group counts once."""
    each = [scores_by_name(outcome) for outcome in outcomes]
    return {
        name: fmean(stats.unit_scores(cases, [Outcome(scores.get(name)) for scores in each]))
        for name, _ in Counter(name for scores in each for name in scores).most_common(KEPT_DIMENSIONS)
    }


@dataclass(frozen=True)
class Contender:
    name: str
    bundle: str
    score: float | None
    low: float | None
    high: float | None
    unscored: int
    cost: Cost | None = None
    """The mean of an answer. A remembered one counts with what it cost at first."""
    dimensions: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Measurement(Tabular):
    passed: bool | None = field(init=False)
    guard: State | None = field(init=False)
    """Both are None where no guard was asked for."""
    why: str = field(init=False)
    spend: Spend
    answers: InitVar[Played]

    def __post_init__(self, answers: Played) -> None:
        found = answers.guard
        state, why = (found.state, found.why) if found else (None, NO_GUARD)
        vars(self).update(passed=state and state == "passed", guard=state, why=why, _played=answers)

    def __bool__(self) -> bool:
        """Make `assert result` as strict as the command's exit status."""
        return self.passed is not False

    @property
    def played(self) -> Played:
        found: Played = vars(self)["_played"]
        return found

    def tables(self) -> list[Cells]:
        """Return the figures, each table with its header first."""
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """Return what a reader of the figures has to know."""
        raise NotImplementedError

    def _verdict(self) -> list[str]:
        return [f"{HEADLINES[self.guard]}: {self.why}"] if self.guard else []

    def _dimension_tables(self, contenders: Sequence[Contender], titles: Sequence[str]) -> list[Cells]:
        """Tabulate the named scores: of many, those that differ most between contenders, then the lowest."""
        names = list(dict.fromkeys(name for one in contenders for name in one.dimensions))
        having = {
            one.name: Counter(name for o in self.played.outcomes[one.name] for name in scores_by_name(o))
            for one in contenders
        }

        def interest(name: str) -> tuple[float, float]:
            scores = [one.dimensions[name] for one in contenders if name in one.dimensions]
            return min(scores) - max(scores), min(scores)

        def cell(one: Contender, name: str) -> str:
            if name not in one.dimensions:
                return "-"
            number = having[one.name][name]
            return f"{one.dimensions[name]:.3f}" + f" (on {number:,})" * (number < len(self.played.cases))

        shown = names if len(names) <= SHOWN_DIMENSIONS else sorted(names, key=interest)[:SHOWN_DIMENSIONS]
        rows = [[brief(name, 50), *(cell(one, name) for one in contenders)] for name in shown]
        if rest := len(names) - len(shown):
            rows.append([f"and {rest} more, in --json", *[""] * len(contenders)])
        return [[["NAMED SCORE", *titles], *rows]] if rows else []


@dataclass(frozen=True)
class Evaluation(Measurement):
    scenario: str
    bundle: str
    score: float | None
    low: float | None
    high: float | None
    """A 95% Wilson interval, which counts a group once and holds however the unscored cases would go."""
    cases: int
    unscored: int
    skipped: int
    """Cases that are sealed, or whose answer the bundle holds."""
    errors: list[str]
    agent: str | None = None
    model: str | None = None
    """Who answered. The second is None for a user's own agent."""
    cost: Cost | None = None
    """The mean of an answer. A remembered one counts with what it cost at first."""
    dimensions: dict[str, float] = field(default_factory=dict)
    note: str | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    """The `skipped`, by reason."""

    def table(self) -> list[Row]:
        """Return a row for each case."""
        return self.played.rows(self.bundle)

    def _by_name(self) -> list[Cells]:
        figures = self.score, self.low, self.high, self.unscored, self.cost, self.dimensions
        return self._dimension_tables([Contender(self.bundle, self.bundle, *figures)], ["MEAN"])

    def tables(self) -> list[Cells]:
        header = ["SCORE (95% INTERVAL)", "CASES", "UNSCORED"]
        row = [interval(self.score, self.low, self.high), f"{self.cases:,}", f"{self.unscored:,}"]
        costs = [[["PER ANSWER", *COSTS], ["mean", *_cost_cells(self.cost)]]] if self.cost else []
        return [[header, row], *costs, *self._by_name()]

    def remarks(self) -> list[str]:
        return [
            *_circumstances(self.agent, self.left_out),
            *filter(None, [self.note]),
            *self.errors,
        ]

    def lines(self) -> list[str]:
        score = (
            "none"
            if self.score is None
            else f"{self.score:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"
        )
        lines = [f"Score of {self.bundle[:12]}: {score} on {self.cases} cases, {self.unscored} unscored."]
        lines += [line for table in self._by_name() for line in ("", *table_lines(table), "")]
        if self.cost:
            usd, sent, written, seconds = _cost_cells(self.cost)
            used = f"{sent} tokens in and {written} out, " * (sent != UNKNOWN)
            lines.append(f"Per answer: {'price ' * (usd == UNKNOWN)}{usd}, {used}{seconds} s.")
        return [*lines, *self.remarks(), f"Cost: {self.spend.describe()}.", *self._verdict()]


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    effect: float
    low: float
    high: float
    pairs: int


@dataclass(frozen=True)
class Comparison(Measurement):
    scenario: str
    results: list[Contender]
    """The highest score first."""
    differences: list[Difference]
    """Of every two. All of these intervals hold together with a chance of 95%."""
    best: str | None
    """Set only when it is clearly ahead of each of the others."""
    cases: int
    skipped: int
    """Rows that are sealed, or whose answer a contender holds."""
    errors: list[str]
    note: str | None
    agent: str | None = None
    model: str | None = None
    """Who answered. The second is None for a user's own agent, and where the contenders' models differ."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The `skipped`, by reason."""

    def table(self) -> list[Row]:
        """Return a row for each contender."""
        return [
            {"name": one.name, "score": one.score, "low": one.low, "high": one.high, "unscored": one.unscored}
            | _columns(one.dimensions, one.cost)
            for one in self.results
        ]

    def by_case(self) -> list[Row]:
        """Return a row for each answer of each contender."""
        return [{"name": name, **row} for name in self.played.outcomes for row in self.played.rows(name)]

    def tables(self) -> list[Cells]:
        """Return the figures. A guard keeps the contenders as they were named; else the best comes first."""
        order = list(self.played.outcomes)
        shown = sorted(self.results, key=lambda one: order.index(one.name)) if self.guard else self.results
        scores = [
            [one.name, interval(one.score, one.low, one.high), str(one.unscored), *self._gap(shown[0], one)]
            for one in shown
        ]
        found = [[["", "SCORE (95% INTERVAL)", "UNSCORED", "AGAINST THE FIRST", ""], *scores]]
        if any(one.cost for one in shown):
            found.append([["PER ANSWER", *COSTS], *([one.name, *_cost_cells(one.cost)] for one in shown)])
        return found + self._dimension_tables(shown, [one.name for one in shown])

    def _lead(self, first: str, other: str) -> tuple[float, float, float]:
        """Return how far `other` is ahead of `first`, and the two ends of the interval."""
        gap = next(d for d in self.differences if {d.first, d.second} == {first, other})
        return (
            (gap.effect, gap.low, gap.high) if gap.first == other else (0 - gap.effect, -gap.high, -gap.low)
        )

    def _gap(self, first: Contender, other: Contender) -> tuple[str, str]:
        if other is first:
            return "", ""
        lead, low, high = self._lead(first.name, other.name)
        finding = "worse" if high < 0 else "too close to call"
        if guard := self.played.guard:
            finding = guard.findings[other.name]
            finding = "better" if finding == NO_WORSE and low > 0 else finding
        return interval(lead, low, high, "+"), finding

    def _unseen_drops(self, guard: Guard) -> list[str]:
        """Say how much worse each contender that passed could still be, since few cases pass almost any."""
        first = next(iter(self.played.outcomes))
        passed = [name for name, finding in guard.findings.items() if finding == NO_WORSE]
        drops = {name: -self._lead(first, name)[1] for name in passed}
        return [
            f"These cases leave it possible that {name} is up to {drop:.3f} worse. More would narrow that."
            for name, drop in drops.items()
            if drop > NOTABLE_DROP
        ]

    def remarks(self) -> list[str]:
        winner = f"{self.best} is the best" if self.best else "None is clearly the best"
        ranking = (
            f"{winner}, on {count(self.cases, 'case')}. "
            f"The differences' intervals allow for {count(len(self.differences), 'comparison')}."
        )
        lines = self._unseen_drops(self.played.guard) if self.played.guard else [ranking]
        return [*lines, *_circumstances(self.agent, self.left_out), *self.errors, *filter(None, [self.note])]

    def lines(self, *, against_none: bool = False) -> list[str]:
        lines = [line for table in self.tables() for line in (*table_lines(table), "")] + self.remarks()
        lines += [self._does_it_help()] if against_none else []
        return [*lines, f"Cost: {self.spend.describe()}.", *self._verdict()]

    def _does_it_help(self) -> str:
        file = next(result.name for result in self.results if result.name != WITHOUT)
        if self.best is None:
            return f"These tasks do not show whether {file} helps. More of them would narrow the interval."
        return f"{file} {'helps' if self.best == file else 'does harm'} on these tasks."


COSTS = ("DOLLARS", "TOKENS IN", "TOKENS OUT", "SECONDS")
UNKNOWN = "unknown"


def _cost_cells(cost: Cost | None) -> list[str]:
    if cost is None:
        return [UNKNOWN] * len(COSTS)
    usd = UNKNOWN if cost.usd is None else f"${Decimal(f'{cost.usd:.3g}'):f}"
    counted = cost.input_tokens or cost.output_tokens
    used = [f"{number:,}" if counted else UNKNOWN for number in (cost.input_tokens, cost.output_tokens)]
    return [usd, *used, f"{cost.seconds:.2f}"]


def interval(mean: float | None, low: float | None, high: float | None, sign: str = "") -> str:
    return "-" if mean is None else f"{mean:{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def _circumstances(agent: str | None, left_out: dict[str, int]) -> list[str]:
    reasons = " and ".join(f"{count(number, 'case')} {why}" for why, number in left_out.items())
    return [f"Agent: {agent}."] * bool(agent) + [f"Left out: {reasons}."] * bool(reasons)
