"""The part of a bundle that one query is shown. Trials and production both come through here."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from autoctx.core.bundle import ENTRIES, Bundle, Component
from autoctx.core.case import Case, mark_of
from autoctx.core.loading import Loading
from autoctx.retrieval.query import Query

if TYPE_CHECKING:
    from autoctx.retrieval.entries import Entries
    from autoctx.retrieval.precedents import Precedents

VIEWS_KEPT = 4096


# numpy and bm25s are imported late, so that a bundle which needs neither loads at once.
@lru_cache(maxsize=8)
def _entries_of(held: Bundle, embeddings: str) -> "Entries":
    from autoctx.retrieval.entries import Entries

    return Entries(held.components, embeddings)


@lru_cache(maxsize=4)
def _precedents_of(held: Bundle, embeddings: str) -> "Precedents":
    from autoctx.retrieval.precedents import Precedents

    return Precedents(held.components, embeddings)


class _Shelf:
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
        from autoctx.retrieval import tiers

        assert self.loading
        return Component("index", tiers.index(self.ranked.topics, self.loading.tokens // 4))

    @cached_property
    def example_marks(self) -> frozenset[str]:
        return frozenset(mark_of(example.text) for example in self.bundle.of("example"))

    def view(self, query: Query, hidden: Collection[str]) -> Bundle:
        shown, loading = self.standing, self.loading
        if self.scoped and not self.indexed:
            from autoctx.retrieval.entries import narrowest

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
            from autoctx.retrieval.precedents import sample

            return sample(self.held.components, room)
        found = _precedents_of(self.held, loading.embeddings)
        return found.choose(query.text, loading.precedents, loading.ranking, room, hidden, self.example_marks)


_shelf = lru_cache(maxsize=16)(_Shelf)


def view(bundle: Bundle, query: Query, hidden: Collection[str] = ()) -> Bundle:
    """What every query gets comes first, so that prompt caches hit. `hidden` holds marks of precedents."""
    return _shelf(bundle).view(query, hidden)


def entries_of(bundle: Bundle) -> "Entries | None":
    shelf = _shelf(bundle)
    return shelf.ranked if shelf.entries.components else None


class Viewer:
    """Views for cases that are being scored: none is shown a precedent of its own, or of its group."""

    def __init__(self, known: Iterable[Case]) -> None:
        self._marks: dict[str, set[str]] = {}
        for case in known:
            self._marks.setdefault(case.unit, set()).add(case.mark)
        self._recent = lru_cache(maxsize=VIEWS_KEPT)(self._view)

    def __call__(self, bundle: Bundle, case: Case) -> Bundle:
        return self._recent(bundle, case)

    def _view(self, bundle: Bundle, case: Case) -> Bundle:
        return view(bundle, Query.read(case.input), {case.mark, *self._marks.get(case.unit, ())})

    def differ(self, one: Bundle, other: Bundle, case: Case) -> bool:
        """A count in the topic index is no difference, or rounds would go to cases that see only that."""
        first, second = (self(bundle, case).exercised for bundle in (one, other))
        return [c for c in first.components if c.kind != "index"] != [
            c for c in second.components if c.kind != "index"
        ]
