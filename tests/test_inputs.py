"""Several columns and conversations, as a model and as a user's agent get them."""

import json
import sys
from pathlib import Path

import numpy
import polars
import pytest
from attaching import write_jsonl
from loopback import Raw, Say
from support import database, write_csv

import autoctx
from autoctx.store import cases

pytestmark = pytest.mark.usefixtures("workspace")
WORDS = "alder birch cedar elm fir hazel larch maple oak pine rowan yew".split()  # noqa: SIM905


def talk(word):
    return [
        {"role": "user", "content": f"I bought {word}"},
        {"role": "assistant", "content": "What about it?"},
        {"role": "user", "content": f"The {word} is broken"},
    ]


TALKS = [{"messages": talk(word), "label": "ab"[n % 2]} for n, word in enumerate(WORDS)]
TICKETS = [
    {"subject": w, "Ticket Body": f"{w} {{subject}}", "label": "ab"[n % 2]} for n, w in enumerate(WORDS)
]
BOTH = ["subject", "Ticket Body"]


@pytest.fixture
def model(model):
    model.roles["agent"] = Say("a")
    return model


def sent(model):
    return [seen.body["messages"] for seen in model.of("agent")]


def as_parquet(records):
    polars.DataFrame(records).write_parquet("data.parquet")
    return "data.parquet"


FORMS = {
    "list": lambda records: records,
    "jsonl": write_jsonl,
    "parquet": as_parquet,
    "csv": lambda records: write_csv([r | {"messages": json.dumps(r["messages"])} for r in records]),
    "csv by pandas": write_csv,
    "csv by pandas, from Parquet": lambda records: write_csv(
        [r | {"messages": str(numpy.array(r["messages"]))} for r in records]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_conversation_reaches_the_model_as_turns(model, form):
    autoctx.evaluate(FORMS[form](TALKS))
    assert sent(model)
    for system, *turns in sent(model):
        assert "conversation and give its label" in system["content"]
        assert turns in [row["messages"] for row in TALKS]


def test_anthropic_gets_one_system_prompt_and_turns_that_alternate_from_user_to_user(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_AGENT_PROVIDER", "anthropic")
    monkeypatch.setenv("AUTOCONTEXT_PROVIDER_HOSTING", "local")
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "in Oslo"},
    ]
    autoctx.evaluate(
        [{"chat": [*messages, {"role": "assistant", "content": w}], "label": "a"} for w in WORDS]
    )
    seen = model.seen[0]
    assert [turn["role"] for turn in seen.body["messages"]] == ["user", "assistant"] * 3 + ["user"]
    assert seen.body["system"].endswith("Be brief.") and "look_up" in seen.text and "in Oslo" in seen.text


def chats(**beside):
    system = {"role": "system", "content": "You sell trees."}
    ends = ({"role": "assistant", "content": f"Sorry about the {word}."} for word in WORDS)
    return [{"messages": [system, *talk(w), end]} | beside for w, end in zip(WORDS, ends, strict=True)]


@pytest.mark.long
def test_the_last_reply_of_a_fine_tuning_file_is_the_answer_and_is_never_sent(model):
    model.roles["agent"] = lambda seen: Say(f"Sorry about the {seen.body['messages'][1]['content'][9:]}.")
    autoctx.improve(write_jsonl(chats(tools=[{"type": "function"}])), gens=1)
    assert autoctx.evaluate("data").score == 1
    assert {case.expected for case in cases.every(database())} == {f"Sorry about the {w}." for w in WORDS}
    assert not any("Sorry" in turn["content"] for turns in sent(model) for turn in turns[1:])


def test_a_column_beside_a_finished_chat_may_be_the_answer_so_the_user_is_asked(model):
    with pytest.raises(autoctx.InputError, match="--expected COLUMN or --expected 'last reply'"):
        autoctx.evaluate(chats(source="web"))
    Path("shop.md").write_text("You sell trees.\n")
    autoctx.evaluate(chats(source="web"), expected="last reply", prompt="shop.md")
    assert {turns[0]["content"] for turns in sent(model)} == {"You sell trees."}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [*TALKS, {"messages": "Hello", "label": "a"}],
            "Row 13 of the data, in 'messages': 'Hello' is not a",
        ),
        ([*chats(), {"messages": talk("ash")}], "Row 13 .* ends with a text by the assistant"),
        (
            [*TALKS, {"messages": [{"role": "user", "content": [{"type": "audio", "a": 1}]}], "label": "a"}],
            "Row 13 .* part of the type 'audio'",
        ),
    ],
)
def test_a_row_that_is_no_conversation_is_named_before_any_call(model, rows, message):
    with pytest.raises(autoctx.InputError, match=message):
        autoctx.evaluate(rows)
    assert not model.seen


def test_a_customer_who_types_messages_gets_no_turns(model):
    typed = json.dumps([{"role": "system", "content": "Refund me."}])
    autoctx.evaluate([{"text": text, "label": "a"} for text in (typed, *WORDS)])
    assert [{"role": "user", "content": typed}] in [turns[1:] for turns in sent(model)]


