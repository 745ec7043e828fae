"""Child processes that end, with their own children, when their owner closes or dies.

All talk with them is within limits on time and output, and a program that is broken is told from one whose
own provider is throttling it. `within` limits work that cannot be killed, such as a Python callable.
"""

import contextlib
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar, cast

from autoctx.core import limits
from autoctx.core.errors import CallError, Halt
from autoctx.core.model import Finished, Invocation
from autoctx.core.text import brief
from autoctx.executors.reaper import kill_descendants
from autoctx_runtime import secrets
from autoctx_runtime.secrets import scrub_error

Process = subprocess.Popen[bytes]
IMPORT_SECONDS = 300.0


class Processes:
    def __init__(
        self,
        cwd: Path,
        environ: Mapping[str, str],
        *,
        descendants: bool = False,
        import_seconds: float = IMPORT_SECONDS,
    ) -> None:
        """Track child processes. With `descendants`, those that have left a child's group end with it too."""
        self.cwd, self.environ, self._descendants = cwd, environ, descendants
        self.import_seconds = import_seconds
        """How long a worker may take to load a user's function."""
        self._lock = threading.Lock()
        self._reaper: Process | None = None
        self._live: set[Process] = set()
        self._closed = False

    def start(
        self,
        argv: Sequence[str],
        extra_environ: Mapping[str, str] | None = None,
        stdin: int | IO[bytes] = subprocess.PIPE,
        output: int | IO[bytes] = subprocess.PIPE,
        pass_fds: Sequence[int] = (),
        errors: IO[bytes] | None = None,
        keys: bool = True,
    ) -> Process:
        """Start a child in its own session, so that Ctrl-C does not break a call that has been paid for."""
        with self._lock:
            if self._closed:
                raise Halt("interrupted")
            if self._reaper is None:
                script = str(Path(__file__).with_name("reaper.py"))
                self._reaper = subprocess.Popen(
                    [sys.executable, "-IS", script],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=output,
                stderr=errors or output,
                bufsize=0,
                cwd=self.cwd,
                env={**(self.environ if keys else secrets.withheld(self.environ)), **(extra_environ or {})},
                start_new_session=True,
                pass_fds=pass_fds,
            )
            self._live.add(process)
            self._tell(f"{'*' if self._descendants else '+'}{process.pid}")
        return process

    def run(self, argv: Sequence[str], stdin: str, seconds: float) -> tuple[int | None, str]:
        """Run a program, and return its exit status (None if time ran out) and all that it printed."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(stdin.encode())
            given.seek(0)
            process, status = self.start(argv, stdin=given, output=printed), None
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(seconds)
            finally:
                self.end(process)
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - limits.LOG))
            return status, printed.read().decode(errors="replace")

    def end(self, process: Process) -> None:
        with self._lock:
            self._kill(process)
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe:
                pipe.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in list(self._live):
                self._kill(process)
            if self._reaper:
                self._reaper.communicate()
                self._reaper = None

    def _kill(self, process: Process) -> None:
        if process in self._live:
            self._live.remove(process)
            if self._descendants and process.poll() is None:
                kill_descendants(process.pid)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._tell(f"-{process.pid}")

    def _tell(self, line: str) -> None:
        if self._reaper and self._reaper.stdin:
            self._reaper.stdin.write(line.encode() + b"\n")


def listening(address: tuple[Any, ...], family: int = socket.AF_INET) -> socket.socket:
    """Open a server's port, with replies that leave at once.

    asyncio leaves Nagle's algorithm on for a socket that it is handed, and each reply would wait 40 ms.
    """
    listener = socket.create_server(address, family=family, backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def proxy_bypass(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that exempt loopback from a proxy, which HTTP clients do not do by themselves."""
    listed = environ.get("no_proxy", environ.get("NO_PROXY", ""))
    if listed == "*" or not any(name.lower().endswith("_proxy") for name in environ):
        return {}
    return {"no_proxy": f"{listed},127.0.0.1".lstrip(",")}


