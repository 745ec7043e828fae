"""Seeded runs against a record of their digests, claim keys, prompts and verdicts.

A change that only moves code must leave the record as it is. After a change that is meant to alter the
search, write it again with `RECORD=1 pytest tests/test_recorded_runs.py`, and read the diff.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from judging import RUBRIC, TASK, fair, question, reviser, team
from loopback import Say
from support import database, lesson, rows, two_tasks, write_campaign, write_csv

import autoctx
from autoctx.scenarios.registry import load_plugin
from autoctx_runtime.text import digest

pytestmark = pytest.mark.usefixtures("workspace")
RECORD = Path(__file__).with_name("recordings") / "runs.json"
AGENT = """
import re

def answer(text, context):
    topic = re.search(r"topic\\d+x", text)[0]
    told = [line.split()[-1].strip(".") for line in str(context).splitlines() if topic in line]
    return told[-1] if told else "red"
"""
OWN = {"agent": "mine:answer", "agent_version": "1", "seed": 1}
SEEDED = {"seed": 1, "run_id": "r"}
TABLES = {
    "generations": "SELECT parent, child, proposer, gate_decision, reason, elo FROM generations",
    "trials": "SELECT * EXCLUDE (run_id, created_at, updated_at, live) FROM trials",
    "runs": "SELECT epoch, status, stop_reason, note, draft FROM runs",
    "search": "SELECT md5(regexp_replace(search, '[0-9]{4}-[0-9]{2}-[0-9]{2}', 'today')) FROM runs",
    "steps": "SELECT key, md5(value) FROM steps WHERE key NOT LIKE 'measures of %'",
    "claims": "SELECT purpose, count(*), md5(string_agg(key, '' ORDER BY key)) FROM claims GROUP BY purpose",
}


@pytest.fixture
def named_model(model, monkeypatch):
    """Keys hold a model's address, so the loopback model is reached as the proxy of a fixed one."""
    monkeypatch.setenv("AUTOCONTEXT_AGENT_BASE_URL", "http://model.invalid/v1")
    monkeypatch.setenv("http_proxy", model.url)
    return model


@pytest.fixture
def check(request):
    Path("mine.py").write_text(AGENT)

    def against_record(model=None, tables=tuple(TABLES)):
        db = database()
        with db.transaction():
            found = {name: sorted(json.dumps(row) for row in db.query(TABLES[name])) for name in tables}
        if model:
            found["requests"] = [digest(sorted(json.dumps(seen.body) for seen in model.seen))]
        record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
        if os.environ.get("RECORD"):
            record[request.node.name] = found
            RECORD.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
        assert found == record[request.node.name]

    return against_record


@pytest.mark.parametrize(
    ("game", "epoch"),
    [
        ("grid_ctf", "1b273b75d24a67e295027e0dbbfc353a"),
        ("othello", "7df1cc97e4201f81a0c82ef6fb81a4d7"),
        ("resource_trader", "cd98f57d2797fe8e4bad1cf530ddbbda"),
    ],
)
def test_a_built_in_games_epoch_is_the_released_one(game, epoch):
    assert load_plugin(game).epoch == epoch


def test_a_data_file(check):
    assert autoctx.improve(write_csv(rows()), max_rollouts=700, run_id="r", **OWN).promoted
    check()


@pytest.mark.long
def test_a_data_file_with_every_role_a_hint_and_an_edit(check, named_model, monkeypatch, fixed_examples):
    monkeypatch.setenv("AUTOCONTEXT_ARCHITECT_EVERY_N_GENS", "2")
    topics = iter(range(1, 99))
    named_model.roles["coach"] = lambda seen: Say(json.dumps({"lessons": [lesson(next(topics))]}))
    autoctx.improve(write_csv(rows()), gens=5, tools=True, run_id="first", **OWN)
    with Path("knowledge/data/playbook.md").open("a") as playbook:
        playbook.write(f"\n## Lessons\n\n- {lesson(15)}\n")
    autoctx.improve("data", gens=4, run_id="second", **OWN)
    check(named_model)


@pytest.mark.long
@pytest.mark.parametrize("name", ["grid_ctf", "othello", "resource_trader", "customer_migration"])
def test_an_environment(check, name):
    autoctx.improve(name, gens=4, max_rollouts=500, **SEEDED)
    check()


@pytest.mark.long
def test_a_game_with_a_model(check, named_model):
    shares = iter(range(1, 99))
    named_model.roles["competitor"] = lambda seen: Say(json.dumps({"aggression": next(shares) / 10}))
    autoctx.improve("grid_ctf", gens=4, max_rollouts=400, **SEEDED)
    check(named_model)


@pytest.mark.long
def test_a_judged_task(check, named_model):
    team(named_model)
    data = [{"text": question(number)} for number in range(80)]
    assert autoctx.improve(data, rubric=RUBRIC, gens=2, **SEEDED).promoted
    check(named_model)


def test_a_revision(check, named_model):
    named_model.roles |= {"judge": fair, "competitor": reviser}
    assert autoctx.revise(TASK, "apple", RUBRIC).met_threshold
    check(named_model, ("generations",))


@pytest.mark.long
def test_a_study(check):
    shutil.copy(Path(__file__).parents[1] / "examples" / "tour" / "tour.py", ".")
    command = {"command": "python3 -S tour.py {seed}", "metric": "length", "minimize": True}
    autoctx.evolve("tour.py", gens=3, **command, **SEEDED)
    check(tables=("generations", "steps"))


@pytest.mark.long
def test_a_campaign(check):
    entries = [*two_tasks(**OWN, gens=3), {"scenario": "grid_ctf", "gens": 3, "seed": 1}]
    assert autoctx.run_campaign(write_campaign(entries, budget={"rollouts": 1500})).promoted
    check()
