"""The installed command, as scripts and people use it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Raw
from support import agent_calls, command_agent, database, rows, wait_until, write_csv

import autoctx
from autoctx.api import workspace
from autoctx.core.workspace import Workspace
from autoctx.orchestration import server
from autoctx.scenarios.registry import BUILT_IN_SPECS, plugin_names

pytestmark = pytest.mark.slow

FILES = [
    "runs/events.ndjson",
    "runs/r/trace.jsonl",
    "runs/r/report.md",
    "runs/r/artifacts/result.json",
    *(f"runs/r/generations/1/{name}" for name in ("strategy.json", "analysis.md", "score.json")),
    *(f"knowledge/data/{name}" for name in ("playbook.md", "hints.md", "context_bundles/active.json")),
]


@pytest.fixture
def finished(workspace, fixed_examples):
    return autoctx.improve(write_csv(rows()), agent=command_agent(), gens=2, run_id="r")


def test_a_run_says_what_it_learned_proved_and_cost_and_how_to_use_it(cli):
    done = cli("run", write_csv(rows()), "--agent", command_agent(), "-g", 2)
    for words in (
        "No model was consulted",
        "precedents; show each query 4 precedents with the likeliest answer",
        "Verdict: promoted",
        "Cost: ",
        "autoctx context data --query INPUT",
    ):
        assert words in done.stdout
    assert "gen 1: score" in done.stderr
    assert "rollouts" in done.stderr and "left" in done.stderr
    text, shown = [call for call in map(json.loads, agent_calls()) if call[1]][-1]  # from the trial
    assert cli("context", "data", "--query", text).stdout == str(autoctx.load_context("data", text)) == shown
    assert "--query INPUT" in cli.error("context", "data")


def test_json_has_the_promised_keys(cli, finished):
    result = cli.json("resume", "r")
    assert {
        "run_id",
        "scenario",
        "status",
        "stop_reason",
        "generations_executed",
        "best_score",
        "current_elo",
    } < set(result)
    assert {"decision", "effect", "low", "high", "pairs", "level"} < set(result["verdict"])
    assert {"calls", "rollouts", "input_tokens", "output_tokens", "usd", "in_doubt"} < set(result["spend"])
    run_keys = {
        "run_id",
        "scenario",
        "status",
        "target_generations",
        "agent_provider",
        "executor_mode",
        "created_at",
        "updated_at",
    }
    generation_keys = {
        "generation_index",
        "mean_score",
        "best_score",
        "elo",
        "wins",
        "losses",
        "gate_decision",
        "status",
    }
    for command, key in (
        ("status", "latest_generation"),
        ("watch", "latest_generation"),
        ("show", "generation"),
    ):
        state = cli.json(command, "r")
        assert run_keys < set(state["run"]) and generation_keys < set(state[key])
        assert (len(state["generations"]), state["spend"]) == (2, result["spend"])
    assert cli.json("list") == [state["run"]]
    assert cli.json("show", "r", "--best")["generation"]["gate_decision"] == "advance"
    assert {"score", "low", "high", "cases", "unscored"} < set(cli.json("evaluate", "data"))
    assert cli.json("report", "r")["report"] == Path("runs/r/report.md").read_text()
    assert len(cli.json("replay", "r")["attempts"]) == state["generation"]["cases"] >= 20
    assert [entry["name"] for entry in cli.json("scenario", "list")] == sorted(
        ["data", *plugin_names(), *BUILT_IN_SPECS]
    )
    assert cli.json("scenario", "show", "data")["details"]["expected"] == "label"


def test_every_reading_command_has_a_plain_form(cli, finished):
    for arguments, words in {
        ("status", "r"): "r on data: completed",
        ("watch", "r"): "gen 2",
        ("show", "r", "--generation", 1): "attempts fell short",
        ("list",): "deterministic",
        ("replay", "r"): "is about topic",
        ("history", "data"): "credit: paired",
        ("evaluate", "data", "--bundle", "none"): "0.000 (95% interval",
        ("scenario", "show", "grid_ctf"): "aggression + defense",
        ("stop", "r"): "r is completed",
        ("doctor",): "deterministic",
    }.items():
        assert words in cli(*arguments).stdout


def test_rebuild_writes_every_file_again_as_it_was(cli, finished):
    def snapshot():
        return {name: Path(name).read_bytes() for name in FILES} | {
            str(path): path.is_file() and path.read_bytes() for path in Path("knowledge").rglob("*")
        }

    before = snapshot()
    assert {f"knowledge/data/{name}" for name in ("tools", "context_bundles/candidates")} < set(before)
    shutil.rmtree("knowledge")
    shutil.rmtree("runs/r")
    Path("runs/events.ndjson").unlink()
    cli("rebuild")
    assert snapshot() == before


def test_rollback_force_and_promote(cli, finished):
    assert "already what data serves" in cli.error("promote", "data")
    cli("rollback", "data")
    assert cli("context", "data").stdout == ""
    assert "nothing to roll back" in cli.error("rollback", "data")
    assert (
        "forced, without proof" in cli("promote", "data", "--force", "--bundle", finished.served[:8]).stdout
    )
    assert autoctx.load_context("data").digest == finished.served
    cli("rollback", "data")
    proven = cli.json("promote", "data", "--bundle", finished.served)
    assert (proven["promoted"], proven["verdict"]["level"], proven["unconfirmed"]) == (True, 0.0125, False)
    actions = [serving["action"] for serving in cli.json("history", "data")["servings"]]
    assert actions == ["baseline", "promote", "rollback", "force", "rollback", "promote"]
    assert cli.json("context", "data", "--draft")["digest"] == finished.served
    cli("verify")


def test_verify_finds_each_kind_of_tampering(cli, finished):
    original = Workspace().database.read_bytes()
    for change, problem in {
        "UPDATE bundles SET components = replace(components, 'red', 'blue')": "does not match its digest",
        "UPDATE cases SET expected = 'red'": "do not match their digest",
        "UPDATE pairs SET candidate = 0 WHERE position < 5": "but its pairs give",
        "UPDATE trials SET level = 0.04": "the budget gave 0.025",
        "UPDATE servings SET trial = 7": "no trial shows",
        "DELETE FROM claims WHERE number = 3": "claims add up to",
    }.items():
        Workspace().database.write_bytes(original)
        database().query(change)
        assert problem in " ".join(workspace.verify(Workspace(), database()).problems)
    assert "claims add up to" in cli.error("verify", code=1)


def test_load_context_needs_only_the_file_and_refuses_a_changed_one(finished, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("production")
    copy = Path(shutil.copy("knowledge/data/context_bundles/active.json", elsewhere))
    code = (
        "import autoctx, sys; context = autoctx.load_context('active.json', query='q')\n"
        "print(context.digest, {'prefect', 'duckdb'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=elsewhere, capture_output=True, text=True)
    assert done.stdout == f"{finished.served} set()\n"
    copy.write_text(copy.read_text().replace("red", "blue"))
    with pytest.raises(autoctx.InputError, match="changed after its trial"):
        autoctx.load_context(copy)


@pytest.fixture
def recording_server(own_server, monkeypatch):
    with server.embedded(server.home(Workspace()), dict(os.environ)) as started:
        monkeypatch.setenv("PREFECT_API_URL", started.api_url)
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", started.auth)
        yield started


def test_each_role_round_and_gate_is_a_named_prefect_task(finished, recording_server):
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.client.schemas.filters import FlowFilter, FlowRunFilter

    def names():
        with SyncPrefectClient(recording_server.api_url, auth_string=recording_server.auth) as client:
            flows = client.read_flow_runs(
                flow_filter=FlowFilter(name={"any_": ["improve"]}), sort="START_TIME_DESC"
            )
            mine = FlowRunFilter(id={"any_": [flows[0].id]})
            return {task.name: task for task in client.read_task_runs(flow_run_filter=mine)}

    autoctx.improve("data", gens=3, name=None, agent=command_agent("answer += 'x'"))
    roles = ("competitor", "analyst", "translator", "curator", "architect", "tournament-round", "draft-gate")
    wait_until(lambda: {f"generation 3: {role}" for role in roles} <= set(names()), seconds=60)
    assert any(name.startswith("generation 3: coach") for name in names())
    assert names()["generation 3: draft-gate"].state_name == "Cached"
    assert names()["generation 3: analyst"].empirical_policy.retries == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "Name one scenario"),
        (["run", "nothing.csv"], "neither a data file nor a scenario"),
        (["run", "data.csv"], "no agent to improve"),
        (["run", "data.csv", "--agent", "cat", "--expected", "gold"], "no column 'gold'"),
        (["run", "data.csv", "--agent", "cat", "--prompt", "missing.md"], "Cannot read"),
        (["run", "data.csv", "--agent", "cat", "--name", "../up"], "cannot be a scenario name"),
        (["run", "grid_ctf", "--agent", "cat"], "--agent is for data files"),
        (["run", "grid_ctf", "--max-usd", "nan"], "--max-usd cannot be"),
        (["run", "grid_ctf", "--gens", "many"], "Invalid value"),
        (["run", "grid_ctf", "--colour"], "No such option"),
        (["resume", "ghost"], "no run 'ghost'"),
        (["status", "ghost"], "no run 'ghost'"),
        (["context", "ghost"], "no saved scenario 'ghost'"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_leaves_nothing_behind(cli, arguments, cause):
    write_csv(rows())
    assert cause in cli.error(*arguments)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_a_dry_run_plans_and_spends_nothing(cli):
    flags = ("--agent", command_agent(), "--usd-per-rollout", 0.01, "--max-rollouts", 300, "--dry-run")
    plan = cli.json("run", "-s", write_csv(rows()), *flags)
    assert plan["learn_cases"] + plan["sealed_cases"] == 200
    assert 0.1 < plan["smallest_gain"] < 0.4
    assert 2 < plan["usd"] <= 3
    assert (agent_calls(), Path("runs").exists()) == ([], False)


def test_text_arrives_unchanged_in_a_non_utf8_locale(cli, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    data = [row | {"text": row["text"] + " {{ 7*7 }} naïve 日本"} for row in rows()]
    assert cli.json("run", write_csv(data), "--agent", command_agent(), "--gens", 2)["promoted"]
    assert {json.loads(call)[0] for call in agent_calls()} <= {row["text"] for row in data}
    assert "{{ 7*7 }} naïve 日本 -> " in cli("context", "data", "--query", "topic0x").stdout


def test_a_dead_prefect_server_is_named(cli, model, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"{model.url}/api")
    model.script = [Raw(404)] * 9
    assert "unset PREFECT_API_URL" in cli.error("run", "grid_ctf", code=1)


def test_doctor_explains_each_route_and_checks_its_key(cli, model):
    Path(".env").write_text("AUTOCONTEXT_MODEL_COACH=wise")
    coach = cli.json("doctor")["roles"]["coach"]
    assert (coach["parts"]["model"], coach["why"]["model"]) == ("wise", "AUTOCONTEXT_MODEL_COACH in .env")
    model.script = [Raw(401)]
    assert "key was refused" in cli.error("doctor", code=1)
    model.script = [Raw(501)]
    assert "lists no models" in cli("doctor").stdout
    assert model.seen == []
    assert cli.error("doctor", "--no-such").endswith("See `autoctx doctor --help`.")


def test_a_plugin_is_found_through_its_entry_point(cli, monkeypatch):
    site = Path.cwd() / "site"
    (site / "dial-1.dist-info").mkdir(parents=True)
    (site / "dial-1.dist-info/METADATA").write_text("Name: dial\nVersion: 1\n")
    (site / "dial-1.dist-info/entry_points.txt").write_text(
        "[autoctx.scenarios]\ndial = dial:Dial\nbroken = gone:X\n"
    )
    manual = (Path(__file__).parents[1] / "docs/scenarios.md").read_text()
    (site / "dial.py").write_text(manual.split("```python")[1].split("```")[0])
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    assert {"broken", "dial", "grid_ctf"} <= {entry["name"] for entry in cli.json("scenario", "list")}
    assert cli.json("run", "dial", "--gens", 8)["promoted"]


def test_reading_commands_import_nothing_slow(finished):
    code = (
        "import sys; from autoctx.cli.main import main; sys.argv = ['autoctx', 'status', 'r']; main()\n"
        "print({'prefect', 'pydantic', 'polars', 'openai', 'anthropic', 'rich', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith(
        "set()\n"
    )


def test_doctor_is_brief_unless_it_is_asked_or_something_fails(cli, model, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    brief, full = cli("doctor").stdout, cli("doctor", "--verbose").stdout
    assert "small on openai-compatible, local (AUTOCONTEXT_LOCAL_MODEL)" in brief
    assert "AUTOCONTEXT_AGENT_BASE_URL" in brief and len(brief.splitlines()) <= 6
    assert "scenario othello" in full and "tier" in full and "othello" not in brief
    Path("runs").mkdir()
    Path("runs/autoctx.duckdb").write_text("no database")
    assert re.search("FAILED +database", cli("doctor", code=1).stdout)


def test_the_plans_cost_follows_the_size_of_the_prompt_and_the_rows(cli, model):
    def usd(prompt_words, row_words):
        Path("prompt.md").write_text("Name the colour. " + "word " * prompt_words)
        longer = [row | {"text": row["text"] + " word" * row_words} for row in rows()]
        flags = ("--rewrite", "prompt.md", "--examples", "none", "--max-rollouts", 300, "--dry-run")
        return cli.json("run", write_csv(longer), *flags, "--price", "small=1/0")["usd"]

    short = usd(0, 0)
    assert 300 * 10 < short * 1e6 < 300 * 400  # tokens in, for a prompt and rows of a line each
    assert usd(1000, 0) > 3 * short < usd(0, 1000)
