"""What becomes of records from traces: unrated ones teach nothing, `cases` writes rows, `forget` erases."""

import json
from pathlib import Path

import duckdb
import pytest
from first_format import lay_out
from judging import RUBRIC, fair
from loopback import Raw, Say
from support import database, learner, rows
from tracing import CHAT, calls_of, chat, saved, stored

import autoctx
from autoctx.core.workspace import Workspace
from autoctx.memory import cases as reasons
from autoctx.reports import memory_pages
from autoctx.runtime.start import RunEnvironment, start_run
from autoctx.store import cases, memory

pytestmark = pytest.mark.usefixtures("here")
FRUIT = "apple banana cherry"


def written(**options):
    found = autoctx.cases("s", "out.jsonl", **options)
    return found, [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def everything():
    """All that the workspace holds, but for the user's own files. The database's text may be packed."""
    db = database()
    tables = db.query("SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'")
    files = (path for folder in ("runs", "knowledge") for path in Path(folder).rglob("*") if path.is_file())
    return "".join(
        [*(str(db.query(f"SELECT * FROM {t}")) for (t,) in tables), *(str(f.read_bytes()) for f in files)]
    )


def with_tool(question, result, system="Be brief.", **fields):
    turns = [CHAT[0] | {"content": system}, CHAT[1] | {"content": question}, CHAT[2]]
    return {"messages": [*turns, CHAT[3] | {"content": result}, CHAT[4]]} | fields


def test_an_unrated_record_is_no_success_to_the_trend_to_reflection_or_on_a_page():
    failures = [chat(f"refund {n}", "faults", reward=0, expected="billing") for n in range(3)]
    autoctx.record_all("s", failures + [chat(f"refund {n}", "faults") for n in range(30)])
    trend, reflected = autoctx.trend("s"), autoctx.reflect("s")
    assert (trend.records, trend.unrated, trend.direction) == (3, 30, "too little data")
    assert (reflected.failures, reflected.unrated, reflected.regression_cases) == (3, 30, 3)
    (lesson,) = reflected.lessons
    assert (lesson.status, len(lesson.evidence)) == ("unconfirmed", 3) and "No similar" in lesson.worked
    assert next(Path("knowledge/s/records").glob("2*.md")).read_text().count(" unrated: ") == 30


def test_the_analyst_reads_the_tools_of_a_failure(model):
    autoctx.record_all("s", [with_tool("Where is it?", "No such parcel", reward=0)])
    autoctx.reflect("s")
    assert "find: No such parcel" in model.of("reflector")[0].text


def test_a_full_day_says_how_many_its_page_leaves_out(monkeypatch):
    monkeypatch.setattr(memory_pages, "MOST_IN_A_DAY", 2)
    autoctx.record_all("s", [chat(f"q{n}", "<b>", time=f"2026-03-01T08:0{n}") for n in range(3)])
    page = Path("knowledge/s/records/2026-03-01.md").read_text()
    assert "last 2 of 3" in page and "q0" not in page and "q2 -> &lt;b>" in page


def test_only_a_good_or_a_stated_answer_is_expected():
    autoctx.record_all(
        "s",
        [
            chat("Mail ann@example.com", "Sent to ann@example.com", reward=1),
            chat("Mail bob@example.com", "Sent to bob@example.com", reward=1),
            chat("mended", "wrong", reward=0, expected="right"),
            chat("failed", "wrong", reward=0),
            chat("partial", "half", outcome="partial"),
            chat("unrated", "maybe"),
            chat("failed once", "same", reward=1),
            chat("failed once", "Same", reward=0),
            chat("its own answer", "wrong", reward=0, expected="wrong"),
            chat([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}], "cat", reward=1),
        ],
    )
    found, lines = written()
    assert lines == [
        {"input": "Mail [email]", "expected": "Sent to [email]"},
        {"input": "mended", "expected": "right"},
    ]
    once = (reasons.REPEAT, reasons.FAILED, reasons.WEAK, reasons.UNRATED, reasons.WITH_FILE)
    assert found.left_out == dict.fromkeys(once, 1) | {reasons.DISPUTED: 3}
    assert {"input": "partial", "expected": "half"} in written(min_score=0.5)[1]
    assert [list(line) for line in written(inputs_only=True)[1]] == [["input"]] * 7


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_conversations_and_single_questions_make_one_file_that_is_read(name, model):
    model.roles["agent"] = Say("Hello.")
    longer = {"messages": [*CHAT, *chat("And now?", "In Bern.")["messages"]], "reward": 1}
    autoctx.record_all("s", [longer, chat("Hello?", "Hello.", reward=1)])
    autoctx.cases("s", name)
    assert autoctx.evaluate(name).cases == 2
    assert {seen.body["messages"][-1]["content"] for seen in model.seen} == {"And now?", "Hello?"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["s", "-o", "traces.jsonl"], "holds something else"),
        (["s", "-o", "out.csv"], ".jsonl or .parquet"),
        (["s", "-o", "out.jsonl", "--min-score", "0.2"], "has failed"),
        (["s", "-o", "out.jsonl", "--rubric", RUBRIC], "The judge"),
        (["t", "-o", "out.jsonl"], "Nothing has been run or recorded"),
    ],
)
def test_a_wrong_request_writes_nothing(cli, arguments, cause):
    autoctx.record_all("s", saved(chat("a", "b")))
    assert cause in cli.error("cases", *arguments)
    assert not list(Path().glob("out.*")) and "messages" in Path("traces.jsonl").read_text()


