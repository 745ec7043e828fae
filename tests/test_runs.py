"""Whole runs with a user's own agent, through the Python interface."""

import json
import random
import time
from pathlib import Path

import pytest
from support import LABELS, database, learner, rows, sides, write_csv

import autoctx
from autoctx.api import integrity, reading, running, serving
from autoctx.core.workspace import Workspace
from autoctx.store import generations, scenarios, trials

pytestmark = pytest.mark.usefixtures("workspace")
ROWS = rows()
LEARN, SEALED = sides(ROWS)


def improve(data=ROWS, agent=learner, **options):
    """The result, and the warnings as one text."""
    events = []
    result = autoctx.improve(data, agent=agent, on_event=events.append, **{"agent_version": "1"} | options)
    assert integrity.verify(Workspace(), database()).problems == []
    return result, "\n".join(event.message for event in events if event.event == "warning")


def test_a_run_learns_proves_and_serves_without_showing_a_sealed_case():
    calls = []

    def agent(text, context):
        calls.append((text, str(context)))
        return learner(text, context)

    result, warnings = improve(agent=agent)
    assert (result.promoted, result.stop_reason, warnings) == (True, "all_pass", "")
    assert 0 < result.verdict.low <= result.verdict.effect <= result.verdict.high
    assert result.spend.rollouts == len(calls) == len(set(calls))
    assert not any(f"- {text} ->" in context for text, context in calls)
    context = autoctx.load_context("data")
    assert all(learner(row["text"], context) == row["label"] for row in rows(50, start=1000))

    files = [
        path
        for top in ("runs", "knowledge")
        for path in Path(top).rglob("*")
        if path.suffix[1:3] in ("md", "js", "nd")
    ]
    written = "".join(path.read_text() for path in files)
    assert any(text in written for text in LEARN)
    assert not any(text in written + str(context) for text in SEALED)


def test_an_agent_that_guesses_is_warned_about_and_not_promoted():
    result, warnings = improve(agent=lambda text, context: random.Random(text + str(context)).choice(LABELS))
    assert (result.promoted, result.stop_reason) == (False, "plateau")
    assert "seems to ignore its context" in warnings
    assert str(autoctx.load_context("data")) == ""


def test_an_agent_whose_answers_never_change_is_warned_about_in_two_generations():
    assert "did not change" in improve(agent=lambda text, context: "red", gens=2)[1]


def test_when_every_row_passes_the_run_ends_and_says_why():
    answers = {row["text"]: row["label"] for row in ROWS}
    result, _ = improve(agent=lambda text, context: answers[text], gens=5)
    assert (result.stop_reason, result.generations_executed, result.verdict) == ("all_pass", 0, None)
    assert "already passes" in result.summary()[0]


def test_a_budget_for_hardly_one_proposal_is_warned_about_before_spending():
    log = []
    result = autoctx.improve(
        ROWS,
        agent=lambda text, context: log.append("call") or learner(text, context),
        on_event=lambda event: log.append(event.message),
        max_rollouts=20,
    )
    assert "hardly enough" in " ".join(log[: log.index("call")])
    assert log.count("call") == result.spend.rollouts <= 20
    assert result.stop_reason == "max_rollouts"


def test_small_data_gives_an_unconfirmed_draft_and_the_rows_that_would_do():
    few = [{"text": f"note {i} topic{i % 2}x", "label": LABELS[i % 2]} for i in range(14)]
    result, warnings = improve(few)
    assert (result.promoted, result.unconfirmed, result.verdict) == (False, True, None)
    assert "rows would do" in warnings
    assert "rows in all would do" in result.note
    assert serving.bundle_of(Workspace(), database(), "data", "draft").of("example")
    assert trials.every(database()) == []


