"""A workspace: where it keeps its files, who may read them, and which optional installs it has.

Files are private to their owner, since they hold users' rows and every answer. A disk that is read-only, has
no permissions or is somebody else's is left as it is, and can still be read.
"""

import os
import re
import stat
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from autoctx.core import known
from autoctx.core.settings import Settings
from autoctx_runtime.errors import InputError

_STUDENTS = ("llguidance", "safetensors", "tokenizers", "transformers")
MODULES: dict[str, tuple[str, ...]] = {
    "dask": ("prefect_dask",),
    "embeddings": ("huggingface_hub", "onnxruntime", "tokenizers"),
    "kernels": ("torch", "triton"),
    "mlx": ("mlx", "mlx_lm", *_STUDENTS),
    "prime": ("prime_sandboxes",),
    "train": ("torch", "peft", *_STUDENTS),
}


def missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]


def how_to_get(extra: str) -> str:
    return (
        f"Install autoctx again with the extra {extra}: pip install '.[{extra}]' in its folder, "
        f"or pip install 'autoctx[{extra}] @ URL' with the address that it came from."
    )


def require(extra: str) -> None:
    if absent := missing(extra):
        raise InputError(f"This needs {', '.join(absent)}. {how_to_get(extra)}")


def of_backend(backend: str) -> str:
    return "mlx" if backend == "mlx" else "train"


def installed_backend(preferred: str) -> str:
    """Return a backend that can run a student here."""
    backend = min((preferred, "torch", "mlx"), key=lambda name: bool(missing(of_backend(name))))
    require(of_backend(backend))
    return backend


GROUP, OTHERS = stat.S_IRWXG, stat.S_IRWXO
SECRET_LENGTH = 48


def new_secret() -> str:
    """Make a server's secret, or it would show every user of the machine what the files hide."""
    return os.urandom(SECRET_LENGTH // 2).hex()


def restrict(*paths: Path, away_from: int = GROUP | OTHERS) -> None:
    """Takes those permissions away. It opens no file, which would drop DuckDB's lock on its own."""
    for path in paths:
        with suppress(OSError):
            if (mode := stat.S_IMODE(path.stat().st_mode)) & away_from:
                path.chmod(mode & ~away_from)


def make_folder(path: Path, *, shareable: bool = False) -> None:
    """Make a private folder. A `shareable` one stays open to its group if it has the setgid bit."""
    with suppress(OSError):
        path.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        shared = shareable and path.stat().st_mode & stat.S_ISGID
        restrict(path, away_from=OTHERS if shared else GROUP | OTHERS)


def keep_out_of_git(folder: Path) -> None:
    """Have git ignore a folder. The rule goes first, so that the user's own lines can make exceptions."""
    file = folder / ".gitignore"
    with suppress(OSError):
        rules = file.read_bytes() if file.exists() else b""
        if b"*" not in rules.splitlines():
            file.write_bytes(b"*\n" + rules)


Folder = str | Path | None
"""A workspace as Python callers name it. None is the current folder."""
STUDENTS = "models/" + "[0-9a-f]" * 16
"""The rest of `models/` may be the user's own."""


class Workspace:
    def __init__(self, root: Folder = None) -> None:
        self.root = Path(root or ".").resolve()
        if not self.root.is_dir():
            raise InputError(f"The workspace {self.root} is not a folder.")
        self.settings = Settings.load(self.root)
        self.runs = self.path(self.settings.get(known.RUNS_ROOT))
        self.knowledge = self.path(self.settings.get(known.KNOWLEDGE_ROOT))
        self.events = self._path(known.EVENT_STREAM_PATH, self.runs / "events.ndjson")
        self.database = self._path(known.DB_PATH, self.runs / "autoctx.duckdb")
        if _is_sqlite(self.database):  # autocontext's own database, which stays untouched
            self.database = self.database.with_name(self.database.name + ".autoctx.duckdb")
        if os.path.exists(self.database):  # noqa: PTH110 (pathlib's fails in a folder that is not ours)
            self._make_private()

    def prepared_database(self) -> Path:
        """Make the workspace private and return the database's path, for work that may store first."""
        self._make_private()
        return self.database

    def _make_private(self) -> None:
        """Set the permissions, at each opening.

        Copying, unpacking or cloning a workspace loses them.
        """
        if not self._is_common(self.runs):
            make_folder(self.runs)
            keep_out_of_git(self.runs)
        if not self._is_common(self.knowledge):
            make_folder(self.knowledge, shareable=True)
        for student in self.root.glob(STUDENTS):
            make_folder(student, shareable=True)
        restrict(self.database, self.events)

    def _is_common(self, folder: Path) -> bool:
        """Return whether it is the project's folder, the home folder or /tmp, which are not ours to close."""
        folder = folder.resolve()
        around = self.root.is_relative_to(folder) or folder == Path(os.path.expanduser("~"))  # noqa: PTH111
        return around or (folder.is_dir() and bool(folder.stat().st_mode & stat.S_ISVTX))

    def _path(self, setting: known.Known[str], otherwise: Path) -> Path:
        return self.path(self.settings.get(setting) or otherwise)

    def path(self, given: str | Path) -> Path:
        """Resolve a file that the user names."""
        return self.root / os.path.expanduser(given)  # noqa: PTH111

    @property
    def global_database(self) -> Path:
        """Holds the notes that reach all of this user's workspaces."""
        data = self.settings.variable("XDG_DATA_HOME")
        return (
            self._path(known.GLOBAL_ROOT, Path(data.value if data else "~/.local/share", "autoctx"))
            / "global.duckdb"
        )

    def active_file(self, scenario: str) -> Path:
        return self.knowledge / scenario / "context_bundles" / "active.json"

    def show(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def _is_sqlite(path: Path) -> bool:
    if path.suffix == ".sqlite3" and not os.path.exists(path):  # noqa: PTH110 (autocontext may yet make it)
        return True
    # Reading an open DuckDB file would drop this process's lock on it, so our own suffix is not opened.
    if path.suffix == ".duckdb" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def folder_name(name: str, what: str) -> str:
    """Run ids and scenario names become folders."""
    usable = (
        re.fullmatch(r"[^./\\\x00-\x1f-][^/\\\x00-\x1f]*", name) and len(name.encode(errors="replace")) <= 200
    )
    if not usable or name.endswith((".duckdb", ".ndjson")):
        raise InputError(
            f"{name!r} cannot be a {what}: it names a folder, so keep it short, leave out slashes, "
            "and do not start it with a dot or a dash."
        )
    return name
