"""Snapshots of a user's repository, and scratch copies for a coding agent. The original is only read.

Where bubblewrap works, it keeps an agent from the original and from the run's secrets.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from autoctx.core.errors import CallError
from autoctx.core.text import brief
from autoctx_runtime.errors import InputError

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


def _own_ignores(repository: Path) -> str:
    """Return the user's own file of ignored names, which `git` would pass over with their other settings."""
    asked = ["git", "config", "--path", "core.excludesFile"]
    named = subprocess.run(asked, cwd=repository, capture_output=True).stdout.strip()
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    return os.fsdecode(named or usual)


def paths_in(listing: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def search_path(copy: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make Python import from the copy.

    A Python project is often installed as editable, and its tests would then import the original.
    """
    if not any((copy / name).is_file() for name in ("pyproject.toml", "setup.py")):
        return {}
    # A `src` whose modules have names of Python's own library is a package, and would hide that library.
    source = copy / "src"
    hides = not sys.stdlib_module_names.isdisjoint(path.stem for path in source.glob("*.py"))
    roots = [copy] if hides else [source, copy]
    folders = [*map(str, roots), environ.get("PYTHONPATH", "")]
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
        self._ignores = _own_ignores(self.repository)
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
        listing = [
            "-c",
            f"core.excludesFile={self._ignores}",
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]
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
