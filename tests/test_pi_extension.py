"""The real Pi loads the extension, and a loopback model calls its tools."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from coding import settings_for, write_files
from harness import add
from judging import RUBRIC, TASK, fair, reviser
from loopback import Raw, Say
from npm_package import ROOT, path_with_engine
from record_agents import QUIET
from streaming import Streaming, Use
from support import database, lesson, wait_until
from trying import LESSON, with_draft

import autoctx
from autoctx.api import campaigns, jobs
from autoctx.store import jobs as background
from autoctx.store import memory

EXTENSION = ROOT / "clients/pi"
PI = EXTENSION / "node_modules/.bin/pi"
NODE = shutil.which("node", path=f"{ROOT}/build/pi-node/bin{os.pathsep}{os.environ['PATH']}")


def can_run():
    version = NODE and subprocess.run([NODE, "-v"], capture_output=True, text=True).stdout
    return version and PI.exists() and [*map(int, version[1:].split(".")[:2])] >= [22, 19]


pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_run(), reason="`make test` installs Pi and Node 22"),
]
FRUITS = {"task": TASK, "rubric": RUBRIC}


class Pi:
    """Pi in a home of its own, with the extension installed as the manual says."""

    def __init__(self, home, model):
        self.home, self.model = home, model
        write_files(home, settings_for(model.url))
        self.run("install", EXTENSION)

    @property
    def environ(self):
        return os.environ | QUIET | {"HOME": str(self.home), "PATH": path_with_engine()}

    def run(self, *arguments):
        argv = [NODE, PI, *map(str, arguments)]
        done = subprocess.run(argv, input="", capture_output=True, text=True, env=self.environ, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def ask(self, *arguments, replies):
        self.model.seen.clear()
        self.model.script[:] = replies
        return self.run("--mode", "json", "--no-session", "--offline", *arguments)

    def use(self, *calls, flags=()):
        """Have the model call each tool in turn. Returns the results' texts, with errors marked."""
        uses = [Use(f"autoctx_{name}", arguments) for name, arguments in calls]
        printed = self.ask(*flags, "--", "Go.", replies=[*uses, Say("Done.")]).stdout
        ends = [e for e in map(json.loads, printed.split("\n")[:-1]) if e["type"] == "tool_execution_end"]
        return ["ERROR " * end["isError"] + end["result"]["content"][0]["text"] for end in ends]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Streaming() as model:
        yield Pi(tmp_path_factory.mktemp("home"), model)


@pytest.fixture
def pi(installed, workspace, model):
    model.roles |= {"judge": fair, "competitor": reviser}
    return installed


def test_pi_calls_each_tool(pi):
    judged, revised, listed, queued, started, status, unknown, path = pi.use(
        ("judge", FRUITS | {"output": "apple --help"}),
        ("improve", FRUITS | {"output": "apple"}),
        ("scenarios", {}),
        ("queue", FRUITS | {"output": "banana", "priority": 3}),
        ("improve", {"scenario": "grid_ctf", "rounds": 1}),
        ("status", {}),
        ("status", {"job": "none"}),
        ("improve", {"scenario": "../data.csv"}),
        flags=["--autoctx-max-calls", 400],
    )
    (saved,) = Path("specs").glob("*.yaml")
    assert judged.startswith(f"Score: 0.33 (scenario {saved.stem})") and "It lacks banana." in judged
    assert ": completed." in revised and revised.endswith("Best output:\napple banana cherry")
    assert "- grid_ctf (game)" in listed and f"- {saved.stem} (" in listed
    (waiting,) = campaigns.queue_status(database())
    assert (waiting.priority, waiting.scenario) == (3, saved.stem) and "autoctx up" in queued
    assert f"- {waiting.run_id} on {saved.stem}: waiting" in status and " of 400 calls" in status
    assert unknown.startswith("ERROR") and path.startswith("ERROR There is no scenario")

    job = started.split()[1]
    wait_until(lambda: jobs.job_status(database(), job).status != "running", 600, 0.5)  # it has outlived Pi
    (ended,) = pi.use(("status", {"job": job}))
    assert ended.startswith(f"Job {job} on grid_ctf: completed.") and "Cost: " in ended


