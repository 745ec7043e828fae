import json
import os
import signal
import subprocess
from pathlib import Path

import httpx
import pytest
from judging import LESSON, RUBRIC, TASK, reviser, team
from mcp import MCPError
from mcp_caller import MODES, connected, in_process, stdio
from support import command_agent, database, rows, sides, wait_until, write_campaign, write_csv
from test_packages import OLD
from test_solve import GOAL, NAME, designer

import autoctx
from autoctx.store import cases, jobs, scenarios
from autoctx.store import jobs as stored_jobs
from autoctx.store.jobs import find, is_live

pytestmark = pytest.mark.slow

RUSH = {"aggression": 1.0, "defense": 0.0, "path_bias": 0.1}
KEPT = """
capabilities; list_scenarios; describe_scenario scenario_name; validate_strategy scenario_name strategy;
validate_strategy_against_harness scenario_name strategy; run_match scenario_name strategy seed?;
run_tournament scenario_name strategy matches? seed_base?;
evaluate_strategy scenario_name strategy num_matches? seed_base?; read_playbook scenario_name;
read_hints scenario_name; read_tools scenario_name; read_skills scenario_name; evidence_list scenario_name;
read_analysis scenario_name generation; search_strategies query top_k?; list_solved; list_runs;
run_status run_id; read_trajectory run_id; run_replay run_id generation;
solve_scenario description generations?; solve_status job_id; solve_result job_id;
create_agent_task name task_prompt rubric reference_context? required_concepts? generations? max_rounds?
quality_threshold? revision_prompt?; list_agent_tasks; get_agent_task name; delete_agent_task name;
evaluate_output task_name output; generate_output task_name; get_best_output task_name;
run_improvement_loop scenario_name initial_output max_rounds? quality_threshold? reference_context?
required_concepts?; record_feedback scenario_name agent_output human_score? human_notes? generation_id?;
get_feedback scenario_name limit?; queue_improvement_run task_name initial_output? priority?;
get_queue_status; get_task_result task_id; publish_artifact artifact_data; fetch_artifact artifact_id;
list_artifacts scenario? artifact_type?; export_package scenario_name;
import_package package_data conflict_policy?; trigger_distillation scenario source_artifact_ids?
training_config?; distill_status scenario?; get_distill_job job_id; export_skill scenario_name;
export_agent_task_skill task_name; skill_manifest; skill_discover query?; skill_select description;
skill_runtime_health
"""
"""What callers of autocontext's server send."""


def test_the_tools_keep_their_names_and_arguments_and_are_small(here):
    with in_process() as call:
        tools = {tool.name.removeprefix("autocontext_"): tool for tool in call.tools}
    kept = [entry.split() for entry in KEPT.split(";")]
    assert len(kept) == 50
    for name, *arguments in kept:
        schema = tools[name].input_schema
        assert list(schema["properties"])[: len(arguments)] == [a.rstrip("?") for a in arguments]
        assert schema.get("required", []) == [a for a in arguments if not a.endswith("?")]
    assert all(tool.description for tool in tools.values())
    assert sum(len(t.description) + len(json.dumps(t.input_schema)) for t in tools.values()) < 28_000
    assert (
        tools["read_playbook"].annotations.read_only_hint
        and not tools["start_run"].annotations.read_only_hint
    )


