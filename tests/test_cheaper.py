"""A cheaper model or a shorter prompt is served once a trial shows it no worse."""

import functools
import re
import time
import zlib
from pathlib import Path

import openai
import pytest
from browsing import card, on_page, press, usable
from harness import draft, improve
from loopback import Raw, Say
from playwright.sync_api import expect
from support import database, lesson, rows, write_campaign, write_csv
from test_rewriting import obeys, rewriter
from vendor import Vendor, texts

import autoctx
from autoctx.store import runs, trials

pytestmark = pytest.mark.usefixtures("workspace")
ROWS = rows(500)
PROMPT = "Label the note.\n" + "".join(f"{lesson(topic)}\n" for topic in range(16))
PRICES = ["large=10/30", "small=1/3", "tiny=0.1/0.3", "dearer=20/60"]


def answers(model, said):
    """`tiny` slips on a tenth of the notes."""
    note = re.search(r"note \d+ is about topic\d+x", said)[0]
    if model == "tiny" and zlib.crc32(note.encode()) % 10 == 0:
        return "unknown"
    return obeys(note, said.partition("Label the note.")[2].replace(note, ""))


@pytest.fixture
def vendor(monkeypatch):
    Path("system.md").write_text(PROMPT)
    with Vendor() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        server.think = lambda request: answers(request["model"], "\n".join(texts(request["messages"])))
        yield server


def own_agent():
    client, prompt = openai.OpenAI(api_key="none", max_retries=0), Path("system.md").read_text()

    def agent(text):
        turns = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
        return client.chat.completions.create(model="large", messages=turns).choices[0].message.content

    return agent


def run(*models, data=ROWS, **options):
    return improve(
        data, own_agent(), **{"rewrite": "system.md", "price": PRICES, "try_model": models} | options
    )


@pytest.mark.long
def test_a_model_that_is_as_good_is_served_and_the_cheapest_that_is_worse_is_not(vendor, cli):
    result, _ = run("dearer", "tiny", "small", max_usd=5)
    assert (result.promoted, result.model, autoctx.load_context("data").model) == (True, "small", "small")
    assert "no worse by 0.05; an answer costs $0.00013, down from $0.0013" in result.verdict.reason
    assert "One answer, before -> after: $0.0013 -> $0.00013" in "\n".join(result.summary())
    asked = [request["model"] for request in vendor.requests]
    assert asked.count("dearer") == 20 and len(set(vendor.bodies)) == len(vendor.bodies)
    assert "small" in cli("apply", "data").stdout and Path("system.md").read_text() == PROMPT

    assert "with the model small in place of its own" in autoctx.evaluate("data", agent=own_agent()).agent
    cli("rollback", "data")
    assert autoctx.load_context("data").model is None


@pytest.mark.slow
def test_the_page_plots_each_model_against_its_price(vendor):
    run("dearer", "small", data=ROWS[:60], seed=0, run_id="r")
    with on_page("/runs/r") as page:
        shown = card(page, "Score against cost")
        expect(shown.get_by_role("img")).to_have_accessible_name(
            re.compile(r"The cheapest is small: 1.00 at")
        )
        press(shown, "As a table")
        expect(shown.get_by_role("cell")).to_contain_text(
            ["$0.0013", "dearer", "$0.0026", "small", "$0.00013"]
        )
        usable(page)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_is_a_tenth_worse_is_not_served_and_leaves_the_next_runs_draft(vendor, seed):
    result, _ = run("tiny", seed=seed)
    assert not result.promoted and autoctx.load_context("data").model is None
    assert draft().model == "tiny"
    vendor.requests.clear()
    run(gens=1)
    assert draft().model is None and {request["model"] for request in vendor.requests} <= {"large"}


@pytest.mark.long
def test_the_prompt_is_improved_for_the_cheaper_model_until_it_is_no_worse(vendor, model, monkeypatch):
    """The large model knows half of the rules without being told."""
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    model.roles["rewriter"] = rewriter
    Path("system.md").write_text("\n".join(PROMPT.splitlines()[:9]))

    def think(request):
        knows = PROMPT * (request["model"] == "large")
        return answers("", "\n".join([*texts(request["messages"]), knows]))

    vendor.think = think
    result, _ = run("small", max_rollouts=600)
    served = autoctx.load_context("data")
    assert result.promoted and served.model == "small" and lesson(15) in served.prompts["system"]
    assert trials.of_scenario(database(), "data")[0].margin == 0.05


@pytest.mark.long
def test_the_providers_own_model_is_swapped_too_also_in_a_campaign(model, monkeypatch, cli):
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "large")
    model.roles["agent"] = lambda seen: Say(answers("", seen.text))
    Path("system.md").write_text(PROMPT)
    entry = {"scenario": write_csv(ROWS), "rewrite": "system.md", "try_model": "small", "price": PRICES}
    cli("campaign", "run", write_campaign([entry]))
    assert autoctx.load_context("data").model == "small"


@pytest.mark.long
def test_a_run_that_is_cut_short_goes_on_with_its_model_and_pays_nothing_twice(vendor):
    result, _ = run("small", max_rollouts=100, run_id="r")
    assert not result.promoted
    assert autoctx.resume("r", agent=own_agent(), max_rollouts=600).promoted
    assert len(set(vendor.bodies)) == len(vendor.bodies)


@pytest.mark.long
def test_a_model_that_is_no_cheaper_has_no_easier_trial(vendor):
    result, warnings = run("dearer")
    assert "No model of --try-model is cheaper" in warnings and (result.promoted, draft().model) == (
        False,
        None,
    )


