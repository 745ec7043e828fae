"""Caps and prices over whole runs."""

from pathlib import Path

import pytest
from harness import ROWS, improve
from support import learner

import autoctx

pytestmark = pytest.mark.usefixtures("workspace")


def test_a_budget_for_hardly_one_proposal_is_warned_about_before_spending():
    log = []
    result = autoctx.improve(
        ROWS,
        agent=lambda text, context: log.append("call") or learner(text, context),
        on_event=lambda event: log.append(event.message),
        max_rollouts=20,
    )
    assert "hardly enough" in " ".join(log[: log.index("call")])
    assert log.count("call") == result.spend.rollouts <= 20
    assert result.stop_reason == "max_rollouts"


@pytest.mark.long
def test_an_agent_of_unknown_price_is_not_free():
    with pytest.raises(autoctx.InputError, match="--usd-per-rollout"):
        improve(max_usd=1)
    assert not Path("runs").exists()
    assert improve(gens=1, run_id="r")[0].spend.usd is None
    with pytest.raises(autoctx.InputError, match="--max-usd"):
        autoctx.resume("r", agent=learner, max_usd=1)
    assert improve(max_usd=1, usd_per_rollout=0.02, agent_version="2")[0].spend.rollouts <= 50


@pytest.mark.long
@pytest.mark.usefixtures("fixed_examples")
def test_a_raised_cap_goes_on_and_an_unchanged_one_spends_nothing():
    first, _ = improve(max_rollouts=16, run_id="r")
    assert autoctx.resume("r", agent=learner).spend == first.spend
    longer = autoctx.resume("r", agent=learner, max_rollouts=400)
    assert (first.promoted, longer.promoted) == (False, True)
    assert longer.generations_executed > first.generations_executed


def test_an_agent_that_reports_its_cost_is_held_to_the_cap_or_refused_before_spending():
    paid = []

    def agent(text, context):
        paid.append(0.3 if len(paid) == 9 else 0.001)
        return {"output": learner(text, context), "usd": paid[-1]}

    with pytest.raises(autoctx.InputError, match="--usd-per-rollout"):
        improve(agent=agent, max_usd=0.25)
    assert paid == []
    result, _ = improve(agent=agent, max_usd=0.65, usd_per_rollout=0.3)
    assert 0.3 < result.spend.usd == pytest.approx(sum(paid)) and sum(paid) <= 0.65
