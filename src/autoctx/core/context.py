"""A bundle as an agent receives it: Markdown, or the same as chat turns."""

import json
from contextlib import suppress
from dataclasses import dataclass

from autoctx.core.bundle import ENTRIES, WORKED, Bundle, Component, Kind
from autoctx.core.route import JsonSchema, object_schema
from autoctx.core.text import encodable

HEADINGS: dict[Kind, str] = {
    "index": "Topics on record",
    "strategy": "Strategy",
    "lesson": "Lessons",
    "rule": "Rules",
    "hint": "Hints",
    "tool": "Tools",
    "skill": "Skills",
    "tactic": "Tactics (a move's verb, and when to choose it; where two apply, the later wins)",
    "note": "Notes from earlier attempts",
}
PRECEDENCE = "Where entries disagree the narrower wins: subtask, then unmarked, then project, then global."


@dataclass(frozen=True)
class Context:
    """`str(context)` is the Markdown, and `context.messages` the same as chat turns."""

    bundle: Bundle
    """What is shown. Where a bundle loads by query, that is the part which was chosen."""
    source: Bundle | None = None
    """The whole bundle that it was chosen from."""

    @property
    def digest(self) -> str:
        return (self.source or self.bundle).digest

    @property
    def stable_turns(self) -> int:
        """How many of the first `messages` other queries get too, and are worth caching."""
        if self.bundle.of("index"):
            return 0
        return len(self.messages) - 2 * len(self.bundle.of("precedent"))

    @property
    def strategy(self) -> dict[str, float] | None:
        return self.bundle.strategy

    @property
    def schema(self) -> JsonSchema | None:
        """What the model's reply was constrained to in the trial, if anything."""
        for choices in self.bundle.of("choices"):
            return object_schema({"answer": {"type": "string", "enum": json.loads(choices.text)}})
        return None

    def chosen(self, reply: str) -> str:
        """The answer in a reply, which under a schema is wrapped in an object."""
        with suppress(ValueError, RecursionError):
            match json.loads(reply) if self.schema else None:
                case {"answer": str(answer)}:
                    return encodable(answer)
        return reply

    @property
    def messages(self) -> list[dict[str, str]]:
        """Under a schema the examples answer in it too: a small model learns far less from another form."""
        guidance, constrained = self._guidance(), self.schema is not None
        turns = [{"role": "system", "content": "\n\n".join(guidance)}] if guidance else []
        for example in self.bundle.of(*WORKED):
            answer = (
                json.dumps({"answer": example.answer}, ensure_ascii=False) if constrained else example.answer
            )
            turns += [{"role": "user", "content": example.text}, {"role": "assistant", "content": answer}]
        return turns

    def __str__(self) -> str:
        parts = self._guidance()
        if examples := self.bundle.of(*WORKED):
            parts.append("## Examples\n" + "\n".join(f"- {e.text} -> {e.answer}" for e in examples))
        return "\n\n".join(parts) + "\n" if parts else ""

    def _guidance(self) -> list[str]:
        parts = [component.text for component in self.bundle.of("instructions", "output", "source")]
        for kind, heading in HEADINGS.items():
            if items := self.bundle.of(kind):
                parts.append(f"## {heading}\n" + "\n".join(map(_bullet, items)))
        if len({entry.narrowness for entry in self.bundle.of(*ENTRIES)}) > 1:
            parts.append(PRECEDENCE)
        return parts


def _bullet(item: Component) -> str:
    mark = "(subtask) " if item.subtask else "" if item.scope == "task" else f"({item.scope}) "
    return f"- {mark}{item.text}"
