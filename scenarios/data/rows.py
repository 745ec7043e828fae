"""Turns a table's rows into cases, and derives what they say about the task.

Near-identical rows get one group, so that they fall on one side of the split and count once. Otherwise a
bundle that only remembers its learn rows would win a trial on their twins.
"""

import json
import math
import re
import sys
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import regex

from autoctx.core import conversations
from autoctx.core.case import NEAR, Case, by_unit
from autoctx.core.settings import Settings
from autoctx.core.text import brief
from autoctx.scenarios.agent_options import JUDGE, DataOptions
from autoctx.scenarios.data import labels
from autoctx.scenarios.data.layouts import CellReader
from autoctx.scenarios.data.strays import (
    ERROR,
    MISSING,
    lone_answers,
    numbered,
    refuse_footer,
    refuse_missing,
)
from autoctx.scenarios.data.table import LAST_REPLY, Columns, Table, replying
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import UNSPACED, count, encodable, hashes_in, normalise, without_paths

TOKEN = regex.compile(
    rf"(?V1)[{UNSPACED}]\p{{M}}*|-?(?:[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}\ufe0f]]|(?<=\d)[.,](?=\d))+"
    r"|[\p{Sm}*/^%]|(?<=[\d)] ?)-|\((?= ?[-\d(])|(?<=[\d)] ?)\)"
)
"""Words, numbers and arithmetic. Other punctuation and emoji make no difference."""
NEIGHBOURS = 2
PADDED, REWORDED = 0.6, 0.75
"""The share of their weight that two rows must have in common, where one only adds words, and otherwise."""
LARGEST_FAMILY = 4
"""More rows than this that each put other words in the same text are a template's, and are distinct."""
Words = tuple[str, ...]
Link = tuple[int, int]
PLAIN = re.compile(r"""(?:[a-z0-9 ?!'":;_#@&]++|[.,](?!\d))*+""")


def _tokens(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text) if PLAIN.fullmatch(text) else TOKEN.findall(text)  # which is slower


class _Texts:
    """Distinct inputs, each with its answer. A word weighs more the fewer of them have it."""

    def __init__(self, words: list[Words], answers: list[str]) -> None:
        self.words, self.answers = words, answers
        self._holders = Counter(chain.from_iterable(map(set, words)))
        self._rarity = {word: math.log((len(words) + 1) / n) for word, n in self._holders.items()}

    def _weight(self, words: Iterable[str]) -> float:
        return sum(map(self._rarity.__getitem__, words))

    def _orders(self) -> Iterator[list[int]]:
        """Yield orders that make twins neighbours: rows of one answer by start, end or rarest words."""
        words, answers, times = self.words, self.answers, Counter(self.answers)
        places = [place for place, answer in enumerate(answers) if times[answer] > 1]
        shared = [
            word for word, holders in sorted(self._holders.items(), key=lambda w: w[::-1]) if holders > 1
        ]
        rank = {word: number for number, word in enumerate(shared)}
        yield sorted(places, key=lambda place: (answers[place], words[place]))
        yield sorted(places, key=lambda place: (answers[place], words[place][::-1]))
        yield sorted(places, key=lambda p: (answers[p], sorted({rank[w] for w in words[p] if w in rank})[:4]))

    def links(self) -> Iterator[tuple[Link, bool]]:
        """Yield pairs that are alike, and whether one is just the other with a slip or with words added."""
        for order in self._orders():
            recent: deque[tuple[int, set[str]]] = deque(maxlen=NEIGHBOURS)
            for place in order:
                own = set(self.words[place])
                for other, theirs in recent:
                    shared = own & theirs
                    if (
                        2 * len(shared) >= min(len(own), len(theirs))
                        and self.answers[place] == self.answers[other]
                    ):
                        yield from self._link(place, other, shared, own ^ theirs)
                recent.append((place, own))

    def _link(self, one: int, other: int, shared: set[str], apart: set[str]) -> Iterator[tuple[Link, bool]]:
        first, second, common = self.words[one], self.words[other], self._weight(shared)
        likeness = common / (common + self._weight(apart))
        padded = likeness >= PADDED and (_is_within(first, second) or _is_within(second, first))
        if padded or (len(apart) <= 2 and all(map(str.isalpha, apart)) and _is_slip(first, second)):
            yield (one, other), True
        elif likeness >= REWORDED:
            yield (one, other), False


