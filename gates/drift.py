"""Whether a served student still behaves as it did when its route was set."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from autoctx.core.hashing import normalise
from autoctx.core.student import Routing
from autoctx.gates import intervals

WINDOW = 200
FEWEST = 20
SLACK = 0.05
"""The samples are looked at again and again, so a fall has to pass this as well as its interval."""


def agreement(student: str, teacher: str, closed: bool) -> float:
    ours, theirs = normalise(student), normalise(teacher)
    return float(ours == theirs) if closed else SequenceMatcher(None, ours.split(), theirs.split()).ratio()


def _fell(before: float, cases: float, now: Sequence[float]) -> bool:
    """Only the earlier mean is known, so it is read as passes and failures, which vary most."""
    earlier = [1.0] * round(before * cases) + [0.0] * round((1 - before) * cases)
    return bool(earlier) and len(now) >= FEWEST and intervals.unpaired(earlier, now).high < -SLACK


def drift(routing: Routing, samples: Sequence[float | None]) -> str | None:
    """A sample is the agreement of a local answer with the teacher's, or None where the teacher answered."""
    recent = samples[-WINDOW:]
    checks = [sample for sample in recent if sample is not None]
    if _fell(routing.agreement, routing.cases * routing.share, checks):
        return (
            f"it agrees with its teacher {sum(checks) / len(checks):.0%} of the time in the last "
            f"{len(checks)} checks, down from {routing.agreement:.0%}"
        )
    if _fell(routing.share, routing.cases, [sample is not None for sample in recent]):
        share = len(checks) / len(recent)
        return f"it answers {share:.0%} of the last {len(recent)} samples, down from {routing.share:.0%}"
    return None
