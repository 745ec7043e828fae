import itertools
import json
import re
from pathlib import Path

import pytest
from episodes import source
from judging import LESSON, RUBRIC, TASK, fair, judge_by, question, team
from loopback import Say

import autoctx
from autoctx.scenarios import registry
from autoctx_runtime.errors import AutoctxError, InputError

GOAL, NAME = "Recommend fruit to customers", "recommend_fruit_customers"
OUTLINE = {
    "task_prompt": TASK,
    "rubric": RUBRIC,
    "dimensions": ["Coverage (3): all are named", "**Tone**: it is kind"],
    "situations": ["hungry", "curious"],
}


def designer(family="agent_task", environment="", inputs=None):
    numbers = itertools.count()

    def reply(seen):
        if "Reply with the YAML alone" in seen.text:
            return Say(f"Here it is:\n```yaml\n{environment}```")
        written = inputs or [question(next(numbers)) for _ in range(6 * ("- inputs:" in seen.text))]
        return Say(json.dumps(OUTLINE | {"family": family, "inputs": written, "answer": "No idea."}))

    return reply


def reworded(family):
    """The family's example, about something else."""
    text = re.sub(r"(?m)^description: .*(\n +\S.*)*", "description: Other.", source(family))
    return re.sub(
        r"\{text: ([^,]+)\.,", lambda m: f"{{text: {' '.join(w[::-1] + 'q' for w in m[1].split())},", text
    )


def saved(name=NAME):
    return registry.read_spec(Path(f"specs/{name}.yaml").read_text(), name)


@pytest.fixture
def author(here, model):
    team(model)
    model.roles["designer"] = designer()
    return model


@pytest.mark.slow
def test_a_goal_becomes_an_editable_scenario_a_playbook_and_a_best_output(cli, author):
    found = cli.json("solve", GOAL, "--iterations", 2, "--cases", 72, "--output", "best.txt")
    assert (found["promoted"], found["met_threshold"], found["scenario"]) == (True, True, NAME)
    assert found["best_output"] == Path("best.txt").read_text().strip() == "apple banana cherry"
    assert found["spend"]["calls"] == len(author.seen)
    assert "written by the model small" in cli("report", found["run_id"]).stdout
    assert "the model small" in json.dumps(found["verdict"])
    assert LESSON in cli("context", NAME, "--query", "pears").stdout
    spec = saved()
    assert [(d.name, d.weight) for d in spec.rubric_dimensions] == [("coverage", 3), ("tone", 1)]
    assert (len(spec.cases), spec.description) == (72, GOAL)

    path = Path(f"specs/{NAME}.yaml")
    path.write_text(path.read_text().replace(TASK, "Name what is in stock."))
    author.seen.clear()
    assert cli.json("solve", GOAL.upper(), "-g", 1)["scenario"] == NAME
    assert author.of("designer") == []
    assert any("Name what is in stock." in s.text and LESSON in s.text for s in author.of("agent"))
    assert cli.json("verify")["problems"] == []


@pytest.mark.long
def test_the_caps_cover_the_writing_and_going_on_pays_nothing_twice(workspace, author):
    with pytest.raises(AutoctxError, match="max-calls"):
        autoctx.solve(GOAL, max_calls=5, cases=30)
    assert len(author.seen) == 5
    result = autoctx.solve(GOAL, max_calls=40, cases=30)
    assert len(author.seen) - 5 == result.spend.calls <= 40
    assert len({seen.text for seen in author.of("designer")}) == len(author.of("designer"))


def test_a_rubric_that_lets_bad_answers_pass_is_written_again_and_then_reported(author):
    author.roles["judge"], events = judge_by(lambda text: 0.8), []
    autoctx.create_scenario(GOAL, on_event=events.append)
    assert any("Write a stricter one" in seen.text for seen in author.of("designer"))
    assert any("under neither of two rubrics" in e.message for e in events if e.event == "warning")


