"""The draft gates: cheap rules that keep or roll back a child after one round. They serve nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Literal

from autoctx.core.options import DraftGate
from autoctx.gates.stats import sign_test
from autoctx_runtime.text import count

PLATEAU_ROUNDS = 3
LONGEST_ROUNDS = 3
"""A close round may grow to this many times its usual size."""
BEHIND, CLEAR = -1.0, 2.0
SURE = 1.5
"""Standard errors."""
LUCK = 0.1
Burden = Literal["no harm", "gain", "convince"]


def block(size: int) -> int:
    return -(-size // 2)


def in_doubt(differences: Sequence[float], size: int, *, early_win: bool = False) -> bool:
    """Return whether a round goes on.

    A child that is behind at half time is out, and a narrow lead is played on.
    """
    lead = sum(differences) / (math.sqrt(sum(d * d for d in differences)) or 1)
    if len(differences) < size:
        return lead >= BEHIND and not (early_win and lead > CLEAR)
    return 0 < lead < CLEAR


@dataclass(frozen=True)
class Replay:
    """A child's leads on failures that it was written to mend, and on other cases.

    Those failures were picked for failing, so any change would mend some by luck, and spoil some of the other
    cases. Weighting each group by its share of the parent's attempts cancels that out.
    """

    mended: Sequence[float]
    others: Sequence[float]
    failures: int
    attempts: int
    """How many of each there were to pick from."""

    @property
    def _share(self) -> float:
        return self.failures / max(self.attempts, self.failures + len(self.others))

    @property
    def weighted(self) -> list[float]:
        """The leads, scaled so that their mean is the gain."""
        total = len(self.mended) + len(self.others)
        groups = (self.mended, self._share), (self.others, 1 - self._share)
        return [lead * share * total / len(leads) for leads, share in groups for lead in leads]

    @property
    def in_doubt(self) -> bool:
        """Whether more cases are needed. They are not while it has harmed none."""
        if min(self.others, default=0) >= 0:
            return False
        error = (1 - self._share) * pstdev(self.others) / math.sqrt(len(self.others))
        return abs(fmean(self.weighted)) < SURE * error

    def describe(self) -> str:
        mends = sum(lead > 0 for lead in self.mended)
        first = f"it does better on {mends or 'none'} of {count(len(self.mended), 'replayed failure')}"
        worse = sum(lead < 0 for lead in self.others)
        return first + (
            f", and worse on {worse or 'none'} of {len(self.others)} others" if self.others else ""
        )


def convincing(differences: Sequence[float]) -> bool:
    """Return whether the lead passes a sign test, which takes at least four clean wins."""
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    return sign_test(wins, losses) <= LUCK and sum(differences) > 0


def threshold(gate: DraftGate, min_delta: float, stalled: int) -> float:
    """Return the gain that a child needs. `stalled` counts the generations since a child was last kept."""
    if gate == "rapid":
        return 0.0
    if gate == "trend":
        return min_delta * 0.5 ** (stalled // PLATEAU_ROUNDS)
    return min_delta


def decide(needed: float, gain: float, must_pass_change: int, favoured: bool = False) -> tuple[bool, str]:
    """Return whether to keep the child, and why.

    `must_pass_change` is negative when the child broke a must-pass case, else the number that it mended. A
    `favoured` child, such as a person's edit, only has to do no harm.
    """
    if must_pass_change < 0:
        return False, "it breaks a must-pass case"
    if gain >= 0 and must_pass_change > 0:
        return True, "it mends a must-pass case"
    if (gain > 1e-9 and gain >= needed - 1e-9) or (favoured and gain >= 0):
        return True, f"{gain:+.3f} against its parent"
    short = f", {'just ' * (round(gain, 3) >= needed)}short of {needed:g}" if gain > 1e-9 else ""
    return False, f"{gain:+.3f} against its parent{short}"


def decide_round(
    needed: float, differences: Sequence[float], must_pass_change: int, regression_change: int, burden: Burden
) -> tuple[bool, str]:
    """Decide on a child from its paired differences, and give the reason.

    `regression_change` is how many regression cases the child mends, less those that it breaks. Their answers
    are unchecked, so a false one must not block a child whose gain is convincing.
    """
    gain = sum(differences) / max(len(differences), 1)
    kept, reason = decide(needed, gain, must_pass_change, favoured=burden == "no harm")
    if not (kept or differences or must_pass_change):
        return False, "no learn case is shown anything new"
    if kept and regression_change < 0 and not convincing(differences):
        return False, "it breaks more regression cases than it mends"
    if kept and burden == "convince" and not convincing(differences):
        return False, f"{gain:+.3f} against its parent, which could be luck"
    return kept, reason
