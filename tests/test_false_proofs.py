"""Data and agents with which a trial could prove what is false."""

import json
import random
from pathlib import Path

import pytest
from harness import ROWS, draft, improve
from loopback import Raw, Say
from support import database, from_examples, learner, rows, write_csv

import autoctx
from autoctx.api import bundles
from autoctx.core.case import Case
from autoctx.core.workspace import Workspace
from autoctx.gates.audit import Tally
from autoctx.scenarios.data.rows import grouped
from autoctx.store import trials

pytestmark = pytest.mark.usefixtures("workspace")
FILTERED = Raw(400, {"error": {"code": "content_filter", "message": "The prompt was filtered."}})


def nonsense(number, length=8):
    rng = random.Random(0)
    words = ["".join(rng.choices("bcdfghklmnprst", k=6)) for _ in range(600)]
    return [(" ".join(rng.sample(words, length)), rng.choice("abcd")) for _ in range(number)]


def copier(text, context):
    return context.messages[-1]["content"] if context.messages else "a"


VARIANTS = {
    "punctuation": lambda text: [f"{text}.", f"{text}?", f"¡{text}! 🙂"],
    "a slip": lambda text: [text[:9] + text[10:], text[:-2] + text[:-3:-1]],
    "courtesies": lambda text: [f"Hi, {text}", f"{text} Thanks!", f"Re: {text} please"],
    "a reference": lambda text: [f"{text} (ticket {hash(text + mark) % 10**6})" for mark in "ab"],
}


@pytest.mark.parametrize("kind", VARIANTS)
def test_near_identical_rows_count_once(kind):
    cases = [Case(form, label) for text, label in nonsense(150) for form in (text, *VARIANTS[kind](text))]
    assert len({case.unit for case in grouped(cases)}) == 150


def test_rows_that_share_a_template_or_differ_in_their_arithmetic_stay_distinct():
    templated = [
        Case(f"{text} order {n}", label)
        for i, (text, label) in enumerate(nonsense(30))
        for n in range(10 * i, 10 * i + 10)
    ]
    sums = [
        Case(text, text)
        for text in ("(1 + 2) * 3", "1 + 2 * 3", "1 - 2 * 3", "1 + -2 * 3", "1.2 * 3", "12 * 3")
    ]
    for cases in (templated, sums, [Case(row["text"], row["label"]) for row in ROWS]):
        assert grouped(cases) == cases


@pytest.mark.long
def test_remembering_twins_with_random_labels_is_no_promotion():
    data = [{"text": text + end, "label": label} for text, label in nonsense(150) for end in ("", ".", "?")]
    result, warnings = improve(data, agent=copier, gens=3)
    assert not result.promoted and "450 rows" in warnings and "count once in a trial" in warnings


def with_fraud(label):
    """One row in twenty is fraud."""
    return [
        row | {"label": label("fraud" if i % 20 == 7 else "ok", row["label"])}
        for i, row in enumerate(rows(300))
    ]


def is_fraud(text):
    return int(text.split()[1]) % 20 == 7


def blind_once_taught(text, context):
    return (
        "fraud" if is_fraud(text) and not context.messages else learner(text, context).replace("fraud", "red")
    )


@pytest.mark.long
def test_a_winner_that_ruins_an_answer_is_held_and_the_verdict_names_it(cli):
    data = with_fraud(lambda kind, label: kind if kind == "fraud" else label)
    result, _ = improve(data, agent=blind_once_taught, gens=1)
    assert result.held and "it ruins the answer 'fraud' (right on 0 of" in result.verdict.describe()
    assert "campaign approve data" in result.summary()[-1] and not autoctx.load_context("data").messages
    cli("campaign", "approve", "data")
    assert trials.get(database(), 1).promoted and cli.json("verify")["ok"]


@pytest.mark.long
def test_a_winner_that_ruins_a_field_is_held():
    def agent(text, context):
        label = json.loads(learner(text, context).replace("unknown", '{"a": 0}'))["a"]
        return {"a": label, "b": label, "id": 0 if context.messages else int(text.split()[1])}

    data = [row | {"label": {"a": row["label"], "b": row["label"], "id": i}} for i, row in enumerate(ROWS)]
    result, _ = improve(data, agent=agent, gens=1)
    assert result.held and "the field id" in result.verdict.reason


