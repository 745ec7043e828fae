"""`autoctx up`: a Prefect server with its UI, and a runner for the deployments. Each restarts if it dies."""

import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired

from filelock import Timeout

from autoctx.core.errors import explained
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace, make_folder, restrict
from autoctx.executors.process import Process, Processes, in_background, listening, proxy_bypass
from autoctx.ledger.accounts import Stop
from autoctx.orchestration import server
from autoctx.orchestration.server import Server
from autoctx.reports import files
from autoctx.runtime.live import Watch
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError, InputError

READY = "autoctx: serving"

TICK_SECONDS = 1.0
GRACE_SECONDS = 120
Say = Callable[[str], None]


@dataclass(frozen=True)
class Access:
    """How to reach Prefect. A password that the user chose is neither shown nor stored."""

    ui_url: str
    ui_link: str
    api_url: str
    auth_string: str | None

    @property
    def exports(self) -> list[str]:
        variables = {server.URL: self.api_url, server.PASSWORD: self.auth_string}
        return [f"export {name}={value}" for name, value in variables.items() if value]


class Services:
    def __init__(
        self, workspace: Workspace, listener: socket.socket, processes: Processes, secret: str
    ) -> None:
        self.folder, self.listener, self.processes = server.home(workspace), listener, processes
        self.ui_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        own, made = server.own_password(workspace), f"{server.USER}:{secret}"
        self.address = Server(f"{self.ui_url}/api", own or made)
        link = self.ui_url if own else f"{self.ui_url}{server.SIGN_IN}?token={secret}"
        self.access = Access(self.ui_url, link, self.address.api_url, None if own else made)
        self.server: Process | None = None
        self.runner: Process | None = None

    def start_server(self) -> None:
        """Start the server. The socket stays open here, so that callers wait through a restart."""
        port = self.listener.getsockname()[1]
        settings = {
            "PREFECT_UI_API_URL": "/api",
            "PREFECT_UI_STATIC_DIRECTORY": str(self.folder / "ui"),
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{self.ui_url},http://localhost:{port}",
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
        }
        self._end(self.server)
        self.server = server.launch(self.processes, self.folder, self.listener, self.address, settings)

    @contextmanager
    def keeping_server(self, say: Say) -> Iterator[Future[None]]:
        """Restart a dead server from a thread of its own, since one that calls it would wait."""
        over = threading.Event()

        def keep() -> None:
            with self.listener:  # if no server starts, callers are refused, and do not wait
                while not over.wait(TICK_SECONDS):
                    if self.server and self.server.poll() is not None:
                        say("Warning: the Prefect server died, and is started again.")
                        self.start_server()

        keeper = in_background(keep)
        try:
            yield keeper
        finally:
            over.set()
        keeper.result()
        if self.server:
            server.end(self.server)

    def start_runner(self) -> None:
        """Start the runner, which registers the deployments and takes no work until `cue_runner`."""

        log = self.folder / "runner.log"
        settings = {server.URL: self.address.api_url, server.PASSWORD: self.address.auth or ""}
        settings |= {"PREFECT_LOGGING_COLORS": "false"} | proxy_bypass(self.processes.environ)
        self._end(self.runner)
        shutil.rmtree(self.folder / "storage", ignore_errors=True)
        with log.open("wb") as out:
            argv = [sys.executable, "-P", "-c", "from autoctx.flows.serve import main; main()"]
            self.runner = self.processes.start(argv, settings, output=out)
        while READY.encode() not in log.read_bytes():
            if self.runner.poll() is not None:
                raise AutoctxError(f"The deployments could not be served; see {log}.")
            time.sleep(0.1)

    def cue_runner(self) -> None:
        """Signal the runner. The first cue starts its work, and the second winds it down."""
        if self.runner and self.runner.stdin:
            self.runner.stdin.write(b"\n")

    def wind_down(self) -> None:
        """Have the runner ask each flow run to end at a safe point, and wait for it."""
        if self.runner and self.runner.poll() is None:
            self.cue_runner()
            with suppress(TimeoutExpired):
                self.runner.wait(GRACE_SECONDS)

    def _end(self, process: Process | None) -> None:
        if process:
            self.processes.end(process)


def up(ws: Workspace, port: int, slots: int, secret: str, say: Say, ready: Callable[[Access], None]) -> None:
    """Serve until Ctrl-C or SIGTERM. `secret` guards the server, unless the user has set a password."""
    stop, db = Stop(), Database(ws.prepared_database())
    with _services(ws, port, secret) as services, ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.enter_context(stop.on_signal(number, lambda: "shutdown"))
        starting = in_background(services.start_server)
        from prefect.client.orchestration import get_client

        from autoctx.orchestration.dispatcher import Dispatcher
        from autoctx.orchestration.engine import connected

        starting.result()
        keeper = stack.enter_context(services.keeping_server(say))
        stack.enter_context(connected(services.address))
        client = stack.enter_context(get_client(sync_client=True))
        dispatcher, complaint, watch = None, "", Watch(ws, db, say)
        while not stop.reason and not keeper.done():
            if dispatcher is None or (services.runner and services.runner.poll() is not None):
                services.start_runner()
                first, dispatcher = dispatcher is None, Dispatcher(ws, db, client, slots, say)
                dispatcher.recover()
                services.cue_runner()
                if first:
                    files.write(server.address_file(ws), "\n".join([*services.access.exports, ""]))
                    restrict(server.address_file(ws))
                    ready(services.access)
            try:
                watch.tick()
                dispatcher.tick()
            except Exception as error:  # a night must not end because one look at the server failed
                if complaint != (complaint := brief(explained(error), 200)):
                    say(f"Warning: {complaint}")
            time.sleep(TICK_SECONDS)
        server.address_file(ws).unlink(missing_ok=True)
        say("Finishing the calls in flight. The next `up` goes on with what is unfinished.")
        services.wind_down()


@contextmanager
def _services(ws: Workspace, port: int, secret: str) -> Iterator[Services]:
    folder = server.home(ws)
    make_folder(folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(server.up_lock(ws).acquire(timeout=2))
        except Timeout as error:
            where = server.served_by_up(ws)
            at = f" at {where.api_url.removesuffix('/api')}" if where else ""
            raise InputError(f"`autoctx up` is already running in this workspace{at}.") from error
        server.address_file(ws).unlink(missing_ok=True)
        try:
            listener = stack.enter_context(listening(("127.0.0.1", port)))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: it is in use or not allowed. Choose another with --port."
            ) from error
        processes = Processes(ws.root, server.environment(folder, ws.settings.environ))
        yield Services(ws, listener, stack.enter_context(closing(processes)), secret)
