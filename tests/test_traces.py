"""Traces and chats as records: each convention and export, their scores, and files as people have them."""

import gzip
import json
from pathlib import Path

import pytest
import trace_files
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from tracing import (
    ANSWER,
    ARGUMENTS,
    CALLS,
    CHAT,
    CONVENTIONS,
    EXCHANGES,
    MODEL,
    QUESTION,
    RESULT,
    START,
    SYSTEM,
    calls_of,
    chat,
    current,
    evaluation,
    otlp,
    pairs,
    saved,
    span,
    spans,
    stored,
    typed,
)

import autoctx
from autoctx.memory.traces import reading, stream

pytestmark = pytest.mark.usefixtures("here")


def only(*documents, **options):
    autoctx.record_all("s", saved(*documents), **options)
    (found,) = stored()
    return found


def is_the_task(record):
    return (record.input, record.output, calls_of(record)) == (QUESTION, ANSWER, CALLS)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_what_the_sdk_records_is_read_from_otlp_and_from_its_console(convention):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    with tracer.start_as_current_span("request") as root:
        for attributes, events in (convention(*exchange) for exchange in EXCHANGES):
            with tracer.start_as_current_span("chat", attributes=attributes) as call:
                for event in events:
                    call.add_event(*event)
        root.add_event(*evaluation("correctness", 0.25, explanation="Too vague."))
    finished = exporter.get_finished_spans()
    found = only(*(MessageToDict(encode_spans([one])) for one in finished))
    assert is_the_task(found) and (found.score, found.feedback) == (0.25, "Too vague.")
    Path("console.log").write_text("\n".join(one.to_json() for one in finished))
    again = autoctx.record_all("s", "console.log")
    assert (again.new, again.ids) == (0, [found.id])


