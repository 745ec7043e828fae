"""The test behind `--fail-if-worse`: what it counts, and how often it is wrong."""

import itertools
import random
from pathlib import Path

import pytest

from autoctx.core.case import NEAR, Case, Outcome
from autoctx.gates import guard, stats


def failures(draw, size, gaps, tries=1000):
    """The share of seeded tries that fail, where each later contender is worse by its gap."""
    cases, names = [Case(f"{number}") for number in range(size)], [*"abcde"][: len(gaps) + 1]
    failed = 0
    for seed in range(tries):
        rng = random.Random(seed)
        ease = [rng.uniform(0.5, 1) for _ in cases]
        outcomes = [[Outcome(draw(rng, chance - gap)) for chance in ease] for gap in (0, *gaps)]
        failed += guard.no_worse(names, cases, outcomes).state == "failed"
    return failed / tries


def passes(rng, chance):
    return float(rng.random() < chance)


def grades(rng, chance):
    return min(1.0, max(0.0, rng.gauss(chance, 0.1)))


@pytest.mark.parametrize(
    ("draw", "size", "later"),
    [(passes, 10, 1), (passes, 200, 1), (passes, 50, 3), (grades, 30, 1), (grades, 30, 2)],
)
def test_equal_contenders_fail_in_at_most_one_try_of_twenty(draw, size, later):
    assert failures(draw, size, [0] * later) <= 0.05


def test_between_equals_the_share_of_all_outcomes_that_fail_is_just_under_the_level():
    sizes = [0.02, 0.05, 0.05, 0.1, 0.13, 0.2, 0.25, 0.3, 0.31, 0.4, 0.5]
    cases, first = [Case(f"{size}{n}") for n, size in enumerate(sizes)], [Outcome(0.5)] * len(sizes)
    states = [
        guard.no_worse("ab", cases, [first, [Outcome(0.5 + gap) for gap in gaps]]).state
        for gaps in itertools.product(*((size, -size) for size in sizes))
    ]
    assert 0.035 < states.count("failed") / len(states) <= 0.04


def test_a_tally_speaks_of_groups_only_to_a_user_who_set_some():
    def tally(group):
        cases = [Case("a", group=group), Case("b", group=group), *map(Case, "cdefgh")]
        return guard.no_worse("xy", cases, [[Outcome(1.0)] * 8] * 2).why

    assert "of 7; of the 8 rows, those that are nearly the same count as one" in tally(NEAR + "0" * 32)
    assert "those that share a group or are nearly the same count as one" in tally("acme")


def test_a_small_steady_loss_in_graded_scores_is_caught():
    assert failures(grades, 30, [0.1], tries=300) >= 0.9


@pytest.mark.slow
def test_the_power_is_as_the_manual_says():
    page = (Path(__file__).parents[1] / "docs/ci.md").read_text()
    for size in (20, 50, 200):
        shares = [f"{failures(passes, size, [gap], tries=500):.0%}" for gap in (0, 0.1, 0.2, 0.3)]
        assert f"| {size} | {' | '.join(shares)} |" in page


def test_passes_and_fails_get_the_exact_sign_test():
    assert stats.chance_of_lead([1.0] * 9 + [-1.0] + [0.0] * 50) == pytest.approx(11 / 1024)
    assert stats.chance_of_lead([0.0] * 5) == stats.chance_of_lead([-1.0] * 5) == 1
