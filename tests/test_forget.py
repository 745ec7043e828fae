"""`forget` leaves no byte of a row behind, and old verdicts still verify."""

import json
import re
from pathlib import Path

import pytest
from customers import holders, identifiers, tickets
from first_format import lay_out
from harness import LEARN, ROWS, SEALED, add, improve, stop_at
from loopback import Say
from support import database, learner, lesson, rows, sides, write_csv

import autoctx
from autoctx.api import bundles, workspace
from autoctx.core.workspace import Workspace
from autoctx.store import scenarios, trials
from autoctx.store.database import Database
from autoctx.store.erasures import Remnants

pytestmark = pytest.mark.usefixtures("workspace")
AGENT = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from toy import learner
def go(text, context):
    return dict(output=learner(text, context), trace=text.upper())
"""


def named(count=120):
    return [row | {"text": f"{row['text']}, wrote Zoë{i:03}_Ångström"} for i, row in enumerate(rows(count))]


def verified():
    return workspace.verify(Workspace(), database()).problems == []


def served():
    return {
        part.text for part in bundles.bundle_of(Workspace(), database(), "data", "served").of("precedent")
    }


def test_no_byte_of_a_row_is_left_anywhere(cli, own_server):
    Path("agent.py").write_text(AGENT)
    data = named()
    result = cli.json("run", write_csv(data), "--agent", "agent:go", "--gens", 2, "--run-id", "r")
    gone = [text for side in sides(data) for text in sorted(side)[:3]]
    codes = [text.split()[-1][:6] for text in gone]
    autoctx.record("data", input=gone[0], output="red", outcome=False, feedback=f"{codes[0]} was unhappy")
    add(f"Be kind to {codes[1]}", lesson(1))
    cli("export", "--scenario", "data", "-o", "data.json")
    cli("export", "--scenario", "data", "--format", "skill", "--by-query")
    cli("report", "r", "--html"), cli("snapshot"), cli("backup", "old.zip")
    spellings = [form for code in codes for form in (code, code.upper(), json.dumps(code)[1:-1])]
    assert result["promoted"] and len(holders(spellings)) > 8

    write_csv([row for row in data if row["text"] not in gone])
    assert cli.json("forget", "data", "--missing", "--dry-run")["rows"] == 6 and gone[0] in served()
    done = cli.json("forget", "data", "--missing")
    assert (done["rows"], done["amended"], done["still_in"]) == (6, ["data"], ["old.zip"])
    assert holders(spellings) == []
    assert cli.json("verify")["ok"] and served() == sides(data)[0] - set(gone)
    assert cli.json("history", "data")["trials"][0]["verdict"] == result["verdict"]
    assert "amended" in Path("knowledge/data/playbook.md").read_text()
    assert lesson(1) in cli("context", "data", "--draft", "--query", "topic1x").stdout
    assert autoctx.load_context("data.json", query=gone[0]).messages

    cli("resume", "r", "--gens", 4), cli("rollback", "data"), cli("run", "data", "--gens", 1), cli("rebuild")
    assert holders(spellings) == [] and verified()


@pytest.mark.slow
def test_a_customer_is_found_by_an_address_and_stays_out_although_the_file_has_them():
    data = tickets()
    number = next(i for i, row in enumerate(data) if row["text"] in sides(data)[0])
    improve(write_csv(data), gens=1)
    done = autoctx.forget("data", matching=identifiers(number)[0].upper())
    assert (done.rows, done.still_in) == (1, ["data.csv"])
    assert "1 row that `forget` has erased" in improve("data", gens=1)[1]
    assert holders([*identifiers(number), f"note {number} from"]) == ["data.csv"]


@pytest.mark.slow
def test_an_open_trial_of_the_row_is_closed_and_the_run_still_ends():
    autoctx.improve(ROWS, agent=learner, gens=1, run_id="r", on_event=stop_at("trial_started", "r"))
    autoctx.forget("data", input=min(SEALED))
    assert trials.get(database(), 1).state == "closed"
    assert autoctx.resume("r", agent=learner).status == "completed"
    assert holders([min(SEALED)]) == [] and verified()


@pytest.mark.slow
def test_after_a_kill_the_same_command_finishes_the_work(monkeypatch):
    improve(gens=1)
    autoctx.export("data", output="data.json")
    assert min(LEARN) in Path("data.json").read_text()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Database, "compact", lambda db: (_ for _ in ()).throw(KeyboardInterrupt()))
        autoctx.forget("data", input=min(LEARN))
    autoctx.forget("data", input=min(LEARN))
    assert min(LEARN) not in Path("data.json").read_text()
    assert holders([min(LEARN)]) == [] and served() == LEARN - {min(LEARN)} and verified()


@pytest.mark.slow
def test_a_row_that_was_only_missing_comes_back_with_the_file():
    improve(write_csv(ROWS), gens=1)
    write_csv(ROWS[5:])
    assert autoctx.forget("data", missing=True).rows == 5
    assert "forget" not in improve(write_csv(ROWS), gens=2)[1]


@pytest.mark.long
def test_a_workspace_of_the_first_format_forgets_too(here):
    lay_out(here)
    text = "1020 topic0x"  # of a winner that is held
    verdicts = [trial.verdict for trial in trials.every(database())]
    assert holders([text]) and autoctx.forget("memos", input=text).rows == 1
    assert holders([text]) == [] and verified()
    assert [trial.verdict for trial in trials.every(database())] == verdicts


@pytest.mark.long
def test_a_wrong_request_erases_nothing(cli):
    improve(gens=1)
    before = scenarios.served(database(), "data")
    assert "one of --input" in cli.error("forget", "data")
    assert "no row with that input" in cli.error("forget", "data", "--input", "note")
    assert "at least 3" in cli.error("forget", "data", "--matching", "e")
    assert "no saved scenario" in cli.error("forget", "other", "--missing")
    assert scenarios.served(database(), "data") == before


def test_a_trace_is_a_quotation_a_name_or_a_code_that_no_other_row_has():
    traces = Remnants.of(
        ["Hi, I am Priya and order 88231 never came", "東京の山田です"], ["Hi, my order never came"]
    )
    said = {"state": "completed", "text": "priya says ORDER 88231 never...; an order never came; 東京の山田"}
    assert json.loads(traces.erased_from(json.dumps(said))) == {
        "state": "completed",
        "text": "[erased] says ORDER [erased] never...; an order never came; [erased]",
    }


@pytest.mark.slow
def test_what_the_roles_wrote_about_a_row_goes_with_it(model):
    def quoting(seen):
        said = " and ".join(re.findall(r"Zoë\d+", seen.text)[:1])
        return Say(json.dumps({"findings": [f"Look at {said}"], "lessons": [f"Be patient with {said}"]}))

    model.roles |= dict.fromkeys(("analyst", "coach"), quoting)
    autoctx.improve(named(), gens=3)
    code = re.search(r"Zoë\d+", model.of("coach")[0].text)[0]
    assert any("analysis.md" in name for name in holders([code]))
    assert autoctx.forget("data", matching=code).rows == 1
    assert holders([code, json.dumps(code)[1:-1], json.dumps(json.dumps(code))[3:-3]]) == [] and verified()


@pytest.mark.slow
def test_a_student_that_was_trained_on_the_row_is_deleted(cli):
    improve(data := named(400), gens=1)
    Path("recipe.toml").write_text("epochs = 1\nwidth = 32")
    trained = autoctx.train("data", data=write_csv(data), recipe="recipe.toml", gens=0, agent=learner)
    text, model = min(sides(data)[0]), trained.student.training.model
    assert autoctx.forget("data", input=text).students == [model] and not Path("models", model).exists()
    assert holders([text.split()[-1][:6]]) == ["data.csv"] and verified()
    cli("models"), cli("report", trained.run_id)


@pytest.mark.long
def test_a_forgotten_row_is_not_recorded_or_labelled_again():
    improve(write_csv(ROWS), gens=1)
    gone = "note 9001 from Zorblatt is about topic1x"
    log = [{"input": text, "output": "red", "outcome": 0} for text in (gone, "note 9002 is about topic2x")]
    autoctx.record_all("data", log)
    autoctx.forget("data", input=gone)
    again = autoctx.record_all("data", log)
    assert (again.new, again.known, sum(again.left_out.values())) == (0, 1, 1)
    write_csv([{"text": row["input"]} for row in log], "new.csv")
    done = autoctx.export_training_data("data", output="t.jsonl", label="new.csv", agent=learner)
    assert (done.model_labelled + done.unanswered, holders(["Zorblatt"])) == (1, ["new.csv"])


@pytest.mark.long
def test_a_forgotten_case_of_a_spec_stays_out(model):
    listed = [{"input": f"Reply to customer {number} of Firm{number:02}x"} for number in range(12)]
    spec = {"name": "task", "task_prompt": "Reply.", "judge_rubric": "It is kind.", "cases": listed}
    Path("task.yaml").write_text(json.dumps(spec))
    autoctx.improve("task.yaml", gens=0)
    autoctx.forget("task", input=listed[3]["input"])
    autoctx.improve("task.yaml", gens=0)
    assert holders(["Firm03x"]) == ["task.yaml"]


def test_another_customer_who_writes_the_same_is_still_recorded():
    autoctx.record("data", "Close my account, ann@shop.example", "ok", True)
    autoctx.forget("data", input="Close my account, ann@shop.example")
    assert autoctx.record("data", "Close my account, bob@shop.example", "ok", True).new == 1
