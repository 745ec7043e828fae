"""Where one vendor or gateway differs from the rest. Each reply here has the form that its docs give."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pretrained as tiny
import pytest
from judging import RUBRIC, TASK, fair
from loopback import Loopback, Raw, Say, openai_body
from support import rows, write_csv
from test_providers import HELLO, connect, settings

import autoctx
from autoctx.core.case import Case
from autoctx.core.errors import CallError, RouteError
from autoctx.core.judge import Rubric
from autoctx.core.model import Request
from autoctx.providers import prices, routing
from autoctx.providers.agents import DIALECTS, base
from autoctx.scenarios.judge.judge import judge_request
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError


@pytest.fixture
def server(here):
    with Loopback() as started:
        started.roles["agent"] = Say("Hello")
        yield started


def compatible(server, model="mine", **values):
    return connect(server, "openai-compatible", LOCAL_MODEL=model, **values)


def refusal(message, status=400, **more):
    return Raw(status, {"error": {"message": message} | more})


def route(role="analyst", **values):
    return routing.resolve(settings(**values), role, {})[0]


@pytest.mark.parametrize(
    ("usage", "headers", "model"),
    [
        ({"cost": 0.25}, {}, "m"),
        ({"cost": {"total_cost": 0.25}}, {}, "m"),
        ({"estimated_cost": 0.25}, {}, "m"),
        ({"cost_in_usd_ticks": 2_500_000_000}, {}, "m"),
        ({}, {"x-litellm-response-cost": "0.25"}, "m"),
        ({"prompt_tokens": 0, "completion_tokens": 25_000}, {}, "claude-sonnet-5-5"),
    ],
)
def test_a_gateway_on_this_machine_is_charged_what_its_reply_shows(server, usage, headers, model):
    server.script = [Raw(200, openai_body(Say("Hi", usage=usage)) | {"model": model}, headers)]
    (link := compatible(server)).ask()
    assert link.accounts.total.usd == pytest.approx(0.25)


@pytest.mark.long
def test_a_gateway_on_this_machine_is_held_to_the_cap(cli, model):
    model.roles["agent"] = lambda seen: Say("red", usage={"cost": len(seen.text) / 20_000})
    data = [row | {"text": row["text"] + " and so on" * 400 * (i % 50 == 9)} for i, row in enumerate(rows())]
    spend = cli.json("run", write_csv(data), "--max-usd", 0.5)["spend"]
    assert 0.1 < spend["usd"] == pytest.approx(sum(len(s.text) for s in model.of("agent")) / 20_000)
    assert spend["usd"] <= 0.5


@pytest.mark.long
def test_a_scorer_that_states_its_cost_is_charged_and_held_to_the_cap(cli):
    scorer = "def paid(output):\n open('paid', 'a').write('x')\n return {'score': 0, 'usd': 0.02}"
    Path("mine.py").write_text(f"def go(text, context): return 'red'\n{scorer}")
    flags = ("--agent", "mine:go", "--scorer", "mine:paid", "--usd-per-rollout", 0, "--max-usd", 1)
    spend = cli.json("run", write_csv(rows()), *flags)["spend"]
    assert 0.3 < spend["usd"] == pytest.approx(0.02 * len(Path("paid").read_text())) and spend["usd"] <= 1


@pytest.mark.parametrize("provider", ["claude-cli", "codex"])
def test_a_cap_that_a_coding_agents_thinking_could_pass_is_refused(workspace, monkeypatch, provider):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", provider)
    monkeypatch.setenv("AUTOCONTEXT_AGENT_DEFAULT_MODEL", "claude-opus-5-5")
    monkeypatch.setenv(f"AUTOCONTEXT_{DIALECTS[provider].program.upper()}_COMMAND", sys.executable)
    with pytest.raises(InputError, match=r"Give --max-usd \d+ or more, or cap it with --max-calls"):
        autoctx.improve(rows(), max_usd=0.3)


def test_under_a_small_cap_a_reply_gets_the_whole_limit_only_when_it_needs_it(server):
    link = connect(server, "anthropic")
    link.accounts.caps = type(link.accounts.caps)(max_usd=1.0)
    server.script = [Say("Hi"), Say("Let me", cut_off=True), Say("Done")]
    assert [link.ask(key=key).text for key in "abb"] == ["Hi", "Done", "Done"]
    link.accounts.caps = type(link.accounts.caps)(max_usd=100.0)
    assert link.ask(key="b").text == "Done"
    assert [seen.body["max_tokens"] for seen in server.seen] == [4096, 4096, 16_000]


@pytest.mark.parametrize(
    ("model", "tier"), [("strong", "mid_tier"), ("qwen3:235b", "mid_tier"), ("qwen3:8b", "fast")]
)
def test_an_address_does_not_make_a_model_weak(model, tier):
    found = route(AGENT_PROVIDER="ollama", LOCAL_MODEL=model)
    assert (found.tier, found.max_output_tokens) == (tier, 16_000)


def test_effort_temperature_and_tokens_are_set_for_each_role(server):
    own = {
        "EFFORT": "high",
        "ANALYST_EFFORT": "low",
        "ANALYST_TEMPERATURE": "0.3",
        "ANALYST_MAX_OUTPUT_TOKENS": "900",
    }
    for provider in ("anthropic", "openai", "openrouter"):
        connect(server, provider, LOCAL_MODEL="m", **own).ask(key=provider)
    claude, gpt, routed = (seen.body for seen in server.seen)
    assert (claude["output_config"], claude["temperature"], claude["max_tokens"]) == (
        {"effort": "low"},
        0.3,
        900,
    )
    assert (gpt["reasoning_effort"], gpt["temperature"], gpt["max_completion_tokens"]) == ("low", 0.3, 900)
    assert routed["reasoning"] == {"effort": "low"}
    coach = route("coach", AGENT_PROVIDER="anthropic", **own)
    assert (coach.effort, coach.temperature, coach.max_output_tokens) == ("high", None, 16_000)
    with pytest.raises(InputError, match="ANALYST_TEMPERATURE is set, and codex has no such"):
        route(AGENT_PROVIDER="codex", **own)


def test_a_shared_prefix_is_marked_for_the_models_that_need_it(server):
    for model in ("gpt-6-luna", "gpt-5.2"):
        connect(server, "openai", LOCAL_MODEL=model).ask(Request(HELLO.messages, stable_turns=1), model)
    new, old = (seen.body for seen in server.seen)
    marked = {"type": "text", "text": "Be brief.", "prompt_cache_breakpoint": {"mode": "explicit"}}
    assert [turn["content"] for turn in new["messages"]] == [[marked], "Hi"]
    assert new["prompt_cache_options"] == {"mode": "explicit"} and "prompt_cache" not in json.dumps(old)


def test_the_judge_marks_its_rubric_for_caching_and_asks_for_no_reasoning(server):
    server.roles["judge"] = fair
    judge = route("judge", AGENT_PROVIDER="anthropic")
    for text in "ab":
        request = judge_request(judge, Rubric(RUBRIC), TASK, Case(text, text), "apple", 0, retry=False)
        connect(server, "anthropic").ask(request, text)
    first, second = (seen.body["messages"][0]["content"][0] for seen in server.seen)
    assert first == second and RUBRIC in first["text"] and "cache_control" in first
    assert "reasoning" not in json.dumps(server.seen[0].body)


def test_a_refusal_names_its_category_and_is_paid_once(server):
    body = {"content": [], "stop_reason": "refusal", "stop_details": {"category": "cyber"}}
    server.script = [Raw(200, body)]
    with pytest.raises(CallError, match=r"refused \(cyber\)") as refused:
        connect(server, "anthropic").ask()
    assert refused.value.refused and len(server.seen) == 1


def test_thinking_that_only_the_total_counts_is_charged(server):
    server.script = [Say("Hi", usage={"total_tokens": 2100})]
    (link := compatible(server)).ask()
    assert link.accounts.total.output_tokens == 2000


@pytest.mark.parametrize(
    ("complaint", "changed"),
    [
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            {"max_completion_tokens": 16_000},
        ),
        ("max_tokens is too large: 16000. This model supports at most 4096.", {"max_tokens": 4096}),
        ("Unsupported value: 'temperature' does not support 0.0 with this model.", {"temperature": None}),
    ],
)
def test_a_default_that_the_server_rejects_is_mended(server, complaint, changed):
    server.script = [refusal(complaint)]
    assert compatible(server).ask().text == "Hello"
    assert {name: server.seen[-1].body.get(name) for name in changed} == changed


def test_a_setting_that_the_server_rejects_is_named(server):
    server.script = [refusal("Unsupported value: 'reasoning_effort'")]
    with pytest.raises(CallError, match="AUTOCONTEXT_ANALYST_EFFORT"):
        compatible(server, EFFORT="max").ask()


def test_content_may_be_a_list_of_blocks(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    server.script = [Say([thinking, {"type": "text", "text": "Hi"}])]
    assert compatible(server).ask().text == "Hi"


def test_openrouters_402_may_pass_and_its_403_may_not(server):
    server.script = [refusal("Busy", 402, metadata={"reason": "in_flight_budget_exhausted"})]
    link = connect(server, "openrouter", LOCAL_MODEL="m")
    assert link.ask().text == "Hello"
    server.script = [refusal("Key limit exceeded (total limit)", 403)]
    with pytest.raises(RouteError, match="out of credit"):
        link.ask(key="other")


@pytest.mark.parametrize(
    ("said", "final"),
    [
        ("API Error: Server is temporarily limiting requests (not your usage limit)", False),
        ("You're out of usage credits", True),
        ("API Error: 400 You're out of extra usage.", True),
        ("Your workspace is out of credits.", True),
        ("You hit your spend cap set by the owner of your workspace.", True),
    ],
)
def test_a_coding_agents_throttle_is_told_from_a_used_up_plan(said, final):
    fault = base.fault(DIALECTS["claude-cli"], "m", said)
    assert isinstance(fault, RouteError) if final else fault.wait == 0


def test_a_label_with_a_quote_goes_into_no_enum():
    schema = Context(Bundle((Component("choices", json.dumps(['27" screen', "other"])),))).schema
    assert (
        "enum" not in schema["properties"]["answer"] and "27" in schema["properties"]["answer"]["description"]
    )


def test_ollama_is_told_not_to_cut_a_prompt_and_is_given_room_for_it(server):
    too_long = Raw(400, {"error": "the input length exceeds the context length"})
    done = Raw(
        200, {"message": {"content": "Hi"}, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 1}
    )
    server.script = [Raw(200, {"version": "0.33.0"}), too_long, done, too_long]
    link = connect(server, "ollama", LOCAL_MODEL="m")
    assert link.ask().text == "Hi"
    assert [(s.path, s.body["truncate"], s.body["options"].get("num_ctx")) for s in server.seen] == [
        ("/api/chat", False, None),
        ("/api/chat", False, 8192),
    ]
    with pytest.raises(CallError, match="longer than the context"):
        link.ask(key="other")


def test_a_prompt_that_was_cut_behind_a_proxy_is_no_answer(server):
    server.roles["agent"] = Say("Hi", usage={"prompt_tokens": 4096})
    with pytest.raises(CallError, match="longer than the context"):
        connect(server, "ollama", LOCAL_MODEL="m").ask(Request([{"role": "user", "content": "word " * 9000}]))


@pytest.mark.slow
def test_an_mlx_model_with_scaled_rope_answers_in_another_thread(here):
    from autoctx.providers.local import mlx

    config = json.loads((file := Path(tiny.make("decoder", "llama"), "config.json")).read_text())
    scaling = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
    file.write_text(json.dumps(config | {"rope_scaling": scaling}))
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        decoder = one.submit(mlx.Decoder, file.parent, {}).result()
        assert other.submit(lambda: decoder.reader()([3, 4])).result().shape == (config["vocab_size"],)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_every_default_model_has_a_price(provider):
    for model in routing.VENDORS[provider].models.values():
        assert prices.is_priced(route(AGENT_PROVIDER=provider, LOCAL_MODEL=model)), model