def test_a_candidate_that_gains_many_rows_and_breaks_a_must_pass_row_is_refused():
    data = [row | {"vital": ""} for row in ROWS] + [{"text": "stay calm", "label": "red", "vital": "yes"}]

    def agent(text, context):
        return ("blue" if str(context) else "red") if text == "stay calm" else learner(text, context)

    result, _ = improve(data, agent, must_pass="vital", gens=3)
    assert (result.promoted, result.unconfirmed) == (False, False)
    assert "breaks a must-pass case" in Path("knowledge/data/playbook.md").read_text()


def test_a_must_pass_row_that_still_fails_vetoes_without_spending_the_budget():
    data = [row | {"vital": ""} for row in ROWS] + [
        {"text": "topic0x impossible", "label": "red", "vital": "1"}
    ]
    result, _ = improve(
        data, lambda t, c: "no" if "impossible" in t else learner(t, c), must_pass="vital", gens=3
    )
    assert (result.verdict.decision, result.verdict.level, result.promoted) == ("vetoed", 0, False)
    assert improve(data, gens=0, agent_version="2")[0].verdict.level == 0.025


def test_a_later_run_starts_from_the_last_and_pays_nothing_twice():
    calls = []

    def agent(text, context):
        calls.append((text, str(context)))
        return learner(text, context)

    first, _ = improve(agent=agent, gens=1)
    before = autoctx.load_context("data").bundle
    second, _ = improve(agent=agent, gens=4)
    assert (first.promoted, second.promoted) == (True, True)
    assert set(before.components) < set(autoctx.load_context("data").bundle.components)
    assert len(calls) == len(set(calls))
    assert (first.verdict.level, second.verdict.level) == (0.025, 0.0125)


def test_rollback_renaming_and_a_new_epoch_restore_no_budget():
    improve(gens=2)
    serving.rollback(Workspace(), database(), "data")
    assert str(autoctx.load_context("data")) == ""
    again, _ = improve(gens=2, agent_version="2")
    renamed, _ = improve(list(reversed(ROWS)) + rows(5, start=900), gens=2, name="other", seed=5)
    assert (again.verdict.level, renamed.verdict.level) == (0.0125, 0.00625)


def test_a_gain_on_learn_cases_alone_is_refused_and_not_tried_twice():
    def overfit(text, context):
        return learner(text, context) if text in LEARN else "unknown"

    result, _ = improve(agent=overfit, gens=2)
    assert (result.verdict.decision, result.promoted, result.unconfirmed) == ("refused", False, True)
    assert "already refused" in improve(agent=overfit, gens=0)[0].note


def test_a_scorer_that_fails_on_the_incumbents_misses_cannot_make_a_promotion():
    answers = {row["text"]: row["label"] for row in ROWS}

    def agent(text, context):
        easy = text in SEALED and int(text.split()[1]) % 2
        return answers[text] if easy else learner(text, context)

    def scorer(input, output, expected):
        return float("nan") if input in SEALED and output == "unknown" else float(output == expected)

    Path(".env").write_text("AUTOCONTEXT_MAX_RETRIES=0")
    result, _ = improve(agent=agent, scorer=scorer, gens=2)
    assert result.verdict.decision == "refused"
    assert result.verdict.effect <= 0


def test_the_swap_needs_the_tested_parent_to_be_still_served():
    improve(gens=1)

    def interfere(event):
        if event.event == "trial_started":
            serving.rollback(Workspace(), database(), "data")

    result = autoctx.improve(ROWS, agent=learner, agent_version="1", gens=4, on_event=interfere)
    assert (result.verdict.decision, result.promoted) == ("superseded", False)
    assert str(autoctx.load_context("data")) == ""


@pytest.mark.parametrize("cap", [{"max_rollouts": 150}, {"max_calls": 150}, {"max_usd": 1.5}])
def test_caps_hold_and_leave_room_for_the_trial(cap):
    calls = []

    def agent(text, context):
        calls.append(text)
        return {"output": learner(text, context), "usd": 0.01}

    result, _ = improve(agent=agent, **cap)
    assert result.spend.calls == len(calls) <= 150
    assert result.spend.usd == pytest.approx(len(calls) / 100)
    assert (result.stop_reason, result.promoted) == (next(iter(cap)), True)