def test_cases_that_repeat_are_not_passed_off_as_many(author):
    written = ["Which fruit is best?", "which fruit is best", "Is it ripe?", f"<goal>{GOAL}</goal>"]
    author.roles["designer"] = designer(inputs=written)
    with pytest.raises(AutoctxError, match="wrote only 2 distinct cases"):
        autoctx.create_scenario(GOAL)
    assert not Path("specs").exists()


@pytest.mark.long
def test_a_sound_environment_is_saved(author):
    author.roles["designer"] = designer("schema_evolution", reworded("schema_evolution"))
    assert autoctx.create_scenario(GOAL).family == "schema_evolution"
    assert saved().written_by == "the model small"


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (source("schema_evolution"), "It copies the example"),
        (
            reworded("schema_evolution").replace("writes: 10", "writes: many"),
            "writes: it must be a valid integer",
        ),
        (
            reworded("schema_evolution").replace("change_chance: 0.3", "change_chance: 0"),
            "always `write` scores 1.00",
        ),
        ("family: !!python/object/apply:os.mkdir [made]", "family"),
    ],
)
def test_an_unsound_environment_is_refused_and_the_model_is_told_why(author, written, cause):
    author.roles["designer"] = designer("schema_evolution", written)
    with pytest.raises(AutoctxError, match=re.escape(cause)):
        autoctx.create_scenario(GOAL, family="schema_evolution")
    assert cause in author.seen[-1].text
    assert not Path("made").exists()


def test_a_model_that_cannot_write_the_environment_it_chose_writes_a_judged_task(author):
    author.roles["designer"] = designer("workflow", "nonsense")
    assert autoctx.create_scenario(GOAL).family == "agent_task"


@pytest.mark.parametrize("command", ["solve", "simulate", "investigate"])
def test_without_a_provider_it_says_what_to_set(cli, command):
    assert "Set AUTOCONTEXT_AGENT_PROVIDER" in cli.error(command, "-d", GOAL)
    assert not Path("specs").exists()


@pytest.mark.parametrize("template", registry.TEMPLATES)
def test_each_template_can_be_made_without_a_model_and_then_run(workspace, model, template):
    made = autoctx.create_scenario(template=template, name="mine")
    assert (made.path, model.seen) == ("specs/mine.yaml", [])
    model.roles = {"judge": fair, "agent": Say("apple banana cherry")}
    assert autoctx.improve("mine", gens=1).met_threshold
    with pytest.raises(InputError, match="already a scenario"):
        autoctx.create_scenario(template=template, name="mine")


def test_the_list_shows_eleven_families(cli):
    cli("new-scenario", "--family", "workflow", "--name", "mine")
    families = {row["name"]: row["family"] for row in cli.json("scenario", "list")}
    assert (len(set(families.values())), families["mine"], families["othello"]) == (11, "workflow", "game")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "task_prompt: a\njudge_rubrik: b",
            "Line 2 of task.yaml: judge_rubrik: there is no such field. Did you mean judge_rubric?",
        ),
        ("task_prompt: a", "judge_rubric: it is missing or empty"),
        (
            "task_prompt: a\njudge_rubric: b\nquality_threshold: 90",
            "Line 3 of task.yaml: quality_threshold: it must be less",
        ),
        (
            "task_prompt: a\njudge_rubric: b\ncases:\n- x\n- x",
            "Line 5 of task.yaml: cases[2]: x is given twice",
        ),
        ("task_prompt: a\ntask_prompt: b", "Line 2 of task.yaml: task_prompt is given twice"),
        ("family: chess", "Line 1 of task.yaml: family: it must be one of agent_task, simulation"),
        ("- a", "must be lines of `field: value`"),
    ],
)
def test_a_bad_spec_is_refused_with_the_field_and_the_cause(here, text, cause):
    Path("task.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        autoctx.improve("task.yaml")
