"""The screen of one run: its curve, verdict and costs, its diff, its generations and its summary."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import OptionList, Static, TabbedContent, TabPane

from autoctx.core.run import Run
from autoctx.core.scale import MetricScale
from autoctx.core.workspace import Workspace
from autoctx.reports.answers import generation_view
from autoctx.reports.views import Point, RunView, run_view
from autoctx.serve.tui import questions, wording
from autoctx.serve.tui.dialogs import Ask, ReadFlags, RunForm
from autoctx.serve.tui.questions import Question, database
from autoctx.serve.tui.screen import Following, Open, Subject
from autoctx.serve.tui.widgets import Curve, Reader, Table, figure
from autoctx.serve.tui.wording import Paragraph, facts, line, state
from autoctx_runtime.text import count


@dataclass(frozen=True)
class Shown:
    run: RunView
    diff: list[Paragraph]


class RunScreen(Following[Shown]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "resume", "Resume"),
        Binding("p", "playbook", "Playbook"),
    ]
    DEFAULT_CSS = """
    RunScreen {
        #latest { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
        Curve, #below > Reader { border: round $foreground 25%; border-title-color: $foreground; }
        Curve { height: 1fr; padding: 0 1; }
        #below { height: 7; }
        #below > Reader { height: 100%; padding-left: 1; }
        #below > Reader:focus { border: round $primary; }
        #verdict { width: 1fr; }
        #costs { width: 40; }
    }
    """

    def __init__(self, workspace: Workspace, read_flags: ReadFlags, run_id: str) -> None:
        super().__init__(workspace, read_flags)
        self.run_id = run_id

    def panes(self) -> ComposeResult:
        yield Static(id="latest")
        with TabbedContent():
            with TabPane("1 Curve", id="curve-tab"):
                yield Curve()
                with Horizontal(id="below"):
                    yield Reader("verdict")
                    yield Reader("costs")
            with TabPane("2 Diff", id="diff-tab"):
                yield Reader("diff")
            with TabPane("3 Generations", id="generations-tab"):
                yield Table("Gen", "Parent", "Child", "Round", "Change", id="generations")
            with TabPane("4 Summary", id="summary-tab"):
                yield Reader("summary")

    def read(self) -> Shown:
        """Read only the generations that are new, and the diff only if it is of other bundles."""
        before = self.view
        points, created_at = (before.run.points, before.run.run.created_at) if before else ([], None)
        view = run_view(database(self.workspace), self.run_id, len(points), created_at)
        if view.result.student and not view.trial:  # it opens with a recipe, and ends with a student
            diff = [Paragraph(view.result.learned, "strong")]
        elif before and before.run.compared == view.compared and view.run.status == "running":
            diff = before.diff
        else:
            diff = questions.changes(self.workspace, *view.compared)
        return Shown(replace(view, points=points[: view.after] + view.points), diff)

    def show(self, view: Shown) -> None:
        shown, run = view.run, view.run.run
        of = "" if run.target_generations is None else f" of {run.target_generations:,}"
        self.head(
            facts(
                line(run.run_id, "strong"),
                state("stopping" if shown.stopping else run.status),
                run.scenario,
                f"generation {len(shown.points):,}{of}",
                line(count(len(shown.warnings), "warning"), "warn") if shown.warnings else None,
            )
        )
        self.query_one("#latest", Static).update(_latest(shown))
        self.query_one(Curve).show(shown.points, shown.gauge)
        self.query_one("#verdict").border_title = line("Verdict", "strong")
        self.query_one("#costs").border_title = line(
            "The night's costs" if shown.result.night else "Costs", "strong"
        )
        for name, paragraphs in {
            "verdict": wording.of_verdict(shown),
            "costs": wording.of_costs(shown),
            "diff": [wording.UNCONFIRMED] * shown.result.unproven + view.diff,
            "summary": wording.of_summary(shown),
        }.items():
            self.query_one(f"#{name}", Reader).show(paragraphs)
        rows = {str(point.generation_index): _cells(point, shown.gauge) for point in reversed(shown.points)}
        self.query_one(Table).show(rows)

    def runs(self, view: Shown) -> list[Run]:
        return [view.run.run]

    def subject(self, view: Shown) -> Subject:
        result, trial = view.run.result, view.run.trial
        return Subject(
            None if result.single else result.scenario,
            None if view.run.stopping else view.run.run,
            trial if trial and trial.verdict and trial.verdict.decision == "held" else None,
            rolls_back=result.in_service,
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view = self.view and self.view.run
        if action == "resume":
            return bool(view and view.run.status != "running" and not view.result.night)
        return super().check_action("hint" if action == "playbook" else action, parameters)

    def action_playbook(self) -> None:
        if self.view:
            self.post_message(Open("scenario", self.view.run.result.scenario))

    def action_resume(self) -> None:
        def ask(_: str, options: dict[str, Any]) -> Ask:
            question = partial(questions.resume, self.workspace, self.run_id, options)
            return Ask(f"Resume {self.run_id}?", "Resume", question)

        if self.view:
            caps, generations = self.view.run.caps, self.view.run.run.target_generations
            values = {"max_usd": caps.max_usd, "max_rollouts": caps.max_rollouts, "gens": generations}
            self.open_dialog(
                RunForm(f"Go on with {self.run_id}", values | {"flags": ""}, self.read_flags, ask)
            )

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        number = int(str(event.option_id))
        self.open_dialog(Ask(f"Generation {number}", None, partial(self._generation, number)))

    def _generation(self, number: int) -> Question:
        row = generation_view(database(self.workspace), self.run_id, number).generation
        body = [Paragraph(row.headline, "strong")]
        if row.child:
            body += [Paragraph(row.reason), wording.BLANK]
            body += questions.changes(self.workspace, row.parent, row.child)
        return Question([*body, wording.BLANK, Paragraph("Analysis", "strong"), Paragraph(row.analysis)])


def _latest(view: RunView) -> Content:
    if view.run.status == "failed":
        return line(view.run.note or "", "bad")
    if view.run.status == "interrupted":
        return line("Its process died. Resuming goes on from where it was.", "warn")
    return line(f"It ended because {view.ended_because}." if view.ended_because else view.latest, "muted")


def _cells(point: Point, gauge: MetricScale | None) -> list[Content]:
    spread = "" if point.low is None else f" ({figure(point.low, gauge)} to {figure(point.high, gauge)})"
    kept = "kept" if point.gate_decision == "advance" else "rolled back"
    return [
        line(f"{point.generation_index:3}"),
        line(figure(point.parent_value, gauge)),
        line(figure(point.value, gauge) + spread if point.child else "-"),
        state(kept if point.child else "-"),
        line(point.change) if point.child else line(point.reason, "muted"),
    ]