@pytest.mark.long
def test_a_judge_rates_the_unrated_under_a_cap_and_nothing_is_paid_twice(cli, model):
    model.roles["judge"] = fair
    unrated = [chat(f"q{n}", FRUIT if n % 2 else "apple") for n in (0, 1, 2, 3, 3)]
    autoctx.record_all("s", name := saved(*unrated, chat("rated", "apple", reward=1)))
    command = ("cases", "s", "-o", "out.jsonl", "--rubric", RUBRIC)
    capped = cli.json(*command, "--max-calls", 2)["judged"]
    assert len(model.seen) == 2 and capped["waiting"] and "--max-calls" in capped["note"]
    assert "Wrote 3 rows" in cli(*command).stdout
    assert autoctx.record_all("s", name).known == 6
    found, lines = written(rubric=RUBRIC)
    assert (len(model.seen), found.judged.rated) == (4, 0)
    assert {line["input"] for line in lines} == {"q1", "q3", "rated"}
    assert stored()[0].failed and stored()[0].feedback == "The judge said: It lacks banana."
    model.roles["judge"] = Say('{"reasoning": "Dull.", "score": 0}')
    assert written(rubric="It is witty.")[1] == [{"input": "rated", "expected": "apple"}]
    assert stored()[0].feedback == "The judge said: Dull."


@pytest.mark.parametrize("reply", [Say("Quite nice."), Raw(400)])
def test_a_judge_without_a_grade_leaves_the_record_unrated(model, reply):
    model.roles["judge"] = reply
    autoctx.record_all("s", [chat("q", FRUIT)])
    found, lines = written(rubric=RUBRIC)
    assert (found.judged.waiting, stored()[0].score, lines) == (1, None, [{"input": "q"}])


def test_no_key_in_a_trace_is_stored(monkeypatch):
    shaped, known, labelled = "sk-proj-" + "a1B2" * 6, "plain7secret9value", "q8w7e6r5t4y3u2i1"
    monkeypatch.setenv("SHOP_API_KEY", known)
    told = {"feedback": f"It shows {shaped}", "expected": known, "scores": {shaped: 1}}
    autoctx.record_all("s", [with_tool(f"Use {shaped}", json.dumps({"api_key": labelled}), known, **told)])
    assert stored()[0].input == "Use [key]" and '{"api_key": "[key]"}' in calls_of(stored()[0])
    assert not [key for key in (shaped, known, labelled) if key in everything()]


@pytest.mark.long
def test_forget_finds_a_customer_in_a_tool_result_and_the_file_does_not_bring_her_back():
    hers = with_tool("Where did my zeppelin go?", "Held for jane@example.com in Ouagadougou")
    other = with_tool(
        "Is it raining?", "No", system="Example: Where did my zeppelin go? Ask jane@example.com"
    )
    autoctx.record_all("s", name := saved(hers, other))
    assert autoctx.forget("s", matching="jane@example.com").rows == 1
    again = autoctx.record_all("s", name)
    assert (again.new, again.updated, sum(again.left_out.values())) == (0, 0, 1)
    assert [record.input for record in stored()] == ["Is it raining?"]
    assert not [word for word in ("jane@", "zeppelin", "Ouagadougou") if word in everything()]


@pytest.mark.long
@pytest.mark.usefixtures("workspace")
def test_a_run_reads_the_cases_and_their_rows_stay_tied_to_the_records():
    tasks = [
        chat(f"{row['text']} for c{n}@example.com", row["label"], reward=1) for n, row in enumerate(rows(60))
    ]
    autoctx.record_all("s", [*tasks, chat("zeppelin topic1x jane@example.com", "green", reward=1)])
    autoctx.cases("s", "s.jsonl")
    autoctx.improve("s.jsonl", agent="toy:learner", gens=0)
    assert autoctx.reflect("s").sealed == len(cases.sealed_marks(database())) > 0
    assert "zeppelin" in str(cases.every(database()))
    forgotten = autoctx.forget("s", matching="jane@example.com")
    assert (forgotten.rows, forgotten.still_in) == (1, ["s.jsonl"])
    assert "zeppelin" not in everything()


