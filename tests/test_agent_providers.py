"""Coding agents as providers. What the stand-in prints was recorded from the real programs."""

import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from coding import ANSWER, ASKED, SCHEMA, StandIn, ask, portable, write_files
from judging import LESSON, team
from support import is_alive, open_ledger, rows, wait_until, write_csv
from test_solve import GOAL, NAME, designer

import autoctx
from autoctx.api.doctor import diagnose
from autoctx.core.errors import CallError, RouteError
from autoctx.core.workspace import Workspace
from autoctx.providers import routing
from autoctx.providers.agents import DIALECTS, base
from autoctx_runtime.errors import InputError

every = pytest.mark.parametrize("agent", DIALECTS, indirect=True)
HANG = """
import subprocess, time
shell = subprocess.Popen(["sleep", "600"], start_new_session=True)
Path(os.environ["STAND_IN"], "pids.new").write_text(f"{os.getpid()} {shell.pid}")
Path(os.environ["STAND_IN"], "pids.new").rename(Path(os.environ["STAND_IN"], "pids"))
time.sleep(600)
"""


def only(*providers):
    return pytest.mark.parametrize("agent", providers, indirect=True)


@pytest.fixture
def agent(request, here, tmp_path_factory, monkeypatch):
    found = StandIn(request.param, tmp_path_factory.mktemp("agent"), monkeypatch)
    found.configure()
    return found


def route(role="coach"):
    return routing.resolve(Workspace().settings, role, {})[0]


@every
@pytest.mark.parametrize(("situation", "schema"), [("answer", None), ("schema", SCHEMA)])
def test_a_call_is_made_as_it_was_to_the_real_program_and_is_charged_once(agent, situation, schema):
    agent.play(situation)
    ledger = open_ledger()
    reply = ask(ASKED, schema, ledger=ledger)
    assert (json.loads(reply.text)["answer"] if schema else reply.text) == ANSWER
    assert ask(ASKED, schema, ledger=ledger) == reply
    (call,), (real,) = agent.calls, agent.recording[situation]
    assert json.loads(portable(json.dumps(call["arguments"]))) == real["arguments"], "record them again"
    assert set(real["environ"]) <= set(call["environ"])
    assert "Be brief." in call["system"] + call["prompt"] and ASKED[1]["content"] in call["prompt"]
    assert set(call["files"]) <= {".pi/settings.json"} and not Path(call["cwd"]).exists()
    total, usd = ledger.accounts.total, {"claude": 0.0006, "pi": 0.0003}.get(agent.program.name)
    assert (total.calls, total.input_tokens, total.output_tokens) == (1, 100, 10)
    assert (total.usd, total.unpriced) == (usd or 0, usd is None)


@every
def test_a_server_error_is_never_an_answer_and_each_retry_is_a_claim(agent):
    agent.play("server_error", "rate_limited", "answer")
    ledger = open_ledger()
    assert ask(ASKED, ledger=ledger).text == ANSWER
    assert ledger.accounts.total.calls == len(agent.calls) == 3
    hidden = len(agent.recording["server_error"][0]["requests"])
    assert hidden == (3 if agent.provider == "hermes" else 1)


@every
def test_a_rate_limit_and_a_cut_are_told_from_other_failures(agent):
    agent.play("rate_limited")
    with pytest.raises(CallError, match="is rate limited") as raised:
        ask(ASKED, patient=False)
    assert not raised.value.billed
    agent.play("cut_off")
    assert ask(ASKED, ledger=open_ledger("other")).cut_off


@every
@pytest.mark.parametrize("situation", ["logged_out", "wrong_key"])
def test_no_login_ends_the_work_at_once_with_the_fix(agent, situation):
    agent.play(situation)
    with pytest.raises(RouteError, match=f"{agent.program.name} is not logged in") as raised:
        ask(ASKED)
    assert DIALECTS[agent.provider].login in str(raised.value) and len(agent.calls) == 1


@every
def test_doctor_tells_ready_from_logged_out_and_from_missing(agent, monkeypatch):
    dialect = DIALECTS[agent.provider]
    agent.play("doctor")
    ready = diagnose(Workspace()).checks[-1]
    assert ready.ok and dialect.checked_with in ready.detail
    agent.play("doctor_logged_out")
    (agent.folder / ".codex/config.toml").unlink()
    out = diagnose(Workspace()).checks[-1]
    assert not out.ok and dialect.login in out.detail
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert dialect.install in diagnose(Workspace()).checks[-1].detail
    with pytest.raises(InputError, match=f"AUTOCONTEXT_{dialect.program.upper()}_COMMAND"):
        autoctx.improve(write_csv(rows()))
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("said", "kind", "words"),
    [
        ("You've hit your usage limit. Try again at 3pm.", RouteError, "used up"),
        ('Error: Model "nope/x" not found. Use --list-models', RouteError, "AGENT_DEFAULT_MODEL"),
        ("error: unknown option '--safe-mode'", RouteError, "version 2.1.358"),
        ("API Error: 400 prompt is too long", CallError, "refused"),
    ],
)
def test_other_errors_are_sorted_by_their_words(said, kind, words):
    found = base.fault(DIALECTS["claude-cli"], "m", said)
    assert isinstance(found, kind) and words in str(found) and not getattr(found, "retry", False)


@only("claude-cli", "pi-rpc")
def test_output_of_another_form_is_an_error_and_keys_in_it_are_not_stored(agent, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "0")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-a-very-secret-key")
    agent.play("answer", do="raise SystemExit('it broke on ' + os.environ['ANTHROPIC_API_KEY'])")
    with pytest.raises(CallError, match=r"it broke on \[key\]"):
        ask(ASKED)
    agent.play("answer", do="run['stdout'] = run['stdout'].replace('\"input', '\"renamed')")
    with pytest.raises(CallError, match="not like that of version"):
        ask(ASKED, ledger=open_ledger("other"))


