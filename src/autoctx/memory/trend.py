"""Whether real work is getting better: the later half of the records against the earlier."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from autoctx.core.memory import Record
from autoctx.core.text import count
from autoctx.gates import intervals

Direction = Literal["improving", "flat", "declining", "too little data"]
FEWEST, FEWEST_FOR_FLAT = 10, 20
WIDEST_FLAT = 0.4
"""A wider interval could hide a large change."""


@dataclass(frozen=True)
class Half:
    since: str
    records: int
    score: float
    median_seconds: float | None


@dataclass(frozen=True)
class Trend:
    direction: Direction
    records: int
    change: float | None = None
    low: float | None = None
    high: float | None = None
    earlier: Half | None = None
    later: Half | None = None

    def lines(self) -> list[str]:
        if not (self.earlier and self.later):
            return [
                f"{self.direction}: {count(self.records, 'record')}, and a trend takes at least {FEWEST}."
            ]
        lines = [f"{self.direction}: {self.change:+.3f} (95% interval {self.low:+.3f} to {self.high:+.3f})."]
        for half in (self.earlier, self.later):
            took = (
                "" if half.median_seconds is None else f", taking {half.median_seconds:.3g} s at the median"
            )
            lines.append(
                f"From {half.since[:10]}: {half.score:.3f} on {count(half.records, 'record')}{took}."
            )
        return lines


def _half(records: Sequence[Record]) -> Half:
    times = [record.seconds for record in records if record.seconds is not None]
    score = fmean(record.score for record in records)
    return Half(records[0].finished_at, len(records), score, median(times) if times else None)


def trend_of(records: Sequence[Record]) -> Trend:
    """Takes them oldest first."""
    total = len(records)
    if total < FEWEST:
        return Trend("too little data", total)
    earlier, later = records[: total // 2], records[total // 2 :]
    change = intervals.unpaired([r.score for r in earlier], [r.score for r in later])
    direction: Direction = "improving" if change.low > 0 else "declining" if change.high < 0 else "flat"
    if direction == "flat" and (total < FEWEST_FOR_FLAT or change.high - change.low > WIDEST_FLAT):
        direction = "too little data"
    return Trend(direction, total, change.mean, change.low, change.high, _half(earlier), _half(later))
