"""Shows work while it goes on: a line for each event, and on a terminal a bar below those lines.

Progress goes to stderr. Text reaches the terminal as `Text` and without control characters, since it may be
a user's or a model's.
"""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from autoctx.cli.common import harmless, say
from autoctx.core.run import Event, Progress, Reader, duration, readers
from autoctx.core.settings import PREFIX
from autoctx_runtime.text import count

if TYPE_CHECKING:
    from autoctx.reports.ending import Line

FRAMES_PER_SECOND = 4
QUIET_SECONDS = 60
"""After so long without a line, a log gets one that says how the work stands."""
MARGIN = 3
"""Columns kept free, or the ^C that a terminal echoes would wrap and leave the bar behind."""
SHORTEST_BAR, LONGEST_BAR = 6, 30
RESULTS = ("run_finished", "night_finished")
"""The command prints these itself."""


def stage_of(now: Progress) -> str:
    named = {"learning": f"gen {now.generation}", "checking": "checking the draft"}
    return named.get(now.stage, now.stage)


def figures_of(now: Progress) -> str:
    """Give the rollouts, the money and the time left. A figure that is unknown is left out."""
    spend, caps = now.spend, now.caps
    rollouts = count(spend.rollouts, "rollout")
    if caps.max_rollouts:
        rollouts = f"{spend.rollouts:,}/{caps.max_rollouts:,} rollouts"
    money = spend.money if spend.known_usd else ""
    if caps.max_usd:
        money = f"{spend.money} of ${caps.max_usd:g}"
    return ", ".join(filter(None, [rollouts, money, now.time_left]))


class Display:
    """A listener for an operation's events."""

    def __init__(self, by_run: bool) -> None:
        self.console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.animated = sys.stderr.isatty() and self.console.is_interactive
        self.live_runs: list[Reader] = []
        self._by_run, self._spinner = by_run, Spinner("dots")
        self._tick: Event | None = None
        self._idle = "starting"
        self._warned: set[str] = set()
        self._share = 0.0
        self._began = self._said_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        self._idle = "working"
        self._tick = event if event.event == "tick" else None
        if event.event == "tick":
            if not self.animated and time.monotonic() - self._said_at > QUIET_SECONDS:
                self._sign_of_life(calls_out="spend" in event.data)
        elif event.event == "warning":
            self._warn(event)
        elif event.event not in RESULTS and (message := self._beyond_the_bar(event)):
            self._say(self._named(event, message))

    def _sign_of_life(self, calls_out: bool) -> None:
        """Tell a log how the work stands, so that a slow model does not look like a hang."""
        working = f"working for {duration(time.monotonic() - self._began)}"
        waiting = "waiting for answers" * calls_out
        self._say(" | ".join(filter(None, [*self._status(self._progress()), working, waiting])))

    def _warn(self, event: Event) -> None:
        """Warn once for the whole command, which may hold several runs. They all share the settings."""
        named = self._named(event, event.message)
        if (about := event.message if PREFIX in event.message else named) not in self._warned:
            self._warned.add(about)
            self._say(f"Warning: {named}", "yellow")

    def _beyond_the_bar(self, event: Event) -> str:
        """Return an event's message, less the figures that the bar is showing."""
        if not (self.animated and self.live_runs):
            return event.message
        return "" if event.event == "trial_progress" else event.data.get("headline", event.message)

    def _named(self, event: Event, message: str) -> str:
        """Start a line from a night's run with its scenario, which ends that run's id."""
        scenario = re.fullmatch(r".*-\d{8}-[\d.]+-(.+)", event.run_id) if self._by_run else None
        return f"{scenario[1]}, {message}" if scenario else message

    def _say(self, message: str, style: str = "") -> None:
        self._said_at = time.monotonic()
        if self.animated:
            self.console.print(Text(harmless(message), style), soft_wrap=True)
        else:
            print(harmless(message), file=sys.stderr, flush=True)

    def _progress(self) -> Progress | None:
        return next((read() for read in self.live_runs[-1:]), None)

    def _status(self, now: Progress | None) -> tuple[str, str]:
        """Return what is under way, and its figures. A tick that is not the spend tells more than a run's."""
        tick = self._tick
        if now and not (tick and "spend" not in tick.data):
            return stage_of(now), figures_of(now)
        return "", self._named(tick, tick.message) if tick else self._idle

    def frame(self) -> RenderableType:
        """Draw the one line that moves. Rich calls this from a thread of its own."""
        now = self._progress()
        stage, figures = (Text(" ".join(harmless(part).split())) for part in self._status(now))
        spinner, room = self._spinner.render(time.monotonic()), self.console.width - MARGIN
        width = min(room - stage.cell_len - figures.cell_len - 4, LONGEST_BAR)
        if not (now and stage) or width < SHORTEST_BAR:
            assert isinstance(spinner, Text)
            line = Text(" ").join(filter(None, [spinner, stage, figures]))
            line.truncate(room, overflow="ellipsis")
            return line
        self._share = max(self._share, now.share or 0.0)
        row = Table.grid(padding=(0, 1))
        row.add_row(spinner, stage, ProgressBar(1.0, self._share, width, pulse=now.share is None), figures)
        return row


@contextmanager
def displayed(by_run: bool) -> Iterator[Display]:
    """Yield a display, and take its bar off the screen however the work ends."""
    display = Display(by_run)
    live = Live(
        console=display.console,
        get_renderable=display.frame,
        refresh_per_second=FRAMES_PER_SECOND,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    token = readers.set(display.live_runs)
    try:
        if display.animated:
            live.start(refresh=True)
            display.console.show_cursor()  # or a kill or Ctrl-Z would leave the shell without one
        yield display
    finally:
        live.stop()
        readers.reset(token)


def show_ending(lines: Sequence["Line"], stream: TextIO) -> None:
    """Print the end of a run, on a terminal in colour and apart from the progress above it."""
    if not stream.isatty():
        say((line.text for line in lines), stream)
        return
    console = Console(file=stream)
    console.line()
    for line in lines:
        console.print(Text(harmless(line.text), line.style), soft_wrap=line.verbatim)
