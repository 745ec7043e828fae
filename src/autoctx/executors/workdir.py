"""Snapshots of a user's repository or folder, and scratch copies to work in. The original is only read.

Where bubblewrap works, it keeps an agent from the original and from the run's secrets.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from autoctx.core.errors import CallError
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

MOST_FILES, MOST_BYTES = 50_000, 1 << 30
PACKAGES, VENV = "node_modules", ".venv"
LITTER = [PACKAGES, VENV, "__pycache__", ".pytest_cache", "*.pyc"]
"""Never part of an agent's work, whatever the repository ignores."""
HERMETIC = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
HERMETIC |= {f"GIT_{who}_{part}": "autoctx" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
UNCONVERTED = "* -text -filter -ident -working-tree-encoding\n"


def git(cwd: Path, *arguments: str, stdin: bytes = b"", **environ: str) -> bytes:
    """Run git without the user's settings, so that no hook or filter of theirs runs. Raises CallError."""
    argv = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *arguments]
    environ |= HERMETIC | {"PATH": os.environ.get("PATH", os.defpath)}
    done = subprocess.run(
        argv, cwd=cwd, input=stdin, capture_output=True, env=environ, start_new_session=True
    )
    if done.returncode:
        raise CallError(f"git {arguments[0]} failed: {brief(done.stderr.decode(errors='replace'), 300)}")
    return done.stdout


