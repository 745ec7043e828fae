"""Measures, splits, hashes, shortens and compares text in any script.

Advice is compared by its words, which catches rewordings and plain opposites, but not every paraphrase.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache


def digest(*parts: object) -> str:
    """Hash JSON-like values to 128 bits. Stored data depends on this staying as it is."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


BYTES_PER_TOKEN = 3  # English averages about four, so caps err on the safe side


def tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def encodable(text: str) -> str:
    """Remove the half of a surrogate pair that JSON can carry and no database accepts."""
    return text.encode(errors="replace").decode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def normalise(text: str) -> str:
    """Remove the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
"""The scripts that are written without spaces, as part of a character class."""
SYLLABLE = r"[เ-ไເ-ໄ]?\X"
"""Thai and Lao write some vowels before their consonant."""


@cache
def _patterns() -> tuple["regex.Pattern[str]", "regex.Pattern[str]"]:
    import regex  # `re` takes no vowel mark for part of a word. Plain text loads without this.

    spaced, unspaced = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]", rf"[[{UNSPACED}]&&[\p{{L}}\p{{M}}\p{{N}}]]"
    return regex.compile(rf"(?V1)((?:{spaced}\p{{M}}*)+)|({unspaced}+)"), regex.compile(SYLLABLE)


def words_of(text: str) -> list[str]:
    """Split into words, with their vowel marks.

    A script without spaces gives its overlapping pairs of syllables.
    """
    if (text := normalise(text)).isascii():
        return re.findall("[a-z0-9]+", text)
    word, syllable = _patterns()
    found = []
    for spaced, run in word.findall(text):
        found += [spaced] if spaced else [*map("".join, pairwise(syllable.findall(run)))] or [run]
    return found


REFERENCE = re.compile(r"\[(image|PDF) (?:((?:(?!\[image |\[PDF ).){1,1000}?) )??([0-9a-f]{16})\]")


def without_paths(text: str) -> str:
    """Leave each reference only its hash: a path tells copies apart, and may give the answer away."""
    return REFERENCE.sub(r"[\1 \3]", text) if "[image " in text or "[PDF " in text else text


def hashes_in(text: str) -> list[str]:
    return [found[3] for found in REFERENCE.finditer(text)] if "[image " in text or "[PDF " in text else []


def mark_of(text: str) -> str:
    """Return the hash that names an input whatever its letter case, spacing and files' paths."""
    return digest(normalise(without_paths(text)))


GAP = " [...] "
PASSAGE = re.compile(r".{1,200}?(?:[.!?\n]\s+|[。।]\s*|\Z)|.{1,200}\s|.{1,200}", re.DOTALL)


def excerpt(
    text: str,
    limit: int,
    worth: Callable[[str], float] = lambda passage: 0.0,
    pieces: re.Pattern[str] = PASSAGE,
) -> str:
    """Cut a text to `limit` tokens, keeping its order.

    Of passages of equal `worth`, those near an end stay.
    """
    if tokens(text) <= limit:
        return text
    first: dict[str, int] = {}
    for place, passage in enumerate(passages := pieces.findall(text)):
        first.setdefault(passage.strip(), place)
    distinct = list(first.items())
    ranks = sorted(
        range(len(distinct)), key=lambda n: (-worth(distinct[n][0]), min(n, len(distinct) - 1 - n))
    )
    kept = set()
    for place in (distinct[n][1] for n in ranks):
        if (size := tokens(passages[place] + GAP)) <= limit - tokens(GAP):
            limit -= size
            kept.add(place)
    marked = (text if n in kept else GAP * (n - 1 in kept or not n) for n, text in enumerate(passages))
    return "".join(marked).strip()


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
    plain = normalise(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("n't", " not")
    return re.findall(r"\w+", plain) if plain.isascii() else words_of(plain)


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
    """Return whether two texts say the same.

    One may add a word. Where each has a word that the other lacks, those may be values: March and April.
    """
    a, b = _gist(one), _gist(other)
    within = a.words <= b.words or b.words <= a.words
    same = within and _values(one, other) == _values(other, one)
    return same and _alike(a, b) and a.negated == b.negated


def _values(text: str, other: str) -> list[str]:
    """Return in order the words of `text` that are a number, a name or a quotation in either text."""
    marked = re.findall(r"""\w*\d\w*|(?<=[\w,] )[A-Z]\w*|(?<=["`])\w+(?=["`])""", f"{text}\n{other}")
    values = set(_words(" ".join(marked))) - (FILLER - {"a"}) - NEGATIONS
    return list(dict.fromkeys(word for word in _words(text) if word in values))


def contradicts(one: str, other: str) -> bool:
    """Return whether one denies the other, or both answer one condition with one word's difference."""
    a, b = _gist(one), _gist(other)
    swapped = len(a.words - b.words) == len(b.words - a.words) == 1
    return (_alike(a, b) and a.negated != b.negated) or bool(
        a.condition and a.condition == b.condition and swapped
    )


def clash(one: str, other: str) -> bool:
    """Return whether two texts are about the same thing, so that the narrower overrules the other."""
    return _alike(_gist(one), _gist(other)) or contradicts(one, other)


def quotes(text: str, source: str, least_words: int = SHORTEST_RUN) -> bool:
    """Return whether the text holds the whole source, or ten of its words in a row."""
    haystack, words = f" {' '.join(_words(text))} ", _words(source)
    length = min(len(words), LONGEST_RUN)
    return length >= least_words and any(f" {run} " in haystack for run in _runs(words, length))


def telling_runs(source: str) -> set[str]:
    """Return the runs of words of which a text must hold one to quote this source."""
    words = _words(source)
    return _runs(words, min(len(words), LONGEST_RUN)) if len(words) >= SHORTEST_RUN else set()


def word_runs(text: str) -> set[str]:
    """Return each run of words by which this text could quote another."""
    words = _words(text)
    return {run for length in range(SHORTEST_RUN, LONGEST_RUN + 1) for run in _runs(words, length)}


def _runs(words: list[str], length: int) -> set[str]:
    return {" ".join(words[start : start + length]) for start in range(len(words) - length + 1)}
