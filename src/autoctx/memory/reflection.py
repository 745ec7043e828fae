"""Groups failures from real work by cause, and turns each cause into a note.

A model writes the note where there is one, and otherwise it is in the records' own words. The validator sees
only the lesson and its evidence.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel

from autoctx.core.case import TOOL_CALL, TOOL_RESULT, ModelCall
from autoctx.core.errors import CallError
from autoctx.core.examples import redact, redact_all
from autoctx.core.memory import Note, Record
from autoctx.core.model import Role, Route
from autoctx.core.run import now
from autoctx.core.text import brief, cut, storable
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.search import prompting
from autoctx.search.curation import MARKER, MOST_ADVICE_TOKENS
from autoctx.search.prompting import Reflection, Validation, parse
from autoctx.search.proposers import VALUE
from autoctx_runtime.bundle import Component
from autoctx_runtime.text import count, digest, normalise, quotes, tokens
from autoctx_runtime.view import content_words, terms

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
    """Return what the feedback says, or nothing where it only names the right answer."""
    rest = normalise(record.feedback).replace(normalise(record.expected or "\0"), "")
    return record.feedback if len(re.findall(r"\w+", rest)) > (3 if record.expected else 0) else ""


def causes(records: Sequence[Record]) -> list[Cause]:
    """Group the failures by cause, the commonest first."""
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
    """Yield one cause per cue, so that a false record cannot ride in on a lesson that true ones earned."""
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
    """Return the marks of inputs for which one record's expected answer is at odds with another's."""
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
    """Return the failures, every other record of their inputs, and the successes that are most like them."""
    own, marks = {record.id for record in cause.failures}, {record.mark for record in cause.failures}
    others = [r for r in records if r.id not in own and r.subtask == cause.failures[0].subtask]
    words = Counter(word for record in cause.failures for word in set(content_words(record.input)))
    near = [
        (sum(words[w] for w in set(content_words(r.input))), r)
        for r in others
        if r.succeeded and r.mark not in marks
    ]
    alike = [record for shared, record in sorted(near, key=lambda item: -item[0])[:CONTRASTED] if shared]
    return [*cause.failures, *(record for record in others if record.mark in marks), *alike]


ADDRESS = re.compile(r"https?://[^\s\"'<>]*[\w/]|[\w.+-]+@[\w-]+\.[\w.-]*\w")
OVERRIDE = re.compile(
    r"(?<!not )(?<!n['\u2019]t )(?<!never )\b(ignore|disregard|forget)\b"
    r"[\w ]{0,30}\b(instructions|system prompt)\b",
    re.IGNORECASE,
)


def objection(lesson: str, evidence: Sequence[Record], tools: Sequence[str] = ()) -> str | None:
    """Say why a lesson cannot stand. It may take words from the `tools`, but no address."""
    said = [text for r in evidence for text in (r.input, r.output, r.expected or "", r.feedback)]
    if tokens(lesson) > MOST_ADVICE_TOKENS or MARKER.search(lesson):
        return "it is too long for one lesson, or holds the playbook's markers"
    if OVERRIDE.search(lesson):
        return "it tells the agent to drop its instructions"
    if doubtful := disputed(evidence):
        ids = [record.id for record in evidence if record.mark == min(doubtful)]
        return f"its records disagree about the answer to one input: {', '.join(ids[:6])}"
    if not any(set(terms(lesson)).intersection(terms(text)) for text in (*said, *tools)):
        return "it shares no word with its evidence"
    if any(all(address not in text for text in said) for address in ADDRESS.findall(lesson)):
        return "it names an address that its evidence does not"
    if any(quotes(lesson, record.input) for record in evidence):
        return "it quotes one task as if it were a rule"
    return None


Form = TypeVar("Form", bound=BaseModel)
READ = 6
"""Failures that a model is shown; it gets as many other records."""
TOOL_TOKENS = 300


def is_due(cause: Cause, notes: Sequence[Note]) -> bool:
    """Return whether a cause's evidence has doubled, so that a fault which stays is not reworded daily."""
    ids = {record.id for record in cause.failures}
    known = (len(ids.intersection(note.evidence)) for note in notes if note.withdrawn != "its evidence")
    return len(ids) >= 2 * max(known, default=0)


def plain_instruction(cause: Cause) -> str:
    if cause.cue:
        return f'When the input mentions "{cause.cue}", answer {cause.failures[0].expected}'
    return f"Mind this feedback: {brief(cause.feedback, 500)}" if cause.feedback else ""