def _is_within(short: Words, long: Words) -> bool:
    rest = iter(long)
    return all(word in rest for word in short)


def _is_slip(one: Words, other: Words) -> bool:
    """Return whether one letter of one word is missing, wrong or swapped with the next."""
    differing = [pair for pair in zip(one, other, strict=False) if pair[0] != pair[1]]
    if len(one) != len(other) or len(differing) != 1 or len(one) < 3:
        return False
    first, second = ({word, *(word[:i] + word[i + 1 :] for i in range(len(word)))} for word in differing[0])
    return all(word.isalpha() and 3 < len(word) < 40 for word in differing[0]) and not first.isdisjoint(
        second
    )


def _families(size: int, links: Iterable[Link]) -> list[int]:
    """Return for each place the first of those that it is linked to, directly or not."""
    heads = list(range(size))

    def head(place: int) -> int:
        while heads[place] != place:
            heads[place] = heads[heads[place]]
            place = heads[place]
        return place

    for link in links:
        first, second = sorted(map(head, link))
        heads[second] = first
    return [*map(head, range(size))]


def grouped(cases: Sequence[Case]) -> list[Case]:
    """Put near-identical rows in one group, which is the user's if any of them has one."""
    cases = [replace(case, group=None) if case.has_twins else case for case in cases]
    alike: dict[Words, list[int]] = {}
    for place, case in enumerate(cases):
        text = normalise(without_paths(case.input))
        alike.setdefault(tuple(map(sys.intern, _tokens(text))) or (text,), []).append(place)
    words = sorted(alike)
    answers = [min(_likeness(cases[place]) for place in alike[key]) for key in words]
    links = list(_Texts(words, answers).links())
    sure = _families(len(words), (link for link, certain in links if certain))
    loose = _families(len(words), (link for link, _ in links))
    sizes = Counter(loose[head] for head in set(sure))
    families: dict[int, list[int]] = {}
    for key, near, far in zip(words, sure, loose, strict=True):
        families.setdefault(far if sizes[far] <= LARGEST_FAMILY else near, []).extend(alike[key])
    for places in (places for places in families.values() if places[1:]):
        marks, own = {cases[p].mark for p in places}, [group for p in places if (group := cases[p].group)]
        group = min(own) if own else NEAR + min(marks) if len(marks) > 1 else None
        for place in places:
            cases[place] = replace(cases[place], group=group)
    return cases


def edits_of(earlier: Sequence[Case], today: Sequence[Case]) -> set[str]:
    """Return the marks of today's rows that are near-identical to an `earlier` one which has gone."""
    marks = {case.mark for case in today}
    if not (gone := [case for case in earlier if case.mark not in marks]):
        return set()
    found: set[str] = set()
    for by_answer in (True, False):  # its label may have been corrected too
        both = grouped([Case(case.input, case.expected if by_answer else None) for case in (*gone, *today)])
        units = {case.unit for case in both[: len(gone)]}
        found |= {case.mark for case in both[len(gone) :] if case.unit in units}
    return found


def _likeness(case: Case) -> str:
    """Return what two rows have to share to be near-identical: their answer, and their files."""
    return "".join([(case.expected or "").casefold(), *hashes_in(case.input)])


YES, NO = ("1", "1.0", "true", "yes", "y", "x"), ("", "0", "0.0", "false", "no", "n")
MOST_CHOICES = 100
INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
"""Pasted around a label, these would make it a new one."""


