"""Whole runs in which a loopback model is the agent and plays the roles."""

import json
from pathlib import Path

import pytest
from loopback import Raw, Say
from serving import Api
from support import LABELS, database, from_examples, learner, rows, sides

import autoctx
from autoctx.search.prompting import Edit, to_deltas
from autoctx.store import runs
from autoctx_runtime.bundle import Bundle, Component

pytestmark = pytest.mark.usefixtures("workspace")
ROWS = rows()
ANSWERS = {row["text"]: row["label"] for row in ROWS}
LESSON = "Take the topic's number modulo four."


def follows_the_lesson(seen):
    return Say(ANSWERS[seen.body["messages"][-1]["content"]] if LESSON in seen.text else "unknown")


def played(result):
    return runs.generations(database(), result.run_id)


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic"])
def test_a_models_lesson_is_proven_and_served_with_its_evidence(model, monkeypatch, provider, prefect_server):
    for name, value in {
        "AGENT_PROVIDER": provider,
        "PROVIDER_HOSTING": "local",
        "MODEL_COACH": "wise",
    }.items():
        monkeypatch.setenv(f"AUTOCONTEXT_{name}", value)
    model.roles = {"agent": follows_the_lesson, "coach": Say(json.dumps({"lessons": [LESSON]}))}
    model.roles["analyst"] = Say('{"findings": ["It does not know the mapping."]}')
    model.delay = 0.05
    result = autoctx.improve(ROWS, gens=1, concurrency=3)

    assert (result.promoted, result.spend.calls, result.spend.usd) == (True, len(model.seen), 0)
    assert 1 < model.most_busy <= 3
    (coach,) = model.of("coach")
    assert (coach.body["model"], "It does not know the mapping." in coach.text) == ("wise", True)
    assert not any(
        text in seen.text for seen in model.seen if seen.role != "agent" for text in sides(ROWS)[1]
    )
    line = next(
        line for line in Path("knowledge/data/playbook.md").read_text().splitlines() if LESSON in line
    )
    assert (
        "generation 1, it does better on 6 of 6" in line and "+1.000 against its parent, from cases" in line
    )
    logs = Api(prefect_server.api_url, prefect_server.auth)("/logs/filter", {"sort": "TIMESTAMP_DESC"})
    assert "The analyst finds: It does not know the mapping." in [log["message"] for log in logs]


@pytest.mark.long
def test_production_gets_exactly_the_request_that_the_trial_sent(model):
    assert autoctx.improve(ROWS, gens=2).promoted
    sealed, asked = sides(ROWS)[1], (seen.body for seen in model.of("agent"))
    *_, last = (one for one in asked if one["messages"][-1]["content"] in sealed and len(one["messages"]) > 2)
    context = autoctx.load_context("data", last["messages"][-1]["content"])
    assert len(context.shown.of("precedent")) == 4
    assert last["messages"][:-1] == context.messages
    assert last["response_format"]["json_schema"]["schema"] == context.schema
    assert (context.schema["properties"]["answer"]["enum"], last["temperature"]) == (sorted(LABELS), 0)
    assert "Read the user's text and give its label" in str(context)


