"""The Prefect server that a flow reports to: the user's own, or one that lives as long as the run."""

import secrets
import socket
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import TimeoutExpired

from filelock import FileLock

from autoctx.core.errors import AutoctxError
from autoctx.core.workspace import Workspace
from autoctx.executors.processes import Process, Processes

START_SECONDS = 180
SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_UI_ENABLED": "false",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    # With the defaults, most of the history of fast tasks is lost.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}


@dataclass(frozen=True)
class Server:
    api_url: str
    auth: str | None = None


def home(workspace: Workspace) -> Path:
    return workspace.runs / ".prefect"


@contextmanager
def server_for(workspace: Workspace) -> Iterator[Server]:
    if given := workspace.settings.variable("PREFECT_API_URL"):
        yield Server(given.value)
    else:
        with embedded(home(workspace), workspace.settings.environ) as server:
            yield server


@contextmanager
def embedded(folder: Path, environ: dict[str, str]) -> Iterator[Server]:
    """Prefect's own temporary server outlives a kill -9, and would migrate the user's ~/.prefect."""
    folder.mkdir(parents=True, exist_ok=True)
    auth = f"autoctx:{secrets.token_hex(16)}"
    ours = {name: value for name, value in environ.items() if not name.startswith("PREFECT_")}
    processes = Processes(
        folder, ours | SETTINGS | {"PREFECT_HOME": str(folder), "PREFECT_SERVER_API_AUTH_STRING": auth}
    )
    with ExitStack() as stack:
        stack.callback(processes.close)
        log = folder / "server.log"
        # Two first starts would race in Prefect's migration.
        with (
            FileLock(folder / "start.lock"),
            socket.create_server(("127.0.0.1", 0)) as listener,
            log.open("wb") as out,
        ):
            migrated = folder / "migrated"
            if not migrated.exists():  # a kill in the first migration leaves a database that never opens
                for leftover in folder.glob("prefect.db*"):
                    leftover.unlink()
            server = Server(f"http://127.0.0.1:{listener.getsockname()[1]}/api", auth)
            argv = [
                sys.executable,
                "-P",
                "-m",
                "uvicorn",
                "--factory",
                "prefect.server.api.server:create_app",
            ]
            argv += ["--fd", str(listener.fileno()), "--log-level", "error", "--lifespan", "on"]
            process = processes.start(argv, output=out, pass_fds=[listener.fileno()])
            listener.close()
            _wait_until_up(server, process, log)
            migrated.touch()
        yield server
        process.terminate()  # it writes out its last events
        with suppress(TimeoutExpired):
            process.wait(10)


def _wait_until_up(server: Server, process: Process, log: Path) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{server.api_url}/health", timeout=START_SECONDS):
            return
        time.sleep(0.1)
    raise AutoctxError(
        f"The embedded Prefect server did not start; see {log}. Its folder holds only Prefect's "
        "history, so deleting it is safe. Or set PREFECT_API_URL to a server of your own."
    )
