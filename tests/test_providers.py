"""Both SDKs, through the ledger, against a loopback server."""

import os
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
from loopback import Hang, Loopback, Raw, Say
from support import open_ledger

from autoctx.core.errors import CallError, RouteError
from autoctx.core.model import Request
from autoctx.core.settings import Settings
from autoctx.ledger.models import Models
from autoctx.providers import routing
from autoctx_runtime.errors import InputError

KEY = "sk-test-0123456789"
HELLO = Request([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}], None, 0.0)
ERROR = {"type": "error", "error": {"type": "some_error", "message": "no"}}


def settings(**values):
    vendors = {name: value for name, value in values.items() if name.startswith(("OPENAI", "ANTHROPIC"))}
    return Settings(
        {f"AUTOCONTEXT_{name}": value for name, value in values.items() if name not in vendors} | vendors
    )


def connect(server, provider, **values):
    url = server.url if provider == "anthropic" else f"{server.url}/v1"
    given = settings(AGENT_PROVIDER=provider, AGENT_BASE_URL=url, **{"AGENT_API_KEY": KEY} | values)
    route, ledger = routing.resolve(given, "analyst", {})[0], open_ledger()
    models = Models(ledger, given)

    def ask(request=HELLO, key="k", **options):
        return models.ask(route, request, key, **options)

    return SimpleNamespace(server=server, ask=ask, accounts=ledger.accounts, ledger=ledger, provider=provider)


@pytest.fixture
def server(here):
    with Loopback() as started:
        started.roles["agent"] = Say("Hello")
        yield started


@pytest.fixture(params=["openai", "anthropic"])
def link(request, server):
    return connect(server, request.param)


def test_a_reply_is_priced_and_never_paid_for_twice(link):
    assert link.ask().text == link.ask().text == "Hello"
    (seen,) = link.server.seen
    assert KEY in (seen.headers.get("x-api-key") or seen.headers["authorization"])
    assert "temperature" not in seen.body
    total = link.accounts.total
    assert (total.calls, total.input_tokens, total.output_tokens) == (1, 100, 10)
    assert total.usd == pytest.approx((100 * 2 + 10 * 10) / 1e6)


def test_each_protocol_gets_its_own_form_of_the_request(link):
    schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    link.ask(Request(HELLO.messages, schema))
    body = link.server.seen[0].body
    if link.provider == "anthropic":
        assert (body["system"], body["output_config"]["format"]["schema"]) == ("Be brief.", schema)
    else:
        assert body["response_format"]["json_schema"]["schema"] == schema
        assert ("max_completion_tokens" in body, "max_tokens" in body) == (True, False)


def test_cached_tokens_are_counted_and_cost_less(link):
    anthropic = {"input_tokens": 100, "cache_read_input_tokens": 900, "cache_creation_input_tokens": None}
    openai = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    link.server.script = [Say("Hello", usage=anthropic if link.provider == "anthropic" else openai)]
    link.ask()
    assert link.accounts.total.input_tokens == 1000
    assert 300e-6 < link.accounts.total.usd < 1000e-6


def test_missing_usage_is_charged_its_reservation(link):
    link.server.script = [Say("Hello", usage=None)]
    link.ask()
    assert link.accounts.total.usd > 4096 * 10 / 1e6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Say(None), "has no content"),
        (Raw(200, "<html>Bad gateway</html>", {"content-type": "text/html"}), "no model reply in it: <html>"),
        (Raw(200, {"error": {"message": "upstream died"}}), "upstream died"),
        (Raw(500, ERROR), "answered 500"),
        (Hang(), "No answer from"),
    ],
)
def test_a_fault_is_named_and_retried_a_bounded_number_of_times(link, fault, named):
    link.server.script = [fault]
    assert link.ask(key="recovers").text == "Hello"
    link.server.script = [fault] * 9
    with pytest.raises(CallError, match=named):
        link.ask()
    assert len(link.server.seen) == link.accounts.total.calls == 2 + 3


@pytest.mark.long
def test_a_hung_server_times_out_and_is_charged(link):
    link.ask(key="warm")
    link.server.script = [Hang(3)] * 3
    with pytest.raises(CallError, match="timed out"):
        link.ask(timeout=0.5)
    assert link.accounts.total.usd > 3 * 4096 * 10 / 1e6


