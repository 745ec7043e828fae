"""Reasons to doubt a gain that a judge saw."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from autoctx.core.case import Attempt
from autoctx.core.errors import CallError
from autoctx.core.text import count
from autoctx.ledger.models import Models
from autoctx.scenarios.judge.grading import Judge

LEAST_GAIN = 0.02
LONGER = 1.25
FOLLOWS = 0.8
"""The share of the changed scores in which the longer output won."""
SEEN_SHARE = 0.25
Pairs = Sequence[tuple[Attempt, Attempt]]


def doubts(pairs: Pairs, second: Judge | None, models: Models) -> Iterator[str]:
    """Each pair is one case, before and after."""
    changes = [(new.outcome.score or 0) - (old.outcome.score or 0) for old, new in pairs]
    gain = fmean(changes or [0])
    if gain < LEAST_GAIN:
        return
    lengths = [(len(old.outcome.output), len(new.outcome.output)) for old, new in pairs]
    growth = sum(new for _, new in lengths) / max(1, sum(old for old, _ in lengths))
    longer_won = [
        change * (new - old) > 0 for change, (old, new) in zip(changes, lengths, strict=True) if change
    ]
    if growth >= LONGER and fmean(longer_won) >= FOLLOWS:
        yield (
            f"The gain of {gain:+.2f} follows length: outputs grew {growth:.1f} times, and the longer won "
            f"{sum(longer_won)} of {len(longer_won)}. Read some, to see that they are better too."
        )
    if second:
        yield from _second_opinion(pairs, gain, second, models)


def _second_opinion(pairs: Pairs, gain: float, second: Judge, models: Models) -> Iterator[str]:
    def change(pair: tuple[Attempt, Attempt]) -> float | None:
        try:
            old, new = (
                second.reading(attempt.case, attempt.outcome.output, models).score for attempt in pair
            )
        except CallError:
            return None
        return new - old

    seen = [found for found in models.ledger.gather(change, pairs) if found is not None]
    model = second.panel.judge.model
    if not seen:
        yield f"The second judge, {model}, gave no grades, so nobody else has seen the gain of {gain:+.2f}."
    elif fmean(seen) < SEEN_SHARE * gain:
        yield (
            f"The second judge, {model}, does not see the gain of {gain:+.2f}: it finds {fmean(seen):+.2f} "
            f"on {count(len(seen), 'case')}."
        )
