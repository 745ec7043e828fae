"""Reads input within the most that autoctx takes from a file, a model or a user's program.

docs/files.md lists the limits. Each is well above real use. It turns the wrong file or a runaway program into
a quick refusal.
"""

import ast
import json
import os
import re
import threading
from pathlib import Path
from typing import Any, BinaryIO

from autoctx_runtime.errors import InputError

MIB = 1 << 20

DATA_FILE = 256 * MIB
"""A table, on disk and as text. Also playbook.md and a served bundle, which hold its rows."""
WORKBOOK = 128 * MIB
"""Once unpacked. Its XML takes far longer to read than the same rows as CSV."""
ROWS = 2_000_000
CELLS = 20_000_000
"""Empty ones count, since a small sparse file can stand for a huge table."""
CELL = 4_000_000
"""In characters. A record can hold an agent's longest output."""
ATTACHMENT = 32 * MIB
"""An image or a PDF. No vendor takes much more in one request."""

TEXT_FILE = 4 * MIB
"""A prompt, a rubric, a source file, `.env`."""
YAML = 500_000
"""In characters. The parser is slow, and these files hold settings."""
YAML_VALUES = 50_000
"""Aliases can make a short file stand for billions."""
NESTING = 100
"""Of JSON and YAML. Far from Python's own limit, so that whatever walks a value may recurse."""
PACKAGE = 64 * MIB
"""Also a request to either server, which can carry one."""
ARTIFACT = MIB

RESPONSE = 8 * MIB
"""An endpoint's whole answer, which holds the reply escaped, and the model's reasoning."""
OUTPUT = MIB
"""A model's reply, or what an agent or a scorer answers."""
LOG = 256 * MIB
"""All that a coding agent or a job prints."""
PATCH = 4 * MIB
TOOL_RESULT = 100_000
SOURCE = 100_000
"""In characters, as is a tool's result: both go into prompts."""


def size(limit: int) -> str:
    return f"{limit // MIB} MiB"


TOO_DEEP = f"it is nested more than {NESTING} levels deep"


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > limit:
                raise _too_large(path.name, limit)
            return file.read() if size else _at_most(file, path.name, limit)  # a pipe has no size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _at_most(stream: BinaryIO, name: str, limit: int) -> bytes:
    if len(content := stream.read(limit + 1)) > limit:
        raise _too_large(name, limit)
    return content


def _too_large(name: str, limit: int) -> InputError:
    return InputError(
        f"{name} is over {size(limit)}, the limit for one of its kind. "
        "Check that it is the right file, or shorten it."
    )


def read_input(stream: BinaryIO, name: str) -> str:
    return decoded(_at_most(stream, name, TEXT_FILE), name)


def read_text(path: Path, limit: int = TEXT_FILE) -> str:
    return decoded(read_bytes(path, limit), path.name)


def decoded(content: bytes, name: str) -> str:
    """Decode UTF-8, with every line ending in a line feed, whichever system saved it."""
    try:
        return unix_lines(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        excel = " (in Excel: CSV UTF-8, or .xlsx)" * name.lower().endswith((".csv", ".tsv"))
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8{excel}.") from error


def refuse_fence(text: str, name: str) -> None:
    """Refuse data or settings that were copied from a chat together with the fence around them."""
    if re.match(r"\s*```[\w-]*[ \t]*\n", text):
        raise InputError(f"{name} starts with a Markdown code fence. Remove the lines with ``` around it.")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(text: str | bytes) -> Any:
    """Parse JSON of limited depth, or raise ValueError."""
    try:
        return shallow(json.loads(text))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def shallow(value: Any) -> Any:
    """Return the value, or raise ValueError if it is nested too deeply."""
    level = [value]
    for _ in range(NESTING + 1):
        if not (nested := [item for item in level if isinstance(item, dict | list)]):
            return value
        level = [item for outer in nested for item in (outer.values() if isinstance(outer, dict) else outer)]
    raise ValueError(TOO_DEEP)


_parsing = threading.Lock()
"""Python 3.11 raises SystemError when two threads build a syntax tree at once."""


def read_python(source: str | bytes) -> ast.Module:
    with _parsing:
        return ast.parse(source)


def read_literal(text: str) -> object:
    with _parsing:
        return ast.literal_eval(text)


def texts_in(given: object) -> list[str]:
    """Return every text in a JSON value."""
    if isinstance(given, dict | list):
        return [
            text for one in (given.values() if isinstance(given, dict) else given) for text in texts_in(one)
        ]
    return [given] if isinstance(given, str) else []
