"""Runs a program that may print a great deal and start sessions of its own, as coding agents do."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.invocation import Finished, Invocation
from autoctx.executors.deadline import in_background, timed_out
from autoctx.executors.pipes import flooded
from autoctx.executors.processes import Process, Processes

GLANCE_SECONDS = 0.05


def invoke(
    command: Sequence[str], invocation: Invocation, cwd: Path, environ: Mapping[str, str], seconds: float
) -> Finished:
    """Raises CallError. By then, or by its return, the program and its descendants have ended."""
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
