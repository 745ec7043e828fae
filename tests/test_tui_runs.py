"""Starting, following and stopping runs from the dashboard, and its two commands on a terminal."""

import shlex
import subprocess
import sys

import pytest
from harness import ROWS, improve
from piloting import dashboard, piloted, terminal
from support import agent_calls, command_agent, database, wait_until, write_csv

from autoctx.api import status
from autoctx.core.model import Caps
from autoctx.reports import views
from autoctx.store import jobs, runs

GATE = "while os.path.exists('closed'): time.sleep(0.05)"


@pytest.fixture
def gate(workspace):
    """While this file is there, the agent of `command_agent(GATE)` does not answer."""
    (closed := workspace / "closed").touch()
    yield closed
    closed.unlink(missing_ok=True)


@pytest.mark.long
@piloted
async def test_nothing_starts_without_a_cap_and_a_yes_and_bad_input_is_explained(workspace):
    async with dashboard() as person:
        await person.sees("No runs yet")
        await person.does("n", "Scenario or file")
        await person.does("enter", "Name a scenario")
        await person.press("escape")
        person.fills(source="grid_ctf", max_usd="")
        await person.does("enter", "Give a cap")
        await person.does("y escape", "Scenario or file")
        for wrong, said in (
            ({"max_usd": "lots"}, "'lots' is not a valid"),
            ({"max_usd": "1", "flags": "--gems 3"}, "No such option"),
            ({"flags": "--agent 'python a.py"}, "No closing quotation"),
        ):
            person.fills(**wrong)
            await person.does("enter", said)
        person.fills(max_usd="nan", flags="")
        await person.does("enter", "--max-usd cannot be nan")
        await person.press("escape")
        person.fills(max_usd="1", flags="--max-usd 7 --max-minutes 2")
        await person.does("enter", "Caps: money $7.00, minutes 2.", "Plan: about")
        await person.does("enter escape escape", "No runs yet")
    assert list(workspace.iterdir()) == []


@pytest.mark.slow
@piloted
async def test_a_run_keeps_the_cap_that_was_shown_outlives_the_dashboard_and_stops_and_resumes(
    gate, monkeypatch
):
    monkeypatch.setattr(views, "REST", 0)
    flags = shlex.join(["--agent", command_agent(GATE), "--run-id", "r"])
    write_csv(ROWS[:60])
    async with dashboard() as person:
        await person.does("n", "Scenario or file")
        person.fills(source="data.csv", max_usd="", max_rollouts="150", gens="1", flags=flags)
        await person.does("enter", "Caps: rollouts 150.", "There is no cap in dollars.")
        await person.agrees("r · running", "0 of 1")
        await person.press("q")
    assert person.app.live == {"r"} and runs.config(database(), "r").caps == Caps(max_rollouts=150)
    wait_until(agent_calls)

    async with dashboard() as person:
        await person.sees("1 run live")
        await person.does("enter", "r · running")
        await person.does("s", "Stop r?")
        await person.agrees("r · stopping")
        gate.unlink()
        await person.sees("r · stopped", "r Resume")
        await person.until(lambda: not jobs.live(database()))
        await person.does("r", "Go on with r", "150")
        person.fills(max_rollouts="160")
        await person.does("enter", "Caps: rollouts 160.", "spent so far")
        await person.agrees("r · completed", "generation 1 of 1", "of 160")
        await person.until(lambda: not jobs.live(database()))

        await person.does("n", "A new run")
        person.fills(max_usd="", max_rollouts="50", flags="--run-id r")
        await person.does("enter", "Start this run?")
        await person.agrees("already exists")
    assert [run.run_id for run in status.all_runs(database())] == ["r"]


@pytest.mark.slow
def test_on_a_terminal_watch_opens_the_dashboard_and_ends_with_the_run(cli, gate):
    cli.start("run", write_csv(ROWS[:40]), "--agent", command_agent(GATE), "--gens", 1, "--run-id", "r")
    wait_until(agent_calls)
    for arguments, key, code in ((["tui"], "\x03", 130), (["watch", "r"], "q", 0)):
        with terminal(*arguments) as shown:
            shown.sees("running")
            shown.type(key)
            ended, text = shown.left_behind()
        assert ended == code and "r goes on. To end it: autoctx stop r" in text
    with terminal("watch", "r") as shown:
        shown.sees("Verdict")
        gate.unlink()
        code, text = shown.left_behind()
    assert code == 0 and "gen 1: score" in text and "r on data: completed" in text and "goes on" not in text


@pytest.mark.long
def test_without_a_terminal_it_says_so_or_prints_its_view(cli):
    improve(ROWS[:40], run_id="r", gens=1)
    assert "needs a terminal" in cli("tui", code=2).stderr
    assert [row["run"]["run_id"] for row in cli.json("tui")["runs"]] == ["r"]
    assert len(cli.json("tui", "r")["points"]) == 1
    assert "There is no run 'x'" in cli.error("tui", "x")
    assert "gen 1: score" in cli("watch", "r").stdout


def test_help_and_a_piped_watch_do_not_import_textual(here):
    code = (
        "import sys; from autoctx.cli.main import main\n"
        "for sys.argv[1:] in (['--help'], ['tui', '--help'], ['watch', 'r']): main()\n"
        "print('textual' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert " tui " in printed and printed.endswith("False\n")
