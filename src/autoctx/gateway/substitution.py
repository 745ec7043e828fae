"""Finds a prompt in a request after the agent has filled it in, and puts another text in its place.

An agent may strip a prompt, indent it, drop its front matter or join it to other text. So its words are
matched with any spacing between them, and whatever stands where a placeholder was is that one's value. A
template's block, such as a loop, counts as one placeholder, since what it gave cannot be worked out again.

Where a value could end at several places, the texts that the rollout knows decide: its input, and its model's
replies. Where they do not, the new text has to leave that place as it is.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from autoctx.core import prompts

OPENS = re.compile(r"\{%[-+]?\s*(if|for|block|macro|filter|call|with|raw)\b|\{\{\s*[#^]")
CLOSES = re.compile(r"\{%[-+]?\s*end|\{\{\s*/")
DOUBLED = {"format": ("{{", "}}"), "dollar": ("$$",), "percent": ("%%",)}
"""How each of Python's templates writes its own sign as plain text."""
JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
SPACE, LINE_ENDS = re.compile(r"\s*"), ("\n", "\r\n")
MOST_PLACES = 200

Slot = tuple[str, int]
"""A placeholder's text and, for one that is filled by position, its place."""
Joint = tuple[Slot | None, str, Slot | None]
"""The text between two placeholders, or between one and an end of the template."""


class Unplaceable(Exception):
    """Nobody can say how the agent would fill in a new text."""


@dataclass(frozen=True)
class Found:
    start: int
    end: int
    values: dict[Slot, str]
    doubled: set[str]
    """The doubled signs that are still so, which shows that no template of Python's filled it in."""
    doubtful: set[Joint]
    """Where it is not known which side the text around belongs to."""


