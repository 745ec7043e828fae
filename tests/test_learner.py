"""How a run with a model spends its rollouts: what the model reads, replays, turns, merges and stopping."""

import json
import re
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
from harness import ROWS, draft, improve
from hidden_rules import methods
from hidden_rules.__main__ import VARIANTS
from hidden_rules.task import Task, Variant
from loopback import Say
from support import advised, database, learner, lesson

import autoctx
from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.codec import seeded
from autoctx.flows import improve as flow
from autoctx.gates.draft import Replay
from autoctx.search import evidence
from autoctx.store import runs
from autoctx_runtime.text import repeats, tokens

pytestmark = pytest.mark.usefixtures("workspace")
ANSWERS = {row["text"]: row["label"] for row in ROWS}


@pytest.fixture
def strong(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    return model


def played(result):
    return runs.generations(database(), result.run_id)


def coach(seen, most=99):
    """Writes a rule for each failure that it is shown."""
    topics = re.findall(r"topic(\d+)x", seen.text.partition("<failures>")[2].partition("</failures>")[0])
    return Say(json.dumps({"rules": [lesson(int(topic)) for topic in list(dict.fromkeys(topics))[:most]]}))


@pytest.mark.long
@pytest.mark.parametrize("name", ["200 rows", "wrong lines", "chain", "answer only", "pinned"])
def test_on_hidden_rules_it_serves_more_than_gepa_finds_with_more_rollouts(name):
    task = Task(VARIANTS[name], 0)
    ours, theirs = methods.autoctx(task, 180, 0), methods.gepa(task, 300, 0)
    assert ours.score >= max(theirs.score, 0.7) and ours.rollouts <= 180


@pytest.mark.slow
def test_a_rewriter_gets_nothing_promoted_for_an_agent_that_ignores_it():
    results = [methods.autoctx(Task(Variant(deaf=True), seed), 300, seed) for seed in range(10)]
    assert all(result.proposer_tokens for result in results)
    assert sum(result.promoted for result in results) <= 1


def test_a_replay_shows_no_gain_for_a_child_that_only_draws_its_luck_again():
    rng = seeded(0)
    gains = []
    for _ in range(3000):
        parent = [rng.random() < 0.7 for _ in range(30)]
        failed = [n for n, passed in enumerate(parent) if not passed][:8]
        others = [passed for n, passed in enumerate(parent) if n not in failed]
        mended = [float(rng.random() < 0.7) for _ in failed[:6]]
        leads = [(rng.random() < 0.7) - passed for passed in rng.sample(others, 6)]
        gains.append(fmean(Replay(mended, leads, len(failed), 30).weighted))
    assert abs(fmean(gains)) < 0.01


@pytest.mark.long
def test_the_model_keeps_its_turn_while_it_gains_and_no_row_is_served_where_text_will_do(strong):
    strong.roles["coach"] = coach
    result, _ = improve(agent=advised, max_rollouts=400)
    assert result.promoted and {row.proposer for row in played(result)} == {"model"}
    assert {c.kind for c in draft().components} == {"rule"}
    first = strong.of("coach")[0].text
    assert "<successes>" in first and "<more_cases>" in first and len(draft().components) == 8
    assert result.stop_reason == "all_pass" and result.spend.rollouts < 250


def test_an_edit_that_mends_nothing_costs_only_its_replay_and_is_no_dead_end(strong):
    strong.roles["coach"] = Say(json.dumps({"lessons": ["Think of rainbows."]}))
    result, _ = improve(agent=advised, gens=2, examples="none")
    first = played(result)[0]
    assert (first.gate_decision, first.cases) == ("rollback", 12)
    assert "Not kept, since it does better on none of 12 replayed failures" in strong.of("coach")[1].text
    assert "Dead ends" not in Path("knowledge/data/playbook.md").read_text()


@pytest.mark.long
def test_an_edit_that_mends_its_failures_and_spoils_more_is_dropped_as_a_dead_end(strong):
    def agent(text, context):
        usually = int(text.split()[1]) % 5 > 0
        return ANSWERS[text] if usually != ("opposite" in str(context)) else "unknown"

    strong.roles["coach"] = Say(json.dumps({"lessons": ["Do the opposite."]}))
    (row,) = played(improve(agent=agent, gens=1)[0])
    assert (row.gate_decision, row.wins) == ("rollback", 6) and row.mean_score < row.parent_score
    assert (
        "- lesson: Do the opposite."
        in Path("knowledge/data/playbook.md").read_text().partition("Dead ends")[2]
    )

    strong.roles["coach"] = Say(json.dumps({"lessons": ["Always do the opposite!"]}))
    assert "repeats a dead end" in played(improve(agent=agent, gens=1, examples="none")[0])[0].analysis


@pytest.mark.long
def test_it_climbs_where_each_fault_hides_the_next(strong):
    steps = ["Use lowercase.", "Leave out the greeting.", "Sign with initials.", "Avoid passive verbs."]

    def scorer(output):
        missing = [step for step in steps if step not in output]
        return float(not missing), "".join(missing[:1])

    strong.roles["coach"] = lambda seen: Say(
        json.dumps({"lessons": re.findall("Feedback: (.*)", seen.text)[:1]})
    )
    result, _ = improve(
        [{"text": row["text"]} for row in ROWS],
        agent=lambda text, context: f"So: {context}",
        scorer=scorer,
        max_rollouts=150,
    )
    assert result.promoted and [c.text for c in draft().components] == steps


@pytest.mark.long
@pytest.mark.parametrize(("feedback", "most"), [("Got {output}, which is wrong", 3), ("Verdict {mood}", 6)])
def test_feedback_that_only_varies_does_not_keep_a_run_going(strong, feedback, most):
    def scorer(output):
        return 0, feedback.format(output=output, mood=seeded(output).random())

    strong.roles["coach"] = lambda seen: Say(json.dumps({"lessons": [f"Try idea{len(strong.seen)}."]}))
    improve(agent=lambda text, context: context.digest, scorer=scorer, examples="none")
    assert most <= len(strong.of("coach")) <= most + 1


def sums(seen):
    """Gets a sum right only when it may reason."""
    *context, asked = (turn["content"] for turn in seen.body["messages"])
    total, reasons = sum(map(int, re.findall(r"\d+", asked))) % 3, "step by step" in context[0]
    working = (
        f"I add the numbers of this question one after another, and divide by three. That leaves {total}."
    )
    if "response_format" in seen.body:
        return Say(json.dumps({"reasoning": working, "answer": str(total)} if reasons else {"answer": "9"}))
    return Say(f"{working}\nAnswer: {total}" if reasons else "9")


SUMS = [
    {"text": f"{'plus ' * (n % 7)}{n} and {n * n % 17} modulo three", "label": str((n + n * n % 17) % 3)}
    for n in range(120)
]


@pytest.mark.long
@pytest.mark.parametrize("rewrite", [[], ["sums.md"]])
def test_with_a_useless_model_it_still_climbs_from_nothing_by_reasoning_within_150_rollouts(model, rewrite):
    Path("sums.md").write_text("Give the number alone.\n")
    model.roles |= {"agent": sums, "coach": Say('{"lessons": ["Be right."]}')}
    model.roles["rewriter"] = Say("<rewritten>Give the right number alone.</rewritten>")
    result, _ = improve(SUMS, agent=None, rewrite=rewrite, max_rollouts=150, examples="none")
    assert result.promoted and [row.proposer for row in played(result)][1:] == ["reasoning"]
    context = autoctx.load_context("data")
    assert "step by step" in (context.prompts["sums"] if rewrite else str(context))
    assert rewrite or context.schema["required"] == ["reasoning", "answer"]


@pytest.mark.long
def test_production_gets_the_answer_alone_after_reasoning_in_plain_text(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_CONSTRAINED_OUTPUT", "false")
    model.roles["agent"] = sums
    assert improve(SUMS, agent=None, examples="none")[0].reasons
    assert autoctx.answer("data", "1 and 1", lambda text, context: "My answer: 1? No.\n**Answer:** 2") == "2"


@pytest.mark.long
def test_the_agents_own_working_becomes_a_worked_example_and_survives_the_next_run(model):
    def needs_showing(seen):
        shown = any("one after another" in turn["content"] for turn in seen.body["messages"][1:])
        lucky = seeded(seen.body["messages"][-1]["content"]).random() < 0.3
        return sums(seen) if shown or lucky else Say("9")

    Path("sums.md").write_text("Work step by step.")
    model.roles |= {"agent": needs_showing, "rewriter": Say("No idea.")}
    assert improve(SUMS, agent=None, rewrite="sums.md", examples="fixed")[0].promoted
    examples = draft().of("example")
    assert examples and all(e.working.endswith(f"Answer: {e.answer}") for e in examples)
    assert improve("data", agent=None)[0].learned == "nothing new"


@pytest.mark.long
@pytest.mark.parametrize(
    ("examples", "kinds"), [("none", set()), ("fixed", {"example"}), ("retrieved", {"precedent", "loading"})]
)
def test_examples_says_which_rows_a_bundle_may_quote(examples, kinds):
    improve(agent=learner, gens=3, examples=examples)
    assert {c.kind for c in draft().components} == kinds
    improve("data", agent=learner, gens=0, examples="none")
    assert draft().components == ()


@pytest.mark.long
def test_an_example_that_mends_only_a_must_pass_case_is_kept(strong):
    data = [row | {"vital": "yes" * (n == 0)} for n, row in enumerate(ROWS)]

    def agent(text, context):
        return ANSWERS[text] if text != ROWS[0]["text"] or text in str(context) else "unknown"

    improve(data, agent=agent, must_pass="vital")
    assert [example.text for example in draft().of("example")] == [ROWS[0]["text"]]


@pytest.mark.long
def test_rows_leave_again_once_the_text_does_their_work(strong):
    def agent(text, context):
        shown = int(re.search(r"topic(\d+)x", text)[1]) < 8 and learner(text, context) == ANSWERS[text]
        return ANSWERS[text] if shown or "modulo" in str(context) else "unknown"

    replies = iter(["Think of rainbows.", *["Take the topic modulo four."] * 9])
    strong.roles["coach"] = lambda seen: Say(json.dumps({"lessons": [next(replies)]}))
    result, _ = improve(agent=agent)
    kept = [row.proposer for row in played(result) if row.gate_decision == "advance"]
    assert result.promoted and kept == ["precedents", "model", "text alone"]
    assert [c.kind for c in draft().components] == ["lesson"]


@pytest.mark.long
def test_useless_examples_give_their_room_to_lessons(strong, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_CONTEXT_TOKENS", "200")
    with monkeypatch.context() as without_model:
        without_model.setenv("AUTOCONTEXT_AGENT_PROVIDER", "deterministic")
        improve(agent=learner, gens=2, examples="fixed")
    assert draft().learned_tokens > 150
    strong.roles["coach"] = coach
    improve(
        "data",
        agent=lambda text, context: advised(text, str(context).partition("## Examples")[0]),
        agent_version="2",
    )
    assert (len(draft().of("rule")), draft().loading) == (8, None) and draft().learned_tokens <= 200


@pytest.mark.long
def test_a_cut_is_reported_to_the_coach_and_the_user(strong, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_CONTEXT_TOKENS", "400")
    many = [lesson(topic) for topic in range(0, 40, 2)]
    strong.roles["coach"] = Say(json.dumps({"rules": many[1:]}))
    result, warnings = improve(agent=advised, gens=2)
    assert "Generation 1 left 8 new lessons for later" in warnings
    assert 'topic38x, answer blue" is cut' in played(result)[0].analysis
    assert 'topic38x, answer blue" is cut' in strong.of("coach")[1].text


@pytest.mark.long
def test_two_drafts_that_mend_different_cases_are_merged(strong, monkeypatch):
    monkeypatch.setattr(
        flow, "pick_parent", lambda run, _, due: run.search.champion if due else run.search.drafts[0]
    )
    halves = iter([range(0, 8, 2), range(8, 16, 2)])
    strong.roles["coach"] = lambda seen: Say(json.dumps({"rules": [*map(lesson, next(halves))]}))
    result, _ = improve(agent=advised, gens=3)
    assert [(row.proposer, row.gate_decision) for row in played(result)][2] == ("merge", "advance")
    assert {c.text for c in draft().components} == {*map(lesson, range(0, 16, 2))}


@pytest.mark.long
def test_a_run_stops_when_every_proposer_has_had_its_tries():
    def agent(text, context):
        return learner(text, context) if int(text.split()[1]) % 12 else "unknown"

    result, _ = improve(agent=agent, max_rollouts=2000)
    assert (result.promoted, result.stop_reason) == (True, "plateau") and result.generations_executed <= 5
    assert result.saved == f"{2000 - result.spend.rollouts:,} of the 2,000 rollouts allowed"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "The fiscal year of the northern branch office starts in March.",
            "The fiscal year of the northern branch office starts in April.",
        ),
        (
            "Round the net invoice total amount to 2 decimal places.",
            "Round the net invoice total amount to 3 decimal places.",
        ),
        (
            "Convert each listed price from USD to EUR first.",
            "Convert each listed price from EUR to USD first.",
        ),
        (
            "Late parcel complaint tickets belong to queue A today.",
            "Late parcel complaint tickets belong to queue B today.",
        ),
        (
            "Write the customer's family name first in uppercase.",
            "Write the customer's family name first in lowercase.",
        ),
    ],
)
def test_another_value_is_no_repeat(one, other):
    assert not repeats(one, other) and repeats(one, f"Always {one[0].lower()}{one[1:]}")


def test_evidence_is_whole_while_it_fits_and_a_trace_keeps_the_step_that_went_wrong():
    steps = [f"step {n}: fetched page {n}, status 200" for n in range(2000)]
    steps[1234] = "step 1234: the currency was taken to be yen"
    long = Attempt(Case("word " * 300, "12"), Outcome(0, "13", "Too high", trace="\n".join(steps)))
    short = replace(long, outcome=replace(long.outcome, trace=""))
    assert evidence.fit(evidence.records_of([short] * 3), 1800).count("word") == 900
    text = evidence.fit(evidence.records_of([long, short]), 1800)
    assert tokens(text) <= 1800 and text.count("word") == 600
    assert steps[1234] in text and steps[0] in text and "[...]" in text and "Expected: 12" in text
