"""How one bundle differs from another, line by line."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal, cast

from autoctx.api.view import View
from autoctx.core.bundle import SINGLE, WORKED, Component, Kind, describe_change
from autoctx.knowledge.playbook import SECTIONS
from autoctx.store import bundles
from autoctx.store.database import Database

Mark = Literal["+", "-", " ", "@"]
TITLES: dict[Kind, str] = {**SECTIONS, "choices": "Possible answers (pinned)", "index": "Index"}
SETTINGS: tuple[Kind, ...] = ("strategy", "loading", "student")
"""The kinds whose text is a JSON object."""


@dataclass(frozen=True)
class Line(View):
    mark: Mark
    """Added, removed, unchanged, or the start of a hunk."""
    text: str


@dataclass(frozen=True)
class Change(View):
    kind: Kind
    title: str
    lines: list[Line]
    """For a kind that a bundle has several of, each line is a whole component."""
    more: int = 0
    """Components left out, past the limit."""


@dataclass(frozen=True)
class Diff(View):
    before: str
    after: str
    summary: str
    changes: list[Change]


def diff(db: Database, before: str, after: str, limit: int = 100) -> Diff:
    """Takes digests, or their starts. Of each kind it lists up to `limit` retired and as many added."""
    with db.transaction():
        old, new = bundles.load(db, before), bundles.load(db, after)
    added, retired = new.changes_from(old)
    kinds = sorted(dict.fromkeys(c.kind for c in added + retired), key=lambda kind: kind in WORKED)
    changes = [
        _change(kind, [c for c in retired if c.kind == kind], [c for c in added if c.kind == kind], limit)
        for kind in kinds
    ]
    return Diff(old.digest, new.digest, describe_change(old, new), changes)


def readable(component: Component) -> str:
    return "\n".join(_settings([component]).values()) if component.kind in SETTINGS else component.text


def _settings(components: list[Component]) -> dict[str, str]:
    return {name: f"{name}: {json.dumps(v)}" for c in components for name, v in json.loads(c.text).items()}


def _by_setting(old: dict[str, str], new: dict[str, str]) -> Iterator[Line]:
    for name in old | new:
        if old.get(name) == new.get(name):
            yield Line(" ", old[name])
        else:
            yield from [Line("-", old[name])] if name in old else []
            yield from [Line("+", new[name])] if name in new else []


def _change(kind: Kind, retired: list[Component], added: list[Component], limit: int) -> Change:
    if kind in SETTINGS:
        return Change(kind, TITLES[kind], list(_by_setting(_settings(retired), _settings(added))))
    if kind in SINGLE:
        old, new = ("".join(c.text for c in side).splitlines() for side in (retired, added))
        lines = list(unified_diff(old, new, lineterm=""))[2 if kind == "source" else 3 :]
        return Change(
            kind, TITLES[kind], [Line(cast(Mark, t[0]), t if t[0] == "@" else t[1:]) for t in lines]
        )
    shown = [Line("-", _whole(c)) for c in retired[:limit]] + [Line("+", _whole(c)) for c in added[:limit]]
    return Change(kind, TITLES[kind], shown, len(retired) + len(added) - len(shown))


def _whole(component: Component) -> str:
    answer = f" \N{RIGHTWARDS ARROW} {component.answer}" if component.kind in WORKED else ""
    routing = f" @{json.dumps(component.attributes, ensure_ascii=False)}" if component.attributes else ""
    return component.text + answer + routing