def test_an_agent_of_unknown_price_is_not_free():
    with pytest.raises(autoctx.InputError, match="--usd-per-rollout"):
        improve(max_usd=1, run_id="unpriced")
    assert database().value("SELECT calls FROM runs") == 1
    assert improve(gens=1)[0].spend.usd is None
    assert improve(max_usd=1, usd_per_rollout=0.02, agent_version="2")[0].spend.rollouts <= 50


def test_a_raised_cap_goes_on_and_an_unchanged_one_spends_nothing():
    first, _ = improve(max_rollouts=16, run_id="r")
    assert autoctx.resume("r", agent=learner).spend == first.spend
    longer = autoctx.resume("r", agent=learner, max_rollouts=400)
    assert (first.promoted, longer.promoted) == (False, True)
    assert longer.generations_executed > first.generations_executed


def test_an_outage_fails_the_run_early_and_resume_goes_on_once_it_is_over():
    down = True

    def agent(text, context):
        if down:
            raise ConnectionError("the backend is down")
        return learner(text, context)

    with pytest.raises(
        autoctx.AutoctxError, match=r"8 attempts in a row failed.*backend is down.*autoctx resume r"
    ):
        improve(agent=agent, run_id="r", gens=2)
    down = False
    assert autoctx.resume("r", agent=agent).promoted


def test_an_outage_in_the_trial_is_not_scored_and_the_next_run_finishes_that_trial():
    def flaky(text, context):
        if text in SEALED and down:
            raise ConnectionError(text)
        return learner(text, context)

    down = True
    with pytest.raises(autoctx.AutoctxError) as raised:
        improve(agent=flaky, gens=2)
    assert not any(text in str(raised.value) for text in SEALED)
    down = False
    result, _ = improve(agent=flaky, gens=0)
    assert (result.promoted, result.verdict.level, len(trials.every(database()))) == (True, 0.025, 1)


def test_pinned_text_survives_byte_for_byte():
    prompt = "Rule 1:  never {{ guess }}.\n\n\t<!-- keep --> ü \n"
    Path("prompt.md").write_text(prompt, encoding="utf-8")
    assert improve(prompt="prompt.md", gens=2)[0].promoted
    context = autoctx.load_context("data")
    assert str(context).startswith(prompt)
    assert context.messages[0] == {"role": "system", "content": prompt}


def test_without_answers_a_custom_scorer_and_the_agents_own_successes_are_enough():
    answers = {row["text"]: row["label"] for row in rows(400)}

    def agent(text, context):
        known = learner(text, context)
        return random.Random(text).choice(LABELS) if known == "unknown" else known

    data = [{"text": text} for text in answers]
    assert improve(data, agent, scorer=lambda input, output: output == answers[input], gens=6)[0].promoted


def test_what_names_a_vanished_answer_is_flagged_and_leaves_the_draft():
    improve(gens=2)
    renamed = [row | {"label": row["label"].replace("amber", "yellow")} for row in ROWS]
    _, warnings = improve(renamed, gens=0)
    assert "no longer has the answer amber" in warnings
    answers = {
        example.answer
        for example in serving.bundle_of(Workspace(), database(), "data", "draft").of("example")
    }
    assert answers == {"red", "green", "blue", "yellow"}


def test_a_name_reused_for_unrelated_data_is_refused_and_changes_nothing():
    improve(write_csv(ROWS), gens=0)
    before = scenarios.get(database(), "data")
    with pytest.raises(autoctx.InputError, match="unrelated data"):
        improve(write_csv(rows(start=5000)))
    assert scenarios.get(database(), "data") == before