def to_cases(table: Table, columns: Columns, settings: Settings | None = None) -> list[Case]:
    """Turn rows into cases. Repeated rows become one, and near-identical ones share a group.

    Conversations and files need the workspace's `settings`, to find and store the files.
    """
    assert settings or columns.layout.is_text
    reader = None if columns.layout.is_text or not settings else CellReader(table, columns, settings)
    table = _with_replies(table, columns)
    found: dict[str, tuple[int, Case]] = {}
    spellings: dict[str, str] = {}
    named = filter(None, [*columns.inputs, columns.expected, columns.group, columns.must_pass])
    places = {name: table.header.index(table.column(name) or name) for name in named}
    if len(columns.inputs) == 1:  # one of several may be missing
        refuse_missing(table.name, columns.inputs[0], _column(table, columns.inputs[0]), ERROR)
    if columns.expected:
        answers = _column(table, columns.expected)
        refuse_missing(table.name, columns.expected, answers, MISSING)
        refuse_footer(table.name, columns.expected, answers)
    for number, cells in table.rows:
        row = {name: cells[i] for name, i in places.items()}
        case = _case(f"Row {number} of {table.name}", row, columns, reader)
        key = without_paths(case.input) if reader else case.id  # copies of a file are one
        if case.expected and not case.expected.isascii():  # macOS may store an accent apart from its letter
            same = spellings.setdefault(unicodedata.normalize("NFC", case.expected), case.expected)
            case = replace(case, expected=same)
        if key in found:
            first, twin = found[key]
            if (twin.expected or "").casefold() != (case.expected or "").casefold():
                raise InputError(
                    f"Rows {first} and {number} of {table.name} are duplicates with different labels: "
                    f"{brief(case.input)!r} is both {brief(twin.expected or '')!r} and "
                    f"{brief(case.expected or '')!r}. Correct or remove one."
                )
            groups = [group for group in (twin.group, case.group) if group]
            case = replace(twin, group=min(groups, default=None), must_pass=twin.must_pass or case.must_pass)
        found[key] = (number, case)
    return grouped([case for _, case in found.values()])


def _with_replies(table: Table, columns: Columns) -> Table:
    """Move the message that ends each conversation to a column of its own, where that is the answer."""
    if not columns.ends_in_answer:
        return table
    name = next(iter(replying(table, columns.inputs)), columns.inputs[0])
    place, rows = table.header.index(table.column(name) or name), []
    for number, cells in table.rows:
        *before, last = conversations.read(cells[place]) or [{}]
        reply = ""
        with suppress(ValueError):
            if before and conversations.side_of(last) == "assistant" and not last.get("tool_calls"):
                reply = conversations.text_of(last)
        if not reply and columns.expected:
            raise InputError(
                f"Row {number} of {table.name} has no conversation in {name!r} that ends with a text by the "
                "assistant, which would be its expected answer. Each message needs a `content`, and a `role` "
                "such as system, user or assistant. Mend or remove the row."
            )
        asked = json.dumps(before, ensure_ascii=False) if reply else cells[place]
        rows.append((number, [*cells[:place], asked, *cells[place + 1 :], reply]))
    return replace(table, header=[*table.header, LAST_REPLY], rows=rows)


def remarks(table: Table, columns: Columns, cases: Sequence[Case]) -> list[str]:
    """Return what the user should know about how the file's rows became these cases."""
    notes = [*table.notes, *_repeats_and_twins(table, columns, cases)]
    if columns.expected:
        notes += lone_answers(table.name, _column(_with_replies(table, columns), columns.expected))
    if files := Counter(a.kind for case in cases for a in columns.layout.attachments(case.input)):
        kinds = " and ".join(count(number, kind) for kind, number in files.items())
        notes.append(
            f"The agent gets {kinds} from {table.name}. They make no examples, so learning takes a model."
        )
    return notes