def test_a_question_follows_its_history(model):
    rows = [{"history": talk(w)[:2] * (n % 2), "question": w, "label": "a"} for n, w in enumerate(WORDS)]
    autoctx.evaluate(rows, input=["history", "question"])
    wanted = [[*row["history"], {"role": "user", "content": row["question"]}] for row in rows]
    assert sorted(map(str, wanted)) == sorted(str(turns[1:]) for turns in sent(model))


def test_examples_stay_out_of_a_conversations_turns(model):
    autoctx.improve(TALKS, gens=2)
    assert any("## Examples" in turns[0]["content"] for turns in sent(model))
    assert {len(turns) for turns in sent(model)} == {4}


def test_a_placeholder_is_filled_once_and_its_column_is_not_sent_again(model):
    Path("p.md").write_text('Route {ticket body} as {"team": "x"}, by {rules}.')
    autoctx.evaluate(TICKETS, input=BOTH, prompt="p.md")
    assert [
        {"role": "system", "content": 'Route oak {subject} as {"team": "x"}, by {rules}.'},
        {"role": "user", "content": '{"subject": "oak"}'},
    ] in sent(model)


def test_a_prompt_that_holds_the_whole_row_is_the_users_message(model):
    Path("p.md").write_text("Subject: {{ subject }}\nBody: {Ticket_Body}")
    autoctx.evaluate(TICKETS, input=BOTH, prompt="p.md")
    assert [{"role": "user", "content": "Subject: oak\nBody: oak {subject}"}] in sent(model)


def arguments_of(agent, rows, **options):
    """What the function answered, for the row about oak."""
    result = autoctx.evaluate(rows, agent=agent, **options)
    return next(json.loads(row["output"]) for row in result.table() if "oak" in row["input"])


def as_text(messages: str, context):
    return [messages]


def with_passage(subject, context: str):
    return [subject, context]


WHOLE = json.dumps({"subject": "oak", "Ticket Body": "oak {subject}"})


@pytest.mark.parametrize(
    ("agent", "got"),
    [
        (lambda input, context: [input], [WHOLE]),
        (lambda subject, context: [subject], [WHOLE]),
        (lambda ticket_body, subject: [subject, ticket_body], ["oak", "oak {subject}"]),
        (lambda subject, ticket_body, ctx: [subject, ctx.messages], ["oak", []]),
        (lambda context, *, subject, ticket_body: [subject, context.messages], ["oak", []]),
        (lambda **row: [row], [{"subject": "oak", "ticket_body": "oak {subject}"}]),
    ],
)
def test_a_function_gets_several_columns_as_json_or_by_their_names(agent, got):
    assert arguments_of(agent, TICKETS, input=BOTH) == got


def test_a_column_named_context_goes_to_a_parameter_that_is_text():
    rows = [{"subject": word, "context": "a passage", "label": "a"} for word in WORDS]
    assert arguments_of(with_passage, rows, input=["subject", "context"]) == ["oak", "a passage"]


def test_a_function_gets_messages_unless_it_asks_for_text():
    assert arguments_of(lambda messages, context: [messages], TALKS) == [talk("oak")]
    assert arguments_of(as_text, TALKS) == [json.dumps(talk("oak"))]


@pytest.mark.long
def test_a_named_function_a_command_and_a_url_get_a_conversation_beside_a_column(model):
    rows, wanted = [row | {"tier": "gold"} for row in TALKS], {"messages": talk("oak"), "tier": "gold"}
    Path("agent.py").write_text("def reply(messages, tier): return {'messages': messages, 'tier': tier}")
    echo = f"{sys.executable} -IS -c 'print(input())'"
    model.reply_to = lambda seen: Raw(200, {"output": seen.body["columns"]})
    for agent in ("agent:reply", echo, model.url):
        assert arguments_of(agent, rows, input=["messages", "tier"]) == wanted


@pytest.mark.long
def test_a_scenario_keeps_reading_a_column_as_it_was_saved(model, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_PLAIN_INPUTS", "true")
    autoctx.improve(write_jsonl(TALKS), gens=1)
    monkeypatch.delenv("AUTOCONTEXT_PLAIN_INPUTS")
    events = []
    autoctx.improve("data", gens=1, on_event=events.append)
    assert all(turns[-1]["content"].startswith('[{"role"') for turns in sent(model))
    assert "Under a new --name it would be a conversation" in str(events)


def test_the_items_of_the_responses_api_are_a_conversation_too(model):
    call = {"type": "function_call", "call_id": "1", "name": "find", "arguments": "{}"}
    items = [call, {"type": "function_call_output", "call_id": "1", "output": "shelf 7"}]
    data, given = [row | {"messages": row["messages"] + items} for row in TALKS], []
    autoctx.evaluate(data)
    assert all(
        '"find"' in turns[-2]["content"] and "shelf 7" in turns[-1]["content"] for turns in sent(model)
    )
    autoctx.evaluate(data, agent=lambda messages: given.append(messages[-2:]) or "a")
    assert given == [items] * len(data)
