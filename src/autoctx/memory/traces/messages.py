"""Reads messages as turns, in the forms of the vendors' APIs, of OpenTelemetry and of common frameworks.

The forms name their parts differently but do not clash, so one reader serves them all.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from autoctx.core.case import REPLY, TOOL_CALL, TOOL_RESULT, Turn
from autoctx.core.conversations import ROLES
from autoctx.core.limits import read_json

USER, SYSTEM = "user", "system"
SIDES = {name: REPLY if side == "assistant" else side for name, side in ROLES.items()}
SIDES |= {"gpt": REPLY, "agent": REPLY, "chatbot": REPLY, "customer": USER}
SIDES |= dict.fromkeys(("tool", "function", "ipython", "observation"), TOOL_RESULT)
UNSAID = re.compile(r"thinking|reasoning|cache_?point", re.IGNORECASE)
FILES = re.compile(r"image|audio|video|file|document|blob|uri|inline_?data", re.IGNORECASE)
NOT_KEPT = "[attachment]"
"""Stands for an image or another file, which a record does not hold."""
HIDDEN = ("__REDACTED__", "<elided>")
CONTENT = ("content", "parts", "contents", "value", "text", "refusal")
PART = re.compile(r"(\w+_)?text|image(_url)?|tool[_-](use|call|result|call_response)|thinking")
CALLS = ("function_call", "functionCall", "toolUse", "tool_call")
RESULTS = ("function_response", "functionResponse", "toolResult")
LINKS = ("tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
QUESTIONS = ("input", "question", "query", "text", "message", "prompt", "task")
BESIDE_AN_OUTPUT = {"input", "output", "chat_history", "intermediate_steps"}


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """Return the first of these fields that is filled."""
    for name in names:
        if (value := fields.get(name)) is not None and value != "":
            return value
    return None


def parsed(value: Any) -> Any:
    """Return the object or list that a text holds as JSON, and any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return read_json(value)
    return value


def as_text(value: Any) -> str:
    if value is None or value in HIDDEN:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _plain(item: Any) -> Any:
    """Take a message out of what OpenInference, a choice or LangChain puts around it."""
    if not isinstance(item, dict):
        return item
    if item.get("type") == "constructor" and isinstance(item.get("kwargs"), dict) and item.get("id"):
        return {"type": re.sub("message.*", "", str(item["id"][-1]).lower())} | item["kwargs"]
    if isinstance(item.get("message"), dict):
        return _plain(item["message"])
    if str(item.get("type")) in SIDES and isinstance(item.get("data"), dict):
        return {"type": item["type"]} | item["data"]
    return item


def _role(item: dict[str, Any]) -> str | None:
    if isinstance(role := item.get("role") or ("value" in item and item.get("from")), str):
        return role.lower()
    return item["type"] if str(item.get("type")) in SIDES and "content" in item else None


def is_message(item: Any) -> bool:
    """Return whether this is a message, or an item that OpenAI's responses API lists among them."""
    if not isinstance(item := _plain(item), dict):
        return False
    kind = str(item.get("type"))
    speaks = _role(item) in SIDES and not item.keys().isdisjoint((*CONTENT, "tool_calls", "function_call"))
    return speaks or kind == "reasoning" or kind.endswith(("_call", "_call_output"))


def are_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def turns_of(messages: Any, side: str) -> list[Turn]:
    """Read messages, or the parts of one. `side` is that of any which names no role."""
    found: list[Turn] = []
    if messages is None:
        return found
    for message in messages if isinstance(messages, list) else [messages]:
        for role, run in groupby(_turns(message, side), lambda turn: turn.role):
            if role in (TOOL_CALL, TOOL_RESULT):
                found += run
            else:
                found.append(Turn(role, "\n".join(turn.text for turn in run)))
    return found


