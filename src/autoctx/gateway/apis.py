"""Reads the requests and replies of OpenAI's chat and responses APIs, and of Anthropic's messages.

The three name their parts differently but never clash, so one reader serves them all. A stream is first put
together into the reply that it would have been. What has another shape reads as nothing, and is no error.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from autoctx.core.case import REPLY, TOOL_CALL, TOOL_RESULT, Turn
from autoctx.core.model import Usage
from autoctx.core.text import storable
from autoctx.providers.prices import Costs, extra_picture_tokens

Json = dict[str, Any]
CHAT = re.compile(r"/(chat/completions|responses|messages)/?$")
OTHER_MODEL = re.compile(r"/(completions|embeddings|responses/compact)/?$")
"""These are paid for by the token too, but no other model takes their place."""
FREE = re.compile(r"/(count_tokens|input_tokens|moderations|cancel|traces/ingest)/?$")
LABELS = ("user", "metadata", "prompt_cache_key", "safety_identifier")
"""Fields that do not shape a reply, and that frameworks fill with a new id each time."""
LAST_EVENT = re.compile(rb"\[DONE\]|message_stop|response\.(completed|incomplete|failed)")
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def model_request(method: str, path: str, body: bytes) -> Json | None:
    """Return the request, if it is a model's call that is paid for by the token."""
    with suppress(ValueError, RecursionError):
        if method == "POST" and (CHAT.search(path) or OTHER_MODEL.search(path)):
            return given if isinstance(given := json.loads(body), dict) else None
    return None


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) and not _is_attachment(value) else value


def _is_attachment(text: str) -> bool:
    return len(text) > 2000 and bool(re.match(r"(data:[^,]{0,200},)?[A-Za-z0-9+/]{2000}", text))


IMAGE_TOKENS, DOCUMENT_TOKENS = 6000, 100_000


def most_input_tokens(value: Any, model: str) -> int:
    """Bound a request's tokens: none is shorter than a byte. An attachment is not counted by its bytes."""
    image = IMAGE_TOKENS + extra_picture_tokens(model)
    if isinstance(value, dict):
        linked = "url" in value or "file_id" in value or isinstance(value.get("image_url"), str)
        own = sum(len(name) + most_input_tokens(item, model) for name, item in value.items())
        return max(own, image * linked)
    if isinstance(value, list):
        return sum(most_input_tokens(item, model) for item in value)
    if isinstance(value, str) and _is_attachment(value):
        return min(len(value), DOCUMENT_TOKENS) if "JVBER" in value[:220] else image  # %PDF
    return len(str(value).encode(errors="replace"))


def most_output_tokens(request: Json) -> int | None:
    """Return the limit that a request sets on its reply, if any."""
    names = ("max_completion_tokens", "max_output_tokens", "max_tokens")
    limit = next((request[name] for name in names if isinstance(request.get(name), int)), None)
    samples = request["n"] if isinstance(request.get("n"), int) else 1
    return limit * samples if limit and limit > 0 else None


HOSTED_TOOL = re.compile("web_search|x_search|file_search|code_interpreter|code_execution|image_generation")


def hosted_tool(request: Json) -> str | None:
    """Name a tool of the request that the service runs itself, for a fee beside the tokens."""
    tools = request["tools"] if isinstance(request.get("tools"), list) else []
    kinds = [str(tool.get("type")) for tool in tools if isinstance(tool, dict)]
    kinds += ["web_search"] * (request.get("web_search_options") is not None)
    return next((found[0] for found in map(HOSTED_TOOL.match, kinds) if found), None)


def request_turns(request: Json) -> list[Turn]:
    parts = [("system", "system"), ("system", "instructions"), ("user", "messages"), ("user", "input")]
    with suppress(*MALFORMED):
        return [turn for role, name in parts for turn in _turns(request.get(name), role)]
    return []


def _turns(item: Any, role: str) -> Iterator[Turn]:
    if isinstance(item, list):
        yield from (turn for part in item for turn in _turns(part, role))
    elif isinstance(item, str) and item.strip():
        yield Turn(role, storable(item))
    elif isinstance(item, dict):
        yield from _part(item, str(item.get("type") or ""), role)


def _part(item: Json, kind: str, role: str) -> Iterator[Turn]:
    link = str(next(filter(None, map(item.get, ("call_id", "tool_call_id", "tool_use_id", "id"))), ""))
    if kind.endswith(("_result", "_output")) or item.get("role") == "tool":
        said = _turns(item.get("content", item.get("output")), role)
        yield Turn(TOOL_RESULT, "\n".join(turn.text for turn in said), id=link)
    elif kind.endswith(("tool_use", "_call")) or "function" in item:
        call = item.get("function") or item
        given = next((call[name] for name in ("arguments", "input", "action") if name in call), "")
        arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        yield Turn(TOOL_CALL, storable(arguments), storable(str(call.get("name") or kind)), link)
    elif "role" in item:
        for name in ("content", "refusal", "tool_calls"):
            yield from _turns(item.get(name), role if role == REPLY else str(item["role"]))
    elif "text" in item or kind == "refusal":
        yield from _turns(item.get("text") or item.get("refusal"), role)
    elif not re.search("thinking|reasoning", kind):
        yield Turn(role, f"[{kind.removeprefix('input_').removesuffix('_url')}]")


