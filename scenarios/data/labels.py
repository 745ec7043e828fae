"""Compares text answers: their normal form, the label that a reply gives, and the words that it holds."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise

import regex

from autoctx.scenarios.data import answers
from autoctx_runtime import text
from autoctx_runtime.text import UNSPACED, normalise

OPPOSITES = [
    frozenset(words.split())
    for words in (
        "yes no",
        "true false",
        "valid invalid",
        "correct incorrect",
        "positive negative neutral",
        "a b c d e f g h",
    )
]
"""Other answers that a question must have, whether or not the data shows them."""
POLAR = frozenset("yes no true false oui non ja nein sí sim não да нет हाँ हां नहीं はい いいえ".split())  # noqa: SIM905

WRAPPED = re.compile(r"""([*_`"'$])(?!\1*$)(.+)\1|\(([^()]+)\)|\[([^\[\]]+)\]""")
ENDINGS = " .,;:!?。、।"
JOINER = regex.compile(r"(?<=[\p{L}\p{M}]{2})[_-](?=\p{L}{2})")
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
WORD = regex.compile(
    rf"(?V1)(?<![\w-])-?\d+(?:\.\d+)?(?!{_LETTER})|{_LETTER}+|[\p{{Katakana}}ー]+"
    r"|(?P<unspaced>\p{Han}+|\p{Hiragana}+|[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]--\p{P}]+)"
)
SYLLABLE = regex.compile(text.SYLLABLE)

DENIED_BEFORE = re.compile(
    r"(?:(?:\b(?:not|never|no|non|neither|nor|cannot|nicht|keine?|pas|não|не|"
    r"rather than|instead of|unlike)|n't)"
    r"(?: (?:a|an|the|be|been|really|very|quite|about|es|un|une|ein|eine|"
    r"think|it|it's|is|this|like|look|to|for|in))*[ -]"
    r"|不是?|没有?|并非|非|无|ไม่(?:ใช่)? ?)[*_`\"'(]*$",
    re.IGNORECASE,
)
DENIED_AFTER = re.compile(
    r"[*_`\"')]*(?:\?| (?:is|would be) (?:wrong|incorrect|not (?:right|correct|it|the answer))"
    r"| does(?: not|n't) (?:fit|apply)"
    r"| नहीं|(?:では|じゃ)(?:な|ありませ)|[이가] 아[니닙])",
    re.IGNORECASE,
)
DOUBT = re.compile(r"\b(?:not|never|if|whether|unless|or|unlikely|wrong|doubt)\b|n't|\?", re.IGNORECASE)
LISTED = re.compile(
    r"(?:[\s,;/|*`\"'()、&-]|\b(?:or|and|maybe|perhaps|possibly)\b|或者?|または|หรือ|या)*", re.IGNORECASE
)
ARTICLE = re.compile(
    r"(?:no|a) (?!(?:it|he|she|they|i|we|you|that|this|the|there|is|because|since|as|or)\b)\w", re.I
)
OPTION = re.compile(
    r"(?:(?i:option|choice) )?[*(]*([A-Z])(?:\**[).:]\**(?: (?!.*\b[A-Z]\)|or\b).*)?|\**\.?| [-(].*)"
)
EXPLAINED = re.compile(
    r",? (?:because|since|as|which|given|based on)\b|, (?:and |but )?not\b| [-\u2014(]|\u2014|;"
)
LINK = re.compile(
    r"(?:\b(?:is|are|be|was)(?: (?:therefore|thus|clearly))?:?|'s|:|->|=>|→)[*_]* ", re.IGNORECASE
)
NAMED = re.compile(
    r"^\W*(?:final )?(?:label|category|class|classification|intent|verdict|"
    r"result|conclusion|prediction|decision)"
    r"[*_]*:[*_]*\s*(.+)",
    re.IGNORECASE | re.MULTILINE,
)
RATED = re.compile(
    r"^\W*(?:final |overall )?(?:rating|score|grade|stars|level|priority)[*_]*:[*_]*\s*(.+)", re.I | re.M
)
POLITE = re.compile(r"^(?:therefore|thus|clearly|simply|indeed|definitely),? | ?(?:です|입니다|है|ครับ|ค่ะ)$")


@lru_cache(maxsize=4096)
def normal(text: str) -> str:
    """Return a short answer without its case, spacing, markup and closing punctuation. C++ is still not C."""
    text = whole = normalise(answers.plain(text)).replace("i\u0307", "i")
    text = re.sub(r"^(?:#{1,6}|[>•]|[-*](?= \D)) (?=\D)", "", text)
    for _ in range(8):
        text = text.rstrip(ENDINGS).lstrip("¿¡ ")
        if wrapped := WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0]
    return str(JOINER.sub(" ", text.strip())) or whole


def rivals(wanted: Collection[str], choices: Collection[str]) -> set[str]:
    """Return the normal forms of all the answers that are known to be possible."""
    known = {*wanted, *map(normal, choices)}
    return known.union(*(group for group in OPPOSITES if group & known))


def stated(text: str, known: Collection[str]) -> str | None:
    """Return which of the `known` answers a `readable` reply gives as its own, if it plainly gives one."""
    marked = answers.conclusion(text)
    places = [text, *(_places(text) if marked is None else _marked_places(marked))]
    if marked is None and answers.ASIDE.match(last := text.rpartition("\n")[2]):
        places.insert(1, last)  # "check balance" may be a label, and no check of the answer
    return next((form for place in places for form in _readings(place) if form in known), None)


