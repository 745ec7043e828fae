"""The screen of one scenario: what it serves, its draft, its history and its runs."""

from dataclasses import dataclass

from textual import on
from textual.app import ComposeResult
from textual.widgets import OptionList, TabbedContent, TabPane

from autoctx.core.run import Run
from autoctx.core.workspace import Workspace
from autoctx.reports.history import ACTIONS, History
from autoctx.reports.overview import ScenarioView, scenario_view
from autoctx.serve.tui import questions, wording
from autoctx.serve.tui.dialogs import Ask, ReadFlags
from autoctx.serve.tui.overview import RUN_TITLES, STANDINGS, run_cells
from autoctx.serve.tui.questions import Question, database
from autoctx.serve.tui.screen import Following, Open, Subject
from autoctx.serve.tui.widgets import Reader, Table
from autoctx.serve.tui.wording import Paragraph, facts, line, local_time, state


@dataclass(frozen=True)
class Shown:
    scenario: ScenarioView
    draft: list[Paragraph]


@dataclass(frozen=True)
class Step:
    """A change of what is served, or a trial."""

    at: str
    event: str
    detail: str
    before: str
    after: str


def steps_of(history: History) -> dict[str, Step]:
    """Return the steps by a key that lasts, newest first."""
    steps = {
        f"trial {t.id}": Step(t.created_at, f"trial {t.id}", t.describe(), t.incumbent, t.candidate)
        for t in history.trials
    }
    for before, serving in zip([*history.servings[:1], *history.servings], history.servings, strict=False):
        detail = ACTIONS.get(serving.action, f"by trial {serving.trial}")
        step = Step(serving.created_at, serving.action, detail, before.bundle, serving.bundle)
        steps[f"serving {serving.number}"] = step
    return dict(sorted(steps.items(), key=lambda item: item[1].at, reverse=True))


class ScenarioScreen(Following[Shown]):
    def __init__(self, workspace: Workspace, read_flags: ReadFlags, scenario: str) -> None:
        super().__init__(workspace, read_flags)
        self.scenario = scenario
        self._steps: dict[str, Step] = {}

    def panes(self) -> ComposeResult:
        with TabbedContent():
            with TabPane("1 Playbook", id="playbook-tab"):
                yield Reader("playbook")
            with TabPane("2 Draft", id="draft-tab"):
                yield Reader("draft")
            with TabPane("3 History", id="history-tab"):
                yield Table("When", "Event", "Bundle", "Detail", id="history")
            with TabPane("4 Runs", id="runs-tab"):
                yield Table(*RUN_TITLES, id="runs")

    def read(self) -> Shown:
        view = scenario_view(self.workspace, database(self.workspace), self.scenario)
        if not (view.history and view.draft):
            return Shown(view, [Paragraph("No draft differs from what is served.", "muted")])
        diff = questions.changes(self.workspace, view.history.served, view.draft)
        return Shown(view, [wording.UNCONFIRMED, *diff])

    def show(self, view: Shown) -> None:
        shown = view.scenario
        self.head(
            facts(
                line(shown.name, "strong"),
                state(STANDINGS[shown.origin.action if shown.origin else None]),
                line("a winner is held", "warn") if shown.held else None,
            )
        )
        self._steps = steps_of(shown.history) if shown.history else {}
        self.query_one("#playbook", Reader).show(wording.of_scenario(shown))
        self.query_one("#draft", Reader).show(view.draft)
        self.query_one("#runs", Table).show(run_cells(shown.runs))
        self.query_one("#history", Table).show(
            {
                key: [line(local_time(s.at), "muted"), line(s.event), line(s.after[:12]), line(s.detail)]
                for key, s in self._steps.items()
            }
        )

    def runs(self, view: Shown) -> list[Run]:
        return [row.run for row in view.scenario.runs]

    def subject(self, view: Shown) -> Subject:
        shown = view.scenario
        live = shown.live if shown.live and shown.live.state == "running" else None
        return Subject(shown.name, None, shown.held, live, shown.rolls_back_to is not None)

    @on(OptionList.OptionSelected, "#runs OptionList")
    def _open_run(self, event: OptionList.OptionSelected) -> None:
        self.post_message(Open("run", str(event.option_id)))

    @on(OptionList.OptionSelected, "#history OptionList")
    def _open_step(self, event: OptionList.OptionSelected) -> None:
        step = self._steps[str(event.option_id)]

        def read() -> Question:
            diff = questions.changes(self.workspace, step.before, step.after)
            return Question([Paragraph(step.detail), wording.BLANK, *diff])

        self.open_dialog(Ask(f"{self.scenario}: {step.event}", None, read))
