"""What is exported, what never is, and how a training file is read."""

import json
from dataclasses import replace
from pathlib import Path

import polars
import pytest
from support import LABELS, learner, rows, sides, write_csv

import autoctx
from autoctx.core.case import Case
from autoctx.core.codec import decode
from autoctx.core.options import TrainOptions, checked
from autoctx.core.student import held_out
from autoctx.core.workspace import Workspace
from autoctx.reports.result_query import result_of
from autoctx.runtime.sources.recipe import recipe_study
from autoctx.runtime.start import RunEnvironment, start_run
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.games.grid_ctf import GridCtf
from autoctx.scenarios.studies.recipe import RecipeOptions
from autoctx.store import cases
from autoctx.store.database import Database
from autoctx.training import data
from autoctx.training.data import Record

FIELDS = ["run_id", "scenario", "generation_index", "strategy", "score", "gate_decision", "context"]


def lines(name="t.jsonl"):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]


def write_lines(records, name="t.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def taught(scenario, data, **flags):
    """The examples that `train` would use, with its options and its warnings."""
    functions = Functions(learner if scenario == "data" else None)
    asked = recipe_study(Workspace(), scenario, checked(TrainOptions, flags | {"data": data}), functions)
    options = decode(RecipeOptions, asked.options)
    return cases.load(Database(Workspace().database), options.examples), options, asked.notes


@pytest.mark.slow
def test_a_games_strategies_leave_once_each_and_without_a_sealed_seed(cli):
    for run_id in "ab":
        autoctx.improve("grid_ctf", gens=2, run_id=run_id, max_rollouts=500)
    assert (
        cli.json("export-training-data", "--scenario", "grid_ctf", "--all-runs", "--output", "t.jsonl")[
            "records"
        ]
        == 5
    )
    records = lines()
    assert all(list(record) == FIELDS for record in records) and {r["run_id"] for r in records} == {"a", "b"}
    assert len({record["strategy"] for record in records}) == 5
    played = [[match["input"] for match in record["context"]["matches"]] for record in records]
    assert all(len(set(own)) == len(own) > 0 for own in played)
    sealed = cases.sealed_marks(Database(Workspace().database))
    assert len(sealed) > 500 and not sealed & {Case(text).mark for own in played for text in own}

    cli("export-training-data", "--run-id", "b", "--kept-only", "-o", "b.jsonl")
    assert {(r["run_id"], r["gate_decision"]) for r in lines("b.jsonl")} == {("b", "advance")}
    autoctx.export_training_data("grid_ctf", output="t.parquet")
    assert polars.read_parquet("t.parquet").columns == FIELDS
    assert (
        taught("grid_ctf", "t.parquet")[0] == taught("grid_ctf", "t.jsonl")[0] == taught("grid_ctf", None)[0]
    )
    autoctx.export_training_data("grid_ctf", output="chat.jsonl", format="chat")
    assert set(taught("grid_ctf", "chat.jsonl")[0]) <= set(taught("grid_ctf", None)[0])


def test_each_opponent_gets_its_own_best_strategy_but_not_on_a_lucky_match():
    def record(name, **scores):
        matches = [
            {"input": json.dumps({"seed": n, "opponent": opponent}), "score": score}
            for opponent, (score, times) in scores.items()
            for n in range(times)
        ]
        return Record("r", "grid_ctf", 1, name, 0.5, "advance", {"matches": matches})

    records = [
        record("bold", rusher=(0.9, 40), turtle=(0.2, 40)),
        record("shy", rusher=(0.3, 40), turtle=(0.9, 40)),
        record("lucky", rusher=(1.0, 1)),
        record("untried", hunter=(1.0, 40)),
        record("poor", hunter=(0.0, 400)),
    ]
    asked = [json.dumps({"seed": 99, "opponent": name}) for name in ("rusher", "turtle", "hunter")]
    assert [e.expected for e in data.best_replies(records, asked, GridCtf().situation)][:2] == [
        "bold",
        "shy",
    ]


@pytest.mark.long
def test_autocontexts_generations_and_matches_are_read(here):
    def strategy(aggression):
        return json.dumps({"aggression": aggression, "defense": 0.4, "path_bias": 0.5})

    generation = {"run_id": "x", "scenario": "grid_ctf", "generation_index": 1, "strategy": strategy(0.3)}
    generation |= {
        "score": 0.6,
        "gate_decision": "advance",
        "context": {"playbook": ""},
        "evaluator_epoch": None,
    }
    match = {
        "run_id": "x",
        "generation_index": 2,
        "passed_validation": True,
        "replay_json": "[]",
        "states": [],
    }
    matches = [match | {"seed": n, "score": 0.8, "strategy": strategy(0.7)} for n in range(9)]
    refused = match | {"passed_validation": False, "score": 1.0, "strategy": strategy(7)}
    with pytest.raises(autoctx.InputError, match="too little data: 2 records with 2 scores"):
        taught("grid_ctf", write_lines([generation, matches[0]]))
    found = taught("grid_ctf", write_lines([generation, *matches, refused]))[0]
    assert len(found) > 100 and {json.loads(example.expected)["aggression"] for example in found} == {0.7}

    for change, cause in [
        ({"strategy": strategy(7)}, "aggression must be a number from 0 to 1"),
        ({"strategy": "{"}, "its strategy is not allowed"),
        ({"strategy": None}, "it has no strategy"),
        ({"score": "good"}, "its score is 'good'"),
        ({"scenario": "othello"}, "it is of the scenario 'othello'"),
        ({"context": {"matches": [{"input": "7", "score": 1}]}}, "not a case of this game"),
        ({"context": {"matches": 3}}, "needs an input and a score"),
    ]:
        with pytest.raises(autoctx.InputError, match=f"record 10 of t.jsonl: .*{cause}"):
            taught("grid_ctf", write_lines([*matches, generation | change]))


@pytest.mark.slow
def test_rows_leave_with_their_answers_and_sealed_ones_are_neither_exported_nor_taught(workspace):
    autoctx.improve(write_csv(rows()), agent=learner, gens=1)
    learn, sealed = sides(rows())
    autoctx.export_training_data("data", output="t.jsonl")
    assert sorted(record["context"]["input"] for record in lines()) == sorted(learn)
    assert {record["context"]["labelled_by"] for record in lines()} == {"data"}
    autoctx.export_training_data("data", output="chat.parquet", format="chat")
    turns = polars.read_parquet("chat.parquet")["messages"][0].to_list()
    assert [turn["role"] for turn in turns] == ["system", "user", "assistant"] and turns[2][
        "content"
    ] in LABELS

    found, options, notes = taught("data", "data.csv")
    assert {example.input for example in found} == learn and f"{len(sealed)} sealed cases" in notes[0]
    assert found == taught("data", "t.jsonl")[0] == taught("data", "chat.parquet")[0]
    assert set(options.brief.choices) == set(LABELS) and 10 < sum(map(held_out, found)) < 40

    with pytest.raises(autoctx.InputError, match=r"too little data: \d usable example"):
        taught("data", write_lines(lines()[:9]))
    Path("recipe.toml").write_text("rank = 4\n")
    with pytest.raises(autoctx.InputError, match="'rank' is not one of this student's settings"):
        taught("data", None, recipe="recipe.toml")
    Path("base").mkdir()
    Path("base/model.safetensors").touch()
    Path("base/config.json").write_text('{"architectures": ["BertModel"]}')
    with pytest.raises(autoctx.InputError, match=r"is an encoder.*--backend torch"):
        taught("data", None, backend="mlx", base_model="base")


@pytest.mark.slow
def test_the_teacher_labels_new_inputs_once_and_they_are_marked(cli, model):
    autoctx.improve(write_csv(rows(400)), gens=3)
    learn, sealed = sides(rows(400))
    inputs = [*sorted(sealed)[:5], *sorted(learn)[:5], *(row["text"] for row in rows(30, 5000))]
    write_csv([{"text": text} for text in inputs], "new.csv")
    before = len(model.seen)
    for calls in (30, 0):
        found = cli.json("export-training-data", "-s", "data", "--label", "new.csv", "-o", "t.jsonl")
        assert (found["model_labelled"], found["sealed"], found["spend"]["calls"]) == (30, 5, calls)
    assert len(model.seen) == before + 30
    new = {r["context"]["input"]: r for r in lines() if r["context"]["labelled_by"] == "model"}
    assert all(new[row["text"]]["strategy"] == row["label"] for row in rows(30, 5000))
    assert {(r["context"]["teacher"], r["score"]) for r in new.values()} == {("small", None)}
    assert {Case(text).mark for text in new} <= cases.seen(Database(Workspace().database))
    assert "no saved scenario" in cli.error("export-training-data", "-s", "nothing", "-o", "t.jsonl")


def test_a_schema_is_what_json_answers_have_in_common():
    answers = ['{"id":1,"tag":{"a":"x"}}', '{"id": 2.5, "tag": {"a": null}}']
    spelled, schema = data.as_json([Case(str(n), answer) for n, answer in enumerate(answers)])
    assert spelled[0].expected == '{"id": 1, "tag": {"a": "x"}}'
    assert schema["required"] == ["id", "tag"] and schema["properties"]["id"] == {"type": ["number"]}
    assert schema["properties"]["tag"]["properties"]["a"] == {"type": ["null", "string"]}
    assert data.as_json([Case("1", '{"id": 1}'), Case("2", "7")])[1] is None


@pytest.mark.long
def test_rows_that_were_added_or_corrected_after_the_first_run_leave_as_they_are_now(here):
    later = [row | {"label": row["label"].upper()} for row in rows(260)]
    for records in (rows(200), later):
        with start_run(RunEnvironment(Workspace()), write_csv(records), {"agent": learner}):
            pass
    autoctx.export_training_data("data", output="t.jsonl")
    right = {row["text"]: row["label"] for row in later if row["text"] in sides(later)[0]}
    assert {record["context"]["input"]: record["strategy"] for record in lines()} == right


def test_a_spec_that_was_never_run_has_no_teacher_and_is_refused_before_training(here):
    with pytest.raises(autoctx.InputError, match="no saved scenario 'support_reply'"):
        taught("support_reply", write_lines([]))


def test_the_summary_of_a_games_student_asks_for_no_agent(here):
    def advice(source, **options):
        with start_run(RunEnvironment(Workspace()), source, options) as session:
            result = result_of(session.db, session.run_id)
        return replace(result, promoted=True, routed=True).summary()[-1]

    assert advice("grid_ctf").endswith("autoctx.answer('grid_ctf', INPUT).")
    assert advice(write_csv(rows(30)), agent=learner).endswith("autoctx.answer('data', INPUT, agent).")


@pytest.mark.long
def test_an_export_replaces_only_an_earlier_export(workspace):
    autoctx.improve(write_csv(rows()), agent=learner, gens=1)
    Path("chats.jsonl").write_text(own := '{"messages": [{"role": "user", "content": "Hello"}]}\n')
    with pytest.raises(autoctx.InputError, match="holds something else"):
        autoctx.export_training_data("data", output="chats.jsonl")
    for name in ("t.jsonl", "t.parquet"):
        for form in ("records", "chat", "records"):
            assert autoctx.export_training_data("data", output=name, format=form).records
    assert Path("chats.jsonl").read_text() == own


def opened(records, **options):
    with start_run(RunEnvironment(Workspace()), write_csv(records), {"agent": learner, **options}) as run:
        return run.sealed


@pytest.mark.long
def test_a_student_is_taught_the_file_as_it_is_today(here):
    opened(rows(200))
    write_csv(later := [row | {"label": row["label"].upper()} for row in rows(260)[20:]])
    examples = {case.input: case.expected for case in taught("data", None)[0]}
    assert examples.items() <= {row["text"]: row["label"] for row in later}.items()
    assert examples.keys() & {row["text"] for row in later[180:]}


@pytest.mark.long
def test_another_file_teaches_no_row_of_a_sealed_group(here):
    records = [row | {"customer": f"c{number % 100}"} for number, row in enumerate(rows(400))]
    closed = {case.group for case in opened(records[:200], group="customer")}
    examples = taught("data", write_csv(records[200:], "more.csv"))[0]
    assert {case.input for case in examples} == {
        r["text"] for r in records[200:] if r["customer"] not in closed
    }


@pytest.mark.long
def test_a_row_that_only_a_student_was_taught_is_forgotten_with_its_unfinished_job(here):
    opened(rows(200))
    more = [*rows(200), {"text": "Tell ann@shop.example about topic0", "label": LABELS[0]}]
    flags = checked(TrainOptions, {"data": write_csv(more, "more.csv")})
    with start_run(
        RunEnvironment(Workspace()), recipe_study(Workspace(), "data", flags, Functions(learner)), {}
    ):
        (order := Path("runs/.jobs/a/order.json")).parent.mkdir(parents=True)
        order.write_text(json.dumps(more))
    assert autoctx.forget("data", matching="ann@shop.example").rows == 1 and not order.exists()
    assert not any("ann@" in case.input for case in cases.every(Database(Workspace().database)))
