"""Groups failures from real work by what they have in common."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autoctx.core.hashing import normalise
from autoctx.core.memory import Record
from autoctx.knowledge.analysis import VALUE
from autoctx.retrieval.words import content_words

SURE = 0.8
"""The share of inputs with a cue that must have its answer."""
CONTRASTED = 3


@dataclass(frozen=True)
class Cause:
    failures: list[Record]
    cue: str = ""
    """A word of their inputs that goes with their right answer."""
    feedback: str = ""
    """What they were told, where that says more than the right answer."""


def _complaint(record: Record) -> str:
    """Nothing, where the feedback only names the right answer."""
    rest = normalise(record.feedback).replace(normalise(record.expected or "\0"), "")
    return record.feedback if len(re.findall(r"\w+", rest)) > (3 if record.expected else 0) else ""


def causes(records: Sequence[Record]) -> list[Cause]:
    """The commonest first."""
    groups: dict[tuple[str, ...], list[Record]] = {}
    for record in (record for record in records if record.failed):
        told = normalise(VALUE.sub("#", _complaint(record)))
        answer = "" if told else normalise(record.expected or "")
        groups.setdefault((record.scope, record.subtask, told, answer), []).append(record)
    answers: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for record in (record for record in records if record.right_answer):
        for word in set(content_words(record.input)):
            answers.setdefault((record.subtask, word), set()).add(
                (record.mark, normalise(record.right_answer or ""))
            )
    found: list[Cause] = []
    for (_, _, told, answer), group in groups.items():
        if answer:
            found += _by_cue(group, answer, answers)
        else:
            commonest = Counter(map(_complaint, group)).most_common(1)[0][0]
            found.append(Cause(group, feedback=commonest if told else ""))
    return sorted(found, key=lambda cause: -len(cause.failures))


def _by_cue(
    group: list[Record], answer: str, answers: dict[tuple[str, str], set[tuple[str, str]]]
) -> Iterator[Cause]:
    """One cause per cue, so that a false record cannot ride in on a lesson that true ones have earned."""
    holders: dict[str, set[str]] = {}
    for record in group:
        for word in content_words(record.input):
            holders.setdefault(word, set()).add(record.mark)

    def sure(word: str) -> bool:
        known = answers[group[0].subtask, word]
        return sum(its == answer for _, its in known) >= SURE * len(known)

    holders = {word: marks for word, marks in holders.items() if len(marks) > 1 and sure(word)}
    while holders:
        cue = max(holders, key=lambda word: (len(holders[word]), len(word), word))
        taken = holders[cue]
        yield Cause([record for record in group if record.mark in taken], cue)
        group = [record for record in group if record.mark not in taken]
        holders = {word: left for word, marks in holders.items() if len(left := marks - taken) > 1}
    if group:
        yield Cause(group)


def disputed(records: Sequence[Record]) -> set[str]:
    """Marks of inputs for which a record's expected answer is at odds with another record."""
    given: dict[str, set[str]] = {}
    for record in records:
        given.setdefault(record.mark, set()).update(
            [normalise(record.right_answer)] if record.right_answer else []
        )
    return {record.mark for record in records if record.expected and len(given[record.mark]) > 1}


def regressions(found: Sequence[Cause], records: Sequence[Record]) -> list[Record]:
    doubtful = disputed(records)
    recurring = (record for cause in found if len(cause.failures) > 1 for record in cause.failures)
    return [record for record in recurring if record.expected and record.mark not in doubtful]


def evidence(cause: Cause, records: Sequence[Record]) -> list[Record]:
    """The failures, every other record of their inputs, and the successes that are most like them."""
    own, marks = {record.id for record in cause.failures}, {record.mark for record in cause.failures}
    others = [r for r in records if r.id not in own and r.subtask == cause.failures[0].subtask]
    words = Counter(word for record in cause.failures for word in set(content_words(record.input)))
    near = [
        (sum(words[w] for w in set(content_words(r.input))), r)
        for r in others
        if not r.failed and r.mark not in marks
    ]
    alike = [record for shared, record in sorted(near, key=lambda item: -item[0])[:CONTRASTED] if shared]
    return [*cause.failures, *(record for record in others if record.mark in marks), *alike]