def as_jaeger(one):
    def tags(listed):
        return [
            {"key": pair["key"], "type": "string", "value": v}
            for pair in listed
            for v in pair["value"].values()
        ]

    start, end = (int(one[f"{name}TimeUnixNano"]) // 1000 for name in ("start", "end"))
    return {
        "traceID": one["traceId"].lstrip("0"),
        "spanID": one["spanId"],
        "operationName": "step",
        "references": [{"refType": "CHILD_OF", "spanID": one["parentSpanId"]}] * bool(one["parentSpanId"]),
        "startTime": start,
        "duration": end - start,
        "tags": tags(one["attributes"]),
        "logs": [{"fields": tags(pairs({"event": e["name"]}) + e["attributes"])} for e in one["events"]],
    }


EXPORTS = {
    "tempo": lambda listed: {"batches": [{"instrumentationLibrarySpans": [{"spans": listed}]}]},
    "tempo 2": lambda listed: {"trace": otlp(listed), "metrics": {}},
    "jaeger": lambda listed: {"data": [{"traceID": "1", "spans": [*map(as_jaeger, listed)]}], "errors": None},
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_of_a_trace_gives_the_same_record(export):
    listed = spans(evaluation("reward", 1.0))
    found = only(EXPORTS[export](listed))
    assert is_the_task(found) and (found.score, found.seconds) == (1, 10)
    assert found.finished_at.startswith("2026-03-01T08:00:10")
    assert autoctx.record_all("s", saved(otlp(listed))).known == 1


def test_messages_and_scores_may_be_logs_and_a_repeated_line_counts_once():
    def log(number, name, **fields):
        ids = {key: span(number)[key] for key in ("traceId", "spanId")}
        return ids | {"eventName": name, "timeUnixNano": str(START + len(logs))} | fields

    logs = [{"body": typed("The server has started.")}]
    for number, (asked, said) in zip((2, 4), EXCHANGES, strict=True):
        for one in asked:
            logs.append(log(number, f"gen_ai.{one['role']}.message", body=typed(one)))
        logs.append(log(number, "gen_ai.choice", body=typed({"index": 0, "message": said})))
    logs.append(log(4, "gen_ai.evaluation.result", attributes=pairs(evaluation("quality", 0.5)[1])))
    line = {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}
    found = only(line, otlp([span(2, MODEL), span(4, MODEL), span(1)]), {"resourceMetrics": []}, line)
    assert is_the_task(found) and found.score == 0.5


def observation(number, asked, said):
    fields = {"id": f"o{number}", "traceId": "t", "type": "GENERATION", "model": "small"}
    times = {"startTime": f"2026-03-01T08:00:0{number}Z", "endTime": f"2026-03-01T08:00:0{number + 1}Z"}
    return fields | times | {"input": json.dumps(asked), "output": {"choices": [{"message": said}]}}


def test_langfuse_gives_a_task_and_a_later_export_of_scores_rates_it():
    observations = [observation(number, *exchange) for number, exchange in enumerate(EXCHANGES)]
    toxic = {"traceId": "t", "name": "toxicity", "value": 0.8}
    found = only({"trace": {"id": "t", "scores": [toxic]}, "observations": observations[::-1]})
    assert is_the_task(found) and (found.score, found.scores) == (None, "toxicity 0.8")
    wrong = {"name": "correctness", "value": 1, "string_value": "incorrect", "data_type": "CATEGORICAL"}
    mended = {"name": "output", "value": 0, "long_string_value": "In Bern.", "data_type": "CORRECTION"}
    later = autoctx.record_all("s", saved(*({"trace_id": t} | s for t in "tu" for s in (wrong, mended))))
    assert (later.new, later.updated, later.left_out) == (0, 1, {reading.NO_CONTENT: 1})
    assert (stored()[0].score, stored()[0].expected) == (0, "In Bern.") and is_the_task(stored()[0])


def test_a_list_of_langfuse_traces_is_no_table():
    row = {"id": "t", "timestamp": "2026-03-01 08:00:00", "sessionId": None, "output": '"Two."'}
    found = only({"data": [row | {"input": {"args": [], "kwargs": {"q": "How many?"}}, "accuracy": [1]}]})
    assert (found.input, found.output, found.score) == ("How many?", "Two.", 1)


ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "tool_use", "id": "c1", "name": "find", "input": json.loads(ARGUMENTS)},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]},
]
SAID = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": ANSWER}]}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "model": "small"},
        {"messages": CHAT[:4], "model": "small", "response": ANSWER},
        {
            "request": {"messages": CHAT[:4], "model": "small"},
            "response": {"choices": [{"message": CHAT[4]}]},
        },
        {"system": SYSTEM, "messages": [*ANTHROPIC, SAID], "model": "small"},
        {"request": {"system": SYSTEM, "messages": ANTHROPIC, "model": "small"}, "response": SAID},
    ],
)
def test_a_chat_is_read_in_either_vendors_form_and_is_unrated(row):
    found = only(row)
    assert is_the_task(found) and found.score is None


def test_a_longer_chat_is_the_input_up_to_its_last_reply_and_a_repeat_still_counts():
    turns = [*CHAT, *chat("And now?", "In Bern.")["messages"], {"role": "user", "content": "Thanks."}]
    first, again = (autoctx.record_all("s", saved(turns, turns)) for _ in range(2))
    assert (first.new, again.new, again.ids) == (2, 0, first.ids)
    assert [turn["content"] for turn in json.loads(stored()[0].input)] == [QUESTION, ANSWER, "And now?"]
    assert stored()[0].output == "In Bern."
    assert autoctx.record_all("s", [chat("a", "b", reward=1, trial=3)]).unread_columns == ["trial"]


def test_the_outermost_span_tells_the_task_and_a_call_traced_twice_counts_once():
    root = span(1, {"openinference.span.kind": "CHAIN", "input.value": "Raw", "output.value": "Done"})
    search = span(2, {"openinference.span.kind": "RETRIEVER", "input.value": "x"}, [evaluation("score", 0.9)])
    tool = {"gen_ai.tool.name": "find", "gen_ai.tool.call.id": "c1", "gen_ai.tool.call.result": RESULT}
    call = current(*EXCHANGES[0])
    found = only(otlp([root, search, span(3, *call), span(4, *call, parent=3), span(5, tool)]))
    assert (found.input, found.output, found.score) == ("Raw", "Done", None)
    assert calls_of(found).splitlines()[3:] == [
        f"  tool call: find({ARGUMENTS})",
        f"  tool result: find: {RESULT}",
    ]


