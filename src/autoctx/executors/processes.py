"""Child processes that end, with their own children, when their owner closes or dies."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from autoctx.core import limits, secrets
from autoctx.core.errors import Halt
from autoctx.executors.reaper import kill_descendants

Process = subprocess.Popen[bytes]


class Processes:
    def __init__(self, cwd: Path, environ: Mapping[str, str], *, descendants: bool = False) -> None:
        """With `descendants`, those that have left a child's group end with it too."""
        self.cwd, self.environ, self._descendants = cwd, environ, descendants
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
        """In a session of its own, so that Ctrl-C does not break a call that has been paid for."""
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
        """The exit status, or None if time ran out; and all that it printed."""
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
