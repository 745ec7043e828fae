"""Nights, held in this process."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from loopback import Loopback, Raw
from serving import Api
from support import command_agent, database, rows, two_tasks, write_campaign, write_csv

import autoctx
from autoctx.api import campaigns, workspace
from autoctx.core.workspace import Workspace
from autoctx.gates import shares
from autoctx.gates.shares import Progress
from autoctx.runtime import campaign
from autoctx.runtime.campaign import NightRequest, Skipped
from autoctx.runtime.start import RunEnvironment, open_job
from autoctx.store import nights, runs, trials

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
LEARNER = {"agent": "toy:learner", "gens": 2}


def checked(report):
    assert workspace.verify(Workspace(), database()).problems == []
    return report


def hold(file="night.yaml", listener=None):
    return checked(autoctx.run_campaign(file, on_event=listener))


def resume(**changes):
    return checked(autoctx.resume_campaign("night", **changes))


def at(kind, action):
    """A listener that acts on the first event of a kind."""
    waiting = [action]
    return lambda event: event.event == kind and waiting and waiting.pop()()


def stop():
    campaigns.stop_night(Workspace(), database(), "night")


def page(report):
    return Path("runs", report.night, "report.md").read_text()


def test_a_night_goes_on_past_a_failing_scenario_and_its_report_says_what_happened():
    alpha, beta = two_tasks(**LEARNER)
    broken = beta | {"agent": command_agent("if not os.path.exists('mended'): sys.exit('no such table')")}
    small = {"scenario": write_csv(rows(14 * 8, 5000)[::8], "small.csv")} | LEARNER
    with Loopback() as hook:
        hook.script = [Raw(500), Raw(200)]
        write_campaign(
            [broken, alpha, small], webhook=hook.url, budget={"calls": 2000, "false_promotions": 0.03}
        )
        report = hold()
        assert (report.status, report.promoted, report.webhook) == ("completed", ["alpha"], "delivered")
        assert [seen.body["promoted"] for seen in hook.seen] == [["alpha"]] * 2
        assert "beta failed" in hook.seen[-1].body["text"]

        assert [trial.level for trial in trials.every(database())] == [pytest.approx(0.03 / 3 / 2)]
        assert report.spend.calls == sum(part.run.spend.calls for part in report.scenarios)
        needs, promoted, refused, cost = page(report).split("\n## ")[1:]
        assert "beta failed" in needs and "no such table" in needs and "small needs about" in needs
        assert "alpha: add" in promoted and "sealed pairs" in promoted
        assert "small: no trial was held" in refused and f"{report.spend.calls:,}" in cost

        Path("mended").touch()
        hook.script = [Raw(404)] * 3
        again = resume()
    assert (again.night, again.promoted) == (report.night, ["beta", "alpha"])
    assert again.scenarios[1].run == report.scenarios[1].run
    assert "The webhook answered HTTP 404" in page(again) and hook.url not in page(again)
    assert resume() == again


@pytest.mark.parametrize("budget", [{"calls": 440}, {"usd": 4.4}, {"rollouts": 440}])
def test_one_budget_holds_for_all_and_leaves_room_for_each_trial(budget, fixed_examples):
    write_campaign(two_tasks(agent="toy:learner", usd_per_rollout=0.01), budget=budget)
    report = hold()
    assert (report.status, report.stop_reason) == ("completed", "budget")
    assert 300 < report.spend.calls <= 440 and report.spend.usd <= 4.4
    assert all(part.run.generations_executed and part.trials for part in report.scenarios)


def test_a_raised_budget_continues_the_same_night(fixed_examples):
    write_campaign(two_tasks(agent="toy:learner"), budget={"calls": 60})
    first = hold()
    with pytest.raises(autoctx.InputError, match="campaign resume"):
        autoctx.resume(first.scenarios[0].run.run_id, max_calls=9999)
    with pytest.raises(autoctx.InputError, match="already used more"):
        resume(max_calls=5)
    second = resume(max_calls=1500)
    assert (first.promoted, second.promoted, second.night) == ([], ["alpha", "beta"], first.night)


def test_what_is_climbing_gets_more_turns_than_what_is_flat():
    scores = {"climbing": lambda n: 0.03 * n, "flat": lambda n: 0.5}
    turns = dict.fromkeys(scores, 0)
    for _ in range(40):
        standings = {
            name: Progress({"max_calls": 10 * n}, [scores[name](i) for i in range(n)])
            for name, n in turns.items()
        }
        turns[shares.next_up(standings, {"max_calls": 400})] += 1
    assert turns == {"climbing": 32, "flat": 8}


def test_a_night_gives_more_to_the_scenario_that_learns_and_stops_the_one_that_cannot(fixed_examples):
    Path("agents.py").write_text(
        "from toy import learner\n"
        "def slow(text, context): return learner(text, context)\n"
        "def stuck(text, context): return 'red'\n"
    )
    wide = [{"text": f"note {i} is about topic{i % 150}x", "label": f"l{i % 150 % 7}"} for i in range(1500)]
    learns = {"scenario": write_csv(wide, "learns.csv"), "agent": "agents:slow"}
    stuck = {"scenario": write_csv(rows(1500, 9000), "stuck.csv"), "agent": "agents:stuck"}
    write_campaign([stuck, learns], budget={"rollouts": 4000})
    flat, climbing = (part.run for part in hold().scenarios)
    assert (flat.stop_reason, flat.promoted, climbing.promoted) == ("plateau", False, True)
    assert climbing.spend.rollouts > 2 * flat.spend.rollouts


@pytest.mark.parametrize("moment", ["generation_completed", "trial_started"])
def test_stop_ends_a_night_at_a_safe_point_and_resume_ends_it_as_an_unbroken_one(moment, monkeypatch):
    write_campaign(two_tasks(**LEARNER))
    stopped = hold(listener=at(moment, stop))
    assert (stopped.status, stopped.promoted, stopped.spend.in_doubt) == ("stopped", [], 0)
    assert "campaign resume" in page(stopped)
    resumed = resume()

    Path("unbroken").mkdir()
    monkeypatch.chdir("unbroken")
    unbroken = hold(write_campaign(two_tasks(**LEARNER)))
    assert (resumed.night, resumed.promoted, resumed.spend) == (
        stopped.night,
        ["alpha", "beta"],
        unbroken.spend,
    )
    assert [p.run.verdict for p in resumed.scenarios] == [p.run.verdict for p in unbroken.scenarios]


def test_the_deadline_lets_calls_finish_and_a_person_can_give_more_time():
    slow = command_agent("while os.path.exists('hold'): time.sleep(0.01)")
    write_campaign(two_tasks(agent=slow, gens=2), deadline="25s")

    def release_late(event):
        if event.event == "generation_completed" and not Path("held").exists():
            Path("hold").touch(), Path("held").touch()
        if event.event == "tick" and nights.get(database(), "night").overdue:
            time.sleep(0.6)
            Path("hold").unlink(missing_ok=True)

    late = hold(listener=release_late)
    assert (late.status, late.stop_reason, late.spend.in_doubt, late.promoted) == (
        "stopped",
        "deadline",
        0,
        [],
    )
    assert resume(deadline="1h").promoted == ["alpha", "beta"]


def test_two_nights_never_overlap_and_one_that_is_due_too_late_is_skipped():
    write_campaign(two_tasks(**LEARNER)[:1], deadline="1h")
    now, refusals = datetime.now(UTC), []

    def attempt(**wish):
        with (
            pytest.raises(Skipped) as skipped,
            campaign.open_night(RunEnvironment(Workspace()), NightRequest("night.yaml", **wish)),
        ):
            pass
        refusals.append(str(skipped.value))

    attempt(due=now - timedelta(hours=2), by_person=False)
    hold(listener=at("generation_completed", attempt))
    attempt(due=now, by_person=False)
    for refusal, cause in zip(
        refusals, ["deadline has passed", "never overlap", "has been held"], strict=True
    ):
        assert cause in refusal
    assert len(nights.every(database())) == 1


def test_a_killed_night_is_continued_by_run_and_closed_unspent_once_it_is_overdue(cli):
    write_campaign(two_tasks(agent=command_agent("time.sleep(0.02)"), gens=2), deadline="1h")

    def killed():
        process = cli.start("campaign", "run", "night.yaml")
        while "gen " not in process.stderr.readline():
            assert process.poll() is None
        process.kill(), process.wait()
        return cli.json("campaign", "status", "night")

    first, second = killed(), killed()
    assert (second["night"], second["status"]) == (first["night"], "interrupted")
    assert second["spend"]["calls"] > first["spend"]["calls"]

    nights.update(database(), first["night"], deadline="2020-01-01T00:00:00.000+00:00")
    fresh = cli.json("campaign", "run", "night.yaml")
    old = cli.json("campaign", "status", first["night"])
    assert (old["stop_reason"], old["spend"]) == ("deadline", second["spend"])
    assert fresh["promoted"] == ["alpha", "beta"]
    assert [night["night"] for night in cli.json("campaign", "status")["nights"]] == [
        fresh["night"],
        old["night"],
    ]
    assert "deadline came" in Path("runs", old["night"], "report.md").read_text()


def test_a_night_in_which_one_scenario_fails_is_failed_in_prefect_and_in_its_exit_status(cli, prefect_server):
    alpha, beta = two_tasks(agent=command_agent(), gens=0)
    write_campaign([alpha, beta | {"agent": "false", "gens": 1}])
    done = cli("campaign", "run", "night.yaml", "--json", code=1)
    night = json.loads(done.stdout)["night"]
    failed = Api(prefect_server.api_url, prefect_server.auth).flow_runs("FAILED")
    assert "without beta" in done.stderr and night in [run["name"] for run in failed]


def test_a_night_in_which_everything_fails_is_a_failure(cli):
    write_campaign(two_tasks(agent=command_agent("sys.exit('boom')")))
    done = cli("campaign", "run", "night.yaml", "--json", code=1)
    assert json.loads(done.stdout)["status"] == "failed"
    assert "boom" in json.loads(done.stderr.splitlines()[-1])["error"]
    assert "No campaign or night" in cli.error("campaign", "stop", "other")


KILLED_AT = """
import os, sys, autoctx
from autoctx.store import trials
from autoctx.runtime import context as ending
write = getattr(ending, sys.argv[1])
def dying(place, db, name):
    if any(trial.promoted for trial in trials.every(db)):
        os.kill(os.getpid(), 9)
    write(place, db, name)
