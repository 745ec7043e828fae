"""How one bundle differs from another, in a line of words."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from autoctx.core.text import brief
from autoctx_runtime.bundle import ENTRIES, KINDS, Bundle, Component, tool_file
from autoctx_runtime.text import count


def tally(components: Sequence[Component]) -> str:
    """Count the components by kind, for instance "2 lessons, 30 examples"."""
    kinds = Counter(component.kind for component in components)
    return ", ".join(KINDS[kind].noun or count(number, kind) for kind, number in kinds.items()) or "nothing"


def describe_change(parent: Bundle, child: Bundle) -> str:
    added, retired = child.changes_from(parent)
    before, after = parent.strategy or {}, child.strategy or {}
    parts = [
        f"{key} {before.get(key, 0):g} -> {value:g}"
        for key, value in after.items()
        if before.get(key) != value
    ]
    parts += [f'revise the output to "{brief(c.text, 60)}"' for c in added if c.kind == "output"]
    parts += [_edit(parent, source) for source in added if source.kind == "source"]
    parts += [_rewrite(parent, prompt) for prompt in added if prompt.kind == "prompt"]
    if child.model != parent.model:
        parts.append(f"answer with {child.model or 'the first model'}")
    told = ("strategy", "loading", "output", "program", "source", "model")
    for verb, components in (("add", added), ("retire", retired)):
        parts += [f"{verb} the tool {tool_file(c)}" for c in components if c.kind == "program"]
        others = [c for c in components if c.kind not in told and c.name not in child.prompts]
        if len(others) == 1 and others[0].kind in (*ENTRIES, "tactic"):
            parts.append(f'{verb} {others[0].kind} "{brief(others[0].text)}"')
        elif others:
            parts.append(f"{verb} {tally(others)}")
    if child.loading != parent.loading:
        parts.append(child.loading.describe() if child.loading else "show everything to every query")
    return "; ".join(parts) or "no change"


def _rewrite(parent: Bundle, prompt: Component) -> str:
    if (old := parent.prompts.get(prompt.name)) is None:
        return f"add the prompt {prompt.name}"
    before, after = (Counter(text.splitlines()) for text in (old, prompt.text))
    return f"rewrite {prompt.name} (+{(after - before).total()} -{(before - after).total()} lines)"


def _edit(parent: Bundle, source: Component) -> str:
    old, new = ("".join(c.text for c in side).splitlines() for side in (parent.of("source"), [source]))

    def shown(lines: list[str]) -> str:
        return brief("; ".join(re.sub(r" +(#|//) ?tune:.*", "", line) for line in lines if line.strip()), 70)

    changes = SequenceMatcher(None, old, new).get_opcodes()
    hunks = [
        f"{shown(old[a:b])} -> {shown(new[c:d])}".strip() for tag, a, b, c, d in changes if tag != "equal"
    ]
    return f"edit {source.topic}: {brief(' | '.join(hunks), 240)}"
