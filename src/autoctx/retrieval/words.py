"""The terms by which texts are matched."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from autoctx.core.case import Case
from autoctx.core.hashing import normalise
from autoctx.core.wording import FILLER, NEGATIONS, stem
from autoctx.retrieval.query import MOST_READ

COMMON = FILLER | NEGATIONS
COMMON |= frozenset(
    "i me my we our us they them their he she his her was were been am has have had can could will would "  # noqa: SIM905
    "may did from about into than so but there here what which who how why where only just also s t".split()
)
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2,}")


def split(text: str) -> list[str]:
    """Scripts that are written without spaces are split into overlapping pairs of characters."""
    spaced = UNSPACED.sub(lambda run: f" {' '.join(map(''.join, pairwise(run[0])))} ", text[:MOST_READ])
    return re.findall(r"[^\W_]+", normalise(spaced))


def content_words(text: str) -> list[str]:
    return [word for word in split(text) if word not in COMMON]


def terms(text: str) -> list[str]:
    return [stem(word) for word in content_words(text)]


def features(text: str) -> list[str]:
    """For short inputs, where small words, word order and misspellings all tell."""
    words = split(text)
    stems = [stem(word) for word in words]
    pieces = [f"#{f' {word} '[start : start + 4]}" for word in words for start in range(len(word) - 1)]
    return [*stems, *map(" ".join, pairwise(stems)), *pieces]


def closest_first(text: str, cases: Sequence[Case]) -> list[Case]:
    """By the words that an input shares with the text, rare ones counting most. Ties keep their order."""
    wanted = set(terms(text))
    shared = {case.id: wanted.intersection(terms(case.input)) for case in cases}
    holders = Counter(term for found in shared.values() for term in found)
    return sorted(cases, key=lambda case: -math.fsum(1 / holders[term] for term in shared[case.id]))
