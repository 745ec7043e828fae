"""Turns records into the rows of a data file, without identifiers, and with only the sure answers."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from autoctx.core import conversations
from autoctx.core.case import Case
from autoctx.core.examples import labels, redact_all
from autoctx.core.memory import Record
from autoctx.memory.traces.messages import NOT_KEPT
from autoctx_runtime.text import mark_of, normalise

UNRATED = "unrated"
FAILED = "failed, and the right answer is not known"
WEAK = "not good enough to be an expected answer"
DISPUTED = "at odds with another record about the answer"
WITH_FILE = "had an image or a file, which a record does not hold"
REPEAT = "same input as a row that was written"


@dataclass(frozen=True)
class Redacted:
    record: Record
    input: str | list[dict[str, Any]]
    output: str
    expected: str

    @property
    def text(self) -> str:
        """The input as a run would hold it."""
        return self.input if isinstance(self.input, str) else json.dumps(self.input, ensure_ascii=False)

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input

    @property
    def forms(self) -> set[str]:
        """The inputs that a data file may have for it. Beside conversations, a text is one too."""
        return {self.text, json.dumps(self.messages, ensure_ascii=False)}


def redacted(record: Record, public: Collection[str] = ()) -> Redacted:
    """Replace a record's identifiers. Those that are `public` stay in its answers."""
    messages = conversations.read(record.input) or []
    plain = messages and all(
        m.keys() == {"role", "content"} and isinstance(m["content"], str) for m in messages
    )
    asked = [message["content"] for message in messages] if plain else [record.input]
    *texts, output, expected = redact_all(given := [*asked, record.output, record.expected or ""])
    if public:
        *_, output, expected = redact_all(given, public=public)
    if plain:
        said = [message | {"content": text} for message, text in zip(messages, texts, strict=True)]
        return Redacted(record, said, output, expected)
    return Redacted(record, (messages and conversations.read(texts[0])) or texts[0], output, expected)


def marks_of(record: Record) -> set[str]:
    """Return a record's own mark, and those of the rows that `cases` may write for it."""
    return {record.mark, *map(mark_of, redacted(record).forms)}


def is_among(record: Record, marks: Collection[str]) -> bool:
    return bool(marks) and any(mark in marks for mark in marks_of(record))


def is_forgotten(record: Record, forgotten: Collection[str]) -> bool:
    """Return whether this very record was erased. Its identifiers count, as they tell customers apart."""
    if not forgotten:
        return False
    own = Redacted(record, conversations.read(record.input) or record.input, "", "")
    return any(name in forgotten for name in (record.id, record.mark, *map(mark_of, own.forms)))


def labels_of(records: Sequence[Record]) -> set[str]:
    """Return the keys of the identifiers that are these records' labels, and so stay in their answers."""
    return labels([*{r.mark: Case(r.input, r.right_answer) for r in records if r.right_answer}.values()])


def rows_of(
    records: Sequence[Record], min_score: float, *, answers: bool
) -> tuple[list[dict[str, object]], Counter[str]]:
    """Return a row for each input, and how many records were left out for each reason."""
    groups: dict[str, list[Redacted]] = {}
    left_out, public = Counter[str](), labels_of(records)
    for record in records:
        if NOT_KEPT in record.input:
            left_out[WITH_FILE] += 1
        else:
            shown = redacted(record, public)
            groups.setdefault(mark_of(shown.text), []).append(shown)
    chosen: list[tuple[Redacted, str]] = []
    for group in groups.values():
        source, answer = _answer(group, min_score) if answers else (group[-1], "")
        if source:
            chosen.append((source, answer))
            left_out[REPEAT] += len(group) - 1
        else:
            left_out.update(answer or _why_not(one.record) for one in group)
    talks = any(not isinstance(source.input, str) for source, _ in chosen)  # a column is all of one kind
    rows: list[dict[str, object]] = [
        {"input": source.messages if talks else source.input, **({"expected": answer} if answers else {})}
        for source, answer in chosen
    ]
    return rows, +left_out


def _answer(group: Sequence[Redacted], min_score: float) -> tuple[Redacted | None, str]:
    """Return the record that gives an input's answer, with the answer. Or None, with any reason for all.

    An answer that has failed once is never taken, whatever the other records say of it.
    """
    failed = {normalise(one.output) for one in group if one.record.failed}
    if stated := [one for one in group if one.expected.strip()]:
        given = {normalise(one.expected) for one in stated}
        return (
            (stated[-1], stated[-1].expected) if len(given) == 1 and not given & failed else (None, DISPUTED)
        )
    good = [one for one in group if (one.record.score or 0) >= min_score and one.output.strip()]
    if not (sure := [one for one in good if normalise(one.output) not in failed]):
        return None, DISPUTED if good else ""
    times = Counter(normalise(one.output) for one in sure)
    best = max(reversed(sure), key=lambda one: (one.record.score or 0, times[normalise(one.output)]))
    return best, best.output


def _why_not(record: Record) -> str:
    return UNRATED if record.score is None else FAILED if record.failed else WEAK