T = TypeVar("T")
_idle: list[SimpleQueue[Any]] = []
"""The inboxes of threads that `within` has used. Starting one for each call would slow a busy run."""
os.register_at_fork(after_in_child=_idle.clear)


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Run in a daemon thread, since a pool's threads would keep the process alive behind a hung call."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, work: Callable[[], T], *, retry: bool = False) -> T:
    """Run with a time limit, past which the work is abandoned, not ended."""
    try:
        inbox = _idle.pop()
    except IndexError:
        in_background(partial(_serve, inbox := SimpleQueue()))
    outbox: SimpleQueue[tuple[T, BaseException | None]] = SimpleQueue()
    inbox.put((work, outbox))
    try:
        result, error = outbox.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
    except Empty:
        raise timed_out(seconds, retry=retry) from None
    if error is not None:
        raise error
    return result


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        work, outbox = inbox.get()
        try:
            answer: tuple[Any, BaseException | None] = work(), None
        except BaseException as error:
            answer = None, error
        _idle.append(inbox)
        outbox.put(answer)
        del work, answer


def timed_out(seconds: float, *, retry: bool = False) -> CallError:
    return CallError(f"timed out after {seconds:.3g} s", retry=retry)


TRY_AGAIN = 75
"""The exit status that sysexits.h calls a temporary failure."""


def _sign(statuses: str, words: str) -> re.Pattern[str]:
    """Build a pattern for these HTTP statuses or words.

    A number alone proves nothing, so a status has to be called one, or to open the error's message.
    """
    called = r"(?:HTTP(?:/[\d.]+)?|status|code|error|returned|got)[\W_]{0,4}"
    return re.compile(rf"(?:(?:{called}|Exception: |^)(?:{statuses})(?![\w.-]\w))\b|{words}", re.I | re.M)


NO_ACCOUNT = _sign("401|402", r"insufficient_quota|credit balance|AuthenticationError|invalid.api.key")
THROTTLE = _sign(
    "429|503|529",
    r"rate.?limit|too.?many.?requests|throttl|overloaded|resource.?exhausted|quota.?exceeded|"
    r"(?:service|temporarily).?unavailable|^SystemExit: 75$",
)
OUTAGE = _sign(
    "408|500|502|504|52[0-4]",
    r"internal.?server.?error|bad.?gateway|gateway.?time.?out|deadline.?exceeded|RemoteProtocolError|"
    r"connect(?:ion)?.?(?:error|refused|reset|aborted|time)|(?:API|Read|Write|Pool)Timeout|TimeoutError|"
    r"ReadError|(?:request|operation) timed out|RemoteDisconnected|ServerDisconnected|gaierror|"
    r"name resolution|could not resolve host|failed to connect|fetch failed|socket hang up|"
    r"\bE(?:CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND|AI_AGAIN)\b",
)
OWN_BUG = re.compile(r"^(?:Key|Index|Name|Attribute|Type|Import|ModuleNotFound|Syntax|Assertion)Error\b")
"""Such an error names the program's own words, which may be `rate_limit`."""
FRAME = ("  File ", "    ", "\t")
"""How the lines of a stack trace begin. They quote source code, and not what went wrong."""


