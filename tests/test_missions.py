import sys
from pathlib import Path

import pytest
from harness import stop_at
from loopback import Say

import autoctx

pytestmark = pytest.mark.usefixtures("workspace")
AGENT = """
import os, re
told = re.findall(r"create (\\w+)", open(os.environ["AUTOCONTEXT_CONTEXT_FILE"]).read())
for name in told[-1:]:
    open(name, "w").close()
open("attempts.log", "a").write("x")
print("I made", told[-1:])
"""
VERIFIER = """
import os, sys
sys.exit(next((f"Please create {name}" for name in ("one", "two") if not os.path.exists(name)), 0))
"""


@pytest.fixture
def commands(workspace):
    Path("agent.py").write_text(AGENT)
    Path("check.py").write_text(VERIFIER)
    return {"agent": f"{sys.executable} agent.py", "verify_cmd": f"{sys.executable} check.py"}


def attempts():
    return len(Path("attempts.log").read_text())


def test_notes_carry_an_agent_to_the_goal(cli, commands):
    found = cli.json(
        "mission", "Make files", "--agent", commands["agent"], "--verify-cmd", commands["verify_cmd"]
    )
    assert (found["stop_reason"], found["met_threshold"], found["total_rounds"]) == ("verified", True, 3)
    assert attempts() == 3


@pytest.mark.long
def test_the_budget_ends_it_and_resume_repeats_no_attempt(commands):
    result = autoctx.mission("Make files", max_rollouts=2, **commands)
    assert (result.stop_reason, result.met_threshold, attempts()) == ("max_rollouts", False, 2)
    assert (autoctx.resume(result.run_id, max_rollouts=9).stop_reason, attempts()) == ("verified", 3)


@pytest.mark.long
def test_a_stopped_mission_goes_on_where_it_was(commands):
    stop = stop_at("generation_completed", "m")
    assert autoctx.mission("Make files", run_id="m", on_event=stop, **commands).status == "stopped"
    assert (autoctx.resume("m").stop_reason, attempts()) == ("verified", 3)


@pytest.mark.long
def test_a_new_mission_looks_at_the_world_as_it_is_now(commands):
    autoctx.mission("Make files", **commands)
    Path("two").unlink()
    result = autoctx.mission("Make files", **commands)
    assert (result.total_rounds, Path("two").exists()) == (2, True)


def test_an_agent_that_claims_success_is_not_believed(commands):
    result = autoctx.mission(
        "Make files", agent=lambda goal, context: "Done!", verify_cmd=commands["verify_cmd"], gens=3
    )
    assert (result.stop_reason, result.met_threshold, result.total_rounds) == ("generations", False, 3)


def test_a_missing_verifier_is_found_before_the_agent_works(cli, commands):
    assert "no-such-check" in cli.error(
        "mission", "Go", "--agent", commands["agent"], "--verify-cmd", "no-such-check"
    )
    assert not Path("attempts.log").exists()


@pytest.mark.long
def test_the_exit_status_says_that_the_verifier_never_passed(cli, commands):
    flags = ("--agent", commands["agent"], "--verify-cmd", commands["verify_cmd"], "--run-id", "m")
    assert "has not passed" in cli.error("mission", "Make files", *flags, "--gens", 1, code=1)
    assert cli.json("resume", "m", "--gens", 5)["met_threshold"]


def test_a_model_is_told_that_the_verifier_reads_its_reply_as_it_is(model):
    model.roles["agent"] = lambda seen: Say("x = 1" if "no fence" in seen.text else "```python\nx = 1\n```")
    result = autoctx.mission("Set x.", verify_cmd=f"{sys.executable} -", gens=1)
    assert result.stop_reason == "verified"


def test_code_that_a_model_fences_is_verified_alone_and_the_model_hears_what_is_wrong_with_it(model):
    Path("check.py").write_text("import sys\nexec(sys.stdin.read())\nsys.exit(f'x is {x}' if x != 2 else 0)")

    def chatty(seen):
        value = 2 if "x is 1" in seen.text else 1
        return Say(f"Here's how:\n```python\nx = {value}\n```\nUse it:\n```\nx\n```")

    model.roles["agent"] = chatty
    result = autoctx.mission("Set x.", verify_cmd=f"{sys.executable} check.py", gens=2)
    assert (result.stop_reason, result.best_output.strip()) == ("verified", "x = 2")
    assert "SyntaxError" in model.seen[-1].text


def test_a_text_that_holds_code_is_verified_whole(model):
    text = "# Usage\n```sh\nmake\n```"
    model.roles["agent"] = Say(text)
    result = autoctx.mission("Write a README.", verify_cmd="grep -q make", gens=1)
    assert (result.stop_reason, result.best_output) == ("verified", text)


def test_what_an_agent_of_the_users_prints_is_never_unfenced():
    fenced = {"agent": lambda goal, context: "```\nx = 1\n```", "gens": 1}
    assert not autoctx.mission("Set x.", verify_cmd=f"{sys.executable} -", **fenced).met_threshold
