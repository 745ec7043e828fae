"""Finds the answer in a reply that may think aloud, dress it in markup and explain it afterwards.

For JSON it also compares what it found with the expected value, field by field.

Of the expected answer only a JSON value's shape is known here, so a reply is not read in its favour.
`labels` and `numerals` go on from here.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from autoctx.core.limits import read_json, read_literal, shallow
from autoctx_runtime.text import normalise

HEAD, TAIL = 2_000, 20_000
"""The characters that are searched at each end of a long reply."""

_TAG = "(?:think|thinking|thought|reasoning|scratchpad)"
THINKING = re.compile(rf"(?<!`)<{_TAG}>.*?(?:</{_TAG}>|\Z)", re.IGNORECASE | re.DOTALL)
THINKING_ENDS = re.compile(rf"</{_TAG}>(?!`(?!``))", re.IGNORECASE)
FENCE = re.compile(r"```(?:[\w+-]*+[ \t]*+\n|json\b)?")
ANSWER_KEYS = ("final_answer", "answer", "label", "result", "output", "prediction", "category", "value")
REASONING_KEYS = frozenset(
    {"reasoning", "reason", "rationale", "explanation", "thought", "thoughts", "thinking"}
)

SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
VULGAR_FRACTION = re.compile("(?<=\\d)(?=[¼-¾⅐-⅞])")
SPELLINGS = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff\r")
    | {"\u2044": "/", "\u066b": ".", "\u066c": ",", "\u066a": "%", "\u060c": ",", "\u061f": "?"}
)
LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\{,\}|,\\!", ","),
        (r"\\(?:text|math)[a-z]{0,4}\{([^{}]{0,200})\}", r"\1"),
        (r"(?<![\d)}])-(\\[dt]?frac\{)(?=\d)", r"\1-"),
        (r"\\[dt]?frac(?:\{ ?(-?[\d.,]+) ?\}|(\d))(?:\{ ?([\d.,]+) ?\}|(\d))", r" \1\2/\3\4"),
        (r"- (?=\d+/\d)(?<![\d)] - )(?<![\d)]- )(?<!^- )", "-"),
        (r"\^\{(-?\d+)\}", r"^\1"),
        (r"\\(?:times|cdot)\b", "\N{MULTIPLICATION SIGN}"),
        (r"\\(?:[,;: ]|q?quad\b)", " "),
        (r"\\(?:[!()\[\]]|(?:left|right|displaystyle)\b)|\$\$", ""),
        (r"\\([$%_*#])", r"\1"),
    ]
]

_ANSWER = "answer|respuesta|réponse|antwort|risposta|resposta|antwoord|ответ|cevap|jawaban(?:nya)?|đáp án"
_IS = r"is|was|(?:would|should|must|will|has to) be|es|est|ist|lautet|è|é|là|adalah"
BOX = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
TAGGED = re.compile(r"<((?:final_?)?answer)>([^<]*+)</\1>", re.IGNORECASE)
ANSWER_OBJECT = re.compile(
    rf'\{{(?=\s*+")(?=[^{{}}]{{0,2000}}?"(?:{"|".join(ANSWER_KEYS[:3])})"\s*+:)[^{{}}]{{1,4000}}+\}}',
    re.IGNORECASE,
)
HASHES = re.compile(r"(?<!#)#### *+(?=[^\n]{1,80}\s*+\Z|[-$]{0,2}[\d,]++(?:\.\d++)? *+$)", re.MULTILINE)
ANNOUNCED = re.compile(
    rf"""(?: \b(?:{_ANSWER})(?:[ ](?:finale?|correcta|correcte|to[ ][^.:\n]{{1,80}}?))?
             (?:[*_"]*+(?:,[ ]\w++,)?[ ](?:{_IS})\b[*_]*+[ ]?:? | [*_"]*+[ ]?(?::|=|[-\u2014][ ]))
           | ^[#*_ ]*+(?:final[ ])?answer[*_ ]*+$
           | (?:答案|答え|回答|正解|정답|उत्तर|जवाब|คำตอบ|คําตอบ|الجواب|الإجابة)[*]*+[ ]?
             (?:(?:是|为|為|は|은|는|है|คือ|هو|هي)[*]*+[ ]?[:、]? | :)
        )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
SUPPOSED = re.compile(
    r"\b(?:if|whether|suppose|assume|assuming|wrong|incorrect|tempting|naive|your)\b[^.,:\n]{0,20}$",
    re.IGNORECASE,
)
ABOUT_THE_ANSWER = re.compile(
    r"(?:also |not )?(?:\w+ed (?:by|from|using|on|upon|as|in|to|above|below)|found|because|helpful|useful|"
    r"clear|simple|consistent|reasonable|straightforward|what)\b",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    r"\b(?:no,? wait|wait,? (?:no|actually)|on second thought|correction:|scratch that|"
    r"i (?:made a mistake|was wrong|miscounted|miscalculated)|(?:wait|no|hmm|sorry|oops),? "
    r"that(?:'s| is) (?:wrong|not right|incorrect)|actually,? (?=no\b|it(?:'s| is| should be)))",
    re.IGNORECASE,
)
QUOTATION = re.compile(r'"[^"\n]{1,400}"')
SENTENCE_END = re.compile(
    r"\n|(?<=[.!?])(?<!\b(?:vs|Mr|Ms|Dr|St|Rs)\.)(?<!\.\w\.)[ \t]+|(?<=[.!?]\*\*) +|(?<=[。।])"
)
ASIDE = re.compile(
    r"\W*(?:(?:i )?hope (?:this|that|it)|(?:please )?let me know|feel free|would you like|is there anything|"
    r"confidence\b|i(?:'m| am) \d+% |(?:to |quick |sanity |double.|let me |let's )*"
    r"(?:check(?:s|ed|ing(?! (?:account|balance)))?|verif(?:y|ying|ied|ication))\b|note\b|sources?\b)",
    re.IGNORECASE,
)
LEAD_IN = re.compile(
    r"\W*(?:(?:so|therefore|thus|hence|then|finally|overall|altogether|consequently|in (?:all|total|short|"
    r"conclusion|summary)|donc|also|entonces|por lo tanto|इसलिए|अतः)[,:]? +|"
    r"(?:所以|因此|したがって|よって|ดังนั้น)[,、 ]*)+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Conclusion:
    """What a reply itself marks as its answer."""

    text: str
    """A box's or a tag's content, or the sentence after "The answer is"."""
    rest: str
    """That and all that follows it."""
    closed: bool = False
    """The mark shows where the answer ends."""


def without_thinking(reply: str) -> str:
    """Remove a model's thinking.

    Some servers leave out the opening tag. Thinking that never ends holds no answer.
    """
    return THINKING_ENDS.split(THINKING.sub("", reply))[-1].strip()


def plain(text: str) -> str:
    """Give each digit, dash and quote one spelling, and write LaTeX's simple forms as text."""
    text = VULGAR_FRACTION.sub(" ", SUPERSCRIPT.sub(r"^\g<0>", text))
    text = unicodedata.normalize("NFKC", text).translate(SPELLINGS)
    if "\\" in text or "{" in text or "$$" in text:
        for pattern, replacement in LATEX:
            text = pattern.sub(replacement, text)
    return text.strip()


def readable(reply: str) -> str:
    """Return the part of a reply that its author stands by, as plain text."""
    text = FENCE.sub("\n", without_thinking(reply)).strip()
    if len(text) > HEAD + TAIL:
        text = f"{text[:HEAD]}\n{text[-TAIL:]}"
    if (wrapped := _from_object(text)) is not None:
        return plain(wrapped)
    text = plain(ANSWER_OBJECT.sub(_as_prose, text))
    quoted = [found.span() for found in QUOTATION.finditer(text)]
    own = [m for m in [*RETRACTION.finditer(text)][-20:] if not any(a < m.start() < b for a, b in quoted)]
    return (own and re.sub(r"^(?:[ ,:!\u2014]|[.-](?![\d$]))+", "", text[own[-1].end() :])) or text


def _as_prose(found: re.Match[str]) -> str:
    """Put its answer in the place of an object, so that the words around it are read as usual.

    One that has a line to itself marks the answer, whatever explanation follows.
    """
    if (value := _from_object(found[0])) is None:
        return found[0]
    before, after = (
        found.string[: found.start()].rpartition("\n")[2],
        found.string[found.end() :].partition("\n")[0],
    )
    return value if (before + after).strip(" .*`") else f"Answer: {value}"


def _from_object(text: str) -> str | None:
    """Return the answer in a JSON object with which the reply ends."""
    if not text.endswith("}"):
        return None
    for start in [found.start() for found in re.finditer(r'\{\s*+"', text)][:20]:
        with suppress(ValueError):
            fields = {key.casefold(): value for key, value in read_json(text[start:]).items()}
            rest = [key for key in fields if key not in REASONING_KEYS and key != "confidence"]
            if len(keys := [key for key in ANSWER_KEYS if key in fields][:1] or rest) == 1:
                value = fields[keys[0]]
                return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            return None
    return None


def sentences(text: str) -> list[str]:
    """Split into sentences, without the checks and courtesies that follow an answer."""
    found = [part.strip() for part in SENTENCE_END.split(text) if part.strip(" \t-*_=#>$")]
    end = len(found)
    while end > 1 and ASIDE.match(found[end - 1]):
        end -= 1
    return found[:end]


def conclusion(text: str) -> Conclusion | None:
    """Return the last answer that a `readable` text marks as one."""
    marked = {m.start(): Conclusion(m[2].strip(), m[2], closed=True) for m in TAGGED.finditer(text)}
    boxes = list(BOX.finditer(text))
    if boxes:
        content = boxes[-1][1].strip()
        for first, second in pairwise(boxes[-2:]):
            joined = re.fullmatch(r"[$ ]*(?:,|,? ?or|and)[$ ]*", text[first.end() : second.start()])
            if joined and first[1] != second[1]:
                content = f"{first[1]} or {content}"
        marked[boxes[-1].start()] = Conclusion(content, content, closed=True)
    announced = sorted([*HASHES.finditer(text), *ANNOUNCED.finditer(text)], key=lambda m: m.start())
    for mark in reversed(announced[-20:]):
        rest = re.sub(r"^[*_]*+(?:\s++|$)(?:as follows:?\s*+)?", "", text[mark.end() :])
        if (line := rest.partition("\n")[0]).count("**") == 1 and not line.startswith("**"):
            rest = rest.replace("**", "", 1)  # it was opened before the mark
        supposed = SUPPOSED.search(text[max(mark.start() - 40, 0) : mark.start()])
        if (said := sentences(rest)) and not supposed and not ABOUT_THE_ANSWER.match(rest):
            marked[mark.start()] = Conclusion(said[0], rest)
            break
    return marked[max(marked)] if marked else None


def final(expected: str) -> str:
    """Return the result of a worked solution, or else the whole of an expected answer."""
    before, hashes, result = expected.rpartition("####")
    if hashes and not before.endswith("#") and re.fullmatch(r"[^\n]{1,80}", result.strip()):
        return result.strip()
    boxes = BOX.findall(expected[-TAIL:])
    return str(boxes[-1]).strip() if boxes else expected


MOST_TRIED, MOST_REPAIRED, MOST_PAIRED = 200, 20_000, 50
OPENING = re.compile(r"""\{\s*+(?:["'\u201c}/]|\w++\s*+:)|\[\s*+(?:["'{\[\]\d-]|true|false|null)""")
BRACKET = re.compile(r"""[{}\[\]]|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
"""Or a quoted text, whose brackets do not count."""
ORDERED = re.compile(r"(?:^|[._ ])(?:steps|rank(?:ed|ings?)|order(?:ed|ing)|sorted|sequence|path|route)$")
"""The names of lists whose order is part of the answer."""
ASKS_FOR_ORDER = re.compile(
    r"(?:^|[.:\n] ?)(?:please )?(?:sort|rank|arrange)\b(?! (?:an?|for|it|out|my)\b)|"
    r"alphabetical|chronological",
    re.I,
)
PROMPTS_FOR_ORDER = re.compile(
    r"\b(?:(?:sorted|ranked) (?:by|from)|rank (?:the|them|these|all)|(?:sort|order) them|them in order|"
    r"(?:ordered|(?:sort|order) (?:\w+ ){1,3}?) ?by (?:date|time|price|score|size|name|priority|relevance)\b|"
    r"in (?:the )?order (?:of|in which|that|they)|(?:a|de)scending|alphabetical|chronological|"
    r"(?:(?:most|least) \w+|best|highest|lowest|newest|oldest|largest|smallest) "
    r"(?:first|to (?:least|worst)))",
    re.I,
)
"""Narrower, since a prompt may well say "sort the tickets into teams", or "the items ordered by Ann"."""
NO_ORDER = re.compile(r"(?:\b(?:not|no need|never)\b|n't)[^,.;\n]{0,30}$", re.I)
IN_ORDER = "Sort them."
"""Goes before each question where the prompt asks for an order."""


@dataclass
class Comparison:
    right: dict[str, bool] = field(default_factory=dict)
    """For each expected field, by its path."""
    extra: list[str] = field(default_factory=list)

    @property
    def score(self) -> float:
        return sum(self.right.values()) / (len(self.right) + len(self.extra))


def structure(text: str) -> dict[str, Any] | list[Any] | None:
    """Return the object or list that an expected answer is, if it is one."""
    with suppress(ValueError):
        if text.lstrip().startswith(("{", "[")):
            value: dict[str, Any] | list[Any] = read_json(text)
            return value
    return None


def given(reply: str, wanted: object) -> object:
    """Return the last JSON in a reply that has the expected shape. Raises ValueError when there is none."""
    with suppress(ValueError):
        return _unwrapped(read_json(reply), wanted)
    text = without_thinking(reply)
    found = [_unwrapped(value, wanted) for value in _values(text)]
    if not isinstance(wanted, dict | list):
        return read_json(readable(reply))
    if not found:
        raise ValueError("no JSON")
    return max(reversed(found), key=lambda value: _likeness(value, wanted))


def _likeness(value: object, wanted: object) -> int:
    """Score a shape by names and types alone, and never by its values."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return 1 + len(value.keys() & wanted.keys())
    if isinstance(value, list) and isinstance(wanted, list):
        return 1 + (not value or not wanted or isinstance(value[0], str) == isinstance(wanted[0], str))
    return 0


def _unwrapped(value: object, wanted: object) -> object:
    """Takes `{"answer": ...}` and a field of reasoning for the wrapping that they are."""
    own = wanted.keys() if isinstance(wanted, dict) else frozenset()
    if not isinstance(value, dict):
        return value
    value = {key: item for key, item in value.items() if key in own or key not in REASONING_KEYS}
    keys = list(value)
    return value[keys[0]] if len(keys) == 1 and keys[0] in ANSWER_KEYS and keys[0] not in own else value


def _values(text: str) -> Iterator[object]:
    """Yield each outermost object and list, from as many brackets as are worth trying."""
    starts = [opening.start() for opening in OPENING.finditer(text)]
    end = failures = 0
    for start in starts:
        if start < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
            yield shallow(value)
        except (ValueError, RecursionError):
            if (failures := failures + 1) > MOST_TRIED:
                return
            if closed := _closed(text[start : start + MOST_REPAIRED]):
                end = start + len(closed)
                yield from _repaired(closed)


def _closed(text: str) -> str:
    """Return the text up to the bracket that closes the first. What was cut short is never completed."""
    depth = 0
    for bracket in BRACKET.finditer(text):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(bracket[0], 0)
        if not depth:
            return text[: bracket.end()]
    return ""


def _repaired(text: str) -> Iterator[object]:
    """Yield the value of near-JSON: with Python's quotes and constants, comments or a last comma."""
    import json_repair

    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        yield read_json(json.dumps(read_literal(text)))
        return
    with suppress(ValueError, RecursionError):
        if value := shallow(json_repair.loads(text)):
            yield value


def leaves(value: object, path: str = "") -> dict[str, object]:
    """Return the fields of a value by their paths, such as `customer.name` and `lines[0].price`."""
    if isinstance(value, dict) and value:
        inner = [leaves(item, _joined(path, key)) for key, item in value.items()]
    elif _is_records(value):
        assert isinstance(value, list)
        inner = [leaves(item, f"{path}[{place}]") for place, item in enumerate(value)]
    else:
        return {path: value}
    return {name: leaf for found in inner for name, leaf in found.items()}


def _joined(path: str, key: str) -> str:
    name = key if key and not re.search(r"[.\[]", key) else json.dumps(key, ensure_ascii=False)
    return f"{path}.{name}" if path else name


def _is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def asks_for_order(prompt: str) -> bool:
    """Return whether a sentence of a prompt asks for a list in some order."""
    asking = PROMPTS_FOR_ORDER.finditer(prompt)
    return any(not NO_ORDER.search(prompt, max(0, one.start() - 40), one.start()) for one in asking)


def normal(value: object, path: str = "", ordered: bool = False) -> str:
    """Return the same text for values that are the same answer. True is not 1, and neither is "1"."""
    if isinstance(value, dict):
        items = (f"{json.dumps(key)}: {normal(value[key], key, ordered)}" for key in sorted(value))
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        forms = [normal(item, "", ordered) for item in value]
        is_set = all(isinstance(item, str | dict) for item in value) and not (ordered or ORDERED.search(path))
        return f"[{', '.join(sorted(forms) if is_set else forms)}]"
    if isinstance(value, str):
        value = normalise(plain(value))
    elif isinstance(value, float):
        value = int(value) if value.is_integer() else float(f"{value:.15g}")
    return json.dumps(value, ensure_ascii=False)


def compare(got: object, wanted: object, path: str = "", ordered: bool = False) -> Comparison:
    """Compare two JSON values field by field. With `ordered`, every list has to be in the expected order."""
    if isinstance(wanted, dict) and wanted and isinstance(got, dict):
        pairs = [(got.get(key, ...), item, _joined(path, key)) for key, item in wanted.items()]
        extra = [_joined(path, key) for key in got if key not in wanted]
    elif isinstance(wanted, list) and _is_records(wanted) and isinstance(got, list):
        partners = got if ordered or ORDERED.search(path) else _paired(got, wanted)
        padded = [*partners, *[...] * len(wanted)]
        pairs = [(padded[place], item, f"{path}[{place}]") for place, item in enumerate(wanted)]
        extra = [
            name
            for place in range(len(wanted), len(partners))
            for name in leaves(padded[place], f"{path}[{place}]")
        ]
    else:
        same = got is not ... and normal(got, path, ordered) == normal(wanted, path, ordered)
        return Comparison(dict.fromkeys(leaves(wanted, path), same))
    whole = Comparison(extra=extra)
    for part in (compare(*pair, ordered) for pair in pairs):
        whole.right |= part.right
        whole.extra += part.extra
    return whole


def _paired(got: list[object], wanted: list[object]) -> list[object]:
    """Return the given records in the order of the expected ones that they are most like.

    `...` is a missing one.
    """
    places: dict[str, list[int]] = {}
    for place, record in enumerate(got):
        places.setdefault(normal(record), []).append(place)
    partner = {
        index: same.pop(0) for index, record in enumerate(wanted) if (same := places.get(normal(record)))
    }
    lonely = [index for index in range(len(wanted)) if index not in partner][:MOST_PAIRED]
    spare = sorted(place for left in places.values() for place in left)
    likeness = Counter(
        {(i, p): sum(compare(got[p], wanted[i]).right.values()) for i in lonely for p in spare[:MOST_PAIRED]}
    )
    for (index, place), _ in likeness.most_common():
        if index not in partner and place in spare:
            partner[index] = place
            spare.remove(place)
    return [*(got[partner[i]] if i in partner else ... for i in range(len(wanted))), *(got[p] for p in spare)]
