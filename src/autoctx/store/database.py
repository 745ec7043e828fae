"""Short transactions on a DuckDB file that several processes share.

A DuckDB writer locks out every other process, readers too. So each transaction takes a file lock,
attaches the file to a held in-memory connection, and detaches it again.
"""

import fcntl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from autoctx.core.errors import AutoctxError
from autoctx.core.run import now
from autoctx.store import flock

Row = tuple[Any, ...]
ROWS_PER_INSERT = 5000
LOCK_SECONDS = 600
GLANCE_SECONDS = 0.05
"""How often a live run looks for others who wait for the file."""
IDLE_SECONDS = 5.0


def _attach_sql(path: Path) -> str:
    literal = str(path).replace("'", "''")
    return f"ATTACH '{literal}' AS store (STORAGE_VERSION 'v1.4.0')"  # which DuckDB 1.x can read too


class Database:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        """Without `create`, a missing file reads as an empty database and nothing is written to disk."""
        self.path = path
        self.locks = path.with_name(f".{path.name}.locks")
        self.journal = path.with_name(f"{path.name}.journal")
        self._on_disk = create or path.exists()
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
        )
        self._thread_lock = threading.RLock()
        self._open, self._lingering, self._used = False, 0, 0.0
        if self._on_disk:
            self.locks.mkdir(parents=True, exist_ok=True)
        self._waiting = self.locks / "waiting"
        self._turnstile = FileLock(self.locks / "turnstile", poll_interval=0.002)
        self._file_lock = FileLock(self.locks / "database", poll_interval=0.002, thread_local=False)
        self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Re-entrant, so that callers can make one transaction of several store functions."""
        with self._thread_lock:
            if self._open:
                yield
                return
            try:
                with self._attached():
                    self._connection.begin()
                    self._open = True
                    try:
                        yield
                    except BaseException:
                        with suppress(duckdb.Error):
                            self._connection.rollback()
                        raise
                    finally:
                        self._open = False
                    self._connection.commit()
            except (duckdb.OperationalError, duckdb.FatalException) as error:
                raise AutoctxError(
                    f"Cannot use the database {self.path}: {error}. Check that the disk has room, that the "
                    "folder is writable, and that no other program has the file open."
                ) from error

    @contextmanager
    def bursts(self) -> Iterator[None]:
        """Within this, the file stays attached until another process asks for it, or for an idle moment."""
        self._lingering += 1
        try:
            yield
        finally:
            self._lingering -= 1
            if not self._lingering:
                self._detach()

    @contextmanager
    def _attached(self) -> Iterator[None]:
        if self._on_disk and not self._file_lock.is_locked:
            self._attach()
        try:
            yield
        finally:
            self._used = time.monotonic()
            if not self._lingering:
                self._detach()

    def _attach(self) -> None:
        # A waiter holds the turnstile, so that a busy run cannot retake the lock for ever ahead of it.
        try:
            with flock.held(self._waiting, fcntl.LOCK_SH), self._turnstile.acquire(LOCK_SECONDS):
                self._file_lock.acquire(LOCK_SECONDS)
        except Timeout as error:
            raise AutoctxError(
                f"Another autoctx process has held {self.path} for {LOCK_SECONDS} s. Is it suspended?"
            ) from error
        try:
            if not self.path.exists():  # made aside, so that a kill cannot leave half a file
                new = self.locks / "new.duckdb"
                new.unlink(missing_ok=True)
                self._connection.execute(f"{_attach_sql(new)}; DETACH store")
                self.journal.unlink(missing_ok=True)  # of a database that was deleted
                new.replace(self.path)
            self._connection.execute(f"{_attach_sql(self.path)}; USE store")
        except BaseException:
            self._file_lock.release()
            raise
        if self._lingering:
            threading.Thread(target=self._give_way, daemon=True).start()

    def _give_way(self) -> None:
        # An error loses nothing: commits are already in the log, and the next transaction reports it.
        with suppress(duckdb.Error, OSError):
            while True:
                time.sleep(GLANCE_SECONDS)
                with self._thread_lock:
                    if not self._file_lock.is_locked:
                        return
                    if time.monotonic() - self._used > IDLE_SECONDS or flock.is_held(self._waiting):
                        return self._detach()

    def _detach(self) -> None:
        with self._thread_lock:
            if self._file_lock.is_locked:
                try:
                    self._connection.execute("USE memory; DETACH store")
                finally:
                    self._file_lock.release()

    def query(self, sql: str, *parameters: object) -> list[Row]:
        with self.transaction():
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, *parameters: object) -> Any:
        """As a numpy array, for more values than are worth an object each."""
        with self.transaction():
            return next(iter(self._connection.execute(sql, parameters).fetchnumpy().values()))

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Several rows go as a list per column: a parameter per value takes twenty times as long."""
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
        folder = files("autoctx.store.migrations")
        scripts = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
        with self.transaction():
            self.query("CREATE TABLE IF NOT EXISTS migrations (version INTEGER, applied_at VARCHAR)")
            version = self.value("SELECT coalesce(max(version), 0) FROM migrations")
            if version > max(scripts):
                raise AutoctxError(
                    f"{self.path} has format version {version}, and this autoctx reads up to {max(scripts)}. "
                    "Upgrade autoctx; the file is unchanged."
                )
            for number in sorted(number for number in scripts if number > version):
                self.query(scripts[number].read_text(encoding="utf-8"))
                self.insert("migrations", [{"version": number, "applied_at": now()}])
