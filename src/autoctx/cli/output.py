"""How commands print: results on stdout, progress and errors on stderr."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, TextIO

from autoctx.core.run import Event

if TYPE_CHECKING:
    from autoctx.reports.events import Listener


def harmless(text: str) -> str:
    """Agents' text must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    for line in lines:
        print(harmless(line), file=stream, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, default=asdict, allow_nan=False), flush=True)


def show(as_json: bool, value: object, lines: Iterable[str]) -> None:
    if as_json:
        say_json(value)
    else:
        say(lines)


def columns(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(str(c).ljust(w) for c, w in zip(row, widths, strict=True)).rstrip() for row in rows]


@contextmanager
def progress(*, by_run: bool = False) -> Iterator["Listener"]:
    """A line per event; on a terminal, also a spinner with the spend so far.

    With `by_run`, a line from a night's run starts with its scenario, which ends that run's id.
    """
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True, soft_wrap=True)
    spinner = console.status("starting")
    with spinner if sys.stderr.isatty() else nullcontext():

        def listen(event: Event) -> None:
            scenario = re.fullmatch(r".*-\d{8}-[\d.]+-(.+)", event.run_id) if by_run else None
            message = harmless(f"{scenario[1]}, {event.message}" if scenario else event.message)
            if event.event == "tick":
                spinner.update(Text(message))
            elif event.event == "warning":
                console.print(Text(f"Warning: {message}", style="yellow"))
            elif event.event not in (
                "run_finished",
                "night_finished",
            ):  # the command prints that as its result
                console.print(Text(message))

        yield listen


def fail(message: str, code: int) -> int:
    as_json = "--json" in sys.argv or "--ndjson" in sys.argv
    print(json.dumps({"error": message}) if as_json else harmless(f"Error: {message}"), file=sys.stderr)
    return code
