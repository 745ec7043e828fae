"""A user's Python function: named as module:function and run in worker processes, or given directly."""

import asyncio
import json
import re
import sys
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue

from autoctx.core import limits
from autoctx.core.errors import CallError, InputError
from autoctx.core.reading import read_json
from autoctx.core.secrets import scrub
from autoctx.executors import worker
from autoctx.executors.deadline import within
from autoctx.executors.pipes import exchange, flooded
from autoctx.executors.processes import Process, Processes

IMPORT_SECONDS = 300


def names_function(text: str) -> bool:
    return bool(re.fullmatch(r"([\w.]+|[^\s:]+\.py):[\w.]+", text))


def _result(line: str | bytes) -> object:
    try:
        reply = read_json(line)
    except ValueError as error:
        raise CallError(f"returned a value that cannot be used: {error}") from error
    if "error" in reply:
        raise CallError(f"crashed with {scrub(reply['error'])[:300]}")
    return reply["result"]


class NamedFunction:
    """Workers are kept between calls. One that hangs or dies is killed and replaced."""

    def __init__(self, target: str, processes: Processes) -> None:
        self.target, self.processes = target, processes
        self._idle: SimpleQueue[Process] = SimpleQueue()
        try:
            process, source = self._start()
        except CallError as error:
            raise InputError(f"Cannot load {target} from {processes.cwd}: it {error}") from error
        self._idle.put(process)
        self.source = Path(source) if isinstance(source, str) else None

    def _start(self) -> tuple[Process, object]:
        process = self.processes.start([sys.executable, "-P", "-m", worker.__name__, self.target, *sys.path])
        return process, _result(self._ask(process, {}, IMPORT_SECONDS))

    def _ask(self, process: Process, arguments: worker.Arguments, timeout: float) -> bytes:
        try:
            return exchange(process, timeout, json.dumps(arguments).encode() + b"\n")
        except CallError:
            self.processes.end(process)
            raise

    def __call__(self, arguments: worker.Arguments, timeout: float) -> object:
        try:
            process = self._idle.get_nowait()
        except Empty:
            process = self._start()[0]
        line = self._ask(process, arguments, timeout)
        self._idle.put(process)
        return _result(line)


class GivenFunction:
    """Runs in this process, so one that hangs is abandoned and cannot be killed."""

    def __init__(self, function: worker.Function) -> None:
        self.function = function

    def __call__(self, arguments: worker.Arguments, timeout: float) -> object:
        def work() -> str:
            with closing(asyncio.Runner()) as runner:  # so it makes a loop only for a function that needs one
                return worker.answer(lambda: worker.call(self.function, arguments, runner))

        line = within(timeout, work)
        if len(line) > limits.OUTPUT:
            raise flooded()
        return _result(line)
