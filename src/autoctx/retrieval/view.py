"""The part of a bundle that one query is shown. Trials and production both come through here."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from autoctx.core.bundle import ENTRIES, Bundle, Component
from autoctx.core.case import Case, mark_of
from autoctx.retrieval.query import Query

if TYPE_CHECKING:
    from autoctx.retrieval.entries import Entries
    from autoctx.retrieval.precedents import Precedents


# numpy and bm25s are imported late, so that a bundle which needs neither loads at once.
@lru_cache(maxsize=8)
def entries_of(held: tuple[Component, ...], embeddings: str) -> "Entries":
    from autoctx.retrieval.entries import Entries

    return Entries(held, embeddings)


@lru_cache(maxsize=4)
def _precedents_of(held: tuple[Component, ...], embeddings: str) -> "Precedents":
    from autoctx.retrieval.precedents import Precedents

    return Precedents(held, embeddings)


def view(bundle: Bundle, query: Query, hidden: Collection[str] = ()) -> Bundle:
    """What every query gets comes first, so that prompt caches hit. `hidden` holds marks of precedents."""
    loading, entries = bundle.loading, bundle.of(*ENTRIES)
    indexed = bool(loading and loading.indexed and entries)
    shown = bundle.without(*bundle.of("loading", "precedent"), *(entries if indexed else ()))
    if not indexed and any(entry.scope != "task" or entry.subtask for entry in entries):
        from autoctx.retrieval.entries import narrowest

        shown = shown.without(*set(entries) - set(narrowest([e for e in entries if query.admits(e)])))
    if loading is None:
        return shown

    room = loading.tokens - shown.learned_tokens
    precedents = _precedents(bundle, query, room // 2 if indexed else room, hidden)
    room -= sum(precedent.tokens for precedent in precedents)
    loaded: list[Component] = []
    if indexed:
        index = index_of(bundle)
        found = entries_of(tuple(entries), loading.embeddings).load(
            query, room - index.tokens, loading.always
        )
        loaded = [index, *found.values()]
    return Bundle((*shown.components, *loaded, *precedents))


def index_of(bundle: Bundle) -> Component:
    from autoctx.retrieval import tiers

    assert bundle.loading
    topics = entries_of(tuple(bundle.of(*ENTRIES)), bundle.loading.embeddings).topics
    return Component("index", tiers.index(topics, bundle.loading.tokens // 4))


def _precedents(bundle: Bundle, query: Query, room: int, hidden: Collection[str]) -> list[Component]:
    held, loading = tuple(bundle.of("precedent")), bundle.loading
    if not (held and loading and loading.precedents):
        return []
    if not query.text.strip():
        from autoctx.retrieval.precedents import sample

        return sample(held, room)
    hidden = {*hidden, *(mark_of(example.text) for example in bundle.of("example"))}
    found = _precedents_of(held, loading.embeddings)
    return found.choose(query.text, loading.precedents, loading.ranking, room, hidden)


class Viewer:
    """Views for cases that are being scored: none is shown a precedent of its own, or of its group."""

    def __init__(self, known: Iterable[Case]) -> None:
        self._marks: dict[str, set[str]] = {}
        for case in known:
            self._marks.setdefault(case.unit, set()).add(case.mark)

    def __call__(self, bundle: Bundle, case: Case) -> Bundle:
        return view(bundle, Query.read(case.input), {case.mark, *self._marks.get(case.unit, ())})

    def differ(self, one: Bundle, other: Bundle, case: Case) -> bool:
        """A count in the topic index is no difference, or rounds would go to cases that see only that."""
        first, second = (self(bundle, case).exercised for bundle in (one, other))
        return first.without(*first.of("index")) != second.without(*second.of("index"))
