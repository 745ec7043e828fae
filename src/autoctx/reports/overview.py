"""The views of a workspace, a scenario and a night, and the diff of two bundles that they show."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal, cast

from autoctx.core.changes import describe_change
from autoctx.core.run import MISSION, Run
from autoctx.core.verdict import Credit, Verdict
from autoctx.core.workspace import Workspace
from autoctx.reports import campaign, history
from autoctx.reports.campaign import ENDINGS, NightReport, report_of
from autoctx.reports.history import History, history_of, rollback_target
from autoctx.reports.knowledge_files import playbook_path
from autoctx.reports.live import LiveStatus, live_status
from autoctx.reports.result import because
from autoctx.reports.result_query import student_of
from autoctx.reports.views import TrialView, View, trial_view
from autoctx.scenarios import registry
from autoctx.search import playbook
from autoctx.search.proposers import Policy
from autoctx.store import live, memory, nights, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import Action, Serving, origin_of, remembered_name
from autoctx_runtime.bundle import KINDS, SINGLE, WORKED, Bundle, Component, Kind, Scope
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

TREND_POINTS = 30
NEVER_SERVING = (registry.REVISION, MISSION, registry.RECIPE)


@dataclass(frozen=True)
class RunRow(View):
    run: Run
    generations: int
    trend: list[float]
    """The best draft's score on learn cases, thinned to a few points."""
    verdict: Verdict | None
    """That of its latest trial, as in the run's own view."""
    trial: int | None
    remarks: list[str]
    """Whose draft the trial was of if two runs had a part in it, and how its winner stopped being served."""


@dataclass(frozen=True)
class ScenarioRow(View):
    name: str
    served_by: Action | None
    """None for a scenario that has only records or notes."""
    since: str | None
    proof: Verdict | None


@dataclass(frozen=True)
class Overview(View):
    workspace: str
    """The name of its folder."""
    held: list[TrialView]
    scenarios: list[ScenarioRow]
    runs: list[RunRow]
    """The live ones, and then the newest."""
    nights: list[campaign.ListedNight]
    more: bool
    """There are runs or nights past the limit."""
    live: list[LiveStatus]
    """The live trials that are running."""


def overview(workspace: Workspace, db: Database, limit: int = 25) -> Overview:
    with db.transaction():
        every, listed = runs.of_kind(db, "improve"), campaign.list_nights(db)
        rows = run_rows(db, sorted(every, key=lambda run: run.status != "running")[:limit])
        tried = {trial.id: trial for trial in trials.every(db)}
        standing = [row for name in scenarios.remembered(db) if (row := _scenario_row(db, name, tried))]
        running = live.every_running(db)
    held = [trial_view(db, trial) for trial in tried.values() if trial.held]
    more, trying = max(len(every), len(listed)) > limit, [live_status(db, one.trial) for one in running]
    return Overview(workspace.root.name, held, standing, rows, listed[:limit], more, trying)


