"""A bundle as an agent receives it: Markdown, or the same as chat turns."""

from dataclasses import dataclass

from autoctx.core.bundle import Bundle, Kind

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
    def messages(self) -> list[dict[str, str]]:
        guidance = self._guidance()
        turns = [{"role": "system", "content": "\n\n".join(guidance)}] if guidance else []
        for example in self.bundle.of("example"):
            turns.append({"role": "user", "content": example.text})
            turns.append({"role": "assistant", "content": example.answer})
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