setattr(ending, sys.argv[1], dying)
autoctx.run_campaign("night.yaml")
"""


@pytest.mark.parametrize("moment", ["write_knowledge", "write_run"])
def test_a_kill_between_a_promotion_and_its_files_is_made_good_when_the_night_goes_on(moment):
    write_campaign(two_tasks(agent=command_agent(), gens=1)[:1])
    assert subprocess.run([sys.executable, "-c", KILLED_AT, moment]).returncode == -9
    assert workspace.verify(Workspace(), database()).problems == []
    (part,) = hold().scenarios
    assert (part.run.promoted, autoctx.load_context("alpha", "topic1x").digest) == (True, part.run.served)
    assert Path("runs", part.run.run_id, "report.md").exists()


def test_a_run_that_was_cut_off_and_cannot_be_opened_again_fails_alone():
    Path("mine.py").write_text("from toy import learner")
    alpha, beta = two_tasks(agent="toy:learner", gens=0)
    write_campaign([alpha, beta | {"agent": "mine:learner"}])
    with campaign.open_night(RunEnvironment(Workspace()), NightRequest("night.yaml")):
        pass  # as after a kill
    Path("mine.py").unlink()
    report = resume()
    assert [part.run.status for part in report.scenarios] == ["completed", "failed"]
    assert "beta failed: Cannot load mine:learner" in page(report)


def test_a_job_that_was_removed_as_it_started_does_not_run_without_its_caps(here):
    opening = open_job(RunEnvironment(Workspace()), "grid_ctf", "removed", {}, None, None, queued=True)
    with pytest.raises(autoctx.InputError, match="taken out of the queue"), opening:
        pass
    assert not runs.exists(database(), "removed")
