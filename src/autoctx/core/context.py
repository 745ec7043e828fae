"""A bundle as an agent receives it: Markdown, or the same as chat turns."""

import json
from dataclasses import dataclass

from autoctx.core.bundle import Bundle, Kind
from autoctx.core.route import JsonSchema

HEADINGS: dict[Kind, str] = {"strategy": "Strategy", "lesson": "Lessons", "rule": "Rules", "hint": "Hints"}


@dataclass(frozen=True)
class Context:
    """`str(context)` is the Markdown, and `context.messages` the same as chat turns."""

    bundle: Bundle

    @property
    def digest(self) -> str:
        return self.bundle.digest

    @property
    def strategy(self) -> dict[str, float] | None:
        return self.bundle.strategy

    @property
    def schema(self) -> JsonSchema | None:
        """What the model's reply was constrained to in the trial, if anything."""
        for choices in self.bundle.of("choices"):
            answer = {"type": "string", "enum": json.loads(choices.text)}
            return {
                "type": "object",
                "properties": {"answer": answer},
                "required": ["answer"],
                "additionalProperties": False,
            }
        return None

    @property
    def messages(self) -> list[dict[str, str]]:
        """Under a schema the examples answer in it too: a small model learns far less from another form."""
        guidance, constrained = self._guidance(), self.schema is not None
        turns = [{"role": "system", "content": "\n\n".join(guidance)}] if guidance else []
        for example in self.bundle.of("example"):
            answer = (
                json.dumps({"answer": example.answer}, ensure_ascii=False) if constrained else example.answer
            )
            turns += [{"role": "user", "content": example.text}, {"role": "assistant", "content": answer}]
        return turns

    def __str__(self) -> str:
        parts = self._guidance()
        if examples := self.bundle.of("example"):
            parts.append("## Examples\n" + "\n".join(f"- {e.text} -> {e.answer}" for e in examples))
        return "\n\n".join(parts) + "\n" if parts else ""

    def _guidance(self) -> list[str]:
        parts = [component.text for component in self.bundle.of("instructions")]
        for kind, heading in HEADINGS.items():
            if items := self.bundle.of(kind):
                parts.append(f"## {heading}\n" + "\n".join(f"- {item.text}" for item in items))
        return parts
