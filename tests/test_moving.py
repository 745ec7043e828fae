"""The commands and variables of autocontext 0.18 work, or name what takes their place."""

import json
import re
import signal
from contextlib import suppress
from pathlib import Path

import click
import pytest
from judging import RUBRIC, TASK, reviser, team
from loopback import Say
from support import database, rows, write_csv
from test_docs import parsed
from test_solve import saved
from test_surface import settings as read_settings

import autoctx
from autoctx.api import doctor
from autoctx.api import runs as starting
from autoctx.cli import moved
from autoctx.core.settings import INSTEAD, OLD_NAMES, PREFIX, Settings, unfollowed, unfollowed_warnings
from autoctx.core.workspace import Workspace
from autoctx.providers import routing
from autoctx.serve import guard
from autoctx.store import runs
from autoctx_runtime.errors import InputError

OLD_ENV = {
    "AGENT_PROVIDER": "deterministic",
    "DB_PATH": "runs/autocontext.sqlite3",
    "MODEL_COACH": "claude-opus-4-6",
    "SKILLS_ROOT": "skills",
    "PRIMEINTELLECT_API_KEY": "",
    "PRIMEINTELLECT_CPU_CORES": "1.0",
    "PANEL_ROLES": "",
    "DEFAULT_GENERATIONS": "1",
    "MATCHES_PER_GENERATION": "3",
    "JUDGE_PROVIDER": "auto",
}


def settings(**values):
    return Settings({PREFIX + name: value for name, value in values.items()})


@pytest.mark.long
def test_the_old_example_env_gives_whole_rounds_and_says_what_it_does_not_follow(cli):
    Path(".env").write_text("".join(f"{PREFIX}{name}={value}\n" for name, value in OLD_ENV.items()))
    done = cli("run", "resource_trader", "--iterations", 1, "--run-id", "r", "--skip-preflight")
    assert runs.config(database(), "r").round_size == 40
    assert "is 3, too few to tell a gain from luck, so a round has 40 cases" in done.stderr
    assert done.stderr.count("Not followed here") == 1 and "and 1 other." in done.stderr
    assert cli("evaluate", "resource_trader", "--max-rollouts", 1, code=1).stderr.count("Not followed") == 1
    told = " ".join(check.detail for check in doctor.diagnose(Workspace()).checks)
    assert re.findall(rf"{PREFIX}(\w+)\. ", told) == [
        "DEFAULT_GENERATIONS",
        "PRIMEINTELLECT_CPU_CORES",
        "SKILLS_ROOT",
    ]
    assert "Give --gens" in told and not Path("runs/autocontext.sqlite3").exists()

    assert cli.json("status", "--run-id", "r") == cli.json("status", "r")
    assert cli.json("show", "--best", "--run-id=r")["status"] == "completed"
    assert cli.json("watch", "--run-id", "r")["run_id"] == "r"
    Path(".env").unlink()
    assert "no run" in cli.error("export", "--run-id", "r", "--scenario", "resource_trader").lower()
    exported = cli.json("export", "--run-id", "r", "--db-path", OLD_ENV["DB_PATH"])
    assert exported["scenario_name"] == "resource_trader"


def test_a_round_of_four_or_more_is_as_it_was_set(workspace, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}MATCHES_PER_GENERATION", "4")
    plan = starting.plan("resource_trader", gens=1)
    assert plan.warnings == []
    assert runs.config(database(), autoctx.improve("resource_trader", gens=0).run_id).round_size == 4


def test_no_setting_that_is_read_is_called_unread():
    assert unfollowed({*read_settings(), *OLD_NAMES.values(), "PATH"}) == {}
    assert set(OLD_NAMES) <= read_settings()
    assert unfollowed_warnings([f"{PREFIX}COACH_MAX_TOKENS"]) == [
        f"Not followed here: {PREFIX}COACH_MAX_TOKENS. "
        "Set <ROLE>_MAX_OUTPUT_TOKENS, which has to cover the model's thinking too."
    ]


