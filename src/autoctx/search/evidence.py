"""What a role is shown of the agent's attempts, and how that is fitted into its room.

Nothing is cut while all of it fits. Past that only the longest texts are, each to the same length and with a
mark. A trace loses its routine lines first, so that the step which went wrong survives wherever it stands.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence

from autoctx.core.case import Attempt, Case
from autoctx.core.text import cut
from autoctx_runtime.secrets import scrub
from autoctx_runtime.text import excerpt, key_words, stem, tokens, without_paths, words_of

Record = Mapping[str, str]
"""One case, as its fields' names and texts."""
Item = str | Record
LEAST_TEXT = 40
TRACE, FEEDBACK = "Trace", "Feedback"
LINE = re.compile(r"[^\n]{1,300}\n*|\n+")
NUMBER_OR_ID = re.compile(r"(?i)[\da-f-]{8,}|\d+")
ALARM = re.compile(
    r"(?i)error|exception|traceback|fail|denied|invalid|not found|timed? ?out|unexpected|warning"
)


def records_of(attempts: Sequence[Attempt]) -> list[Record]:
    """Describe attempts field by field, so that a long trace cannot crowd out the feedback."""

    def record(attempt: Attempt) -> Record:
        case, outcome = attempt.case, attempt.outcome
        told = outcome.passed or (case.expected or "") in outcome.feedback
        fields = {
            "Input": without_paths(case.input),
            TRACE: outcome.trace,
            "Answer": outcome.output or "(none)",
            "Score": f"{outcome.score:.2f}" if outcome.score and not outcome.passed else "",
            FEEDBACK: outcome.feedback,
            "Expected": "" if told else case.expected or "",
        }
        return {name: text for name, text in fields.items() if text}

    return list(map(record, attempts))


def solved(case: Case) -> Record:
    return {"Input": without_paths(case.input), "Expected": case.expected or ""}


def contrasting(attempts: Sequence[Attempt], failed: Sequence[Attempt], most: int) -> list[Attempt]:
    """Return the passing attempts that are most like the failures. Failing that, the better ones."""
    worst = max((attempt.outcome.score or 0 for attempt in failed), default=0)
    good = [a for a in attempts if a.outcome.passed] or [
        a for a in attempts if (a.outcome.score or 0) > worst
    ]
    words = {attempt.case: set(words_of(attempt.case.input[:4000])) for attempt in (*good, *failed)}
    chosen: list[Attempt] = []
    for failure in failed[: min(most, len(good))]:
        own = words[failure.case]
        nearest = max(good, key=lambda a: len(own & words[a.case]) / (len(own | words[a.case]) or 1))
        chosen.append(good.pop(good.index(nearest)))
    return chosen


def _fields(item: Item) -> Record:
    return {"": item} if isinstance(item, str) else item


def _written(item: Item, limit: int | None = None) -> str:
    fields = _fields(item)
    texts = {
        name: text if limit is None else _shortened(fields, name, limit) for name, text in fields.items()
    }
    return texts[""] if "" in texts else "- " + "\n  ".join(f"{name}: {text}" for name, text in texts.items())


def size_of(items: Sequence[Item]) -> int:
    return sum(tokens(_written(item)) + 1 for item in items)


def fit(items: Sequence[Item], room: int) -> str:
    """Write the items within `room` tokens. The last are left out where even short ones would not fit."""
    if tokens(whole := "\n".join(map(_written, items))) <= room:
        return scrub(whole)
    room -= 10  # for the note below
    sizes = [[(tokens(text), tokens(name) + 2) for name, text in _fields(item).items()] for item in items]

    def total(number: int, limit: int) -> int:
        return sum(min(size, limit) + label for item in sizes[:number] for size, label in item)

    number = max(1, bisect_right(range(len(items) + 1), room, key=lambda n: total(n, LEAST_TEXT)) - 1)
    limit = bisect_right(range(max(room, 1)), room, key=lambda most: total(number, most)) - 1
    lines = [_written(item, limit) for item in items[:number]]
    return "\n".join(lines + ([f"[{len(items) - number} more cut]"] if number < len(items) else []))


def _shortened(fields: Record, name: str, limit: int) -> str:
    text = scrub(fields[name])
    if name != TRACE or tokens(text) <= limit or limit < 4 * LEAST_TEXT:
        return cut(text, limit)
    about = key_words(fields.get(FEEDBACK, ""))
    shapes = Counter(map(_shape, LINE.findall(text)))

    def worth(line: str) -> float:
        named = bool(about) and not about.isdisjoint(map(stem, words_of(line)))
        return 2 * bool(ALARM.search(line)) + named + 2 * (shapes[_shape(line)] <= 2)

    return excerpt(text, limit, worth, LINE)


def _shape(line: str) -> str:
    """Return what the lines of one routine step have in common."""
    return NUMBER_OR_ID.sub("0", line.strip())[:40]
