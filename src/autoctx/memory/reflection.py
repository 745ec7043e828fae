"""Turns one cause of failure into a note: by a model where there is one, else from the records' own words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from autoctx.core.bundle import Component
from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.core.memory import Note, Record
from autoctx.core.route import Role, Route
from autoctx.core.run import now
from autoctx.core.text import brief, count, storable
from autoctx.knowledge import prompting
from autoctx.knowledge.forms import Reflection, Validation
from autoctx.knowledge.parsing import parse
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.memory.causes import Cause
from autoctx.memory.validation import objection

Form = TypeVar("Form", bound=BaseModel)
READ = 6
"""Failures that a model is shown; it gets as many other records."""


def is_due(cause: Cause, notes: Sequence[Note]) -> bool:
    """Again each time that its evidence has doubled, so that a fault which stays is not reworded daily."""
    ids = {record.id for record in cause.failures}
    known = (len(ids.intersection(note.evidence)) for note in notes if note.withdrawn != "its evidence")
    return len(ids) >= 2 * max(known, default=0)


def plain_instruction(cause: Cause) -> str:
    if cause.cue:
        return f'When the input mentions "{cause.cue}", answer {cause.failures[0].expected}'
    return f"Mind this feedback: {brief(cause.feedback, 500)}" if cause.feedback else ""


def _plain(cause: Cause, others: Sequence[Record]) -> Reflection:
    good = [record for record in others if not record.failed]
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


def _lines(records: Sequence[Record]) -> list[str]:
    """Fields are cut one by one, so that a long input cannot crowd out the feedback."""
    lines = []
    for r in records:
        fields = {"Input": r.input, "Answer": r.output, "Right answer": r.expected, "Feedback": r.feedback}
        shown = "; ".join(f"{name}: {brief(text, 400)}" for name, text in fields.items() if text)
        lines.append(f"- {'Failed' if r.failed else 'Succeeded'}. {shown}")
    return lines


@dataclass(frozen=True)
class Reflector:
    routes: Mapping[Role, Route]
    models: Models | None

    def note(self, cause: Cause, evidence: Sequence[Record]) -> Note | None:
        """None when there is nothing to say. Raises CallError."""
        failures, others = cause.failures[-READ:], evidence[len(cause.failures) :]
        good = [record for record in others if not record.failed][:READ]
        written = self._ask(
            "analyst", "reflection", Reflection, failures=_lines(failures), successes=_lines(good)
        )
        if not (written and written.instruction.strip()):
            written = _plain(cause, others)
        lesson = storable(" ".join(written.instruction.split()))
        if not lesson:
            return None
        accepted, check = self._validate(lesson, evidence, [*failures, *others[:READ]])
        entry = Component("lesson", lesson, scope=failures[0].scope, subtask=failures[0].subtask)
        told = (storable(brief(text, 400)) for text in (written.worked, written.failed, written.missing))
        worked, failed, missing = told
        ids = tuple(record.id for record in evidence)
        return Note(entry, "reflection", now(), accepted, check, worked, failed, missing, ids)

    def _validate(self, lesson: str, evidence: Sequence[Record], shown: Sequence[Record]) -> tuple[bool, str]:
        if cause := objection(lesson, evidence):
            return False, cause
        if "curator" not in self.routes:
            return True, "it passed the plain checks; no model was asked"
        found = self._ask("curator", "validator", Validation, lesson=[lesson], evidence=_lines(shown))
        if found is None:
            return False, "the validator's reply was unreadable"
        return found.supported, storable(brief(found.reason, 400)) or "the validator gave no reason"

    def _ask(self, role: Role, template: str, form: type[Form], **sections: Sequence[str]) -> Form | None:
        route, models = self.routes.get(role), self.models
        if route is None or models is None:
            return None
        request = prompting.request(route, template, form, sections)
        key = digest(template, route.base_url, route.model, route.max_output_tokens, request.messages)
        (reply,) = models.ledger.gather(lambda asked: models.ask(route, asked, key), [request])
        if reply.cut_off:
            raise CallError(CUT_OFF)
        return parse(form, reply.text)
