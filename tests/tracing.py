"""One task, with a call of a tool, as each convention and each export writes it."""

import json
from pathlib import Path

from support import database

from autoctx.core.case import trace_text
from autoctx.store import memory

START = 1_772_352_000 * 10**9
SYSTEM, QUESTION, ARGUMENTS, RESULT, ANSWER = "Be brief.", "Where is it?", '{"id": 7}', "Zürich", "In Zürich."
CALLS = f"""Call 1 to small
  system: {SYSTEM}
  user: {QUESTION}
  tool call: find({ARGUMENTS})
Call 2 to small
  tool result: find: {RESULT}
  reply: {ANSWER}"""
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": ARGUMENTS}}
CHAT = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": RESULT},
    {"role": "assistant", "content": ANSWER},
]
EXCHANGES = [(CHAT[:2], CHAT[2]), (CHAT[:4], CHAT[4])]
MODEL = {"gen_ai.request.model": "small"}


def in_parts(message):
    part = {"type": "text", "content": message.get("content")}
    if "tool_calls" in message:
        part = {"type": "tool_call", "id": "c1", "name": "find", "arguments": json.loads(ARGUMENTS)}
    elif message["role"] == "tool":
        part = {"type": "tool_call_response", "id": "c1", "response": message["content"]}
    return {"role": message["role"], "parts": [part]}


def dotted(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: held for name, inner in items for key, held in dotted(f"{prefix}.{name}", inner).items()}


def current(asked, said):
    return MODEL | {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps(in_parts(asked[0])["parts"]),
        "gen_ai.input.messages": json.dumps([*map(in_parts, asked[1:])]),
        "gen_ai.output.messages": json.dumps([in_parts(said)]),
    }, []


def indexed(asked, said):
    return MODEL | dotted("gen_ai.prompt", asked) | dotted("gen_ai.completion", [said]), []


def openinference(asked, said):
    def wrapped(message):
        return {
            "message": message | ({"tool_calls": [{"tool_call": CALL}]} if "tool_calls" in message else {})
        }

    attributes = {"openinference.span.kind": "LLM", "llm.model_name": "small"}
    attributes |= dotted("llm.input_messages", [*map(wrapped, asked)])
    return attributes | dotted("llm.output_messages", [wrapped(said)]), []


def event_per_message(asked, said):
    events = [(f"gen_ai.{one['role']}.message", {"gen_ai.event.content": json.dumps(one)}) for one in asked]
    return MODEL, [*events, ("gen_ai.choice", {"index": 0, "message": json.dumps(said)})]


def content_events(asked, said):
    return MODEL, [
        ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(asked)}),
        ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([said])}),
    ]


def details_event(asked, said):
    return MODEL, [("gen_ai.client.inference.operation.details", current(asked, said)[0])]


CONVENTIONS = [current, indexed, openinference, event_per_message, content_events, details_event]


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(typed, value)]}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def span(number, attributes=None, events=(), *, trace=1, parent=1, **fields):
    """Number 1 is the root, which lasts ten seconds. The others follow each other within it."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if number > 1 else "",
        "name": "step",
        "startTimeUnixNano": str(START + (number - 1) * 10**9),
        "endTimeUnixNano": str(START + (number if number > 1 else 10) * 10**9),
        "attributes": pairs(attributes or {}),
        "events": [{"name": name, "attributes": pairs(held)} for name, held in events],
    } | fields


def evaluation(name, value=None, **more):
    fields = {"name": name, "score.value": value} | more
    return "gen_ai.evaluation.result", {
        f"gen_ai.evaluation.{k}": v for k, v in fields.items() if v is not None
    }


def spans(*scores, trace=1, convention=current):
    calls = [span(2 * n, *convention(*exchange), trace=trace) for n, exchange in enumerate(EXCHANGES, 1)]
    return [*calls, span(1, {}, scores, trace=trace)]


def otlp(listed):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "t"}, "spans": listed}]}]}


def chat(question, answer, **fields):
    said = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return {"messages": said} | fields


def saved(*documents, name="traces.jsonl"):
    Path(name).write_text("".join(json.dumps(document) + "\n" for document in documents))
    return name


def stored():
    return memory.standing_records(database(), "s")


def calls_of(record):
    return trace_text(memory.calls_of(database(), "s", [record.id]).get(record.id, []))