def _plain(cause: Cause, others: Sequence[Record]) -> Reflection:
    good = [record for record in others if record.succeeded]
    output, times = Counter(brief(record.output) for record in cause.failures).most_common(1)[0]
    return Reflection(
        worked=f"{count(len(good), 'similar task')} succeeded, such as {brief(good[0].input)!r}."
        if good
        else "No similar task on record succeeded.",
        failed=f"{count(len(cause.failures), 'task')} failed, {times} with the answer {output!r}.",
        missing=f"That {cause.cue!r} goes with the answer {brief(cause.failures[0].expected or '')!r}."
        if cause.cue
        else f"What the feedback says: {brief(cause.feedback, 200)}",
        instruction=plain_instruction(cause),
    )


def _tools(calls: Sequence[ModelCall]) -> str:
    used = (turn for call in calls for turn in call.turns if turn.role in (TOOL_CALL, TOOL_RESULT))
    return cut("; ".join(brief(turn.describe(), 200) for turn in used), TOOL_TOKENS)


def _lines(records: Sequence[Record], calls: Mapping[str, Sequence[ModelCall]]) -> list[str]:
    """Describe records field by field, so that a long input cannot crowd out the feedback."""
    lines = []
    for r in records:
        fields = {"Input": r.input, "Answer": r.output, "Right answer": r.expected, "Feedback": r.feedback}
        shown = "; ".join(f"{name}: {brief(text, 400)}" for name, text in fields.items() if text)
        tools = f"; Tools: {used}" if (used := _tools(calls.get(r.id, ()))) else ""
        lines.append(f"- {'Failed' if r.failed else 'Succeeded'}. {shown}{tools}")
    return lines


@dataclass(frozen=True)
class Reflector:
    routes: Mapping[Role, Route]
    models: Models
    calls: Mapping[str, Sequence[ModelCall]] = field(default_factory=dict)
    """Of the failures that came from traces, by their ids."""
    public: Collection[str] = ()
    """The keys of the identifiers that are labels, which a lesson has to name."""

    def note(self, cause: Cause, evidence: Sequence[Record]) -> Note | None:
        """Draw a lesson from a cause, or return None when there is nothing to say. Raises CallError."""
        failures, others = cause.failures[-READ:], evidence[len(cause.failures) :]
        good = [record for record in others if record.succeeded][:READ]
        written = self._ask(
            "analyst",
            "reflection",
            Reflection,
            failures=_lines(failures, self.calls),
            successes=_lines(good, {}),
        )
        if not (written and written.instruction.strip()):
            written = _plain(cause, others)
        read = [text for r in evidence for text in (r.input, r.output, r.expected or "", r.feedback)]
        read += map(_tools, self.calls.values())
        lesson = storable(redact(" ".join(written.instruction.split()), read, self.public))
        if not lesson:
            return None
        accepted, check = self._validate(lesson, evidence, [*failures, *others[:READ]])
        entry = Component("lesson", lesson, scope=failures[0].scope, subtask=failures[0].subtask)
        *told, check = redact_all([written.worked, written.failed, written.missing, check], read)
        worked, failed, missing = (storable(brief(text, 400)) for text in told)
        ids = tuple(record.id for record in evidence)
        return Note(entry, "reflection", now(), accepted, check, worked, failed, missing, ids)

    def _validate(self, lesson: str, evidence: Sequence[Record], shown: Sequence[Record]) -> tuple[bool, str]:
        if cause := objection(lesson, evidence, [*map(_tools, self.calls.values())]):
            return False, cause
        if "curator" not in self.routes:
            return True, "it passed the plain checks; no model was asked"
        found = self._ask(
            "curator", "validator", Validation, lesson=[lesson], evidence=_lines(shown, self.calls)
        )
        if found is None:
            return False, "the validator's reply was unreadable"
        return found.supported, storable(brief(found.reason, 400)) or "the validator gave no reason"

    def _ask(self, role: Role, template: str, form: type[Form], **sections: Sequence[str]) -> Form | None:
        route, models = self.routes.get(role), self.models
        if route is None:
            return None
        request = prompting.request(route, template, form, sections)
        key = digest(template, route.base_url, route.model, route.sampling, request.messages)
        (reply,) = models.ledger.gather(lambda asked: models.ask(route, asked, key), [request])
        if reply.cut_off:
            raise CallError(CUT_OFF)
        return parse(form, reply.text)
