"""What is proven, what is refused, and the false-promotion budget."""

import json
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, improve, stop_at
from support import LABELS, database, learner, rows

import autoctx
from autoctx.api import bundles, promotion, runs, workspace
from autoctx.core.workspace import Workspace
from autoctx.store import trials

pytestmark = pytest.mark.usefixtures("workspace")


def test_small_data_gives_an_unconfirmed_draft_and_the_rows_that_would_do():
    few = [{"text": f"note {i} topic{i % 2}x", "label": LABELS[i % 2]} for i in range(10)]
    result, warnings = improve(few)
    assert (result.promoted, result.unconfirmed, result.verdict) == (False, True, None)
    assert "rows would do" in warnings
    assert f"Add about {result.estimate.rows_to_add} rows" in result.note
    assert result.estimate.low < result.estimate.effect <= result.estimate.high
    assert "95% interval" in result.note
    assert bundles.bundle_of(Workspace(), database(), "data", "draft").of("precedent")
    assert trials.every(database()) == []


@pytest.mark.long
def test_the_rows_that_a_draft_asks_for_are_sealed_for_it_and_confirm_it():
    def notes(number):
        return [{"text": f"note {i} is on topic{i % 2}x", "label": LABELS[i % 2]} for i in range(number)]

    first, _ = improve(notes(10))
    asked = first.estimate.rows_to_add
    second, _ = improve(notes(10 + asked))
    assert (second.promoted, second.estimate) == (True, None)
    assert trials.get(database(), 1).planned > (10 + asked) // 2


def test_a_candidate_that_gains_many_rows_and_breaks_a_must_pass_row_is_refused():
    data = [row | {"vital": ""} for row in ROWS] + [{"text": "stay calm", "label": "red", "vital": "yes"}]

    def agent(text, context):
        return ("blue" if str(context) else "red") if text == "stay calm" else learner(text, context)

    result, _ = improve(data, agent, must_pass="vital", gens=3)
    assert (result.promoted, result.unconfirmed) == (False, False)
    assert "breaks a must-pass case" in Path("knowledge/data/playbook.md").read_text()


@pytest.mark.long
def test_a_must_pass_row_that_still_fails_vetoes_without_spending_the_budget():
    data = [row | {"vital": ""} for row in ROWS] + [
        {"text": "topic0x impossible", "label": "red", "vital": "1"}
    ]
    result, _ = improve(
        data, lambda t, c: "no" if "impossible" in t else learner(t, c), must_pass="vital", gens=3
    )
    assert (result.verdict.decision, result.verdict.level, result.promoted) == ("vetoed", 0, False)
    assert improve(data, gens=0, agent_version="2")[0].verdict.level == 0.025


@pytest.mark.slow
def test_rollback_renaming_and_a_new_epoch_restore_no_budget():
    improve(gens=2)
    promotion.serve_previous(Workspace(), database(), "data")
    assert str(autoctx.load_context("data")) == ""
    again, _ = improve(gens=2, agent_version="2")
    renamed, _ = improve(list(reversed(ROWS)) + rows(5, start=900), gens=2, name="other", seed=5)
    assert (again.verdict.level, renamed.verdict.level) == (0.0125, 0.00625)


@pytest.mark.long
def test_a_gain_on_learn_cases_alone_is_refused_and_not_tried_twice():
    def overfit(text, context):
        return learner(text, context) if text in LEARN else "unknown"

    result, _ = improve(agent=overfit, gens=2)
    assert (result.verdict.decision, result.promoted, result.unconfirmed) == ("refused", False, True)
    assert "already refused" in improve(agent=overfit, gens=0)[0].note


@pytest.mark.long
def test_a_scorer_that_fails_on_the_incumbents_misses_cannot_make_a_promotion():
    answers = {row["text"]: row["label"] for row in ROWS}

    def agent(text, context):
        easy = text in SEALED and int(text.split()[1]) % 2
        return answers[text] if easy else learner(text, context)

    def scorer(input, output, expected):
        return float("nan") if input in SEALED and output == "unknown" else float(output == expected)

    Path(".env").write_text("AUTOCONTEXT_MAX_RETRIES=0")
    with pytest.raises(autoctx.AutoctxError, match="The trial is paused"):
        improve(agent=agent, scorer=scorer, gens=2)
    result, warnings = improve(agent=agent, scorer=scorer, gens=0)
    assert result.verdict.decision == "refused" and "could not score some answers" in warnings
    assert result.verdict.effect <= 0


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_examples")
def test_the_swap_needs_the_tested_parent_to_be_still_served():
    improve(gens=1)

    def interfere(event):
        if event.event == "trial_started":
            promotion.serve_previous(Workspace(), database(), "data")

    result = autoctx.improve(ROWS, agent=learner, agent_version="1", gens=4, on_event=interfere)
    assert (result.verdict.decision, result.promoted) == ("superseded", False)
    assert str(autoctx.load_context("data")) == ""


