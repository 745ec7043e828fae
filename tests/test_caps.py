"""Caps and prices over whole runs."""

import pytest
from harness import ROWS, improve
from support import database, learner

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


def test_an_agent_of_unknown_price_is_not_free():
    with pytest.raises(autoctx.InputError, match="--usd-per-rollout"):
        improve(max_usd=1, run_id="unpriced")
    assert database().value("SELECT calls FROM runs") == 1
    assert improve(gens=1)[0].spend.usd is None
    assert improve(max_usd=1, usd_per_rollout=0.02, agent_version="2")[0].spend.rollouts <= 50


@pytest.mark.usefixtures("fixed_examples")
def test_a_raised_cap_goes_on_and_an_unchanged_one_spends_nothing():
    first, _ = improve(max_rollouts=16, run_id="r")
    assert autoctx.resume("r", agent=learner).spend == first.spend
    longer = autoctx.resume("r", agent=learner, max_rollouts=400)
    assert (first.promoted, longer.promoted) == (False, True)
    assert longer.generations_executed > first.generations_executed


def test_a_dearer_context_passes_a_guessed_dollar_cap_by_one_call_at_most():
    def agent(text, context):
        return {"output": learner(text, context), "usd": 0.2 if str(context) else 0.001}

    result, warnings = improve(agent=agent, max_usd=0.1)
    assert (result.spend.usd < 0.3, "can pass --max-usd" in warnings) == (True, True)
