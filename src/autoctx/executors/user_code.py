"""Calls a user's code: a Python function, a command or a URL.

A function that is named runs in worker processes, and a command runs once per call, without a shell. All
async functions of a process share one event loop. An async client keeps its connections, and those belong to
the loop that opened them. So a new loop for each call would break any client that is made once, at the top of
a module.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException, InvalidURL
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.limits import read_json, texts_in
from autoctx.core.settings import Settings
from autoctx.core.text import brief
from autoctx.executors import worker
from autoctx.executors.process import (
    KEPT_STDERR,
    Process,
    Processes,
    exchange,
    fault,
    flooded,
    in_background,
    listen,
    timed_out,
    within,
)
from autoctx.executors.redirect import Redirect, redirecting
from autoctx_runtime.errors import InputError
from autoctx_runtime.secrets import VARIABLE, scrub_error

T = TypeVar("T")
STUCK_SECONDS = 5.0
_loops: list[asyncio.AbstractEventLoop] = []
"""At most one, which is started when it is first needed."""
_lock = threading.Lock()
os.register_at_fork(after_in_child=_loops.clear)


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            with redirecting(None):
                in_background(_loops[0].run_forever)
        return _loops[0]


async def _settled(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    """Await a call, and return its error as a value, since SystemExit would end the loop."""
    try:
        return await pending, None
    except BaseException as error:
        return None, error


def awaited(pending: Awaitable[T], seconds: float | None = None) -> T:
    """Waits from any thread but the loop's own. Past `seconds` the work is cancelled, with a CallError."""
    loop = _loop()
    future = asyncio.run_coroutine_threadsafe(_settled(pending), loop)
    if wait([future], seconds).not_done:
        future.cancel()
        drop_if_stuck()
        raise timed_out(seconds or 0)
    result, error = future.result()
    if error is not None:
        raise error
    return cast(T, result)


def drop_if_stuck() -> None:
    """Drop a loop that is stuck.

    A function that hangs without awaiting would take every later call with it.
    """
    for loop in list(_loops):
        turning = threading.Event()
        loop.call_soon_threadsafe(turning.set)
        if not turning.wait(STUCK_SECONDS):
            with _lock:
                _loops[:] = [other for other in _loops if other is not loop]


IMPORT_GRACE = 10.0
"""Loading a function may take this much longer than one call of it, since libraries are slow to import."""
SLOW_IMPORT = (
    " while it was being imported. Put what it does at the top of its file under "
    '`if __name__ == "__main__":`, or give it longer with --timeout and --max-minutes.'
)


def names_function(text: str) -> bool:
    return bool(re.fullmatch(r"([\w.]+|[^\s:]+\.py):[\w.]+", text))


def _result(line: str | bytes, arguments: worker.Arguments) -> Any:
    try:
        reply = read_json(line)
    except ValueError as error:
        raise CallError(f"returned a value that cannot be used: {error}") from error
    if "error" in reply:
        message = f"crashed with {scrub_error(reply['error'])[:300]}"
        raise fault(message, reply["causes"], texts_in(arguments), reply["retry_after"])
    return reply["result"]


class _Worker(NamedTuple):
    name: str
    process: Process


class NamedFunction:
    """A `module:function` that runs in worker processes, which are kept between calls.

    One that hangs or dies is killed and replaced.
    """

    def __init__(
        self, target: str, processes: Processes, environ: Callable[[str], Mapping[str, str]] = lambda _: {}
    ) -> None:
        """Start the first worker. `environ` gives each new one, by its name, variables of its own."""
        self.target, self.processes, self._environ = target, processes, environ
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        started = time.monotonic()
        try:
            first, loaded = self._start(processes.import_seconds)
        except CallError as error:
            advice = SLOW_IMPORT if str(error).startswith("timed out") else ""
            raise InputError(f"Cannot load {target} from {processes.cwd}: it {error}{advice}") from error
        self._idle.put(first)
        self._usual_start = time.monotonic() - started
        self.files = [Path(file) for file in loaded["files"] if file]
        """Of the module that was named, and of the one that defines the function."""
        self.parameters = [worker.Parameter(*parameter) for parameter in loaded["parameters"]]

    def _start(self, seconds: float) -> tuple[_Worker, dict[str, Any]]:
        argv, name = [sys.executable, "-P", "-m", worker.__name__, self.target, *sys.path], uuid.uuid4().hex
        process = self.processes.start(argv, self._environ(name))
        try:
            return _Worker(name, process), _result(exchange(process, seconds, b"{}\n"), {})
        except CallError:
            self.processes.end(process)
            raise

    def __call__(
        self, arguments: worker.Arguments, timeout: float, using: Callable[[str], None] = lambda _: None
    ) -> object:
        """Call the function. `using` is first told the name of the worker that will."""
        try:
            taken = self._idle.get_nowait()
        except Empty:
            taken = self._another(timeout)
        using(taken.name)
        try:
            line = exchange(taken.process, timeout, json.dumps(arguments).encode() + b"\n")
        except CallError:
            self.processes.end(taken.process)
            raise
        self._idle.put(taken)
        return _result(line, arguments)

    def _another(self, timeout: float) -> _Worker:
        """Start another worker. If that fails, it says nothing about the input that it was wanted for."""
        try:  # several may start at once, and share the cores
            return self._start(timeout + 10 * self._usual_start)[0]
        except CallError as error:
            raise CallError(f"could not be loaded again: it {error}", retry=True, billed=False) from error


