"""The thing under test: an immutable, content-addressed list of components, and edits to it."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal

from autoctx.core.hashing import digest
from autoctx.core.text import brief, count, tokens

Kind = Literal["instructions", "choices", "strategy", "lesson", "rule", "hint", "example"]
SINGLE: tuple[Kind, ...] = ("instructions", "choices", "strategy")
"""A bundle has at most one of each, so a new one takes the old one's place."""
ADVICE: tuple[Kind, ...] = ("lesson", "rule", "hint")


@dataclass(frozen=True)
class Component:
    kind: Kind
    text: str
    answer: str = ""
    """An example's answer; its input is `text`."""

    @cached_property
    def id(self) -> str:
        return digest(self.kind, self.text, self.answer)[:8]

    @property
    def pinned(self) -> bool:
        return self.kind in ("instructions", "choices")

    @property
    def tokens(self) -> int:
        return tokens(self.text) + tokens(self.answer) + 2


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
        return digest([(c.kind, c.text, c.answer) for c in self.components])

    def of(self, *kinds: Kind) -> list[Component]:
        return [component for component in self.components if component.kind in kinds]

    def find(self, component_id: str) -> Component | None:
        return next((c for c in self.components if c.id == component_id), None)

    @property
    def strategy(self) -> dict[str, float] | None:
        return next((json.loads(component.text) for component in self.of("strategy")), None)

    @property
    def exercised(self) -> "Bundle":
        """What an attempt reads. Where a strategy plays, the advice is only for whoever writes the next."""
        return Bundle(tuple(self.of("strategy"))) if self.of("strategy") else self

    @property
    def learned_tokens(self) -> int:
        return sum(component.tokens for component in self.components if not component.pinned)

    def apply(self, deltas: Iterable[Delta]) -> "Bundle":
        """Additions go last, so that a child's prompt starts with as much of its parent's as possible."""
        components = list(self.components)
        for delta in deltas:
            held = any(c == delta.add and c.id != delta.retire for c in components)
            new = [delta.add] if delta.add and not held else []
            single = new[0].kind if new and new[0].kind in SINGLE else None
            at = next((i for i, c in enumerate(components) if c.id == delta.retire or c.kind == single), None)
            if at is None:
                components += new
            else:
                components[at : at + 1] = new
        return Bundle(tuple(components))

    def changes_from(self, parent: "Bundle") -> tuple[list[Component], list[Component]]:
        """What was added, and what was retired."""
        before, after = set(parent.components), set(self.components)
        return [c for c in self.components if c not in before], [
            c for c in parent.components if c not in after
        ]

    def manifest(self) -> list[dict[str, str]]:
        return [asdict(component) for component in self.components]

    @classmethod
    def from_json(cls, manifest: str) -> "Bundle":
        return cls(tuple(Component(**entry) for entry in json.loads(manifest)))


def strategy_component(values: dict[str, float]) -> Component:
    return Component("strategy", json.dumps(values, sort_keys=True))


def tally(components: Sequence[Component]) -> str:
    """For instance "2 lessons, 30 examples"."""
    kinds = Counter(component.kind for component in components)
    names = {"instructions": "the prompt", "choices": "the possible answers", "strategy": "a strategy"}
    return ", ".join(names.get(kind) or count(number, kind) for kind, number in kinds.items()) or "nothing"


def describe_change(parent: Bundle, child: Bundle) -> str:
    added, retired = child.changes_from(parent)
    before, after = parent.strategy or {}, child.strategy or {}
    parts = [
        f"{key} {before.get(key, 0):g} -> {value:g}"
        for key, value in after.items()
        if before.get(key) != value
    ]
    for verb, components in (("add", added), ("retire", retired)):
        others = [component for component in components if component.kind != "strategy"]
        if len(others) == 1 and others[0].kind in ADVICE:
            parts.append(f'{verb} {others[0].kind} "{brief(others[0].text)}"')
        elif others:
            parts.append(f"{verb} {tally(others)}")
    return "; ".join(parts) or "no change"
