"""Simulates the promotion gate through its real code: split, design, budget, aim, test and interval.

python benchmarks/promotion_gate.py [REPEATS] [FOLDER of recorded pairs]
"""

import csv
import random
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from math import comb
from pathlib import Path
from statistics import fmean

import autoctx
from autoctx.core.case import Case, Outcome
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import power, promotion
from autoctx.gates.budget import design, split
from autoctx.scenarios.base import TrialRules

LEVEL, LEARN_CASES = 0.025, 40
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
    return design(sealed, 0, looks, dict(enumerate(history)), own=[])


def trial(rng, plan, improve, worsen):
    """The rows of a group move together, which is the case that fools a test on single rows."""
    pairs, rule = [], Rule(len(plan.units), plan.level, Aim(len(plan.units)))
    while promotion.decide(pairs, rule) == "inconclusive":
        for unit in plan.units[len(pairs) :][: TrialRules.block]:
            draw = rng.random()
            before, after = (0, 1) if draw < improve else (1, 0) if draw < improve + worsen else (1, 1)
            pairs.append(
                promotion.pair(unit[0].unit, [Outcome(before)] * len(unit), [Outcome(after)] * len(unit))
            )
    return pairs, promotion.decide(pairs, rule) == "promoted"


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


def passes(wins, losses):
    return {1.0: wins, -1.0: losses, 0.0: 1 - wins - losses}


def sign_test(differences, level=LEVEL):
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    return sum(comb(wins + losses, k) for k in range(losses + 1)) <= level * 2 ** (wins + losses)


def played(learn, sealed, level=LEVEL):
    """A trial as a run holds it: aimed from the learn cases, and played in blocks."""
    rule = Rule(len(sealed), level, power.aimed(learn, len(sealed), level, may_narrow=True)[0])
    pairs, seen = [Pair("", max(0, -d), max(0, d)) for d in sealed], 0
    while promotion.decide(pairs[:seen], rule) == "inconclusive":
        seen += TrialRules.block
    return pairs[:seen], rule


@dataclass
class Found:
    power: float
    sign_test: float
    pairs: float
    covered: float | None

    def __str__(self):
        ratio = f" ({self.power / self.sign_test:.2f} of it)" if self.sign_test else ""
        covered = f"; the interval held the truth in {self.covered:.1%}" if self.covered else ""
        return f"{self.power:.1%} in {self.pairs:.0f} pairs; sign test {self.sign_test:.1%}{ratio}{covered}"


def trials(shares, size, repeats, level=LEVEL, intervals=0):
    rng, truth = random.Random(f"trials {size}"), sum(d * n for d, n in shares.items()) / sum(shares.values())
    won, signs, lengths, covered = [], [], [], []
    for number in range(repeats):
        learn, sealed = (rng.choices([*shares], [*shares.values()], k=k) for k in (LEARN_CASES, size))
        pairs, rule = played(learn, sealed, level)
        won.append(promotion.decide(pairs, rule) == "promoted")
        signs.append(sign_test(sealed, level))
        lengths.append(len(pairs))
        if number < intervals:
            verdict = promotion.verdict(pairs, rule)
            covered.append(verdict.low <= truth <= verdict.high)
    return Found(fmean(won), fmean(signs), fmean(lengths), fmean(covered) if covered else None)


def by_field(rows, fields, before, after, repeats):
    """The share of files whose gain is confirmed, when each field is right by chance on either side."""
    won = 0
    for seed in range(repeats):
        rng = random.Random(f"fields {seed}")
        sides = split([Case(f"file {seed} row {row}") for row in range(rows)], ())

        def difference(rng=rng):
            return sum((rng.random() < after) - (rng.random() < before) for _ in range(fields)) / fields

        won += promotion.decide(*played(*([difference() for _ in side] for side in sides))) == "promoted"
    return won / repeats


def as_file(shares, size, repeats):
    """How often `autoctx.verdict` promotes, and how often the sign test does."""
    rng = random.Random(f"file {size}")
    drawn = [rng.choices([*shares], [*shares.values()], k=size) for _ in range(repeats)]
    found = (autoctx.verdict([max(0, -d) for d in one], [max(0, d) for d in one]) for one in drawn)
    return fmean(verdict.decision == "promoted" for verdict in found), fmean(map(sign_test, drawn))