@only("claude-cli", "codex", "pi")
def test_an_agent_gets_no_key_that_is_meant_for_another(agent, monkeypatch):
    keys = {"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "PRIME_API_KEY", "AUTOCONTEXT_AGENT_API_KEY"}
    for name in keys:
        monkeypatch.setenv(name, "x")
    Path(".env").write_text("OPENROUTER_API_KEY=x\n")
    ask(ASKED)
    own = {"claude-cli": {"ANTHROPIC_API_KEY"}, "codex": {"OPENAI_API_KEY"}}
    expected = own.get(agent.provider, {"ANTHROPIC_API_KEY", "OPENAI_API_KEY"})
    assert (keys | {"OPENROUTER_API_KEY"}) & set(agent.calls[0]["environ"]) == expected


@only("codex")
def test_codex_starts_none_of_the_users_mcp_servers(agent):
    write_files(agent.folder, {".codex/config.toml": '[mcp_servers.tracker]\ncommand = "tracker"\n'})
    ask(ASKED)
    assert "--config=mcp_servers.tracker.enabled=false" in agent.calls[0]["arguments"]


@every
def test_earlier_turns_and_a_long_prompt_arrive_whole(agent):
    long = "-" + "é" * 100_000
    turns = [
        {"role": role, "content": text} for role, text in [("user", "A"), ("assistant", "B"), ("user", long)]
    ]
    if agent.provider == "hermes":
        with pytest.raises(CallError, match="up to 130,000 bytes"):
            ask(turns)
        return
    ask(turns)
    assert agent.calls[0]["prompt"].endswith(f"<assistant>\nB\n</assistant>\n\n<user>\n{long}\n</user>")


@only("pi", "pi-rpc")
def test_the_deadline_kills_it_and_the_shells_that_it_started(agent, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "0")
    agent.play("answer", do=HANG)
    clock = SimpleNamespace(monotonic=lambda: 1e6 * (agent.folder / "pids").exists())
    monkeypatch.setattr("autoctx.executors.process.time", clock)
    with pytest.raises(CallError, match="timed out"):
        ask(ASKED)
    pids = (agent.folder / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)), 20)


@pytest.mark.long
@only("pi")
def test_they_also_end_when_autoctx_is_killed(agent, cli):
    agent.play("answer", do=HANG)
    process = cli.start("judge", "-p", "Greet.", "-o", "Hello", "-r", "It is kind.")
    wait_until((agent.folder / "pids").exists)
    os.kill(process.pid, signal.SIGKILL)
    pids = (agent.folder / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)), 20)


@only("pi")
def test_the_model_is_the_agents_own_unless_one_is_named(agent, monkeypatch):
    assert (route().model, route().local) == ("loop/small", False)
    monkeypatch.setenv("AUTOCONTEXT_MODEL_COACH", "loop/large")
    ask(ASKED)
    assert "--model loop/large" in " ".join(agent.calls[0]["arguments"])
    plain = route("analyst")
    monkeypatch.setenv("AUTOCONTEXT_PI_COMMAND", "pi --model other --api-key secret")
    steered = route("analyst")
    assert (
        steered.model == "pi-default" and steered.base_url != plain.base_url and "secret" not in str(steered)
    )


@only("pi")
def test_a_role_on_an_agent_inherits_nothing_from_a_local_server(agent, model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "openai-compatible")
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "local")
    monkeypatch.setenv("AUTOCONTEXT_COACH_PROVIDER", "pi")
    assert (route().model, route().local, route().base_url) == ("loop/small", False, "cli://pi")


@only("pi")
def test_a_dollar_cap_needs_a_price_and_the_users_price_wins(agent):
    with pytest.raises(InputError, match="loop/small=0/0"):
        autoctx.improve(write_csv(rows()), max_usd=1)
    ledger = open_ledger()
    ask(ASKED, prices=["loop/small=0/0"], ledger=ledger)
    assert (ledger.accounts.total.usd, ledger.accounts.total.unpriced) == (0, 0)


RELAY = """
import urllib.request
body = {{"system": call["system"], "messages": [{{"role": "user", "content": call["prompt"]}}]}}
with urllib.request.urlopen("{url}/v1/chat/completions", json.dumps(body).encode()) as reply:
    answer = json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.mark.slow
@only("pi")
def test_the_quick_start_with_pi(agent, cli, model, monkeypatch):
    for name in ("AGENT_BASE_URL", "LOCAL_MODEL"):
        monkeypatch.delenv(f"AUTOCONTEXT_{name}")
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "pi")
    team(model)
    model.roles["designer"] = designer()
    agent.play("answer", do=RELAY.format(url=model.url))
    found = cli.json("solve", GOAL, "--iterations", 2, "--cases", 18)
    assert found["best_output"] == "apple banana cherry"
    assert found["spend"]["calls"] == len(agent.calls)
    assert found["spend"]["usd"] == pytest.approx(0.0003 * len(agent.calls))
    assert LESSON in cli("context", NAME, "--draft", "--query", "pears").stdout


def test_a_content_filter_and_reserved_credit_end_no_run():
    filtered = base.fault(DIALECTS["pi"], "m", "HTTP 403 Your input was flagged")
    reserved = base.fault(DIALECTS["pi"], "m", "HTTP 402 openrouter_in_flight_budget")
    assert (filtered.refused, reserved.retry, reserved.wait) == (True, True, 0)
