"""The thing under test: an immutable, content-addressed list of components, and edits to it.

`KINDS` is the table of components. How a bundle chooses what a query is shown (`Loading`) and when a student
answers are components too, so a trial tests them with the rest.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from autoctx_runtime.text import count, digest, tokens

Ranking = Literal["agreeing", "contrasting", "nearest"]
_CHOSEN = {
    "agreeing": "with the likeliest answer",
    "contrasting": "with different likely answers",
    "nearest": "closest to it",
}
RANKINGS: tuple[Ranking, ...] = get_args(Ranking)


@dataclass(frozen=True)
class Loading:
    tokens: int
    """The most learned text that one query gets."""
    precedents: int = 0
    ranking: Ranking = "agreeing"
    indexed: bool = False
    """Entries are listed by topic and loaded by query. Otherwise every query gets them all."""
    always: tuple[str, ...] = ()
    """Ids of entries that every query gets even so."""
    embeddings: str = ""
    """A model, and after `#` the digest of its weights."""

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Loading":
        values = json.loads(text)
        return cls(**values | {"always": tuple(values.get("always", ()))})

    def describe(self) -> str:
        parts = [f"{count(self.precedents, 'precedent')} {_CHOSEN[self.ranking]}"] if self.precedents else []
        parts += ["the entries that suit it"] if self.indexed else []
        return f"show each query {' and '.join(parts) or 'everything'}"


Entry = Literal["lesson", "rule", "hint", "tool", "skill"]
Kind = Literal[
    Entry,
    "index",
    "instructions",
    "prompt",
    "reasoning",
    "model",
    "choices",
    "strategy",
    "loading",
    "example",
    "precedent",
    "tactic",
    "program",
    "output",
    "note",
    "source",
    "student",
]
Scope = Literal["global", "project", "task"]


class KindRules(NamedTuple):
    title: str
    """Of its section in playbook.md and on the web page."""
    heading: str = ""
    """Under which an agent reads it, for the kinds that are shown as a list."""
    single: bool = False
    """A bundle has at most one for each name, so a new one takes the old one's place."""
    pinned: bool = False
    """It is the user's, and no role may change it."""
    version: int = 1
    """The first format of a bundle that has it."""
    noun: str = ""
    """What a summary calls a single one."""


KINDS: dict[Kind, KindRules] = {
    "index": KindRules("Index", "Topics on record"),
    "instructions": KindRules("Instructions (pinned)", single=True, pinned=True, noun="the prompt"),
    "prompt": KindRules("Prompts", single=True, version=4),  # the user's, by name, which may be rewritten
    "reasoning": KindRules("Reasoning", single=True, version=4, noun="reasoning before the answer"),
    "model": KindRules("Model", single=True, version=4, noun="another model"),  # in place of the agent's own
    "strategy": KindRules("Strategy", "Strategy", single=True, noun="a strategy"),
    "lesson": KindRules("Lessons", "Lessons"),
    "rule": KindRules("Conditional rules", "Rules"),
    "example": KindRules("Examples"),  # shown to every query
    "hint": KindRules("Hints", "Hints"),
    "tool": KindRules("Tools", "Tools", version=2),
    "skill": KindRules("Skills", "Skills", version=2),
    "tactic": KindRules(  # a row of a rule table
        "Tactics (the later wins)",
        "Tactics (a move's verb, and when to choose it; where two apply, the later wins)",
        version=3,
    ),
    "program": KindRules("Programs", version=3),  # the code of a tool that the architect wrote
    "output": KindRules("Output", single=True, version=3, noun="an output"),  # a text under revision
    "source": KindRules("Source", single=True, version=3, noun="a source file"),
    "student": KindRules("Student", single=True, version=3, noun="a student"),
    "note": KindRules("Notes", "Notes from earlier attempts", version=3),  # a mission's
    "loading": KindRules("Loading by query", single=True, version=2, noun="loading by query"),
    "precedent": KindRules("Precedents", version=2),  # shown only to the queries that it suits
    "choices": KindRules("Possible answers (pinned)", single=True, pinned=True, noun="the possible answers"),
}
"""Every kind of component, in the order in which they are shown."""
SINGLE = tuple(kind for kind, rules in KINDS.items() if rules.single)
ADVICE: tuple[Kind, ...] = ("lesson", "rule", "hint")
ENTRIES: tuple[Kind, ...] = (*ADVICE, "tool", "skill")
WORKED: tuple[Kind, ...] = ("example", "precedent")
MODEL_NAME = r"[^\s<>`]{1,200}"
BUNDLE_VERSIONS = (1, 2, 3, 4)
"""Those that this release reads."""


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
    name: str = ""
    """Tells apart components of a single kind, such as an agent's several prompts."""
    working: str = ""
    """In an example, the agent's own reasoning on the way to the answer."""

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
        return KINDS[self.kind].pinned

    @property
    def format_version(self) -> int:
        return max(KINDS[self.kind].version, 4 if self.name or self.working else 2 if self.attributes else 1)

    @property
    def narrowness(self) -> int:
        return 3 if self.subtask else ("global", "project", "task").index(self.scope)

    @cached_property
    def tokens(self) -> int:
        return tokens(self.text) + tokens(self.answer) + tokens(self.working) + 2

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

    @property
    def prompts(self) -> dict[str, str]:
        return {component.name: component.text for component in self.of("prompt")}

    @property
    def model(self) -> str | None:
        """The model that takes the place of the agent's own, if any."""
        return next((component.text for component in self.of("model")), None)

    def with_model(self, model: str | None) -> "Bundle":
        return self.apply([Delta(Component("model", model))]) if model else self.without(*self.of("model"))

    @cached_property
    def loading(self) -> Loading | None:
        return next((Loading.from_json(component.text) for component in self.of("loading")), None)

    @property
    def format_version(self) -> int:
        """Return the lowest format that can hold this bundle. An older reader would show it wrongly."""
        return max((component.format_version for component in self.components), default=1)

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
        """The size of what was added to the user's own text. A rewritten prompt has a limit of its own."""
        left_out = ("loading", "program", "student", "prompt", "model")
        return sum(c.tokens for c in self.components if not c.pinned and c.kind not in left_out)

    def apply(self, deltas: Iterable[Delta]) -> "Bundle":
        """Return the child that these changes give.

        Additions go last, so that a child's prompt starts with as much of its parent's as possible.
        """
        components, held = list(self.components), set(self.components)
        for delta in deltas:
            new = [delta.add] if delta.add and (delta.add not in held or delta.add.id == delta.retire) else []
            single = (new[0].kind, new[0].name) if new and new[0].kind in SINGLE else None
            places = (
                i for i, c in enumerate(components) if c.id == delta.retire or (c.kind, c.name) == single
            )
            at = next(places, len(components)) if delta.retire or single else len(components)
            held.difference_update(components[at : at + 1])
            held.update(new)
            components[at : at + 1] = new
        return Bundle(tuple(components))

    def without(self, *gone: Component) -> "Bundle":
        dropped = set(gone)
        return Bundle(tuple(component for component in self.components if component not in dropped))

    def changes_from(self, parent: "Bundle") -> tuple[list[Component], list[Component]]:
        """Return what was added, and what was retired."""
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


def prompt_component(name: str, text: str) -> Component:
    return Component("prompt", text, name=name)


def loading_component(loading: Loading) -> Component:
    return Component("loading", loading.to_json())


def tool_file(program: Component) -> str:
    """Name a program's file. Its topic is the function that it defines."""
    return f"{program.topic}_{program.id}.py"