def recorded(folder, repeats):
    print(f"Pairs drawn from recorded results, {repeats} trials each")
    for name in ("ag_news", "emotion"):
        with (folder / f"{name}.csv").open() as file:
            rows = list(csv.DictReader(file))
        for column in ("gepa", "gepa_confidence"):
            shares = Counter(float(row[column]) - float(row["seed"]) for row in rows)
            gain = (shares[1.0] - shares[-1.0]) / len(rows)
            for size in (100, 300):
                print(
                    f"  {name} {column} {gain:+.3f}, {size} pairs: {trials(shares, size, repeats)}",
                    flush=True,
                )
    with (folder / "tau_airline_repeats.csv").open() as file:
        rewards = {}
        for row in csv.DictReader(file):
            rewards.setdefault(row["task"], []).append(float(row["reward"]))
    shares = Counter(a - b for task in rewards.values() for a, b in permutations(task, 2))
    print(f"  one agent against itself, {len(rewards)} pairs: {trials(shares, len(rewards), repeats)}")


def main(repeats):
    print(f"Campaigns with a false promotion, of {repeats} each ({PAIRS} sealed pairs, reused by every run)")
    for label, arguments in {
        "10 runs, no candidate better, 20% of pairs differ": (10, 0.1),
        "50 runs, no candidate better, every pair differs": (50, 0.5),
        "10 runs, 30% of candidates better by 0.2": (10, 0.1, 0.3),
        "10 runs, no candidate better, groups of 4 alike rows": (10, 0.25, 0.0, 4),
    }.items():
        print(f"  {label}: {false_promotions(repeats, *arguments):.1%}", flush=True)
    print(f"Single trials, {4 * repeats} each")
    table = [(0.05, 0.03, 1000), (0.09, 0.046, 300), (0.15, 0.05, 100), (0.25, 0.05, 20), (0.32, 0.02, 20)]
    for wins, losses, size in [*table, (0.15, 0.05, 300), (0.1, 0.1, 300), (0.5, 0.5, 50)]:
        found = trials(passes(wins, losses), size, 4 * repeats, intervals=repeats // 2)
        print(f"  {wins:.1%} improve, {losses:.1%} worsen, {size} pairs: {found}", flush=True)
    print("Other scores")
    print(f"  50 rows of 4 fields, each right 50% and then 80%: {by_field(50, 4, 0.5, 0.8, repeats):.1%}")
    steady, rare = {0.02: 3, 0.05: 4, 0.08: 2, -0.03: 1}, {0.05: 95, -0.95: 5}
    print(f"  a steady gain of 0.04, 60 pairs: {trials(steady, 60, repeats)}")
    print(f"  +0.05 on 95% and -0.95 on 5%, 50 pairs: {trials(rare, 50, 4 * repeats)}")
    print(f"  +0.04 on 96% and -0.96 on 4%, 60 pairs: {trials({0.04: 96, -0.96: 4}, 60, 4 * repeats)}")
    print("The plan's power, against that of trials")
    for size in (10, 25, 50, 100, 300, 1000):
        gain = power.smallest_gain(size, LEVEL)
        found = trials(power.for_gain(gain), size, repeats).power
        print(f"  {size} pairs, a gain of {gain}: {power.simulated(gain, size, LEVEL):.0%} and {found:.0%}")
    print("autoctx.verdict, and the sign test")
    for wins, losses, size in [*table[1:], (0.1, 0.1, 100), (0.5, 0.5, 30)]:
        ours, signs = as_file(passes(wins, losses), size, repeats)
        print(
            f"  {wins:.1%} improve, {losses:.1%} worsen, {size} pairs: {ours:.1%} and {signs:.1%}", flush=True
        )
    print(f"  +0.05 on 95% and -0.95 on 5%, 80 pairs: {as_file(rare, 80, repeats)[0]:.1%}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    main(count)
    if len(sys.argv) > 2:
        recorded(Path(sys.argv[2]), 4 * count)
