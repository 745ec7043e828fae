"""A scenario's marked block in an AGENTS.md. Every other byte of that file stays as it is."""

import re
import shlex
from pathlib import Path
from urllib.parse import quote, unquote

from autoctx.core import limits
from autoctx.core.errors import InputError
from autoctx.core.reading import read_bytes
from autoctx.packages.package import Package
from autoctx.reports import files

MARKER = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(<!-- AUTOCTX_(START|END) (\S+) -->)[ \t]*\r?$")
NOTICE = "<!-- Written by `autoctx export`, which replaces this block."
BY_QUERY = "Before you start, read what suits the task at hand: "


def block(package: Package) -> str:
    """No lesson can end the block, or open a comment that hides the rest of the file."""
    name, body = quote(package.scenario_name, safe=""), package.context.replace("<!--", "&lt;!--")
    standing = "A trial confirmed it" if package.evidence.confirmed else "No trial has confirmed it"
    lines = [f"<!-- AUTOCTX_START {name} -->", f"{NOTICE} {standing}. -->", "", body.strip(), ""]
    if package.loads_by_query:
        which = "" if package.evidence.confirmed else " --draft"
        lines += [f"{BY_QUERY}`autoctx context {shlex.quote(package.scenario_name)}{which} --query TASK`", ""]
    return "\n".join([*lines, f"<!-- AUTOCTX_END {name} -->"])


def spans(content: bytes, file: str) -> dict[str, tuple[int, int]]:
    """Where each scenario's block lies, with its markers."""
    found: dict[str, tuple[int, int]] = {}
    markers = MARKER.finditer(content)
    for start in markers:
        end, name = next(markers, None), unquote(start[3])
        if start[2] != b"START" or end is None or end.group(2, 3) != (b"END", start[3]) or name in found:
            line = content.count(b"\n", 0, start.start()) + 1
            raise InputError(
                f"{file}, line {line}: the block of {name} needs one AUTOCTX_START and one AUTOCTX_END "
                "after it. Mend or remove its markers; nothing was changed."
            )
        found[name] = start.start(1), end.end(1)
    return found


def bodies(text: str, file: str) -> dict[str, str]:
    content = text.encode()

    def body(start: int, end: int) -> str:
        lines = content[start:end].decode().split("\n")[1:-1]
        own = (line for line in lines if not line.startswith((NOTICE, BY_QUERY)))
        return "\n".join(own).replace("&lt;!--", "<!--")

    return {name: body(*span) for name, span in spans(content, file).items()}


def write(path: Path, package: Package) -> None:
    target = path.resolve()  # CLAUDE.md is often a link to AGENTS.md
    before = read_bytes(target, limits.PACKAGE) if target.exists() else b""
    if b"\0" in before:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8; nothing was changed.")
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    new = newline.join(block(package).encode().splitlines())
    if span := spans(before, path.name).get(package.scenario_name):
        after = before[: span[0]] + new + before[span[1] :]
    else:
        gap = newline * (0 if not before else 1 if before.endswith(b"\n") else 2)
        after = before + gap + new + newline
    mode = target.stat().st_mode if before else None
    files.write(target, after)
    if mode:
        target.chmod(mode)
