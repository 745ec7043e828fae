"""The part of a bundle that one query is shown. Trials and production both come through here.

A trial knows only a case's input, so all that a `Query` routes by can be read from that.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from autoctx_runtime.bundle import ENTRIES, Bundle, Component, Loading
from autoctx_runtime.text import FILLER, NEGATIONS, mark_of, stem, without_paths, words_of

if TYPE_CHECKING:
    from autoctx_runtime.precedents import Precedents
    from autoctx_runtime.ranking import Entries

MOST_READ = 4000
"""Characters of a query or an entry that ranking reads."""


Input = str | Sequence[Any] | Mapping[str, Any]
"""An agent's input: a text, a conversation, or columns."""


@dataclass(frozen=True)
class Query:
    text: str = ""
    files: tuple[str, ...] = ()
    event: str = ""
    subtask: str = ""

    @classmethod
    def read(cls, given: Input, files: Sequence[str] = (), event: str = "", subtask: str = "") -> "Query":
        """Read a query: a text, or a conversation or columns, which a case holds as JSON.

        Paths in the text count as files. An input of several columns may have `event` and `subtask`.
        """
        columns: dict[str, str] = {}
        text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False, default=str)
        text = without_paths(text)
        with suppress(ValueError, AttributeError, RecursionError):
            columns = {k.lower(): v.strip() for k, v in json.loads(text).items() if isinstance(v, str)}
        words = re.findall(r"[\w./\\-]+", " ".join(columns.values())[:MOST_READ] or text[:MOST_READ])
        paths = (path.rstrip(".").replace("\\", "/") for path in (*files, *words))
        return cls(
            text,
            tuple(dict.fromkeys(paths)),
            event or columns.get("event", ""),
            subtask or columns.get("subtask", ""),
        )

    @property
    def empty(self) -> bool:
        return not (self.text.strip() or self.files or self.event)

    def admits(self, entry: Component) -> bool:
        return entry.subtask.casefold() in ("", self.subtask.casefold())

    def trigger(self, entry: Component) -> str | None:
        """Return the event or file pattern by which this query loads the entry.

        A pattern matches at any depth.
        """
        if entry.events and any(event.casefold() == self.event.casefold() for event in entry.events):
            return f"event {self.event}"
        for pattern in entry.files:
            anywhere = "*/" + pattern.replace("**/", "*").lstrip("/")
            if any(fnmatchcase(f"/{path}", anywhere) for path in self.files):
                return f"file {pattern}"
        return None


# numpy and bm25s are imported late, so that a bundle which needs neither loads at once.
@lru_cache(maxsize=8)
def _entries_of(held: Bundle, embeddings: str) -> "Entries":
    from autoctx_runtime.ranking import Entries

    return Entries(held.components, embeddings)


@lru_cache(maxsize=4)
def _precedents_of(held: Bundle, embeddings: str) -> "Precedents":
    from autoctx_runtime.precedents import Precedents

    return Precedents(held.components, embeddings)


class _BundleIndex:
    """What `view` needs of a bundle whatever the query, worked out once."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.loading, self.entries = bundle, bundle.loading, Bundle(tuple(bundle.of(*ENTRIES)))
        self.indexed = bool(self.loading and self.loading.indexed and self.entries.components)
        self.held = Bundle(tuple(bundle.of("precedent")))
        self.standing = bundle.without(*bundle.of("loading", "precedent", *(ENTRIES if self.indexed else ())))
        self.scoped = any(entry.scope != "task" or entry.subtask for entry in self.entries.components)

    @property
    def ranked(self) -> "Entries":
        return _entries_of(self.entries, self.loading.embeddings if self.loading else "")

    @cached_property
    def index(self) -> Component:
        from autoctx_runtime import ranking

        assert self.loading
        return Component("index", ranking.index(self.ranked.topics, self.loading.tokens // 4))

    @cached_property
    def example_marks(self) -> frozenset[str]:
        return frozenset(mark_of(example.text) for example in self.bundle.of("example"))

    def view(self, query: Query, hidden: Collection[str]) -> Bundle:
        shown, loading = self.standing, self.loading
        if self.scoped and not self.indexed:
            from autoctx_runtime.ranking import narrowest

            admitted = [entry for entry in self.entries.components if query.admits(entry)]
            shown = shown.without(*set(self.entries.components) - set(narrowest(admitted)))
        if loading is None:
            return shown

        room = loading.tokens - shown.learned_tokens
        precedents = self._precedents(loading, query, room // 2 if self.indexed else room, hidden)
        room -= sum(precedent.tokens for precedent in precedents)
        loaded: list[Component] = []
        if self.indexed:
            loaded = [self.index, *self.ranked.load(query, room - self.index.tokens, loading.always).values()]
        return Bundle((*shown.components, *loaded, *precedents))

    def _precedents(
        self, loading: Loading, query: Query, room: int, hidden: Collection[str]
    ) -> list[Component]:
        if not (self.held.components and loading.precedents):
            return []
        if not query.text.strip():
            from autoctx_runtime.precedents import sample

            return sample(self.held.components, room)
        found = _precedents_of(self.held, loading.embeddings)
        return found.choose(
            query.text,
            loading.precedents,
            loading.ranking,
            room,
            hidden,
            self.example_marks,
            loading.tokens // 2,
        )


_index_of = lru_cache(maxsize=16)(_BundleIndex)


def view(bundle: Bundle, query: Query, hidden: Collection[str] = ()) -> Bundle:
    """Return what a query is shown.

    What every query gets comes first, so that prompt caches hit. `hidden` holds marks of precedents.
    """
    return _index_of(bundle).view(query, hidden)


def entries_of(bundle: Bundle) -> "Entries | None":
    indexed = _index_of(bundle)
    return indexed.ranked if indexed.entries.components else None


LONGEST_INPUT = 40_000
"""Characters of a query or a precedent that are compared."""
COMMON = FILLER | NEGATIONS
COMMON |= frozenset(
    "i me my we our us they them their he she his her was were been am has have had can could will would "  # noqa: SIM905
    "may did from about into than so but there here what which who how why where only just also s t".split()
)


def split(text: str, most: int = MOST_READ) -> list[str]:
    return words_of(text[:most])


def content_words(text: str) -> list[str]:
    return [word for word in split(text) if word not in COMMON]


def terms(text: str) -> list[str]:
    return [stem(word) for word in content_words(text)]


def features(text: str) -> list[str]:
    """Return the features of a short input, where small words, word order and misspellings all tell."""
    words = split(text, LONGEST_INPUT)
    stems = [stem(word) for word in words]
    pieces = [f"#{f' {word} '[start : start + 4]}" for word in words for start in range(len(word) - 1)]
    return [*stems, *map(" ".join, pairwise(stems)), *pieces]


GENERAL = "general"


def topics_of(entries: Sequence[Component]) -> list[str]:
    """Return each entry's own topic, or else its commonest word among those that few entries share."""
    words = [{stem(word): word for word in content_words(e.text) if word.isalpha()} for e in entries]
    holders = Counter(term for found in words for term in found)
    spelling = {term: word for found in reversed(words) for term, word in found.items()}
    most = max(3, len(entries) // 10)

    def derived(found: dict[str, str]) -> str:
        shared = [term for term in found if 2 <= holders[term] <= most]
        return spelling[max(shared, key=holders.__getitem__)] if shared else GENERAL

    return [
        " ".join(e.topic.casefold().split()) or derived(found)
        for e, found in zip(entries, words, strict=True)
    ]
