"""Fitting a student's route to its trial: what that gains, what it promises, and that it risks nothing."""

import random
from dataclasses import replace
from statistics import fmean

import pytest

from autoctx.core.case import Case
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import power, promotion, routing
from autoctx.gates.budget import SEALED_SHARE, Design, next_level
from autoctx.gates.routing import Observed

LEVEL, MARGIN = 0.0125, 0.05


def room(pairs):
    return routing.Room(Design([[Case(str(n))] for n in range(pairs)], LEVEL, []), pairs, MARGIN)


def cases(number, rng):
    """A student as good as its teacher. They differ on an eighth of the rows, mostly where it is unsure."""
    ranks = [rng.random() for _ in range(number)]
    leads = [rng.choice((1, -1)) * (rng.random() < 0.6 * (1 - rank) ** 4) for rank in ranks]
    both = zip(ranks, leads, strict=True)
    return [Observed(0.3 + 0.69 * rank, float(lead >= 0), float(lead <= 0), 1.0) for rank, lead in both]


def level_cases(number):
    """The first seeded cases on which the student is no worse than its teacher."""
    drawn = (cases(number, random.Random(seed)) for seed in range(100))
    return next(seen for seen in drawn if sum(one.student - one.teacher for one in seen) == 0)


def sized(seen, space, served=0.0):
    return routing.sized(routing.level_routes("m", seen, MARGIN), seen, space, served)


def promoted(differences, aim):
    pairs = [Pair("", float(d < 0), float(d > 0)) for d in differences]
    return promotion.decide(pairs, Rule(aim.pairs, LEVEL, aim, margin=MARGIN)) == "promoted"


def confirmed(route, aim, trials=150):
    rng = random.Random(1)
    drawn = (cases(aim.pairs, rng) for _ in range(trials))
    return fmean(
        promoted([(one.student - one.teacher) * route.stands(one.probability) for one in sealed], aim)
        for sealed in drawn
    )


def test_a_sized_route_is_confirmed_at_least_as_often_as_forecast_and_the_widest_seldom():
    seen = level_cases(200)
    route, forecast = sized(seen, room(220))
    assert 0.5 < route.share < 0.9 and forecast.chance > 0.7
    assert confirmed(route, forecast.aim) >= forecast.chance
    assert confirmed(routing.level_routes("m", seen, MARGIN)[0], Aim(220)) < 0.45


@pytest.mark.long
def test_a_lead_that_could_be_luck_does_not_buy_the_widest_route():
    def route(times):
        leads = [
            lead for lead in [1, -1, 1, 0, 1, -1, 1, 0, 1, 1, -1, 1, 0, 1] + [0] * 60 for _ in range(times)
        ]
        both = enumerate(leads)
        return sized([Observed(0.3 + n / 120 / times, d >= 0, d <= 0, 1.0) for n, d in both], room(220))[0]

    assert route(1).share < 0.95 < route(12).share


@pytest.mark.long
def test_more_pairs_give_a_wider_route_and_the_rows_that_are_named_confirm_it():
    seen = level_cases(200)
    route, forecast = sized(seen, room(220))
    assert forecast.goal > route.share + 0.1
    assert f"about {forecast.rows_to_add:,} more rows" in forecast.describe(route.share)
    pairs = round(220 + SEALED_SHARE * forecast.rows_to_add)
    goal = next(r for r in routing.level_routes("m", seen, MARGIN) if r.share == forecast.goal)
    assert confirmed(goal, Aim(pairs), 60) > 0.7
    assert sized(seen, room(pairs))[0].share > route.share < sized(seen, room(220), route.share)[0].share


@pytest.mark.parametrize("wins", [0.0, 0.04])
@pytest.mark.parametrize("most", routing.STAKE_LIMITS)
def test_a_route_that_is_worse_by_the_margin_is_promoted_no_more_often_than_the_level(wins, most):
    rng, shares, trials = random.Random(0), (wins, wins + MARGIN, 1 - 2 * wins - MARGIN), 1500
    rate = fmean(promoted(rng.choices([1, -1, 0], shares, k=150), Aim(150, most=most)) for _ in range(trials))
    assert rate <= LEVEL + 2 * (LEVEL / trials) ** 0.5


def test_a_limit_on_the_stakes_survives_losses_that_end_a_trial_without_one():
    differences = ([0] * 59 + [-1]) * 2 + [0] * 100
    assert promoted(differences, Aim(220, most=0.75)) and not promoted(differences, Aim(220))
    flawless = [Observed(0.5 + n / 1000, 1, 1, 1) for n in range(300)]
    assert [sized(flawless, room(pairs))[1].aim.most for pairs in (100, 220)] == [1.0, 0.75]


@pytest.mark.parametrize("pairs", [0, 3, 60])
def test_too_few_pairs_open_no_trial_and_say_whether_rows_or_caps_are_short(pairs):
    seen = level_cases(200)
    route, forecast = sized(seen, room(pairs))
    assert forecast.chance < power.WORTH_A_LOOK and route.share == 1
    assert "more rows. Add them and train again" in forecast.doubt()
    capped = sized(seen, replace(room(900), pairs=pairs))[1]
    assert capped.aim.pairs == pairs and "There are 900 pairs, so raise the caps" in capped.doubt()


def test_small_differences_in_graded_scores_need_no_narrow_route():
    rng = random.Random(0)
    seen = [Observed(rng.uniform(0.3, 1), 0.8 + rng.uniform(-0.1, 0.1), 0.8, 1.0) for _ in range(100)]
    route, forecast = sized(seen, room(220))
    assert route.share > 0.9 and forecast.chance > 0.9


def test_the_teachers_own_losses_count_where_the_trial_is_against_another_bundle():
    seen = [Observed(0.5 + n / 1000, 1, 1, 1) for n in range(200)]
    behind = [
        replace(one, student=0, teacher=0, opponent=1) if n % 16 == 0 else one for n, one in enumerate(seen)
    ]
    assert sized(behind, room(220))[1].chance < power.WORTH_A_LOOK < 0.9 < sized(seen, room(220))[1].chance


def test_before_training_the_user_is_told_what_the_pairs_can_confirm():
    assert "differ on up to 3% of the rows. For 10%, add about" in routing.beforehand(room(226))
    assert "too few to prove" in routing.beforehand(room(40)) and "add about" in routing.beforehand(room(0))
    assert "add about" not in routing.beforehand(room(1000))


def test_the_pairs_to_add_never_count_on_a_trial_larger_than_any_can_be():
    trial, fresh = room(900).trial, next_level([])
    assert trial.more_pairs(power.for_gain(0.5), opens=False) == 0
    assert trial.more_pairs(power.for_gain(0.01), opens=False) is None

    reachable, beyond = power.for_gain(0.04), power.for_gain(0.037)
    needed = power.pairs_needed(reachable, LEVEL)
    assert 900 < needed <= promotion.MOST_PAIRS < power.pairs_needed(beyond, LEVEL)
    assert trial.more_pairs(reachable, opens=False) == needed - 900
    assert trial.more_pairs(beyond, opens=False) == power.pairs_needed(beyond, fresh)
    assert trial.more_pairs(reachable, opens=True) == power.pairs_needed(reachable, fresh)
