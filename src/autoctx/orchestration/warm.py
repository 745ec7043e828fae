"""The warm process, from outside: finding it, asking it for a run's Prefect server, and ending it.

Loading Prefect's server takes seconds. So one process keeps it loaded, and forks a server for each run.
It holds no data, no key and no port, and is reached by a socket in a folder that only its user may open.
`preloaded.py` is that process. Requests and replies are lines of JSON.
"""

import json
import math
import os
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from autoctx_runtime.secrets import withheld
from autoctx_runtime.text import count, digest
from autoctx_runtime.version import VERSION

ANSWER_SECONDS = 5.0
PROGRAM = "autoctx.orchestration.preloaded"


@dataclass(frozen=True)
class Warm:
    """What a warm process says of itself."""

    pid: int
    prefect: str
    python: str
    runs: int
    minutes_left: float
    """Until it ends by itself, counted from when no run uses it."""

    def describe(self) -> str:
        ends = f"ends in {count(math.ceil(self.minutes_left), 'minute')} unless a run starts"
        state = f"is in use by {count(self.runs, 'run')}" if self.runs else ends
        return f"Process {self.pid} (Prefect {self.prefect}, {self.python}) {state}. `--stop` ends it now."


class Line:
    """One end of a connection to the warm process. A server lasts as long as the line that asked for it."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._lines = connection, connection.makefile("rb")

    def send(self, **message: object) -> None:
        with suppress(OSError):  # the other end has gone, which the next read shows
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def read(self, seconds: float | None) -> dict[str, Any] | None:
        """Return the next message, or None if the other end has gone or stays silent for that long."""
        with suppress(OSError, ValueError):
            self.connection.settimeout(seconds)
            return dict(json.loads(self._lines.readline()))
        return None

    def hang_up(self, seconds: float) -> None:
        """Say that nothing more will come, and wait for the other end to go."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
        self.read(seconds)

    def close(self) -> None:
        self._lines.close()
        self.connection.close()


def folder(environ: Mapping[str, str]) -> Path | None:
    """Return this user's folder for the sockets, or None if there can be none that is theirs alone."""
    path = Path(environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), f"autoctx-user-{os.getuid()}")
    with suppress(OSError):
        path.mkdir(stat.S_IRWXU, exist_ok=True)
        found = path.lstat()
        if found.st_uid == os.getuid() and found.st_mode & ~stat.S_ISGID == stat.S_IFDIR | stat.S_IRWXU:
            return path.absolute()
    return None


def address(environ: Mapping[str, str]) -> Path | None:
    """Return the socket of the process that has loaded just what a new one would.

    Any install changes the folder of packages, so after an upgrade the old process is never asked again.
    """
    origins = [Path(spec.origin) for spec in map(find_spec, ("prefect", PROGRAM)) if spec and spec.origin]
    code = [(str(path), path.stat().st_mtime_ns) for path in (*origins, origins[0].parents[1])]
    settings = {name: value for name, value in environ.items() if name.startswith(("PREFECT_", "PYTHON"))}
    settings.pop("PREFECT_HOME", None)
    own = folder(environ)
    return own and own / f"{digest([VERSION, sys.executable, code, settings])[:12]}.sock"


def connect(path: Path) -> Line | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(ANSWER_SECONDS)
        connection.connect(str(path))
    except OSError:
        connection.close()
        return None
    return Line(connection)


def start(path: Path | None, environ: Mapping[str, str], log: Path) -> Line:
    """Start a process, and return a line to it. With no `path` to listen at, it serves that line alone."""
    ours, theirs = socket.socketpair()
    home = path.parent if path else log.parent
    with theirs, log.open("ab") as out:
        subprocess.run(  # it returns at once, having left a child that is nobody's to wait for
            [sys.executable, "-P", "-m", PROGRAM, *([str(path)] if path else [])],
            stdin=theirs.fileno(),
            stdout=out,
            stderr=out,
            cwd=home,
            env=withheld(environ) | {"PREFECT_HOME": str(home)},
            start_new_session=True,
            check=False,
        )
    return Line(ours)


def running(environ: Mapping[str, str], *, stop: bool = False) -> list[Warm]:
    """Return this user's warm processes, one for each installation. Stopping them harms no run."""
    found, own = [], folder(environ)
    for path in sorted(own.glob("*.sock")) if own else ():
        if line := connect(path):
            with closing(line):
                line.send(stop=stop)
                if said := line.read(ANSWER_SECONDS):
                    found.append(Warm(**said))
                    line.hang_up(ANSWER_SECONDS)
    return found
