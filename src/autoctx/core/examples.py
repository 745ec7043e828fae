"""A row as an example: which cases may be shown it, and without which identifiers.

All that other customers are shown comes through here. Identifiers become placeholders such as `[email]`,
alike in texts that belong together, and a long example is shortened to the passages that tell most.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

from autoctx.core import identifiers, limits
from autoctx.core.case import Attempt, Case
from autoctx.core.identifiers import Identifier
from autoctx_runtime.bundle import ENTRIES, WORKED, Bundle, Component, Kind
from autoctx_runtime.secrets import scrub
from autoctx_runtime.text import GAP, excerpt, hashes_in, mark_of, words_of
from autoctx_runtime.view import Query, terms, view

JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def redact(text: str, sources: Iterable[str] = (), public: Collection[str] = ()) -> str:
    return redact_all([text], sources, public)[0]


def redact_all(texts: Sequence[str], sources: Iterable[str] = (), public: Collection[str] = ()) -> list[str]:
    """Replace the identifiers in several texts.

    An identifier gets one placeholder in all the texts, and a second of its kind gets `[email 2]`. A number
    that the words around it give away in one text, or in the `sources` that they were written from, is
    replaced also where it stands bare. `public` holds the keys of those that stay.
    """
    texts = [scrub(text) for text in texts]
    known = {
        found.key: (found.kind, text[found.start : found.end])
        for text in (*sources, *texts)
        for found in identifiers.find(text)
    }
    if not known:
        return texts
    order: dict[identifiers.Kind, list[str]] = {}

    def placeholder(found: Identifier) -> str:
        kind = known[found.key][0]
        if found.key not in order.setdefault(kind, []):
            order[kind].append(found.key)
        number = order[kind].index(found.key) + 1
        return f"[{kind}]" if number == 1 else f"[{kind} {number}]"

    def replaced(text: str) -> str:
        parts, done = [], 0
        for found in sorted([*identifiers.find(text), *_bare(text, known)], key=lambda f: (f.start, -f.end)):
            if found.start >= done and found.key not in public:
                mark = f'"{placeholder(found)}"' if _is_json_number(text, found) else placeholder(found)
                parts += [text[done : found.start], mark]
                done = found.end
        return "".join([*parts, text[done:]])

    return [replaced(text) for text in texts]


def _bare(text: str, known: dict[str, tuple[identifiers.Kind, str]]) -> Iterator[Identifier]:
    if not identifiers.WORTH_A_LOOK.search(text):
        return
    plain = identifiers.plain(text)
    for found in (*identifiers.NUMBER.finditer(plain), *identifiers.CODE.finditer(plain)):
        for key in (identifiers.key_of("account", found[0]), identifiers.key_of("phone", found[0])):
            if key in known and key == identifiers.key_of(known[key][0], found[0]):
                yield Identifier(known[key][0], *found.span(), key)
    for key, (kind, written) in known.items():
        if kind != "email" and written in text:
            for found in re.finditer(rf"(?<!\d){re.escape(written)}(?!\d)", text):
                yield Identifier(kind, *found.span(), key)


def _is_json_number(text: str, found: Identifier) -> bool:
    """Return whether an identifier is a bare JSON number, whose placeholder needs quotes to stay JSON."""
    if not (text[found.start : found.end].isdigit() and re.match(r'\s*(?:\[\s*)?\{\s*"', text)):
        return False
    return not any(string.start() < found.start < string.end() for string in JSON_STRING.finditer(text))


ROWS_PER_LABEL = 5
SHORT_TOKENS = 400
WRITTEN: tuple[Kind, ...] = (*ENTRIES, "tactic")
"""The prose that a model adds to a playbook. An output under revision is the user's own to read."""


@lru_cache(maxsize=1 << 18)
def _input_shown(text: str, answer: str) -> str:
    return redact_all([text, answer])[0]


def example_text(case: Case) -> str:
    """Return the text of this row's example. Rows that differ only in their identifiers share it."""
    return _input_shown(case.input, case.expected or "")


def example_marks(case: Case) -> set[str]:
    """Return the marks by which an example is known to be this row's."""
    text = example_text(case)
    if text == case.input and len(text) <= SHORT_TOKENS // 2:
        return {case.mark}
    return {case.mark, *(mark_of(form) for form in {text, shortened(text)} if form != case.input)}


@lru_cache(maxsize=4096)
def shortened(text: str) -> str:
    """Shorten a long input for an example that every query is shown."""
    return excerpt(text, SHORT_TOKENS)


def own_marks(cases: Iterable[Case], *, altered: bool) -> dict[str, set[str]]:
    """Return for each unit the marks of the examples that would give its answers away.

    An example that rows of several units give alike is none's own: each could have had it from another.
    """
    units: dict[str, set[str]] = {}
    own: dict[str, set[str]] = {}
    for case in cases:
        own.setdefault(case.unit, set()).add(case.mark)
        for mark in example_marks(case) if altered else ():
            units.setdefault(mark, set()).add(case.unit)
    for mark, (unit, *others) in units.items():
        if not others:
            own[unit].add(mark)
    return own


def any_altered(examples: Iterable[Component]) -> bool:
    """Return whether any example has a placeholder or a gap.

    If none has, no row needs to be searched for identifiers.
    """
    return any(GAP.strip() in e.text or identifiers.PLACEHOLDER.search(e.text) for e in examples)


def rows_giving(examples: Collection[Component], cases: Iterable[Case]) -> Iterator[tuple[str, Case]]:
    """Yield the rows that these examples are made from, each after the mark of its example."""
    wanted, altered = {mark_of(example.text) for example in examples}, any_altered(examples)
    for case in cases if wanted else ():
        yield from (
            (mark, case) for mark in (example_marks(case) if altered else [case.mark]) if mark in wanted
        )