def _marked_places(marked: answers.Conclusion) -> Iterator[str]:
    yield marked.rest
    yield marked.rest.partition("\n")[0]
    yield marked.text
    if not DOUBT.search(shortened := EXPLAINED.split(marked.text)[0]):
        yield shortened
    yield from _places(marked.rest)


def _places(text: str) -> Iterator[str]:
    """Yield where an unmarked answer may stand, the surest first."""
    said = answers.sentences(text)
    if not said or (len(said) > 1 and all(map(_is_item, said[-2:])) and not said[-2].endswith(":")):
        yield from NAMED.findall(text)[-1:]
        return
    last, last_line = said[-1], next(line for line in reversed(text.split("\n")) if said[-1] in line)
    if not last.endswith("?"):
        yield last_line
        yield last
    if lead_in := answers.LEAD_IN.match(last):
        yield last[lead_in.end() :]
        yield from _endings(last)
    yield from NAMED.findall(text)[-1:]
    for opening in (answers.sentences(last_line)[0], said[0]):
        if not opening.endswith("?"):
            lead_in = answers.LEAD_IN.match(opening)
            yield opening[lead_in.end() if lead_in else 0 :]
            yield from re.findall(r"^[\w *]{1,30}:\** (.+)", opening)
    yield from _endings(last)


def _is_item(sentence: str) -> bool:
    """Return whether a sentence is an entry in a list of answers, which gives none of them."""
    return (
        ":" not in sentence[:-1]
        and len(sentence.split()) < 2 + sentence.startswith(("-", "*"))
        and len(sentence) < 30
    )


def _endings(sentence: str) -> Iterator[str]:
    """Yield what a sentence ends by saying that something is, or else the one thing in it that is in bold."""
    clause = re.split(r", (?:so|but|therefore|hence) ", sentence)[-1]
    yield clause
    if not DOUBT.search(clause):
        yield from (clause[link.end() :] for link in list(LINK.finditer(clause))[-3:])
        bold = re.findall(r"\*\*([^*]+)\*\*", clause)
        yield from bold if len(bold) == 1 else ()
    yield from re.findall(r"(?::|->|→) ([^:]+)$", clause)


def _readings(place: str) -> Iterator[str]:
    """Yield the text itself, and the answer with which it opens: "No, he lies" and "(B) Paris"."""
    yield (form := normal(place))
    yield normal(POLITE.sub("", form))
    if option := OPTION.fullmatch(place.strip()):
        yield option[1].casefold()
    head, *rest = re.split(r"[,:;、\u2014]| [-(]", place, maxsplit=1)
    if (
        rest
        and normal(head) in POLAR
        and not re.match(r"\W*(?:or\b|(?:yes|no|true|false)\W*$)", rest[0], re.I)
    ):
        yield normal(head)
    if len(parts := re.split(r",? (?:because|since)\b", place, maxsplit=1)) > 1:
        yield normal(parts[0])


def concluded(text: str, known: Collection[str]) -> str | None:
    """Return the last `known` answer that a text names and does not deny, unless it only lists them."""
    text = JOINER.sub(" ", " ".join(text.split()))
    found = [
        (match, form)
        for match in _any_of(frozenset(known)).finditer(text)
        if (form := normal(match[0])) in known and _is_meant(match[0], text, *match.span())
    ]
    if not found:
        return None
    for (first, one), (second, other) in pairwise(found[-2:]):
        if one != other and LISTED.fullmatch(text, first.end(), second.start()):
            return None
    return found[-1][1]


def _is_meant(word: str, text: str, start: int, end: int) -> bool:
    if DENIED_BEFORE.search(text[max(start - 40, 0) : start]) or DENIED_AFTER.match(text, end):
        return False
    if len(word) == 1 and word.isascii() and word.isalpha():  # an option's letter
        return word.isupper() and not (
            ARTICLE.match(text, start) and re.search(r"(?:^|[.!?] )$", text[:start][-2:])
        )
    return not (word.casefold() == "no" and ARTICLE.match(text, start))


@lru_cache(maxsize=256)
def _any_of(known: frozenset[str]) -> "regex.Pattern[str]":
    """Build a pattern for these answers as whole words, where the script has spaces.

    Korean joins its particles to the word before.
    """
    forms = "|".join(regex.escape(form) for form in sorted(known, key=lambda form: (-len(form), form)))
    start = rf"(?:(?<!{_LETTER}|{_LETTER}')|(?!{_LETTER}))"
    end = rf"(?:(?!{_LETTER}|[+#]|'t\b)|(?<!{_LETTER})|(?<=\p{{Hangul}}))(?!\p{{M}})"
    return regex.compile(rf"(?V1i){start}(?:{forms}){end}")


def words(text: str) -> list[str]:
    """Split into words, with their vowel marks.

    A script without spaces gives its overlapping pairs of syllables.
    """
    found: list[str] = []
    for word in WORD.finditer(normalise(answers.plain(text))):
        syllables = SYLLABLE.findall(word[0]) if word["unspaced"] else []
        found += list(map("".join, pairwise(syllables))) or [word[0]]
    return found
