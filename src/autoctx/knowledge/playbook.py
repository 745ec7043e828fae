"""playbook.md: a bundle as a person reads it, and what a person's edit to that text means.

Each component is one line, so an edit is a set of lines added and removed.
"""

import html
import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from autoctx.core.bundle import (
    ENTRIES,
    WORKED,
    Bundle,
    Component,
    Delta,
    Kind,
    loading_component,
    strategy_component,
    tool_file,
)
from autoctx.core.reading import read_json
from autoctx.core.student import routing_of

SECTIONS: dict[Kind, str] = {
    "instructions": "Instructions (pinned)",
    "strategy": "Strategy",
    "lesson": "Lessons",
    "rule": "Conditional rules",
    "example": "Examples",
    "hint": "Hints",
    "tool": "Tools",
    "skill": "Skills",
    "tactic": "Tactics (the later wins)",
    "program": "Programs",
    "output": "Output",
    "source": "Source",
    "student": "Student",
    "note": "Notes",
    "loading": "Loading by query",
    "precedent": "Precedents",
}
MARKERS: dict[Kind, str] = {"lesson": "LESSONS", "hint": "COMPETITOR_HINTS"}
BREAK, ARROW = " \N{DOWNWARDS ARROW WITH CORNER LEFTWARDS} ", " -> "
NOTE = re.compile(r"(?<!\s)\s*<!--(?:(?!<!--).)*?-->")


def inline(text: str) -> str:
    """One line that a Markdown viewer shows as text, and that cannot pose as a marker."""
    escaped = re.sub(r"&(?=#?\w+;)", "&amp;", text).replace("<", "&lt;").replace("](", "]&#40;")
    return BREAK.join(escaped.splitlines())


def _outline(text: str) -> str:
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text.replace(BREAK, "\n"))


def marked(name: str, lines: list[str]) -> list[str]:
    return [f"<!-- {name}_START -->", *lines, f"<!-- {name}_END -->"]


def entry(component: Component) -> str:
    if component.kind == "program":
        return f"- [{component.id}] tools/{tool_file(component)}"
    if component.kind == "source":
        return f"- [{component.id}] {inline(component.topic)}"
    if route := routing_of(Bundle((component,))):
        return f"- [{component.id}] models/{route.model} answers from a confidence of {route.threshold:g}"
    answer = ARROW + inline(component.answer) if component.kind in WORKED else ""
    routing = (
        " @" + inline(json.dumps(component.attributes, ensure_ascii=False)) if component.attributes else ""
    )
    return f"- [{component.id}] {inline(component.text)}{answer}{routing}"


def render(bundle: Bundle, evidence: Mapping[str, str]) -> list[str]:
    """`evidence` is a note per component id."""
    lines: list[str] = []
    for kind, title in SECTIONS.items():
        entries = []
        for component in bundle.of(kind):
            if component.pinned:
                entries += [f"> {inline(line)}".rstrip() for line in component.text.splitlines()]
            else:
                note = f" <!-- {evidence[component.id]} -->" if component.id in evidence else ""
                entries.append(entry(component) + note)
        if kind in MARKERS:
            lines += [f"## {title}", "", *marked(MARKERS[kind], entries), ""]
        elif entries:
            lines += [f"## {title}", "", *entries, ""]
    return marked("PLAYBOOK", ["", *lines])


def _bare(line: str) -> str:
    return re.sub(r"^([-*+]|\d+[.)])\s+", "", NOTE.sub("", line).strip())


def _key(line: str) -> str:
    """Without what editors and formatters change on their own."""
    return unicodedata.normalize("NFC", " ".join(_bare(line).split()))


def distance(one: str, other: str) -> int:
    return len(set(map(_key, one.split("\n"))) ^ set(map(_key, other.split("\n"))))


def read_edit(bundle: Bundle, written: str, edited: str) -> list[Delta]:
    """New text counts wherever it was typed; outside the sections it becomes a lesson."""
    before, after = set(map(_key, written.split("\n"))), set(map(_key, edited.split("\n")))
    loose = [c for c in bundle.components if not c.pinned and c.kind not in ("source", "student")]
    deltas = [Delta(retire=c.id) for c in loose if _key(entry(c)) not in after]
    kinds = {title.lower(): kind for kind, title in SECTIONS.items()}
    kind: Kind = "lesson"
    quoted: list[str] = []
    for line in edited.split("\n"):
        text = _bare(line)
        if re.match(r"#+ ", text) or "PLAYBOOK_END" in line:
            kind = kinds.get(text.lstrip("# ").lower(), "lesson")
        elif kind == "instructions" and text.startswith(">"):
            quoted.append(_outline(line.strip()[2 if text.startswith("> ") else 1 :]))
        elif text and _key(line) not in before:
            deltas.append(Delta(add=_component(kind, _outline(re.sub(r"^\[\w{8}\] ", "", text)))))
    pinned = [line.rstrip() for c in bundle.of("instructions") for line in c.text.splitlines()]
    if quoted and quoted != pinned:
        deltas.append(Delta(add=Component("instructions", "\n".join(quoted))))
    return deltas


def _component(kind: Kind, text: str) -> Component:
    """Text that does not fit its section is kept as a lesson."""
    from autoctx.knowledge.checking import checked_entry, checked_loading  # pydantic is slow to import

    if kind in WORKED and ARROW in text:
        question, _, answer = text.rpartition(ARROW)
        return Component(kind, question, answer)
    if kind in ("tactic", "output", "note"):
        return Component(kind, text)
    with suppress(ValueError, TypeError, AttributeError, OverflowError):
        if kind == "strategy":
            return strategy_component({name: float(value) for name, value in read_json(text).items()})
        if kind == "loading":
            return loading_component(checked_loading(text))
    kind = kind if kind in ENTRIES else "lesson"
    words, mark, routing = text.rpartition(" @{")
    with suppress(ValueError):
        if mark:
            return checked_entry(read_json("{" + routing) | {"kind": kind, "text": words})
    return Component(kind, text)