def given_away(examples: Collection[Component], learn: Iterable[Case], sealed: Sequence[Case]) -> set[str]:
    """Return the marks of these examples, and of the sealed rows that they show redacted or shortened."""
    marks = {mark_of(example.text) for example in examples}
    if not any_altered(examples) or not (
        foreign := marks - {mark for mark, _ in rows_giving(examples, learn)}
    ):
        return marks
    own = own_marks(sealed, altered=True)
    return marks | {case.mark for case in sealed if own[case.unit] & foreign}


def rows_behind(examples: Iterable[Component], cases: Iterable[Case]) -> list[Case]:
    """Return the row of each example, or a case of its own text where no row gives it."""
    held = list(examples)
    texts = {mark_of(example.text): Case(example.text) for example in held}
    return list((texts | dict(rows_giving(held, cases))).values())


def example_of(case: Case, answer: str | None, public: Collection[str] = ()) -> Component | None:
    """Make a row's example.

    None without an answer, for a row with files, or when the agent's own answer shows an identifier that the
    row's text would keep.
    """
    if not answer or hashes_in(case.input):
        return None
    example = redacted(Component("example", case.input, answer), public)
    return example if example.text == example_text(case) else None


def redacted(component: Component, public: Collection[str] = (), sources: Iterable[str] = ()) -> Component:
    """Replace a component's identifiers. `sources` are the texts that its writer had read."""
    if component.kind in WORKED:
        text, answer = redact_all([component.text, component.answer])
        if public and answer != component.answer:
            answer = redact_all([component.text, component.answer], public=public)[1]
        working = component.working and redact_all([component.text, component.working])[1]
        return replace(component, text=text, answer=answer, working=working)
    if component.kind in WRITTEN:
        return replace(component, text=redact(component.text, sources, public))
    return component


def redacted_attempt(attempt: Attempt) -> Attempt:
    """Replace an attempt's identifiers, for a report."""
    case, outcome = attempt.case, attempt.outcome
    texts = [case.input, case.expected, case.group, outcome.output, outcome.feedback, outcome.trace]
    text, expected, group, output, feedback, trace = redact_all([text or "" for text in texts])
    return Attempt(
        replace(case, input=text, expected=expected or None, group=group or None),
        replace(outcome, output=output, feedback=feedback, trace=trace),
    )


PROSE_CELL = 6
"""Words. A shorter cell may be a value, such as a supplier's name, which a rule has to state."""


def with_cells(text: str) -> list[str]:
    """Return an input and, if it is the JSON of several columns or of a conversation, the prose in it."""
    with suppress(ValueError):
        if text.startswith(("{", "[")):
            cells = limits.texts_in(limits.read_json(text))
            return [text, *(cell for cell in cells if len(words_of(cell)) >= PROSE_CELL)]
    return [text]


def texts_of(cases: Iterable[Case]) -> list[str]:
    return [text for case in cases for text in (case.input, case.expected) if text]


def without_identifiers(bundle: Bundle, public: Collection[str]) -> Bundle:
    return Bundle(tuple(dict.fromkeys(redacted(component, public) for component in bundle.components)))


def labels(cases: Sequence[Case]) -> set[str]:
    """Return the keys of identifiers that are labels, such as the mailboxes that tickets are routed to."""
    answers = Counter(case.expected for case in cases if case.expected)
    keys = {
        answer: found.key
        for answer, rows in answers.items()
        if rows >= ROWS_PER_LABEL
        for found in identifiers.find(answer)
        if found.end - found.start == len(answer)
    }
    asked = (case for case in cases if case.expected in keys)
    copied = {found.key for case in asked for found in identifiers.find(case.input)}
    return set(keys.values()) - copied


def public_identifiers(bundle: Bundle, cases: Sequence[Case]) -> frozenset[str]:
    """Return the keys of the identifiers that stay: labels, and what a person has put in the bundle."""
    own = (c for c in bundle.components if c.pinned or c.kind in (*WRITTEN, "prompt"))
    return frozenset(labels(cases)).union(found.key for c in own for found in identifiers.find(c.text))


VIEWS_KEPT = 4096


class Viewer:
    """Views for cases that are being scored: none is shown a precedent of its own, or of its group."""

    def __init__(self, known: Iterable[Case]) -> None:

        rows = list(known)
        by_kind = cache(lambda altered: own_marks(rows, altered=altered))
        self._marks = lru_cache(16)(lambda bundle: by_kind(any_altered(bundle.of("precedent"))))
        self._recent = lru_cache(maxsize=VIEWS_KEPT)(self._view)

    def __call__(self, bundle: Bundle, case: Case) -> Bundle:
        return self._recent(bundle, case)

    def _view(self, bundle: Bundle, case: Case) -> Bundle:
        return view(bundle, Query.read(case.input), {case.mark, *self._marks(bundle).get(case.unit, ())})

    def differ(self, one: Bundle, other: Bundle, case: Case) -> bool:
        """Return whether two bundles show a case different things.

        A count in the topic index is no difference, or rounds would go to cases that see only that.
        """
        first, second = (self(bundle, case).exercised for bundle in (one, other))
        return [c for c in first.components if c.kind != "index"] != [
            c for c in second.components if c.kind != "index"
        ]


def closest_first(text: str, cases: Sequence[Case]) -> list[Case]:
    """Sort by the words that an input shares with the text, rare ones counting most.

    Ties keep their order.
    """
    wanted = set(terms(text))
    shared = {case.id: wanted.intersection(terms(case.input)) for case in cases}
    holders = Counter(term for found in shared.values() for term in found)
    return sorted(cases, key=lambda case: -math.fsum(1 / holders[term] for term in shared[case.id]))
