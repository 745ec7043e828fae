"""Trying phrasings against each other."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from harness import LEARN, ROWS, SEALED, improve
from loopback import Say
from support import advised, command_agent, database, lesson, rows, write_csv

import autoctx
from autoctx.core.codec import encode
from autoctx.store import scenarios

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def prompts(here):
    texts = {"plain.md": "Give the label.", "wordy.md": "Kindly give the label."}
    texts["good.md"] = "\n".join(lesson(topic) for topic in range(0, 16, 2))
    for name, text in texts.items():
        Path(name).write_text(text)
    return list(texts)


@pytest.mark.long
def test_a_file_that_was_never_run_is_compared_on_all_its_rows_and_nothing_is_served(prompts):
    asked = []
    found = autoctx.compare(write_csv(ROWS), *prompts, agent=lambda t, c: asked.append(t) or advised(t, c))
    assert ([r.name for r in found.results], found.best) == (["good.md", "plain.md", "wordy.md"], "good.md")
    assert [d.low > 0 for d in found.differences] == [True, True, False]
    assert (set(asked), found.spend.rollouts, found.skipped) == (LEARN | SEALED, 3 * len(ROWS), 0)
    assert (scenarios.names(database()), [*Path().glob("knowledge/*")]) == ([], [])


@pytest.mark.slow
def test_every_row_of_a_test_file_is_scored_unless_the_scenario_has_sealed_it(prompts, cli):
    test = write_csv(rows(100, start=1000), "test.csv")
    found = autoctx.compare(test, *prompts[:2], agent=advised, data=test)
    assert (found.cases, found.skipped) == (100, 0)
    improve(write_csv(ROWS), agent=command_agent(), gens=0)
    mixed = write_csv(rows(100, start=1000) + ROWS, "mixed.csv")
    shown = cli("compare", "data", *prompts[:2], "--data", mixed).stdout
    assert (
        f"on {100 + len(LEARN)} cases" in shown
        and f"Left out: {len(SEALED)} cases sealed for later trials." in shown
    )


@pytest.mark.long
def test_more_contenders_widen_each_interval_and_a_tie_names_no_best(prompts):
    options = {"agent": advised, "agent_version": "1"}
    two, three = (autoctx.compare(write_csv(ROWS), *prompts[:n], **options) for n in (2, 3))
    assert (two.best, three.spend.rollouts) == (None, len(ROWS))
    assert three.differences[-1].high > two.differences[0].high > 0


def test_a_cap_leaves_every_contender_with_the_same_cases(prompts):
    found = autoctx.compare(write_csv(ROWS), *prompts, agent=advised, max_rollouts=100)
    assert ({d.pairs for d in found.differences}, "--max-rollouts" in found.note) == ({33}, True)


@pytest.mark.slow
def test_bundles_and_prompts_can_meet(prompts):
    improve(agent=advised, gens=1)
    found = autoctx.compare("data", "none", "served", "plain.md", agent=advised)
    assert (found.best, found.results[1].score) == ("served", found.results[2].score)


def test_a_model_gets_each_prompt_alone_or_with_the_schema_of_an_earlier_run(model, prompts):
    autoctx.compare(write_csv(ROWS), *prompts[:2], cases=3)
    assert [seen.body["messages"][0]["content"] for seen in model.seen] == ["Give the label."] * 3 + [
        "Kindly give the label."
    ] * 3
    assert not any("response_format" in seen.body for seen in model.seen)
    autoctx.improve("data.csv", gens=0)
    model.seen.clear()
    autoctx.compare("data", *prompts[:2], cases=3)
    assert ["response_format" in seen.body for seen in model.seen] == [True] * 6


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


def by_model(seen):
    """The model `big` knows every label, and any other only red."""
    labels = {row["text"]: row["label"] for row in ROWS}
    right = seen.body["model"] == "big"
    usage = {"completion_tokens": 30 if right else 10}
    return Say(labels[seen.body["messages"][-1]["content"]] if right else "red", usage=usage)


@pytest.mark.long
def test_models_are_contenders_and_a_remembered_answer_keeps_its_cost(model, prompts, cli):
    model.roles["agent"], model.delay = by_model, 0.02
    words = ("compare", write_csv(rows(16)), "model:cheap", "model:big", "--prompt", "plain.md")
    words += ("--price", "big=10/100", "--price", "cheap=1/2")
    first = cli.json(*words)
    big, cheap = first["results"]
    assert (big["name"], big["score"], cheap["score"], first["model"]) == ("model:big", 1, 0.25, None)
    assert (big["cost"]["usd"], cheap["cost"]["usd"]) == pytest.approx((0.004, 0.00012))
    assert (big["cost"]["output_tokens"], big["cost"]["seconds"] >= 0.02) == (30, True)
    assert {seen.body["messages"][0]["content"] for seen in model.seen} == {"Give the label."}
    again = cli.json(*words)
    assert (again["results"], again["spend"]["calls"], len(model.seen)) == (first["results"], 0, 32)
    shown = " ".join(cli(*words).stdout.split())
    assert "model:big $0.004 100 30" in shown and "Agent: the models cheap, big (" in shown


def test_models_can_be_compared_where_the_settings_name_none(model, monkeypatch):
    monkeypatch.delenv("AUTOCONTEXT_LOCAL_MODEL")
    autoctx.compare(rows(4), "model:a", "model:b")
    assert autoctx.compare(rows(4), "model:c", "model:b").spend.calls == 4
    assert [seen.body["model"] for seen in model.seen] == [*"aaaabbbbcccc"]
    with pytest.raises(autoctx.InputError, match="No model is named"):
        autoctx.compare(rows(4), "model:a", "none")


def test_an_unknown_price_is_not_zero_and_is_refused_under_a_cap_before_any_call(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "remote")
    with pytest.raises(autoctx.InputError, match="The price of 'b' is unknown"):
        autoctx.compare(rows(4), "model:a", "model:b", price=["a=1/1"], max_usd=1)
    assert model.seen == []
    found = autoctx.compare(rows(4), "model:a", "model:b", price=["a=1/1"])
    assert [row["usd"] for row in found.table()] == [pytest.approx(0.00011), None]
    assert "model:b unknown 100 10" in " ".join(" ".join(found.lines()).split())


def test_a_cap_needs_no_price_for_a_model_that_is_no_contender(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "remote")
    found = autoctx.compare(rows(4), "model:a", "model:b", price=["a=1/1", "b=1/1"], max_usd=1)
    assert found.spend.calls == 8


def test_a_model_without_a_name_is_refused(model):
    with pytest.raises(autoctx.InputError, match="names no model"):
        autoctx.compare(rows(4), "model:", "model:b")


def test_named_scores_are_shown_one_by_one(prompts):
    def scorer(output, expected):
        named = {"accuracy": float(output == expected)} | ({"tone": 0.5} if output != "unknown" else {})
        return {"score": named["accuracy"], "dimensions": named}

    given = {"agent": advised, "scorer": scorer, "markdown": "summary.md"}
    found = autoctx.evaluate(rows(16), **given)
    assert asdict(found)["dimensions"] == {"accuracy": 0.5, "tone": 0.5}
    assert "accuracy 0.500 tone 0.500 (on 8)" in " ".join(" ".join(found.lines()).split())
    found = autoctx.compare(rows(16), "plain.md", "good.md", **given)
    assert found.to_frame()["score.accuracy"].to_list() == [1, 0.5]
    assert "| accuracy | 1.000 | 0.500 |" in Path("summary.md").read_text()


def test_the_many_fields_of_json_answers_stay_readable():
    right = {f"field{n}": n for n in range(30)} | {"lines": [{"price": n} for n in range(4)]}
    wrong = right | {"field29": -1, "lines": [{"price": 0}] * 4}
    data = [{"text": f"Invoice {number}", "label": json.dumps(right)} for number in range(4)]
    found = autoctx.evaluate(data, agent=lambda text: wrong, scorer="json")
    assert (len(found.dimensions), found.dimensions["lines[].price"]) == (31, 0.25)
    names = [row[0] for row in found.tables()[-1]]
    assert (names[1:3], names[-1], len(names)) == (["field29", "lines[].price"], "and 19 more, in --json", 14)


def test_each_answer_is_in_the_tables_and_none_in_the_json(prompts):
    found = autoctx.evaluate(rows(16), agent=advised)
    row = next(row for row in found.to_frame().to_dicts() if row["input"] == "note 0 is about topic0x")
    assert (row["expected"], row["output"], row["score"], "red" in row["feedback"]) == (
        "red",
        "unknown",
        0,
        True,
    )
    both = autoctx.compare(rows(16), "plain.md", "good.md", agent=advised)
    assert ([row["name"] for row in both.table()], len(both.by_case())) == (["good.md", "plain.md"], 32)
    assert "topic0x" in found._repr_html_()
    for result in (found, both):
        assert "topic" not in json.dumps(asdict(result)) + encode(result) + repr(result)


@pytest.mark.long
def test_a_pinned_text_is_sent_beside_each_contending_file(prompts, model):
    model.roles["agent"] = lambda seen: Say("red")
    Path("rules.md").write_text("Never promise a refund.")
    autoctx.compare(write_csv(rows(6)), *prompts[:2], prompt="rules.md")
    sent = {" ".join(seen.body["messages"][0]["content"].split()) for seen in model.seen}
    assert sent == {f"Never promise a refund. {Path(name).read_text()}" for name in prompts[:2]}


def test_a_placeholder_for_a_column_that_is_no_input_is_refused(prompts, model):
    Path("good.md").write_text("Label {text} as {label}, given {Past Orders}.")
    data = write_csv([row | {"past orders": "none"} for row in rows(6)])
    with pytest.raises(autoctx.InputError, match="add --input 'past orders'"):
        autoctx.compare(data, *prompts, input="text", expected="label")
    assert model.seen == []


@pytest.mark.long
def test_an_order_that_a_contender_asks_for_is_scored(model):
    Path("old.md").write_text("List the names in the order in which they happen.")
    Path("new.md").write_text("List the names.")
    model.roles["agent"] = lambda seen: Say(
        json.dumps({"names": ["a", "b"][:: 1 if "order" in seen.text else -1]})
    )
    data = [{"text": f"story {n * n}", "expected": '{"names": ["a", "b"]}'} for n in range(12)]
    assert not autoctx.compare(data, "old.md", "new.md", scorer="json", fail_if_worse=True).passed