class Template:
    def __init__(self, text: str) -> None:
        self.text = prompts.without_front_matter(text).strip()
        spans = list(_slot_spans(self.text))
        edges = [0, *(edge for _, start, end in spans for edge in (start, end)), len(self.text)]
        self.literals = [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        """The text around the slots, so one more than those."""
        self.styles = [style for style, _, _ in spans]
        self.slots: list[Slot] = []
        places: Counter[str] = Counter()
        for _, start, end in spans:
            self.slots.append((name := self.text[start:end], places[name]))
            places[name] += name in prompts.BY_POSITION
        self.size = sum(len("".join(literal.split())) for literal in self.literals)

    @cached_property
    def _joints(self) -> list[Joint]:
        return list(zip([None, *self.slots], self.literals, [*self.slots, None], strict=True))

    @cached_property
    def _patterns(self) -> list[re.Pattern[str] | None]:
        def word(text: str) -> str:
            parts = re.split(r"(\{\{|\}\}|\$\$|%%)", text)
            return "".join(re.escape(part) + "?" * (at % 2) for at, part in enumerate(parts))

        words = (literal.split() for literal in self.literals)
        return [re.compile(r"\s+".join(map(word, each))) if each else None for each in words]

    def find(self, text: str, known: Sequence[str] = ()) -> Found | None:
        """Find the first copy outside the `known` texts. A slot at an end takes all text on that side."""
        start = 0
        while self.size and (
            found := self._find(text, start, known) or (known and self._find(text, start, ()))
        ):
            covering = (
                at + len(one) for one in known if (at := text.rfind(one, 0, found.start + len(one))) >= 0
            )
            if (start := max(covering, default=0)) < found.end:
                return found
        return None

    def _find(self, text: str, start: int, known: Sequence[str]) -> Found | None:
        places: list[tuple[int, int]] = []
        doubtful: set[Joint] = set()
        given: dict[Slot | None, str] = {}
        for number, joint in enumerate(self._joints):
            start = places[-1][1] if places else start
            anchors = [given[joint[0]]] if given.get(joint[0]) else known
            if (place := self._place(number, text, start, anchors)) is None:
                return None
            places.append(place[:2])
            given.setdefault(joint[0], text[start : place[0]].strip())
            doubtful.update([joint] if place[2] else [])
        values: dict[Slot, str] = {}
        for number, slot in enumerate(self.slots):
            before, after = self.literals[number], self.literals[number + 1]
            value = text[places[number][1] : places[number + 1][0]]
            if before.strip():
                value = _without_prefix(value, before[len(before.rstrip()) :])
            if after.strip():
                value = _without_suffix(value, after[: len(after) - len(after.lstrip())])
            values.setdefault(slot, value)
        signs = (sign for style in DOUBLED.values() for sign in style)
        doubled = {sign for sign in signs if any(sign in text[begin:end] for begin, end in places)}
        return Found(places[0][0], places[-1][1], values, doubled, doubtful)

    def _place(
        self, number: int, text: str, start: int, known: Sequence[str]
    ) -> tuple[int, int, bool] | None:
        """Return where a literal begins and ends, and whether that is in doubt."""
        pattern, (before, literal, after) = self._patterns[number], self._joints[number]
        value = SPACE.match(text, start).end()  # type: ignore[union-attr]
        ends = sorted((value + len(one) for one in known if text.startswith(one, value)), reverse=True)
        if not before:
            found = pattern.search(text, start) if pattern else None
            return (*found.span(), False) if found else None if pattern else (start, start, False)
        if not (pattern or after):  # the agent may have added what follows a known text, or one further down
            first = min((at for one in known if (at := text.find(one, value)) >= 0), default=value)
            return len(text), len(text), bool(ends and text[ends[0] :].strip()) or "\n" in text[value:first]
        if not pattern:
            return _between_slots(literal, text, value, ends, known)
        for end in ends:
            if found := pattern.match(text, SPACE.match(text, end).end()):  # type: ignore[union-attr]
                return *found.span(), False
        if not (options := [found.span() for found in islice(pattern.finditer(text, start), MOST_PLACES)]):
            return None
        if after:
            anchored = (span for span in options if text[span[1] :].lstrip().startswith(tuple(known)))
            return *next(anchored, options[0]), False
        ends_a_line = (
            s for s in options if "\n" not in text[value : s[0]] and text.startswith(LINE_ENDS, s[1])
        )
        return *next(ends_a_line, options[0] if text[options[-1][1] :].strip() else options[-1]), False

    def filled(self, original: "Template", values: dict[Slot, str], found: Found) -> str:
        """Fill this text in as the agent filled in the original."""
        if not found.doubtful <= set(self._joints):
            raise Unplaceable
        doubled = found.doubled
        slots = zip(original.styles, original.slots, strict=True)
        used = {style for style, slot in slots if values[slot] != slot[0]}

        def plain(text: str) -> str:
            for style in (style for style in used if doubled.isdisjoint(DOUBLED.get(style, ()))):
                for sign in DOUBLED.get(style, ()):
                    text = text.replace(sign, sign[0])
            return text

        parts = [plain(self.literals[0])]
        for style, slot, literal in zip(self.styles, self.slots, self.literals[1:], strict=True):
            if style == "block" and slot not in values:
                raise Unplaceable
            parts += [values.get(slot, plain(slot[0])), plain(literal)]
        return "".join(parts)


template = lru_cache(maxsize=256)(Template)


def _between_slots(
    space: str, text: str, start: int, ends: Sequence[int], known: Sequence[str]
) -> tuple[int, int, bool]:
    """Place the spacing between two slots. `ends` are those of the known texts that the first begins with."""
    forms = (space, space.replace("\n", "\r\n"))
    starts = (text.rfind(form + one, start) for one in known for form in forms)
    for at in (*ends, *sorted(starts, reverse=True)):
        for form in (form for form in forms if at >= start and text.startswith(form, at)):
            return at, at + len(form), False
    form = next((form for form in forms if form in text[start:]), "")
    at = text.index(form, start)
    return at, at + len(form), not form or text.count(form, start) > 1


def _slot_spans(text: str) -> Iterator[tuple[str, int, int]]:
    depth = opened = done = 0
    found = [*prompts.placeholder_spans(text)]
    if any(style in ("tag", "jinja") for style, _, _ in found):
        found += [("comment", *comment.span()) for comment in JINJA_COMMENT.finditer(text)]
    for style, start, end in sorted(found, key=lambda span: span[1]):
        if start < done:
            continue
        done = end
        if style == "tag" and OPENS.match(text, start):
            opened, depth = opened if depth else start, depth + 1
        elif style == "tag" and depth and CLOSES.match(text, start):
            depth -= 1
            if not depth:
                yield "block", opened, end
        elif not depth:
            yield style, start, end


def _without_prefix(value: str, space: str) -> str:
    forms = (space, space.replace("\n", "\r\n"))
    return next((value.removeprefix(form) for form in forms if value.startswith(form)), value.lstrip())


def _without_suffix(value: str, space: str) -> str:
    forms = (space.replace("\n", "\r\n"), space)
    return next((value.removesuffix(form) for form in forms if value.endswith(form)), value.rstrip())


@dataclass(frozen=True)
class Swap:
    name: str
    originals: tuple[str, ...]
    """The agent holds one of these."""
    wanted: str

    @property
    def changes_a_block(self) -> bool:
        """Whether the agent may hold other blocks than the wanted text, which no request would show."""

        def blocks(text: str) -> set[Slot]:
            held = template(text)
            return {slot for style, slot in zip(held.styles, held.slots, strict=True) if style == "block"}

        return any(blocks(self.wanted) - blocks(original) for original in self.originals)


@dataclass(frozen=True)
class Swapped:
    text: str
    shown: str
    """For a trace: each prompt by its name, with the values that were filled in."""
    names: list[str]


def swapped(text: str, swaps: Sequence[Swap], known: Sequence[str] = ()) -> Swapped:
    """Put the wanted text wherever this one holds an original.

    The longest match wins, since one text may be part of another: a draft that only adds lines holds its
    original, and an agent that took the draft from its context must not get those lines twice.
    """
    choices = [(template(one), swap) for swap in swaps for one in (swap.wanted, *swap.originals)]
    choices.sort(key=lambda choice: -choice[0].size)
    return _swapped(
        text, tuple(choices), tuple(filter(text.__contains__, filter(None, map(str.strip, known))))
    )


@lru_cache(maxsize=256)  # most calls of a run hold the same system prompt
def _swapped(text: str, choices: tuple[tuple[Template, Swap], ...], known: tuple[str, ...]) -> Swapped:
    for number, (held, swap) in enumerate(choices):
        if (found := held.find(text, known)) is None:
            continue
        before = _swapped(text[: found.start], choices[number + 1 :], known)
        after = _swapped(text[found.end :], choices[number:], known)
        inner = {slot: _swapped(value, choices[number + 1 :], known) for slot, value in found.values.items()}
        values, wanted = {slot: one.text for slot, one in inner.items()}, template(swap.wanted)
        unchanged = wanted.text == held.text and values == found.values
        middle = text[found.start : found.end] if unchanged else wanted.filled(held, values, found)
        given = (
            f"{slot[0] if len(slot[0]) < 40 else 'block'} = {one.shown.strip()}"
            for slot, one in inner.items()
            if one.text.strip() and one.text != slot[0]
        )
        shown = "\n".join([f"[prompt {swap.name}]", *given])
        names = [*before.names, swap.name, *(n for one in inner.values() for n in one.names), *after.names]
        return Swapped(before.text + middle + after.text, before.shown + shown + after.shown, names)
    return Swapped(text, text, [])
