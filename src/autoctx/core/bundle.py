"""The thing under test: an immutable, content-addressed list of components, and edits to it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, Literal, get_args

from autoctx.core.hashing import digest
from autoctx.core.loading import Loading
from autoctx.core.text import brief, count, tokens

Entry = Literal["lesson", "rule", "hint", "tool", "skill"]
Work = Literal["tactic", "program", "output", "note", "source", "student"]
"""A row of a rule table, a tool's code, a text under revision, a mission's note, a study's file, a route."""
Kind = Literal["instructions", "choices", "strategy", "loading", "index", "example", "precedent", Entry, Work]
"""An example is shown to every query, and a precedent only to those that it suits."""
Scope = Literal["global", "project", "task"]
SINGLE: tuple[Kind, ...] = ("instructions", "choices", "strategy", "loading", "output", "source", "student")
"""A bundle has at most one of each, so a new one takes the old one's place."""
ADVICE: tuple[Kind, ...] = ("lesson", "rule", "hint")
ENTRIES: tuple[Kind, ...] = (*ADVICE, "tool", "skill")
WORKED: tuple[Kind, ...] = ("example", "precedent")
BUNDLE_VERSIONS = (1, 2, 3)


@dataclass(frozen=True)
class Component:
    kind: Kind
    text: str
    answer: str = ""
    """An example's answer, whose input is `text`; or a program's own examples."""
    topic: str = ""
    scope: Scope = "task"
    subtask: str = ""
    """When set, only queries of this subtask get the entry."""
    files: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    """With `files`, which are patterns: what loads the entry besides its words."""
    until: str = ""
    """The last day on which it holds. After that, pruning retires it."""

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self)[3:] if (value := getattr(self, f.name)) != f.default}

    @property
    def content(self) -> tuple[object, ...]:
        return self.kind, self.text, self.answer, *([self.attributes] if self.attributes else [])

    @cached_property
    def id(self) -> str:
        return digest(*self.content)[:8]

    @property
    def pinned(self) -> bool:
        return self.kind in ("instructions", "choices")

    @property
    def narrowness(self) -> int:
        return 3 if self.subtask else ("global", "project", "task").index(self.scope)

    @cached_property
    def tokens(self) -> int:
        return tokens(self.text) + tokens(self.answer) + 2

    def manifest(self) -> dict[str, Any]:
        return {"kind": self.kind, "text": self.text, "answer": self.answer} | self.attributes

    @classmethod
    def from_manifest(cls, entry: Mapping[str, Any]) -> "Component":
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in entry.items()}
        return cls(**values)


@dataclass(frozen=True)
class Delta:
    """Adds a component, retires one by id, or does both, which revises it in place."""

    add: Component | None = None
    retire: str | None = None