def _turns(item: Any, side: str) -> Iterator[Turn]:
    if isinstance(item := _plain(item), list):
        yield from (turn for part in item for turn in _turns(part, side))
    elif not isinstance(item, dict):
        if (text := as_text(item)).strip():
            yield Turn(side, text)
    elif (role := _role(item)) or ("type" not in item and item.keys() & {"content", "parts", "tool_calls"}):
        if not UNSAID.search(role or ""):
            yield from _message(item, SIDES.get(role, role) if role else side)
    else:
        yield from _part(item | item.get("message_content", {}), side)


def _message(message: dict[str, Any], side: str) -> Iterator[Turn]:
    content = first(message, *CONTENT)
    if isinstance(content, str) and content.startswith("[{") and _are_parts(parts := parsed(content), side):
        content = parts  # an attribute can hold them only as text
    if isinstance(content, dict) and side != TOOL_RESULT and not _holds_parts(content):
        content = as_text(content)  # a structured answer, whose fields may have any name
    if side == TOOL_RESULT:
        results = [t for t in _turns(content, USER) if t.role == TOOL_RESULT] if _are_parts(content) else []
        yield from results or [_result(message | {"content": content})]
        return
    said = list(_turns(content, side))
    calls = parsed(first(message, "tool_calls", "toolCalls")) or []
    calls = [*(calls if isinstance(calls, list) else [calls]), message.get("function_call")]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    yield from said
    told = {turn.id for turn in said if turn.id}  # LangChain lists a call among the parts too
    yield from (turn for call in calls if isinstance(call, dict) and (turn := _call(call)).id not in told)


def _holds_parts(content: dict[str, Any]) -> bool:
    """Tell a part, or a message within a message, from an object that was itself said."""
    kind, keys = str(content.get("type")), content.keys()
    attached = any(map(FILES.fullmatch, kind.split("_"))) and keys & {"data", "source", "url", "file", kind}
    called = kind.endswith("_call") and keys & {"name", "arguments", "call_id"}
    named = keys & {"parts", "inline_data", "inlineData", *CALLS} or keys == {"image_url"}
    return bool(_are_parts([content]) or attached or called or named or _role(content) in SIDES)


def _are_parts(value: Any, side: str = USER) -> bool:
    """Tell the parts of a message from a list that is the answer itself. Bedrock's have no type."""

    def is_part(part: dict[str, Any]) -> bool:
        untyped = side != REPLY and (part.keys() == {"text"} or not part.keys().isdisjoint(RESULTS))
        return untyped or bool(PART.fullmatch(str(part.get("type"))))

    return isinstance(value, list) and any(is_part(part) for part in value if isinstance(part, dict))


def _part(part: dict[str, Any], side: str) -> Iterator[Turn]:
    kind = str(part.get("type") or "").replace("-", "_")
    if kind == "text":
        yield from _turns(as_text(first(part, "text", "content")), side)
    elif isinstance(inner := first(part, *RESULTS), dict):
        yield _result(inner)
    elif kind.endswith(("_result", "_call_output", "_call_response")):
        yield _result(part)
    elif kind.endswith(("tool_use", "_call")) or isinstance(first(part, *CALLS), dict):
        yield _call(part)
    elif UNSAID.search(kind or " ".join(part)) or part.get("thought"):
        return
    elif kind.endswith(("text", "refusal")) or (not kind and "text" in part):
        yield from _turns(as_text(first(part, "text", "content", "refusal")), side)
    else:
        yield Turn(side, NOT_KEPT if FILES.search(kind or " ".join(part)) else as_text(part))


def _call(call: dict[str, Any]) -> Turn:
    for name in (*CALLS, "function"):
        if isinstance(call.get(name), dict):
            call = call | call[name]
    tool, arguments = (
        first(call, "name", "toolName", "type"),
        first(call, "arguments", "input", "args", "action"),
    )
    return Turn(TOOL_CALL, as_text(arguments), as_text(tool), as_text(first(call, *LINKS)))


def _result(result: dict[str, Any]) -> Turn:
    given = first(result, "content", "response", "result", "output")
    text = "\n".join(turn.text for turn in _turns(given, USER)) if _are_parts(given) else as_text(given)
    return Turn(TOOL_RESULT, text, as_text(first(result, "name", "toolName")), as_text(first(result, *LINKS)))


