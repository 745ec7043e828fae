"""Training records as a file: JSONL or Parquet, as records or as chat messages."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.reports import files

SUFFIXES = (".jsonl", ".ndjson", ".parquet")


def check_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--output must end in .jsonl or .parquet, and {path.name} does not.")


def chat(prompt: str, example: Case) -> dict[str, object]:
    turns = {"system": prompt, "user": example.input, "assistant": example.expected}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    if path.suffix.lower() != ".parquet":
        files.write(path, "".join(map(files.json_line, rows)))
        return
    import polars

    # The keys of a context differ between rows, which a column of structs would fill in with nulls.
    flat = [{k: json.dumps(v) if k == "context" else v for k, v in row.items()} for row in rows]
    polars.DataFrame(flat, infer_schema_length=None).write_parquet(content := io.BytesIO())
    files.write(path, content.getvalue())
