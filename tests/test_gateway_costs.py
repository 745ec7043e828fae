"""Calls of a user's agent that cost more than they seem to, or that wait for a cap."""

import time

import openai
import pytest
from loopback import Raw
from test_gateway import KEY, PROMPT, ROWS, asker, evaluate
from vendor import Vendor, obeying

import autoctx
from autoctx.core.model import Usage
from autoctx.providers import prices
from autoctx.providers.routing import route_at


@pytest.fixture(autouse=True)
def vendor(workspace, monkeypatch):
    with Vendor() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


@pytest.mark.long
def test_waiting_for_a_rate_limit_is_not_held_against_the_agent(vendor, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_REQUESTS_PER_MINUTE", "60")
    ask = asker()
    result = evaluate(lambda text: ask(text), ROWS[:4], timeout=1.5)
    assert (result.score, result.unscored, len(vendor.requests)) == (1, 0, 4)


@pytest.mark.parametrize("tool", [{"tools": [{"type": "web_search"}]}, {"web_search_options": {}}])
def test_a_hosted_tool_has_no_known_price(vendor, tool):
    vendor.think, ask = lambda _: "red", asker()
    with pytest.raises(autoctx.InputError, match="tool web_search is unknown"):
        evaluate(lambda text: ask(text, **tool), ROWS[:2], max_usd=5)
    assert vendor.requests == []
    assert evaluate(lambda text: ask(text, **tool), ROWS[:2]).spend.usd is None
    assert evaluate(lambda text: ask(text, **tool), ROWS[2:4], max_usd=5, usd_per_rollout=1).spend.usd >= 2


@pytest.mark.long
@pytest.mark.parametrize("error", [{"error": {"code": 502}}, {}])
def test_an_error_inside_a_choice_is_neither_scored_nor_stored(vendor, error):
    choice = {"finish_reason": "error", "message": {"content": ""}} | error
    vendor.think, ask = lambda _: Raw(200, {"choices": [choice]}), asker()
    with pytest.raises(autoctx.AutoctxError, match="as its model did"):
        evaluate(lambda text: ask(text), ROWS[:2])
    vendor.think = obeying
    assert evaluate(lambda text: ask(text), ROWS[:2]).score == 1


def test_a_first_row_that_needs_no_model_does_not_end_a_capped_run():
    ask, asked = asker(), []

    def agent(text):
        asked.append(text)
        return ask(text) if asked[2:] else "red"

    assert evaluate(agent, ROWS[:12], max_usd=5, concurrency=1).score >= 10 / 12


def test_a_slow_answer_with_no_call_in_sight_ends_a_capped_run_at_once():
    asked = []
    with pytest.raises(autoctx.InputError, match="could not be kept"):
        evaluate(lambda text: asked.append(text) or time.sleep(0.2) or "red", max_usd=5, concurrency=1)
    assert len(asked) == 1


def test_thinking_that_no_reply_counts_has_no_known_price(vendor):
    client = openai.OpenAI(max_retries=0)

    def streaming(**options):
        def agent(text):
            turns = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
            chunks = client.chat.completions.create(
                model="large", messages=turns, stream=True, reasoning_effort="high", **options
            )
            return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)

        return agent

    with pytest.raises(autoctx.InputError, match="include_usage"):
        evaluate(streaming(), max_usd=50, concurrency=1)
    assert len(vendor.requests) == 1
    assert evaluate(streaming(), ROWS[:3]).spend.usd is None
    for bound in ({"max_tokens": 20}, {"stream_options": {"include_usage": True}}):
        assert evaluate(streaming(**bound), ROWS[:3], max_usd=50).spend.usd > 0


def test_an_open_model_costs_what_its_host_asks():
    def price(url, model):
        return prices.cost(route_at(url, model, {}), Usage(10_000, 10_000))

    hosts = "https://api.cerebras.ai/v1", "https://oai.endpoints.kepler.ai.cloud.ovh.net/v1"
    assert len({price(host, "gpt-oss-120b") for host in hosts} - {None}) == 2
    assert price("https://models.example.com/v1", "gpt-oss-120b") is None
    assert (
        price("https://models.example.com/v1", "gpt-4o") == price("https://api.openai.com/v1", "gpt-4o") > 0
    )
