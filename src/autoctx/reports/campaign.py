"""The morning report: what a night promoted and refused, what it cost, and what needs a person."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from autoctx.core.campaign import Campaign
from autoctx.core.model import Caps, Spend
from autoctx.core.run import Status
from autoctx.core.workspace import Workspace
from autoctx.reports import files, history
from autoctx.reports.files import section
from autoctx.reports.history import Tried
from autoctx.reports.result import RunResult, advice, because
from autoctx.reports.result_query import result_of
from autoctx.search.playbook import inline
from autoctx.store import claims, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Night
from autoctx_runtime.text import count

ENDINGS = {
    "finished": "every scenario came to an end",
    "budget": "the budget ran out",
    "deadline": "the deadline came",
    "stopped": "it was asked to stop",
    "interrupted": "of Ctrl-C",
    "shutdown": "its process was shut down",
    "error": "of an error",
}


@dataclass(frozen=True)
class Part:
    scenario: str
    run: RunResult | None
    error: str | None
    minutes: float
    trials: list[Tried]
    held_over: list[Tried]
    """Winners that this night did not try, and that were held during it."""

    @property
    def held(self) -> list[Tried]:
        """Its winners that are held today."""
        return [t for t in (*self.held_over, *self.trials) if t.verdict and t.verdict.decision == "held"]


@dataclass(frozen=True)
class NightReport:
    night: str
    campaign: str
    status: Status
    stop_reason: str | None
    note: str | None
    started_at: str
    ended_at: str | None
    deadline: str | None
    timezone: str
    budget: Caps
    false_promotions: float
    spend: Spend
    scenarios: list[Part]
    promoted: list[str]
    needs_a_person: list[str]
    webhook: str | None

    @property
    def failures(self) -> list[str]:
        """The scenarios that crashed or could not begin."""
        return [p.scenario for p in self.scenarios if p.error or (p.run and p.run.status == "failed")]

    @property
    def headline(self) -> str:
        why = f", because {ENDINGS[self.stop_reason]}" if self.stop_reason else ""
        needs = len(self.needs_a_person)
        return (
            f"Night {self.night}: {self.status}{why}. Promoted: {', '.join(self.promoted) or 'nothing'}. "
            f"Cost: {self.spend.describe()}. "
            + (f"{count(needs, 'thing')} for a person to look at." if needs else "Nothing needs a person.")
        )


def report_of(db: Database, night: Night) -> NightReport:
    campaign = night.plan
    with db.transaction():
        broken = nights.start_errors(db, night.id)
        parts = [_part(db, night, entry.name, broken.get(entry.name)) for entry in campaign.entrants]
        doubt = sum(claims.spend_of(db, run).in_doubt for run in runs.of_night(db, night.id))
        spend, needs = Spend.of(nights.total(db, night.id), doubt), list(_needs(db, night, parts))
    return NightReport(
        night=night.id,
        campaign=night.name,
        status=night.status,
        stop_reason=night.stop_reason,
        note=night.note,
        started_at=night.started_at,
        ended_at=night.ended_at,
        deadline=night.deadline,
        timezone=campaign.timezone,
        budget=campaign.caps,
        false_promotions=campaign.false_promotions,
        spend=spend,
        scenarios=parts,
        promoted=[part.scenario for part in parts if any(one.promoted for one in part.trials)],
        needs_a_person=needs,
        webhook=night.webhook,
    )


def _part(db: Database, night: Night, name: str, error: str | None) -> Part:
    run_id = night.run_of(name)
    run = runs.get(db, run_id) if runs.exists(db, run_id) else None
    scenario = run.scenario if run else name
    earlier = [history.tried(db, trial) for trial in history.held_over(db, night, run, scenario)]
    if run is None:
        return Part(name, None, error, 0.0, [], earlier)
    # The report leaves the machine, and the best output is a reply to a customer's row.
    result, state = replace(result_of(db, run_id), best_output=None), runs.state(db, run_id)
    error = error or (result.note if result.status == "failed" else None)
    return Part(result.scenario, result, error, state.seconds / 60, result.trials, earlier)


def _needs(db: Database, night: Night, parts: list[Part]) -> Iterator[str]:
    resume = f"`autoctx campaign resume {shlex.quote(night.id)}`"
    if night.status == "failed":
        yield f"The night failed: {night.note} Once that is mended, {resume} goes on."
    elif night.status in ("stopped", "interrupted"):
        yield f"The night is unfinished. {resume} goes on with it."
    for part in parts:
        name = part.scenario
        if part.error and part.error != night.note:
            yield f"{name} failed: {part.error} Once that is mended, {resume} tries it again."
        for hold in (tried.hold for tried in part.held):
            if hold and (hold.audit or night.status != "running"):
                yield f"{name} won trial {hold.trial} and is held: {hold.describe()}. {advice(hold, name)}"
        for hold in (tried.hold for tried in part.trials if tried.promoted and not tried.since):
            if hold and hold.audit and hold.audit.state != "passed":
                yield f"{name} is served, since its audit only advises, but {hold.audit.describe()}."
        if part.run and part.run.estimate and (rows := part.run.estimate.rows_to_add):
            yield f"{name} needs about {rows:,} more rows before its gain can be confirmed."
        if part.run and "and the caps leave" in (part.run.note or ""):
            yield f"{name} has a draft that the budget left no room to confirm. Raise it for the next night."
        events = runs.events(db, part.run.run_id) if part.run else []
        yield from dict.fromkeys(f"{name}: {e.message}" for e in events if e.data.get("kind") == "deaf")
    if night.webhook and night.webhook != "delivered":
        yield f"The webhook {night.webhook}."


def markdown(report: NightReport, campaign: Campaign) -> str:
    def local(moment: str) -> str:
        return f"{campaign.local(datetime.fromisoformat(moment)):%Y-%m-%d %H:%M}"

    times = {"Started": report.started_at, "ended": report.ended_at, "deadline": report.deadline}
    when = ", ".join(f"{name} {local(moment)}" for name, moment in times.items() if moment)
    tried = [(part.scenario, one) for part in report.scenarios for one in part.trials]
    untried = [
        f"{part.scenario}: no trial was held: {part.run.no_trial}."
        for part in report.scenarios
        if part.run and part.run.no_trial and not part.trials
    ]
    sections = {
        "Needs a person": report.needs_a_person,
        "Promoted": [f"{name}: {one.describe()}" for name, one in tried if one.promoted],
        "Not promoted": [f"{name}: {one.describe()}" for name, one in tried if not one.promoted] + untried,
        "Held from before": [
            f"{p.scenario}: {one.describe()}" for p in report.scenarios for one in p.held_over
        ],
    }
    lines = [
        f"# Morning report: {inline(report.campaign)}",
        "",
        inline(report.headline),
        "",
        f"{when} ({report.timezone}).",
    ]
    for title, items in sections.items():
        lines += section(title, map(inline, items))
    return "\n".join([*lines, "", "## Cost", "", *_costs(report)]) + "\n"


def _costs(report: NightReport) -> list[str]:
    def row(*cells: object) -> str:
        return "| " + " | ".join(inline(str(cell)).replace("|", "\\|") for cell in cells) + " |"

    lines = [
        row("Scenario", "Generations", "Rollouts", "Calls", "Money", "Minutes", "Ended because"),
        "|---" * 7 + "|",
    ]
    for part in report.scenarios:
        if run := part.run:
            why = because(run.stop_reason, report.night) if run.stop_reason else f"it is {run.status}"
            figures = (
                f"{run.spend.rollouts:,}",
                f"{run.spend.calls:,}",
                run.spend.money,
                f"{part.minutes:.1f}",
            )
            lines.append(row(part.scenario, run.generations_executed, *figures, why.removeprefix("of ")))
        else:
            lines.append(
                row(part.scenario, *"-----", "it could not begin" if part.error else "it has not begun")
            )
    spend, caps = report.spend, report.budget
    limits = [f"{limit:,}" if limit else "" for limit in (caps.max_rollouts, caps.max_calls)]
    lines.append(row("**All**", "", f"{spend.rollouts:,}", f"{spend.calls:,}", spend.money, "", ""))
    lines.append(row("**Budget**", "", *limits, "" if caps.max_usd is None else f"${caps.max_usd:g}", "", ""))
    notes = f"The chance of a false promotion in this night is at most {report.false_promotions:g}."
    if spend.in_doubt:
        notes += f" The cost includes {count(spend.in_doubt, 'call')} in doubt, cut off before a result came."
    return [*lines, "", notes]


def report_path(workspace: Workspace, night: str) -> Path:
    return workspace.runs / night / "report.md"


def write_report(workspace: Workspace, db: Database, night: Night, **changes: object) -> NightReport:
    """Write a night's report. `changes` are those that its row is about to get."""
    night = replace(night, **changes)  # type: ignore[arg-type]
    report = report_of(db, night)
    files.write(report_path(workspace, night.id), markdown(report, night.plan))
    return report


@dataclass(frozen=True)
class ListedNight:
    campaign: str
    file: str
    scheduled: bool
    night: str | None
    status: Status | None
    stop_reason: str | None


def list_nights(db: Database) -> list[ListedNight]:
    """List each night, newest first, after the scheduled campaigns that have had none."""
    held, scheduled = nights.every(db), {s.campaign: s.path for s in nights.schedules(db)}
    begun = {night.name for night in held}
    waiting = [
        ListedNight(name, path, True, None, None, None)
        for name, path in scheduled.items()
        if name not in begun
    ]
    return waiting + [
        ListedNight(n.name, n.path, n.name in scheduled, n.id, n.status, n.stop_reason) for n in held
    ]
