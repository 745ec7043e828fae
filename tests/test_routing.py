"""A student's way from training through the gate to production, and back."""

import json
import random
import shlex
import subprocess
import warnings
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import pytest
import torch
from browsing import card, on_page, usable, visit
from playwright.sync_api import expect
from support import LABELS, database, learner, repeats, rows, wait_until, write_csv

import autoctx
from autoctx.api import runs
from autoctx.api.promotion import history
from autoctx.core.student import Routing
from autoctx.core.workspace import Workspace
from autoctx.gates import routing
from autoctx.gates.routing import Observed
from autoctx.runtime.start import RunEnvironment, start_run
from autoctx.store import scenarios, trials
from autoctx.store.runs import events
from autoctx.tasks.qualifying import terms
from autoctx_runtime.bundle import Bundle, Component, Delta

pytestmark = pytest.mark.slow


def observed(number, right, rng):
    """A student that is right as often as `right` of its probability says, beside a teacher at 0.9."""
    chances = [rng.uniform(0.3, 1) for _ in range(number)]
    return [Observed(p, float(rng.random() < right(p)), float(rng.random() < 0.9), 1.0) for p in chances]


def test_the_threshold_keeps_the_pair_level_on_new_cases_and_the_confidence_is_calibrated():
    rng = random.Random(0)
    chosen = routing.level_routes("m", observed(2000, lambda p: p**2, rng), 0.05)[0]
    fresh = observed(20_000, lambda p: p**2, rng)
    local = [one for one in fresh if chosen.stands(one.probability)]
    assert 0.15 < chosen.share < 0.5 and len(local) / len(fresh) == pytest.approx(chosen.share, abs=0.03)
    assert sum(one.teacher - one.student for one in local) / len(fresh) < 0.025
    middling = [one for one in fresh if 0.55 < one.probability < 0.7]
    expected = fmean(chosen.confidence(one.probability) for one in middling)
    assert expected == pytest.approx(fmean(one.student for one in middling), abs=0.05) and expected < 0.5

    assert not routing.level_routes("m", observed(300, lambda p: 0.3, rng), 0.05)
    (flawless,) = routing.level_routes(
        "m", [Observed(1.0, 1, 1, 1)] * 90 + [Observed(0.0, 0, 1, 0)] * 10, 0.05
    )
    assert flawless.share == 0.9 and flawless.stands(1.0) and not flawless.stands(0.0)


def test_drift_is_a_fall_in_agreement_or_in_share_and_not_noise():
    rng, route = random.Random(0), Routing("m", cases=100, share=0.8, agreement=0.9)

    def alarms(share, agreement):
        samples = [float(rng.random() < agreement) if rng.random() < share else None for _ in range(1000)]
        return [why for end in range(10, 1001, 10) if (why := routing.drift(route, samples[:end]))]

    assert not any(alarms(0.8, 0.9) for _ in range(20))
    assert "agrees with its teacher" in alarms(0.8, 0.6)[0] and "it answers" in alarms(0.4, 0.9)[0]


def recipe(text):
    Path("recipe.toml").write_text(text)
    return "recipe.toml"


def served():
    return scenarios.load_bundle(database(), scenarios.served(database(), "data"))


