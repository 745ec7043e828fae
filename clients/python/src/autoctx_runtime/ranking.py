"""Ranks a bundle's lessons, tools and skills for a query, and loads what fits.

Words rank them, and so can sentence embeddings from an ONNX model. What does not fit in full is shown as an
overview, an abstract or a line of the index, none of which needs a model.
"""

import hashlib
import re
import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctx_runtime.bundle import Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.secrets import scrub
from autoctx_runtime.telemetry import switch_off
from autoctx_runtime.text import BYTES_PER_TOKEN, clash, digest, encodable, tokens
from autoctx_runtime.view import GENERAL, MOST_READ, Query, terms, topics_of

Vectors = NDArray[np.floating[Any]]
FILES = ("onnx/model.onnx", "tokenizer.json")
MOST_TOKENS = 256


def find(model: str, name: str) -> Path:
    """Return a model's file.

    The hub is asked only once, since it would swap the weights under a served bundle for newer ones.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(model).is_dir():
        return Path(model, name)
    cached = try_to_load_from_cache(model, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))


class Embedder:
    def __init__(self, model: str) -> None:
        switch_off()
        try:
            import huggingface_hub as hub
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError as error:
            raise InputError(
                f"This needs {error.name}. Install autoctx or its runtime again with the extra embeddings: "
                "pip install '.[embeddings]' in its folder."
            ) from error

        try:
            weights, words = (find(model, name) for name in FILES)
            self._tokenizer = Tokenizer.from_file(str(words))
            self._model = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:
            cause = " ".join(scrub(str(error)).split())[:200]
            raise InputError(
                f"Cannot load the embedding model {model!r}: {cause}. Name a folder or a "
                f"Hugging Face model that has {' and '.join(FILES)}."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self.weights = hashlib.sha256(weights.read_bytes()).hexdigest()[:16]
        self._folder = hub.cached_assets_path("autoctx", self.weights)
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Embed one text at a time, so that no vector depends on its neighbours' padding."""
        return np.stack([self._known[t] if t in self._known else self._embed(t) for t in texts])

    def _embed(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(encodable(text)).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._model.run(None, {port.name: given[port.name] for port in self._model.get_inputs()})[0]
        mean: Vectors = states[0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def stored(self, texts: Sequence[str]) -> Vectors:
        """Embed through a cache on disk, or each start of a program would embed the whole bundle again."""
        path = self._folder / f"{digest(list(texts))}.npy"
        if not path.exists():
            partial = path.with_name(f"{uuid.uuid4().hex}.npy")
            np.save(partial, self.embed(texts))
            partial.replace(path)
        vectors: Vectors = np.load(path)
        self._known.update(zip(texts, vectors, strict=True))
        return vectors


_load = lru_cache(maxsize=2)(Embedder)


def pinned(model: str) -> str:
    return f"{model}#{_load(model).weights}"


def embedder(name: str) -> Embedder:
    model = name.rpartition("#")[0]
    if pinned(model) != name:
        raise InputError(f"The weights of {model!r} are not those that this bundle was tested with.")
    return _load(model)


INDEX, OVERVIEW, ABSTRACT = 3000, 2000, 100


def index(topics: Sequence[str], room: int) -> str:
    """List the largest topics, by name, with how many entries each has."""
    sizes, listed = Counter(topics), []
    room = min(room, INDEX) - 12  # for the closing words
    for topic, size in sizes.most_common():
        item = f"{topic} ({size})"
        if tokens(item) < room:
            room -= tokens(item) + 1
            listed.append(item)
    left = len(sizes) - len(listed)
    return ", ".join(sorted(listed) + ([f"and {left} smaller topics"] if left else []))


def _lead(text: str, limit: int) -> str:
    """Return as many whole sentences as fit, or else as much of the first."""
    if tokens(text) <= limit:
        return text
    head = text.encode()[: limit * BYTES_PER_TOKEN].decode(errors="ignore")
    sentences = re.match(r".*[.!?](?=\s)", head, re.DOTALL)
    return sentences[0] if sentences else head


def pointer(entry: Component) -> str:
    return f" [more in entry {entry.id}]"


def shortened(entry: Component, limit: int) -> str:
    """Shorten an entry: to an abstract, the start of its text, or an overview, the start of each section."""
    if tokens(entry.text) <= limit:
        return entry.text
    more = pointer(entry)
    room = limit - tokens(more)
    if limit <= ABSTRACT:
        return _lead(" ".join(entry.text.split()), room) + more
    sections = re.split(r"\n(?=#+ )", entry.text)[: room // 20]
    return "\n".join(_lead(section.strip(), room // len(sections) - 1) for section in sections) + more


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
        import bm25s  # slow to import, and precedents do not need it

        self._index = bm25s.BM25(method="lucene", k1=1.2, b=0.75)
        self._index.index([document or [" "] for document in documents], show_progress=False)

    def scores(self, asked: list[str]) -> Vectors:
        """Score the entries, as shares of the best."""
        found: Vectors = self._index.get_scores(asked or ["?"])
        return found / (found.max() or 1)


class Entries:
    def __init__(self, held: Sequence[Component], embeddings: str = "") -> None:
        self.held, self.topics, self._embeddings = held, topics_of(held), embeddings
        documents = [terms(f"{entry.topic} {entry.text}") for entry in held]
        by_topic: dict[str, list[str]] = {}
        for topic, document in zip(self.topics, documents, strict=True):
            by_topic.setdefault(topic, []).extend(document if topic != GENERAL else [])
        numbers = {topic: number for number, topic in enumerate(by_topic)}
        self._topic_of = np.array([numbers[topic] for topic in self.topics])
        self._own, self._shared = _Words(documents), _Words(list(by_topic.values()))
        self._shortened = cache(lambda entry, limit: replace(entry, text=shortened(entry, limit)))
        if embeddings:
            self._meanings = embedder(embeddings).stored([entry.text[:MOST_READ] for entry in held])

    def rank(self, query: Query) -> list[Hit]:
        """Rank the entries. Those that a file or an event calls for come first."""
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
        """Return each loaded entry in its form: an overview for the best match, abstracts for the rest."""
        standing = [entry for entry in self.held if entry.id in always and query.admits(entry)]
        ranked = [hit.entry for hit in self.rank(query) if hit.entry.id not in always]
        loaded = {}
        for entry in narrowest(standing + ranked):
            detailed = entry.id in always or entry is ranked[0]
            limit = max(ABSTRACT, min(OVERVIEW, room // 2)) if detailed else ABSTRACT
            shown = self._shortened(entry, limit)
            if shown.tokens <= room:
                room -= shown.tokens
                loaded[entry] = shown
        return loaded

    def overview(self, topic: str, query: Query) -> list[Component]:
        """Return the abstracts of a topic's entries, those that suit the query first."""
        own = [entry for entry, its in zip(self.held, self.topics, strict=True) if its == topic]
        first = [hit.entry for hit in self.rank(query) if hit.topic == topic]
        room, shown = OVERVIEW, []
        for entry in narrowest([e for e in dict.fromkeys(first + own) if query.admits(e)]):
            abstract = self._shortened(entry, ABSTRACT)
            if abstract.tokens <= room:
                room -= abstract.tokens
                shown.append(abstract)
        return shown


def narrowest(entries: Sequence[Component]) -> list[Component]:
    """Where two scopes say the same or the opposite, put the narrower entry in the wider one's place."""
    narrow_first = sorted(entries, key=lambda entry: -entry.narrowness)

    def winner(entry: Component) -> Component:
        for other in narrow_first:
            if other.narrowness <= entry.narrowness:
                break
            if clash(entry.text, other.text):
                return other
        return entry

    return list(dict.fromkeys(map(winner, entries)))
