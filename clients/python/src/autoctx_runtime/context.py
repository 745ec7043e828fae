"""A bundle as an agent receives it: Markdown or chat turns, and the schema that its reply is held to."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from autoctx_runtime.bundle import ENTRIES, KINDS, WORKED, Bundle, Component
from autoctx_runtime.text import encodable

JsonSchema = dict[str, Any]


def object_schema(fields: dict[str, JsonSchema]) -> JsonSchema:
    """Build a schema for the vendors' strict modes: every field is required, and no other allowed."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def fits_enum(values: Iterable[object]) -> bool:
    """Return whether these can be an enum. OpenAI's strict mode rejects a text that JSON has to escape."""
    return not any("\\" in json.dumps(value, ensure_ascii=False) for value in values)


HEADINGS = {kind: rules.heading for kind, rules in KINDS.items() if rules.heading}
LAST_ANSWER = r"(?is).*\banswer\**:(.*\w.*)"
PRECEDENCE = "Where entries disagree the narrower wins: subtask, then unmarked, then project, then global."


@dataclass(frozen=True)
class Context:
    """What an agent is shown.

    `str(context)` is the Markdown, and `context.messages` the same as chat turns.
    """

    shown: Bundle
    """What is shown. Where a bundle loads by query, that is the part which was chosen."""
    source: Bundle | None = None
    """The whole bundle that it was chosen from."""
    proved_with: tuple[str, ...] = field(default=(), compare=False)
    """The models that answered in the trial that promoted it, where autoctx saw them."""

    @property
    def bundle(self) -> str:
        """The digest of the whole bundle, which `record` takes with a unit's outcome."""
        return self.digest

    @property
    def digest(self) -> str:
        return (self.source or self.shown).digest

    @property
    def stable_turns(self) -> int:
        """How many of the first `messages` other queries get too, and are worth caching."""
        if self.shown.of("index"):
            return 0
        return len(self.messages) - 2 * len(self.shown.of("precedent"))

    @property
    def prompts(self) -> dict[str, str]:
        """The texts that were named with `--rewrite`, as this bundle has them."""
        return (self.source or self.shown).prompts

    @property
    def model(self) -> str | None:
        """The model that this bundle was proven with, where that is not the agent's own."""
        return (self.source or self.shown).model

    @property
    def strategy(self) -> dict[str, float] | None:
        return self.shown.strategy

    @property
    def schema(self) -> JsonSchema | None:
        """What the model's reply was constrained to in the trial, if anything."""
        for choices in self.shown.of("choices"):
            labels = json.loads(choices.text)
            allowed = {"enum": labels} if fits_enum(labels) else {"description": f"One of {choices.text}"}
            first = {"reasoning": {"type": "string"}} if self.shown.of("reasoning") else {}
            return object_schema(first | {"answer": {"type": "string"} | allowed})
        return None

    def chosen(self, reply: str) -> str:
        """Return the answer in a reply, which a schema wraps in an object, and reasoning may precede."""
        if self._reasons_in_text and (found := re.fullmatch(LAST_ANSWER, reply)):
            return found[1].strip("* \n")
        answer = self._field(reply, "answer")
        return reply if answer is None else answer

    def reasoning_in(self, reply: str) -> str:
        """Return the reasoning in a reply, where the bundle asks for some."""
        return reply if self._reasons_in_text else self._field(reply, "reasoning") or ""

    @property
    def _reasons_in_text(self) -> bool:
        return bool(self.shown.of("reasoning")) and self.schema is None

    def _field(self, reply: str, name: str) -> str | None:
        with suppress(ValueError, RecursionError):
            found = json.loads(reply) if self.schema else None
            if isinstance(found, dict) and isinstance(found.get(name), str):
                return encodable(found[name])
        return None

    @property
    def messages(self) -> list[dict[str, str]]:
        """The context as chat turns.

        Under a schema the examples answer in it too: a small model learns far less from another form.
        """
        guidance, constrained = self._guidance(), self.schema is not None
        reasons = bool(self.shown.of("reasoning"))
        turns = [{"role": "system", "content": "\n\n".join(guidance)}] if guidance else []
        for example in self.shown.of(*WORKED):
            fields = ({"reasoning": example.working} if reasons else {}) | {"answer": example.answer}
            answer = json.dumps(fields, ensure_ascii=False) if constrained else _worked(example)
            turns += [{"role": "user", "content": example.text}, {"role": "assistant", "content": answer}]
        return turns

    def __str__(self) -> str:
        parts = self._guidance()
        if examples := self.shown.of(*WORKED):
            parts.append("## Examples\n" + "\n".join(f"- {e.text} -> {_worked(e)}" for e in examples))
        return "\n\n".join(parts) + "\n" if parts else ""

    def _guidance(self) -> list[str]:
        first = [*self.shown.of("instructions", "prompt", "output", "source"), *self.shown.of("reasoning")]
        parts = [component.text for component in first]
        for kind, heading in HEADINGS.items():
            if items := self.shown.of(kind):
                parts.append(f"## {heading}\n" + "\n".join(map(_bullet, items)))
        if len({entry.narrowness for entry in self.shown.of(*ENTRIES)}) > 1:
            parts.append(PRECEDENCE)
        return parts


def _worked(example: Component) -> str:
    """Return an example's reply. The agent's own working ends with the answer already."""
    return example.working or example.answer


def _bullet(item: Component) -> str:
    mark = "(subtask) " if item.subtask else "" if item.scope == "task" else f"({item.scope}) "
    return f"- {mark}{item.text}"
