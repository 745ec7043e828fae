"""A client of autocontext 0.18 parses each result's text, and finds its own keys there."""

import json

import pytest
from judging import RUBRIC, TASK, reviser, team
from loopback import Say
from mcp_caller import in_process
from test_packages import OLD

import autoctx
from autoctx.api import runs
from autoctx.core.workspace import Workspace
from autoctx.runtime.start import RunEnvironment, open_job
from autoctx.serve import mcp_moved

GAME, TASK_NAME = {"scenario_name": "resource_trader"}, {"task_name": "fruit"}


@pytest.fixture
def old(workspace):
    with in_process() as call:

        def ask(tool, /, **arguments):
            return json.loads(call.raw(tool, arguments).content[0].text)

        ask.caller = call
        yield ask


@pytest.mark.long
def test_games_runs_and_knowledge(old, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "6")
    run = autoctx.improve("resource_trader", gens=6)
    if not run.promoted:
        autoctx.promote("resource_trader", force=True)
    rows = old("run_status", run_id=run.run_id)
    assert [row["generation_index"] for row in rows] == [*range(1, 7)]
    assert rows[-1]["best_score"] == run.best_score
    assert old.caller("run_status", run_id=run.run_id)["status"] == "completed"
    state = old("solve_status", job_id=run.run_id)
    assert (state["scenario_name"], state["progress"], state["generations"]) == (run.scenario, 6, 6)

    package = old("export_package", **GAME)
    [solved], [found] = old("list_solved"), old("search_strategies", query="traders")
    assert (solved["name"], solved["completed_runs"], found["scenario"]) == (run.scenario, 1, run.scenario)
    assert solved["best_score"] == found["best_score"] == package["best_score"] > 0
    skill = old("export_skill", **GAME)
    assert all(skill[key] == package[key] for key in ("best_strategy", "best_elo", "lessons", "playbook"))
    othello = old("skill_discover", query="othello")[0]
    assert (othello["name"], othello["scenario_type"], othello["best_score"]) == ("othello", "game", None)
    assert {"name": "othello"} in old("skill_manifest")["scenarios"]
    assert all(one["rules_preview"] == one["description"] for one in old("list_scenarios"))
    assert "corner_weight" in old("describe_scenario", scenario_name="othello")["strategy_interface"]

    matches = [old("run_match", **GAME, strategy="{}", seed=seed) for seed in range(8)]
    assert {match["winner"] for match in matches} >= {"challenger", "incumbent"}
    assert all((match["winner"] == "challenger") == (match["score"] > 0.5) for match in matches)
    assert matches[0]["summary"] and matches[0]["metrics"]["costs"] >= 0
    assert old("evaluate_strategy", **GAME, strategy="{}")["scenario"] == run.scenario

    code = "def validate_strategy(strategy, scenario):\n    return False, ['never']\n"
    harness = {"artifact_type": "harness", "name": "no", "scenario": run.scenario, "source_code": code}
    assert old("validate_strategy_against_harness", **GAME, strategy="{}")["harness_passed"]
    published = old("publish_artifact", artifact_data=json.dumps(harness))
    assert old("fetch_artifact", artifact_id=published["artifact_id"])["name"] == "no"
    assert not old("validate_strategy_against_harness", **GAME, strategy="{}")["harness_passed"]
    imported = old("import_package", package_data=json.dumps(OLD), conflict_policy="overwrite")
    assert (imported["scenario_name"], imported["conflict_policy"]) == ("grid_ctf", "overwrite")
    assert old("distill_status")["active_jobs"] == 0


@pytest.mark.long
def test_a_judged_task_from_its_creation_through_the_queue(old, model):
    team(model)
    model.roles["competitor"] = lambda seen: reviser(seen) if "## Output" in seen.text else Say("apple")
    task = {"name": "fruit", "task_prompt": TASK, "rubric": RUBRIC, "generations": 2, "max_rounds": 3}
    made = old("create_agent_task", **task, required_concepts='["apple"]', objective_verification=None)
    [listed] = old("list_agent_tasks")
    assert (made["status"], listed["task_prompt_preview"]) == ("created", TASK)
    assert (listed["max_rounds"], listed["required_concepts"]) == (6, ["apple"])
    assert old("describe_scenario", scenario_name="fruit")["evaluation_criteria"] == RUBRIC
    assert old("evaluate_output", **TASK_NAME, output="apple")["task_name"] == "fruit"
    assert old("generate_output", **TASK_NAME)["model"] == "small"
    old("record_feedback", scenario_name="fruit", agent_output="pear", human_notes="Wrong.")
    assert old("get_feedback", scenario_name="fruit")[0]["scenario_name"] == "fruit"
    assert old("export_agent_task_skill", **TASK_NAME)["best_output"] is None

    queued = old("queue_improvement_run", **TASK_NAME, initial_output="apple", priority=2, browser_url="")
    task_id = queued["task_id"]
    assert (queued["status"], queued["priority"]) == ("queued", 2)
    assert old("get_task_result", task_id=task_id)["status"] == "pending"
    assert old.caller("get_task_result", task_id=task_id)["status"] == "waiting"
    with open_job(RunEnvironment(Workspace()), "fruit", task_id, {}, None, None) as run:  # as `up` does
        runs._drive(run)

    result = old("get_task_result", task_id=task_id)
    assert (result["id"], result["spec_name"], result["priority"]) == (task_id, "fruit", 2)
    assert [one["score"] for one in result["rounds"]] == pytest.approx([1 / 3, 2 / 3, 1], abs=0.01)
    best, whole = old("get_best_output", **TASK_NAME), {"best_score": 1, "best_output": "apple banana cherry"}
    for found in (result, best):
        assert found.items() >= (whole | {"total_rounds": 3, "met_threshold": True}).items()
    assert best["task_id"] == task_id and best["completed_at"] > result["created_at"]
    [ended] = (queue := old("get_queue_status"))["recent_completed"]
    assert (ended["id"], ended["best_score"], queue["running_count"]) == (task_id, 1, 0)
    assert old("export_agent_task_skill", **TASK_NAME).items() >= (whole | {"rubric": RUBRIC}).items()
    assert old("delete_agent_task", name="fruit")["status"] == "deleted"


def test_what_has_gone_names_its_replacement(old):
    task = {"name": "fruit", "task_prompt": TASK, "rubric": RUBRIC}
    refused = old("create_agent_task", **task, objective_verification='{"ground_truth": []}')
    assert "required_concepts" in refused["error"] and old("list_agent_tasks") == []
    assert "reference_context" in old("queue_improvement_run", **TASK_NAME, browser_url="page")["error"]
    assert "start_run" in old.caller.error("sandbox_create", **GAME)
    assert "job_status" in old("list_monitor_alerts_tool")["error"]
    assert "no scenario" in old("get_agent_task", name="nothing")["error"]
    call = old.caller
    unprefixed = call.portal.call(call.client.call_tool, "solve_scenario", {"description": "a goal"})
    assert "needs a model" in unprefixed.structured_content["error"]
    assert set(mcp_moved.KEYS) <= {tool.name.removeprefix("autocontext_") for tool in call.tools}