def paths_in(listing: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def search_path(copy: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make Python import from the copy.

    A Python project is often installed as editable, and its tests would then import the original.
    """
    if not any((copy / name).is_file() for name in ("pyproject.toml", "setup.py")):
        return {}
    folders = [str(copy / "src"), str(copy), environ.get("PYTHONPATH", "")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


class Snapshot:
    def __init__(self, repository: Path, hidden: Collection[Path]) -> None:
        if not shutil.which("git"):
            raise InputError("--repo needs git, which is not on PATH. Install it.")
        self.repository, self._temporary = repository, tempfile.TemporaryDirectory(prefix="autoctx-")
        self.home = Path(self._temporary.name).resolve()
        """Holds the snapshot and all its copies."""
        self.tree, self._accounts = self.home / "tree", self.home / "books.git"
        try:
            self._take(hidden)
        except (CallError, OSError) as error:
            self.close()
            raise InputError(f"Cannot copy the repository {repository}: {error}") from error
        except BaseException:
            self.close()
            raise
        self.digest = git(self.tree, "rev-parse", "HEAD^{tree}").decode().strip()

    def close(self) -> None:
        self._temporary.cleanup()

    def _take(self, hidden: Collection[Path]) -> None:
        git(self.home, "init", "--quiet", "--template=", "--initial-branch=main", "tree")
        (info := self.tree / ".git/info").mkdir()
        (info / "attributes").write_text(UNCONVERTED)
        (info / "exclude").write_text("\n".join(LITTER) + "\n")
        gone = {*hidden, self.home}
        files = [path for path in self._listed(self.repository) if not gone & {path, *path.parents}]
        if not files:
            raise InputError(f"{self.repository} has no files that git does not ignore. Check --repo.")
        if len(files) > MOST_FILES or sum(path.lstat().st_size for path in files) > MOST_BYTES:
            raise InputError(
                f"{self.repository} has over {MOST_FILES:,} files or 1 GiB, and each rollout would copy it. "
                "Name a smaller folder with --repo, or put what is not needed in .gitignore."
            )
        for path in files:
            self._copy(path, self.tree / path.relative_to(self.repository))
        git(self.tree, "add", "--all", "--force")
        git(self.tree, "commit", "--quiet", "--message=Snapshot")
        shutil.copytree(self.tree / ".git", self._accounts)  # so that no copy holds another rollout's work
        installed = [path.with_name(PACKAGES) for path in files if path.name == "package.json"]
        self._packages = [p for p in installed if p.is_dir() and not self._in_tree(p).exists()]

    def _listed(self, folder: Path) -> Iterator[Path]:
        """Yield what git tracks or would add, uncommitted changes included, down through submodules."""
        listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
            names = git(folder, "-c", "safe.directory=*", "-c", "core.fsmonitor=false", *listing)
        else:
            names = b""
        # A folder that is in no repository, or that its repository ignores, goes by its own .gitignore.
        names = names or git(folder, *listing, GIT_DIR=str(self.tree / ".git"), GIT_WORK_TREE=str(folder))
        for path in (folder / name for name in dict.fromkeys(paths_in(names))):
            if path.is_symlink() or path.is_file():
                yield path
            elif (path / ".git").exists():
                yield from self._listed(path)

    def _in_tree(self, path: Path) -> Path:
        return self.tree / path.relative_to(self.repository)

    def _copy(self, path: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            shutil.copy(path, target)
        elif (meant := Path(os.path.realpath(path))).is_relative_to(self.repository):
            target.symlink_to(os.path.relpath(meant, path.parent))  # or it could lead back to the original
        else:
            target.symlink_to(meant)

    @contextmanager
    def copy(self) -> Iterator[Path]:
        """Yield a fresh copy. The two folders above it are its own too."""
        with tempfile.TemporaryDirectory(dir=self.home, ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "work", self.repository.name or "repository")
            try:
                shutil.copytree(self.tree, copy, symlinks=True)
                for packages in self._packages:
                    shutil.copytree(packages, copy / packages.relative_to(self.repository), symlinks=True)
            except OSError as error:
                raise CallError(
                    f"could not copy the repository: {brief(str(error), 300)}", billed=False
                ) from error
            yield copy

    def changes(self, copy: Path, ignored: Sequence[str]) -> bytes:
        """Return a copy's changes as a patch.

        The copy's own .git is not asked, since the agent may have changed it.
        """
        index = copy.parent.with_name("index")
        where = {"GIT_DIR": str(self._accounts), "GIT_WORK_TREE": str(copy), "GIT_INDEX_FILE": str(index)}

        def run(*arguments: str) -> bytes:
            return git(copy, *arguments, stdin=b"", **where)

        run("read-tree", "HEAD")
        run("add", "--all")
        paths = [".", *(f":(exclude,literal){path}" for path in ignored)]
        return run("diff", "--binary", "--cached", "--no-renames", "HEAD", "--", *paths)


# The network and the home folder stay as they are: the agent needs its model and its login.
BWRAP = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
BWRAP += ["--cap-drop", "ALL"]


@cache
def works(nested: bool = False) -> bool:
    """Return whether bubblewrap works; with `nested`, also for a sandbox inside it."""
    inner = ["bwrap", "--unshare-user", "--ro-bind", "/", "/"] if nested else []
    return (
        bool(shutil.which("bwrap"))
        and not subprocess.run([*BWRAP, *inner, "true"], capture_output=True).returncode
    )


def around(copy: Path, snapshot: Snapshot, hidden: Collection[Path], nested: bool = False) -> list[str]:
    """Return the sandbox's prefix for a command that works in `copy`, or nothing without bubblewrap."""
    if not works(nested):
        return []
    original, own = str(snapshot.repository), str(copy.parent.parent)
    argv = [*BWRAP, "--ro-bind", original, original]
    for path in sorted(hidden):
        if path.exists() and not any(parent in hidden for parent in path.parents):
            argv += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    if (snapshot.repository / VENV).is_dir() and not os.path.lexists(copy / VENV):
        (copy / VENV).symlink_to(snapshot.repository / VENV)  # safe only now that it cannot be written
    return [*argv, "--tmpfs", str(snapshot.home), "--bind", own, own, "--chdir", str(copy), "--"]


LINKED_BYTES = 1 << 20
MOST_PROJECT_FILES = 5000
CODE = {".py", ".sh", ".js", ".ts", ".c", ".h", ".cc", ".cpp", ".cu", ".rs", ".go", ".rb", ".jl"}
FENCE = ["bwrap", "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--unshare-all", "--proc", "/proc"]
FENCE += ["--die-with-parent", "--cap-drop", "ALL"]


@cache
def can_sandbox() -> bool:
    return (
        bool(shutil.which("bwrap")) and not subprocess.run([*FENCE, "true"], capture_output=True).returncode
    )


class Project:
    """A copy of the user's project, in which a program is tried.

    Small files are copied: Python follows a script's link, and would import the user's own modules.
    """

    def __init__(self, workspace: Workspace, file: str, command: str) -> None:
        self._workspace, self._file = workspace, file
        self._temporary = tempfile.TemporaryDirectory(prefix="autoctx-")
        self._snapshot, self._files = Path(self._temporary.name, "snapshot"), 0
        self._copy(workspace.root, self._snapshot)
        found = (Path(folder, name) for folder, _, names in os.walk(self._snapshot) for name in names)
        files = {path.relative_to(self._snapshot): path for path in sorted(found) if path.is_file()}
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
            elif not (edited.is_relative_to(path) or _worth_copying(path)):
                (target / path.name).symlink_to(path)
            elif path.is_dir():
                self._copy(path, target / path.name)
            else:
                self._files += 1
                shutil.copy2(path, target)
        if self._files > MOST_PROJECT_FILES:
            self.close()
            raise InputError(
                f"{place.root} has over {MOST_PROJECT_FILES:,} files, and each experiment would copy them. "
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
        place, temporary = self._workspace, tempfile.gettempdir()
        argv = [*FENCE, "--bind", temporary, temporary]
        for path in map(str, (place.root, self._snapshot)):
            argv += ["--ro-bind", path, path]
        argv += ["--tmpfs", str(place.runs)] if place.runs.is_dir() else []
        argv += ["--ro-bind", os.devnull, str(place.root / ".env")] if (place.root / ".env").is_file() else []
        return [*argv, "--chdir", str(copy), "--"]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _worth_copying(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.is_dir():
        return not (
            path.name.startswith(".") or path.name == "node_modules" or (path / "pyvenv.cfg").exists()
        )
    return path.is_file() and path.stat().st_size <= LINKED_BYTES and os.access(path, os.R_OK)
