"""Short transactions on a DuckDB file that several processes share.

A DuckDB writer locks out every other process, readers too. So each transaction takes a file lock, attaches
the file to a held in-memory connection, and detaches it again.
"""

import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from io import FileIO
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from autoctx.core.run import now
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace, restrict
from autoctx_runtime.errors import AutoctxError

# DuckDB gives these no classes of their own.
DAMAGE = "Corrupt|not a valid DuckDB|Could not read enough bytes|replaying WAL|Serialization Error"
NO_ROOM = "No space left|quota exceeded|File too large"


def newer(path: Path) -> AutoctxError:
    return AutoctxError(f"{path} was written by a newer version. Upgrade autoctx; the file is unchanged.")


def read_only(path: Path) -> AutoctxError:
    return AutoctxError(
        f"This has to write to {path}, which is read-only, or lies in a folder that is. "
        "Make both writable, or work in a copy of the workspace."
    )


def gone(path: Path) -> AutoctxError:
    return AutoctxError(
        f"The database {path} is gone. If the workspace was moved, go on in its new folder. "
        "Otherwise put the file back, or restore a copy made by `autoctx backup`."
    )


def orphan(path: Path, log: Path) -> AutoctxError:
    return AutoctxError(
        f"The database {path} is gone, but {log.name} is still there, with its newest part. "
        "Put the database back, or move that aside too, to start afresh."
    )


def of_duckdb(path: Path, error: duckdb.Error) -> AutoctxError | None:
    """Explain an error of DuckDB's, or return None for a fault of the statement, which is a bug."""
    said = brief(str(error), 400).rstrip(".")
    if "database file with version number" in said:
        return newer(path)
    if re.search(NO_ROOM, said):
        return AutoctxError(f"There is no room to write {path} ({said}). Free some space.")
    if "replaying WAL" in said:
        return AutoctxError(
            f"The log {path}.wal is damaged ({said}). Restore a copy made by `autoctx backup`; or move the "
            "log aside, which gives up the latest changes, and run `autoctx verify`."
        )
    if re.search(DAMAGE, said):
        return AutoctxError(
            f"The database {path} is damaged ({said}). Restore a copy made by `autoctx backup`, or move the "
            "file aside to start afresh. `load_context` goes on working without it."
        )
    if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
        return AutoctxError(
            f"Cannot use the database {path}: {said}. Check that the disk has room, that the folder is "
            "writable, and that no other program has the file open."
        )
    return None


@contextmanager
def locked(file: FileIO, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    fcntl.flock(file, mode)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough, if a user's function has forked meanwhile


@contextmanager
def held(path: Path, mode: int = fcntl.LOCK_EX, *, create: bool = True) -> Iterator[None]:
    """Hold a file's lock. Without `create`, it works in a read-only folder.

    It is a plain `flock`, since a `FileLock` would cost more than the rest of a call.
    """
    with FileIO(path, "a" if create else "r") as file, locked(file, mode):
        yield


def is_held(path: Path) -> bool:
    try:
        with held(path, fcntl.LOCK_EX | fcntl.LOCK_NB, create=False):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


Row = tuple[Any, ...]
ROWS_PER_INSERT = 5000
LOCK_SECONDS = 600
GLANCE_SECONDS = 0.05
"""How often a live run looks for others who wait for the file."""
IDLE_SECONDS = 5.0
_statements: dict[str, duckdb.Statement] = {}


def _connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    )


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _attach_sql(path: Path, *, read_only: bool = False) -> str:
    option = "READ_ONLY" if read_only else "STORAGE_VERSION 'v1.4.0'"  # which DuckDB 1.x can read too
    return f"ATTACH {literal(path)} AS store ({option})"


