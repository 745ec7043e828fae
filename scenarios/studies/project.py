"""A snapshot of the user's folder, and a throwaway copy of it for each experiment."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.workspace import Workspace

LINKED_BYTES = 1 << 20
MOST_FILES = 5000
CODE = {".py", ".sh", ".js", ".ts", ".c", ".h", ".cc", ".cpp", ".cu", ".rs", ".go", ".rb", ".jl"}
FENCE = ["bwrap", "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--unshare-all", "--proc", "/proc"]
FENCE += ["--die-with-parent", "--cap-drop", "ALL"]


@cache
def can_fence() -> bool:
    return (
        bool(shutil.which("bwrap")) and not subprocess.run([*FENCE, "true"], capture_output=True).returncode
    )


class Project:
    """Small files are copied: Python follows a script's link, and would import the user's own modules."""

    def __init__(self, workspace: Workspace, file: str) -> None:
        self._place, self._file = workspace, file
        self._temporary = tempfile.TemporaryDirectory(prefix="autoctx-")
        self._snapshot, self._files = Path(self._temporary.name, "snapshot"), 0
        self._copy(workspace.root, self._snapshot)
        found = (Path(folder, name) for folder, _, names in os.walk(self._snapshot) for name in names)
        code = [p for p in sorted(found) if p.suffix in CODE and p.is_file() and p != self._snapshot / file]
        self.digest = digest([(str(p.relative_to(self._snapshot)), p.read_bytes().hex()) for p in code])

    def close(self) -> None:
        self._temporary.cleanup()

    def _copy(self, source: Path, target: Path) -> None:
        target.mkdir()
        place, edited = self._place, self._place.root / self._file
        for path in source.iterdir():
            if path.name in (".git", ".env", "__pycache__") or path in (place.runs, place.knowledge):
                continue
            if path.is_symlink() and path.resolve().is_relative_to(place.root):
                (target / path.name).symlink_to(os.path.relpath(path.resolve(), source))
            elif not (edited.is_relative_to(path) or _worth_copying(path)):
                (target / path.name).symlink_to(path)
            elif path.is_dir():
                self._copy(path, target / path.name)
            else:
                self._files += 1
                shutil.copy2(path, target)
        if self._files > MOST_FILES:
            self.close()
            raise InputError(
                f"{place.root} has over {MOST_FILES:,} files, and each experiment would copy them. Run this "
                "from the program's own folder, and put large sets of data behind a link to somewhere else."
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

    def fence(self, copy: Path) -> list[str]:
        """Only the copy and the temporary folder can be written. The run's records and keys are hidden."""
        place, temporary = self._place, tempfile.gettempdir()
        argv = [*FENCE, "--bind", temporary, temporary]
        for path in map(str, (place.root, self._snapshot)):
            argv += ["--ro-bind", path, path]
        argv += ["--tmpfs", str(place.runs)] if place.runs.is_dir() else []
        argv += ["--ro-bind", os.devnull, str(place.root / ".env")] if (place.root / ".env").is_file() else []
        return [*argv, "--chdir", str(copy), "--"]


def _worth_copying(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.is_dir():
        return not (
            path.name.startswith(".") or path.name == "node_modules" or (path / "pyvenv.cfg").exists()
        )
    return path.is_file() and path.stat().st_size <= LINKED_BYTES and os.access(path, os.R_OK)
