"""Reads what a span's attributes and events say, by the conventions of OpenTelemetry GenAI and OpenInference.

A span may say the same in several of them. The most exact form is taken, and the others are passed over.
"""

import re
from collections.abc import Iterator
from typing import Any

from autoctx.core.case import REPLY, TOOL_CALL, TOOL_RESULT, Turn
from autoctx.memory.traces.messages import (
    SYSTEM,
    USER,
    as_text,
    first,
    parsed,
    reply,
    request,
    turns_of,
)
from autoctx.memory.traces.spans import Attributes, Exported, Kind, Rating, Score, Span, listed_score

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("embedding", "embeddings", "retriever", "retrieval", "reranker", "rerank"), "aside"),
    **dict.fromkeys(("guardrail", "prompt", "create_agent"), "aside"),
    **dict.fromkeys(("agent", "chain", "invoke_agent", "invoke_workflow", "workflow", "task"), "step"),
    "generation": "model",
    "evaluator": "evaluator",
}
KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "langfuse.observation.type",
)
MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "langfuse.observation.model.name")
INPUT = ("input.value", "gen_ai.prompt", "traceloop.entity.input", "gcp.vertex.agent.llm_request")
INPUT_OF_LANGFUSE = ("langfuse.trace.input", "langfuse.observation.input")
OUTPUT = ("output.value", "gen_ai.completion", "traceloop.entity.output", "gcp.vertex.agent.llm_response")
OUTPUT_OF_LANGFUSE = ("langfuse.trace.output", "langfuse.observation.output")
TOOL = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args")
RESULT = ("gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response")
FEEDBACK = ("evaluations", "annotations", "trace.evaluations", "trace.annotations")
MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
NAMED_SCORE = re.compile(r"(?:eval|annotation)\.(.+)\.(?:score|label)")


def read(exported: Exported, rating: Rating) -> Span:
    span, attributes = exported.span, exported.attributes
    if span.kind != "event":
        span.kind, span.model = _kind(exported), as_text(first(attributes, *MODEL))
    if span.kind == "tool":
        given = first(attributes, *ARGUMENTS, *INPUT, *INPUT_OF_LANGFUSE)
        returned = first(attributes, *RESULT, *OUTPUT, *OUTPUT_OF_LANGFUSE)
        name = first(attributes, *TOOL) or exported.name.removeprefix("execute_tool ")
        use_tool(span, name, first(attributes, "gen_ai.tool.call.id", "tool.id"), given, returned)
    else:
        asked, said = _of_events(exported)
        span.asked, span.said = _asked(attributes, span) or asked, _said(attributes, span) or said
    span.scores += _scores(attributes)
    for name, fields in exported.events:
        span.scores += _scores(fields) if name.startswith("gen_ai.evaluation") else ()
    if span.asked or not span.parent:  # elsewhere a bare `score` may be a search's or a classifier's
        span.scores += rating.among(attributes)
    return span


def _kind(exported: Exported) -> Kind:
    attributes = exported.attributes
    for name in KIND:
        if kind := KINDS.get(str(attributes.get(name)).lower()):
            return kind
    if "gen_ai.tool.name" in attributes:
        return "tool"
    signs = (*MODEL, "gen_ai.prompt.0.content", "llm.input_messages.0.message.role", "gen_ai.input.messages")
    talks = any(name.startswith(("gen_ai.choice", "gen_ai.content")) for name, _ in exported.events)
    return "model" if talks or first(attributes, *signs) else "step"


def use_tool(span: Span, name: Any, link: Any, given: Any, returned: Any) -> None:
    """Give a tool's span its call and its result."""
    span.asked = [Turn(TOOL_CALL, as_text(given), as_text(name), as_text(link))]
    result = as_text(returned) or (span.error and f"error: {span.error}")
    span.said = [Turn(TOOL_RESULT, result, as_text(name), as_text(link))] if result else []


def _listed(attributes: Attributes, name: str) -> list[Any]:
    """Put a list together again that was spread over attributes such as `name.0.role`."""
    tree: dict[str, Any] = {}
    prefix = f"{name}."
    if not (keys := [key for key in attributes if key.startswith(prefix)]) and name not in attributes:
        return []
    for key in keys:
        *path, last = key.removeprefix(prefix).split(".")
        branch = tree
        for step in path:
            if not isinstance(branch.get(step), dict):
                branch[step] = {}
            branch = branch[step]
        branch.setdefault(last, attributes[key])
    found = _with_lists({key: value for key, value in tree.items() if key.isdecimal()})
    found = found or parsed(attributes.get(name))
    return [_undotted(item) for item in found] if isinstance(found, list) else []


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _undotted(item: Any) -> Any:
    """Nest an object that Phoenix exports with names such as `message.role`."""
    if isinstance(item, list):
        return [_undotted(one) for one in item]
    if not (isinstance(item, dict) and item and all("." in name for name in item)):
        return item
    return _listed({f"item.0.{name}": _undotted(value) for name, value in item.items()}, "item")[0]


def _structured(attributes: Attributes, name: str, span: Span) -> Any:
    """Read an attribute that the conventions say is JSON."""
    value = parsed(attributes.get(name))
    if isinstance(value, str) and re.match(r'\s*\[\s*\{\s*"', value):
        span.cut_short = True
        return None
    return [parsed(item) for item in value] if isinstance(value, list) else value