class Database:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        """Open the store. Without `create`, a missing file reads as empty and nothing is written to disk."""
        self.path = path
        self.locks = path.with_name(f".{path.name}.locks")
        self.journal = path.with_name(f"{path.name}.journal")
        self.wal = path.with_name(f"{path.name}.wal")
        self.on_disk = create or path.exists()
        places = (path, path.parent, self.locks) if self.on_disk else ()
        self.read_only = any(place.exists() and not os.access(place, os.W_OK) for place in places)
        self._connection = _connect()
        self._thread_lock = threading.RLock()
        self._open, self._lingering, self._used = False, 0, 0.0
        self._incidental = self._changed = False
        self._waiting = self.locks / "waiting"
        self._turnstile = FileLock(self.locks / "turnstile", poll_interval=0.002)
        self._file_lock = FileLock(self.locks / "database", poll_interval=0.002, thread_local=False)
        self._hold: ExitStack | None = None
        if self.on_disk and not self.read_only:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.locks.mkdir(0o700, exist_ok=True)
            restrict(path, self.journal, self.wal)
        if create and not path.exists():
            self._create()
        self._migrate()

    @classmethod
    def of(cls, workspace: Workspace) -> "Database":
        """Open a workspace's database for a look that leaves no empty one behind."""
        return cls(workspace.database, create=False)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction. It is re-entrant, so that several store functions can make one."""
        with self._thread_lock:
            if self._open:
                yield
                return
            with self._explained(), self._attached():
                self._connection.begin()
                self._open, self._changed = True, False
                try:
                    yield
                except BaseException:
                    with suppress(duckdb.Error):
                        self._connection.rollback()
                    raise
                finally:
                    self._open = False
                if self.read_only:
                    self._connection.rollback()
                elif self._changed:
                    self._connection.commit()
                else:
                    with suppress(duckdb.TransactionException):  # a full disk can still be read
                        self._connection.commit()

    @contextmanager
    def incidental(self, *tables: str) -> Iterator[None]:
        """Open a transaction for what a reader writes on its way, and the next reader would write again.

        It need not reach the disk. In a read-only file, copies of the `tables` take it meanwhile.
        """
        with self.transaction():
            before, self._incidental = self._incidental, True
            try:
                for table in tables if self.read_only else ():
                    self.query(f"CREATE TEMP TABLE IF NOT EXISTS {table} AS FROM store.{table}")
                yield
            finally:
                self._incidental = before

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        """Keep the file closed to all meanwhile. Reading an attached one would drop DuckDB's own lock."""
        with self._thread_lock:
            self._detach()
            with self._locked():
                yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if fault := of_duckdb(self.path, error):
                raise fault from error
            raise

    @contextmanager
    def bursts(self) -> Iterator[None]:
        """Keep the file attached until another process asks for it, or for an idle moment."""
        self._lingering += 1
        try:
            yield
        finally:
            self._lingering -= 1
            if not self._lingering:
                self._detach()

    @contextmanager
    def _attached(self) -> Iterator[None]:
        if self.on_disk and not self.path.exists():  # DuckDB would make an empty one, or write to none
            self._detach()
            raise gone(self.path)
        if self.on_disk and not self._hold:
            self._attach()
        try:
            yield
        finally:
            self._used = time.monotonic()
            if not self._lingering:
                self._detach()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.read_only:
                with suppress(FileNotFoundError), held(self._waiting, fcntl.LOCK_SH, create=False):
                    stack.enter_context(held(self.locks / "database", create=False))
            else:
                # A waiter holds the turnstile, so that a busy run cannot retake the lock for ever before it.
                try:
                    with held(self._waiting, fcntl.LOCK_SH), self._turnstile.acquire(LOCK_SECONDS):
                        stack.enter_context(self._file_lock.acquire(LOCK_SECONDS))
                except Timeout as error:
                    raise AutoctxError(
                        f"Another autoctx process has held {self.path} for {LOCK_SECONDS} s. Is it suspended?"
                    ) from error
            yield

    def _create(self) -> None:
        """Create the file aside, so that a kill cannot leave half of it."""
        if self.read_only:
            raise read_only(self.path)
        with self._explained(), self._locked():
            if self.path.exists():
                return
            if log := next((log for log in (self.journal, self.wal) if log.exists()), None):
                raise orphan(self.path, log)
            new = self.locks / "new.duckdb"
            new.unlink(missing_ok=True)
            self._connection.execute(f"{_attach_sql(new)}; DETACH store")
            restrict(new)
            new.replace(self.path)

    def compact(self) -> None:
        """Rewrites the file with only its live rows. A deleted one would stay readable in a free block."""
        new = self.locks / "new.duckdb"
        with self._explained(), self.at_rest():
            for stale in (new, new.with_name(f"{new.name}.wal")):
                stale.unlink(missing_ok=True)
            with closing(_connect()) as connection:
                connection.execute(f"ATTACH {literal(self.path)} AS old; CHECKPOINT old; {_attach_sql(new)}")
                restrict(new)
                connection.execute("COPY FROM DATABASE old TO store; DETACH store; DETACH old")
            new.replace(self.path)

    def _attach(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._locked())
            self._connection.execute(f"{_attach_sql(self.path, read_only=self.read_only)}; USE store")
            self._hold = stack.pop_all()
        if self._lingering:
            threading.Thread(target=self._give_way, daemon=True).start()

    def _give_way(self) -> None:
        with suppress(OSError):  # the next transaction reports it
            while True:
                time.sleep(GLANCE_SECONDS)
                with self._thread_lock:
                    if not self._hold:
                        return
                    if time.monotonic() - self._used > IDLE_SECONDS or is_held(self._waiting):
                        return self._detach()

    def _detach(self) -> None:
        with self._thread_lock:
            hold, self._hold = self._hold, None
            if hold is None:
                return
            with hold:
                try:
                    self._connection.execute("USE memory; DETACH store")
                except duckdb.Error:
                    # A failed checkpoint loses nothing, since the commits are in DuckDB's log. But the
                    # connection may still have the file, or refuse all further work.
                    self._connection.close()
                    self._connection = _connect()

    def query(self, sql: str, *parameters: object) -> list[Row]:
        with self.transaction():
            if not (self._incidental or sql.startswith("SELECT")):
                if self.read_only:
                    raise read_only(self.path)
                self._changed = True
            return self._connection.execute(self._parsed(sql) if parameters else sql, parameters).fetchall()

    def _parsed(self, sql: str) -> duckdb.Statement:
        """Parse a statement once, which saves a third of its time."""
        if sql not in _statements:
            (_statements[sql],) = self._connection.extract_statements(sql)
        return _statements[sql]

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, *parameters: object) -> Any:
        """Read a column as a numpy array, for more values than are worth an object each."""
        with self.transaction():
            return next(iter(self._connection.execute(sql, parameters).fetchnumpy().values()))

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Insert rows as a list per column, since a parameter per value takes twenty times as long."""
        with self.transaction():
            for start in range(0, len(rows), ROWS_PER_INSERT):
                chunk, names = rows[start : start + ROWS_PER_INSERT], list(rows[0])
                mark = "unnest(?)" if chunk[1:] else "?"
                values = [[row[name] for row in chunk] if chunk[1:] else chunk[0][name] for name in names]
                marks = ", ".join([mark] * len(names))
                self.query(f"INSERT INTO {table} ({', '.join(names)}) SELECT {marks}", *values)

    def update(self, table: str, key: str, value: object, changes: Mapping[str, object]) -> None:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self.query(f"UPDATE {table} SET {assignments} WHERE {key} = ?", *changes.values(), value)

    def _migrate(self) -> None:
        folder = files("autoctx.store").joinpath("migrations")
        scripts = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
        with self.transaction():
            if not self.read_only:
                self.query("CREATE TABLE IF NOT EXISTS migrations (version INTEGER, applied_at VARCHAR)")
            version = self.value("SELECT coalesce(max(version), 0) FROM migrations")
            if version > max(scripts):
                raise newer(self.path)
            due = sorted(number for number in scripts if number > version)
            for number in due:
                self.query(scripts[number].read_text(encoding="utf-8"))
            self.insert("migrations", [{"version": number, "applied_at": now()} for number in due])