def test_429_backs_off_as_asked_and_costs_nothing(link):
    link.server.script = [Raw(429, ERROR, {"retry-after": "0.3"})] * 4
    link.ask(rollouts=1)
    times = [seen.at for seen in link.server.seen]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.3
    assert (link.accounts.total.calls, link.accounts.total.rollouts) == (5, 1)
    assert link.accounts.total.usd == pytest.approx(300e-6)


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (
            Raw(401, {"error": {"message": f"Incorrect key {KEY}"}}),
            "Put a valid key in AUTOCONTEXT_AGENT_API_KEY",
        ),
        (Raw(402, ERROR), "Add credit"),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "Add credit"),
        (Raw(404, ERROR), "autoctx doctor"),
    ],
)
def test_what_no_retry_can_mend_ends_at_once_with_the_fix(link, reply, fix):
    link.server.script = [reply]
    with pytest.raises(RouteError, match=fix) as raised:
        link.ask()
    assert len(link.server.seen) == 1
    assert KEY not in str(raised.value)
    assert link.ask().text == "Hello"


def test_a_refused_request_is_not_retried(link):
    link.server.script = [Raw(400, {"error": {"message": "response_format is not supported"}})]
    with pytest.raises(CallError, match="CONSTRAINED_OUTPUT=false"):
        link.ask()
    assert len(link.server.seen) == 1


@pytest.mark.parametrize(
    ("say", "text", "cut_off"),
    [
        (Say('{"score": 0.', cut_off=True), '{"score": 0.', True),
        (Say("<think>still thinking"), "", True),
        (Say("<think>hm</think> Yes"), "Yes", False),
        (Say("hm</think>Yes"), "Yes", False),
        (Say("hm. </think>\nYes"), "Yes", False),
        (Say("<think>Use <think></think>?</think> Yes"), "Yes", False),
        (Say("<think>a</think>\n<think>b </think>Yes"), "Yes", False),
        (Say("<think>a</think>Reason in <think></think>."), "Reason in <think></think>.", False),
        (Say("Reason in <think>...</think> first."), "Reason in <think>...</think> first.", False),
        (Say("Answer after `</think>`."), "Answer after `</think>`.", False),
        (Say('{"lessons": ["End it.</think>"]}'), '{"lessons": ["End it.</think>"]}', False),
    ],
)
def test_cut_off_replies_and_thinking(link, say, text, cut_off):
    link.server.script = [say]
    reply = link.ask()
    assert (reply.text, reply.cut_off, link.accounts.total.output_tokens) == (text, cut_off, 10)


