"""The served bundle beside the draft: the scorer's named scores, and what an answer costs.

Only learn cases that both have played count. A sealed case could show through even in a score's name.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from autoctx.core.case import Attempt, Cost, Outcome, mean_cost
from autoctx.core.codec import decode, encode
from autoctx.core.examples import redact
from autoctx.core.text import brief
from autoctx.store import runs
from autoctx.store.database import Database
from autoctx_runtime.text import count

LEAST_CHANGE = 0.05
"""Of an answer's cost. Less may be only how long its replies happened to be."""
LISTED = 12


@dataclass(frozen=True)
class NamedScore:
    name: str
    served: float
    draft: float
    cases: int
    """On which the scorer gave it to both."""


@dataclass(frozen=True)
class CostChange:
    """What one answer takes on average."""

    served: Cost
    draft: Cost
    cases: int

    def describe(self) -> str:
        before, after, parts = self.served, self.draft, []
        if before.usd is not None or after.usd is not None:
            parts.append(f"{dollars(before.usd)} -> {dollars(after.usd)}")
        if before.input_tokens or after.input_tokens or before.output_tokens or after.output_tokens:
            parts.append(f"{before.input_tokens:,} -> {after.input_tokens:,} tokens in")
            parts.append(f"{before.output_tokens:,} -> {after.output_tokens:,} out")
        return ", ".join(parts)


def dollars(usd: float | None) -> str:
    if not usd:
        return "price unknown" if usd is None else "$0"
    return f"${usd:.{max(2, 1 - math.floor(math.log10(usd)))}f}"


def lines(scores: Sequence[NamedScore], cost: CostChange | None) -> list[str]:
    """Describe both. Of many scores, those that fell most are listed, since the verdict hides them."""
    found = []
    if scores:
        shown = scores if len(scores) <= LISTED else sorted(scores, key=lambda s: s.draft - s.served)[:LISTED]
        found.append(
            "Named scores on learn cases, before -> after. "
            "The search picks rows that failed, so these overstate a gain:"
        )
        found += [f"  {s.name}: {s.served:.2f} -> {s.draft:.2f} on {count(s.cases, 'case')}" for s in shown]
        found += [f"  and {len(scores) - LISTED} more, in the run's report"] * (len(scores) > LISTED)
    return found + ([f"One answer, before -> after: {cost.describe()}."] if cost else [])


@dataclass(frozen=True)
class _Recorded:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By the case's id, and with no text."""


def _key(bundle: str) -> str:
    return f"measures of {bundle}"


def _recorded(db: Database, run_id: str, bundle: str) -> dict[str, Outcome]:
    return decode(_Recorded, runs.step(db, run_id, _key(bundle)) or "{}").outcomes


def record(db: Database, run_id: str, bundle: str, attempts: Sequence[Attempt]) -> None:
    """Keep the figures of attempts on learn cases that belong to no generation."""
    new = {
        a.case.id: Outcome(
            None, dimensions=a.outcome.dimensions, cost=None if a.outcome.error else a.outcome.cost
        )
        for a in attempts
    }
    with db.transaction():
        runs.set_step(db, run_id, _key(bundle), encode(_Recorded(_recorded(db, run_id, bundle) | new)))


def compared(
    db: Database, run_id: str, served: str, draft: str
) -> tuple[list[NamedScore], CostChange | None]:
    """Return the named scores, and the cost if it has changed.

    A generation's round may pick the failures of its parent, so those count only where nothing was recorded.
    """
    pairs = _paired(_recorded(db, run_id, served), _recorded(db, run_id, draft))
    pairs = pairs or _paired(_in_rounds(db, run_id, served), _in_rounds(db, run_id, draft))
    return _named_scores(pairs), _cost_change(pairs)


def _in_rounds(db: Database, run_id: str, bundle: str) -> dict[str, Outcome]:
    return {case: decode(Outcome, figures) for case, figures in runs.figures(db, run_id, bundle)}


def _paired(before: dict[str, Outcome], after: dict[str, Outcome]) -> list[tuple[Outcome, Outcome]]:
    return [(outcome, after[case]) for case, outcome in before.items() if case in after]


def scores_by_name(outcome: Outcome) -> dict[str, float]:
    """Return an outcome's named scores, with one for a field of a list's items, as in `lines[].price`."""
    merged: dict[str, list[float]] = {}
    for name, score in outcome.dimensions.items():
        merged.setdefault(re.sub(r"\[\d+\]", "[]", name), []).append(score)
    return {name: fmean(scores) for name, scores in merged.items()}


def _named_scores(pairs: Sequence[tuple[Outcome, Outcome]]) -> list[NamedScore]:
    given: dict[str, list[tuple[float, float]]] = {}
    for before, after in (map(scores_by_name, pair) for pair in pairs):
        for name in filter(after.__contains__, before):
            given.setdefault(name, []).append((before[name], after[name]))
    return [
        NamedScore(redact(brief(name)), fmean(a for a, _ in both), fmean(b for _, b in both), len(both))
        for name, both in given.items()
    ]


def _cost_change(pairs: Sequence[tuple[Outcome, Outcome]]) -> CostChange | None:
    measured = [(before, after) for before, after in pairs if before.cost and after.cost]
    before, after = mean_cost(one for one, _ in measured), mean_cost(other for _, other in measured)
    if not (before and after):
        return None
    amounts: list[list[float]] = [[c.input_tokens + c.output_tokens for c in (before, after)]]
    amounts += [] if before.usd is None or after.usd is None else [[before.usd, after.usd]]
    changed = any(not math.isclose(old, new, rel_tol=LEAST_CHANGE) for old, new in amounts)
    return CostChange(before, after, len(measured)) if changed else None