@dataclass(frozen=True)
class Reading:
    """What a reply with the status 200 turned out to hold."""

    turns: list[Turn] = field(default_factory=list)
    usage: Usage | None = None
    costs: Costs | None = None
    model: str | None = None
    error: str = "a reply that is not one of a model"
    """Why it must not be given again. A stream can fail after its status has been sent."""


def read_reply(body: bytes, streamed: bool) -> Reading:
    with suppress(*MALFORMED):
        reply = _assembled(body.decode()) if streamed else json.loads(body)
        said = [choice.get("message") or choice.get("text") for choice in reply.get("choices") or ()]
        said = [{"role": "assistant"} | one if isinstance(one, dict) else one for one in said]
        turns = list(_turns([*said, reply.get("output"), reply.get("content")], REPLY))
        failure = reply.get("error") or _failure_of(reply.get("choices") or ())
        error = json.dumps(failure) if failure else ""
        if not (error or reply.keys() & {"choices", "output", "content", "data"}):
            return Reading()
        usage = reply.get("usage") or {}
        return Reading(turns, _usage(usage), Costs.model_validate(usage), reply.get("model"), error)
    return Reading()


def _failure_of(choices: Iterable[Json]) -> object:
    """Return the error of a model that failed after its service had accepted the request."""
    failed = (choice for choice in choices if choice.get("error") or choice.get("finish_reason") == "error")
    return next((choice.get("error") or {"code": 502} for choice in failed), None)


def _usage(usage: Json) -> Usage | None:
    sent = usage.get("prompt_tokens", usage.get("input_tokens"))
    if sent is None:
        return None
    written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    if "prompt_tokens" in usage:  # Gemini counts thinking only in the total
        written = max(written, (usage.get("total_tokens") or 0) - sent)
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    read, stored = (usage.get(f"cache_{name}_input_tokens") or 0 for name in ("read", "creation"))
    sent += (read + stored) * ("prompt_tokens" not in usage)  # Anthropic leaves these out of its count
    cached = details.get("cached_tokens") or read, details.get("cache_write_tokens") or stored
    return Usage(int(sent), int(written), *map(int, cached))


def _events(stream: str) -> Iterator[Json]:
    for block in re.split(r"\r?\n\r?\n", stream):
        data = "\n".join(line[5:].strip() for line in re.split(r"\r?\n", block) if line.startswith("data:"))
        if data.startswith("{"):
            yield json.loads(data)


def _assembled(stream: str) -> Json:
    reply: Json = {}
    parts: dict[int, Json] = {}
    ended = "[DONE]" in stream[-20:]
    for event in _events(stream):
        kind = event.get("type", "")
        if (failure := event.get("error") or _failure_of(event.get("choices") or ())) or kind == "error":
            return reply | {"error": failure or event}
        if "response" in event or kind == "message_start":
            reply = event.get("response") or event["message"]
        elif kind == "content_block_start":
            parts[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            _add(parts[event["index"]], event["delta"], "text", "partial_json")
        for choice in event.get("choices") or ():
            _add_choice(parts.setdefault(choice.get("index", 0), {}), choice)
            reply |= {"choices": [], "model": event.get("model")}
            ended = ended or bool(choice.get("finish_reason"))
        counted = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
        reply["usage"] = (reply.get("usage") or {}) | counted
        ended = ended or bool(LAST_EVENT.match(kind.encode()))
    if "choices" in reply:
        listed = (part | {"tool_calls": [*part.get("tool_calls", {}).values()]} for part in parts.values())
        reply["choices"] = [{"message": message} for message in listed]
    elif parts:
        reply["content"] = [p | {"input": p.get("partial_json") or p.get("input")} for p in parts.values()]
    return reply if ended else reply | {"error": "the stream ended early"}


def _add(whole: Json, delta: Json, *names: str) -> None:
    for name in names:
        if isinstance(delta.get(name), str):
            whole[name] = whole.get(name, "") + delta[name]


def _add_choice(message: Json, choice: Json) -> None:
    delta = choice.get("delta") or {"content": choice.get("text")}
    _add(message, delta, "content", "refusal")
    for piece in delta.get("tool_calls") or ():
        call = message.setdefault("tool_calls", {}).setdefault(piece.get("index"), {"function": {}})
        call["id"] = piece.get("id") or call.get("id")
        _add(call["function"], piece.get("function") or {}, "name", "arguments")
