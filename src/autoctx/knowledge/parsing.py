"""Reads a model's reply into its form: strict JSON first, then Markdown, then repaired JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import json_repair
from pydantic import BaseModel

Form = TypeVar("Form", bound=BaseModel)
MOST_REPAIRED = 20_000
FENCE = re.compile(r"```(?:python|py)?[ \t]*\n(.*?)```", re.DOTALL)


def parse(form: type[Form], text: str) -> Form | None:
    """None when the text has none of the form's fields. Never pass a reply that was cut off."""
    for candidate in _readings(form, text):
        with suppress(ValueError):
            parsed = form.model_validate_json(candidate)
            if parsed.model_fields_set:
                return parsed
    return None


def _readings(form: type[BaseModel], text: str) -> Iterator[str]:
    yield text
    yield json.dumps(_markdown(form, text))
    # Repair would also complete an object that was never closed, and so invent its ending.
    if 0 < text.count("{") <= text.count("}") and len(text) <= MOST_REPAIRED:
        with suppress(ValueError, RecursionError):
            yield json.dumps(json_repair.loads(text[text.index("{") : text.rindex("}") + 1]))


def _markdown(form: type[BaseModel], text: str) -> dict[str, object]:
    """Each field is a heading or a label, followed by its value or by bullets."""
    sections: dict[str, list[str]] = {}
    current: list[str] = []
    for line in text.splitlines():
        label = re.fullmatch(r"[#*\-\s]*+([\w ]++)[*\s]*+(?:[:=]\**(.*))?", line[:2000].rstrip())
        name = label[1].strip().lower().replace(" ", "_") if label else ""
        if label and name in form.model_fields:
            current = sections.setdefault(name, [])
            line = label[2] or ""
        elif line.lstrip().startswith(("#", "```", "<!--")):
            current = []
            continue
        item = re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", line).strip()
        if item and item.lower().strip(".()") not in ("none", "n/a"):
            current.append(item)
    listed = {name for name, field in form.model_fields.items() if field.annotation == list[str]}
    return {
        name: items if name in listed else items[0]
        for name, items in sections.items()
        if items or name in listed
    }
