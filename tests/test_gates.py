import random
from collections import Counter
from itertools import combinations

import promotion_gate as simulation
import pytest

from autoctx.core.case import Case, Outcome
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import budget, draft, power, promotion, stats
from autoctx.gates.audit import broken_must_pass
from autoctx.gates.budget import Earlier, design, split
from autoctx.gates.promotion import credit
from autoctx_runtime.bundle import Bundle, Component, strategy_component

CASES = [Case(f"question {i}", "a") for i in range(1000)]


def inputs(cases):
    return {case.input for case in cases}


def pairs(*differences):
    return [Pair(str(i), max(0, -d), max(0, d)) for i, d in enumerate(differences)]


def rule(planned, clip=1.0, margin=0.0, **aim):
    return Rule(planned, 0.025, Aim(planned, **aim), clip, margin)


def settled(learn, sealed, wanted=0):
    return Earlier({case.unit for case in sealed}, {case.mark for case in learn}, wanted)


@pytest.mark.parametrize(("rows", "least"), [(20, 10), (50, 25), (100, 50), (120, 50)])
def test_small_data_seals_half_of_its_rows_up_to_fifty(rows, least):
    for start in range(0, 800, 100):
        some = CASES[start : start + rows]
        by_hash = sum(budget.falls_sealed(case.unit) for case in some)
        assert len(split(some, ())[1]) == max(least, by_hash)


def test_no_row_of_small_data_changes_sides_as_the_file_grows():
    learn, sealed = split(CASES[:30], ())
    for size in (31, 60, 100, 400):
        more_learn, more_sealed = split(CASES[:size], (), settled(learn, sealed))
        assert set(learn) <= set(more_learn)
        assert set(sealed) <= set(more_sealed)
        learn, sealed = more_learn, more_sealed


def test_new_rows_are_sealed_for_a_gain_in_sight_but_never_all_of_them():
    learn, sealed = split(CASES[:100], ())
    assert split(CASES[:100], (), settled(learn, sealed, 900)) == (learn, sealed)
    assert len(split(CASES[:200], (), settled(learn, sealed, 110))[1]) == 110
    assert len(split(CASES[:200], (), settled(learn, sealed, 900))[1]) == len(sealed) + 75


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


def test_a_promotion_needs_six_clean_wins():
    assert promotion.decide(pairs(*[1] * 5), rule(6)) == "inconclusive"
    assert promotion.decide(pairs(*[1] * 6), rule(6)) == "promoted"
    assert power.fewest_pairs(0.025) == 6


def test_a_large_gain_on_learn_cases_is_confirmed_sooner():
    aim, _ = power.aimed([1.0] * 18 + [0.0] * 2, 400, 0.025, may_narrow=True)
    assert promotion.decide(pairs(*[1] * 10), Rule(400, 0.025, aim)) == "promoted"
    assert promotion.decide(pairs(*[1] * 10), rule(400)) == "inconclusive"


def test_a_trial_without_an_aim_is_decided_by_nine_fixed_stakes():
    stored = Rule(100, 0.025, None)
    assert promotion.decide(pairs(*[1] * 7), stored) == "inconclusive"
    assert promotion.decide(pairs(*[1] * 8), stored) == "promoted"
    found = promotion.verdict(pairs(*[1] * 20), stored)
    assert (found.low, found.high) == (pytest.approx(0.522, abs=5e-4), 1.0)


def test_the_scale_narrows_only_for_steady_gains_that_the_whole_one_cannot_confirm():
    def scale(edges, planned=90, may_narrow=True):
        return power.aimed(edges, planned, 0.025, may_narrow)[0].scale

    steady = [0.05, 0.06, 0.04, -0.02, 0.05] * 6
    assert scale(steady) == 0.05
    assert scale([*steady, -0.08]) == 0.08
    assert scale(steady, planned=1000) == scale(steady[:10]) == scale(steady, may_narrow=False) == 1
    assert scale(steady, planned=40) == 1  # on 70 rows, total losses of 3.6% could go unseen
    assert scale([1.0] * 3 + [0.0] * 37) == 1


def test_a_narrow_scale_plays_every_pair_and_says_what_it_proved():
    narrow, steady = rule(40, scale=0.05), [0.04, 0.06] * 20
    assert promotion.decide(pairs(*steady[:39]), narrow) == "inconclusive"
    won = promotion.verdict(pairs(*steady), narrow)
    assert (won.decision, won.effect) == ("promoted", pytest.approx(0.05))
    assert "no loss counts for more than 0.05" in won.reason
    hidden = promotion.verdict(pairs(*steady[:38], -0.9, -0.9), narrow)
    assert (hidden.decision, hidden.effect) == ("refused", pytest.approx(0.0025))
    assert hidden.low < 0


@pytest.mark.parametrize(("gain", "size"), [(0.02, 20), (0.02, 50), (0.05, 40)])
def test_rare_total_losses_that_cancel_a_steady_gain_are_seldom_promoted(gain, size):
    assert simulation.trials({gain: 1 - gain, gain - 1: gain}, size, 400).power <= 0.03


