"""Throwaway copies of a user's project, in which `evolve` tries a program. The original is only read."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

from autoctx.core.workspace import Workspace
from autoctx.executors.workdir import (
    MOST_BYTES,
    PACKAGES,
)
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

LINKED_BYTES = 1 << 20
MOST_PROJECT_FILES, MOST_HIDDEN_FILES = 5000, 500
INSTALLED = ("pyvenv.cfg", "conda-meta")
"""Either marks a folder as an environment."""
CODE = {".py", ".sh", ".js", ".ts", ".c", ".h", ".cc", ".cpp", ".cu", ".rs", ".go", ".rb", ".jl"}
SANDBOX = ["bwrap", "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--unshare-all", "--proc", "/proc"]
SANDBOX += ["--die-with-parent", "--cap-drop", "ALL"]


@cache
def can_sandbox() -> bool:
    return (
        bool(shutil.which("bwrap")) and not subprocess.run([*SANDBOX, "true"], capture_output=True).returncode
    )


class Project:
    """A copy of the user's project, in which a program is tried.

    Small files are copied: Python follows a script's link, and would import the user's own modules.
    Only where it is `sandboxed` are large files and hidden folders linked, as nothing can be written through.
    """

    def __init__(self, workspace: Workspace, file: str, command: str, sandboxed: bool) -> None:
        self._workspace, self._file, self._sandboxed, self._bytes = workspace, file, sandboxed, 0
        self._temporary = tempfile.TemporaryDirectory(prefix="autoctx-")
        self._snapshot, self._files = Path(self._temporary.name, "snapshot"), 0
        self._copy(workspace.root, self._snapshot)
        found = (Path(folder, name) for folder, _, names in os.walk(self._snapshot) for name in names)
        files = {path.relative_to(self._snapshot): path for path in sorted(found) if path.is_file()}
        own = Path(file).parts  # other hidden folders are copied only where there is no sandbox
        files = {
            name: path
            for name, path in files.items()
            if not any(part.startswith(".") and part not in own for part in name.parts[:-1])
        }
        code = {name: path.read_bytes() for name, path in files.items() if path.suffix in CODE}
        paths = re.findall(r"[\w./-]+", b" ".join(code.values()).decode(errors="replace") + f" {command}")
        named = {part for path in paths if not path.startswith("/") for part in path.split("/")}
        data = [
            name for name in files if name not in code and name.suffix != ".log" and named & {*name.parts}
        ]
        self.digest = digest(
            [(str(name), content.hex()) for name, content in code.items() if name != Path(file)]
            + [(str(name), _checksum(files[name])) for name in data if name != Path(file)]
        )
        """Of the other code, and of the data that the code or the command names."""

    def close(self) -> None:
        self._temporary.cleanup()

    def _copy(self, source: Path, target: Path) -> None:
        target.mkdir()
        place, edited = self._workspace, self._workspace.root / self._file
        for path in source.iterdir():
            if path.name in (".git", ".env", "__pycache__") or path in (place.runs, place.knowledge):
                continue
            if path.is_symlink() and path.resolve().is_relative_to(place.root):
                (target / path.name).symlink_to(os.path.relpath(path.resolve(), source))
            elif not (edited.is_relative_to(path) or _worth_copying(path, self._sandboxed)):
                (target / path.name).symlink_to(path)
            elif path.is_dir():
                self._copy(path, target / path.name)
            else:
                self._count(path)
                shutil.copy2(path, target)

    def _count(self, path: Path) -> None:
        self._files, self._bytes = self._files + 1, self._bytes + path.stat().st_size
        if self._files > MOST_PROJECT_FILES or self._bytes > MOST_BYTES:
            self.close()
            size = f"{MOST_BYTES >> 30} GB in its" if self._bytes > MOST_BYTES else f"{MOST_PROJECT_FILES:,}"
            raise InputError(
                f"{self._workspace.root} has over {size} files, and each experiment would copy them. "
                "Run this from the program's own folder, and put large sets of data behind a link to "
                "somewhere else."
            )

    @contextmanager
    def copy_with(self, source: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="autoctx-", ignore_cleanup_errors=True) as folder:
            copy = shutil.copytree(self._snapshot, Path(folder, "project"), symlinks=True)
            mode = (copy / self._file).stat().st_mode
            (copy / self._file).unlink()
            (copy / self._file).write_bytes(source.encode())
            (copy / self._file).chmod(mode)
            yield copy

    def sandbox(self, copy: Path) -> list[str]:
        """Return a sandbox's prefix, in which only the copy and the temporary folder can be written.

        The run's records and keys are hidden.
        """
        if not self._sandboxed:
            return []
        place, temporary = self._workspace, tempfile.gettempdir()
        argv = [*SANDBOX, "--bind", temporary, temporary]
        for path in map(str, (place.root, self._snapshot)):
            argv += ["--ro-bind", path, path]
        argv += ["--tmpfs", str(place.runs)] if place.runs.is_dir() else []
        argv += ["--ro-bind", os.devnull, str(place.root / ".env")] if (place.root / ".env").is_file() else []
        return [*argv, "--chdir", str(copy), "--"]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _worth_copying(path: Path, sandboxed: bool) -> bool:
    if path.is_symlink() or not os.access(path, os.R_OK | os.X_OK * path.is_dir()):
        return False
    if not path.is_dir():
        return path.is_file() and (not sandboxed or path.stat().st_size <= LINKED_BYTES)
    if path.name == PACKAGES or any((path / name).exists() for name in INSTALLED):
        return False
    return not path.name.startswith(".") or not (
        sandboxed or any(islice(path.rglob("*"), MOST_HIDDEN_FILES, None))
    )
