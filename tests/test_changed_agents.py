"""A user's agent may change at any time, and no score or promotion may rest on what it used to answer."""

import argparse
import importlib
import sys
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED
from support import LABELS, TOPICS, database, learner, rows, write_csv

import autoctx
from autoctx.api import promotion, status, workspace
from autoctx.core.workspace import Workspace
from autoctx.executors import programs
from autoctx.store import runs

pytestmark = pytest.mark.usefixtures("workspace")
LEARNING = "from toy import learner as reply\n"
PERFECT = (
    "import re\n"
    "def reply(text, context):\n"
    f"    return {LABELS}[int(re.search(r'topic(\\d+)x', text)[1]) % 4]\n"
)
AGENT = """
def go(text, context):
    import brain
    with open("calls.log", "a") as log:
        log.write(text + "\\n")
    return brain.reply(text, context)
"""


@pytest.fixture(autouse=True)
def importable(monkeypatch, here):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_csv(ROWS)


def right(text, context):
    return next(row["label"] for row in rows(TOPICS) if row["text"].split()[-1] in text.split())


class Hidden:
    """An agent whose changes are out of sight, as they are behind a URL."""

    def __init__(self, stop_after=None):
        self.server, self.asked, self._stop_after = argparse.Namespace(reply=learner), [], stop_after

    def __call__(self, text, context):
        self.asked.append((text, str(context)))
        if sum(asked in SEALED for asked, _ in self.asked) == self._stop_after:
            status.stop(database(), "r")
        return self.server.reply(text, context)


def stop_in_trial(**options):
    Path("brain.py").write_text(LEARNING)
    stop = f"""
def go(text, context, answer=go):
    from pathlib import Path
    reply = answer(text, context)
    sealed = {SEALED!r}
    if text in sealed and sum(line in sealed for line in Path("calls.log").read_text().splitlines()) == 36:
        import subprocess, sys
        subprocess.run([Path(sys.executable).with_name("autoctx"), "stop", "r"])
    return reply
"""
    Path("agent.py").write_text(AGENT + stop)
    return autoctx.improve("data.csv", agent="agent:go", run_id="r", gens=1, concurrency=1, **options)


@pytest.mark.long
@pytest.mark.parametrize("version", [None, "1"])
def test_an_edit_of_an_imported_module_gives_up_the_open_trial(version):
    assert stop_in_trial(agent_version=version).status == "stopped"
    Path("brain.py").write_text(PERFECT)
    events = []
    result = autoctx.resume("r", on_event=events.append)
    assert (result.status, result.promoted, result.verdict) == ("completed", False, None)
    assert any("is given up" in event.message for event in events)
    assert workspace.verify(Workspace(), database()).problems == []


@pytest.mark.long
def test_a_new_run_finishes_no_trial_of_the_old_code():
    stop_in_trial()
    Path("brain.py").write_text(PERFECT)
    assert not autoctx.improve("data", gens=1).promoted


@pytest.mark.long
def test_a_new_run_sets_no_old_answer_against_a_new_one():
    Path("agent.py").write_text(
        "def go(text, context):\n exec(open('brain.txt').read(), names := {})\n"
        " return names['reply'](text, context)"
    )
    Path("brain.txt").write_text(LEARNING)
    assert autoctx.improve("data.csv", agent="agent:go", gens=1).promoted
    promotion.serve_previous(Workspace(), database(), "data")
    Path("brain.txt").write_text(PERFECT)
    assert not autoctx.improve("data", gens=1).promoted


@pytest.mark.long
def test_a_second_trial_of_one_run_asks_both_sides_afresh(fixed_examples):
    agent = Hidden()
    assert autoctx.improve(ROWS, agent=agent, gens=1, run_id="r").promoted
    agent.server.reply = lambda text, context: (
        right(text, context) if text in SEALED else learner(text, context)
    )
    result = autoctx.resume("r", agent=agent, gens=12)
    assert (result.verdict.decision, result.verdict.effect) == ("refused", 0)


@pytest.mark.long
@pytest.mark.parametrize(("edit", "decision"), [(learner, "promoted"), (right, "superseded")])
def test_a_trial_whose_wins_stop_at_a_resume_promotes_nothing(edit, decision):
    agent = Hidden(stop_after=21)
    assert autoctx.improve(ROWS, agent=agent, gens=1, run_id="r", concurrency=1).status == "stopped"
    agent.server.reply = edit
    assert autoctx.resume("r", agent=agent).verdict.decision == decision
    assert len(set(agent.asked)) == len(agent.asked)
    assert workspace.verify(Workspace(), database()).problems == []