class GivenFunction:
    """Runs in this process, so one that hangs cannot be killed: it is abandoned, or cancelled if async."""

    def __init__(self, function: worker.Function) -> None:
        self.function, self.parameters = function, worker.parameters_of(function)

    def __call__(
        self, arguments: worker.Arguments, timeout: float, redirect: Redirect | None = None
    ) -> object:
        def work() -> object:
            with redirecting(redirect):
                return worker.call(self.function, arguments, partial(awaited, seconds=timeout + 0.1))

        try:
            line = within(timeout, partial(worker.answer, work))
        except CallError:
            drop_if_stuck()  # before the next call is given to it
            raise
        if len(line) > limits.OUTPUT:
            raise flooded()
        return _result(line, arguments)


def words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot read the command {command!r}: {error}.") from error


class Command:
    def __init__(self, command: str, processes: Processes, *, keys: bool = True) -> None:
        """Check that the command can run. Without `keys`, its environment has none."""
        self.argv, self.processes, self._keys = words(command), processes, keys
        program = self.argv[0] if self.argv else ""
        place = str(processes.cwd / program) if "/" in program else program
        if not shutil.which(place, path=processes.environ.get("PATH")):
            hint = "make it executable and write ./ before it, or name its interpreter"
            fix = hint if (processes.cwd / program).is_file() else "check its name and PATH"
            raise InputError(f"Cannot run {program!r}: no such program was found; {fix}.")

    def __call__(self, stdin: str, timeout: float, environ: Mapping[str, str] | None = None) -> str:
        given = [stdin]
        with suppress(ValueError):  # a row of several columns comes as JSON
            given += texts_in(read_json(stdin))
        with self._started(self.argv, stdin, environ) as process:
            return exchange(process, timeout, given=given).decode(errors="replace")

    def status(self, stdin: str, timeout: float, fill: Mapping[str, str]) -> tuple[int, str]:
        """Run the command, and return its exit status and the end of what it printed.

        `fill` replaces placeholders in its arguments.
        """
        argv = self.argv
        for placeholder, value in fill.items():
            argv = [word.replace(placeholder, value) for word in argv]
        with self._started(argv, stdin, None) as process:
            said = b"\n".join(listen(process, timeout, tail=True))
            return process.returncode, said.decode(errors="replace")

    @contextmanager
    def _started(self, argv: list[str], stdin: str, environ: Mapping[str, str] | None) -> Iterator[Process]:
        try:
            # A file and not a pipe: killed before it had written to one, we would leave a call on no input.
            with tempfile.TemporaryFile() as file:
                file.write(stdin.encode())
                file.seek(0)
                process = self.processes.start(argv, environ, stdin=file, keys=self._keys)
        except OSError as error:
            raise CallError(f"could not start: {error}", billed=False) from error
        try:
            yield process
        finally:
            self.processes.end(process)


def scripts(command: str, cwd: Path) -> list[Path]:
    """Return the source files that a command names."""
    suffixes = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl"}
    named = [cwd / word for word in words(command) if len(word) < 200 and Path(word).suffix in suffixes]
    return [path for path in named if path.is_file()]


def address(template: str, settings: Settings) -> str:
    """Fill in an address. Only the template is stored, with `${NAME}` where a key goes."""

    def value(named: re.Match[str]) -> str:
        if found := settings.variable(named[1]):
            return quote(found.value, safe="")
        raise InputError(f"The agent's address needs {named[1]}. Set it, or put it in .env.")

    return re.sub(VARIABLE, value, template)


class BrokenOff(CallError):
    """A URL took the request and gave no answer. That is an outage, but it may have done the work."""


def post(url: str, body: Mapping[str, object], timeout: float) -> str:
    def send() -> str:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=timeout + 1) as response:
                reply: bytes = response.read(limits.OUTPUT + 1)
        except urllib.error.HTTPError as error:
            raise _status_fault(error, body.get("input")) from error
        if len(reply) > limits.OUTPUT:
            raise flooded()
        return reply.decode(errors="replace")

    try:
        return within(timeout, send)
    except (urllib.error.URLError, InvalidURL, ValueError) as error:  # before the whole request was sent
        raise CallError(f"could not be reached: {error}", retry=True, billed=False) from error
    except (OSError, HTTPException) as error:
        raise BrokenOff(f"broke the connection: {error}", retry=True, billed=False) from error


def _status_fault(error: urllib.error.HTTPError, given: object) -> CallError:
    """Return the error for an HTTP status.

    A 500 is how an agent's own crash looks, so there only the body can tell of an outage behind it.
    """
    said = ""
    with error, suppress(OSError, HTTPException):
        said = error.read(KEPT_STDERR).decode(errors="replace")
    message = f"answered HTTP {error.code} {brief(error.reason)}"
    if error.code == 500:
        said = re.sub(r"(?i)\b500\b|internal.?server.?error|server is overloaded or", "", said)
    else:
        said = f"HTTP {error.code}\n{said}"
    return fault(message, said, texts_in(given), error.headers.get("retry-after"))
