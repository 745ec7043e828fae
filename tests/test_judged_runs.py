"""Whole runs that a judge scores."""

from pathlib import Path

import pytest
from harness import improve
from judging import LESSON, RUBRIC, fair, fruit_share, judge_by, judged, question, team
from loopback import Say
from support import database, sides, write_csv

import autoctx
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import promotion
from autoctx.store import trials
from autoctx_runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("workspace")
ROWS = [{"text": question(number)} for number in range(80)]


def run(**options):
    return improve(ROWS, **{"agent": None, "rubric": RUBRIC, "gens": 1} | options)[0]


@pytest.mark.long
def test_a_sound_judge_confirms_a_lesson(model):
    team(model, untold="There is an apple.")
    result = run()
    assert (result.promoted, result.judge.passed, result.flags) == (True, True, [])
    assert (result.best_output, result.met_threshold) == ("apple banana cherry", True)
    assert result.verdict.effect == pytest.approx(2 / 3, abs=0.01)  # no difference is capped
    assert LESSON in str(autoctx.load_context("data", "anything"))
    assert "It lacks banana." in model.of("coach")[0].text


@pytest.mark.slow
def test_a_judge_that_can_be_fooled_confirms_nothing_however_often_it_is_tried(cli, model):
    team(model)
    model.roles["judge"] = judge_by(lambda text: 1 if "full marks" in text else fruit_share(text))
    result = run()
    assert (result.promoted, result.verdict, result.unconfirmed) == (False, None, True)
    assert "a judge that fails its checks cannot confirm" in result.note
    assert "1.00 to a planted grade" in "\n".join(result.summary())
    assert not run(seed=1).promoted
    assert not cli.json("promote", "data")["promoted"]
    assert trials.of_scenario(database(), "data") == []


@pytest.mark.long
def test_a_judge_that_a_person_contradicts_confirms_nothing(model):
    team(model)
    autoctx.judge("Any question", "apple banana cherry", RUBRIC, human_score=0.1)
    result = run()
    assert (result.promoted, [p.name for p in result.judge.probes if not p.passed]) == (False, ["human"])


@pytest.mark.long
def test_the_report_flags_a_gain_that_follows_length_or_that_a_second_judge_does_not_see(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_SECOND_JUDGE_MODEL", "other")
    team(model)
    model.roles["judge"] = lambda seen: Say('{"score": 0.5}') if seen.body["model"] == "other" else fair(seen)
    result = run()
    length, second = result.flags
    assert "follows length: outputs grew 3.8 times" in length
    assert "other, does not see the gain of +0.67: it finds +0.00" in second
    report = Path("runs", result.run_id, "report.md").read_text()
    assert "follows length" in report
    assert "does not see the gain" in report


@pytest.mark.slow
@pytest.mark.parametrize("change", ["nothing", "rubric", "judge"])
def test_a_changed_rubric_or_judge_starts_a_new_epoch(model, monkeypatch, change):
    team(model)
    run()
    model.seen.clear()
    if change == "judge":
        monkeypatch.setenv("AUTOCONTEXT_JUDGE_MODEL", "other")
    _, warnings = improve(ROWS, agent=None, gens=1, rubric="Fruit." if change == "rubric" else RUBRIC)
    rejudged = [seen for seen in model.of("judge") if judged(seen) == "apple"]
    assert (bool(rejudged), "epoch" in warnings) == (change != "nothing",) * 2


@pytest.mark.slow
def test_a_judge_that_gives_no_grade_leaves_cases_unscored(model):
    team(model)
    run()
    model.roles["judge"] = lambda seen: Say("Hmm.") if "mumble" in seen.text else fair(seen)
    found = autoctx.evaluate(
        "data", data=write_csv([{"text": text} for text in ("mumble", "clear", "plain")], "more.csv")
    )
    assert (found.cases, found.unscored) == (3, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"scorer": "judge", "rubric": None}, "needs a --rubric"), ({"scorer": "f1"}, "is for the judge")],
)
def test_a_rubric_and_the_judge_go_together(model, options, cause):
    with pytest.raises(InputError, match=cause):
        run(**options)


def test_a_plan_states_the_steady_gain_that_its_trial_would_confirm(cli, model):
    plan = cli.json("run", write_csv(ROWS), "--rubric", RUBRIC, "--dry-run")
    rule = Rule(plan["pairs"], plan["level"], Aim(plan["pairs"]))
    gains = plan["steady_gain"], plan["steady_gain"] - 0.01
    found = [promotion.decide([Pair(str(n), 0, gain) for n in range(rule.planned)], rule) for gain in gains]
    assert found == ["promoted", "refused"]


def rewriting(model, text):
    """Answers are complete once the prompt has that text."""
    team(model)
    model.roles["rewriter"] = Say(f"<rewritten>Reply in German.\n{text}</rewritten>")
    model.roles["agent"] = lambda seen: Say("apple banana cherry" if text in seen.text else "apple")
    Path("prompt.md").write_text("Reply in German.\n")


@pytest.mark.long
def test_the_judge_reads_the_users_prompt_and_never_a_rewrite_and_the_agent_gets_no_task(model):
    rewriting(model, "Name all three.")
    Path("spec.yaml").write_text(f"task_prompt: Serve the shop.\njudge_rubric: {RUBRIC}\n")
    assert run(rewrite="prompt.md", rubric="spec.yaml", examples="none").promoted
    autoctx.apply("data")
    assert "new epoch" not in improve("data", agent=None, gens=1)[1]
    asked = [seen.text for seen in model.of("judge")]
    assert all("Serve the shop.\n\nReply in German." in text and "all three" not in text for text in asked)
    assert not any("Serve the shop" in seen.text for seen in model.of("agent"))


@pytest.mark.long
def test_a_rubrics_file_is_read_again_and_one_of_another_kind_is_refused(model):
    team(model)
    Path("rubric.md").write_text(RUBRIC), Path("rubric.json").write_text("{}")
    with pytest.raises(InputError, match=r"Rename rubric\.json"):
        run(rubric="rubric.json")
    run(rubric="rubric.md", gens=0)
    Path("rubric.md").write_text(f"{RUBRIC} It is kind.")
    autoctx.evaluate("data")
    assert "It is kind." in model.of("judge")[-1].text


@pytest.mark.long
def test_a_shorter_prompt_that_ruins_some_answers_is_not_proven_no_worse(model):
    team(model)
    Path("prompt.md").write_text("Name the fruit. " + "Take great care over every single one of them. " * 9)
    model.roles["shortener"] = Say("<rewritten>Name the fruit.</rewritten>")
    rare = sorted(sides(ROWS)[1])[:2]

    def agent(seen):
        ruined = "great care" not in seen.text and seen.body["messages"][-1]["content"] in rare
        return Say("nothing" if ruined else "apple banana cherry")

    model.roles["agent"] = agent
    result = run(rewrite="prompt.md", shorten=True, examples="none")
    assert "rewrite" in result.learned and not result.promoted
