"""Chooses the precedents for a query.

The nearest inputs often have the wrong answer, and an agent copies what it is shown. So all precedents
first vote on the parts of the answer, weighted by kernel ridge regression, and those that hold the likely
parts are shown.

Vectors are kept in 32 bits and summed in 64. Sums in 32 would differ enough between processors, and from the
TypeScript runtime's, to change a choice now and then.
"""

import json
import math
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, zip_longest

import numpy as np

from autoctx_runtime.bundle import Component, Ranking
from autoctx_runtime.ranking import Vectors, embedder
from autoctx_runtime.text import excerpt, mark_of, stem, tokens
from autoctx_runtime.view import LONGEST_INPUT, features, split

WIDTH = 8192
RIDGE = 1.0
NEARNESS = 0.05
"""Small, so that it only orders precedents whose answers are about equally likely."""
TEXTS_KEPT = 1000
SHORTEST_EXCERPT = 150


def _fields(answer: str) -> dict[str | None, str]:
    """Return the fields of a JSON object, or else the whole answer as one."""
    with suppress(ValueError, AttributeError, RecursionError):
        if found := json.loads(answer).items():
            return {name: json.dumps(value, sort_keys=True, ensure_ascii=False) for name, value in found}
    return {None: answer.casefold()}


def _parts(held: Sequence[Component]) -> list[list[object]]:
    """Return the parts of each precedent's answer.

    Fields that are mostly copied from the input are left out: no precedent needs to show their value.
    """
    answers = [_fields(precedent.answer) for precedent in held]
    copied: Counter[str | None] = Counter()
    for precedent, fields in zip(held, answers, strict=True):
        given = set(split(precedent.text))
        for name, value in fields.items():
            copied[name] += 1 if name is not None and given.intersection(split(value)) else -1
    return [[field for field in fields.items() if copied[field[0]] <= 0] or [None] for fields in answers]