def run_rows(db: Database, listed: list[Run]) -> list[RunRow]:
    scores = runs.best_scores(db, [run.run_id for run in listed])
    trained = set(runs.with_event(db, "student_trained"))
    tried_in = {
        run.run_id: (run.run_id in trained and student_of(db, run.run_id).trial_run) or run.run_id
        for run in listed
    }
    tried = history.of_runs(db, [*tried_in.values()])

    def row(run: Run) -> RunRow:
        best = scores.get(run.run_id, [None])
        known = [score for score in best if score is not None]
        trend = known[: -1 : len(known) // TREND_POINTS + 1] + known[-1:]
        if not (own := tried[tried_in[run.run_id]]):
            return RunRow(run, len(best) - 1, trend, None, None, [])
        remarks = [*filter(None, (history.whose(db, own[-1]), history.since(db, own[-1])))]
        return RunRow(run, len(best) - 1, trend, history.verdict_of(own[-1]), own[-1].id, remarks)

    return [row(run) for run in listed]


def _scenario_row(db: Database, name: str, tried: dict[int, trials.Trial]) -> ScenarioRow | None:
    saved = scenarios.find(db, name)
    if saved is None:
        return ScenarioRow(name, None, None, None)
    if saved.definition.plugin in NEVER_SERVING:
        return None
    servings = scenarios.servings(db, name)
    origin = origin_of(servings)
    proof = tried[origin.trial].verdict if origin.trial else None
    return ScenarioRow(name, origin.action, servings[-1].created_at, proof)


Mark = Literal["+", "-", " ", "@"]
SETTINGS: tuple[Kind, ...] = ("strategy", "loading", "student")
"""The kinds whose text is a JSON object."""


@dataclass(frozen=True)
class Line(View):
    mark: Mark
    """Added, removed, unchanged, or the start of a hunk."""
    text: str


@dataclass(frozen=True)
class Change(View):
    kind: Kind
    title: str
    lines: list[Line]
    """For a kind that a bundle has several of, each line is a whole component."""
    more: int = 0
    """Components left out, past the limit."""


@dataclass(frozen=True)
class Diff(View):
    before: str
    after: str
    summary: str
    changes: list[Change]


def diff(db: Database, before: str, after: str, limit: int = 100) -> Diff:
    """Takes digests, or their starts. Of each kind it lists up to `limit` retired and as many added."""
    with db.transaction():
        old, new = scenarios.load_bundle(db, before), scenarios.load_bundle(db, after)
    added, retired = new.changes_from(old)
    parts = sorted(
        dict.fromkeys((c.kind, c.name) for c in added + retired), key=lambda part: part[0] in WORKED
    )
    changes = []
    for kind, name in parts:
        gone, new_ones = ([c for c in side if (c.kind, c.name) == (kind, name)] for side in (retired, added))
        changes.append(_change(kind, name, gone, new_ones, limit))
    return Diff(old.digest, new.digest, describe_change(old, new), changes)


def readable(component: Component) -> str:
    if component.name:
        return f"{component.name}:\n{component.text}"
    return "\n".join(_settings([component]).values()) if component.kind in SETTINGS else component.text


def _settings(components: list[Component]) -> dict[str, str]:
    return {name: f"{name}: {json.dumps(v)}" for c in components for name, v in json.loads(c.text).items()}


def _by_setting(old: dict[str, str], new: dict[str, str]) -> Iterator[Line]:
    for name in old | new:
        if old.get(name) == new.get(name):
            yield Line(" ", old[name])
        else:
            yield from [Line("-", old[name])] if name in old else []
            yield from [Line("+", new[name])] if name in new else []


def _change(kind: Kind, name: str, retired: list[Component], added: list[Component], limit: int) -> Change:
    if kind in SETTINGS:
        return Change(kind, KINDS[kind].title, list(_by_setting(_settings(retired), _settings(added))))
    if kind in SINGLE:
        old, new = ("".join(c.text for c in side).splitlines() for side in (retired, added))
        lines = list(unified_diff(old, new, lineterm=""))[2 if kind in ("source", "prompt") else 3 :]
        title = f"Prompt: {name}" if name else KINDS[kind].title
        return Change(kind, title, [Line(cast(Mark, t[0]), t if t[0] == "@" else t[1:]) for t in lines])
    shown = [Line("-", _whole(c)) for c in retired[:limit]] + [Line("+", _whole(c)) for c in added[:limit]]
    return Change(kind, KINDS[kind].title, shown, len(retired) + len(added) - len(shown))


def _whole(component: Component) -> str:
    answer = f" \N{RIGHTWARDS ARROW} {component.answer}" if component.kind in WORKED else ""
    routing = f" @{json.dumps(component.attributes, ensure_ascii=False)}" if component.attributes else ""
    return component.text + answer + routing


MOST_RUNS = 20


@dataclass(frozen=True)
class Entry(View):
    id: str
    text: str
    answer: str
    served: bool
    """Otherwise only the draft has it."""
    trial: int | None
    credit: Credit | None
    """What `trial`, which promoted it, says about this entry."""
    leaving: bool
    """It is served, and the draft no longer has it."""
    scope: Scope


@dataclass(frozen=True)
class Section(View):
    kind: Kind
    title: str
    entries: list[Entry]
    total: int


@dataclass(frozen=True)
class ScenarioView(View):
    name: str
    history: History | None
    """None for a scenario that has only records or notes."""
    origin: Serving | None
    """The serving that brought the served bundle."""
    rolls_back_to: str | None
    rollback_warning: str
    """What a rollback would do beyond its diff."""
    draft: str | None
    """Set when it differs from the served bundle."""
    playbook: list[Section]
    held: TrialView | None
    runs: list[RunRow]
    live: LiveStatus | None
    """Its live trial, while that runs, and afterwards until another trial begins."""
    evidence_version: str
    """It changes whenever the entries' evidence does."""


def scenario_view(workspace: Workspace, db: Database, scenario: str, limit: int = 100) -> ScenarioView:
    """Build a scenario's view. Each section of the playbook lists up to `limit` entries."""
    policy = Policy.of(workspace.settings)
    with db.transaction():
        name = remembered_name(db, scenario)
        history = history_of(db, name) if scenarios.find(db, name) else None
        if history and not db.read_only:
            with suppress(InputError, OSError):  # the next run tells of a file that cannot be read
                playbook.adopt(db, name, playbook_path(workspace, name))
        served = scenarios.load_bundle(db, history.served) if history else Bundle()
        draft = playbook.current_draft(db, name, policy)
        tried, running = trials.of_scenario(db, name), live.running(db, name)
        held = next((trial for trial in tried if trial.held), None)
        latest = running.trial if running else next((t.id for t in tried[-1:] if t.live and t.level), None)
        own = run_rows(db, [run for run in runs.of_kind(db, "improve") if run.scenario == name][:MOST_RUNS])
        sizes = memory.story_sizes(db, name)
    return ScenarioView(
        name=name,
        history=history,
        origin=origin_of(history.servings) if history else None,
        rolls_back_to=rollback_target(history.servings) if history else None,
        rollback_warning=_rollback_warning(held, running.trial if running else None),
        draft=draft.digest if history and draft.teacher != served.teacher else None,
        playbook=_playbook(served, draft, history, limit),
        held=trial_view(db, held) if held else None,
        runs=own,
        live=live_status(db, latest) if latest else None,
        evidence_version=digest(sizes, served.digest, draft.digest),
    )


def _rollback_warning(held: trials.Trial | None, live_trial: int | None) -> str:
    found = []
    if held:
        found.append(
            f"The winner of trial {held.id} is held, and has beaten only what is served now. After a "
            "rollback it can no longer be approved. Its change stays in the draft, for a new trial."
        )
    if live_trial:
        found.append(f"Live trial {live_trial} is against what is served now, so a rollback ends it.")
    return " ".join(found)


def _playbook(served: Bundle, draft: Bundle, history: History | None, limit: int) -> list[Section]:
    proofs = {i: (t.id, label) for t in (history.trials if history else ()) for i, label in t.credit.items()}
    added, retired = draft.changes_from(served)
    waiting, leaving, sections = Bundle(tuple(added)), {c.id for c in retired if c.kind != "student"}, []

    def entry(component: Component, is_served: bool) -> Entry:
        trial, credit = proofs.get(component.id, (None, None)) if is_served else (None, None)
        answer = component.answer if component.kind in WORKED else ""
        return Entry(
            component.id,
            readable(component),
            answer,
            is_served,
            trial,
            credit,
            component.id in leaving,
            component.scope,
        )

    for kind in sorted(KINDS, key=lambda kind: kind in WORKED):
        found = [(c, False) for c in waiting.of(kind)] + [(c, True) for c in served.of(kind)]
        if found:
            sections.append(
                Section(kind, KINDS[kind].title, [entry(*one) for one in found[:limit]], len(found))
            )
    return sections


@dataclass(frozen=True)
class NightView(View):
    report: NightReport
    """As from `autoctx campaign status --json`."""
    stopping: bool
    ended_because: str | None
    endings: dict[str, str]
    """Why each scenario's run ended."""
    held: list[TrialView]
    """Of the winners that it made or waited for, those that are still held."""
    decisions: dict[int, str]
    """For each of the others, by its trial: how its audit went, who decided, and when."""


def night_view(db: Database, name: str) -> NightView:
    with db.transaction():
        night = nights.get(db, name)
        report = report_of(db, night)
        held = [trials.get(db, one.trial) for part in report.scenarios for one in part.held]
    ended = [part.run for part in report.scenarios if part.run]
    settled = [t for part in report.scenarios for t in (*part.held_over, *part.trials) if t not in part.held]
    return NightView(
        report=report,
        stopping=night.status == "running" and night.stop_requested,
        ended_because=ENDINGS.get(night.stop_reason or ""),
        endings={run.scenario: because(run.stop_reason, night.id) for run in ended if run.stop_reason},
        held=[trial_view(db, trial) for trial in held],
        decisions={one.trial: one.hold.describe() for one in settled if one.hold},
    )