@pytest.mark.slow
@pytest.mark.usefixtures("fixed_examples")
def test_a_useless_rule_is_not_served_and_the_model_is_told_so_in_the_next_run(model):
    def hurt_by_rules(seen):
        *turns, asked = seen.body["messages"]
        return Say("unknown" if "## Lessons" in seen.text else from_examples(asked["content"], turns))

    model.roles = {"agent": hurt_by_rules, "coach": Say('{"lessons": ["Always think of rainbows."]}')}
    first = autoctx.improve(ROWS, gens=2)
    assert [(g.proposer, g.gate_decision) for g in played(first)] == [
        ("model", "rollback"),
        ("coverage", "advance"),
    ]
    assert "rainbows" not in str(autoctx.load_context("data", "think of rainbows"))

    database().query("UPDATE scenarios SET search = NULL")  # so that the model gets the first turn again
    autoctx.improve(ROWS, gens=1)
    assert "replayed failures:\n  +Always think of rainbows." in model.of("coach")[-1].text


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        Say(json.dumps({"lessons": [LESSON]})[:-2], cut_off=True),
        Say("<think>" + json.dumps({"lessons": [LESSON]})),
        Say(None),
        Say("I would rather not."),
        Raw(200, "<html>oops</html>"),
    ],
)
def test_a_bad_reply_gives_no_candidate_is_charged_and_the_run_goes_on(model, reply):
    model.roles = dict.fromkeys(["analyst", "coach", "translator"], reply)
    Path(".env").write_text("AUTOCONTEXT_MAX_RETRIES=1")
    events = []
    result = autoctx.improve(ROWS, agent=learner, gens=1, on_event=events.append)
    assert (result.promoted, played(result)[0].proposer) == (True, "precedents")
    assert result.spend.calls - result.spend.rollouts == len(model.seen) >= 2
    assert any(event.event == "warning" and "model" in event.message for event in events)


def test_when_every_proposal_is_unreadable_the_run_ends_and_says_why(model):
    model.roles = dict.fromkeys(["analyst", "coach", "translator"], Say("Lovely weather."))
    data = [{"text": row["text"]} for row in ROWS]
    result = autoctx.improve(data, agent=learner, scorer=lambda output: 0, gens=50)
    assert (result.stop_reason, result.generations_executed) == ("no_proposals", 4)
    assert "unreadable" in Path(f"runs/{result.run_id}/report.md").read_text()


