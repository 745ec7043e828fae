"""The tiers of detail: a topic index, then abstracts, overviews and full text. None needs a model."""

import re
from collections import Counter
from collections.abc import Sequence

from autoctx.core.bundle import Component
from autoctx.core.text import BYTES_PER_TOKEN, tokens
from autoctx.core.wording import stem
from autoctx.retrieval.words import content_words

INDEX, OVERVIEW, ABSTRACT = 3000, 2000, 100
GENERAL = "general"


def topics_of(entries: Sequence[Component]) -> list[str]:
    """An entry's own, or else its commonest word among those that few entries share."""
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


def index(topics: Sequence[str], room: int) -> str:
    """The largest topics, by name, with how many entries each has."""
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
    """As many whole sentences as fit, or else as much of the first."""
    if tokens(text) <= limit:
        return text
    head = text.encode()[: limit * BYTES_PER_TOKEN].decode(errors="ignore")
    sentences = re.match(r".*[.!?](?=\s)", head, re.DOTALL)
    return sentences[0] if sentences else head


def pointer(entry: Component) -> str:
    return f" [more in entry {entry.id}]"


def shortened(entry: Component, limit: int) -> str:
    """An abstract is the start of the text, and an overview the start of each of its sections."""
    if tokens(entry.text) <= limit:
        return entry.text
    more = pointer(entry)
    room = limit - tokens(more)
    if limit <= ABSTRACT:
        return _lead(" ".join(entry.text.split()), room) + more
    sections = re.split(r"\n(?=#+ )", entry.text)[: room // 20]
    return "\n".join(_lead(section.strip(), room // len(sections) - 1) for section in sections) + more
