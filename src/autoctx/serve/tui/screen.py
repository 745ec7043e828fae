"""What the three screens share: following the store, and the keys that act on what is in view."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Literal, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Static, TabbedContent, TabPane, Tabs

from autoctx.core.errors import explained
from autoctx.core.run import Run
from autoctx.core.workspace import Workspace
from autoctx.reports import views
from autoctx.reports.live import LiveStatus
from autoctx.reports.views import TrialView
from autoctx.serve.tui import questions
from autoctx.serve.tui.dialogs import Ask, Dialog, Hint, ReadFlags, RunForm, in_thread
from autoctx.serve.tui.questions import Done, Question
from autoctx.serve.tui.wording import Tone, line

View = TypeVar("View")
TICK_SECONDS, SLOW_SECONDS = 0.5, 3.0
USUAL_DOLLARS = "5"


@dataclass(frozen=True)
class Subject:
    """What the keys would act on."""

    scenario: str | None = None
    run: Run | None = None
    held: TrialView | None = None
    live: LiveStatus | None = None
    rolls_back: bool = False


@dataclass
class Open(Message):
    kind: Literal["run", "scenario"]
    name: str


@dataclass
class Seen(Message):
    """How some runs stand, as just read."""

    runs: Sequence[Run]


class Following(Screen[None], Generic[View]):
    """A screen that shows one view, and reads it again as the web page does: after a write, with rests."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "start", show=False),
        Binding("s", "stop", "Stop"),
        Binding("h", "hint", "Hint"),
        Binding("a", "settle('approve')", "Approve"),
        Binding("x", "settle('reject')", "Reject"),
        Binding("b", "roll_back", "Roll back"),
        Binding("left", "turn(-1)", show=False, priority=True),
        Binding("right", "turn(1)", show=False, priority=True),
        *(Binding(str(number), f"tab({number})", show=False) for number in range(1, 5)),
    ]
    DEFAULT_CSS = """
    Following {
        #heading { height: 1; padding: 0 1; background: $panel; text-wrap: nowrap; text-overflow: ellipsis; }
        #trouble { display: none; max-height: 4; padding: 0 1; }
        Footer { padding-left: 1; }
        Footer.-compact FooterKey { margin-right: 2; }
        TabbedContent, ContentSwitcher, TabPane { height: 1fr; }
        TabPane > Reader, TabPane > Table { height: 1fr; margin-left: 1; }
    }
    """

    def __init__(self, workspace: Workspace, read_flags: ReadFlags) -> None:
        super().__init__()
        self.workspace, self.read_flags = workspace, read_flags
        self.view: View | None = None
        self._wanted = asyncio.Event()

    def panes(self) -> ComposeResult:
        raise NotImplementedError

    def read(self) -> View:
        """Read the view. It is called from a thread."""
        raise NotImplementedError

    def show(self, view: View) -> None:
        raise NotImplementedError

    def runs(self, view: View) -> Sequence[Run]:
        raise NotImplementedError

    def subject(self, view: View) -> Subject:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Static("Reading…", id="heading")
        yield Static(id="trouble")
        yield from self.panes()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        for tabs in self.query(Tabs):
            tabs.can_focus = False
        self.run_worker(self._follow())

    def head(self, heading: Content) -> None:
        self.query_one("#heading", Static).update(heading)

    def read_again(self) -> None:
        """Read at once, since a person is waiting."""
        self._wanted.set()

    def on_screen_resume(self) -> None:
        self.read_again()

    async def _follow(self) -> None:
        known: object = None
        while True:
            began, wanted = time.monotonic(), self._wanted.is_set()
            self._wanted.clear()
            if self.is_current:
                known = await self._poll(None if wanted else known)
            rest = min(views.REST * (time.monotonic() - began), views.LONGEST_REST)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), max(rest, TICK_SECONDS))

    async def _poll(self, known: object) -> object:
        """Read the view if it may have changed, and return the mark to compare with next time.

        What it finds goes through the screen's queue, which closes before the screen is taken apart.
        """
        # Textual's own timers skip a tick that is late, and jump the queue.
        waiting = partial(self.call_later, self._trouble, "Waiting for the database…", "muted")
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, waiting)
        try:
            mark = views.footprint(self.workspace), int(time.time() / views.FRESH_SECONDS)
            if mark != known:
                self.call_later(self._take, await in_thread(self.read))
            return mark
        except Exception as error:
            self.call_later(self._trouble, explained(error), "bad")
            return None
        finally:
            slow.cancel()

    def _take(self, view: View) -> None:
        self._trouble("")
        if view != self.view:
            self.view = view
            self.show(view)
            self.refresh_bindings()
        self.post_message(Seen(self.runs(view)))

    def _trouble(self, text: str, tone: Tone = "plain") -> None:
        place = self.query_one("#trouble", Static)
        place.update(line(text, tone))
        place.display = bool(text)

    def action_tab(self, number: int) -> None:
        tabs = self.query_one(TabbedContent)
        for pane in list(self.query(TabPane))[number - 1 : number]:
            if pane.id != tabs.active:
                self.set_focus(None)  # or the pane that has it would become the active one again
                tabs.active = str(pane.id)

    def action_turn(self, step: int) -> None:
        panes = [pane.id for pane in self.query(TabPane)]
        self.action_tab((panes.index(self.query_one(TabbedContent).active) + step) % len(panes) + 1)

    def on_tabbed_content_tab_activated(self, event: TabbedContent.TabActivated) -> None:
        self.set_focus(next((one for one in event.pane.query(Widget) if one.can_focus), None))
        self.refresh_bindings()

    def on_option_list_option_highlighted(self) -> None:
        self.refresh_bindings()

    @property
    def _subject(self) -> Subject:
        return Subject() if self.view is None else self.subject(self.view)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer only the keys that apply. An approval never overrides an audit."""
        about = self._subject
        audited = about.held and about.held.hold and about.held.hold.waits_for != "audit"
        applies = {
            "stop": (about.run and about.run.status == "running") or about.live,
            "hint": about.scenario,
            "settle": audited if parameters == ("approve",) else about.held,
            "roll_back": about.rolls_back,
        }
        return bool(applies.get(action, True))

    def open_dialog(self, dialog: Dialog) -> None:
        if self.is_active:
            self.app.push_screen(dialog, self._answered)

    def _answered(self, done: Done | None) -> None:
        if done:
            self.notify(line(done.message).plain, markup=False)
        if done and done.run_id:
            self.post_message(Open("run", done.run_id))

    def ask(self, title: str, label: str, question: Callable[..., Question], *about: object) -> None:
        self.open_dialog(Ask(title, label, partial(question, self.workspace, *about)))

    def known_names(self) -> Sequence[str]:
        """Return the scenarios with which to complete what is typed."""
        return ()

    def action_start(self) -> None:
        def ask(source: str, options: dict[str, Any]) -> Ask:
            return Ask("Start this run?", "Start", partial(questions.start, self.workspace, source, options))

        values = {"source": self._subject.scenario, "max_usd": USUAL_DOLLARS}
        values |= dict.fromkeys(("max_rollouts", "gens", "flags"))
        self.open_dialog(RunForm("A new run", values, self.read_flags, ask, self.known_names()))

    def action_stop(self) -> None:
        about = self._subject
        if about.live:
            title = f"Stop the live trial of {about.live.scenario}?"
            self.ask(title, "Stop the trial", questions.stop_live_trial, about.live)
        elif about.run:
            self.ask(f"Stop {about.run.run_id}?", "Stop the run", questions.stop, about.run.run_id)

    def action_hint(self) -> None:
        if name := self._subject.scenario:
            self.open_dialog(Hint(name, partial(questions.hint, self.workspace, name)))

    def action_settle(self, how: Literal["approve", "reject"]) -> None:
        if held := self._subject.held:
            verb, label = ("Serve", "Approve and serve") if how == "approve" else ("Drop", "Reject and drop")
            self.ask(f"{verb} this change for {held.scenario}?", label, questions.settle, held, how)

    def action_roll_back(self) -> None:
        if name := self._subject.scenario:
            self.ask(f"Roll back {name}?", "Roll back", questions.roll_back, name)