@pytest.mark.parametrize(
    ("given", "role", "expected"),
    [
        ({"AGENT_PROVIDER": "openai", "JUDGE_PROVIDER": "auto"}, "judge", ("openai", "gpt-6.2-sol")),
        (
            {"AGENT_PROVIDER": "openai", "COACH_PROVIDER": "anthropic", "JUDGE_PROVIDER": "Auto"},
            "judge",
            ("openai", "gpt-6.2-sol"),
        ),
        (
            {"AGENT_PROVIDER": "openai", "COMPETITOR_PROVIDER": "claude-cli", "JUDGE_PROVIDER": "auto"},
            "judge",
            ("claude-cli", "claude-sonnet-5-5"),
        ),
        ({"JUDGE_PROVIDER": "auto"}, "judge", None),
        ({"AGENT_PROVIDER": "claude-cli", "CLAUDE_MODEL": "sonnet"}, "coach", ("claude-cli", "sonnet")),
        ({"AGENT_PROVIDER": "codex", "CODEX_MODEL": "a", "MODEL_COACH": "b"}, "coach", ("codex", "b")),
        ({"AGENT_PROVIDER": "pi-rpc", "PI_MODEL": "a", "AGENT_DEFAULT_MODEL": "b"}, "judge", ("pi-rpc", "a")),
        ({"AGENT_PROVIDER": "pi-rpc", "PI_MODEL": "a", "LOCAL_MODEL": "b"}, "judge", ("pi-rpc", "b")),
        (
            {"AGENT_PROVIDER": "ollama", "TIER_HAIKU_MODEL": "a", "LOCAL_MODEL": "q:8b"},
            "coach",
            ("ollama", "q:8b"),
        ),
        ({"AGENT_PROVIDER": "anthropic", "CLAUDE_MODEL": "a"}, "coach", ("anthropic", "claude-opus-5-5")),
        ({"PROVIDER": "openai", "TIER_OPUS_MODEL": "big"}, "coach", ("openai", "big")),
        ({"PROVIDER": "openai", "AGENT_PROVIDER": "deterministic"}, "coach", None),
    ],
)
def test_old_names_route_as_they_did(given, role, expected):
    route = routing.resolve(settings(**given), role, {})[0]
    assert (route and (route.provider, route.model)) == expected


def test_the_old_server_token_guards_the_servers():
    token = guard.token_for(settings(SERVER_TOKEN="t" * 32))
    assert token.chosen and token.value == "t" * 32


def test_an_old_limit_on_money_or_the_network_is_never_passed_in_silence(workspace, model, monkeypatch):
    team(model)
    monkeypatch.setenv(f"{PREFIX}OFFLINE", "true")
    monkeypatch.setenv(f"{PREFIX}COST_BUDGET_LIMIT", "2.5")
    assert autoctx.judge(TASK, "apple banana cherry", RUBRIC).score == 1
    model.seen.clear()
    monkeypatch.setenv(f"{PREFIX}PROVIDER_HOSTING", "remote")
    with pytest.raises(InputError, match="OFFLINE is set"):
        autoctx.judge(TASK, "apple", RUBRIC)
    monkeypatch.setenv(f"{PREFIX}OFFLINE", "false")
    with pytest.raises(InputError, match=r"Give --max-usd 2\.5"):
        autoctx.improve("support_reply", gens=1)
    assert model.seen == []
    assert autoctx.judge(TASK, "pear", RUBRIC, max_usd=2.5, price="small=1/1").score == 0


@pytest.mark.long
def test_a_training_keeps_to_the_old_limit_on_money(workspace, model, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}PROVIDER_HOSTING", "remote")
    autoctx.improve(write_csv(rows()), gens=1, price="small=1/1")
    monkeypatch.setenv(f"{PREFIX}COST_BUDGET_LIMIT", "2.5")
    model.seen.clear()
    started = []
    with pytest.raises(InputError, match=r"Give --max-usd 2\.5"):
        autoctx.train("data", price="small=1/1", on_event=started.append)
    assert model.seen == started == []

    Path("recipe.toml").write_text("epochs = 1\nwidth = 32")
    done = autoctx.train("data", recipe="recipe.toml", backend="mlx", gens=0, price="small=1/1", max_usd=2.5)
    assert done.student.comparison.cases and 0 < done.spend.usd <= 2.5


