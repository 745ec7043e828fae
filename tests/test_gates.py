import random
from collections import Counter
from itertools import combinations

import promotion_gate as simulation
import pytest

from autoctx.core.bundle import Bundle, Component, strategy_component
from autoctx.core.case import Case, Outcome
from autoctx.core.verdict import Pair
from autoctx.gates import budget, draft, intervals, power, promotion
from autoctx.gates.credit import credit
from autoctx.gates.design import design
from autoctx.gates.split import split

CASES = [Case(f"question {i}", "a") for i in range(1000)]


def inputs(cases):
    return {case.input for case in cases}


def pairs(*differences):
    return [Pair(str(i), max(0, -d), max(0, d)) for i, d in enumerate(differences)]


def test_the_split_survives_reordered_appended_and_relabelled_rows():
    sealed = inputs(split(CASES, ())[1])
    changed = [Case(case.input, "b") for case in CASES] + [Case(f"new {i}", "a") for i in range(300)]
    random.Random(0).shuffle(changed)
    assert inputs(split(changed, ())[1]) & inputs(CASES) == sealed
    assert 350 < len(sealed) < 450


def test_groups_and_respellings_stay_on_one_side():
    grouped = [Case(f"q{i}", group=f"g{i % 50}") for i in range(500)]
    learn, sealed = split(grouped, ())
    assert not {case.group for case in learn} & {case.group for case in sealed}
    shouted = [Case(f"  {case.input.upper()}") for case in CASES]
    assert {case.input.strip().lower() for case in split(shouted, ())[1]} == inputs(split(CASES, ())[1])


def test_seen_and_must_pass_cases_are_learn():
    first, second, *_ = split(CASES, ())[1]
    cases = [Case(case.input, must_pass=case == second) for case in CASES]
    assert {first.input, second.input} <= inputs(split(cases, {first.mark})[0])


def test_levels_follow_the_shares_and_a_promotion_makes_its_share_the_level():
    assert budget.next_level([]) == pytest.approx(0.05 / 2)
    assert budget.next_level([False, False]) == pytest.approx(0.05 / 12)
    assert budget.next_level([False, True]) == pytest.approx(0.05 / 6 / 2)
    assert sum(budget.next_level([False] * j) for j in range(1000)) < 0.05
    assert budget.trial_level([], [False]) == budget.trial_level([False], []) == pytest.approx(0.05 / 6)


def test_used_cases_keep_their_account_and_enough_new_ones_open_another():
    old, new = CASES[:300], CASES[300:600]
    looks, ended = {case.mark: [1, 2, 3] for case in old}, dict.fromkeys([1, 2, 3], False)
    few_new = design(old + new[:10], 0, looks, ended, [])
    assert (len(few_new.units), few_new.level) == (310, pytest.approx(0.05 / 20))
    looks, ended = {case.mark: list(range(30)) for case in old[:100]}, dict.fromkeys(range(30), False)
    many_new = design(old[:100] + new, 0, looks, ended, [])
    assert inputs(many_new.cases) == inputs(new)
    assert many_new.level == 0.025


def test_a_promotion_needs_eight_clean_wins():
    assert promotion.decide(pairs(*[1] * 7), 100, 0.025, 1.0) == "inconclusive"
    assert promotion.decide(pairs(*[1] * 8), 100, 0.025, 1.0) == "promoted"
    assert power.fewest_pairs(0.025) == 8


def test_an_unscored_attempt_never_helps_the_candidate():
    assert promotion.pair("u", [Outcome(None)], [Outcome(1.0)]).difference == 0
    assert promotion.pair("u", [Outcome(0.0)], [Outcome(None)]).difference == 0
    assert promotion.pair("u", [Outcome(None)], [Outcome(None)]).difference == -1


def test_a_hopeless_trial_stops_early():
    assert promotion.decide(pairs(*[-1, 0, 0, -1, 1] * 12), 300, 0.025, 1.0) == "refused"


def test_the_interval_agrees_with_the_decision():
    won = promotion.verdict(pairs(*[1, 1, 0, 0] * 10), 300, 0.025, 1.0)
    assert 0 < won.low < won.effect == 0.5 < won.high < 1
    level = promotion.verdict(pairs(*[1, -1, 0, 0] * 75), 300, 0.025, 1.0)
    assert (level.decision, level.low < 0 < level.high) == ("refused", True)