def test_a_persons_edit_is_kept_gets_a_round_and_is_served_only_after_a_trial():
    answers = {row["text"]: row["label"] for row in ROWS}

    def agent(text, context):
        return answers[text] if "Use the colour chart" in str(context) else "unknown"

    improve(agent=agent, gens=1)
    playbook = Path("knowledge/data/playbook.md")
    edited = playbook.read_text().replace("<!-- LESSONS_END", "- Use the colour chart.\n<!-- LESSONS_END")
    playbook.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
    saved = playbook.read_bytes()
    integrity.rebuild(Workspace(), database())
    assert [path.read_bytes() for path in Path("knowledge/data/edits").iterdir()] == [saved]
    assert "colour chart" not in str(autoctx.load_context("data"))

    assert improve(agent=agent, gens=1)[0].promoted
    assert str(autoctx.load_context("data")) == "## Lessons\n- Use the colour chart.\n"
    promotion = json.loads(Path("knowledge/data/context_bundles/promotions/0002.json").read_text())
    assert list(promotion["trial"]["credit"].values()) == ["causal"]


def test_evaluate_uses_learn_cases_or_a_file_and_never_a_sealed_one():
    improve(write_csv(ROWS))
    asked = []

    def agent(text, context):
        asked.append(text)
        return learner(text, context)

    own = autoctx.evaluate("data", data=write_csv(rows(40, start=1000) + ROWS, "more.csv"), agent=agent)
    assert (own.score, own.high, own.cases + own.skipped) == (1, 1, 240)
    assert 0.95 < own.low < 1
    bare = autoctx.evaluate("data", bundle="none", agent=agent)
    assert (bare.score, bare.cases, bare.unscored) == (0, len(LEARN), 0)
    assert not SEALED & set(asked)


def test_a_short_outage_in_the_trial_does_not_favour_the_candidate():
    answers, crashes = {row["text"]: row["label"] for row in ROWS}, iter(range(14))

    def agent(text, context):
        if text in SEALED and next(crashes, None) is not None:
            raise ConnectionError
        return answers[text] if text in SEALED else learner(text, context)

    assert improve(agent=agent, gens=2)[0].verdict.decision == "refused"


def test_sealed_rows_that_a_person_pastes_in_leave_the_trial():
    improve(gens=0)
    pasted = [row for row in ROWS if row["text"] in SEALED][:20]
    with Path("knowledge/data/playbook.md").open("a") as playbook:
        playbook.write("## Examples\n" + "".join(f"- {row['text']} -> {row['label']}\n" for row in pasted))
    draft = serving.candidate_of(Workspace(), database(), "data", "draft")
    running.start(Workspace(), "data", {"agent": learner, "gens": 0}, None, draft.digest)
    (trial,) = trials.every(database())
    assert trial.planned == len(SEALED) - 20


def stop_at(kind, run_id):
    def listen(event):
        if event.event == kind:
            reading.stop(database(), run_id)
            time.sleep(0.2)

    return listen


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
        draft = serving.bundle_of(Workspace(), database(), "data", "draft")
        assert [lesson.text for lesson in draft.components] == [typed]


def test_groups_leave_cases_for_every_round():
    data = [row | {"who": str(i // 10)} for i, row in enumerate(rows(300))]
    result, _ = improve(
        data, lambda text, context: random.Random(text + str(context)).choice(LABELS), group="who", gens=6
    )
    assert {g.cases for g in generations.of_run(database(), result.run_id) if g.child} == {20}


def test_unscored_failures_are_not_reported_as_passes():
    Path(".env").write_text("AUTOCONTEXT_MAX_RETRIES=0")
    result, warnings = improve(
        rows(60), lambda text, context: "red", scorer=lambda a, b: 1 if a == b else None
    )
    assert (result.stop_reason, "returned None" in warnings) == ("unscored", True)


def test_a_dearer_context_passes_a_guessed_dollar_cap_by_one_call_at_most():
    def agent(text, context):
        return {"output": learner(text, context), "usd": 0.2 if str(context) else 0.001}

    result, warnings = improve(agent=agent, max_usd=0.1)
    assert (result.spend.usd < 0.3, "can pass --max-usd" in warnings) == (True, True)
