"""Pages that link to each other. They hold no time of writing, so an unchanged one makes no diff."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from autoctx.knowledge.playbook import inline
from autoctx.reports import files

WRITTEN = "<!-- Written by autoctx, which will overwrite it. Edit playbook.md, or use `autoctx memory`. -->"


def link(text: str, target: Path, page: Path) -> str:
    label = re.sub(r"([\[\]\\])", r"\\\1", inline(text))
    return f"[{label}]({quote(os.path.relpath(target, page.parent), errors='surrogateescape')})"


def fenced(text: str, language: str = "text") -> list[str]:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return [f"{fence}{language}", text, fence]


def section(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return ["", f"## {title}", "", *lines] if lines else []


def write_page(page: Path, title: str, lines: Iterable[str]) -> None:
    files.write(page, "\n".join([WRITTEN, f"# {inline(title)}", *lines]) + "\n")


def remove_others(folder: Path, kept: Iterable[Path]) -> None:
    """A file that a person put there stays."""
    for path in set(folder.glob("*.md")) - set(kept):
        if path.read_bytes().startswith(WRITTEN.encode()):
            path.unlink()