def test_too_few_rows_for_such_a_trial_are_told_before_any_spending(vendor, cli):
    flags = "--agent", "cat", "--try-model", "small", "--dry-run"
    (warning,) = cli.json("run", write_csv(rows(100)), *flags)["warnings"]
    assert re.search(r"takes 74 sealed pairs if all are ties.*Give about \d\d\d rows", warning)
    assert vendor.requests == []


@pytest.mark.long
def test_a_mistake_ends_the_run_after_a_few_answers(vendor):
    think = vendor.think
    vendor.think = lambda asked: (
        Raw(404, {"error": "no such model"}) if asked["model"] == "smal" else think(asked)
    )
    with pytest.raises(autoctx.AutoctxError, match="no such model"):
        run("smal")
    with pytest.raises(autoctx.InputError, match="gpt-77 cannot be shown to be cheaper"):
        run("gpt-77")
    with pytest.raises(autoctx.InputError, match="No other model can reach your agent"):
        improve(ROWS, lambda text: "red", try_model="small", name="other")
    with pytest.raises(autoctx.InputError, match="--shorten needs a file to --rewrite, and a model"):
        run(shorten=True)
    assert len(vendor.requests) <= 32


PADDED = PROMPT + "Please be very careful, and do take all the time that you need for it.\n" * 6


@pytest.fixture
def shortener(vendor, model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_LOCAL_MODEL", "strong")
    Path("system.md").write_text(PADDED)
    return model


@pytest.mark.long
def test_a_shorter_prompt_is_served_and_a_cut_that_does_harm_is_tried_again(shortener):
    def cuts(seen):
        told = "Not kept" in seen.text
        return Say(f"<rewritten>{PROMPT if told else PROMPT[: PROMPT.index(lesson(9))]}</rewritten>")

    shortener.roles["shortener"] = cuts
    result, _ = run(shorten=True)
    assert [row.gate_decision for row in runs.generations(database(), result.run_id)] == [
        "rollback",
        "advance",
    ]
    assert result.promoted and autoctx.load_context("data").prompts["system"] == PROMPT
    assert re.search(r"no worse by 0.05; the prompts go from 3\d\d to 2\d\d tokens", result.verdict.reason)


@pytest.mark.long
def test_a_text_that_is_hardly_shorter_costs_no_trial(shortener):
    shortener.roles["shortener"] = Say(f"<rewritten>{PADDED.replace('very ', '', 1)}</rewritten>")
    result, warnings = run(shorten=True)
    assert "hardly shorter" in warnings and result.verdict is None and len(shortener.seen) == 2


CUT = Say(f"<rewritten>{PADDED[: PADDED.index(lesson(8))]}</rewritten>")


@pytest.mark.long
def test_a_cut_that_never_reaches_the_model_is_not_proven_by_its_ties(shortener):
    shortener.roles["shortener"] = CUT
    remembering = functools.cache(own_agent())
    result, _ = improve(ROWS, lambda text: remembering(text), rewrite="system.md", shorten=True)
    assert not result.promoted and "Your agent may have a cache of its own" in result.note

    with pytest.raises(autoctx.InputError, match="can reach your agent"):
        improve(ROWS, lambda text, verbose=False: "red", rewrite="system.md", shorten=True, name="other")


@pytest.mark.long
def test_a_prompt_that_the_agent_never_takes_is_not_offered_for_a_cut(shortener):
    Path("used.md").write_text(PROMPT)
    shortener.roles["shortener"] = Say("No.")

    def agent(text, context):
        return obeys(text, context.prompts["used"])

    _, warnings = improve(ROWS, agent, rewrite=["system.md", "used.md"], shorten=True)
    assert "system.md" in warnings and shortener.seen
    assert all('name="used"' in seen.text for seen in shortener.seen)


@pytest.mark.long
def test_a_trial_in_which_the_file_was_replaced_proves_nothing(shortener, vendor):
    shortener.roles["shortener"] = Say(f"<rewritten>{PROMPT}</rewritten>")

    def edit(event):
        if event.event == "trial_started":
            Path("system.md").write_text(PROMPT.replace("note.", "note. Please."))

    options = {"agent": lambda text: own_agent()(text), "rewrite": "system.md", "on_event": edit}
    verdict = autoctx.improve(ROWS, shorten=True, **options).verdict
    assert verdict.decision == "superseded" and "reached both sides on only 0 of" in verdict.reason


@pytest.mark.long
def test_after_the_draft_is_applied_a_resumed_run_still_tests_it_against_the_old_text(shortener, vendor):
    shortener.roles["shortener"] = Say(f"<rewritten>{PROMPT}</rewritten>")
    options = {"agent": lambda text: own_agent()(text)}
    assert not autoctx.improve(
        ROWS, rewrite="system.md", shorten=True, max_rollouts=100, run_id="r", **options
    ).promoted
    autoctx.apply("data", draft=True)
    vendor.bodies.clear()
    assert autoctx.resume("r", max_rollouts=700, **options).promoted
    assert sum(b"very careful" in body for body in vendor.bodies) >= 74


@pytest.mark.long
@pytest.mark.parametrize(("slow", "served"), [("large", "small"), ("small", None)])
def test_between_free_models_the_faster_one_is_the_cheaper(vendor, slow, served):
    think = vendor.think
    vendor.think = lambda request: time.sleep(0.3 * (request["model"] == slow)) or think(request)
    run("small", price=None, concurrency=20)
    assert autoctx.load_context("data").model == served
