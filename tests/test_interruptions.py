"""Kills, Ctrl-C, stop and the clock, through the installed command."""

import json
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from support import agent_calls, command_agent, is_alive, rows, wait_until, write_csv

pytestmark = pytest.mark.slow

RUN = ("run", "data.csv", "--run-id", "r", "--seed", 3, "--gens", 2, "--concurrency", 3)


def begin(cli, extra="", *flags):
    write_csv(rows())
    return cli.start(*RUN, "--agent", command_agent(extra), "--json", *flags)


def repeats():
    return sum(times - 1 for times in Counter(agent_calls()).values())


def test_a_run_killed_at_many_points_repeats_only_calls_in_doubt_and_ends_as_an_unbroken_one(
    cli, monkeypatch
):
    home = Path.cwd()
    (home / "unbroken").mkdir()
    monkeypatch.chdir(home / "unbroken")
    unbroken = json.loads(begin(cli).communicate()[0])
    expected = agent_calls()
    assert unbroken["promoted"]

    monkeypatch.chdir(home)
    process = begin(cli, "time.sleep(0.02)")
    total = len(expected)
    for distinct in (1, 22, 45, 70, total - 50, total - 30, total - 10):  # the last two are in the trial
        wait_until(lambda n=distinct: len(set(agent_calls())) >= n)
        process.kill()
        process.wait()
        assert cli.json("status", "r")["run"]["status"] == "interrupted"
        write_csv(rows(3))  # a resumed run reads its rows from the store
        process = cli.start("resume", "r", "--json")
    result = json.loads(process.communicate()[0])

    assert set(agent_calls()) == set(expected)
    assert 0 < repeats() <= result["spend"]["in_doubt"] <= 7 * 3
    assert result["spend"]["rollouts"] == total + result["spend"]["in_doubt"]
    assert (result["served"], result["verdict"]) == (unbroken["served"], unbroken["verdict"])
    assert cli.json("verify")["trials"] == 1


def test_a_second_process_is_refused_and_stop_loses_nothing(cli):
    process = begin(cli, "while os.path.exists('hold'): time.sleep(0.01)")
    Path("hold").touch()
    wait_until(agent_calls)
    assert "already running" in cli.error("resume", "r")
    assert "already running" in cli.error(*RUN)
    status = cli.json("status", "r")
    assert (status["run"]["status"], status["spend"]["in_doubt"]) == ("running", 0)

    watcher = cli.start("watch", "r", "--ndjson")
    assert json.loads(watcher.stdout.readline())["run"]["status"] == "running"
    cli("stop", "r")
    Path("hold").unlink()
    assert json.loads(process.communicate()[0])["status"] == "stopped"
    assert json.loads(watcher.stdout.readlines()[-1])["run"]["status"] == "stopped"
    assert "already exists" in cli.error(*RUN)
    result = cli.json("resume", "r")
    assert (result["promoted"], result["spend"]["in_doubt"], repeats()) == (True, 0, 0)


def test_ctrl_c_finishes_the_calls_in_flight(cli):
    process = begin(cli, "time.sleep(0.05)")
    wait_until(lambda: len(agent_calls()) > 25)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, json.loads(out)["status"], "Traceback" in err) == (130, "stopped", False)
    assert (cli.json("resume", "r")["promoted"], repeats()) == (True, 0)


@pytest.mark.parametrize("sent", [[signal.SIGKILL], [signal.SIGTERM], [signal.SIGINT, signal.SIGINT]])
def test_a_hung_agent_does_not_outlive_its_run(cli, sent):
    process = begin(cli, "open('pid', 'w').write(str(os.getpid())); time.sleep(600)")
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
    time.sleep(1)  # on a busy machine the agent can get this far before the reaper is told of it
    for number in sent:
        process.send_signal(number)
        time.sleep(1)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    wait_until(lambda: not is_alive(Path("pid").read_text()), seconds=10)
    assert cli.json("status", "r")["spend"]["in_doubt"] == 1


def test_the_minute_cap_ends_a_run_whose_agent_hangs(cli):
    process = begin(cli, "time.sleep(600)", "--max-minutes", 0.2)
    result = json.loads(process.communicate(timeout=100)[0])
    assert (result["status"], result["stop_reason"], result["promoted"]) == (
        "completed",
        "max_minutes",
        False,
    )