@dataclass(frozen=True)
class Bundle:
    components: tuple[Component, ...] = ()

    @cached_property
    def digest(self) -> str:
        return digest([component.content for component in self.components])

    def __hash__(self) -> int:
        return hash(self.digest)

    def of(self, *kinds: Kind) -> list[Component]:
        return [component for component in self.components if component.kind in kinds]

    def find(self, component_id: str) -> Component | None:
        return next((c for c in self.components if c.id == component_id), None)

    @property
    def strategy(self) -> dict[str, float] | None:
        return next((json.loads(component.text) for component in self.of("strategy")), None)

    @cached_property
    def loading(self) -> Loading | None:
        return next((Loading.from_json(component.text) for component in self.of("loading")), None)

    @property
    def format_version(self) -> int:
        """An older reader would show a newer kind wrongly, and has to refuse it."""
        if self.of(*get_args(Work)):
            return 3
        newer = self.of("loading", "precedent", "tool", "skill") or any(c.attributes for c in self.components)
        return 2 if newer else 1

    @property
    def exercised(self) -> "Bundle":
        """What an attempt reads. Where a strategy plays, the advice is only for whoever writes the next."""
        playing = self.of("strategy", "source")
        return Bundle((*playing, *self.of("student"))) if playing else self

    @cached_property
    def teacher(self) -> "Bundle":
        """What answers where a student does not."""
        return self.without(*students) if (students := self.of("student")) else self

    @property
    def learned_tokens(self) -> int:
        unread = ("loading", "program", "student")
        return sum(c.tokens for c in self.components if not c.pinned and c.kind not in unread)

    def apply(self, deltas: Iterable[Delta]) -> "Bundle":
        """Additions go last, so that a child's prompt starts with as much of its parent's as possible."""
        components, held = list(self.components), set(self.components)
        for delta in deltas:
            new = [delta.add] if delta.add and (delta.add not in held or delta.add.id == delta.retire) else []
            single = new[0].kind if new and new[0].kind in SINGLE else None
            places = (i for i, c in enumerate(components) if c.id == delta.retire or c.kind == single)
            at = next(places, len(components)) if delta.retire or single else len(components)
            held.difference_update(components[at : at + 1])
            held.update(new)
            components[at : at + 1] = new
        return Bundle(tuple(components))

    def without(self, *gone: Component) -> "Bundle":
        dropped = set(gone)
        return Bundle(tuple(component for component in self.components if component not in dropped))

    def changes_from(self, parent: "Bundle") -> tuple[list[Component], list[Component]]:
        """What was added, and what was retired."""
        before, after = set(parent.components), set(self.components)
        return [c for c in self.components if c not in before], [
            c for c in parent.components if c not in after
        ]

    def manifest(self) -> list[dict[str, Any]]:
        return [component.manifest() for component in self.components]

    @classmethod
    def from_json(cls, manifest: str) -> "Bundle":
        return cls(tuple(Component.from_manifest(entry) for entry in json.loads(manifest)))


def strategy_component(values: dict[str, float]) -> Component:
    return Component("strategy", json.dumps(values, sort_keys=True))


def loading_component(loading: Loading) -> Component:
    return Component("loading", loading.to_json())


def tool_file(program: Component) -> str:
    """A program's topic is the function that it defines."""
    return f"{program.topic}_{program.id}.py"


def tally(components: Sequence[Component]) -> str:
    """For instance "2 lessons, 30 examples"."""
    kinds = Counter(component.kind for component in components)
    names = {"instructions": "the prompt", "choices": "the possible answers", "strategy": "a strategy"}
    names |= {"loading": "loading by query", "output": "an output", "source": "a source file"}
    names |= {"student": "a student"}
    return ", ".join(names.get(kind) or count(number, kind) for kind, number in kinds.items()) or "nothing"


def describe_change(parent: Bundle, child: Bundle) -> str:
    added, retired = child.changes_from(parent)
    before, after = parent.strategy or {}, child.strategy or {}
    parts = [
        f"{key} {before.get(key, 0):g} -> {value:g}"
        for key, value in after.items()
        if before.get(key) != value
    ]
    parts += [f'revise the output to "{brief(c.text, 60)}"' for c in added if c.kind == "output"]
    parts += [_edit(parent, source) for source in added if source.kind == "source"]
    for verb, components in (("add", added), ("retire", retired)):
        parts += [f"{verb} the tool {tool_file(c)}" for c in components if c.kind == "program"]
        others = [
            c for c in components if c.kind not in ("strategy", "loading", "output", "program", "source")
        ]
        if len(others) == 1 and others[0].kind in (*ENTRIES, "tactic"):
            parts.append(f'{verb} {others[0].kind} "{brief(others[0].text)}"')
        elif others:
            parts.append(f"{verb} {tally(others)}")
    if child.loading != parent.loading:
        parts.append(child.loading.describe() if child.loading else "show everything to every query")
    return "; ".join(parts) or "no change"


def _edit(parent: Bundle, source: Component) -> str:
    old, new = ("".join(c.text for c in side).splitlines() for side in (parent.of("source"), [source]))

    def shown(lines: list[str]) -> str:
        return brief("; ".join(re.sub(r" +(#|//) ?tune:.*", "", line) for line in lines if line.strip()), 70)

    changes = SequenceMatcher(None, old, new).get_opcodes()
    hunks = [
        f"{shown(old[a:b])} -> {shown(new[c:d])}".strip() for tag, a, b, c, d in changes if tag != "equal"
    ]
    return f"edit {source.topic}: {brief(' | '.join(hunks), 240)}"
