"""Calls a function that a model wrote, in a pydantic-monty worker: no files, network or environment."""

import json
import sys
import threading
from contextlib import ExitStack
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from autoctx.core import limits
from autoctx.core.errors import CallError
from autoctx.core.text import brief, storable

if TYPE_CHECKING:
    from pydantic_monty import Monty, OSPolicy

SECONDS = 1.0
CLOCK: Literal["cpu", "wall"] = "cpu" if sys.platform == "linux" else "wall"
"""By the wall, a sound tool would time out on a busy machine. monty counts CPU time only on Linux."""
MEMORY = 64 << 20
REPEATABLE: "OSPolicy" = {"datetime": datetime(2000, 1, 1), "sleep": "zero", "random_start": {"seed": 0}}


class Sandbox:
    """Each call starts afresh, with a fixed clock and seed, so the same input gives the same result."""

    def __init__(self) -> None:
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._pool: Monty | None = None

    def call(self, code: str, function: str, *arguments: str) -> str | None:
        """A result that is not text comes back as JSON. Raises CallError."""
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
