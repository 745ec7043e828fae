"""The dialogs: a question with what it is about, a hint, and the options of a run."""

import asyncio
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Button, Input, Label, Static, TextArea

from autoctx.core.errors import explained
from autoctx.core.text import flag
from autoctx.executors.process import in_background
from autoctx.serve.tui.questions import Done, Question
from autoctx.serve.tui.widgets import Reader
from autoctx.serve.tui.wording import Paragraph, Tone, line
from autoctx_runtime.errors import InputError

Result = TypeVar("Result")
GLANCE_SECONDS = 0.02


async def in_thread(work: Callable[[], Result]) -> Result:
    """Do work in a daemon thread. Textual's own threads would keep the process from ending behind a lock."""
    future = in_background(work)
    while not future.done():
        await asyncio.sleep(GLANCE_SECONDS)
    return future.result()


ReadFlags = Callable[[Sequence[str]], dict[str, Any]]
"""Turns the flags of `autoctx run` into the options that they give."""
ROWS_AROUND = 9
"""What a dialog needs beside its body: its border, its buttons, and room for a refusal."""


class Dialog(ModalScreen[Done | None]):
    """A box with two buttons. It stays open while its work is under way, and to say why that failed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        # Without priority, what is typed quickly after a tab would still reach the field before.
        Binding("tab", "app.focus_next", priority=True),
        Binding("shift+tab", "app.focus_previous", priority=True),
    ]
    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        & > Vertical {
            width: 96%;
            max-width: 100;
            height: auto;
            padding: 0 1;
            border: round $primary;
            border-title-color: $foreground;
            background: $surface;
        }
        Reader { height: auto; min-height: 1; background: $surface; }
        #said { max-height: 5; margin-top: 1; }
        #buttons { height: 1; align-horizontal: right; }
        Button { margin-left: 2; padding: 0 1; }
        Input, TextArea { background: $panel; }
    }
    """

    def __init__(self, title: str, label: str | None) -> None:
        super().__init__()
        self._heading, self._label = title, label
        self.working = False

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    def action_accept(self) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = line(self._heading, "strong")
            yield from self.fields()
            yield Static(id="said")
            with Horizontal(id="buttons"):
                yield Button("Cancel (esc)" if self._label else "Close (esc)", id="cancel", compact=True)
                if self._label:
                    yield Button(self._label, "primary", id="accept", compact=True)

    def say(self, text: str, tone: Tone = "muted") -> None:
        self.query_one("#said", Static).update(line(text, tone))

    @on(Button.Pressed, "#cancel")
    def action_cancel(self) -> None:
        if self.working:
            self.say("It is under way, and can no longer be cancelled.", "warn")
        elif self.is_active:
            self.dismiss(None)

    @on(Button.Pressed, "#accept")
    def _pressed(self) -> None:
        self.action_accept()

    def attempt(self, work: Callable[[], Done]) -> None:
        """Do the work once, however often its key is pressed."""

        async def wait() -> None:
            try:
                done = await in_thread(work)
            except Exception as error:
                self.call_later(self._refused, explained(error))
            else:
                self.dismiss(done)

        if self.is_active and not self.working:
            self.working = True
            self.say("Working…")
            self.run_worker(wait())

    def _refused(self, why: str) -> None:
        self.working = False
        self.say(why, "bad")


class Ask(Dialog):
    """Shows a question, and takes a yes only once that is on the screen. Without a `label` it only shows."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "accept")]

    def __init__(self, title: str, label: str | None, prepare: Callable[[], Question]) -> None:
        super().__init__(title, label and f"{label} (y)")
        self._prepare = prepare
        self._question: Question | None = None
        self._shown = False

    def fields(self) -> ComposeResult:
        yield Reader()

    def on_resize(self) -> None:
        self.query_one(Reader).styles.max_height = max(self.size.height - ROWS_AROUND, 1)

    def on_mount(self) -> None:
        self.query("#accept").set(disabled=True)
        self.say("Reading…")
        self.run_worker(self._read())

    async def _read(self) -> None:
        try:
            question = await in_thread(self._prepare)
        except Exception as error:
            question = Question([Paragraph(explained(error), "bad")])
        self.call_later(self._take, question)  # not at all, if the dialog has closed meanwhile

    def _take(self, question: Question) -> None:
        self._question = question
        self.query_one(Reader).show(question.body)
        self.say("")

    def on_reader_wrapped(self) -> None:
        self._shown = bool(self._question and self._question.work)
        self.query("#accept").set(disabled=not self._shown)

    def action_accept(self) -> None:
        if self._shown and self._question and self._question.work:
            self.attempt(self._question.work)


class Hint(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "accept")]
    DEFAULT_CSS = "Hint TextArea { height: 5; margin-top: 1; }"

    def __init__(self, scenario: str, add: Callable[[str], Done]) -> None:
        super().__init__(f"A hint for {scenario}", "Add to the draft (ctrl+s)")
        self._add = add

    def fields(self) -> ComposeResult:
        yield Static("It joins the draft and gets the next run's first round. Only a trial serves it.")
        yield TextArea(placeholder="What should the agent do, and when?", compact=True)

    def action_accept(self) -> None:
        self.attempt(partial(self._add, self.query_one(TextArea).text))


FIELDS = {
    "source": ("Scenario or file", "grid_ctf, or data.csv"),
    "max_usd": ("Most dollars", "no cap"),
    "max_rollouts": ("Most rollouts", "no cap"),
    "gens": ("Generations", "to a cap or a plateau"),
    "flags": ("Other flags", "as on the command line"),
}


class RunForm(Dialog):
    """Takes a run's options. Nothing is spent before a yes to the question that they lead to."""

    DEFAULT_CSS = """
    RunForm .field { height: 1; margin-top: 1; }
    RunForm.asking > Vertical { opacity: 0; max-height: 3; }
    RunForm Label { width: 18; }
    RunForm Input { width: 1fr; }
    """

    def __init__(
        self,
        title: str,
        values: Mapping[str, object],
        read_flags: ReadFlags,
        ask: Callable[[str, dict[str, Any]], Ask],
        names: Sequence[str] = (),
    ) -> None:
        """`values` has the fields to show, and `names` completes the scenario's."""
        super().__init__(title, "Next (enter)")
        self._values, self._read_flags, self._ask = values, read_flags, ask
        self._names = SuggestFromList(name for name in names if name.isprintable())

    def fields(self) -> ComposeResult:
        for name, value in self._values.items():
            (label, example), text = FIELDS[name], "" if value is None else str(value)
            with Horizontal(classes="field"):
                yield Label(label)
                yield Input(
                    line(text).plain,
                    placeholder=example,
                    suggester=self._names if name == "source" else None,
                    id=name,
                    compact=True,
                )

    @on(Input.Submitted)
    def action_accept(self) -> None:
        typed = {str(field.id): field.value.strip() for field in self.query(Input)}
        source, flags = typed.pop("source", ""), typed.pop("flags")
        words = [f"{flag(name)}={text}" for name, text in typed.items() if text]
        try:
            options = self._read_flags([*words, *shlex.split(flags)])
        except (InputError, ValueError) as error:
            self.say(str(error), "bad")
            return
        if self.is_active:
            self.say("")
            self.add_class("asking")
            self.app.push_screen(self._ask(source, options), self._answered)

    def _answered(self, done: Done | None) -> None:
        self.remove_class("asking")
        if done:
            self.dismiss(done)
