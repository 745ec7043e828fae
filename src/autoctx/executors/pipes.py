"""Talks to a child process within limits on time and output."""

import os
import selectors
import time
from typing import IO, cast

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.text import brief
from autoctx.executors.deadline import timed_out
from autoctx.executors.processes import Process

KEPT_STDERR = 4096


def flooded(limit: int = limits.OUTPUT) -> CallError:
    return CallError(f"wrote more than the limit of {limits.size(limit)} of output")


def exchange(process: Process, timeout: float, line: bytes = b"") -> bytes:
    """Returns all of stdout or, from a process that stays and is sent a `line`, its line in reply."""
    output, errors = listen(process, timeout, line)
    if process.returncode or (line and not output.endswith(b"\n")):
        last_words = brief(" ".join(errors.decode(errors="replace").strip().splitlines()[-1:]), 300)
        code = process.returncode
        ending = f"was killed by signal {-code}" if code < 0 else f"crashed with exit status {code}"
        raise CallError(f"{ending}: {last_words}" if last_words else ending)
    return output


def listen(process: Process, timeout: float, line: bytes = b"", *, tail: bool = False) -> tuple[bytes, bytes]:
    """Returns stdout and the end of stderr. With `tail`, too much output loses its start and is no error."""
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