@pytest.mark.parametrize(
    "answer", ['[{"role": "user", "name": "Ann"}]', '[{"text": "a"}]', '{"answer": 1.10}']
)
def test_an_answer_in_json_stays_as_it_was_written(answer):
    autoctx.record_all(
        "s", [otlp([span(1, {"input.value": "q", "output.value": answer})]), chat("q", answer)]
    )
    assert [record.output for record in stored()] == [answer, answer]


@pytest.mark.parametrize(
    ("attributes", "choice"),
    [
        ({"gen_ai.prompt": "q"}, {"message.role": "assistant", "message.content": "a"}),
        ({"gen_ai.prompt": "q"}, {"message": '[{"text": "a"}]'}),
        ({"llm.prompts.0.prompt.text": "q", "llm.choices.0.completion.text": "a"}, {"index": 1}),
    ],
)
def test_a_plain_completion_is_read(attributes, choice):
    found = only(otlp([span(1, MODEL | attributes, [("gen_ai.choice", choice)])]))
    assert (found.input, found.output) == ("q", "a")


def test_a_trace_that_ends_in_an_error_has_no_output_and_no_invented_score():
    broken = span(6, MODEL, status={"code": 2, "message": "Overloaded"})
    found = only(otlp([*spans(), broken]))
    assert (found.output, found.score, found.feedback) == ("", None, "It ended in an error: Overloaded")


@pytest.mark.parametrize(
    ("scores", "option", "outcome"),
    [
        ([evaluation("toxicity", 0.8)], None, None),
        ([evaluation("toxicity", 0.8)], "toxicity=1..0", 0.2),
        ([evaluation("Stars", 4)], "stars=1..5", 0.75),
        ([evaluation("user-feedback", 1), evaluation("correctness", 0.25)], None, 0.25),
        ([evaluation("correctness", **{"score.label": "incorrect"})], None, 0),
        ([evaluation("correctness", 1, **{"score.label": "fail"})], None, 0),
        ([evaluation("outcome", **{"score.label": "escalated"})], None, None),
    ],
)
def test_only_a_score_of_the_outcome_rates_a_trace(scores, option, outcome):
    assert only(otlp(spans(*scores)), score=option).score == outcome


def test_openinference_feedback_rates_a_trace():
    feedback = {"evaluations.0.evaluation.name": "correctness", "evaluations.0.evaluation.score": 0.0}
    assert only(otlp([*spans()[:2], span(1, feedback)])).score == 0


def test_a_trace_is_completed_and_rated_by_later_readings_and_never_added_again():
    listed = spans(evaluation("tone", 0.5))
    assert only(otlp(listed[:1])).output == f"find({ARGUMENTS})"
    whole = autoctx.record_all("s", saved(otlp(listed)))
    assert (whole.new, whole.updated, whole.unused_scores) == (0, 1, ["tone"])
    assert autoctx.record_all("s", "traces.jsonl", score="tone").updated == 1
    found = only(otlp(listed[:1]))
    assert is_the_task(found) and found.score == 0.5


