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
from subprocess import TimeoutExpired

from filelock import Timeout

from autoctx.core.errors import AutoctxError, InputError, explained
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.executors.deadline import in_background
from autoctx.executors.processes import Process, Processes
from autoctx.flows import proxy, server
from autoctx.flows.server import Server
from autoctx.ledger.stop import Stop
from autoctx.reports import files
from autoctx.store.database import Database

TICK_SECONDS = 1.0
GRACE_SECONDS = 120
Say = Callable[[str], None]


class Services:
    def __init__(self, place: Workspace, listener: socket.socket, processes: Processes) -> None:
        self.folder, self.listener, self.processes = server.home(place), listener, processes
        self.ui_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.address = Server(f"{self.ui_url}/api", server.password(place))
        self.server: Process | None = None
        self.runner: Process | None = None

    def start_server(self) -> None:
        """The socket stays open here, so that callers wait through a restart."""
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
        """A thread that calls the server would wait for a dead one, so another has to restart it."""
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
        """It registers the deployments, and takes no work until `cue_runner`."""
        from autoctx.flows.runner import READY

        log = self.folder / "runner.log"
        settings = {"PREFECT_API_URL": self.address.api_url, "PREFECT_LOGGING_COLORS": "false"}
        settings |= {"PREFECT_API_AUTH_STRING": self.address.auth} if self.address.auth else {}
        settings |= proxy.bypass(self.processes.environ)
        self._end(self.runner)
        shutil.rmtree(self.folder / "storage", ignore_errors=True)
        with log.open("wb") as out:
            argv = [sys.executable, "-P", "-c", "from autoctx.flows.runner import main; main()"]
            self.runner = self.processes.start(argv, settings, output=out)
        while READY.encode() not in log.read_bytes():
            if self.runner.poll() is not None:
                raise AutoctxError(f"The deployments could not be served; see {log}.")
            time.sleep(0.1)

    def cue_runner(self) -> None:
        """The first cue starts its work, and the second winds it down."""
        if self.runner and self.runner.stdin:
            self.runner.stdin.write(b"\n")

    def wind_down(self) -> None:
        """The runner asks each flow run to end at a safe point, and waits for it."""
        if self.runner and self.runner.poll() is None:
            self.cue_runner()
            with suppress(TimeoutExpired):
                self.runner.wait(GRACE_SECONDS)

    def _end(self, process: Process | None) -> None:
        if process:
            self.processes.end(process)


def up(place: Workspace, port: int, slots: int, say: Say, ready: Callable[[str, str], None]) -> None:
    """Returns after Ctrl-C or SIGTERM. `ready` gets the addresses of the UI and the API."""
    stop, db = Stop(), Database(place.database)
    with _services(place, port) as services, ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.enter_context(stop.on_signal(number, lambda: "shutdown"))
        starting = in_background(services.start_server)
        from prefect.client.orchestration import get_client

        from autoctx.flows.dispatcher import Dispatcher
        from autoctx.flows.engine import connected

        starting.result()
        keeper = stack.enter_context(services.keeping_server(say))
        stack.enter_context(connected(services.address))
        client = stack.enter_context(get_client(sync_client=True))
        dispatcher, complaint = None, ""
        while not stop.reason and not keeper.done():
            if dispatcher is None or (services.runner and services.runner.poll() is not None):
                services.start_runner()
                first, dispatcher = dispatcher is None, Dispatcher(place, db, client, slots, say)
                dispatcher.recover()
                services.cue_runner()
                if first:
                    files.write(server.address_file(place), services.address.api_url)
                    ready(services.ui_url, services.address.api_url)
            try:
                dispatcher.tick()
            except Exception as error:  # a night must not end because one look at the server failed
                if complaint != (complaint := brief(explained(error), 200)):
                    say(f"Warning: {complaint}")
            time.sleep(TICK_SECONDS)
        server.address_file(place).unlink(missing_ok=True)
        say("Finishing the calls in flight. The next `up` goes on with what is unfinished.")
        services.wind_down()


@contextmanager
def _services(place: Workspace, port: int) -> Iterator[Services]:
    folder = server.home(place)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(server.up_lock(place).acquire(timeout=2))
        except Timeout as error:
            where = server.served_by_up(place)
            at = f" at {where.api_url.removesuffix('/api')}" if where else ""
            raise InputError(f"`autoctx up` is already running in this workspace{at}.") from error
        server.address_file(place).unlink(missing_ok=True)
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=1024))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: it is in use or not allowed. Choose another with --port."
            ) from error
        processes = Processes(place.root, server.environment(folder, place.settings.environ))
        yield Services(place, listener, stack.enter_context(closing(processes)))