def test_offline_refuses_a_hosted_model_that_is_tried_or_compared(workspace, model, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}OFFLINE", "true")
    data = write_csv(rows())
    with pytest.raises(InputError, match="OFFLINE is set"):
        autoctx.improve(data, try_model="claude-haiku-5-5", gens=1)
    with pytest.raises(InputError, match="OFFLINE is set"):
        autoctx.compare(data, "model:small", "model:claude-haiku-5-5")
    assert model.seen == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "instead"),
    [
        ("worker --poll-interval 5 --concurrency 2", "`autoctx up`"),
        ("commands --all", "`autoctx --help`"),
        ("epoch approve support e1 --charter charter.yaml", "starts by itself"),
        ("hermes export-skill --with-references", "export --format skill"),
        ("hermes inspect", "memory record"),
        ("probes check --suite probes.json", "--verify-cmd"),
        ("mission create --name a --goal b", "mission GOAL --verify-cmd"),
        ("mission list", "`autoctx list`"),
        ("campaign audit list night", "campaign status"),
        ("run grid_ctf --preset=quick", "--dry-run"),
        ("queue -s task --browser-url http://127.0.0.1/", "reference_context"),
        ("queue add -p words -r rubric", "--task-prompt"),
        ("queue add --prompt words -r rubric", "--task-prompt"),
        ("queue add grid_ctf --rounds 3", "go with --task-prompt"),
        ("queue add --task-prompt words", "needs a --rubric"),
        ("queue add --task-prompt words -r rubric", "needs a model"),
        ("solve goal --task-prompt words --cases 20", "Leave out --cases"),
        ("train --scenario a --learning-rate 0.1", "--recipe"),
        ("status --run-id", "needs a value"),
        ("status a --run-id b", "extra argument"),
        ("list --run-id a", "No such option"),
        ("workers", "No such command"),
    ],
)
def test_what_cannot_work_names_its_replacement(cli, line, instead):
    assert instead in cli.error(*line.split())
    assert not Path("specs").exists()


def test_each_replacement_is_a_real_command():
    advice = " ".join([*moved.FLAGS.values(), *moved.COMMANDS.values(), *INSTEAD.values()])
    named = re.findall(r"`autoctx ([^`]+)`", advice)
    assert len(named) > 20
    for line in named:
        with suppress(click.MissingParameter):  # advice may name a command alone
            parsed(line.replace(" N ", " 1 ").split())


def test_the_version_as_json_and_serve_without_a_subcommand(cli):
    about = cli.json("--version")
    assert about["runtime"] == "python" and about["version"] in cli("--version").stdout
    server = cli.start("serve", "--host", "127.0.0.1", "--port", 0)
    assert "The web page is at http://127.0.0.1:" in server.stdout.readline()
    server.send_signal(signal.SIGINT)
    assert "Traceback" not in server.communicate(timeout=60)[1]


@pytest.mark.long
def test_a_task_prompt_reaches_the_model_word_for_word_and_no_scenario_is_designed(cli, model):
    team(model)
    model.roles["competitor"] = lambda seen: reviser(seen) if "## Output" in seen.text else Say("apple")
    prompt = f"{TASK}\n  theorem t : ∀ n, n + 0 = n := by {{ sorry }}"
    done = cli("solve", "fruit list", "--task-prompt", prompt, "--iterations", 3)
    assert "apple banana cherry\n" in done.stdout and "specs/fruit_list.yaml" in done.stdout
    assert prompt in model.seen[0].text and saved("fruit_list").cases == []

    spec = Path("specs/fruit_list.yaml")
    spec.write_text(spec.read_text().replace("correctly", "kindly"))
    assert autoctx.solve("fruit list", task_prompt=prompt, gens=1).scenario == "fruit_list"
    assert "kindly" in spec.read_text()
    assert autoctx.solve("fruit list", task_prompt=TASK, gens=1).scenario == "fruit_list_2"


def test_a_task_is_queued_from_its_prompt_and_rubric(cli, model):
    task = ("--task-prompt", TASK, "-r", RUBRIC, "-n", 2, "-t", 0.5)
    first, again = cli.json("queue", "add", *task), cli.json("queue", *task, "--priority", 1)
    assert first["spec_name"] == again["spec_name"] and first["task_id"] != again["task_id"]
    spec = saved(first["spec_name"])
    assert (spec.task_prompt, spec.judge_rubric, spec.max_rounds, spec.quality_threshold) == (
        (TASK, RUBRIC, 2, 0.5)
    )
    assert "another task" in cli.error("queue", "-s", first["spec_name"], "--task-prompt", "x", "-r", "y")
    assert cli.json("queue", "status")["pending_count"] == 2 and model.seen == []


def test_a_database_made_under_the_old_file_s_name_stays_in_use(here, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}DB_PATH", "old.sqlite3")
    assert Workspace().database.name == "old.sqlite3.autoctx.duckdb"
    Path("old.sqlite3").write_text(json.dumps("not SQLite"))
    assert Workspace().database.name == "old.sqlite3"