@pytest.mark.long
@pytest.mark.parametrize(
    "cap", [{"max_rollouts": 150}, {"max_calls": 150}, {"max_usd": 1.5, "usd_per_rollout": 0.01}]
)
@pytest.mark.usefixtures("fixed_examples")
def test_caps_hold_and_leave_room_for_the_trial(cap):
    calls = []

    def agent(text, context):
        calls.append(text)
        return {"output": learner(text, context), "usd": 0.01}

    result, _ = improve(agent=agent, **cap)
    assert result.spend.calls == len(calls) <= 150
    assert result.spend.usd == pytest.approx(len(calls) / 100)
    assert (result.stop_reason, result.promoted) == (next(iter(cap)), True)


@pytest.mark.slow
def test_an_outage_in_the_trial_is_not_scored_and_the_next_run_finishes_that_trial():
    def flaky(text, context):
        if text in SEALED and Path("down").exists():
            raise ConnectionError(text)
        return learner(text, context)

    Path("down").touch()
    with pytest.raises(autoctx.AutoctxError) as raised:
        improve(agent=flaky, gens=2)
    assert not any(text in str(raised.value) for text in SEALED)
    Path("down").unlink()
    result, _ = improve(agent=flaky, gens=0)
    assert (result.promoted, result.verdict.level, len(trials.every(database()))) == (True, 0.025, 1)


@pytest.mark.slow
def test_a_persons_edit_is_kept_gets_a_round_and_is_served_only_after_a_trial():
    answers = {row["text"]: row["label"] for row in ROWS}

    def agent(text, context):
        return answers[text] if "Use the colour chart" in str(context) else "unknown"

    improve(agent=agent, gens=1)
    playbook = Path("knowledge/data/playbook.md")
    edited = playbook.read_text().replace("<!-- LESSONS_END", "- Use the colour chart.\n<!-- LESSONS_END")
    playbook.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
    saved = playbook.read_bytes()
    workspace.rebuild(Workspace(), database())
    assert [path.read_bytes() for path in Path("knowledge/data/edits").iterdir()] == [saved]
    assert "colour chart" not in str(autoctx.load_context("data"))

    assert improve(agent=agent, gens=1)[0].promoted
    assert str(autoctx.load_context("data")) == "## Lessons\n- Use the colour chart.\n"
    promotion = json.loads(Path("knowledge/data/context_bundles/promotions/0002.json").read_text())
    assert list(promotion["trial"]["credit"].values()) == ["causal"]


@pytest.mark.long
def test_a_short_outage_in_the_trial_does_not_favour_the_candidate():
    answers, crashes = {row["text"]: row["label"] for row in ROWS}, iter(range(14))

    def agent(text, context):
        if text in SEALED and next(crashes, None) is not None:
            raise ConnectionError
        return answers[text] if text in SEALED else learner(text, context)

    assert improve(agent=agent, gens=2)[0].verdict.decision == "refused"


@pytest.mark.long
def test_sealed_rows_that_a_person_pastes_in_leave_the_trial():
    improve(gens=0)
    pasted = [row for row in ROWS if row["text"] in SEALED][:20]
    with Path("knowledge/data/playbook.md").open("a") as playbook:
        playbook.write("## Examples\n" + "".join(f"- {row['text']} -> {row['label']}\n" for row in pasted))
    draft = promotion.candidate_of(Workspace(), database(), "data", "draft")
    runs.start_and_wait(Workspace(), "data", {"agent": learner, "gens": 0}, None, draft.digest)
    (trial,) = trials.every(database())
    assert trial.planned == len(SEALED) - 20


@pytest.mark.long
def test_an_interrupted_trial_is_not_finished_past_a_new_must_pass_row():
    def agent(text, context):
        return "no" if "impossible" in text else learner(text, context)

    options = {"agent": agent, "agent_version": "1", "gens": 2}
    assert (
        autoctx.improve(ROWS, run_id="r", on_event=stop_at("trial_started", "r"), **options).status
        == "stopped"
    )
    data = [row | {"vital": ""} for row in ROWS] + [{"text": "impossible", "label": "red", "vital": "1"}]
    assert improve(data, agent, must_pass="vital", gens=0)[0].verdict.decision == "vetoed"