def test_clipping_confirms_a_small_steady_gain_and_reports_it_in_score_units():
    steady = pairs(*[0.01] * 40)
    assert promotion.verdict(steady, 40, 0.025, 1.0).decision == "refused"
    clipped = promotion.verdict(steady, 40, 0.025, 0.02)
    assert (clipped.decision, clipped.effect) == ("promoted", pytest.approx(0.01))


def test_false_promotions_stay_in_budget_over_reruns_on_the_same_data():
    assert simulation.false_promotions(200, runs=5, noise=0.1) <= 0.05
    assert simulation.false_promotions(60, runs=3, noise=0.25, rows_per_group=4) <= 0.05


def test_fifty_equally_good_noisy_candidates_are_rarely_promoted():
    assert simulation.false_promotions(40, runs=50, noise=0.5) <= 0.05


def test_the_first_trial_finds_a_tenth_three_times_in_four():
    found, _, covered = simulation.first_trial(600, improve=0.15, worsen=0.05)
    assert found >= 0.75
    assert covered >= 0.95
    assert power.power(power.for_gain(0.1), 300, 0.025) == pytest.approx(found, abs=0.06)


@pytest.mark.parametrize(
    ("gate", "stalled", "gain", "kept"),
    [
        ("rapid", 0, 0.001, True),
        ("rapid", 0, 0.0, False),
        ("backpressure", 9, 0.05, False),
        ("backpressure", 0, 0.1, True),
        ("trend", 0, 0.05, False),
        ("trend", 3, 0.05, True),
        ("trend", 99, 0.0, False),
    ],
)
def test_draft_gates(gate, stalled, gain, kept):
    assert draft.decide(draft.threshold(gate, 0.1, stalled), gain, 0)[0] is kept


def test_no_gain_makes_up_for_a_broken_must_pass_case():
    assert draft.decide(0.0, 0.5, -1) == (False, "it breaks a must-pass case")


def test_credit_labels():
    one, two = Component("lesson", "one"), Component("lesson", "two")
    old, new = strategy_component({"a": 0.1}), strategy_component({"a": 0.9})
    assert credit(Bundle(), Bundle((one,))) == {one.id: "causal"}
    assert credit(Bundle(), Bundle((one, two))) == {one.id: "paired", two.id: "paired"}
    assert credit(Bundle((old,)), Bundle((new, one))) == {new.id: "paired", one.id: "correlated"}


def test_a_round_ends_early_for_a_child_that_is_behind_and_goes_on_for_a_narrow_lead():
    assert not draft.in_doubt([-1, -1] + [0] * 8, 20)
    assert draft.in_doubt([0] * 10, 20)
    assert draft.in_doubt([1] + [0] * 19, 20)
    assert not draft.in_doubt([1] * 5 + [0] * 15, 20)


def test_an_unchecked_regression_case_stops_only_a_gain_that_could_be_luck():
    assert draft.judge(0.0, [1, 0, 0], 0, -1, "gain") == (
        False,
        "it breaks more regression cases than it mends",
    )
    assert draft.judge(0.0, [1] * 5, 0, -1, "gain")[0]


def test_no_worse_is_proven_by_enough_ties_and_rarely_for_a_loss_of_the_margin():
    assert promotion.decide(pairs(*[0] * 140), 300, 0.025, 1.0, margin=0.05) == "promoted"
    assert promotion.decide(pairs(*[0] * 60), 300, 0.025, 1.0, margin=0.05) == "inconclusive"
    rng = random.Random(0)
    lossy = (pairs(*rng.choices([1, -1, 0], [2, 7, 91], k=300)) for _ in range(600))
    assert sum(promotion.decide(p, 300, 0.025, 1.0, margin=0.05) == "promoted" for p in lossy) <= 0.025 * 600


def test_intervals_for_five_equal_prompts_rarely_show_any_difference():
    rng, false = random.Random(0), Counter()
    for _ in range(400):
        scores = [[rng.random() < 0.5 for _ in range(60)] for _ in range(5)]
        gaps = [[a - b for a, b in zip(*two, strict=True)] for two in combinations(scores, 2)]
        for allowed_for in (1, 10):
            found = (intervals.paired(gap, allowed_for) for gap in gaps)
            false[allowed_for] += any(not one.low <= 0 <= one.high for one in found)
    assert false[10] <= 0.065 * 400 < 0.2 * 400 < false[1]
