"""Simulates the promotion gate through its real code: split, design, budget, test and interval.

python benchmarks/promotion_gate.py [REPEATS]
"""

import random
import sys
from functools import cache
from statistics import fmean

from autoctx.core.case import Case, Outcome
from autoctx.gates import power, promotion
from autoctx.gates.design import design
from autoctx.gates.split import split
from autoctx.scenarios.base import Scenario

PAIRS = 300


@cache
def sealed_cases(rows_per_group):
    cases = [
        Case(f"row {g} {r}", group=f"group {g}") for g in range(3 * PAIRS) for r in range(rows_per_group)
    ]
    sealed = split(cases, seen=())[1]
    units = set(sorted({case.unit for case in sealed})[:PAIRS])
    return [case for case in sealed if case.unit in units]


@cache
def next_design(history, rows_per_group=1):
    """The trial after these earlier ones on the same data, each a run of its own."""
    sealed, earlier = sealed_cases(rows_per_group), list(range(len(history)))
    looks = {case.mark: earlier for case in sealed} if history else {}
    return design(sealed, 0, looks, dict(enumerate(history)), campaign=[])


def trial(rng, plan, improve, worsen):
    """The rows of a group move together, which is the case that fools a test on single rows."""
    pairs = []
    while promotion.decide(pairs, len(plan.units), plan.level, 1.0) == "inconclusive":
        for unit in plan.units[len(pairs) :][: Scenario.block]:
            draw = rng.random()
            before, after = (0, 1) if draw < improve else (1, 0) if draw < improve + worsen else (1, 1)
            pairs.append(
                promotion.pair(unit[0].unit, [Outcome(before)] * len(unit), [Outcome(after)] * len(unit))
            )
    return pairs, promotion.decide(pairs, len(plan.units), plan.level, 1.0) == "promoted"


def false_promotions(repeats, runs, noise, real_share=0.0, rows_per_group=1):
    """The share of campaigns that ever promote a candidate that is no better."""
    wrong = 0
    for seed in range(repeats):
        rng, history, fooled = random.Random(f"campaign {seed}"), (), False
        for _ in range(runs):
            real = rng.random() < real_share
            _, won = trial(rng, next_design(history, rows_per_group), noise + 0.2 * real, noise)
            history, fooled = (*history, won), fooled or (won and not real)
        wrong += fooled
    return wrong / repeats


def first_trial(repeats, improve, worsen, earlier=0):
    """Power, mean pairs, and how often the interval held the true gain."""
    plan = next_design((False,) * earlier)
    played = [trial(random.Random(f"trial {seed}"), plan, improve, worsen) for seed in range(repeats)]
    verdicts = [promotion.verdict(pairs, PAIRS, plan.level, 1.0) for pairs, _ in played[:1000]]
    covered = fmean(verdict.low <= improve - worsen <= verdict.high for verdict in verdicts)
    return fmean(won for _, won in played), fmean(len(pairs) for pairs, _ in played), covered


def main(repeats):
    print(f"Campaigns with a false promotion, of {repeats} each ({PAIRS} sealed pairs, reused by every run)")
    for label, arguments in {
        "10 runs, no candidate better, 20% of pairs differ": (10, 0.1),
        "50 runs, no candidate better, every pair differs": (50, 0.5),
        "10 runs, 30% of candidates better by 0.2": (10, 0.1, 0.3),
        "10 runs, no candidate better, groups of 4 alike rows": (10, 0.25, 0.0, 4),
    }.items():
        print(f"  {label}: {false_promotions(repeats, *arguments):.1%}", flush=True)
    print(f"Single trials, {5 * repeats} each")
    for improve, worsen, earlier in ((0.15, 0.05, 0), (0.25, 0.05, 0), (0.1, 0.1, 0), (0.15, 0.05, 9)):
        found, pairs, covered = first_trial(5 * repeats, improve, worsen, earlier)
        shares = {1.0: improve, -1.0: worsen, 0.0: 1 - improve - worsen}
        predicted = power.power(shares, PAIRS, next_design((False,) * earlier).level)
        print(
            f"  trial {earlier + 1}, {improve:.0%} improve and {worsen:.0%} worsen: promoted {found:.1%} "
            f"(predicted {predicted:.0%}) in {pairs:.0f} pairs; the interval held the truth in {covered:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