def test_records_of_an_earlier_release_open_whole_beside_unrated_ones(here):
    with duckdb.connect(lay_out(here) / "runs/autoctx.duckdb") as old:
        before = old.sql("SELECT * EXCLUDE scenario FROM records").fetchall()
    autoctx.record("notes", "new", "answer", "unrated", "2999-01-01")
    *earlier, new = memory.standing_records(database(), "notes")
    assert before and [tuple(vars(record).values())[: len(before[0])] for record in earlier] == before
    assert new.score is None and not new.failed and new.right_answer is None


@pytest.mark.long
def test_a_text_in_one_customers_trace_takes_no_other_customers_record_of_that_question():
    asked = [with_tool("Where is my order?", f"Sent to {name}@shop.example") for name in ("ann", "bob", "cy")]
    autoctx.record_all("s", asked)
    assert autoctx.forget("s", matching="ann@shop.example").rows == 1
    assert len(stored()) == 2 and "ann@shop" not in everything() and "bob@shop" in everything()
    again = autoctx.record_all("s", [*asked, with_tool("Where is my order?", "Sent to dee@shop.example")])
    assert (again.new, again.known) == (1, 2) and "ann@shop" not in everything()


def test_a_text_is_forgotten_under_every_scenario():
    autoctx.record("s", "Where is my parcel? ann@shop.example", "Soon", True)
    autoctx.record("billing", "Refund me, ann@shop.example", "Done", True)
    found = autoctx.forget("s", matching="ann@shop.example")
    assert found.lines() == ["Erased 2 rows of s and billing."] and "ann@shop" not in everything()


def test_another_customers_trace_in_the_same_words_is_still_read():
    ann, bob = (chat(f"Close my account, {name}@shop.example", "ok") for name in ("ann", "bob"))
    autoctx.record_all("s", [ann])
    autoctx.forget("s", matching="ann@shop.example")
    assert autoctx.record_all("s", [ann, bob]).new == 1 and "bob@" in stored()[0].input


def test_rows_that_the_user_wrote_or_corrected_are_not_replaced():
    autoctx.record_all("s", [chat("refund", "faults", reward=1)])
    assert written()[1] == written()[1] == [{"input": "refund", "expected": "faults"}]
    Path("out.jsonl").write_text(corrected := '{"input": "refund", "expected": "billing"}\n')
    with pytest.raises(autoctx.InputError, match="holds something else"):
        written()
    assert Path("out.jsonl").read_text() == corrected


def test_an_address_that_is_a_label_stays_in_rows_and_lessons():
    desk = "billing@acme.example"
    autoctx.record_all("s", [chat(f"refund {n}", "faults", reward=0, expected=desk) for n in range(6)])
    assert {row["expected"] for row in written()[1]} == {desk}
    assert desk in autoctx.reflect("s").lessons[0].instruction


def test_a_message_that_is_an_object_is_kept_whatever_its_fields_are_named():
    asked, said = (
        {"question": "Refund?", "type": "profile", "data": 1, "image_url": None},
        {"reasoning": "money", "label": "billing", "role": "clerk"},
    )
    autoctx.record_all("s", [chat(asked, said)])
    assert [json.loads(text) for text in (stored()[0].input, stored()[0].output)] == [asked, said]


def test_a_lone_attachment_is_not_taken_for_text():
    autoctx.record_all("s", [chat({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}, "ok")])
    assert stored()[0].input == "[attachment]"


def test_one_customers_repeated_answer_is_no_label():
    asked = [
        chat("What is my address?", "ann@shop.example", reward=1, time=f"2026-03-0{n}") for n in range(1, 7)
    ]
    autoctx.record_all("s", asked)
    assert written()[1] == [{"input": "What is my address?", "expected": "[email]"}]


@pytest.mark.parametrize("text", ["ann@shop.example", "Zorblatt"])
def test_a_row_with_one_customers_answer_goes_and_the_others_records_stay(text):
    hers = "Sent to Ann Zorblatt, ann@shop.example"
    autoctx.record_all("s", [chat("Where is my order?", hers, reward=1), chat("Where is my order?", "Soon")])
    data = [*written()[1], *({"input": row["text"], "expected": row["label"]} for row in rows(20))]
    with start_run(RunEnvironment(Workspace()), data, {"agent": learner}):
        pass
    assert autoctx.forget("s", matching=text).still_in == ["out.jsonl"]
    assert "Zorblatt" not in everything() and [record.output for record in stored()] == ["Soon"]
    assert autoctx.record_all("s", [chat("Where is my order?", "Tomorrow")]).new == 1