def test_a_win_on_clipped_scores_does_not_count_if_the_plain_mean_fell():
    assert promotion.decide(pairs(*[0.1] * 20, -1, -1, -1), rule(23, clip=0.1)) == "refused"


def test_a_trial_that_a_cap_cuts_short_can_still_be_won_on_resume():
    capped, played = Rule(200, 0.025, Aim(20)), [1, 0, 0, -1, 0, 1, 0, 0, 1, 0] * 2
    assert promotion.decide(pairs(*played), capped) == "inconclusive"
    assert promotion.decide(pairs(*played * 10), capped) == "promoted"


@pytest.mark.parametrize("size", [10, 25, 50, 150, 300])
def test_a_plans_power_is_that_of_the_trial(size):
    gain = power.smallest_gain(size, 0.025)
    shares = power.for_gain(gain)
    found = simulation.trials(shares, size, 200).power
    assert power.simulated(gain, size, 0.025) == pytest.approx(found, abs=0.1)
    assert found == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize(("wins", "losses", "size"), [(0.15, 0.05, 100), (0.32, 0.02, 20)])
def test_the_trial_is_about_as_strong_as_the_sign_test(wins, losses, size):
    found = simulation.trials(simulation.passes(wins, losses), size, 1000)
    assert found.power >= 0.9 * found.sign_test


def test_an_unscored_attempt_never_helps_the_candidate():
    assert promotion.pair("u", [Outcome(None)], [Outcome(1.0)]).difference == 0
    assert promotion.pair("u", [Outcome(0.0)], [Outcome(None)]).difference == 0
    assert promotion.pair("u", [Outcome(None)], [Outcome(None)]).difference == 0


def test_a_hopeless_trial_stops_early():
    assert promotion.decide(pairs(*[-1, 0, 0, -1, 1] * 12), rule(300)) == "refused"


def test_the_interval_agrees_with_the_decision():
    won = promotion.verdict(pairs(*[1, 1, 0, 0] * 10), rule(300))
    assert 0 < won.low < won.effect == 0.5 < won.high < 1
    level = promotion.verdict(pairs(*[1, -1, 0, 0] * 75), rule(300))
    assert (level.decision, level.low < 0 < level.high) == ("refused", True)


def test_clipping_confirms_a_small_steady_gain_and_reports_it_in_score_units():
    steady = pairs(*[0.01] * 40)
    assert promotion.verdict(steady, rule(40)).decision == "refused"
    clipped = promotion.verdict(steady, rule(40, clip=0.02))
    assert (clipped.decision, clipped.effect) == ("promoted", pytest.approx(0.01))


@pytest.mark.slow
def test_false_promotions_stay_in_budget_over_reruns_on_the_same_data():
    assert simulation.false_promotions(200, runs=5, noise=0.1) <= 0.05
    assert simulation.false_promotions(60, runs=3, noise=0.25, rows_per_group=4) <= 0.05


@pytest.mark.slow
def test_fifty_equally_good_noisy_candidates_are_rarely_promoted():
    assert simulation.false_promotions(40, runs=50, noise=0.5) <= 0.05


@pytest.mark.slow
def test_the_first_trial_finds_a_tenth_three_times_in_four():
    found = simulation.trials(simulation.passes(0.15, 0.05), 300, 400, intervals=200)
    assert found.power >= 0.75
    assert found.covered >= 0.93
    assert power.chance(power.for_gain(0.1), 300, 0.025) == pytest.approx(found.power, abs=0.06)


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
    assert draft.decide_round(0.0, [1, 0, 0], 0, -1, "gain") == (
        False,
        "it breaks more regression cases than it mends",
    )
    assert draft.decide_round(0.0, [1] * 5, 0, -1, "gain")[0]


def test_no_worse_is_proven_by_enough_ties_and_rarely_for_a_loss_of_the_margin():
    assert promotion.decide(pairs(*[0] * 140), rule(300, margin=0.05)) == "promoted"
    assert promotion.decide(pairs(*[0] * 60), rule(300, margin=0.05)) == "inconclusive"
    rng = random.Random(0)
    lossy = (pairs(*rng.choices([1, -1, 0], [2, 7, 91], k=300)) for _ in range(600))
    assert sum(promotion.decide(p, rule(300, margin=0.05)) == "promoted" for p in lossy) <= 0.025 * 600


def test_intervals_for_five_equal_prompts_rarely_show_any_difference():
    rng, false = random.Random(0), Counter()
    for _ in range(400):
        scores = [[rng.random() < 0.5 for _ in range(60)] for _ in range(5)]
        gaps = [[a - b for a, b in zip(*two, strict=True)] for two in combinations(scores, 2)]
        for allowed_for in (1, 10):
            found = (stats.paired(gap, allowed_for) for gap in gaps)
            false[allowed_for] += any(not one.low <= 0 <= one.high for one in found)
    assert false[10] <= 0.065 * 400 < 0.2 * 400 < false[1]


def test_a_veto_names_its_case_without_identifiers():
    assert broken_must_pass([Case("Refund ann@shop.example")]).endswith("'Refund [email]'")
