"""playbook.md: a bundle as a person reads it, and what a person's edit to that text means.

An edit is checked, stored before anything overwrites it, and joins the draft.

Each component is one line, so an edit is a set of lines added and removed.
"""

import hashlib
import html
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from autoctx.core import limits
from autoctx.core.codec import decode
from autoctx.core.examples import redacted
from autoctx.core.limits import decoded, read_bytes, read_json
from autoctx.core.memory import Note
from autoctx.core.run import now
from autoctx.core.student import routing_of
from autoctx.core.text import storable
from autoctx.search.proposers import Policy, indexing
from autoctx.store import memory, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import (
    ENTRIES,
    KINDS,
    MODEL_NAME,
    SINGLE,
    WORKED,
    Bundle,
    Component,
    Delta,
    Entry,
    Kind,
    Loading,
    Scope,
    loading_component,
    prompt_component,
    strategy_component,
    tool_file,
)
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

Text = Annotated[str, BeforeValidator(lambda value: storable(value) if isinstance(value, str) else value)]
Name = Annotated[Text, AfterValidator(lambda text: " ".join(text.split())), Field(max_length=200)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    kind: Entry = "lesson"
    text: Annotated[Text, Field(min_length=1)]
    topic: Name = ""
    scope: Scope = "task"
    subtask: Name = ""
    files: Names = ()
    events: Names = ()
    until: date | None = None


def checked_entry(values: Mapping[str, Any]) -> Component:
    entry = _Entry(**{name: value for name, value in values.items() if value not in (None, "")})
    if entry.subtask and entry.scope != "task":
        raise ValueError(f"a subtask belongs to one task, so its scope cannot be {entry.scope}")
    return Component.from_manifest(entry.model_dump() | {"until": str(entry.until or "")})


def checked_loading(text: str) -> Loading:
    loading = decode(Loading, text)
    if loading.tokens < 100 or loading.precedents < 0:
        raise ValueError("too few tokens or precedents")
    return loading


SECTIONS = {kind: rules.title for kind, rules in KINDS.items() if kind not in ("index", "choices")}
MARKERS: dict[Kind, str] = {"lesson": "LESSONS", "hint": "COMPETITOR_HINTS"}
BREAK, ARROW = " \N{DOWNWARDS ARROW WITH CORNER LEFTWARDS} ", " -> "
OPTIONAL: tuple[Kind, ...] = ("reasoning", "model")
"""The single kinds that a person takes out by deleting their line."""
NOTE = re.compile(r"(?<!\s)\s*<!--(?:(?!<!--).)*?-->")


def inline(text: str) -> str:
    """Write one line that a Markdown viewer shows as text, and that cannot pose as a marker."""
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
    """Write the playbook. `evidence` is a note per component id."""
    lines: list[str] = []
    for kind, title in SECTIONS.items():
        entries = []
        for component in bundle.of(kind):
            if component.pinned:
                entries += _quotation(component)
            elif kind == "prompt":
                entries += [f"### {inline(component.name)}", "", *_quotation(component), ""]
            else:
                note = f" <!-- {evidence[component.id]} -->" if component.id in evidence else ""
                entries.append(entry(component) + note)
        if kind in MARKERS:
            lines += [f"## {title}", "", *marked(MARKERS[kind], entries), ""]
        elif entries:
            lines += [f"## {title}", "", *entries, ""]
    return marked("PLAYBOOK", ["", *lines])


def _quotation(component: Component) -> list[str]:
    return [f"> {inline(line)}".rstrip() for line in component.text.splitlines()]


def _bare(line: str) -> str:
    return re.sub(r"^([-*+]|\d+[.)])\s+", "", NOTE.sub("", line).strip())


def _key(line: str) -> str:
    """Return a line without what editors and formatters change on their own."""
    return unicodedata.normalize("NFC", " ".join(_bare(line).split()))


def distance(one: str, other: str) -> int:
    return len(set(map(_key, one.split("\n"))) ^ set(map(_key, other.split("\n"))))


def read_edit(bundle: Bundle, written: str, edited: str) -> list[Delta]:
    """Read a person's edit as changes.

    New text counts wherever it was typed; outside the sections it becomes a lesson.
    """
    before, after = set(map(_key, written.split("\n"))), set(map(_key, edited.split("\n")))
    loose = [c for c in bundle.components if not c.pinned and c.kind not in ("source", "student", "prompt")]
    deltas = [Delta(retire=c.id) for c in loose if _key(entry(c)) not in after]
    kinds = {title.lower(): kind for kind, title in SECTIONS.items()}
    kind: Kind = "lesson"
    quoted: dict[str, list[str]] = {}
    name = ""
    for line in edited.split("\n"):
        text = _bare(line)
        if kind == "prompt" and _outline(text.lstrip("# ")) in bundle.prompts and text.startswith("###"):
            name = _outline(text.lstrip("# "))
        elif re.match(r"#+ ", text) or "PLAYBOOK_END" in line:
            kind, name = kinds.get(text.lstrip("# ").lower(), "lesson"), ""
        elif (kind == "instructions" or name) and text.startswith(">"):
            quoted.setdefault(name, []).append(_outline(line.strip()[2 if text.startswith("> ") else 1 :]))
        elif text and _key(line) not in before:
            deltas.append(Delta(add=_component(kind, _outline(re.sub(r"^\[\w{8}\] ", "", text)))))
    texts = {"": "".join(c.text for c in bundle.of("instructions"))} | bundle.prompts
    for name, lines in quoted.items():
        shown = [(_outline(inline(line)).rstrip(), line) for line in texts[name].splitlines()]
        if lines != [read for read, _ in shown]:
            own = dict(shown)  # a line that was left alone stays as it was, with its spaces
            text = "\n".join(own.get(line, line) for line in lines) + "\n" * texts[name].endswith("\n")
            new = prompt_component(name, text) if name else Component("instructions", "\n".join(lines))
            deltas.append(Delta(add=new))
    return deltas


def _component(kind: Kind, text: str) -> Component:
    """Read one entry. Text that does not fit its section is kept as a lesson."""

    if kind in WORKED and ARROW in text:
        question, _, answer = text.rpartition(ARROW)
        return Component(kind, question, answer)
    if kind in ("tactic", "output", "note", "reasoning"):
        return Component(kind, text)
    if kind == "model" and re.fullmatch(MODEL_NAME, name := text.strip("`")):
        return Component(kind, name)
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


def adopt(db: Database, name: str, path: Path) -> bytes | None:
    """Store a person's edit of the playbook, and return the file's bytes, which are now safe to replace."""
    if not path.is_file():
        return None
    with db.transaction():  # its lock keeps a run from replacing the file meanwhile
        content = read_bytes(path, limits.DATA_FILE)
        key = hashlib.sha256(content).hexdigest()[:12]
        if any(
            e.digest == key and (not e.tried or e.base == e.edited) for e in scenarios.edits(db, name)[-1:]
        ):
            return content  # storing it again would be a write, which every open page takes for news
        versions = scenarios.playbooks(db, name) or [("", Bundle().digest)]
        try:
            text: str | None = decoded(content, path.name)
        except InputError:
            text = None  # kept whole, and listed in the playbook as unreadable
        # An editor may save a version that has since been replaced, so the nearest one is its base.
        written, shown = min(versions, key=lambda version: distance(version[0], text or ""))
        if text is not None and not text.strip():
            return content
        scenarios.withdraw_edits(db, name, digest(written))  # this save replaces earlier saves of that text
        if text == written:
            return content
        base = scenarios.load_bundles(db, [shown]).get(shown, Bundle())
        deltas = [] if text is None else read_edit(base, written, text)
        edited = base.apply(
            replace(d, add=redacted(d.add)) if d.add and d.add.kind in WORKED else d for d in deltas
        )
        scenarios.save_bundle(db, base, None, "baseline")
        scenarios.save_bundle(db, edited, base.digest, "person")
        scenarios.add_edit(
            db,
            name,
            scenarios.Edit(key, content, digest(written), base.digest, edited.digest, edited == base),
        )
        _take_up_again(db, name, edited.changes_from(base)[0])
    return content


def _take_up_again(db: Database, name: str, typed: Sequence[Component]) -> None:
    """Undo the withdrawal of entries that a person has typed anew, or each draft would leave them out."""
    withdrawn = memory.withdrawn_notes(db, name)
    if again := [Note(entry, "person", now()) for entry in typed if entry in withdrawn]:
        memory.add_notes(db, name, again)


def untried(db: Database, name: str) -> tuple[list[str], list[Delta]]:
    """Return the edits that have had no round yet, and their changes, with the entries from `memory add`."""
    edits = [edit for edit in scenarios.edits(db, name) if not edit.tried]
    withdrawn = memory.withdrawn_notes(db, name) if edits else []
    deltas: list[Delta] = []
    for edit in edits:
        added, retired = scenarios.load_bundle(db, edit.edited).changes_from(
            scenarios.load_bundle(db, edit.base)
        )
        deltas += [Delta(retire=c.id) for c in retired if c.kind not in SINGLE or c.kind in OPTIONAL]
        deltas += [Delta(add=component) for component in added if component not in withdrawn]
    deltas += [Delta(add=note.entry) for note in memory.waiting_notes(db, name, "person")]
    return [edit.digest for edit in edits], deltas


def current_draft(
    db: Database, name: str, policy: Policy, *, recorded: bool = True, baseline: Bundle | None = None
) -> Bundle:
    """Return the best draft, with a person's edits.

    With `recorded`, it has the lessons from records too, although they have yet to win their rounds. A
    scenario that has never been run starts from its `baseline`, or else from that of what was imported.
    """
    with db.transaction():
        saved, deltas = scenarios.find(db, name), untried(db, name)[1]
        best = scenarios.load_bundle(db, saved.draft) if saved else baseline or _imported_baseline(db, name)
        deltas += [Delta(add=note.entry) for note in memory.waiting_notes(db, name, "reflection") if recorded]
        left = best.without(*memory.withdrawn_notes(db, name))
        draft = left.apply([*indexing(left, deltas, policy), *deltas])
        if saved:
            scenarios.save_bundle(db, draft, best.digest, "person")
    return draft


def _imported_baseline(db: Database, name: str) -> Bundle:
    return next(
        (scenarios.load_bundle(db, e.base) for e in scenarios.edits(db, name) if not e.tried), Bundle()
    )


def settle(db: Database, name: str, bundle: Bundle, fate: str = "served") -> None:
    """Mark the edits that a bundle holds as tried, so that they do not rejoin the draft once retired."""
    held = set(bundle.components)

    def taken(edit: scenarios.Edit) -> bool:
        added, retired = scenarios.load_bundle(db, edit.edited).changes_from(
            scenarios.load_bundle(db, edit.base)
        )
        return held.issuperset(added) and held.isdisjoint(retired)

    with db.transaction():
        waiting = memory.waiting_notes(db, name, "person") + memory.waiting_notes(db, name, "reflection")
        outcome = f"{fate} with the bundle {bundle.digest[:12]}"
        memory.mark_offered(db, name, {note.entry.id: outcome for note in waiting if note.entry in held})
        scenarios.mark_tried(
            db, name, [e.digest for e in scenarios.edits(db, name) if not e.tried and taken(e)]
        )