def test_nothing_is_spent_without_the_users_cap_or_beyond_it(pi, model):
    calls = [(tool, FRUITS | {"output": "apple"}) for tool in ("judge", "improve", "queue")]
    *refusals, status, listed = pi.use(*calls, ("status", {}), ("scenarios", {}))
    assert [said.startswith("ERROR") and "--autoctx-max-usd" in said for said in refusals] == [True] * 3
    assert "no cap" in status and "grid_ctf" in listed
    assert model.seen == [] and not Path("specs").exists()

    said = []
    for outputs in (["apple", "banana", "cherry"], ["fig"]):  # starting Pi again gains nothing
        calls = [("judge", FRUITS | {"output": output}) for output in outputs]
        said += pi.use(*calls, flags=["--autoctx-max-calls", 2])
    assert [one.split()[0] for one in said] == ["Score:", "Score:", "ERROR", "ERROR"]
    assert len(model.seen) == 2 and "0 is free" in said[-1]


def test_stopping_the_tool_stops_its_revision(pi, model):
    def slow_judge(seen):
        asked.set()
        release.wait(600)
        return fair(seen)

    def until(kind):
        return next(event for event in map(json.loads, process.stdout) if event["type"] == kind)

    asked, release = threading.Event(), threading.Event()
    model.roles["judge"] = slow_judge
    pi.model.script[:] = [Use("autoctx_improve", FRUITS | {"output": "apple"})]
    argv = [NODE, PI, "--mode", "rpc", "--no-session", "--offline", "--autoctx-max-calls", "100"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, **pipes, text=True, env=pi.environ) as process:
        print(json.dumps({"type": "prompt", "message": "Go."}), file=process.stdin, flush=True)
        job = until("tool_execution_update")["partialResult"]["content"][0]["text"].split()[1]
        assert asked.wait(600)
        print(json.dumps({"type": "abort"}), file=process.stdin, flush=True)
        until("agent_settled")
        process.communicate(timeout=600)
    assert background.find(database(), job).stop_requested
    release.set()
    wait_until(lambda: jobs.job_status(database(), job).status != "running", 600, 0.5)
    assert jobs.job_status(database(), job).status == "stopped"


def records():
    return [(r.input, r.output, r.score, r.feedback) for r in memory.standing_records(database(), "data")]


def test_the_proven_context_is_shown_and_finished_tasks_are_recorded_and_rated(pi):
    with_draft()
    autoctx.promote("data", force=True)
    add(lesson(2))
    prompts = ["Route the note «ünï».", "/autoctx-rate bad It is red.", "And another.", "A third."]
    replies = [Use("bash", {"command": "echo private"}), Say("blue"), Say("green"), Raw(400)]
    pi.ask("--autoctx-scenario", "data", "--", *prompts, "/autoctx-rate good", replies=replies)
    system = pi.model.seen[0].body["system"]
    assert f"<autoctx>\n{autoctx.load_context('data')}\n</autoctx>" in system
    assert LESSON in system and lesson(2) not in system
    expected = [(prompts[0], "blue", 0, "It is red."), (prompts[2], "green", None, "")]
    assert records() == expected

    pi.ask("--autoctx-scenario", "data", "--autoctx-no-records", "--", "Unrecorded.", replies=[Say("red")])
    assert LESSON in pi.model.seen[0].text
    pi.ask("--", "With no scenario.", replies=[Say("red")])
    assert LESSON not in pi.model.seen[0].text and records() == expected


def test_without_an_engine_pi_still_answers_and_says_what_is_missing(pi, monkeypatch):
    monkeypatch.setenv("AUTOCTX_ENGINE", "missing")
    replies = [Use("autoctx_scenarios", {}), Say("Done.")]
    done = pi.ask("--autoctx-scenario", "data", "--", "Go.", replies=replies)
    assert "The Python engine was not found" in pi.model.seen[1].text
    assert "No context is shown" in done.stderr and "The task is not recorded" in done.stderr