def test_scattered_spans_meet_across_batches(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_RECORDS", 7)
    monkeypatch.setattr(stream, "CHUNK", 500)
    for form, new in ((trace_files.lines, 20), (trace_files.document, 0)):
        Path("t.json").write_text("".join(form(20)))
        assert autoctx.record_all("s", "t.json").new == new
    assert [(r.input, r.output, r.score) for r in stored()] == [
        (trace_files.words(n), trace_files.words(n, 2), n % 2) for n in range(20)
    ]


def test_a_large_document_is_taken_apart_before_its_end_is_read():
    Path("t.json").write_text(json.dumps(otlp(spans()))[:-20])
    assert next(iter(reading.pieces_of(Path("t.json")))) == ("spans", spans()[0])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.json", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("t.jsonl.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_file_is_read_as_people_save_it(name, save):
    Path(name).write_bytes(save(json.dumps(otlp(spans()), indent=1, ensure_ascii=False)))
    autoctx.record_all("s", name)
    assert is_the_task(stored()[0])


def test_half_an_emoji_loses_nothing_else(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK", 5)
    assert only(chat("a\ud83d b \ude00 \U0001f600 \\ud83d", "c")).input == "a? b ? \U0001f600 \\ud83d"


def test_a_missing_number_as_python_writes_it_is_no_score():
    found = only(chat('Is {"a": NaN} JSON?', "No.", reward=float("nan")))
    assert (found.input, found.score) == ('Is {"a": NaN} JSON?', None)


GOOD = json.dumps(chat("a", "b")) + "\n"


@pytest.mark.parametrize(
    ("content", "option", "cause"),
    [
        (GOOD + "{oops}\n" + GOOD, None, "Line 2 of t.jsonl is not valid JSON"),
        (GOOD * 2 + GOOD[:20], None, "Line 3 .* ends in the middle"),
        (GOOD + '{"note": 1}', None, "Item 2 .* neither a span .* fields are: note"),
        (GOOD + json.dumps(chat("c", "d", rating=4)), None, "Item 2 .* --score 'rating=1..5'"),
        (GOOD + json.dumps(chat("c", "d", time="Monday")), None, "its time is 'Monday'"),
        (GOOD + GOOD.replace("assistant", "clerk"), None, "the role 'clerk'"),
        (GOOD + "[" * 200, None, "nested more than"),
        (GOOD.encode("utf-16"), None, "not UTF-8"),
        (GOOD, "stars=5", "worst and its best"),
        (json.dumps(otlp(spans(evaluation("tone", 1)))), "stars", "Its scores are: tone"),
        (json.dumps(otlp([span(1, MODEL)])), None, "no trace with an input"),
        (json.dumps(otlp([span(1), {"name": "x"}])), None, "Item 2 .* with its ids"),
        (json.dumps(otlp([span(1) | {"attributes": [7]}])), None, "unexpected form"),
        ('{"input": "a", "output": "b", "scope": "task"}', None, "no column 'outcome'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_nothing_is_stored(content, option, cause):
    Path("t.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(autoctx.InputError, match=cause):
        autoctx.record_all("s", "t.jsonl", score=option)
    assert list(Path().iterdir()) == [Path("t.jsonl")]


@pytest.mark.long
def test_the_command_says_what_it_left_out_and_shows_a_record(cli):
    cut = span(1, MODEL | {"gen_ai.input.messages": '[{"role": "user", "par'}, trace=2)
    name = saved(otlp([*spans(evaluation("toxicity", 0.8)), cut, span(1, trace=3)]))
    said = cli("memory", "record", "s", "--from", name).stdout
    assert all(part in said for part in ("1 new record", "Unrated: 1", "outcome: toxicity"))
    assert f"1 {reading.CUT_SHORT}" in said and f"1 {reading.NO_CONTENT}" in said
    (listed,) = cli.json("memory", "show", "s")["records"]
    assert (listed["score"], len(listed["calls"])) == (None, 2)
    assert CALLS in cli("memory", "show", "s", listed["id"]).stdout
    assert "has no record" in cli.error("memory", "show", "s", "0")


def test_a_table_is_still_a_table_and_its_rows_keep_their_ids():
    row = {"input": "a", "output": "b", "outcome": 1, "messages": CHAT, "trace_id": "1", "span_id": "2"}
    assert only(row).id == "9824dc01fe84"


def test_a_later_score_of_a_step_does_not_rate_the_answer():
    only({"trace": {"id": "t"}, "observations": [observation(n, *one) for n, one in enumerate(EXCHANGES)]})
    for rated, score in (("o0", None), ("o1", 0.1)):
        autoctx.record_all(
            "s", saved({"traceId": "t", "observationId": rated, "name": "quality", "value": 0.1})
        )
        assert stored()[0].score == score
