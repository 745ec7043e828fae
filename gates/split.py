"""Which cases the roles may learn from, and which are sealed for trials."""

from collections.abc import Collection, Sequence

from autoctx.core.case import Case

SEALED_SHARE = 0.4


def falls_sealed(unit: str) -> bool:
    return int(unit[:8], 16) < SEALED_SHARE * 16**8


def split(cases: Sequence[Case], seen: Collection[str]) -> tuple[list[Case], list[Case]]:
    """Learn and sealed cases, in an order that does not depend on the file's.

    The side follows from a hash of the unit, so it survives reordered, appended and relabelled rows.
    A unit with a must-pass case, or with an input whose mark is in `seen`, is always learn.
    """
    known = {case.unit for case in cases if case.must_pass or case.mark in seen}
    learn: list[Case] = []
    sealed: list[Case] = []
    for case in sorted(cases, key=lambda case: case.id):
        (sealed if case.unit not in known and falls_sealed(case.unit) else learn).append(case)
    return learn, sealed
