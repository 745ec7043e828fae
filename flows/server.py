"""The Prefect server that a flow reports to: the user's own, that of `up`, or one for this run alone."""

import secrets
import socket
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import TimeoutExpired

from filelock import FileLock, Timeout

from autoctx.core import telemetry
from autoctx.core.errors import AutoctxError
from autoctx.core.workspace import Workspace
from autoctx.executors.processes import Process, Processes

START_SECONDS = 180
SETTINGS = {
    **telemetry.OFF,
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
    return home(workspace) / "up.url"


def served_by_up(workspace: Workspace) -> Server | None:
    """The file may be left from a crash, so it counts only while its lock is held."""
    with suppress(FileNotFoundError):
        url = address_file(workspace).read_text(encoding="utf-8")
        try:
            up_lock(workspace).acquire(timeout=0.2).lock.release()
        except Timeout:
            return Server(url, password(workspace))
    return None


def password(workspace: Workspace) -> str | None:
    given = workspace.settings.variable("PREFECT_API_AUTH_STRING")
    return given.value if given else None


@contextmanager
def server_for(workspace: Workspace) -> Iterator[Server]:
    if given := workspace.settings.variable("PREFECT_API_URL"):
        yield Server(given.value, password(workspace), ours=False)
    elif running := served_by_up(workspace):
        yield running
    else:
        with embedded(home(workspace), workspace.settings.environ) as server:
            yield server


def environment(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Keeps the user's own Prefect profile, and its database, out of it."""
    ours = {name: value for name, value in environ.items() if not name.startswith("PREFECT_")}
    return ours | SETTINGS | {"PREFECT_HOME": str(folder)}


@contextmanager
def embedded(folder: Path, environ: dict[str, str]) -> Iterator[Server]:
    """Prefect's own temporary server outlives a kill -9, and would migrate the user's ~/.prefect."""
    folder.mkdir(parents=True, exist_ok=True)
    auth = f"autoctx:{secrets.token_hex(16)}"
    with closing(Processes(folder, environment(folder, environ))) as processes:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = Server(f"http://127.0.0.1:{listener.getsockname()[1]}/api", auth)
            process = launch(processes, folder, listener, server, EPHEMERAL)
        yield server
        end(process)


def launch(
    processes: Processes, folder: Path, listener: socket.socket, server: Server, settings: Mapping[str, str]
) -> Process:
    log, migrated = folder / "server.log", folder / "migrated"
    argv = [sys.executable, "-P", "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    argv += ["--fd", str(listener.fileno()), "--log-level", "error", "--lifespan", "on"]
    argv += ["--timeout-graceful-shutdown", "3"]
    auth = {"PREFECT_SERVER_API_AUTH_STRING": server.auth} if server.auth else {}
    with (
        FileLock(folder / "start.lock"),
        log.open("wb") as out,
    ):  # two first starts would race in the migration
        if not migrated.exists():  # a kill in the first migration leaves a database that never opens
            for leftover in folder.glob("prefect.db*"):
                leftover.unlink()
        process = processes.start(argv, {**settings, **auth}, output=out, pass_fds=[listener.fileno()])
        _wait_until_up(server, process, log)
        migrated.touch()
    return process


def end(process: Process) -> None:
    process.terminate()  # it writes out its last events
    with suppress(TimeoutExpired):
        process.wait(10)


def _wait_until_up(server: Server, process: Process, log: Path) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{server.api_url}/health", timeout=1):
            return
        time.sleep(0.1)
    raise AutoctxError(
        f"The Prefect server did not start; see {log}. Its folder holds only Prefect's "
        "history, so deleting it is safe. Or set PREFECT_API_URL to a server of your own."
    )
