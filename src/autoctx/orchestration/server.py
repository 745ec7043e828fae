"""The Prefect server that a flow reports to: the user's own, that of `up`, or one for this run alone.

What is meant for our own server is kept away from the user's HTTP proxy.
"""

import os
import re
import socket
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from subprocess import TimeoutExpired

from dotenv import dotenv_values
from filelock import FileLock, Timeout

from autoctx.core import known
from autoctx.core.workspace import SECRET_LENGTH, Workspace, make_folder
from autoctx.executors.process import Process, Processes, proxy_bypass
from autoctx.orchestration import warm
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.telemetry import OFF

URL, PASSWORD = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"
USER, SIGN_IN = "autoctx", "/signin"
HISTORY, LOG = "prefect.db", "server.log"
START_SECONDS, END_SECONDS = 180, 10
SETTINGS = {
    **OFF,
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    # With the defaults, most of the history of fast tasks is lost.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}
EPHEMERAL = {"PREFECT_UI_ENABLED": "false", "PREFECT__SERVER_EPHEMERAL": "1"}


@dataclass(frozen=True)
class Server:
    api_url: str
    auth: str | None = None
    ours: bool = True


def home(workspace: Workspace) -> Path:
    return workspace.runs / ".prefect"


def up_lock(workspace: Workspace) -> FileLock:
    return FileLock(home(workspace) / "up.lock")


def address_file(workspace: Workspace) -> Path:
    """Says how to reach the server of `up`, in lines that a shell can run."""
    return home(workspace) / "up.env"


def served_by_up(workspace: Workspace) -> Server | None:
    """Return the server that `up` runs.

    The file may be left from a crash, so it counts only while its lock is held.
    """
    stated = dotenv_values(address_file(workspace))
    if url := stated.get(URL):
        try:
            up_lock(workspace).acquire(timeout=0.2).lock.release()
        except Timeout:
            return Server(url, stated.get(PASSWORD) or _given_password(workspace))
    return None


def _given_password(workspace: Workspace) -> str | None:
    given = workspace.settings.variable("PREFECT_API_AUTH_STRING")
    return given.value if given else None


def own_password(workspace: Workspace) -> str | None:
    """Return the password that the user chose for `up`.

    A shell may still hold one that an earlier `up` made.
    """
    given = _given_password(workspace)
    return None if given and re.fullmatch(f"{USER}:[0-9a-f]{{{SECRET_LENGTH}}}", given) else given


@contextmanager
def server_for(workspace: Workspace) -> Iterator[Server]:
    given, running = workspace.settings.variable("PREFECT_API_URL"), served_by_up(workspace)
    named = given and given.value.replace("//localhost:", "//127.0.0.1:").rstrip("/")
    if running and named in (None, running.api_url):
        yield running
    elif given:
        yield Server(given.value, _given_password(workspace), ours=False)
    else:
        minutes = workspace.settings.get(known.WARM_MINUTES)
        with embedded(home(workspace), workspace.settings.environ, minutes) as server:
            yield server


def environment(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Keeps the user's own Prefect profile, and its database, out of it."""
    ours = {name: value for name, value in environ.items() if not name.startswith("PREFECT_")}
    return ours | SETTINGS | {"PREFECT_HOME": str(folder)}


@contextmanager
def embedded(folder: Path, environ: Mapping[str, str], warm_minutes: float = 0) -> Iterator[Server]:
    """Have a private Prefect server for a while, with its history in `folder`.

    It is forked from the warm process, which then stays for `warm_minutes`. Prefect's own temporary server
    would outlive a kill -9, and migrate the user's ~/.prefect.
    """
    make_folder(folder := folder.absolute())
    environ, log = environment(folder, environ) | EPHEMERAL, folder / LOG
    address = warm.address(environ) if warm_minutes else None
    log.write_bytes(b"")
    with ExitStack() as stack:

        def forked(line: warm.Line | None, seconds: float) -> warm.Line | None:
            if line:
                stack.enter_context(closing(line)).send(folder=str(folder), idle_seconds=60 * warm_minutes)
                import_module("autoctx.orchestration.engine")  # the caller needs it next, and has to wait
                if line.read(seconds):
                    return line
                line.close()
            return None

        line = forked(warm.connect(address) if address else None, warm.ANSWER_SECONDS)
        line = line or forked(warm.start(address, environ, log), START_SECONDS)
        if not (line and (said := line.read(START_SECONDS))):
            raise _not_started(log)
        stack.callback(line.hang_up, END_SECONDS)
        yield Server(**said)


@contextmanager
def migrating(folder: Path) -> Iterator[None]:
    """Surround a server's start, since two first starts would race in the migration of its database."""
    with FileLock(folder / "start.lock"):
        if not (migrated := folder / "migrated").exists():
            for leftover in folder.glob(f"{HISTORY}*"):  # a kill in the first one leaves it unable to open
                leftover.unlink()
        yield
        migrated.touch()


def launch(
    processes: Processes, folder: Path, listener: socket.socket, server: Server, settings: Mapping[str, str]
) -> Process:
    """Start the server of `up`, which has the UI and the scheduler too."""
    log = folder / LOG
    argv = [sys.executable, "-P", "-m", "uvicorn", "--factory", "autoctx.orchestration.signin:create_app"]
    argv += ["--fd", str(listener.fileno()), "--log-level", "error", "--lifespan", "on"]
    argv += ["--timeout-graceful-shutdown", "3"]
    auth = {"PREFECT_SERVER_API_AUTH_STRING": server.auth} if server.auth else {}
    with migrating(folder), log.open("wb") as out:
        process = processes.start(argv, {**settings, **auth}, output=out, pass_fds=[listener.fileno()])
        _wait_until_up(server, process, log)
    return process


def end(process: Process) -> None:
    process.terminate()  # it writes out its last events
    with suppress(TimeoutExpired):
        process.wait(END_SECONDS)


def _wait_until_up(server: Server, process: Process, log: Path) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{server.api_url}/health", timeout=1):
            return
        time.sleep(0.1)
    raise _not_started(log)


def _not_started(log: Path) -> AutoctxError:
    return AutoctxError(
        f"The Prefect server did not start; see {log}. Its folder holds only Prefect's "
        "history, so deleting it is safe. Or set PREFECT_API_URL to a server of your own."
    )


@contextmanager
def proxy_bypassed() -> Iterator[None]:
    """Exempt loopback from a proxy in this process, for which Prefect's clients have no setting."""
    added, before = proxy_bypass(os.environ), os.environ.get("no_proxy")
    os.environ.update(added)
    try:
        yield
    finally:
        if before is not None:
            os.environ["no_proxy"] = before
        elif added:
            os.environ.pop("no_proxy", None)
