"""Takes forgotten rows out of autoctx's own files and its exports, and names the user's that hold them."""

import html
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autoctx.api import backups, packages
from autoctx.api.bundles import bundle_of
from autoctx.core import limits
from autoctx.core.codec import decode, encode
from autoctx.core.student import folder_of
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import JOBS
from autoctx.orchestration.server import HISTORY, home
from autoctx.packages import skill
from autoctx.packages.package import parse
from autoctx.reports import files
from autoctx.store import erasures, nights, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.erasures import Remnants
from autoctx_runtime.errors import InputError

REWRITTEN = ("edits", "entries", "records", "topics", "tools", "playbook.md", "regressions.jsonl")
REWRITTEN_BUNDLES = ("bundles", "candidates", "promotions")
NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
ARCHIVES = (".tar.gz", ".tgz", ".zip")
ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt]")


def _text_of(path: Path) -> str:
    """Read a file with JSON's and HTML's escapes undone, as far as a search needs."""
    with suppress(OSError):
        if (
            path.is_file()
            and path.stat().st_size <= limits.PACKAGE
            and b"\0" not in (content := path.read_bytes())
        ):
            text = ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), content.decode(errors="replace"))
            return f" {html.unescape(text)}"
    return ""


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def remove_own(
    workspace: Workspace,
    db: Database,
    traces: Remnants,
    trainings: Collection[str],
    students: Collection[str],
) -> None:
    """Remove autoctx's own files. `active.json` stays until it is replaced, since production reads it."""
    for folder in (workspace.knowledge / name for name in scenarios.remembered(db)):
        for name in (*REWRITTEN, *(f"context_bundles/{kind}" for kind in REWRITTEN_BUNDLES)):
            _remove(folder / name)
    for name in (*(run.run_id for run in runs.every(db)), *(night.id for night in nights.every(db))):
        for path in _files_in(workspace.runs / name):
            if traces.found_in(_text_of(path)):
                path.unlink()
    for folder in (
        *(workspace.runs / name for name in trainings),
        *(folder_of(workspace.root, m) for m in students),
    ):
        _remove(folder)
    for order in (workspace.runs / JOBS).glob("*/order.json"):  # left by a job that was cut short
        if trainings or traces.found_in(_text_of(order)):
            _remove(order.parent)
    for log in home(workspace).glob("*.log"):
        if traces.found_in(_text_of(log)):
            log.write_bytes(b"")
    if (history := home(workspace) / HISTORY).is_file():
        erasures.scrub_prefect(history, traces)


def _files_in(folder: Path, but: Collection[Path] = ()) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        inner = (name for name in folders if Path(parent, name) not in but and name not in NOT_SEARCHED)
        folders[:] = sorted(name for name in inner if name not in (".git", ".venv"))
        yield from (Path(parent, name) for name in sorted(names))


@dataclass(frozen=True)
class Outside:
    """The files outside autoctx's own folders that hold the rows, by their paths in the workspace."""

    exports: list[str]
    others: list[str]


def _pending(workspace: Workspace) -> Path:
    return workspace.runs / ".forgetting.json"


def clean_copies(ws: Workspace, traces: Remnants, copies: Remnants) -> Outside:
    """Take the traces out of exported blocks, and note which other files have them.

    The note is kept until `renew_copies`, since once the rows are erased nothing can find their copies.
    """
    found = decode(Outside, _pending(ws).read_text("utf-8")) if _pending(ws).exists() else Outside([], [])
    for path in _files_in(ws.root, (ws.runs, ws.knowledge)):
        if "<!-- AUTOCTX_START" in (text := _text_of(path)) and traces.found_in(text):
            with suppress(InputError, ValueError):  # then it is named like any other file
                _clean_blocks(path, traces)
            text = _text_of(path)
        if path.suffix == ".json" and '"scenario_name"' in text and traces.found_in(text):
            found.exports.append(ws.show(path))
        if copies.found_in(text) or (path.name.endswith(ARCHIVES) and backups.is_backup(path)):
            found.others.append(ws.show(path))
    files.write(_pending(ws), encode(found))
    return found


def _clean_blocks(path: Path, traces: Remnants) -> None:
    content = path.read_bytes()
    for start, end in reversed(skill.spans(content, path.name).values()):
        first, *body, last = content[start:end].splitlines(keepends=True)
        left = [line for line in body if line.startswith(b"<!--") or not traces.found_in(f" {line.decode()}")]
        content = b"".join([content[:start], first, *left, last, content[end:]])
        path.write_bytes(content)


def renew_copies(ws: Workspace, db: Database, found: Outside) -> list[str]:
    """Write the snapshot and the exports again, and return the files that still hold the rows."""
    if (ws.root / "snapshot" / "attempts.parquet").is_file():
        backups.snapshot(workspace=ws.root)
    held = {name: _version(ws.path(name)) for name in found.others}
    for name in dict.fromkeys(found.exports):
        with suppress(InputError, OSError, ValueError, KeyError, TypeError):  # named like any other file
            _renew_export(ws, db, ws.path(name))
    _pending(ws).unlink()
    return [name for name, content in held.items() if content and content == _version(ws.path(name))]


def _version(path: Path) -> tuple[int, int] | None:
    """Return what changes when a file is written again, or None if it is gone."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def _renew_export(workspace: Workspace, db: Database, path: Path) -> None:
    earlier = parse(path.read_text("utf-8-sig"), str(path))
    name = earlier.scenario_name
    bundle = bundle_of(workspace, db, name, "served" if earlier.evidence.confirmed else "draft")
    package = packages.package_of(workspace, db, name, bundle)
    if path.name == skill.PACKAGE and (path.parent / skill.PAGE).exists():
        skill.write_skill(path.parent, package, workspace.root)
    else:
        files.write(path, package.to_json())
