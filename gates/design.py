"""Which sealed cases a trial uses, in what order, and at what level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autoctx.core.case import Case, by_unit
from autoctx.core.hashing import digest
from autoctx.gates import budget, power
from autoctx.gates.promotion import MOST_PAIRS
from autoctx.gates.split import SEALED_SHARE


@dataclass(frozen=True)
class Design:
    units: list[list[Case]]
    """One pair each."""
    level: float
    earlier: list[int]
    """Trials that used some of these cases."""

    @property
    def cases(self) -> list[Case]:
        return [case for unit in self.units for case in unit]

    @property
    def rollouts_per_pair(self) -> float:
        return 2 * len(self.cases) / len(self.units) if self.units else 2.0

    def rows_for(self, pairs: int) -> int:
        """The size of a data file like this one that would seal so many pairs."""
        return round(pairs * self.rollouts_per_pair / 2 / SEALED_SHARE)


def design(
    sealed: Sequence[Case],
    seed: int,
    looks: Mapping[str, Sequence[int]],
    promoted: Mapping[int, bool],
    campaign: Sequence[int],
    share: float = budget.BUDGET,
) -> Design:
    """All sealed cases at their lifetime level, or only the unused ones, whichever can confirm more.

    `looks` gives the earlier trials of each case's mark, `promoted` how every trial ended, and
    `campaign` this campaign's own trials. Nothing here depends on a score.
    """
    units = [cases for _, cases in sorted(by_unit(sealed).items(), key=lambda item: digest(seed, item[0]))]
    unused = [unit for unit in units if not any(case.mark in looks for case in unit)]

    def over(chosen: list[list[Case]]) -> Design:
        chosen = chosen[:MOST_PAIRS]
        earlier = sorted({trial for unit in chosen for case in unit for trial in looks.get(case.mark, ())})
        level = budget.trial_level((promoted[t] for t in campaign), (promoted[t] for t in earlier), share)
        return Design(chosen, level, earlier)

    return min(over(units), over(unused), key=lambda d: power.smallest_gain(len(d.units), d.level) or 2)
