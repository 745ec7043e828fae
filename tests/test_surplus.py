"""A run that has met its learn cases, and has a large gain in sight, takes more from the sealed ones."""

import json
import re

import pytest
from harness import improve, stop_at
from hidden_rules import methods
from hidden_rules.task import Task, Variant
from loopback import Say
from support import database, repeats, sides

import autoctx
from autoctx.api.runs import plan as plan_of
from autoctx.core.case import Case
from autoctx.gates import budget
from autoctx.store import cases, scenarios, trials

pytestmark = pytest.mark.usefixtures("workspace")
ROWS = [{"text": f"note {n} is about topic{n % 25}x", "label": f"desk{n % 25 % 12}"} for n in range(100)]
SEALED = sides(ROWS)[1]


def obeys(text, context):
    topic = text.split()[-1]
    return next((line.split()[-1] for line in str(context).splitlines() if topic in line), "unknown")


def coach(seen):
    failures = seen.text.partition("<failures>")[2].partition("</failures>")[0]
    topics = dict.fromkeys(map(int, re.findall(r"topic(\d+)x", failures)))
    return Say(json.dumps({"rules": [f"A note about topic{n}x goes to desk{n % 12}" for n in topics]}))


@pytest.fixture
def strong(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    model.roles["coach"] = coach
    return model


def sealed_now():
    return {
        case.input for case in cases.load(database(), scenarios.get(database(), "data").definition.sealed)
    }


@pytest.mark.long
def test_the_trial_keeps_the_pairs_that_it_needs_and_no_role_has_read_those(strong):
    result, _ = improve(ROWS, agent=obeys, examples="none")
    (trial,) = trials.every(database())
    tested = {case.input for case in cases.load(database(), trial.case_set)}
    assert result.promoted and tested == sealed_now() < SEALED and 12 <= len(tested) <= 30
    read = {row["text"] for row in ROWS if any(row["text"] in seen.text for seen in strong.seen)}
    assert read & SEALED and not read & tested

    plan = plan_of(ROWS, agent=obeys)
    assert (plan.learn_cases, plan.sealed_cases) == (100 - len(tested), len(tested))


@pytest.mark.long
def test_a_run_that_stops_as_it_unseals_resumes_with_the_same_split_and_pays_nothing_twice(strong):
    calls = []

    def agent(text, context):
        calls.append((text, str(context)))
        return obeys(text, context)

    listener = stop_at("cases_unsealed", "r")
    assert (
        autoctx.improve(ROWS, agent=agent, examples="none", run_id="r", on_event=listener).status == "stopped"
    )
    assert len(SEALED - (left := sealed_now())) > 10
    assert autoctx.resume("r", agent=agent).promoted and sealed_now() <= left
    assert (repeats(strong), len(calls)) == (0, len(set(calls)))


@pytest.mark.long
def test_a_moderate_gain_keeps_every_sealed_case(strong):
    def mostly_right(text, context):
        return obeys(text, context) if int(text.split()[1]) % 25 < 7 else ROWS[int(text.split()[1])]["label"]

    assert improve(ROWS, agent=mostly_right, examples="none")[0].promoted and sealed_now() == SEALED


@pytest.mark.long
def test_rows_that_another_scenario_has_sealed_stay_sealed(strong):
    improve(ROWS, agent=lambda text, context: "unknown", name="other", gens=1, examples="none")
    assert improve(ROWS, agent=obeys, examples="none")[0].promoted and sealed_now() == SEALED


def test_rows_that_a_trial_has_used_stay_sealed():
    units = [[Case(f"row {n}")] for n in range(50)]
    assert len(budget.surplus(budget.Design(units, 0.025, []), 0.9, 50, ())) > 25
    assert len(budget.surplus(budget.Design(units, 0.025, []), 0.9, 7, ())) == 7
    assert budget.surplus(budget.Design(units, 0.025, [1]), 0.9, 50, ()) == []


@pytest.mark.long
def test_with_100_rows_of_hidden_rules_it_serves_more_for_having_learned_from_them(monkeypatch):
    task = Task(Variant(rows=100), 0)
    score = methods.autoctx(task, 300, 0).score
    monkeypatch.setattr(budget, "ENOUGH_TO_LEARN", 0)
    assert score > methods.autoctx(task, 300, 0).score
