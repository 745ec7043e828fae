"""Reads Markdown as components: a context that autoctx wrote, or anyone's playbook."""

import re

from markdown_it import MarkdownIt

from autoctx.core.bundle import Component, Kind
from autoctx.core.context import HEADINGS, PRECEDENCE

SECTIONS: dict[str, Kind] = {title: kind for kind, title in HEADINGS.items()} | {"Examples": "example"}
BULLET = re.compile(r"\A\s*(?:[-*+]|\d+[.)])\s+")


def read_context(text: str) -> list[Component]:
    """The reverse of `str(context)`, which has no topics, routing or code to give back."""
    titles = "|".join(map(re.escape, SECTIONS))
    opening, *rest = re.split(rf"(?m)^## ({titles})[ \t]*$", text.strip().removesuffix(PRECEDENCE))
    found = [Component("instructions", opening.strip())] if opening.strip() else []
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        bullet = "*" if body.lstrip().startswith("* ") else "-"  # as a formatter may have left it
        items = (item.strip() for item in body.split(f"\n{bullet} "))
        found += [_item(SECTIONS[title], item) for item in items if item and SECTIONS[title] != "index"]
    return found


def _item(kind: Kind, text: str) -> Component:
    if kind == "example" and " -> " in text:
        question, _, answer = text.rpartition(" -> ")
        return Component(kind, question, answer)
    return Component("lesson" if kind == "example" else kind, text)


def read_entries(text: str, kind: Kind) -> list[Component]:
    """One for each item of a list, paragraph or table. Code stays with the entry before it."""
    lines, found = text.split("\n"), list[str]()
    for token in MarkdownIt().parse(text):
        item = token.type == "list_item_open" and token.level == 1
        block = token.level == 0 and not token.type.endswith("_list_open")
        if token.map is None or not (item or block) or token.type in ("heading_open", "hr"):
            continue
        source = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "", "\n".join(lines[slice(*token.map)])).strip()
        if token.type in ("fence", "code_block") and found:
            found[-1] += f"\n{source}"
        elif entry := BULLET.sub("", source):
            found.append(entry)
    return [Component(kind, entry) for entry in found]