def _games(call):
    game = {"scenario_name": "grid_ctf"}
    assert {"grid_ctf", "support_reply"} <= {found["name"] for found in call("list_scenarios")}
    assert "aggression" in call("describe_scenario", **game)["details"]["strategy"]
    assert call("validate_strategy", **game, strategy=json.dumps(RUSH))["valid"]
    assert (
        "at most 1.4" in call("validate_strategy", **game, strategy={"aggression": 1, "defense": 1})["reason"]
    )
    code = "def validate_strategy(strategy, scenario):\n    return strategy['defense'] > 0, ['no guard']\n"
    artifact = {"artifact_type": "harness", "name": "guard", "scenario": "grid_ctf", "source_code": code}
    published = call("publish_artifact", artifact_data=json.dumps(artifact))
    assert call("fetch_artifact", artifact_id=published["id"])["source_code"] == code
    assert call("import_package", package_data=OLD)["added"] == "a strategy, 5 lessons, 1 hint"
    checked = call("validate_strategy_against_harness", **game, strategy=RUSH)
    assert (checked["reason"], checked["harness_loaded"]) == ("guard: no guard", ["limit", "guard"])
    played = call("run_tournament", **game, strategy=RUSH, matches=4, seed_base=7)
    assert call("run_match", **game, strategy=RUSH, seed=9)["score"] == played["scores"][2]
    compared = call("evaluate_strategy", **game, strategy=RUSH, num_matches=20)
    assert sum(compared["scores"]) > sum(compared["served_scores"])

    call("add_hint", **game, text="Mind the hunter.")
    assert call("read_hints", **game) == "" and "hunter" in call("get_context", **game, draft=True)["context"]
    job = call("start_run", **game, generations=1)
    assert job["status"] == "running" and call.ended(job)["result"]["promoted"]
    run = {"run_id": job["job_id"]}
    assert call("run_status", **run)["latest_generation"]["gate_decision"] == "advance"
    assert call("list_runs")[0]["run_id"] == job["job_id"] and "gen 1" in call("read_trajectory", **run)
    assert call("run_replay", **run, generation=1)["frames"]
    assert "gen 1" in call("read_analysis", **game, generation=1)
    assert "hunter" in call("read_hints", **game) and "Raid early" in call("read_skills", **game)
    assert call("read_tools", **game) == "" and "PLAYBOOK_START" in call("read_playbook", **game)
    assert "correlated credit" in str(call("evidence_list", **game)["entries"])
    assert call("get_verdicts", **game)["trials"][0]["verdict"]["decision"] == "promoted"
    assert [found["scenario_name"] for found in call("list_solved")] == ["grid_ctf"]
    assert call("search_strategies", query="when to sprint")[0]["lessons"][0] == "Sprint only with the flag."
    assert call("skill_select", description="capture a flag")["scenario_name"] == "grid_ctf"
    assert call("skill_discover", query="othello corners")[0]["scenario_name"] == "othello"
    assert [a["origin"] for a in call("list_artifacts", scenario="grid_ctf")] == ["served", "published"]
    assert call("export_package", **game)["best_strategy"]["aggression"] == 1
    assert call("export_skill", **game)["skill_markdown"].startswith("---\nname: grid-ctf\n")
    [resource] = call.portal.call(call.client.list_resources).resources
    assert "Raid early" in call.portal.call(call.client.read_resource, resource.uri).contents[0].text
    return run


def _judged(call):
    task = {"task_name": "fruit"}
    call("create_agent_task", name="fruit", task_prompt=TASK, rubric=RUBRIC, max_rounds=4)
    assert call("list_agent_tasks") == [call("get_agent_task", name="fruit")]
    assert call("evaluate_output", **task, output="apple banana")["score"] == pytest.approx(2 / 3)
    assert call("generate_output", **task)["output"] == "apple"
    call.ended(call("run_improvement_loop", scenario_name="fruit", initial_output="cherry"))
    assert call("get_best_output", **task)["best_output"] == "cherry apple banana"
    assert RUBRIC in call("export_agent_task_skill", **task)["skill_markdown"]
    call("record_feedback", scenario_name="fruit", agent_output="pear", human_score=0.1, human_notes="Wrong.")
    assert call("get_feedback", scenario_name="fruit")[0]["human_notes"] == "Wrong."
    call("record_outcome", scenario_name="fruit", input="More?", output="no", outcome=0, feedback="Rude.")
    assert call.ended(call("reflect", scenario_name="fruit"))["result"]["failures"] == 2
    queued = call("queue_improvement_run", **task, initial_output="apple", priority=3)
    assert call("get_task_result", task_id=queued["task_id"])["status"] == "waiting"
    assert call("get_queue_status")["pending_count"] == 1
    assert call("stop_job", job_id=queued["task_id"])["status"] == "stopped"
    assert Path(call("delete_agent_task", name="fruit")["moved_to"]).is_file()
    assert call("list_agent_tasks") == []

    job = call("solve_scenario", description=GOAL, generations=1)
    assert "no result" in call.error("solve_result", job_id=job["job_id"])
    call.ended(job)
    assert call("solve_status", job_id=job["job_id"])["run_id"] == job["job_id"]
    assert call("solve_result", job_id=job["job_id"])["scenario"] == NAME
    assert LESSON in call("get_context", scenario_name=NAME, query="x", draft=True)["context"]


