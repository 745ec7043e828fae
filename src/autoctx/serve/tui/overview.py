"""The first screen: the runs, the scenarios, and what waits for a person."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static, TabbedContent, TabPane

from autoctx.core.run import Run
from autoctx.core.scale import amount
from autoctx.core.verdict import Verdict
from autoctx.reports.overview import Overview, RunRow, ScenarioRow, overview
from autoctx.serve.tui.questions import database
from autoctx.serve.tui.screen import Following, Open, Subject
from autoctx.serve.tui.widgets import Table
from autoctx.serve.tui.wording import facts, line, local_time, state, tone_of
from autoctx_runtime.text import count

STANDINGS = {"promote": "proven", "force": "forced", "baseline": "baseline", None: "not run"}
RUN_TITLES = ("Run", "Scenario", "Status", "Gens", "Verdict", "Started")


def outcome(verdict: Verdict | None) -> Content:
    if verdict is None:
        return line("-", "muted")
    gain = f" {amount(verdict.effect, verdict.span)}" if verdict.pairs else ""
    return line(verdict.decision + gain, tone_of(verdict.decision))


def run_cells(rows: Sequence[RunRow]) -> dict[str, list[Content]]:
    return {
        row.run.run_id: [
            line(row.run.run_id),
            line(row.run.scenario),
            state(row.run.status),
            line(f"{row.generations:4,}"),
            outcome(row.verdict),
            line(local_time(row.run.created_at), "muted"),
        ]
        for row in rows
    }


class OverviewScreen(Following[Overview]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("n", "start", "New run"), Binding("o", "older", "Older")]
    DEFAULT_CSS = "OverviewScreen #empty { display: none; padding: 1 1; color: $text-muted; }"
    limit = 50

    def panes(self) -> ComposeResult:
        with TabbedContent():
            with TabPane("1 Runs", id="runs-tab"):
                yield Static("No runs yet. Press n to start one: grid_ctf needs no model or key.", id="empty")
                yield Table(*RUN_TITLES, id="runs")
            with TabPane("2 Scenarios", id="scenarios-tab"):
                yield Table("Scenario", "Serves", "Gain", "Since", "Now", id="scenarios")

    def read(self) -> Overview:
        return overview(self.workspace, database(self.workspace), self.limit)

    def show(self, view: Overview) -> None:
        running = sum(row.run.status == "running" for row in view.runs)
        self.head(
            facts(
                line(f"autoctx in {view.workspace}", "strong"),
                line(f"{count(len(view.held), 'winner')} held", "warn") if view.held else None,
                line(f"{count(running, 'run')} live", "live") if running else "no run is live",
                line(count(len(view.live), "live trial"), "live") if view.live else None,
            )
        )
        self.query_one("#empty").display = not view.runs
        self.query_one("#runs", Table).show(run_cells(view.runs))
        self.query_one("#scenarios", Table).show({row.name: _cells(row, view) for row in view.scenarios})

    def runs(self, view: Overview) -> list[Run]:
        return [row.run for row in view.runs]

    @property
    def _on_runs(self) -> bool:
        return self.query_one(TabbedContent).active == "runs-tab"

    def subject(self, view: Overview) -> Subject:
        if self._on_runs:
            run_id = self.query_one("#runs", Table).chosen
            run = next((row.run for row in view.runs if row.run.run_id == run_id), None)
            name = next((row.name for row in view.scenarios if run and row.name == run.scenario), None)
            tried = [row.trial for row in view.runs if row.run is run]
            return Subject(name, run, next((trial for trial in view.held if trial.id in tried), None))
        name = self.query_one("#scenarios", Table).chosen
        return Subject(
            name,
            held=next((trial for trial in view.held if trial.scenario == name), None),
            live=next((trial for trial in view.live if trial.scenario == name), None),
            rolls_back=any(
                row.name == name and row.served_by in ("promote", "force") for row in view.scenarios
            ),
        )

    def known_names(self) -> list[str]:
        return [row.name for row in self.view.scenarios] if self.view else []

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.post_message(Open("run" if self._on_runs else "scenario", str(event.option_id)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "older":
            return bool(self.view and self.view.more and self._on_runs)
        return super().check_action(action, parameters)

    def action_older(self) -> None:
        self.limit *= 4
        self.read_again()


def _cells(row: ScenarioRow, view: Overview) -> list[Content]:
    held = [trial.hold.status for trial in view.held if trial.scenario == row.name and trial.hold]
    trying = any(trial.scenario == row.name for trial in view.live)
    return [
        line(row.name),
        state(STANDINGS[row.served_by]),
        line(amount(row.proof.effect, row.proof.span) if row.proof else "-"),
        line(local_time(row.since) if row.since else "-", "muted"),
        facts(
            *(line(f"a winner {status}", "warn") for status in held),
            line("live trial", "live") if trying else None,
        ),
    ]
