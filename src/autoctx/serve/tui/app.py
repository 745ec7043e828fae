"""The dashboard itself: its stack of screens, and the ways to leave it. Leaving never touches a run."""

import re
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.worker import WorkerFailed

from autoctx.core.workspace import Workspace
from autoctx.serve.tui.dialogs import Dialog, ReadFlags
from autoctx.serve.tui.overview import OverviewScreen
from autoctx.serve.tui.run import RunScreen
from autoctx.serve.tui.scenario import ScenarioScreen
from autoctx.serve.tui.screen import Open, Seen
from autoctx.serve.tui.wording import CONTROLS


class Dashboard(App[None]):
    TITLE = "autoctx"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit(True)", show=False, priority=True),
    ]
    CSS = "* { scrollbar-size-vertical: 1; }"

    def __init__(
        self,
        workspace: Workspace,
        read_flags: ReadFlags,
        run_id: str | None = None,
        *,
        to_its_end: bool = False,
    ) -> None:
        """Open on the overview, or on a run. With `to_its_end`, it closes when that run is over."""
        super().__init__()
        self.workspace, self.read_flags = workspace, read_flags
        self.run_id, self.to_its_end = run_id, to_its_end
        self.live = {run_id} if run_id and to_its_end else set()
        """The runs that were running when last seen."""
        self.interrupted = False
        self.failure: BaseException | None = None
        self._warned: Dialog | None = None
        self._left = False

    def on_mount(self) -> None:
        self.push_screen(OverviewScreen(self.workspace, self.read_flags))
        if self.run_id:
            self.on_open(Open("run", self.run_id))

    def on_open(self, wanted: Open) -> None:
        top = self.screen
        if isinstance(top, Dialog):
            return
        if wanted.kind == "run" and not (isinstance(top, RunScreen) and top.run_id == wanted.name):
            self.push_screen(RunScreen(self.workspace, self.read_flags, wanted.name))
        elif wanted.kind == "scenario" and not isinstance(top, ScenarioScreen):
            self.push_screen(ScenarioScreen(self.workspace, self.read_flags, wanted.name))

    def on_seen(self, seen: Seen) -> None:
        running = {run.run_id for run in seen.runs if run.status == "running"}
        self.live = self.live - {run.run_id for run in seen.runs} | running
        watched = isinstance(self.screen, RunScreen) and self.screen.run_id == self.run_id
        if self.to_its_end and watched and self.run_id not in self.live:
            self.exit()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste):  # a field would send them back to the terminal as they are
            event.text = re.sub(f"[{CONTROLS}]", "", re.sub(r"\r\n?", "\n", event.text))
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or isinstance(self.screen, RunScreen | ScenarioScreen)

    async def action_back(self) -> None:
        self.pop_screen()

    async def action_quit(self, interrupted: bool = False) -> None:
        """Leave, but warn first while a change is being stored, which that could cut in half."""
        top = self.screen
        if isinstance(top, Dialog) and top.working and self._warned is not top:
            self._warned = top
            top.say("It is still under way. Press that again to leave without knowing its outcome.", "warn")
        else:
            self.interrupted = interrupted
            self.exit()

    async def _shutdown(self) -> None:
        self._left = True
        await super()._shutdown()

    def _handle_exception(self, error: Exception) -> None:
        """Keep a failure for the command to report. Textual would print every local variable, keys too.

        Keys and messages still arrive while the screens are taken apart. What they then miss is no failure.
        """
        if not self._left:
            self.failure = self.failure or (error.error if isinstance(error, WorkerFailed) else error)
            self.exit(return_code=1)