def _long_work(call, run):
    assert call.ended(call("resume_run", **run, generations=2))["result"]["generations_executed"] == 2
    job = call("evaluate_bundle", scenario_name=NAME)
    assert call.ended(job)["result"]["cases"] > 0
    assert call("campaign_status")[0]["campaign"] == "night"
    assert call.ended(call("start_campaign", name="night"))["result"]["campaign"] == "night"
    assert "resource_trader" in call("campaign_status", name="night")
    training, study = _training_and_study(call)
    call.ended(training), call.ended(study)
    assert call("get_distill_job", job_id=training["job_id"])["kind"] == "train"
    assert len(call("distill_status")["students"]) == 1


def _training_and_study(call):
    training = call("trigger_distillation", scenario="grid_ctf", training_config='{"time_budget": 1}')
    return training, call("start_kernel_study", family="matmul", device="cpu", generations=0)


def test_the_sdk_s_client_calls_every_tool_over_stdio(cli, model):
    team(model)
    model.roles |= {
        "designer": designer(),
        "competitor": lambda seen: reviser(seen) if "## Output" in seen.text else model.roles["coach"],
    }
    night = write_campaign(["resource_trader"], budget={"rollouts": 60}, schedule="03:00", timezone="UTC")
    cli("campaign", "schedule", night)
    with connected(stdio("serve", "mcp")) as call:
        assert call("capabilities")["cap"] == {"max_usd": 5}
        assert "othello" in call("skill_manifest")["scenarios"]
        assert call("skill_runtime_health")["roles"]["coach"]["model"] == "small"
        run = _games(call)
        _judged(call)
        _long_work(call, run)
        assert call.called == {tool.name for tool in call.tools}
    assert cli.json("verify")["problems"] == []


def test_a_client_of_the_older_protocol_plays_games_and_stops_long_work(cli, model):
    team(model)
    with connected(stdio("serve", "mcp"), "legacy") as call:
        _games(call)
        for job in (jobs := _training_and_study(call)):
            call("stop_job", job_id=job["job_id"])
        for job in jobs:
            call.ended(job, "stopped")
        assert call("distill_status")["students"] == []
    assert cli.json("verify")["problems"] == []


def test_a_job_outlives_the_server_and_the_core_set_is_enough_to_follow_it(cli):
    with connected(stdio("mcp-serve", "--tools", "core")) as call:
        assert len(call.tools) == 10 and "Unknown tool" in call.error("list_runs")
        job = call("start_run", scenario_name="resource_trader", generations=10**5)
    with in_process() as call:
        wait_until(lambda: call("job_status", job_id=job["job_id"])["progress"], 600, 1)
        call("stop_job", job_id=job["job_id"])
        assert call.ended(job, "stopped")["result"]["stop_reason"] == "stopped"


