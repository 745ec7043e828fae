"""What the views of a run and a generation hold: answers, failures, intervals, costs and diffs."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from harness import add
from judging import RUBRIC, question, team
from starlette.testclient import TestClient
from support import advised, database, learner, rows

import autoctx
from autoctx.core.case import Attempt, Case, Cost, Outcome
from autoctx.core.codec import encode
from autoctx.core.judge import Rubric
from autoctx.core.workspace import Workspace
from autoctx.gates import stats
from autoctx.reports.answers import generation_view
from autoctx.reports.views import run_view
from autoctx.serve import page
from autoctx.serve.http import create_app
from autoctx.store import cases, memory, runs

pytestmark = pytest.mark.usefixtures("workspace")


def counted(view):
    """The failures that the analysis counts, and those that the view lists for it."""
    said = int(re.search(r"(\d+) of \d+ attempts fell short", view.generation.analysis)[1])
    return said, [one for one in view.parent_attempts if one.analysed and one.failed]


@pytest.mark.long
def test_a_generation_lists_both_sides_answers_and_a_saved_report_the_whole_diff():
    result = autoctx.improve(rows(300), agent=learner, gens=1, seed=0, run_id="r")
    view = generation_view(database(), "r", 1)
    said, listed = counted(view)
    assert said == len(listed) > 0 and {one.outcome.output for one in listed} == {"unknown"}
    parents = {one.case.input: one.outcome for one in view.parent_attempts}
    assert all(one.parent_score == parents[one.case.input].score for one in view.attempts)
    assert sum(not one.failed for one in view.attempts) == view.generation.wins > 0

    sealed = {case.input for case in cases.load(database(), runs.config(database(), "r").definition.sealed)}
    assert sealed and sealed.isdisjoint(parents)

    html = page.report(database(), "r").html
    answers = json.loads(re.search(r'id="snapshot">(.*?)</script>', html)[1])["answers"]
    changes = answers["/diff?before={}&after={}".format(*result.compared)]["changes"]
    assert len(changes[-1]["lines"]) > 100 and not any(change["more"] for change in changes)


@pytest.mark.long
def test_a_win_at_othello_is_no_failure(monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MATCHES_PER_GENERATION", "12")
    autoctx.improve("othello", gens=1, run_id="r", seed=0, max_rollouts=60)
    view = generation_view(database(), "r", 1)
    said, listed = counted(view)
    played = [*view.parent_attempts, *view.attempts]
    assert said == len(listed) and "Won" not in view.generation.analysis
    assert {(one.outcome.output.startswith("won"), one.failed) for one in played} == {
        (True, False),
        (False, True),
    }


@pytest.mark.long
def test_the_curves_interval_counts_a_group_once():
    data = [row | {"customer": f"c{number // 8}"} for number, row in enumerate(rows(80))]
    add("When the note mentions topic0x, answer red")
    autoctx.improve(
        data, agent=advised, input="text", expected="label", group="customer", gens=1, seed=0, run_id="r"
    )
    (point,) = run_view(database(), "r").points
    groups = {one.case.group for one in generation_view(database(), "r", 1).attempts}
    once_each = stats.score([point.value] * len(groups))
    assert len(groups) < point.cases and point.high - point.low >= once_each.high - once_each.low


def test_a_point_has_each_sides_mean_cost_and_no_price_if_one_is_unknown():
    autoctx.improve(rows(20), agent=learner, gens=1, seed=0, run_id="r")
    (row,), sides = runs.generations(database(), "r"), {"parent": (0.01, 0.03), "child": (0.01, None)}
    played = [
        runs.StoredAttempt(2, stage, "", encode(Attempt(Case("a"), Outcome(1, cost=Cost(usd, tokens, 5)))))
        for stage, prices in sides.items()
        for usd, tokens in zip(prices, (100, 300), strict=True)
    ]
    runs.add_generation(database(), replace(row, generation_index=2), played)
    (point,) = run_view(database(), "r", after=1).points
    assert (point.parent_cost, point.cost) == (Cost(0.02, 200, 5), Cost(None, 200, 5))


@pytest.mark.long
def test_a_run_id_that_is_used_again_gets_all_the_new_runs_points(fixed_examples):
    autoctx.improve(rows(40), agent=learner, gens=2, seed=0, run_id="r")
    with TestClient(create_app(Workspace())) as client:
        old = client.get("/api/runs/r").json()
        known = {"after": 2, "created_at": old["run"]["created_at"]}
        assert client.get("/api/runs/r", params=known).json()["points"] == []
        shutil.rmtree("runs"), shutil.rmtree("knowledge")
        autoctx.improve(rows(40, 500), agent=learner, gens=1, seed=0, run_id="r")
        new = client.get("/api/runs/r", params=known).json()
    assert (new["after"], len(new["points"])) == (0, 1) and new["points"][0] != old["points"][0]


@pytest.mark.long
def test_a_score_belongs_to_the_rubric_of_the_run_whose_output_it_is(model):
    team(model)
    data, reworded = [{"text": question(number)} for number in range(12)], "No fruit is named at all."
    autoctx.improve(data, rubric=RUBRIC, gens=1, seed=0, run_id="old")
    autoctx.improve(data, rubric=reworded, gens=0, seed=0, run_id="new")
    with TestClient(create_app(Workspace())) as client:
        played = client.get("/api/runs/old/generations/1").json()["attempts"][0]
        body = {"input": played["case"]["input"], "output": played["outcome"]["output"], "score": 0.9}
        client.post("/api/scenarios/data/scores", json=body | {"run": "old"}).raise_for_status()
        assert client.get("/api/runs/old/generations/1").json()["attempts"][0]["human_score"] == 0.9
        assert client.post("/api/scenarios/data/scores", json=body | {"run": "none"}).status_code == 400
    assert [len(memory.human_scores(database(), Rubric(text))) for text in (RUBRIC, reworded)] == [1, 0]