@pytest.mark.parametrize(
    ("before", "after", "guessed", "ruined"),
    [
        ("1111", "0000", False, True),
        ("111", "000", False, False),
        ("1" * 12, "11110000000" + "0", False, True),
        ("1" * 12, "11110000000" + "0", True, False),
        ("1" * 16, "1" * 11 + "0" * 5, False, False),
        ("11110000", "00001111", False, False),
    ],
)
def test_only_a_clear_loss_is_a_ruin(before, after, guessed, ruined):
    tally = Tally(guessed=guessed)
    for one, other in zip(before, after, strict=True):
        tally.add(one == "1", other == "1")
    assert tally.ruined == ruined


@pytest.mark.slow
@pytest.mark.parametrize("by_query", ["true", "false"])
def test_rows_that_a_filter_refuses_are_never_examples_and_tie(model, monkeypatch, by_query):
    monkeypatch.setenv("AUTOCONTEXT_LOAD_BY_QUERY", by_query)
    data = [row | {"text": row["text"] + " gore" * (i % 10 == 3)} for i, row in enumerate(ROWS)]

    def answer(seen):
        *shown, asked = seen.body["messages"]
        return FILTERED if "gore" in seen.text else Say(from_examples(asked["content"], shown))

    model.roles["agent"] = answer
    result = autoctx.improve(data, gens=4)
    assert (
        result.promoted and "worse on 0" in result.verdict.reason and "tied, refused" in result.verdict.reason
    )
    assert not [part for part in draft().components if "gore" in part.text]


@pytest.mark.slow
def test_a_run_fails_when_the_provider_refuses_every_call(cli, model):
    model.roles = dict.fromkeys(["agent", "analyst", "coach"], FILTERED)
    assert "content filter" in cli.error("run", write_csv(ROWS), code=1)
    Path("agent.py").write_text("def go(text, context): return 'none'")
    assert "refused every call" in cli.error("run", "data", "--agent", "agent:go", code=1)


@pytest.mark.slow
def test_a_scorer_on_another_scale_is_an_error(cli):
    Path("mine.py").write_text(
        "def go(text, context): return 'red'\n"
        "def stars(output, expected): return 1 + 4 * (output == expected)"
    )
    flags = ("--agent", "mine:go", "--scorer", "mine:stars")
    cli("run", write_csv(ROWS), *flags, "--gens", 0)
    assert "scale from 0 to 1" in cli.error("evaluate", "data") and "returned 5" in cli.error("run", "data")


def test_answers_of_the_wrong_form_stop_the_run_and_three_are_shown():
    with pytest.raises(autoctx.InputError, match="does not suit the scorer exact") as stopped:
        autoctx.improve(ROWS, agent=lambda text, context: f"Off to {learner(text, context)} with this one")
    assert str(stopped.value).count("got 'Off to") == 3


@pytest.mark.long
def test_nothing_untested_is_served(cli):
    improve(gens=1)
    with pytest.raises(autoctx.InputError, match="query"):
        autoctx.load_context("data")
    assert "--query" in cli.error("context", "data")
    for form in ("skill", "pi-package", "agents-md"):
        assert "--by-query" in cli.error("export", "--scenario", "data", "--format", form)
    cli("export", "--scenario", "data", "--format", "agents-md", "--by-query")
    assert "autoctx context data --query" in (block := Path("AGENTS.md").read_text()) and "topic" not in block


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["reject", "rollback"])
def test_reject_and_roll_back_keep_what_was_learned_since(cli, decision):
    agent = blind_once_taught if decision == "reject" else learner
    improve(with_fraud(lambda kind, label: kind if kind == "fraud" else label), agent=agent, gens=1)
    cli("memory", "add", "data", hint := "Answer with one word")
    improve("data", agent=agent, gens=1)
    shown = bundles.bundle_of(Workspace(), database(), "data", trials.get(database(), 1).candidate)
    cli(*(("campaign", "reject") if decision == "reject" else ("rollback",)), "data")
    assert hint in [part.text for part in draft().components]
    assert not set(shown.of("precedent")) & set(draft().components)
