"""Runs code that a model wrote, in pydantic-monty: no files, network or environment.

`assisted` runs a bundle's tools around an agent. Trials and production both come through it. `Repl` keeps
its variables between pieces of code, for the analyst.
"""

import atexit
import json
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Literal

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.text import brief, cut, storable
from autoctx_runtime.bundle import Bundle

if TYPE_CHECKING:
    from pydantic_monty import Monty, OSPolicy

from collections.abc import Mapping
from typing import Any

from pydantic_monty import Monty, MontyError, MontyRuntimeError, MontySession, MontySyntaxError

SECONDS = 1.0
CLOCK: Literal["cpu", "wall"] = "cpu" if sys.platform == "linux" else "wall"
"""By the wall, a sound tool would time out on a busy machine. monty counts CPU time only on Linux."""
MEMORY = 64 << 20
REPEATABLE: "OSPolicy" = {"datetime": datetime(2000, 1, 1), "sleep": "zero", "random_start": {"seed": 0}}


class Sandbox:
    """A sandbox for generated code.

    Each call starts afresh, with a fixed clock and seed, so the same input gives the same result.
    """

    def __init__(self) -> None:
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._pool: Monty | None = None

    def call(self, code: str, function: str, *arguments: str) -> str | None:
        """Call a function in the code. A result that is not text comes back as JSON. Raises CallError."""
        from pydantic_monty import Monty, MontyError

        with self._lock:
            pool = self._pool = self._pool or self._stack.enter_context(
                Monty(request_timeout=20 * SECONDS, execution_clock=CLOCK)
            )
        try:
            with pool.checkout(
                limits={"max_feed_duration_secs": SECONDS, "max_memory": MEMORY},
                os_policy=REPEATABLE,
            ) as session:
                value = session.feed_run(
                    f"{code}\n{function}(*_arguments)",
                    inputs={"_arguments": list(arguments)},
                    print_callback=lambda stream, text: None,
                )
            text = value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        except (MontyError, TypeError, ValueError, RecursionError) as error:
            said = str(error)
            limit = said.startswith(("TimeoutError", "MemoryError"))  # their figures differ from call to call
            raise CallError(f"failed with {said.partition(':')[0] if limit else brief(said, 300)}") from error
        if len(text or "") > limits.TOOL_RESULT:
            raise CallError(f"returned more than {limits.TOOL_RESULT:,} characters")
        return text and storable(text)

    def close(self) -> None:
        with self._lock:
            self._pool = None
            self._stack.close()


ADVICE_TOKENS = 500


@dataclass(frozen=True)
class Assisted:
    output: str
    log: list[str]


def assisted(sandbox: Sandbox, bundle: Bundle, text: str, ask: Callable[[str], str]) -> Assisted:
    """Answer with the bundle's tools.

    `ask` takes a note to go with the input, and gives the agent's answer. A tool that fails abstains.
    """
    programs, log = {program.topic: program.text for program in bundle.of("program")}, []

    def call(name: str, *arguments: str) -> str | None:
        if name not in programs:
            return None
        try:
            result = sandbox.call(programs[name], name, text, *arguments)
        except CallError as error:
            log.append(f"The tool {name} {error}.")
            return None
        log.append(f"The tool {name} gave: {brief(result or 'nothing', 200)}")
        return result

    if solved := call("solve"):
        return Assisted(solved, log)
    found = call("analyse")
    note = f"A tool has worked out: {cut(found, ADVICE_TOKENS)}" if found else ""
    output = ask(note)
    if complaint := call("validate", output):
        said, why = cut(output, ADVICE_TOKENS), cut(complaint, ADVICE_TOKENS)
        output = ask(f"{note}\nYou answered: {said}\nA check refused that: {why}\nAnswer again.".strip())
    return Assisted(output, log)


def with_note(text: str, note: str) -> str:
    return f"{text}\n\n{note}" if note else text


@cache
def shared_sandbox() -> Sandbox:
    """Return the sandbox for agents' tools, whose workers end with the process."""
    sandbox = Sandbox()
    atexit.register(sandbox.close)
    return sandbox


REPL_SECONDS = 20.0
REPL_MEMORY = 1 << 30
KEPT_OUTPUT = 20_000
"""Characters. Callers cut it further."""
PRELUDE = """
import json, re
from collections import Counter

def next(items, *default):
    if isinstance(items, list) and items:
        return items.pop(0)
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration
"""
"""The interpreter makes a generator expression a list, which its own `next` would refuse."""


class Repl:
    """Variables last from one snippet to the next. The clock and the seed are fixed, so a resume repeats."""

    def __init__(
        self, variables: Mapping[str, object], functions: Mapping[str, Callable[..., object]]
    ) -> None:
        self._variables, self._functions = dict(variables), functions
        self._stack = ExitStack()
        self._session: MontySession | None = None
        self._escaped: BaseException | None = None

    def run(self, code: str) -> tuple[bool, str]:
        """Run a snippet. Return whether it worked, and what it printed with its last value or error."""
        printed = ""

        def collect(stream: str, text: str) -> None:
            nonlocal printed
            printed += text[: KEPT_OUTPUT - len(printed)]

        fresh = self._session is None
        session = self._session = self._session or self._start()
        functions = {name: self._guarded(function) for name, function in self._functions.items()}
        try:
            value = session.feed_run(
                code,
                inputs=self._variables if fresh else None,
                external_lookup=functions,
                print_callback=collect,
            )
            worked, last = True, "" if value is None else repr(value)[:KEPT_OUTPUT]
        except MontyError as error:
            worked, last, ordinary = False, str(error)[:KEPT_OUTPUT], False
            if isinstance(error, MontyRuntimeError | MontySyntaxError):
                last = error.display("traceback")[-KEPT_OUTPUT:]
                ordinary = not isinstance(error.exception(), TimeoutError | MemoryError)
            if fresh or not ordinary:  # the variables may not be bound, or the heap not sound
                self.close()
                last += "" if fresh else " (your own variables are lost)"
        if self._escaped:
            raise self._escaped
        return worked, printed + last

    def _start(self) -> MontySession:
        pool = self._stack.enter_context(Monty(request_timeout=6 * REPL_SECONDS))
        checkout = pool.checkout(
            limits={"max_feed_duration_secs": REPL_SECONDS, "max_memory": REPL_MEMORY},
            os_policy=REPEATABLE,
        )
        session = self._stack.enter_context(checkout)
        session.feed_run(PRELUDE)
        return session

    def _guarded(self, function: Callable[..., object]) -> Callable[..., object]:
        """Wrap a function so that a cap or a stop is raised again after the snippet, which could catch it."""

        def call(*arguments: Any, **keywords: Any) -> object:
            try:
                return function(*arguments, **keywords)
            except TypeError:  # the snippet's own mistake
                raise
            except BaseException as error:
                self._escaped = error
                raise

        return call

    def close(self) -> None:
        self._session = None
        self._stack.close()
