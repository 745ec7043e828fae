"""The experiments of `evolve` or `train` as git commits.

They go under refs/autoctx/, so no branch, index or file moves.
"""

import json
import re
import shlex
import subprocess
from datetime import datetime
from pathlib import Path

from autoctx.core import recipe
from autoctx.core.errors import AutoctxError
from autoctx.core.run import RunConfig
from autoctx.core.workspace import Workspace
from autoctx.reports.events import EventLog
from autoctx.store import bundles, generations, runs
from autoctx.store.database import Database


def _git(place: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=place, input=stdin, capture_output=True)


def write_history(log: EventLog) -> None:
    """The database has every experiment, so a failure here is only a warning."""
    config = runs.config(log.db, log.run_id)
    if not (config.gauge and config.gauge.metric):
        return
    if config.definition.plugin == recipe.PLUGIN and not generations.of_run(log.db, log.run_id, last=1):
        return
    try:
        shown = _write(log.workspace, log.db, log.run_id, config)
    except (AutoctxError, OSError) as error:
        log.warn(f"The git history was not written: {error}. `autoctx rebuild` tries again.")
    else:
        if runs.last_event(log.db, log.run_id, "history_written") != {"log": shown}:
            log.emit("history_written", "Each experiment is a commit under refs/autoctx/.", log=shown)


def _write(workspace: Workspace, db: Database, run_id: str, config: RunConfig) -> str:
    """Returns the command that shows it. Written again, it gives the same commits."""
    options, place, git = json.loads(config.definition.options), workspace.root, ["git"]
    base, path = options["commit"], options["file"]
    if base and not _git(place, "cat-file", "-e", base).returncode:
        path = _git(place, "rev-parse", "--show-prefix").stdout.decode().removesuffix("\n") + path
    else:
        base, place = "", workspace.runs / run_id / "history.git"
        place.mkdir(parents=True, exist_ok=True)
        _git(place, "init", "-q", "--bare")
        git += ["-C", workspace.show(place)]
    refs = "refs/autoctx/" + re.sub(r"[^\w-]", "_", run_id)
    stream = _stream(db, run_id, refs, base, path, 0o111 & _mode(workspace.root / options["file"]))
    if (done := _git(place, "fast-import", "--quiet", "--force", stdin=stream)).returncode:
        raise AutoctxError(done.stderr.decode(errors="replace")[:300].strip())
    return shlex.join([*git, "log", "-p", f"{base[:12]}..{refs}/best" if base else f"{refs}/best"])


def _mode(path: Path) -> int:
    return path.stat().st_mode if path.exists() else 0


def _stream(db: Database, run_id: str, refs: str, base: str, path: str, executable: int) -> bytes:
    state, rows = runs.state(db, run_id), [row for row in generations.of_run(db, run_id) if row.child]
    when = int(datetime.fromisoformat(runs.get(db, run_id).created_at).timestamp())
    quoted = '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"'
    marks: dict[str, str] = {}
    parts: list[str] = []

    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    def commit(ref: str, bundle: str, parent: str, message: str) -> None:
        source = "".join(component.text for component in bundles.load(db, bundle).of("source"))
        marks[bundle] = mark = f":{len(parts) + 1}"
        head = f"reset {refs}/{ref}\ncommit {refs}/{ref}\nmark {mark}\ncommitter autoctx <> {when} +0000\n"
        change = f"M {'755' if executable else '644'} inline {quoted}\n{data(source)}"
        parts.append(head + data(message.replace("\0", "")) + (f"from {parent}\n" if parent else "") + change)

    commit("start", rows[0].parent if rows else state.draft, base, "The program as the run found it")
    start = marks[rows[0].parent if rows else state.draft]
    for row in rows:
        if row.parent not in marks:
            commit(f"earlier/{row.parent[:12]}", row.parent, start, "A draft of an earlier run")
        kept = "kept" if row.gate_decision == "advance" else "discarded"
        message = f"{row.figures} ({kept})\n\n{row.change}\n\nProposed by the {row.proposer}: {row.reason}"
        commit(f"{kept}/{row.generation_index}", row.child or "", marks[row.parent], message)
    if state.draft not in marks:
        commit(f"earlier/{state.draft[:12]}", state.draft, start, "A draft of an earlier run")
    return "".join([*parts, f"reset {refs}/best\nfrom {marks[state.draft]}\n"]).encode()