@pytest.mark.parametrize("provider", ["ollama", "vllm", "openai-compatible"])
def test_local_models_are_free_answer_at_temperature_0_and_never_get_the_openai_key(
    server, provider, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    link = connect(
        server, provider, LOCAL_MODEL="qwen", AGENT_API_KEY="", OPENAI_API_KEY=os.environ["OPENAI_API_KEY"]
    )
    link.ask()
    (seen,) = server.seen
    assert (seen.body["temperature"], seen.body["max_tokens"], seen.body["model"]) == (0, 16_000, "qwen")
    assert KEY not in str(seen.headers)
    assert (link.accounts.total.usd, link.accounts.total.unpriced) == (0, 0)


def test_openrouter_reports_its_own_cost_and_its_errors_with_status_200(server):
    link = connect(server, "openrouter", AGENT_DEFAULT_MODEL="someone/new-model")
    server.script = [
        Raw(200, {"error": {"code": 429, "message": "slow down"}}),
        Say("Hi", usage={"cost": 0.25}),
    ]
    link.ask()
    assert (link.accounts.total.calls, link.accounts.total.usd, link.accounts.total.unpriced) == (2, 0.25, 0)


@pytest.mark.long
def test_one_429_holds_back_every_call_to_that_endpoint(server):
    link = connect(server, "openai")
    link.ask(key="warm")
    server.script, server.delay, link.ledger.concurrency = [Raw(429, ERROR, {"retry-after": "2"})], 0.2, 2
    started = time.monotonic()
    link.ledger.gather(lambda key: link.ask(key=key), list("abcdefgh"))
    assert sum(started < seen.at < started + 2 for seen in server.seen) <= 4


def test_routes_by_role_tier_and_default():
    given = settings(
        AGENT_PROVIDER="ollama",
        LOCAL_MODEL="small",
        MODEL_ANALYST="own",
        ARCHITECT_PROVIDER_CAPABILITY="frontier",
        MODEL_TIER_FRONTIER="large",
        COACH_PROVIDER="anthropic",
        CURATOR_PROVIDER="deterministic",
    )
    found = {
        role: (route.model, route.tier, route.local) for role, route in routing.routes(given, {}).items()
    }
    assert found == {
        "competitor": ("small", "fast", True),
        "translator": ("small", "fast", True),
        "analyst": ("own", "mid_tier", True),
        "architect": ("large", "frontier", True),
        "coach": ("claude-opus-5-5", "frontier", False),
    }


@pytest.mark.parametrize(
    ("url", "name", "local"),
    [
        ("http://127.0.0.1:1/v1", "qwen", True),
        ("http://127.0.0.1:1/v1", "gpt-6-luna", False),
        ("http://localhost.example/v1", "qwen", False),
    ],
)
def test_hosting_is_inferred_conservatively(url, name, local):
    given = settings(AGENT_PROVIDER="openai-compatible", AGENT_BASE_URL=url, LOCAL_MODEL=name)
    assert routing.routes(given, {})["coach"].local is local


def test_a_key_goes_only_to_its_own_service():
    given = settings(
        AGENT_PROVIDER="vllm",
        AGENT_API_KEY="shared",
        LOCAL_MODEL="m",
        COACH_PROVIDER="anthropic",
        ANTHROPIC_API_KEY="vendor",
        ANALYST_BASE_URL="http://localhost:9/v1",
    )
    given.environ["AUTOCONTEXT_ANTHROPIC_API_KEY"] = "alias"
    keys = {role: routing.api_key(given, route) for role, route in routing.routes(given, {}).items()}
    assert (keys["curator"].value, keys["coach"].value, keys["analyst"]) == ("shared", "vendor", None)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"AGENT_PROVIDER": "antropic"}, "AUTOCONTEXT_AGENT_PROVIDER must be one of"),
        ({"AGENT_PROVIDER": "openai-compatible"}, "AGENT_BASE_URL"),
        ({"AGENT_PROVIDER": "ollama"}, "LOCAL_MODEL"),
        ({"AGENT_PROVIDER": "vllm", "AGENT_BASE_URL": "http://me:secret@localhost/v1"}, "no password"),
    ],
)
def test_bad_settings_name_the_variable(values, cause):
    with pytest.raises(InputError, match=cause):
        routing.routes(settings(**values), {})


def test_the_environment_wins_over_dot_env(here, monkeypatch):
    (here / ".env").write_bytes(b"\xef\xbb\xbfAUTOCONTEXT_SEED_BASE=1\r\nAUTOCONTEXT_MAX_RETRIES=5\r\n")
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "7")
    loaded = Settings.load(here)
    assert (loaded.number("SEED_BASE", 0, 0), loaded.number("MAX_RETRIES", 0, 0)) == (1, 7)


def test_anthropic_is_told_to_cache_the_turns_that_other_requests_share(server):
    turns = [*HELLO.messages, {"role": "assistant", "content": "Ho"}, {"role": "user", "content": "Again"}]
    connect(server, "anthropic").ask(Request(turns, stable_turns=3))
    marked = ["cache_control" in str(turn) for turn in server.seen[0].body["messages"]]
    assert marked == [False, True, False]


@pytest.mark.parametrize("provider", ["openai", "vllm"])
def test_openais_account_and_headers_go_only_to_openai(server, monkeypatch, provider):
    given = {"ORG_ID": "own-1", "PROJECT_ID": "own-2", "CUSTOM_HEADERS": "X-Gateway-Key: own-3"}
    for name, value in given.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    connect(server, provider, AGENT_DEFAULT_MODEL="m").ask()
    assert str(server.seen[0].headers).count("own-") == (3 if provider == "openai" else 0)