def test_over_http_in_both_versions_behind_the_guard(cli, monkeypatch):
    assert "needs a token" in cli.error("serve", "mcp", "--transport", "http", "--host", "0.0.0.0")
    process = cli.start("serve", "mcp", "--transport", "http", "--port", 0, "--json")
    url = json.loads(process.stdout.readline())["url"]
    for mode in MODES:
        with connected(url, mode) as call:
            assert call("run_match", scenario_name="othello", strategy="{}")["score"] is not None
            assert (
                call("record_outcome", scenario_name="notes", input="é", output=mode, outcome=1)["new"] == 1
            )
            assert "no scenario" in call.error("read_playbook", scenario_name="nothing")
            page = call.portal.call(call.client.read_resource, "autoctx://playbooks/othello")
            assert "corner_weight" in page.contents[0].text
    assert httpx.post(url.partition("?")[0]).status_code == 401
    assert httpx.post(url, headers={"origin": "http://example.test"}).status_code == 403
    assert httpx.post(url, headers={"host": "example.test"}).status_code == 421
    process.terminate()
    assert process.wait(60) == 0


@pytest.fixture
def priced(workspace, model, monkeypatch):
    """A model that costs money, and a judged task."""
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "remote")
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "gpt-6-luna")
    team(model)
    with in_process() as call:
        call("create_agent_task", name="fruit", task_prompt=TASK, rubric=RUBRIC)
    return model


def test_no_mix_of_calls_and_jobs_passes_the_server_s_cap(priced):
    autoctx.improve(write_csv(rows()), gens=0)
    priced.seen.clear()
    with in_process(max_calls=40) as call:
        assert "40 is free" in call.error("start_run", scenario_name="data", max_calls=41)
        jobs = [call("start_run", scenario_name="data"), call("evaluate_bundle", scenario_name="data")]
        waiting = call("queue_improvement_run", task_name="data")
        for job in jobs:
            wait_until(
                lambda job=job: not is_live(database(), find(database(), job["job_id"])),
                600,
                1,
            )
        assert call("capabilities")["left"] == {"max_calls": 40 - 5 - len(priced.seen)}
        call("stop_job", job_id=waiting["task_id"])
        left = 40 - len(priced.seen)
        call.ended(call("resume_run", run_id=jobs[0]["job_id"], max_calls=left - 2))
        answers = [call.raw("evaluate_output", {"task_name": "fruit", "output": f"{n}"}) for n in range(41)]
        assert len(priced.seen) == 40 and "0 is free" in answers[-1].content[0].text


def test_a_cap_in_dollars_holds_and_free_work_goes_on(priced):
    with in_process(max_usd=1.0) as call:
        spent = call("evaluate_output", task_name="fruit", output="apple")["spend"]["usd"]
        assert spent > 0 and call("capabilities")["left"]["max_usd"] == pytest.approx(1 - spent)
    with in_process(max_usd=1.0) as call:  # as after a restart
        assert call("capabilities")["left"]["max_usd"] == pytest.approx(1 - spent)
        database().query("UPDATE shares SET ended_at = '2020-01-01'")
        assert call("capabilities")["left"]["max_usd"] == 1
    with in_process(max_usd=0.0) as call:
        assert "max-usd" in call.error("evaluate_output", task_name="fruit", output="banana")
        assert call("run_match", scenario_name="othello", strategy={})["feedback"]
        autoctx.improve(write_csv(rows()), agent=command_agent(), gens=0)
        assert "no known price" in call.error("start_run", scenario_name="data")
    assert len(priced.seen) == 1


def test_a_campaign_is_held_to_what_the_server_has_left(cli):
    cli("campaign", "schedule", write_campaign(["resource_trader"], schedule="03:00", timezone="UTC"))
    with in_process(max_rollouts=150) as call:
        assert "No campaign" in call.error("start_campaign", name="night.yaml")
        spent = call.ended(call("start_campaign", name="night"))["result"]["spend"]["rollouts"]
        assert 0 < spent <= 150 and call("capabilities")["left"] == {"max_rollouts": 150 - spent}


