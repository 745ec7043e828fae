"""How a run with a user's own agent goes, and how it ends."""

import random
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, improve
from support import LABELS, database, learner, rows, write_csv

import autoctx
from autoctx.store import runs

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.long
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
    for row in rows(50, start=1000):
        assert learner(row["text"], autoctx.load_context("data", row["text"])) == row["label"]

    files = [
        path
        for top in ("runs", "knowledge")
        for path in Path(top).rglob("*")
        if path.suffix[1:3] in ("md", "js", "nd")
    ]
    written = "".join(path.read_text() for path in files)
    assert any(text in written for text in LEARN)
    assert not any(text in written for text in SEALED)


@pytest.mark.slow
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
    assert "nothing left to learn" in result.summary()[0]


@pytest.mark.slow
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


@pytest.mark.long
def test_without_answers_a_custom_scorer_and_the_agents_own_successes_are_enough():
    answers = {row["text"]: row["label"] for row in rows(400)}

    def agent(text, context):
        known = learner(text, context)
        return random.Random(text).choice(LABELS) if known == "unknown" else known

    data = [{"text": text} for text in answers]
    assert improve(data, agent, scorer=lambda input, output: output == answers[input], gens=6)[0].promoted


@pytest.mark.long
def test_evaluate_uses_learn_cases_or_a_file_and_never_a_sealed_one():
    improve(write_csv(ROWS))
    asked = []

    def agent(text, context):
        asked.append(text)
        return learner(text, context)

    own = autoctx.evaluate("data", data=write_csv(rows(40, start=1000) + ROWS, "more.csv"), agent=agent)
    assert (own.score, own.high, own.cases + own.skipped) == (1, 1, 240)
    assert 0.95 < own.low < 1
    assert f"Left out: {len(SEALED)} cases sealed for later trials." in own.remarks()
    bare = autoctx.evaluate("data", bundle="none", agent=agent)
    assert (bare.score, bare.cases, bare.unscored) == (0, len(LEARN), 0)
    assert not SEALED & set(asked)


@pytest.mark.long
def test_groups_leave_cases_for_every_round():
    data = [row | {"who": str(i // 10)} for i, row in enumerate(rows(300))]
    result, _ = improve(
        data, lambda text, context: random.Random(text + str(context)).choice(LABELS), group="who", gens=6
    )
    rounds = [g for g in runs.generations(database(), result.run_id) if g.change.startswith("add")]
    assert len(rounds) >= 3 and min(g.cases for g in rounds) >= 10


def test_unscored_failures_are_not_reported_as_passes():
    Path(".env").write_text("AUTOCONTEXT_MAX_RETRIES=0")
    result, warnings = improve(
        rows(60), lambda text, context: "red", scorer=lambda a, b: 1 if a == b else None
    )
    assert (result.stop_reason, "returned None" in warnings) == ("unscored", True)