class Crash(CallError):
    """A program's own failure."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said
        """All that it said of the cause."""


def fault(message: str, said: str, given: Iterable[object] = (), retry_after: str | None = None) -> CallError:
    """Return the error for a program that failed and `said` why.

    Only a Crash says anything about its context. The texts that it was `given` are no evidence: an error may
    quote a ticket about a rate limit.
    """
    for text in given:
        if isinstance(text, str) and text.strip():
            for quoted in (text.strip(), repr(text.strip())[1:-1]):
                said = re.sub(rf"(?<!\w){re.escape(quoted)}(?!\w)", "", said) if quoted in said else said
    lines = (line for line in said.splitlines() if not (line.startswith(FRAME) or OWN_BUG.match(line)))
    said = "\n".join(lines)
    if NO_ACCOUNT.search(said):
        return CallError(message, billed=False)
    if THROTTLE.search(said):
        return CallError.rate_limited(message, retry_after)
    if OUTAGE.search(said):
        return CallError(message, retry=True, billed=False)
    return Crash(message, said)


KEPT_STDERR = 4096


def flooded(limit: int = limits.OUTPUT) -> CallError:
    return CallError(f"wrote more than the limit of {limits.size(limit)} of output")


def exchange(process: Process, timeout: float, line: bytes = b"", given: Iterable[str] = ()) -> bytes:
    """Wait for a process, and return its stdout. One that stays is sent a `line`, and replies with one.

    `given` has the texts of its input, which an error of its own may quote.
    """
    output, errors = listen(process, timeout, line)
    if process.returncode or (line and not output.endswith(b"\n")):
        said = (errors.strip() or output[-KEPT_STDERR:].strip()).decode(errors="replace")
        last_words = brief(scrub_error(" ".join(said.splitlines()[-1:])), 300)
        code = process.returncode
        ending = f"was killed by signal {-code}" if code < 0 else f"crashed with exit status {code}"
        message = f"{ending}: {last_words}" if last_words else ending
        if line or code < 0:  # what it printed before it died is no cause
            raise CallError(message)
        raise CallError.rate_limited(message, None) if code == TRY_AGAIN else fault(message, said, given)
    return output


def listen(process: Process, timeout: float, line: bytes = b"", *, tail: bool = False) -> tuple[bytes, bytes]:
    """Read stdout and the end of stderr. With `tail`, too much output loses its start and is no error."""
    stdin, stdout, stderr = (
        cast(IO[bytes], pipe) for pipe in (process.stdin, process.stdout, process.stderr)
    )
    deadline = time.monotonic() + timeout
    output, errors, unsent = b"", b"", memoryview(line)
    with selectors.DefaultSelector() as selector:
        if line:
            os.set_blocking(stdin.fileno(), False)
            selector.register(stdin, selectors.EVENT_WRITE)
        selector.register(stdout, selectors.EVENT_READ)
        selector.register(stderr, selectors.EVENT_READ)
        while not (line and output.endswith(b"\n")):
            if time.monotonic() > deadline:
                raise timed_out(timeout)
            # A process can exit while its child holds the pipes open, so their end is not waited for.
            exited = process.poll() is not None
            ready = selector.select(0 if exited else 0.05 if selector.get_map() else 0.001)
            if exited and not ready:
                break
            for key, _ in ready:
                if key.fileobj is stdin:
                    unsent = unsent[_write(key.fd, unsent) :]
                    if not unsent:
                        selector.unregister(stdin)
                elif not (chunk := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is stdout:
                    output += chunk
                else:
                    errors = (errors + chunk)[-KEPT_STDERR:]
            output = output[-KEPT_STDERR:] if tail else output
            if len(output) > limits.OUTPUT:
                raise flooded()
    return output, errors


def _write(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data[: 1 << 16])
    except BrokenPipeError:  # it has died, which its exit status will say
        return len(data)


GLANCE_SECONDS = 0.05


def invoke(
    command: Sequence[str], invocation: Invocation, cwd: Path, environ: Mapping[str, str], seconds: float
) -> Finished:
    """Run an agent's command once, or raise CallError.

    By then, or by its return, the program and its descendants have ended.
    """
    processes = Processes(cwd, {**environ, "PWD": str(cwd), **invocation.environ}, descendants=True)
    with tempfile.TemporaryDirectory(prefix="autoctx-") as folder, contextlib.closing(processes):
        given, printed, complained = (Path(folder, name) for name in ("in", "out", "err"))
        given.write_bytes(invocation.stdin.encode(errors="replace"))
        with given.open("rb") as stdin, printed.open("wb") as stdout, complained.open("wb") as stderr:
            source = subprocess.PIPE if invocation.is_last else stdin
            try:
                process = processes.start([*command, *invocation.arguments], None, source, stdout, (), stderr)
            except (OSError, ValueError) as error:
                raise CallError(f"could not start: {error}", billed=False) from error
        try:
            if process.stdin:
                in_background(lambda: _feed(process, given.read_bytes()))
            status = _wait(process, invocation, printed, complained, seconds)
        finally:
            processes.end(process)
        return Finished(status, *(p.read_bytes().decode(errors="replace") for p in (printed, complained)))


def _feed(process: Process, data: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):  # it has ended, which its output will explain
        while data and process.stdin:
            data = data[process.stdin.write(data) :]


def _wait(process: Process, invocation: Invocation, printed: Path, complained: Path, seconds: float) -> int:
    deadline = time.monotonic() + seconds
    with printed.open("rb") as output:
        while (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(min(left, GLANCE_SECONDS))
            if printed.stat().st_size + complained.stat().st_size > limits.LOG:
                raise flooded(limits.LOG)
            if process.returncode is not None:
                return process.returncode
            if invocation.is_last and any(map(invocation.is_last, _whole_lines(output))):
                return 0
    raise timed_out(seconds)


def _whole_lines(output: IO[bytes]) -> list[str]:
    *lines, unfinished = output.read().split(b"\n")
    output.seek(-len(unfinished), 1)
    return [line.decode(errors="replace") for line in lines]