@pytest.mark.long
def test_markdown_output_and_the_translator(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_CONSTRAINED_OUTPUT", "false")
    model.roles = {"agent": follows_the_lesson, "analyst": Say("## Findings\n- It guesses.")}
    model.roles |= {"coach": Say("I'd say: modulo four."), "translator": Say(f"## lessons\n- {LESSON}")}
    assert autoctx.improve(ROWS, gens=1).promoted
    assert not any("response_format" in seen.body for seen in model.seen)
    (translator,) = model.of("translator")
    assert "I'd say: modulo four." in translator.text


@pytest.mark.long
def test_a_lower_tier_gets_a_simpler_schema(model, monkeypatch):
    fields = []
    for tier in ("fast", "frontier"):
        monkeypatch.setenv("AUTOCONTEXT_PROVIDER_CAPABILITY", tier)
        autoctx.improve(ROWS, agent=lambda text, context: "red", gens=1, name=tier)
        fields.append(model.of("coach")[-1].body["response_format"]["json_schema"]["schema"]["required"])
    assert fields == [["lessons"], ["lessons", "rules", "hints", "revise", "retire"]]


@pytest.mark.slow
def test_the_curators_model_catches_a_repeat_in_other_words_and_the_architects_changes_the_pipeline(
    model, monkeypatch
):
    monkeypatch.setenv("AUTOCONTEXT_ARCHITECT_EVERY_N_GENS", "1")
    lessons = iter([LESSON, "Use the remainder after dividing by 4."])
    model.roles = {"coach": lambda seen: Say(json.dumps({"lessons": [next(lessons)]}))}
    model.roles["curator"] = lambda seen: Say(json.dumps({"conflicts": [seen.text]}))
    model.roles["architect"] = Say('{"bench": [], "failures_read": 2}')

    def agent(text, context):
        return ANSWERS[text] if LESSON in str(context) and "topic1" in text else "unknown"

    autoctx.improve(ROWS, agent=agent, agent_version="1", gens=1)
    search = json.loads(database().value("SELECT search FROM scenarios"))
    search["pipeline"]["records"] = {}  # so that the model gets the first turn again
    database().query("UPDATE scenarios SET search = ?", json.dumps(search))
    (second,) = played(autoctx.improve(ROWS, agent=agent, agent_version="1", gens=1))
    assert "says the curator's model" in second.analysis
    assert [seen.text.count("- Input:") for seen in model.of("analyst")] == [6, 2]


def test_the_architect_is_told_and_sets_the_number_that_a_strong_analyst_really_reads(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_ARCHITECT_EVERY_N_GENS", "1")
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_CAPABILITY", "frontier")
    lessons = iter([LESSON, "Write it in capitals."])
    model.roles = {"coach": lambda seen: Say(json.dumps({"lessons": [next(lessons)]}))}
    model.roles["architect"] = Say('{"bench": [], "failures_read": 8}')
    autoctx.improve(ROWS, agent=lambda text, context: "unknown", examples="none", gens=2)
    assert "the analyst reads 12 failures" in model.of("architect")[0].text
    assert [seen.text.count("- Input:") for seen in model.of("analyst")] == [12, 8]


@pytest.mark.slow
def test_a_model_proposes_strategies_and_an_illegal_one_is_left_out(model):
    Path(".env").write_text("AUTOCONTEXT_MATCHES_PER_GENERATION=5")
    model.roles["competitor"] = Say('{"aggression": 1, "defense": 1}')
    assert played(autoctx.improve("grid_ctf", gens=1, max_rollouts=30))[0].proposer == "leap"
    database().query("UPDATE scenarios SET search = NULL")
    model.roles["competitor"] = Say("aggression: 0.77\ndefense: 0.11")
    (generation,) = played(autoctx.improve("grid_ctf", gens=1, max_rollouts=30))
    assert (generation.proposer, "-> 0.77" in generation.change) == ("model", True)


@pytest.mark.slow
def test_a_wrong_key_ends_the_run_at_once_and_a_right_one_resumes_it(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_API_KEY", "sk-wrong-key-123")
    model.script = [Raw(401, {"error": {"message": "bad key sk-wrong-key-123"}})]
    with pytest.raises(autoctx.AutoctxError, match="Put a valid key in AUTOCONTEXT_AGENT_API_KEY"):
        autoctx.improve(ROWS, gens=2, run_id="r")
    assert len(model.seen) == 1

    monkeypatch.setenv("AUTOCONTEXT_AGENT_API_KEY", "sk-right-key-123")
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "another")
    assert autoctx.resume("r").promoted
    assert {seen.body["model"] for seen in model.seen} == {"small"}
    assert model.seen[-1].headers["authorization"] == "Bearer sk-right-key-123"
    assert not any(b"-key-123" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.long
@pytest.mark.usefixtures("fixed_examples")
def test_a_model_of_unknown_price_needs_one_under_a_dollar_cap(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "remote")
    with pytest.raises(autoctx.InputError, match="--price small=IN/OUT"):
        autoctx.improve(ROWS, max_usd=1)
    assert model.seen == []
    result = autoctx.improve(ROWS, max_usd=1, price="small=100/10", concurrency=16)
    assert result.spend.usd == pytest.approx(len(model.seen) * (100 * 100 + 10 * 10) / 1e6)
    assert 0.3 < result.spend.usd <= 1
    assert result.stop_reason == "max_usd"


def test_a_finding_that_ends_where_a_quotation_would_begin_is_not_passed_on(model):
    broken = ["There is too little information for the ", "The first failure (Input: {"]
    model.roles["agent"] = follows_the_lesson
    model.roles["analyst"] = Say(json.dumps({"findings": [*broken, "It does not know the mapping"]}))
    autoctx.improve(ROWS, gens=1, examples="none")
    (coach,) = model.of("coach")
    assert "<findings>\n- It does not know the mapping\n</findings>" in coach.text


@pytest.mark.parametrize("form", ['{}: Reply as ["a"]', '[{}]: Reply as ["a"]', '[{}: Reply as ["a"]]'])
def test_a_reworded_lesson_keeps_its_brackets(form):
    old = Component("lesson", "Reply with a list.")
    edit = Edit(lessons=[], rules=[], hints=[], retire=[], revise=[form.format(old.id)])
    assert [(d.retire, d.add.text) for d in to_deltas(edit, Bundle((old,)))] == [(old.id, 'Reply as ["a"]')]
