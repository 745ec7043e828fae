"""Trying phrasings against each other."""

from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, improve
from support import advised, database, lesson, write_csv

import autoctx
from autoctx.store import scenarios

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def prompts(here):
    texts = {"plain.md": "Give the label.", "wordy.md": "Kindly give the label."}
    texts["good.md"] = "\n".join(lesson(topic) for topic in range(0, 16, 2))
    for name, text in texts.items():
        Path(name).write_text(text)
    return list(texts)


def test_a_file_that_was_never_run_is_compared_on_learn_cases_and_nothing_is_served(prompts):
    asked = []
    found = autoctx.compare(write_csv(ROWS), *prompts, agent=lambda t, c: asked.append(t) or advised(t, c))
    assert ([r.name for r in found.results], found.best) == (["good.md", "plain.md", "wordy.md"], "good.md")
    assert [d.low > 0 for d in found.differences] == [True, True, False]
    assert (set(asked), found.spend.rollouts) == (LEARN, 3 * len(LEARN))
    assert (scenarios.names(database()), Path("knowledge").exists(), SEALED & set(asked)) == (
        [],
        False,
        set(),
    )


def test_more_contenders_widen_each_interval_and_a_tie_names_no_best(prompts):
    options = {"agent": advised, "agent_version": "1"}
    two, three = (autoctx.compare(write_csv(ROWS), *prompts[:n], **options) for n in (2, 3))
    assert (two.best, three.spend.rollouts) == (None, len(LEARN))
    assert three.differences[-1].high > two.differences[0].high > 0


def test_a_cap_leaves_every_contender_with_the_same_cases(prompts):
    found = autoctx.compare(write_csv(ROWS), *prompts, agent=advised, max_rollouts=100)
    assert ({d.pairs for d in found.differences}, "--max-rollouts" in found.note) == ({33}, True)


def test_bundles_and_prompts_can_meet(prompts):
    improve(agent=advised, gens=1)
    found = autoctx.compare("data", "none", "served", "plain.md", agent=advised)
    assert (found.best, found.results[1].score) == ("served", found.results[2].score)


def test_a_model_gets_each_prompt_with_the_same_schema(model, prompts):
    autoctx.compare(write_csv(ROWS), *prompts[:2], cases=3)
    assert [seen.body["messages"][0]["content"] for seen in model.seen] == ["Give the label."] * 3 + [
        "Kindly give the label."
    ] * 3
    assert all("response_format" in seen.body for seen in model.seen)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["data.csv", "plain.md"], "two or more"),
        (["data.csv", "plain.md", "gone.md"], "Cannot read .*gone.md"),
        (["data.csv", "plain.md", "empty.md"], "is empty"),
        (["grid_ctf", "plain.md", "good.md"], "a strategy plays"),
    ],
)
def test_bad_contenders_are_refused_before_any_spending(prompts, arguments, cause):
    write_csv(ROWS), Path("empty.md").touch()
    with pytest.raises(autoctx.InputError, match=cause):
        autoctx.compare(*arguments, **({"agent": advised} if arguments[0] == "data.csv" else {}))
    assert not Path("runs").exists()