def test_a_route_is_confirmed_served_watched_and_rolled_back(cli, model, monkeypatch):
    assert autoctx.improve(write_csv(rows(3000)), gens=2, price="small=1/1").promoted
    teacher = served()
    done = cli.json(
        "train", "-s", "data", "--recipe", recipe("epochs = 4"), "--price", "small=1/1", "--gens", 0
    )
    told = [event.message for event in events(database(), done["student"]["trial_run"])]
    forecast, opened = (next(n for n, line in enumerate(told) if w in line) for w in ("chance", "Trial on"))
    assert forecast < opened and "1,000 sealed pairs at level 0.0125" in told[forecast]
    assert asdict(trials.every(database())[-1].aim) == done["student"]["comparison"]["forecast"]["aim"]
    assert (done["scenario"], done["promoted"], done["verdict"]["decision"]) == ("data", True, "promoted")
    assert (
        "no worse by 0.05" in done["verdict"]["reason"]
        and "teacher is called for" in done["verdict"]["reason"]
    )
    assert served().teacher == teacher != served() and repeats(model) == 0 and cli.json("verify")["ok"]

    (listed,) = cli.json("models")["models"]
    assert (listed["status"], listed["teacher"], listed["run_id"]) == (
        "served",
        teacher.digest,
        done["run_id"],
    )
    assert listed["comparison"]["routing"]["share"] > 0.9 and listed["comparison"][
        "teacher_usd"
    ] == pytest.approx(110e-6)
    assert "of the teacher's calls, or $0.1" in cli("models").stdout

    asked, fresh = [], rows(100, 9000)

    def agent(text, context):
        asked.append(text)
        return learner(text, context)

    monkeypatch.setenv("AUTOCONTEXT_DRIFT_SAMPLE", "0")
    assert sum(autoctx.answer("data", row["text"], agent) == row["label"] for row in fresh) >= 97
    assert len(asked) < 20
    assert autoctx.answer("data", "topic1x " * 2000, lambda text, context: "teacher") == "teacher"
    before = len(model.seen)
    assert (
        autoctx.evaluate("data", data=write_csv(fresh, "fresh.csv")).score >= 0.97
        and len(model.seen) < before + 20
    )

    monkeypatch.setenv("AUTOCONTEXT_DRIFT_SAMPLE", "1")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert [autoctx.answer("data", row["text"], learner) for row in fresh[:30]]
    with pytest.warns(UserWarning, match="has drifted"):
        assert [autoctx.answer("data", row["text"], lambda text, context: "red") for row in fresh[30:]]
    assert "agrees with its teacher" in cli.json("models")["models"][0]["checks"]["drift"]

    later = autoctx.improve("data", gens=1, price="small=1/1")
    assert later.routed and not later.unconfirmed and later.learned == "nothing new"

    weights = Path("models", listed["id"], "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "model.safetensors is damaged" in cli("verify", code=1).stdout
    assert "autoctx rollback" in cli.error("evaluate", "data")
    cli("rollback", "data")
    assert served() == teacher and autoctx.answer("data", fresh[0]["text"], lambda *_: "teacher") == "teacher"
    assert cli.json("models")["models"][0]["status"] == "no longer served"


def test_a_bad_student_or_a_failed_training_leaves_what_is_served(cli):
    autoctx.improve(write_csv(rows(1000)), agent=learner, gens=2)
    before, rng = served(), random.Random(0)
    write_csv([row | {"label": rng.choice(LABELS)} for row in rows(1000)], "noise.csv")
    options = {"agent": learner, "backend": "mlx", "gens": 0}
    result = autoctx.train("data", data="noise.csv", recipe=recipe("epochs = 1\nwidth = 32"), **options)
    assert not result.promoted and "the student is refused" in result.note and served() == before
    model = result.student.training.model
    assert (
        cli.json("models")["models"][0]["status"] == "refused"
        and Path("models", model, "config.json").exists()
    )

    forced = before.apply([Delta(add=Routing(model, cases=100).component)])  # as if its threshold were wrong
    scenarios.save_bundle(database(), forced, before.digest, "test")
    tried = runs.start_and_wait(Workspace(), "data", {"agent": learner, "gens": 0}, None, forced.digest)
    assert not tried.promoted and "predicts no win" in tried.note

    Path("models").rename("kept")
    Path("models").touch()
    with pytest.raises((autoctx.AutoctxError, OSError)):
        autoctx.train("data", recipe=recipe("epochs = 0.1"), run_id="r", **options)
    assert served() == before and history(database(), "data").served == before.digest
    Path("models").unlink()
    assert autoctx.resume("r", agent=learner).student.training.steps == 4


def test_too_few_rows_cost_no_trial_and_the_rows_that_are_named_confirm_the_route(workspace):
    autoctx.improve(write_csv(rows(150)), agent=learner, gens=2)
    told, options = [], {"agent": learner, "gens": 0, "recipe": recipe("epochs = 40\nwidth = 32")}
    first = autoctx.train("data", on_event=lambda event: told.append(event.message), **options)
    assert "too few to prove a route no worse" in next(line for line in told if "examples teach" in line)
    more = first.student.comparison.forecast.rows_to_add
    assert first.verdict is None and f"about {more:,} more rows" in first.note
    assert len(trials.every(database())) == 1  # the teacher's own

    write_csv(rows(150 + more))
    second = autoctx.train("data", **options)
    assert second.promoted, second.summary()

    with on_page() as page:
        rows_of_runs = card(page, "Runs").get_by_role("row")
        own = rows_of_runs.filter(has=page.get_by_role("link", name=second.run_id, exact=True))
        expect(own).to_contain_text("Promoted")
        own.get_by_role("link").click()
        found = second.student.comparison
        expect(card(page, "Student")).to_contain_text(f"models/{second.student.training.model}")
        expect(card(page, "Student").get_by_role("cell")).to_contain_text(
            ["Teacher", f"{found.teacher_score:.2f}", "Student alone", f"{found.student_score:.2f}"]
        )
        expect(card(page, "What it learned")).to_contain_text("student")
        expect(card(page, "Trial 2")).to_contain_text("no worse")
        usable(page)
        visit(page, f"/runs/{first.run_id}")
        expect(card(page, "What it learned")).to_contain_text(f"about {more:,} more rows")
        usable(page)


def test_experiments_edit_the_recipe_and_are_kept_in_git(cli):
    autoctx.improve(write_csv(rows()), agent=learner, gens=1)
    start = recipe("epochs = 8\nwidth = 32\nlearning_rate = 0.00001  # tune: 0.00001, 0.000001, 0.01\n")
    result = autoctx.train(
        "data", agent=learner, backend="mlx", recipe=start, gens=3, time_budget=3600, route=False
    )
    card = json.loads(Path("models", result.student.training.model, "config.json").read_text())
    assert card["recipe"]["learning_rate"] == 0.01 and card["lineage"]["run_id"] == result.run_id
    assert result.student.trial_run is None and "learning_rate = 0.01" in result.summary()[1]
    log = subprocess.run(
        shlex.split(result.student.history), capture_output=True, text=True, check=True
    ).stdout
    assert "+learning_rate = 0.01" in log and "validation loss" in log and "(kept)" in log
    exported = Path("runs", result.run_id, "artifacts")
    train, validation = (
        {*(exported / f"{n}.jsonl").read_text().splitlines()} for n in ("train", "validation")
    )
    assert len(train | validation) == result.student.training.examples and not train & validation


def test_a_game_student_outlives_a_stop_and_a_kill_and_is_served_when_it_is_better(cli):
    strategy = json.dumps({"aggression": 0.9, "defense": 0.1, "path_bias": 0.0, "sprint": 1.0})
    Path("t.jsonl").write_text((json.dumps({"strategy": strategy, "score": 1}) + "\n") * 10)
    arguments = ("-s", "grid_ctf", "--data", "t.jsonl", "--recipe", recipe("epochs = 3"), "--gens", 0)
    stopped = cli.start(
        "train", *arguments, "--backend", "mlx", "--run-id", "r", "--time-budget", 3600, "--json"
    )
    wait_until(lambda: [*Path("runs/.jobs").glob("*/checkpoint.safetensors")], 300)
    cli("stop", "r")
    assert json.loads(stopped.communicate()[0])["status"] == "stopped"

    killed = cli.start("resume", "r")
    assert any("going on from the checkpoint" in line or "training: step" in line for line in killed.stderr)
    killed.kill()
    killed.wait()
    assert not Path("models").exists()

    done = cli.json("resume", "r")
    training = done["student"]["training"]
    assert training["steps"] == training["planned_steps"] and done["spend"]["calls"] == 1
    assert done["promoted"] and "no worse" not in done["verdict"]["reason"]
    assert (
        json.loads(autoctx.answer("grid_ctf", '{"seed": 77777, "opponent": "turtle"}'))["aggression"] == 0.9
    )
    assert cli.json("resume", "r") == done and cli.json("verify")["ok"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_is_refused_without_a_gpu(cli):
    assert "needs an NVIDIA GPU" in cli.error("train", "-s", "grid_ctf", "--backend", "cuda")
    assert not Path("runs").exists()


def test_a_student_earns_its_teacher_no_margin(workspace):
    student = Component("student", json.dumps(asdict(Routing("m", 0.0, 1.0, 1.0))))
    before = Bundle((student, Component("lesson", "Answer red for apples, and blue for all else.")))
    with start_run(RunEnvironment(Workspace()), rows(100), {"agent": learner}) as run:
        assert terms(run, before.teacher, Bundle())[0].margin > 0
        assert [found.margin for found in terms(run, before, Bundle((student,)))] == [0]
