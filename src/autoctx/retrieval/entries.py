"""Ranks a bundle's lessons, tools and skills for a query, and loads what fits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import bm25s
import numpy as np

from autoctx.core import wording
from autoctx.core.bundle import Component
from autoctx.retrieval import tiers
from autoctx.retrieval.embeddings import Vectors, embedder
from autoctx.retrieval.query import MOST_READ, Query
from autoctx.retrieval.words import terms

TOPIC_WEIGHT = 0.4
MEANING_WEIGHT = 2.0
WEAKEST = 0.25
"""Of the best score. What is further off would only distract."""
MOST_RANKED = 200


@dataclass(frozen=True)
class Hit:
    entry: Component
    topic: str
    score: float
    by: list[str]
    """What brought it up: an event, a file pattern, words, its topic or its meaning."""


class _Words:
    def __init__(self, documents: list[list[str]]) -> None:
        self._index = bm25s.BM25(method="lucene", k1=1.2, b=0.75)
        self._index.index([document or [" "] for document in documents], show_progress=False)

    def scores(self, asked: list[str]) -> Vectors:
        """As shares of the best."""
        found: Vectors = self._index.get_scores(asked or ["?"])
        return found / (found.max() or 1)


class Entries:
    def __init__(self, held: Sequence[Component], embeddings: str = "") -> None:
        self.held, self.topics, self._embeddings = held, tiers.topics_of(held), embeddings
        documents = [terms(f"{entry.topic} {entry.text}") for entry in held]
        by_topic: dict[str, list[str]] = {}
        for topic, document in zip(self.topics, documents, strict=True):
            by_topic.setdefault(topic, []).extend(document if topic != tiers.GENERAL else [])
        numbers = {topic: number for number, topic in enumerate(by_topic)}
        self._topic_of = np.array([numbers[topic] for topic in self.topics])
        self._own, self._shared = _Words(documents), _Words(list(by_topic.values()))
        self._shortened = cache(lambda entry, limit: replace(entry, text=tiers.shortened(entry, limit)))
        if embeddings:
            self._meanings = embedder(embeddings).stored([entry.text[:MOST_READ] for entry in held])

    def rank(self, query: Query) -> list[Hit]:
        """Entries that a file or an event calls for come first."""
        asked = list(dict.fromkeys(terms(query.text)))
        parts = {
            "words": self._own.scores(asked),
            "topic": TOPIC_WEIGHT * self._shared.scores(asked)[self._topic_of],
        }
        if self._embeddings and query.text.strip():
            meaning = embedder(self._embeddings).embed([query.text[:MOST_READ]])[0]
            parts["meaning"] = MEANING_WEIGHT * np.maximum(self._meanings @ meaning, 0)
        total = np.sum(list(parts.values()), axis=0).round(4)
        admitted = [i for i, entry in enumerate(self.held) if query.admits(entry)]
        triggers = {i: by for i in admitted if (by := query.trigger(self.held[i]))}
        least = max(WEAKEST * total[admitted].max(initial=0), 1e-4)
        enough, scores = (total >= least).tolist(), total.tolist()
        found = [i for i in admitted if i in triggers or enough[i]]
        found.sort(key=lambda i: (i not in triggers, -scores[i], -self.held[i].narrowness))
        counted = {name: (part > 0).tolist() for name, part in parts.items()}
        return [
            Hit(
                self.held[i],
                self.topics[i],
                round(scores[i], 4),
                [triggers[i]] if i in triggers else [name for name in parts if counted[name][i]],
            )
            for i in found[:MOST_RANKED]
        ]

    def load(self, query: Query, room: int, always: Collection[str] = ()) -> dict[Component, Component]:
        """Each loaded entry, and its form: an overview for the best match, and abstracts for the rest."""
        standing = [entry for entry in self.held if entry.id in always and query.admits(entry)]
        ranked = [hit.entry for hit in self.rank(query) if hit.entry.id not in always]
        loaded = {}
        for entry in narrowest(standing + ranked):
            detailed = entry.id in always or entry is ranked[0]
            limit = max(tiers.ABSTRACT, min(tiers.OVERVIEW, room // 2)) if detailed else tiers.ABSTRACT
            shown = self._shortened(entry, limit)
            if shown.tokens <= room:
                room -= shown.tokens
                loaded[entry] = shown
        return loaded

    def overview(self, topic: str, query: Query) -> list[Component]:
        """The abstracts of a topic's entries, those that suit the query first."""
        own = [entry for entry, its in zip(self.held, self.topics, strict=True) if its == topic]
        first = [hit.entry for hit in self.rank(query) if hit.topic == topic]
        room, shown = tiers.OVERVIEW, []
        for entry in narrowest([e for e in dict.fromkeys(first + own) if query.admits(e)]):
            abstract = self._shortened(entry, tiers.ABSTRACT)
            if abstract.tokens <= room:
                room -= abstract.tokens
                shown.append(abstract)
        return shown


def narrowest(entries: Sequence[Component]) -> list[Component]:
    """Where two scopes say the same or the opposite, the narrower entry takes the wider one's place."""
    narrow_first = sorted(entries, key=lambda entry: -entry.narrowness)

    def winner(entry: Component) -> Component:
        for other in narrow_first:
            if other.narrowness <= entry.narrowness:
                break
            if wording.clash(entry.text, other.text):
                return other
        return entry

    return list(dict.fromkeys(map(winner, entries)))
