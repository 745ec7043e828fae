"""The last good copy of what a scenario serves, kept up to date from a folder or a server."""

import hashlib
import logging
import os
import threading
import time
import uuid
from pathlib import Path

from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.served import ServedFile
from autoctx_runtime.server import Server
from autoctx_runtime.text import digest

log = logging.getLogger("autoctx_runtime")
DRAFT_SECONDS = 900.0
"""A live trial's draft is unproven, so it is shown only this long after the source was last read."""


def write_privately(path: Path, content: bytes) -> None:
    """Write a file whole, for its owner alone, since it may hold customers' rows."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(content)
    partial.replace(path)


class Copy:
    def __init__(self, scenario: str) -> None:
        self._scenario, self._fault, self._seen = scenario, "", 0.0
        self._served: ServedFile | None = None

    def current(self) -> ServedFile:
        """Return what is served. Only a first load can fail."""
        raise NotImplementedError

    @property
    def recent(self) -> bool:
        return abs(time.time() - self._seen) < DRAFT_SECONDS  # the monotonic clock stops in sleep

    def _update(self) -> ServedFile:
        try:
            self._fetch()
            self._fault, self._seen = "", time.time()
        except AutoctxError as error:
            if self._served is None:
                raise
            if str(error) != self._fault:
                log.warning("The last copy of %s is still served. %s", self._scenario, error)
            self._fault = str(error)
        assert self._served
        return self._served

    def _fetch(self) -> None:
        raise NotImplementedError


class FromFolder(Copy):
    def __init__(self, scenario: str, source: Path) -> None:
        super().__init__(scenario)
        active = Path(scenario, "context_bundles", "active.json")
        self._source, self._stamp = source, (0, 0, 0)
        self._places = [source, source / "knowledge" / active, source / active, source / f"{scenario}.json"]

    def current(self) -> ServedFile:
        return self._update()

    def _fetch(self) -> None:
        try:
            if (path := next(filter(Path.is_file, self._places), None)) is None:
                raise InputError(
                    f"{self._source} holds no scenario {self._scenario!r}. Give a workspace, its folder "
                    "knowledge, or a file from `autoctx export`."
                )
            status = path.stat()
            if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._stamp:
                served = ServedFile(path, path.read_bytes())
                if path == self._source and served.scenario not in (None, self._scenario):
                    raise InputError(
                        f"{path} is of the scenario {served.scenario!r}, not {self._scenario!r}."
                    )
                self._served, self._stamp = served, stamp
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


class FromServer(Copy):
    """Asks in the background once it has a copy, so that no request of production waits for the server."""

    def __init__(self, scenario: str, server: Server, refresh: float, cache: Path | None) -> None:
        super().__init__(scenario)
        self._server, self._refresh, self._known = server, refresh, ""
        self._file = cache and cache / f"{digest(server.url, scenario)}.json"
        self._closed, self._watching = False, 0
        self._firsts: dict[int, threading.Lock] = {}
        """By process, since a lock may be held at a fork."""
        self._failed: tuple[float, AutoctxError] | None = None

    def current(self) -> ServedFile:
        if self._watching != (process := os.getpid()):  # a fork ends the thread, and leaves the copy to age
            asked = time.monotonic()
            with self._firsts.setdefault(process, threading.Lock()):
                if self._watching != process:
                    self._load_first(asked)
                    threading.Thread(target=self._watch, name="autoctx refresh", daemon=True).start()
                    self._watching = process
        assert self._served
        return self._served

    def _load_first(self, asked: float) -> None:
        """Load the first copy. Callers that waited for a failed try share its error."""
        if self._failed and self._failed[0] > asked:
            raise self._failed[1]
        if self._served is None:
            self._from_cache()
        try:
            self._update()
        except AutoctxError as error:
            self._failed = time.monotonic(), error
            raise

    def close(self) -> None:
        self._closed = True

    def _watch(self) -> None:
        time.sleep(self._refresh)
        while not self._closed:
            self._update()
            time.sleep(self._refresh)

    def _from_cache(self) -> None:
        try:
            if self._file and self._file.exists():
                self._take(self._file.read_bytes())
        except (OSError, InputError) as error:
            log.warning("The cached copy of %s is not used. %s", self._scenario, error)

    def _take(self, content: bytes) -> None:
        self._served = ServedFile(f"What {self._server.url} serves", content)
        self._known = hashlib.sha256(content).hexdigest()

    def _fetch(self) -> None:
        content = self._server.ask(self._scenario, f"served?known={self._known}")
        if content or not self._known:
            self._take(content)
            try:
                if self._file:
                    write_privately(self._file, content)
            except OSError as error:
                log.warning("%s is not cached: %s", self._scenario, error)
