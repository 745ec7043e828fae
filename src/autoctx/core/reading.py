"""Reads a user's file, and JSON from outside, within the limits."""

import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from autoctx.core import limits
from autoctx.core.errors import InputError

TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep"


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
        f"{name} is over {limits.size(limit)}, the limit for one of its kind. "
        "Check that it is the right file, or shorten it."
    )


def read_input(stream: BinaryIO, name: str) -> str:
    return decoded(_at_most(stream, name, limits.TEXT_FILE), name)


def read_text(path: Path, limit: int = limits.TEXT_FILE) -> str:
    return decoded(read_bytes(path, limit), path.name)


def decoded(content: bytes, name: str) -> str:
    """Every line ends in a line feed, whichever system saved it."""
    try:
        return unix_lines(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        excel = " (in Excel: CSV UTF-8, or .xlsx)" * name.lower().endswith((".csv", ".tsv"))
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8{excel}.") from error


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(text: str | bytes) -> Any:
    """Raises ValueError."""
    try:
        return shallow(json.loads(text))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def shallow(value: Any) -> Any:
    """The same value. Raises ValueError."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        if not (nested := [item for item in level if isinstance(item, dict | list)]):
            return value
        level = [item for outer in nested for item in (outer.values() if isinstance(outer, dict) else outer)]
    raise ValueError(TOO_DEEP)
