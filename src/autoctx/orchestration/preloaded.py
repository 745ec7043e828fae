"""The warm process, from inside: it loads Prefect's server once, and forks a server for each run.

A fork keeps its history in the run's workspace, and ends when the run hangs up or dies. The process itself
never opens a workspace. `warm.py` starts it, with the first run's line as its standard input.
"""

import asyncio
import gc
import os
import shutil
import signal
import socket
import sqlite3
import sys
import threading
import time
import traceback
from contextlib import closing, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from autoctx.core.workspace import new_secret
from autoctx.executors.process import listening
from autoctx.orchestration import server
from autoctx.orchestration.warm import ANSWER_SECONDS, Line, Warm

if TYPE_CHECKING:
    from fastapi import FastAPI

TICK_SECONDS = 1.0


def load(auth: str) -> "FastAPI":
    """Build the server, and do ahead of time what its first request would. It starts no thread."""
    os.environ["PREFECT_SERVER_API_AUTH_STRING"] = auth
    # A relative path, so that each fork opens the database of the folder that it has moved to.
    os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{server.HISTORY}"
    gc.disable()
    import httpx2
    from prefect.plugins import load_prefect_collections
    from prefect.server.api.server import create_app
    from sqlalchemy.orm import configure_mappers

    async def build_routes() -> None:
        login = httpx2.BasicAuth(*auth.split(":"))
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), auth=login) as client:
            await client.get("http://127.0.0.1/api/no/such/route")

    app = create_app()
    asyncio.run(build_routes())
    load_prefect_collections()
    configure_mappers()
    gc.freeze()
    gc.enable()
    return app


class Parent:
    def __init__(self, path: Path | None) -> None:
        self.path, self.auth, self.prefect = path, f"{server.USER}:{new_secret()}", version("prefect")
        self.app = load(self.auth)
        self.forks: set[int] = set()
        self.idle_seconds, self.used = 0.0, time.monotonic()
        self.listener = socket.socket(socket.AF_UNIX)

    def serve(self, first: Line) -> None:
        """Answer requests until it has been idle for long enough, is stopped, or another takes its socket."""
        own = self._listen()
        self._answer(first)
        _write_to(Path(os.devnull))
        while own and self._socket() == own:
            self._reap()
            if not self.forks and time.monotonic() - self.used > self.idle_seconds:
                self._leave()
            with suppress(TimeoutError):
                self._answer(Line(self.listener.accept()[0]))

    def _reap(self) -> None:
        if self.forks:
            self.used = time.monotonic()
        self.forks = {pid for pid in self.forks if os.waitpid(pid, os.WNOHANG)[0] == 0}

    def _listen(self) -> int | None:
        """Take the socket over from any process that has it, since that one did not answer."""
        with suppress(OSError):
            if self.path:
                self.listener.bind(str(new := self.path.with_name(str(os.getpid()))))
                self.listener.listen()
                self.listener.settimeout(TICK_SECONDS)
                own = new.stat().st_ino
                new.replace(self.path)
                return own
        return None

    def _socket(self) -> int | None:
        with suppress(OSError):
            return self.path.stat().st_ino if self.path else None
        return None

    def _leave(self) -> NoReturn:
        if self.path:
            self.path.unlink(missing_ok=True)
        os._exit(0)

    def _answer(self, line: Line) -> None:
        with closing(line):
            asked = line.read(ANSWER_SECONDS) or {}
            self._reap()
            if "folder" in asked:
                self.idle_seconds, self.used = asked["idle_seconds"], time.monotonic()
                if (pid := os.fork()) == 0:
                    self._be_fork(line, Path(asked["folder"]))
                self.forks.add(pid)
            else:
                left = max(self.idle_seconds - (time.monotonic() - self.used), 0) / 60
                line.send(**asdict(Warm(os.getpid(), self.prefect, sys.executable, len(self.forks), left)))
                if asked.get("stop"):
                    self._leave()

    def _be_fork(self, line: Line, folder: Path) -> NoReturn:
        try:
            self.listener.close()
            os.chdir(folder)
            _write_to(folder / server.LOG)
            line.send(pid=os.getpid())
            blank = self.path and self.path.with_name(f"blank-{self.prefect}.db")
            serve_run(self.app, self.auth, line, folder, blank)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)


def _write_to(log: Path) -> None:
    with log.open("ab") as out:
        os.dup2(out.fileno(), 1)
        os.dup2(out.fileno(), 2)


def serve_run(app: "FastAPI", auth: str, line: Line, folder: Path, blank: Path | None) -> None:
    """Serve on a free port of loopback, until the line is hung up.

    `blank` is a database with no history, which spares a new workspace Prefect's slow first migration.
    """
    import uvicorn

    history, listener = folder / server.HISTORY, listening(("127.0.0.1", 0))

    class Serving(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with server.migrating(folder):
                new = not history.exists()
                if new and blank and blank.exists():
                    shutil.copyfile(blank, history)
                await super().startup(sockets)
                if new and blank and not blank.exists():
                    _copy_database(history, blank)
            line.send(api_url=f"http://127.0.0.1:{listener.getsockname()[1]}/api", auth=auth)

    def end_with_the_line() -> None:
        line.read(None)
        serving.should_exit = True  # it writes out its last events
        time.sleep(server.END_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    serving = Serving(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=3))
    threading.Thread(target=end_with_the_line, daemon=True).start()
    serving.run([listener])


def _copy_database(source: Path, target: Path) -> None:
    part = target.with_name(f"{os.getpid()}.db")
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(source)) as database:
        database.execute("VACUUM INTO ?", [str(part)])
        part.replace(target)


def main() -> None:
    if os.fork() == 0:
        first = Line(socket.socket(fileno=os.dup(0)))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        Parent(Path(sys.argv[1]) if sys.argv[1:] else None).serve(first)
    os._exit(0)


if __name__ == "__main__":
    main()
