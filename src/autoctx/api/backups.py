"""Copies of a workspace: a backup to restore, and a snapshot to query. Neither writes to the database."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.workspace import (
    Folder,
    Workspace,
    keep_out_of_git,
    make_folder,
    restrict,
)
from autoctx.store import copies, runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError, InputError

DATABASE = "runs/autoctx.duckdb"
"""An archive has the default layout, whatever the settings were, since `.env` is not in it."""
LIVE = ("playbook.md", "context_bundles/active.json")
"""A run replaces these under the database's lock, so they are copied under it too."""


@dataclass(frozen=True)
class Backup:
    file: str
    bytes: int
    runs: int
    scenarios: list[str]


@dataclass(frozen=True)
class Snapshot:
    folder: str
    rows: dict[str, int]
    """By table."""


def backup(file: str | Path, *, workspace: Folder = None) -> Backup:
    """Writes a .tar.gz, or a .zip if `file` ends so. To restore, unpack it in an empty folder."""
    from autoctx.scenarios import registry

    ws = Workspace(workspace)
    db, target = Database.of(ws), ws.path(file)
    _refuse_existing(target)
    with _scratch(target.parent) as scratch:
        made = copies.copy(db, scratch / DATABASE, lambda: _copy_live_files(ws, scratch / "live"))
        found = {name: path for name, path in _files(ws.knowledge, "knowledge") if not _is_live(name)}
        found |= dict(_files(scratch / "live", "knowledge"))
        # A model is written before the row that names it, so these are read after the database.
        for folder in ("models", registry.FOLDER):
            found |= dict(_files(ws.root / folder, folder))
        found |= dict(_files(made.path.parent, "runs"))
        _pack(found, scratch / "archive", as_zip=is_zip(target))
        _refuse_existing(target)
        size, held = (scratch / "archive").stat().st_size, len(runs.of_kind(made, "improve"))
        result = Backup(ws.show(target), size, held, scenarios.remembered(made))
        (scratch / "archive").rename(target)
    return result


def snapshot(folder: str | Path = "snapshot", *, workspace: Folder = None) -> Snapshot:
    """Writes a Parquet file for each table, in place of an earlier snapshot's."""
    ws = Workspace(workspace)
    db, target = Database.of(ws), ws.path(folder)
    if target.exists() and not target.is_dir():
        raise InputError(f"{folder} is a file. Name a folder, which gets a Parquet file for each table.")
    with _scratch(target if target.is_dir() else target.parent) as scratch:
        made = copies.copy(db, scratch / DATABASE)
        for run in runs.every(db):  # the copy cannot tell which are live
            if run.status != "completed":
                runs.update(made, run.run_id, status=run.status, stop_reason=run.stop_reason)
        rows = {
            table: copies.write_parquet(made, table, scratch / f"{table}.parquet") for table in copies.TABLES
        }
        if not target.exists():
            make_folder(target)
            keep_out_of_git(target)
        for path in scratch.glob("*.parquet"):
            restrict(path)
            path.replace(target / path.name)
    return Snapshot(ws.show(target), rows)


def is_zip(file: str | Path) -> bool:
    return Path(file).suffix.lower() == ".zip"


def is_backup(path: Path) -> bool:
    with (
        suppress(OSError, EOFError, tarfile.TarError, zipfile.BadZipFile),
        zipfile.ZipFile(path) if is_zip(path) else tarfile.open(path) as archive,
    ):
        return DATABASE in (
            archive.namelist() if isinstance(archive, zipfile.ZipFile) else archive.getnames()
        )
    return False


def _refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} exists, and a backup never replaces anything. Give a new file's name.")


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder on the target's disk, so that ours may be full and the last step is a rename."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".autoctx-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise AutoctxError(
            f"No copy was made: {error}. Check that {folder} is writable and has room, or name another place."
        ) from error


def _is_live(name: str) -> bool:
    return name.split("/", 2)[-1] in LIVE


def _copy_live_files(workspace: Workspace, folder: Path) -> None:
    for name in LIVE:
        for path in workspace.knowledge.glob(f"*/{name}"):
            (kept := folder / path.relative_to(workspace.knowledge)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, kept)


def _files(folder: Path, name: str) -> Iterator[tuple[str, Path]]:
    """Yield the files by their names in the archive. Hidden ones are locks, halves of writes, or a `.env`."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield f"{name}/{path.name}", path
        else:
            yield from _files(path, f"{name}/{path.name}")


def _pack(files: dict[str, Path], archive: Path, *, as_zip: bool) -> None:
    with archive.open("wb") as out:
        archive.chmod(0o600)  # it holds the sealed cases
        packer = (
            zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False)
            if as_zip
            else tarfile.open(fileobj=out, mode="w:gz", compresslevel=1, dereference=True)  # noqa: SIM115
        )
        with packer:
            for name, path in files.items():
                with suppress(FileNotFoundError):  # a page that a live run has since removed
                    packer.write(path, name) if isinstance(packer, zipfile.ZipFile) else packer.add(
                        path, name
                    )
        out.flush()
        os.fsync(out)
