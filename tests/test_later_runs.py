"""A second run, after the user has edited rows, labels or the prompt, or a provider has had an outage."""

import os
import re
import time
from pathlib import Path

import pytest
from harness import ROWS, SEALED, force, improve, stop_at
from loopback import Raw, Say
from support import database, lesson, write_csv
from test_rewriting import obeys, rewriter

import autoctx
from autoctx.core.case import Case
from autoctx.store import cases, scenarios, trials

pytestmark = pytest.mark.long
PROMPT = "Label the note.\n"
OPTIONS = {"rewrite": "system.md", "examples": "none", "agent": None, "agent_version": "1"}


def obeying(seen):
    system, *_, user = (message["content"] for message in seen.body["messages"])
    return Say(obeys(user, system))


@pytest.fixture(autouse=True)
def models(workspace, model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    model.roles |= {"rewriter": rewriter, "agent": obeying}
    Path("system.md").write_text(PROMPT)


def run(rows=ROWS, **options):
    return improve(write_csv(rows), **OPTIONS | options)[0]


def relabelled(rows, only=None):
    labels = sorted({row["label"] for row in rows})
    other = dict(zip(labels, [*labels[1:], labels[0]], strict=True))
    return [row | {"label": other[row["label"]]} if not only or row["text"] in only else row for row in rows]


def score(rows):
    return sum(obeys(row["text"], Path("system.md").read_text()) == row["label"] for row in rows) / len(rows)


def test_a_learn_row_whose_text_is_edited_is_not_sealed():
    def side(name):
        definition = scenarios.get(database(), "data").definition
        return {case.input.rstrip(".") for case in cases.load(database(), getattr(definition, name))}

    run(gens=0)
    learned = side("learn")
    edited = [row | {"text": row["text"] + "." * (at % 2)} for at, row in enumerate(ROWS)]
    assert {Case(row["text"]).mark for row in edited} != {Case(row["text"]).mark for row in ROWS}
    run(edited, gens=0)
    assert side("sealed") and side("sealed").isdisjoint(learned)


def test_a_trial_on_labels_that_have_since_been_corrected_is_not_finished():
    autoctx.improve(write_csv(ROWS), run_id="r", on_event=stop_at("trial_started", "r"), **OPTIONS)
    assert trials.get(database(), 1).state == "open"
    assert run(corrected := relabelled(ROWS)).promoted and not trials.get(database(), 1).promoted
    autoctx.apply("data")
    assert score(corrected) > 0.9


@pytest.mark.parametrize("stage", ["trial_started", "generation_completed"])
def test_an_older_run_proves_nothing_on_labels_that_a_later_one_has_read_anew(stage):
    autoctx.improve(write_csv(ROWS), run_id="r", on_event=stop_at(stage, "r"), **OPTIONS)
    run(relabelled(ROWS), gens=0, max_rollouts=1)
    assert not autoctx.resume("r").promoted


def test_a_refused_draft_is_tried_again_only_once_labels_are_corrected():
    wrong = relabelled(ROWS, only=SEALED)
    assert run(wrong).verdict.decision == "refused"
    assert "already refused" in run(wrong, gens=0).note
    assert run(gens=0).promoted and trials.get(database(), 2).level < trials.get(database(), 1).level


def test_a_resumed_run_says_that_its_data_has_changed():
    run(run_id="r", gens=0)
    events = []
    autoctx.resume("r", gens=1, on_event=events.append)
    assert not any("was saved after" in event.message for event in events)
    os.utime("data.csv", (later := time.time() + 1, later))
    autoctx.resume("r", gens=2, on_event=events.append)
    assert any("data.csv was saved after this run began" in event.message for event in events)


def test_a_file_that_is_edited_before_a_win_is_applied_can_still_be_improved():
    assert run().promoted
    Path("system.md").write_text(edited := "Label the note, please.\n")
    result = run()
    assert result.promoted and "against your edited prompt" in result.verdict.reason
    autoctx.apply("data")
    assert Path("system.md").read_text().startswith(edited) and score(ROWS) > 0.9


def test_a_draft_that_beats_the_edit_and_not_the_current_version_is_not_served(model):
    first = run()
    Path("system.md").write_text("Label the note, please.\n")

    def weaker_when_sealed(seen):
        note = seen.body["messages"][-1]["content"]
        slips = "please" in seen.text and note in SEALED and int(re.search(r"\d+", note)[0]) % 3 == 0
        return Say("unknown") if slips else obeying(seen)

    model.roles["agent"] = weaker_when_sealed
    result = run()
    assert (result.verdict.decision, result.served) == ("superseded", first.served)
    assert "already refused" in run(gens=0).note


def test_under_another_model_no_draft_that_is_worse_than_the_file_is_promoted(model, monkeypatch):
    Path("system.md").write_text(own := PROMPT + lesson(0))
    assert run().promoted
    right = {row["text"]: row["label"] for row in ROWS}

    def other(seen):
        system, note = (message["content"] for message in seen.body["messages"])
        follows = system.strip() == own or ("Think." in system and int(re.search(r"\d+", note)[0]) % 2)
        return Say(right[note] if follows else "unknown")

    model.roles |= {"agent": other, "rewriter": lambda seen: rewriter(seen, extra="Think.")}
    monkeypatch.setenv("AUTOCONTEXT_MODEL_COMPETITOR", "other")
    result = run(gens=2)
    assert not result.promoted and "against your file as it is" in result.note
    force(re.search(r"--bundle (\w+) --force", result.note)[1])
    assert run().learned == "nothing new" and autoctx.load_context("data").prompts["system"] == own


def test_an_outage_pauses_a_trial_and_costs_the_draft_nothing(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_MAX_RETRIES", "0")
    tried = []

    def failing(seen):
        drafted = seen.body["messages"][-1]["content"] in SEALED and "answer" in seen.text
        tried.extend([seen] * drafted)
        return Raw(500) if drafted and tried[3:] else obeying(seen)

    model.roles["agent"] = failing
    with pytest.raises(autoctx.AutoctxError, match="The trial is paused"):
        run(run_id="r")
    assert trials.pairs(database(), 1) == []
    model.roles["agent"] = obeying
    assert autoctx.resume("r").promoted
