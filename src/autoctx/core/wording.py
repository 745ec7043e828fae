"""Compares advice by its words. It catches rewordings and plain opposites, not every paraphrase."""

import re
from dataclasses import dataclass
from functools import lru_cache

from autoctx.core.hashing import normalise

FILLER = frozenset(
    "a an the to of in on at for and or is are be it its this that then you your should must always do does "  # noqa: SIM905
    "when if as with by please make sure remember ensure every each all any".split()
)
NEGATIONS = frozenset({"not", "no", "never", "avoid", "cannot"})
ALIKE = 0.75
SHORTEST_RUN, LONGEST_RUN = 4, 10
RULE = re.compile(r"(?:when|if|whenever) (.+?)(?:,| then )(.+)")


@dataclass(frozen=True)
class _Gist:
    words: frozenset[str]
    negated: bool
    condition: frozenset[str]


def _words(text: str) -> list[str]:
    return re.findall(
        r"\w+", normalise(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("n't", " not")
    )


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|ies|ed|es|s|e|y)$", "", word)


def _stems(words: list[str]) -> frozenset[str]:
    return frozenset(stem(word) for word in words if word not in FILLER and word not in NEGATIONS)


def key_words(text: str) -> frozenset[str]:
    return _gist(text).words


@lru_cache(maxsize=16384)
def _gist(text: str) -> _Gist:
    words, rule = _words(text), RULE.match(normalise(text))
    condition = _words(rule[1]) if rule else []
    negated = sum(word in NEGATIONS for word in words) % 2 == 1
    return _Gist(_stems(words), negated, _stems(condition) | (NEGATIONS & set(condition)))


def _alike(one: _Gist, other: _Gist) -> bool:
    if one.condition and other.condition and one.condition != other.condition:
        return False  # rules for different cases often share all their other words
    return len(one.words & other.words) >= ALIKE * len(one.words | other.words)


def repeats(one: str, other: str) -> bool:
    a, b = _gist(one), _gist(other)
    return _alike(a, b) and a.negated == b.negated and not contradicts(one, other)


def contradicts(one: str, other: str) -> bool:
    """One denies the other, or both are rules that answer one condition with one word's difference."""
    a, b = _gist(one), _gist(other)
    swapped = len(a.words - b.words) == len(b.words - a.words) == 1
    return (_alike(a, b) and a.negated != b.negated) or bool(
        a.condition and a.condition == b.condition and swapped
    )


def clash(one: str, other: str) -> bool:
    return repeats(one, other) or contradicts(one, other)


def quotes(text: str, source: str, least_words: int = SHORTEST_RUN) -> bool:
    """The text holds the whole source, or ten of its words in a row."""
    haystack, words = f" {' '.join(_words(text))} ", _words(source)
    length = min(len(words), LONGEST_RUN)
    return length >= least_words and any(f" {run} " in haystack for run in _runs(words, length))


def telling_runs(source: str) -> set[str]:
    """What a text must hold one of to quote this source."""
    words = _words(source)
    return _runs(words, min(len(words), LONGEST_RUN)) if len(words) >= SHORTEST_RUN else set()


def runs(text: str) -> set[str]:
    """Each run of words by which this text could quote another."""
    words = _words(text)
    return {run for length in range(SHORTEST_RUN, LONGEST_RUN + 1) for run in _runs(words, length)}


def _runs(words: list[str], length: int) -> set[str]:
    return {" ".join(words[start : start + length]) for start in range(len(words) - length + 1)}
