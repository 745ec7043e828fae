"""The false-promotion budget, and the design of a trial within it.

This splits cases into learn and sealed, and picks a trial's cases and level.

A candidate can depend on sealed cases only through which earlier trials promoted. Those histories form a
tree, and the shares below add up to at most the budget over any set of first mistakes in it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from autoctx.core.case import Case, by_unit
from autoctx.gates.power import Differences, for_gain, pairs_needed, smallest_gain
from autoctx.gates.promotion import MOST_PAIRS
from autoctx_runtime.text import digest

BUDGET = 0.05
SECOND_LOOK = 3
"""A refusal divides the level of the next trial on the same cases by this, or by less."""


def next_level(promoted: Iterable[bool], budget: float = BUDGET) -> float:
    """Return the level of an account's next trial, given whether each earlier one promoted."""
    current, j = budget, 1
    for won in promoted:
        current, j = (current / (j * (j + 1)), 1) if won else (current, j + 1)
    return current / (j * (j + 1))


def trial_level(own: Iterable[bool], sealed_set: Iterable[bool], share: float = BUDGET) -> float:
    """Return the lower of the levels that the run's `own` trials and the sealed set's leave.

    `share` is the run's part of the budget, which a night divides among its scenarios.
    """
    return min(next_level(own, share), next_level(sealed_set))


SEALED_SHARE = 0.4
ENOUGH_PAIRS = 50
"""About what confirms a gain of a quarter. Small data seals up to half of its units to come near that."""
OF_NEW_ROWS = 0.75
"""The most that is sealed of the rows added for a draft that waits to be confirmed."""


@dataclass(frozen=True)
class Earlier:
    """What earlier splits have settled."""

    sealed: Collection[str] = ()
    """Units, of any scenario."""
    learn: Collection[str] = ()
    """Marks, of this one."""
    wanted: int = 0
    """The sealed units that would confirm the gain which this scenario's draft showed on learn cases."""


def falls_sealed(unit: str) -> bool:
    return int(unit[:8], 16) < SEALED_SHARE * 16**8


def split(
    cases: Sequence[Case], seen: Collection[str], earlier: Earlier | None = None
) -> tuple[list[Case], list[Case]]:
    """Split into learn and sealed cases, in an order that does not depend on the file's.

    The side follows from a hash of the unit. Where that seals too few, new units are added in the order of
    their hashes. Reordering, appending or relabelling rows moves no unit. One that any scenario seals stays
    sealed, unless it has a must-pass case or an input whose mark is in `seen`, which is always learn.
    """
    earlier, units = earlier or Earlier(), {case.unit for case in cases}
    free = units - {case.unit for case in cases if case.must_pass or case.mark in seen}
    chosen = {unit for unit in free if falls_sealed(unit) or unit in earlier.sealed}
    new = {unit for unit in free if unit not in earlier.sealed}
    new -= {case.unit for case in cases if case.mark in earlier.learn}
    short = max(min(len(units) // 2, ENOUGH_PAIRS), earlier.wanted) - len(chosen)
    room = math.ceil(OF_NEW_ROWS * len(new)) - len(new & chosen)
    chosen.update(sorted(new - chosen)[: max(0, min(short, room))])
    ordered = sorted(cases, key=lambda case: case.id)
    return [c for c in ordered if c.unit not in chosen], [c for c in ordered if c.unit in chosen]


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
        """Return the size of a data file like this one that would seal so many pairs."""
        return round(pairs * self.rollouts_per_pair / 2 / (0.5 if pairs <= ENOUGH_PAIRS else SEALED_SHARE))

    def more_pairs(self, expected: Differences, opens: bool) -> int | None:
        """Return how many new pairs would probably confirm it: beside the present ones, or by themselves.

        If this trial `opens`, they are for a second one, should it refuse. None means that no trial is that
        large.
        """
        beside = (self.level / SECOND_LOOK if opens else self.level), len(self.units)
        ways = ((pairs_needed(expected, level), have) for level, have in (beside, (next_level([]), 0)))
        return min((max(n - have, 0) for n, have in ways if n and n <= MOST_PAIRS), default=None)

    def rows_to_add(self, pairs: int) -> int:
        """Return the new rows that would seal so many more pairs, for a draft that waits for them."""
        return math.ceil(pairs * self.rollouts_per_pair / 2 / OF_NEW_ROWS)


def design(
    sealed: Sequence[Case],
    seed: int,
    looks: Mapping[str, Sequence[int]],
    promoted: Mapping[int, bool],
    own: Sequence[int],
    share: float = BUDGET,
) -> Design:
    """Choose all sealed cases at their lifetime level, or only the unused ones, whichever can confirm more.

    `looks` gives the earlier trials of each case's mark, `promoted` how every trial ended, and `own` this
    run's trials. Nothing here depends on a score.
    """
    units = [cases for _, cases in sorted(by_unit(sealed).items(), key=lambda item: digest(seed, item[0]))]
    unused = [unit for unit in units if not any(case.mark in looks for case in unit)]

    def over(chosen: list[list[Case]]) -> Design:
        chosen = chosen[:MOST_PAIRS]
        earlier = sorted({trial for unit in chosen for case in unit for trial in looks.get(case.mark, ())})
        level = trial_level((promoted[t] for t in own), (promoted[t] for t in earlier), share)
        return Design(chosen, level, earlier)

    return min(over(units), over(unused), key=lambda d: smallest_gain(len(d.units), d.level) or 2)


ENOUGH_TO_LEARN = 100
"""Units. A learn side of this size takes none from the trial."""
TRUSTED = 2 / 3
"""The part of a gain on learn cases that the trial is sized for, since the draft was fitted to them."""
FEWEST_MOVED = 3


def surplus(trial: Design, gain: float, most: int, claimed: Collection[str]) -> list[list[Case]]:
    """Return up to `most` units that a trial does not need for a `gain` seen on learn cases.

    It keeps any that an earlier trial has used, or that another scenario has `claimed` for its own.
    """
    needed = pairs_needed(for_gain(TRUSTED * min(gain, 1.0)), trial.level) if gain > 0 else None
    if needed is None or trial.earlier:
        return []
    units = [unit for unit in trial.units[needed:] if unit[0].unit not in claimed][:most]
    return units if len(units) >= FEWEST_MOVED else []