def request(given: Any) -> list[Turn]:
    """Read what a step was given: messages, the body of a request, a function's arguments or any value."""
    if (value := parsed(given)) is None:
        return []
    if isinstance(value, list) and len(value) == 1 and are_messages(value[0]):
        value = value[0]
    if are_messages(value) or is_message(value):
        return turns_of(value, USER)
    if not isinstance(value, dict):
        return turns_of(as_text(given), USER) if value != [] else []
    config = value["config"] if isinstance(value.get("config"), dict) else {}
    system = first(config | value, "system", "instructions", "system_instruction", "systemInstruction")
    for name in ("messages", "contents", "input", "prompt", "new_message"):
        if held := _messages_in(value.get(name)) or ("model" in value and turns_of(value.get(name), USER)):
            return turns_of(system, SYSTEM) + held
    filled = {name: held for name, held in value.items() if held not in (None, "", [], {})}
    if value.keys() == {"args", "kwargs"} and isinstance(value["kwargs"], dict):
        arguments = [*(value["args"] or ()), *value["kwargs"].values()]
        if len(arguments) == 1:
            return request(arguments[0])
        return request(value["kwargs"]) if not value["args"] else [Turn(USER, as_text(given))]
    if len(filled) == 1 and (only := first(filled, *QUESTIONS, "inputs")) is not None:
        return request(only)
    return [Turn(USER, as_text(given))] if filled else []


def _messages_in(value: Any) -> list[Turn]:
    if isinstance(value, list) and value and all(isinstance(one, list) and one for one in value):
        pairs = all(len(one) == 2 and str(one[0]) in SIDES for one in value)
        value = [{"role": role, "content": text} for role, text in value] if pairs else value[0]
    return turns_of(value, USER) if are_messages(value) or is_message(value) else []


def reply(given: Any) -> list[Turn]:
    """Read what a step gave back: messages, the body of a response or any value."""
    if (value := parsed(given)) is None:
        return []
    if are_messages(value) or is_message(value) or _are_parts(value, REPLY):
        return turns_of(value if are_messages(value) else [value], REPLY)
    if isinstance(value, dict):
        for name in ("choices", "candidates", "generations"):
            if isinstance(listed := value.get(name), list) and listed:
                chosen = listed[0][0] if isinstance(listed[0], list) and listed[0] else listed[0]
                if isinstance(chosen, dict) and chosen.keys() & {"message", "content", "text"}:
                    return turns_of(chosen, REPLY)
        for name in ("output", "messages", "content"):
            if held := _messages_in(value.get(name)):
                return held
        if "tool_calls" in value or _are_parts(value.get("content")):
            return turns_of(value, REPLY)
        if "output" in value and value.keys() <= BESIDE_AN_OUTPUT:
            return reply(value["output"])
    return turns_of(as_text(given), REPLY)


def input_of(turns: Sequence[Turn]) -> str:
    """Write a request as a record's input: the user's text, or what was said up to it as a conversation.

    The system prompt and the calls of tools are the agent's own doing, and so are left out.
    """
    said = [turn for turn in turns if turn.role in (USER, REPLY)]
    while said and said[-1].role != USER:
        said.pop()
    if all(turn.role == USER for turn in said):
        return "\n".join(turn.text for turn in said or turns if turn.role in (USER, SYSTEM))
    messages = [{"role": USER if t.role == USER else "assistant", "content": t.text} for t in said]
    return json.dumps(messages, ensure_ascii=False)


def output_of(turns: Sequence[Turn]) -> str:
    """Write the last thing that the assistant did: its reply, or else the tools that it called."""
    runs = [list(run) for role, run in groupby(turns, lambda turn: turn.role) if role in (REPLY, TOOL_CALL)]
    last = runs[-1] if runs else []
    return "\n".join(turn.text if turn.role == REPLY else f"{turn.tool}({turn.text})" for turn in last)