def _repeats_and_twins(table: Table, columns: Columns, cases: Sequence[Case]) -> Iterator[str]:
    repeats = len(table.rows) - len(cases)
    twins = by_unit(case for case in cases if case.has_twins)
    numbers = _row_numbers(table, columns) if repeats or twins else {}
    if repeats:
        later = sorted(number for same in numbers.values() for number in same[1:])
        which = f" ({numbered(later)})" * bool(later)
        yield f"Left out of {table.name}: {count(repeats, 'exact repeat')} of an earlier row{which}."
    if twins:
        first = [numbers[case.input][0] for case in next(iter(twins.values())) if case.input in numbers]
        such = f", such as {numbered(first)}" * bool(first)
        yield (
            f"{sum(map(len, twins.values())):,} rows of {table.name} are nearly the same as another{such}. "
            "All are used, but rows that are alike stay together in the split, and count once in a trial."
        )


def _row_numbers(table: Table, columns: Columns) -> dict[str, list[int]]:
    """Return the rows that have each input. Conversations and files are left out, to be read only once."""
    numbers: dict[str, list[int]] = {}
    places = {name: table.header.index(table.column(name) or name) for name in columns.inputs}
    for number, cells in table.rows if columns.layout.is_text else ():
        text = columns.layout.text_of({name: cells[place] for name, place in places.items()})
        numbers.setdefault(text, []).append(number)
    return numbers


def _column(table: Table, name: str) -> list[tuple[int, str]]:
    place = table.header.index(table.column(name) or name)
    return [(number, _trimmed(cells[place])) for number, cells in table.rows]


def _trimmed(cell: str) -> str:
    return cell.strip().strip(INVISIBLE).strip()


def _case(place: str, row: dict[str, str], columns: Columns, reader: CellReader | None) -> Case:
    cells = {name: row[name] for name in columns.inputs}
    inputs = reader.values(place, cells) if reader else cells
    if not any(value and cells[name].strip() for name, value in inputs.items()):
        raise InputError(
            f"{place} has nothing in {', '.join(map(repr, inputs))}. Fill it in or remove the row."
        )
    expected = _trimmed(row[columns.expected]) if columns.expected else None
    if expected == "":
        raise InputError(f"{place} has nothing in {columns.expected!r}. Fill it in or remove the row.")
    flag = row[columns.must_pass].strip().lower() if columns.must_pass else ""
    if flag not in YES + NO:
        raise InputError(
            f"{place} has {brief(flag)!r} in {columns.must_pass!r}. Write yes or no, or leave it empty."
        )
    text = encodable(columns.layout.text_of(inputs)) if reader else columns.layout.text_of(inputs)
    group = row[columns.group].strip() if columns.group else ""
    return Case(text, expected, group or None, flag in YES)


def closed_set(cases: Sequence[Case]) -> tuple[str, ...]:
    """Return the answers, if they are few and short and new rows are unlikely to bring another."""
    written = Counter(sorted(case.expected for case in cases if case.expected))
    if len(written) > 3 * MOST_CHOICES or any(len(answer) > 80 or "\n" in answer for answer in written):
        return ()
    counts, spelling = Counter[str](), dict[str, str]()
    for answer, times in written.most_common():  # "Billing." is no other label than "billing"
        counts[spelling.setdefault(labels.normal(answer), answer)] += times
    seen_once = sum(times == 1 for times in counts.values())
    return (
        tuple(sorted(counts))
        if 2 <= len(counts) <= MOST_CHOICES and seen_once <= written.total() / 20
        else ()
    )


def derive_prompt(options: DataOptions) -> str:
    columns = options.columns
    if options.repo:
        return f"A coding agent does a task in a repository. `{options.repo.check}` then has to pass."
    if options.scorer == JUDGE:
        return "Respond to the user's message."
    answer = "reply" if columns.ends_in_answer else columns.expected or "answer"
    given = columns.inputs[0] if len(columns.inputs) == 1 else f"JSON object with {', '.join(columns.inputs)}"
    form = {"json": "JSON", "number": "number"}.get(options.scorer, answer)
    if not columns.layout.is_text:
        given = ", ".join("conversation" if n in columns.conversations else n for n in columns.inputs)
    prompt = f"Read the user's {given} and give its {answer}. Reply with the {form} alone."
    if columns.ends_in_answer:
        prompt = "Reply to the user's last message."
    return f"{prompt}\nThe {answer} is one of: {', '.join(options.choices)}." if options.choices else prompt
