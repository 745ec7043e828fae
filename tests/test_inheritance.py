"""What one run leaves to the next, and a person's edits."""

from pathlib import Path

import pytest
from harness import ROWS, add, improve, stop_at
from support import database, learner, rows, write_csv

import autoctx
from autoctx.api import bundles
from autoctx.core.workspace import Workspace
from autoctx.store import scenarios

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_examples")
def test_a_later_run_starts_from_the_last_and_pays_nothing_twice():
    calls = []

    def agent(text, context):
        calls.append((text, str(context)))
        return learner(text, context)

    first, _ = improve(agent=agent, gens=1)
    before = autoctx.load_context("data").shown
    second, _ = improve(agent=agent, gens=4)
    assert (first.promoted, second.promoted) == (True, True)
    assert set(before.components) < set(autoctx.load_context("data").shown.components)
    assert len(calls) == len(set(calls))
    assert (first.verdict.level, second.verdict.level) == (0.025, 0.0125)


@pytest.mark.long
def test_pinned_text_survives_byte_for_byte():
    prompt = "Rule 1:  never {{ guess }}.\n\n\t<!-- keep --> ü \n"
    Path("prompt.md").write_text(prompt, encoding="utf-8")
    assert improve(prompt="prompt.md", gens=2)[0].promoted
    context = autoctx.load_context("data", "topic1x")
    assert str(context).startswith(prompt)
    assert context.messages[0] == {"role": "system", "content": prompt}


@pytest.mark.slow
def test_what_names_a_vanished_answer_is_flagged_and_leaves_the_draft():
    improve(gens=2)
    renamed = [row | {"label": row["label"].replace("amber", "yellow")} for row in ROWS]
    _, warnings = improve(renamed, gens=0)
    assert "no longer has the answer amber" in warnings
    answers = {
        example.answer
        for example in bundles.bundle_of(Workspace(), database(), "data", "draft").of("precedent")
    }
    assert answers == {"red", "green", "blue", "yellow"}


def test_a_name_reused_for_unrelated_data_is_refused_and_changes_nothing():
    improve(write_csv(ROWS), gens=0)
    before = scenarios.get(database(), "data")
    with pytest.raises(autoctx.InputError, match="unrelated data"):
        improve(write_csv(rows(start=5000)))
    assert scenarios.get(database(), "data") == before


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_examples")
def test_resuming_an_old_run_does_not_put_newer_drafts_back():
    stop = stop_at("generation_completed", "old")
    autoctx.improve(ROWS, agent=learner, agent_version="1", gens=2, run_id="old", on_event=stop)
    newer, _ = improve(gens=3, seed=1)
    assert autoctx.resume("old", agent=learner).draft != newer.draft
    assert scenarios.get(database(), "data").draft == newer.draft


def test_a_second_save_of_the_playbook_replaces_the_first():
    improve(gens=0)
    playbook = Path("knowledge/data/playbook.md")
    written = playbook.read_text()
    for typed in ("Alwys refund.", "Never refund."):
        playbook.write_text(written + typed)
        draft = bundles.bundle_of(Workspace(), database(), "data", "draft")
        assert [lesson.text for lesson in draft.components] == [typed]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_persons_entry_that_only_ties_is_in_what_is_promoted(seed):
    add("Be brief.")
    assert improve(gens=2, seed=seed)[0].promoted
    assert "Be brief." in str(autoctx.load_context("data", "topic1x"))