@pytest.mark.long
def test_a_function_passed_as_an_object_is_watched_too(monkeypatch, here):
    stop_in_trial = Hidden(stop_after=36)
    Path("passed.py").write_text("import brain\ndef go(text, context): return inner(text, context)")
    Path("brain.py").write_text(LEARNING)
    monkeypatch.syspath_prepend(here)
    passed = importlib.import_module("passed")
    passed.inner = stop_in_trial
    del sys.modules["passed"], sys.modules["brain"]
    monkeypatch.setitem(sys.modules, "passed", passed)
    autoctx.improve(ROWS, agent=passed.go, gens=1, run_id="r", concurrency=1)
    Path("brain.py").write_text(PERFECT)
    passed.inner = right
    assert autoctx.resume("r", agent=passed.go).verdict is None


@pytest.mark.slow
def test_evaluate_and_compare_give_todays_score_unless_a_version_says_that_nothing_changed(cli):
    Path("agent.py").write_text("def go(text, context): return open('prompt.txt').read()")
    Path("prompt.txt").write_text("red"), Path("a.md").write_text("a"), Path("b.md").write_text("b")
    autoctx.improve("data.csv", agent="agent:go", gens=0, agent_version="1")
    evaluate, compare = ("evaluate", "data"), ("compare", "data", "a.md", "b.md")
    first = cli.json(*evaluate, "--agent-version", 1)
    cli(*compare, "--agent-version", 1)
    Path("prompt.txt").write_text("black")

    same = cli.json(*evaluate, "--agent-version", 1)
    assert (same["score"], same["spend"]["calls"]) == (first["score"], 0) and first["score"] > 0.1
    assert cli.json(*compare, "--agent-version", 1)["spend"]["calls"] == 0
    today = cli.json(*evaluate)
    assert (today["score"], today["spend"]["calls"], today["agent"]) == (0, len(LEARN), "agent:go")
    assert [result["score"] for result in cli.json(*compare)["results"]] == [0, 0]


@pytest.mark.slow
def test_a_scorer_is_asked_again_too():
    Path("scorer.py").write_text("def go(output): return float(open('score.txt').read())")
    Path("score.txt").write_text("0")
    autoctx.improve("data.csv", agent="toy:learner", scorer="scorer:go", gens=0)
    assert autoctx.evaluate("data").score == 0
    Path("score.txt").write_text("1")
    assert autoctx.evaluate("data").score == 1


@pytest.mark.slow
def test_evaluate_and_compare_use_and_name_todays_model(model, cli, monkeypatch):
    autoctx.improve(write_csv(rows(20)), gens=0)
    autoctx.evaluate("data")
    model.seen.clear()
    monkeypatch.setenv("AUTOCONTEXT_MODEL_COMPETITOR", "other")
    named = "Agent: the model other (openai-compatible), with a schema of the labels."
    assert named in cli("evaluate", "data").stdout
    assert autoctx.compare("data", "none", "without").model == "other"
    assert {seen.body["model"] for seen in model.seen} == {"other"}


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("python -m agent", {"agent.py": "import a.b", "a/b.py": "from . import c", "a/c.py": ""}),
        ("python -m pkg", {"pkg/__init__.py": "", "pkg/__main__.py": "from .x import y", "pkg/x.py": ""}),
        ("python app/main.py", {"app/main.py": "def f():\n  from util import g", "app/util.py": "if ("}),
        (
            "sh run.sh",
            {"run.sh": 'exec python "$(dirname "$0")/a.py"', "a.py": "import b", "b.py": "import a"},
        ),
        ("node a.mjs", {"a.mjs": "import {f} from './lib/b.js'", "lib/b.js": "require('../c')", "c.js": ""}),
    ],
)
def test_the_code_behind_a_command_is_found(here, command, files):
    for name, text in {**files, "unrelated.py": ""}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert set(programs.of_command(command, here, [here])) == {(here / name).resolve() for name in files}


@pytest.mark.long
def test_a_resumed_run_keeps_no_score_of_the_old_code_and_may_serve_its_winner():
    Path("brain.py").write_text("def reply(text, context):\n    return text[-1]\n")
    Path("agent.py").write_text(AGENT)
    autoctx.improve("data.csv", agent="agent:go", run_id="r", gens=1)
    autoctx.improve("data", gens=0)
    Path("brain.py").write_text(LEARNING)
    assert autoctx.resume("r", gens=3).promoted
    db = database()
    rows = runs.generations_of_scenario(db, "data", runs.latest_epoch(db, "data"))
    assert rows and rows == runs.generations(db, "r")[1:]