def test_a_caller_names_no_command_or_file_and_passes_no_gate(priced, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "rubric.md").write_text("A private rubric.")
    write_csv(rows())
    with in_process() as call:
        for name in ("data.csv", str(outside), "../x", "."):
            assert "no scenario" in call.error("start_run", scenario_name=name)
            assert "no scenario" in call.error("export_package", scenario_name=name)
        call("create_agent_task", name="data.csv", task_prompt=TASK, rubric=str(outside))
        assert "no scenario" in call.error("start_run", scenario_name="data.csv")
        call("create_agent_task", name="other", task_prompt=TASK, rubric=str(outside))
        call("evaluate_output", task_name="other", output="apple")
        assert "private" not in priced.seen[-1].text
        assert "scenario name" in call.error("create_agent_task", name="../x", task_prompt="a", rubric="b")
        assert "scenario name" in call.error(
            "record_outcome", scenario_name="../x", input="a", output="b", outcome=1
        )
        for extra in ("agent", "scorer", "verify_cmd", "force"):
            assert f"takes no {extra}" in call.error("start_run", scenario_name="othello", **{extra: "x"})
        for config in ({"data": "data.csv"}, {"base_model": str(outside)}, {"base_model": "../x"}):
            assert next(iter(config)) in call.error(
                "trigger_distillation", scenario="othello", training_config=config
            )
        assert "package_data" in call.error("import_package", package_data=str(outside))
        with pytest.raises(MCPError):
            call.portal.call(call.client.read_resource, "autoctx://playbooks/..%2F.env")
        call(
            "import_package",
            package_data=OLD | {"evidence": {"confirmed": True}},
            conflict_policy="overwrite",
        )
        assert "Raid" not in call("get_context", scenario_name="grid_ctf")["context"]
        assert not [
            t.name for t in call.tools if any(word in t.name for word in ("promote", "approve", "rollback"))
        ]
    assert not jobs.live(database())


def test_no_tool_shows_a_sealed_case(priced):
    run = autoctx.improve(write_csv(rows()), gens=2)
    autoctx.improve("resource_trader", gens=0)
    autoctx.create_scenario(template="support_reply", name="replies")
    learn, sealed = sides(rows())
    values = {"scenario_name": "data", "run_id": run.run_id, "job_id": run.run_id, "generation": 1}
    values |= {"name": "replies", "task_name": "replies", "query": "note about topic3x"}
    before = cases.sealed_marks(database())
    with in_process() as call:
        for tool in (tool for tool in call.tools if tool.annotations.read_only_hint):
            given = {key: value for key, value in values.items() if key in tool.input_schema["properties"]}
            call.raw(tool.name.removeprefix("autocontext_"), given)
        call("run_tournament", scenario_name="resource_trader", strategy={}, matches=20, seed_base=0)
    heard = "\n".join(call.heard)
    assert any(text in heard for text in learn) and not [text for text in sealed if text in heard]
    assert autoctx.export("replies").package.task_prompt[:20] in heard
    assert not [
        line
        for line in Path("specs/replies.yaml").read_text().split("cases:")[1].splitlines()
        if len(line) > 40 and line[6:40] in heard
    ]
    assert cases.sealed_marks(database()) == before and scenarios.names(database()) == [
        "data",
        "resource_trader",
    ]


def test_a_killed_campaign_gives_its_share_back_once_it_is_stopped(cli):
    cli("campaign", "schedule", write_campaign(["resource_trader"], schedule="03:00", timezone="UTC"))
    with in_process(max_rollouts=100_000) as call:
        job = call("start_campaign", name="night")["job_id"]
        wait_until(lambda: stored_jobs.find(database(), job).ledgers)
        found = subprocess.run(["pgrep", "-f", f"autoctx.api.jobs {job}"], capture_output=True, text=True)
        os.kill(int(found.stdout.split()[0]), signal.SIGKILL)
        wait_until(lambda: call("job_status", job_id=job)["status"] == "interrupted", pause=0.2)
        held = call("capabilities")["left"]["max_rollouts"]
        call("stop_job", job_id=job)
        assert held < call("capabilities")["left"]["max_rollouts"]
