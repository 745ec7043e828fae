"""A conversation as users save it: a list of messages, in the form of any of the vendors' APIs.

It is stored in that form, so that a user's agent gets back what its own SDK takes.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from autoctx.core.attachments import Attachment
from autoctx.core.limits import read_json, read_literal

Message = dict[str, Any]
Piece = str | Attachment
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool", "function"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "bot"), "assistant"),
}
"""With the side that each is on, for a model that is given no tools."""
UNSAID = ("thinking", "redacted_thinking", "reasoning")


def listed(cell: str) -> list[Any] | None:
    """Read a list, as JSON or as pandas writes one into a CSV."""
    for read in (read_json, _as_python) if cell.lstrip().startswith("[") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = json.loads(json.dumps(read(cell.strip())))
            return found if isinstance(found, list) else None
    return None


def _as_python(text: str) -> object:
    """Read a literal. An array from Parquet is written with no commas, and an item to a line."""
    return read_literal(re.sub(r"(?<=[}'\"])\r?\n\s*(?=[{'\"])", ", ", text))


def _as_message(item: Any) -> Any:
    """Return a message for an item of OpenAI's responses API that has no role, and any other as it is."""
    kind = item.get("type") if isinstance(item, dict) and not item.get("role") else None
    if kind == "function_call":
        return {"role": "assistant", "tool_calls": [{name: item.get(name) for name in ("name", "arguments")}]}
    if kind == "function_call_output":
        return {"role": "tool", "content": item.get("output")}
    return {"role": "assistant", "content": ""} if kind in UNSAID else item


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, map(_as_message, value)))


def _is_message(value: object) -> bool:
    if not (isinstance(value, dict) and str(value.get("role")).lower() in ROLES):
        return False
    content = value.get("content")
    if isinstance(content, list):
        return all(isinstance(part, str | dict) for part in content)
    return isinstance(content, str) or (content is None and bool(value.get("tool_calls")))


def read(cell: str) -> list[Message] | None:
    """Return a cell's messages, without the empty fields that Parquet gives each."""
    found = listed(cell)
    if not (found and is_conversation(found)):
        return None
    for message in found:
        if isinstance(message.get("content"), list):
            message["content"] = [_filled(p) if isinstance(p, dict) else p for p in message["content"]]
    return list(map(_filled, found))


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None or name == "content"}


def side_of(message: Message) -> str:
    return ROLES[_as_message(message)["role"].lower()]


@dataclass(frozen=True)
class Slot:
    """The field of a message's part that holds an image or a PDF."""

    holder: dict[str, Any]
    key: str

    @property
    def value(self) -> str:
        return str(self.holder[self.key])

    @property
    def is_bare(self) -> bool:
        """Whether it takes base64 alone, as Anthropic's does, and not a data URL."""
        return self.key == "data"

    def fill(self, value: str) -> None:
        self.holder[self.key] = value


PLACES = {
    "image_url": (("image_url", "url"), ("", "image_url")),
    "input_image": (("", "image_url"),),
    "file": (("file", "file_data"),),
    "input_file": (("", "file_data"), ("", "file_url")),
    "image": (("source", "data"), ("source", "url"), ("", "image"), ("", "url"), ("", "path")),
    "document": (("source", "data"), ("source", "url")),
}


def _slot(part: dict[str, Any]) -> Slot | None:
    for inner, key in PLACES.get(str(part.get("type")), ()):
        holder = part.get(inner) if inner else part
        if isinstance(holder, dict) and isinstance(holder.get(key), str) and holder.get("type") != "text":
            return Slot(holder, key)
    return None


def _parts(content: object) -> Iterator[str | dict[str, Any]]:
    """Yield the parts of a message, with those inside a tool's result."""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and part.get("type") == "tool_result":
            yield from ["[A tool returned]\n", *_parts(part.get("content"))]
        elif isinstance(part, str | dict):
            yield part


def slots(messages: list[Message]) -> list[Slot]:
    parts = (part for message in messages for part in _parts(message.get("content")))
    return [slot for part in parts if isinstance(part, dict) and (slot := _slot(part))]


def pieces(message: Message) -> list[Piece]:
    """Return a message's texts and attachments in order, or raise ValueError for a part that is neither.

    Calls of tools and their results are told in words, since a vendor takes them only with the tools.
    """
    message = _as_message(message)
    found: list[Piece] = ["[A tool returned]\n"] if message["role"].lower() in ("tool", "function") else []
    found += filter(None, map(_piece, _parts(message.get("content"))))
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        found.append(_called(call.get("function") or call if isinstance(call, dict) else call))
    return found


def _piece(part: str | dict[str, Any]) -> Piece:
    if isinstance(part, str):
        return part
    kind, slot, source = part.get("type"), _slot(part), part.get("source")
    if slot and (attachment := Attachment.named(slot.value)):
        return attachment
    if slot:
        raise ValueError("links to a file, which could change unseen. Download it, and give its path")
    if isinstance(text := part.get("text") or part.get("refusal"), str):
        return text
    if isinstance(source, dict) and source.get("type") == "text":
        return str(source.get("data"))
    if kind == "tool_use":
        return _called({"name": part.get("name"), "arguments": part.get("input")})
    if kind in UNSAID or part.keys() <= {"type", "text", "index"}:  # or it stands for another column's image
        return ""
    raise ValueError(f"has a part of the type {kind!r} that is no text, image or PDF. Remove it")


def _called(call: object) -> str:
    return f"[Called a tool: {json.dumps(call, ensure_ascii=False)}]"


def text_of(message: Message) -> str:
    return "\n".join(piece for piece in pieces(message) if isinstance(piece, str))
