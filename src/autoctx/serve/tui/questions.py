"""What the dashboard asks before it changes anything.

Each function reads what its dialog will show, and fixes the work to that. So a yes acts on what the person
saw, or is refused. All of them may wait for the store, and are called from a thread.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from autoctx import api
from autoctx.api import live
from autoctx.core.model import Caps
from autoctx.core.options import ResumeOptions, checked
from autoctx.core.workspace import Workspace
from autoctx.reports import overview
from autoctx.reports.live import LiveStatus
from autoctx.reports.views import TrialView, run_view
from autoctx.serve.tui import wording
from autoctx.serve.tui.wording import BLANK, Paragraph
from autoctx.store.database import Database
from autoctx_runtime.errors import InputError

MOST_CHANGES = 2000
"""Of each kind, in a diff."""
GOES_ON = Paragraph("It runs in a process of its own, and goes on when you quit.", "muted")


@dataclass(frozen=True)
class Done:
    message: str
    run_id: str | None = None
    """The run that has begun."""


@dataclass(frozen=True)
class Question:
    body: list[Paragraph]
    work: Callable[[], Done] | None = None
    """None where there is only something to read."""


def database(workspace: Workspace) -> Database:
    return api.status.cached_database(workspace)


def changes(workspace: Workspace, before: str, after: str) -> list[Paragraph]:
    return wording.of_diff(overview.diff(database(workspace), before, after, MOST_CHANGES))


def settle(workspace: Workspace, trial: TrialView, how: Literal["approve", "reject"]) -> Question:
    def work() -> Done:
        verdict = api.approvals.settle(workspace, database(workspace), trial.id, how).verdict
        fates = {"promoted": "is now served", "rejected": "is dropped", "held": "is still held"}
        fate = fates.get(verdict.decision if verdict else "", "came too late, and is not served")
        return Done(f"The winner of trial {trial.id} {fate}.")

    assert trial.verdict
    effect = {
        "approve": "Your agent gets it the next time that it loads its context. You can roll it back.",
        "reject": "What is served stays. The draft drops this change, or the entries that the audit named.",
    }
    about = [effect[how], f"Verdict: {trial.verdict.describe()}.", wording.waits_for(trial)]
    return Question([*map(Paragraph, about), BLANK, *changes(workspace, trial.served, trial.candidate)], work)


def roll_back(workspace: Workspace, name: str) -> Question:
    view = overview.scenario_view(workspace, database(workspace), name, limit=1)
    if not (view.history and view.rolls_back_to):
        raise InputError(f"{name} serves its baseline, so there is nothing to roll back.")
    served, target = view.history.served, view.rolls_back_to

    def work() -> Done:
        now = api.approvals.roll_back(workspace, database(workspace), name, served, target)
        return Done(f"{name} now serves {now.served[:12]}.")

    effect = (
        f"Your agent goes back from {served[:12]} to {target[:12]}. The draft takes this change too, and "
        "keeps all else. To undo that takes a new trial, or force."
    )
    warnings = [Paragraph(view.rollback_warning, "warn")] if view.rollback_warning else []
    return Question([Paragraph(effect), *warnings, BLANK, *changes(workspace, served, target)], work)


def stop(workspace: Workspace, run_id: str) -> Question:
    def work() -> Done:
        return Done(api.status.stop(database(workspace), run_id).after_stop(run_id))

    effect = (
        "Calls in flight finish, and nothing that was paid for is lost. No trial follows until you resume."
    )
    return Question([Paragraph(effect)], work)


def stop_live_trial(workspace: Workspace, trial: LiveStatus) -> Question:
    def work() -> Done:
        ended = live.stop(workspace, database(workspace), trial.trial)
        return Done(f"Live trial {trial.trial} has ended: {ended.state}.")

    effect = (
        "Every unit gets the served bundle again. The outcomes so far cannot be taken up later, and the next "
        "trial has less of the false-promotion budget."
    )
    return Question([Paragraph(effect), BLANK, *wording.of_live_trial(trial)], work)


def hint(workspace: Workspace, name: str, text: str) -> Done:
    if api.memory.add_hint(workspace, database(workspace), name, text).new:
        return Done("The hint is in the draft, unconfirmed.")
    return Done("You have given that hint before. It gets another round.")


def start(workspace: Workspace, source: str, options: Mapping[str, Any]) -> Question:
    if not source:
        raise InputError("Name a scenario or a data file, such as grid_ctf or data.csv.")
    caps = _required(Caps().updated(options))
    plan = api.runs.plan(source, workspace=workspace.root, **options)
    warnings = [Paragraph(f"Warning: {warning}", "warn") for warning in plan.warnings]
    return Question(
        [*wording.of_caps(caps), BLANK, *map(Paragraph, plan.lines()), *warnings, GOES_ON],
        lambda: _begin(workspace, "run", plan.scenario, {"data": source, **options}),
    )


def resume(workspace: Workspace, run_id: str, options: Mapping[str, Any]) -> Question:
    """Ask whether to resume. The job gets every cap that is shown, in case the stored ones are raised."""
    view = run_view(database(workspace), run_id)
    caps = _required(view.caps.updated(checked(ResumeOptions, options)))
    spent = Paragraph(f"They count what it has spent so far: {view.counted.describe()}.")
    return Question(
        [*wording.of_caps(caps), spent, GOES_ON],
        lambda: _begin(workspace, "resume", run_id, {"run_id": run_id, **options, **caps.limits}),
    )


def _required(caps: Caps) -> Caps:
    if not caps.limits:
        raise InputError("Give a cap, in dollars or in rollouts. No run starts from here without one.")
    return caps


def _begin(workspace: Workspace, kind: str, subject: str, arguments: Mapping[str, Any]) -> Done:
    run_id = api.jobs.wait_until_begun(workspace, api.jobs.start(workspace, kind, subject, arguments))
    if run_id is None:
        raise InputError(f"{subject} is completed. To extend it, raise a cap or its generations.")
    return Done(f"{run_id} is running.", run_id)