class Precedents:
    def __init__(self, held: Sequence[Component], embeddings: str = "") -> None:
        self.held, self._embeddings = held, embeddings
        self._places: dict[str, list[int]] = {}
        for place, precedent in enumerate(held):
            self._places.setdefault(mark_of(precedent.text), []).append(place)
        self._sizes = np.array([precedent.tokens for precedent in held])
        self._answer_sizes = np.array([tokens(precedent.answer) + 2 for precedent in held])
        counted = [Counter(features(precedent.text)) for precedent in held]
        holders = Counter(chain.from_iterable(counted))
        self._rarity = {term: 1 + math.log((len(held) + 1) / (n + 1)) for term, n in holders.items()}
        inputs = np.stack([self._by_words(terms) for terms in counted])
        if embeddings:
            inputs = _joined(inputs, embedder(embeddings).stored([p.text for p in held]))
        self._by_feature = np.ascontiguousarray(inputs.T)
        used = self._by_feature[self._by_feature.any(axis=1)].astype(np.float64)
        likeness = used.T @ used
        self._inverse = np.linalg.inv(likeness + RIDGE * np.eye(len(held)))
        names: dict[object, int] = {}
        links = [(i, names.setdefault(p, len(names))) for i, parts in enumerate(_parts(held)) for p in parts]
        self._holder, self._part = np.array(links).T
        self._fit = lru_cache(TEXTS_KEPT)(self._fitted)
        self._removal = lru_cache(16)(self._removing)

    def _by_words(self, terms: Counter[str]) -> Vectors:
        vector = np.zeros(WIDTH, np.float32)
        for term, times in terms.items():
            slot = zlib.crc32(term.encode(errors="replace"))
            weight = (1 + math.log(times)) * self._rarity.get(term, 0.0)
            vector[slot % WIDTH] += weight if slot >> 31 else -weight  # so that collisions cancel on average
        return vector / np.float32(np.linalg.norm(vector.astype(np.float64)) or 1)

    def _fitted(self, text: str) -> tuple[Vectors, Vectors]:
        """Return how near each precedent is, and its weight.

        A parent and its child ask about the same texts.
        """
        asked = self._by_words(Counter(features(text)))
        if self._embeddings:
            asked = _joined(asked, embedder(self._embeddings).embed([text])[0])
        used = np.flatnonzero(asked)
        near = _times(asked[used].astype(np.float64), self._by_feature[used])
        return near, _times(near, self._inverse)  # which is symmetric

    def _places_of(self, marks: Collection[str]) -> list[int]:
        return sorted(place for mark in marks for place in self._places.get(mark, ()))

    def _removing(self, marks: frozenset[str]) -> tuple[list[int], Vectors]:
        """Return their rows, and what each row's weight takes from the others when it is left out."""
        rows = self._places_of(marks)
        return rows, np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._inverse[rows])

    def choose(
        self,
        text: str,
        number: int,
        ranking: Ranking,
        room: int,
        hidden: Collection[str] = (),
        always_hidden: frozenset[str] = frozenset(),
        longest: float = math.inf,
    ) -> list[Component]:
        """Choose precedents, with the best last, next to the query.

        Those whose mark is hidden neither show nor vote. One of over `longest` tokens is shortened to its
        share of the room.
        """
        portion = np.minimum(self._sizes, np.maximum(room // number, self._answer_sizes + SHORTEST_EXCERPT))
        sizes = np.where(self._sizes > longest, portion, self._sizes)
        near, weights = self._fit(text)
        weights, out = self._without(weights, always_hidden, self._places_of(set(hidden) - always_hidden))
        votes = np.maximum(np.bincount(self._part, weights[self._holder]), 0)
        shown = np.zeros_like(votes)
        chosen: list[Component] = []
        for _ in range(number):
            worth = near
            if ranking != "nearest":
                share = votes / (1 + shown) if ranking == "contrasting" else votes
                worth = np.bincount(self._holder, share[self._part]) + NEARNESS * near
            # Rounded, so that another processor's last digits do not break ties another way.
            worth = np.where(sizes <= room, worth.round(5), -np.inf)
            worth[out] = -np.inf
            best = int(worth.argmax())
            if worth[best] == -np.inf:
                break
            out.append(best)
            shown[self._part[self._holder == best]] += 1
            chosen.append(self._shortened(best, text, int(sizes[best])))
            room -= chosen[-1].tokens
        return chosen[::-1]

    def agreement(self, hidden: Sequence[Collection[str]]) -> float:
        """Return how often the others' vote gives a precedent its own answer. It costs no rollout.

        `hidden` holds for each precedent the marks that may not vote on it.
        """
        parts = dict(zip(self.held, _parts(self.held), strict=True))
        asked = zip(self.held, hidden, strict=True)
        votes = [(own, self.choose(own.text, 1, "agreeing", sys.maxsize // 2, marks)) for own, marks in asked]
        return sum(bool(best) and parts[best[0]] == parts[own] != [None] for own, best in votes) / len(votes)

    def _shortened(self, place: int, query: str, size: int) -> Component:
        """Shorten a precedent to the passages that share the rarest words with the query."""
        precedent = self.held[place]
        if precedent.tokens <= size:
            return precedent
        asked = set(split(query, LONGEST_INPUT))

        def worth(passage: str) -> float:
            return max(
                (self._rarity.get(stem(word), 0.0) for word in asked.intersection(split(passage))), default=0
            )

        return replace(precedent, text=excerpt(precedent.text, size - int(self._answer_sizes[place]), worth))

    def _without(self, weights: Vectors, marks: frozenset[str], own: list[int]) -> tuple[Vectors, list[int]]:
        """Return a regression's weights as if fitted without some rows, by the block inverse; and those rows.

        `marks` are many and the same for each query, so their part is solved once.
        """
        rows, shift = self._removal(marks)
        weights = weights - _times(weights[rows], shift)
        if own:
            inverse = np.stack([row - _times(row[rows], shift) for row in self._inverse[own]])
            weights -= _times(np.linalg.solve(inverse[:, own], weights[own]), inverse)
        weights[rows + own] = 0
        return weights, rows + own


def _times(vector: Vectors, matrix: Vectors) -> Vectors:
    """Multiply without BLAS, whose threads spin for far longer than this takes."""
    product: Vectors = np.einsum("i,ij->j", vector, matrix)
    return product


def _joined(by_words: Vectors, by_meaning: Vectors) -> Vectors:
    return np.concatenate([by_words, by_meaning], axis=-1) / np.float32(math.sqrt(2))


def sample(held: Sequence[Component], room: int) -> list[Component]:
    """Choose precedents for no query in particular: each answer in turn, while there is room."""
    by_answer: dict[str, list[Component]] = {}
    for precedent in held:
        by_answer.setdefault(precedent.answer.casefold(), []).append(precedent)
    chosen = []
    for precedent in chain.from_iterable(zip_longest(*by_answer.values())):
        if precedent and precedent.tokens <= room:
            room -= precedent.tokens
            chosen.append(precedent)
    return chosen