def _asked(attributes: Attributes, span: Span) -> list[Turn]:
    messages = _structured(attributes, "gen_ai.input.messages", span)
    turns = turns_of(messages or _listed(attributes, "llm.input_messages"), USER)
    if not (turns or attributes.get("gen_ai.prompt")):
        turns = turns_of(_listed(attributes, "gen_ai.prompt"), USER)
    turns = turns or request(first(attributes, *INPUT) or decoded(first(attributes, *INPUT_OF_LANGFUSE)))
    turns = turns or turns_of([_text(one, "prompt") for one in _listed(attributes, "llm.prompts")], USER)
    turns = turns or _until_a_reply(turns_of(parsed(attributes.get("pydantic_ai.all_messages")), USER))
    if not turns or turns[0].role == SYSTEM or "gen_ai.system_instructions" not in attributes:
        return turns
    return turns_of([parsed(attributes.get("gen_ai.system_instructions"))], SYSTEM) + turns


def _text(item: Any, name: str) -> Any:
    """Read an item of OpenInference's lists for a model that completes text."""
    return item.get(name) if isinstance(item, dict) else item


def _until_a_reply(turns: list[Turn]) -> list[Turn]:
    return turns[: max((at + 1 for at, turn in enumerate(turns) if turn.role == USER), default=0)]


def _said(attributes: Attributes, span: Span) -> list[Turn]:
    messages = _structured(attributes, "gen_ai.output.messages", span)
    messages = messages or _listed(attributes, "llm.output_messages")
    if not (messages or attributes.get("gen_ai.completion")):
        messages = _listed(attributes, "gen_ai.completion")
    messages = messages or [_text(one, "completion") for one in _listed(attributes, "llm.choices")[:1]]
    if (
        span.kind == "model"
        and isinstance(messages, list)
        and messages[1:]
        and all(map(_is_choice, messages))
    ):
        messages = messages[:1]
    given = first(attributes, *OUTPUT, "final_result") if not span.cut_short else None
    given = decoded(first(attributes, *OUTPUT_OF_LANGFUSE)) if given is None else given
    return turns_of(messages, REPLY) or reply(given)


def _is_choice(message: Any) -> bool:
    """Return whether this is a whole reply. Of several such, an agent nearly always takes the first."""
    ended = isinstance(message, dict) and message.get("finish_reason")
    return bool(ended) and [turn.role for turn in turns_of(message, REPLY)] == [REPLY]


def decoded(value: Any) -> Any:
    """Read a text that was written as JSON, with its quotes."""
    inner = parsed(f"[{value}]") if isinstance(value, str) and value.startswith('"') else None
    return inner[0] if isinstance(inner, list) and len(inner) == 1 else value


def _of_events(exported: Exported) -> tuple[list[Turn], list[Turn]]:
    """Read the forms in which messages are events: one for each, or one for them all."""
    asked: list[Turn] = []
    said: list[Turn] = []
    held = parsed(exported.attributes.get("events"))  # where a backend takes no events, they are put here
    inline = (
        [(str(e.get("event.name")), e) for e in held if isinstance(e, dict)] if type(held) is list else []
    )
    for name, fields in (*exported.events, *inline):
        if not name.startswith("gen_ai."):
            continue
        body = parsed(first(fields, "body", "gen_ai.event.content"))
        body = body if isinstance(body, dict) else fields | ({"content": body} if body else {})
        if sender := MESSAGE_EVENT.fullmatch(name):
            asked += turns_of({"role": sender[1]} | body, USER)
        elif name != "gen_ai.choice":
            asked += _asked(body | fields, exported.span)
            said += _said(body | fields, exported.span)
        elif body.get("index") in (None, 0, "0"):
            said += _choice(body)
    return asked, said


def _choice(body: Attributes) -> list[Turn]:
    """Read a reply whose message is an object, a text, or spread over the event's own attributes."""
    own = {name.removeprefix("message."): value for name, value in body.items()}
    message = parsed(body.get("message"))
    if isinstance(message, dict) and (not message or message.keys() & {"role", "content", "tool_calls"}):
        own |= message
    elif message is not None:
        parts = isinstance(message, list) and all(isinstance(p, dict) and len(p) == 1 for p in message)
        own["content"] = message if parts else as_text(body["message"])
    fields = {"content": own.get("content"), "tool_calls": _listed(own, "tool_calls")}
    return turns_of({"role": "assistant"} | fields, REPLY)


def _scores(attributes: Attributes) -> Iterator[Score]:
    if not any("eval" in key or "annotation" in key for key in attributes):
        return
    value, label = (attributes.get(f"gen_ai.evaluation.score.{part}") for part in ("value", "label"))
    name, why = (attributes.get(f"gen_ai.evaluation.{part}") for part in ("name", "explanation"))
    yield Score.of(name, attributes.get("gen_ai.evaluation.score") if value is None else value, label, why)
    for item in (item for name in FEEDBACK for item in _listed(attributes, name) if isinstance(item, dict)):
        yield listed_score(first(item, "evaluation", "annotation") or item)
    for found in filter(None, map(NAMED_SCORE.fullmatch, attributes)):
        stem = found[0].rpartition(".")[0]
        yield Score.of(
            found[1], *(attributes.get(f"{stem}.{part}") for part in ("score", "label", "explanation"))
        )
