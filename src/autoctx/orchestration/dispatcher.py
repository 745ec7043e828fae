"""Tells Prefect what the workspace wants run: schedules, queued jobs, and whatever a crash cut off.

Prefect's schedules are kept in step with the campaign files, and the nights that it cannot know of are
started from here.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from autoctx.core.campaign import Campaign
from autoctx.core.text import stamp
from autoctx.core.workspace import Workspace
from autoctx.orchestration.engine import (
    BUSY,
    UNATTENDED,
    close_dead_flow_runs,
    find_flow_runs,
    flow_runs_due_at,
    start_flow_run,
)
from autoctx.runtime.campaign_file import read_campaign
from autoctx.store import jobs, locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Schedule
from autoctx_runtime.errors import InputError

SHORT_NOTICE = timedelta(minutes=2)
"""Prefect plans only ahead, in rounds, and drops its plans whenever a deployment is registered."""


def timetable(campaign: Campaign) -> CronSchedule:
    """Build a campaign's schedule.

    In cron, both fields of days have to match when one starts with a star. Prefect has to be told.
    """
    assert campaign.cron
    either = not any(days.startswith("*") for days in campaign.cron.split()[2::2])
    return CronSchedule(cron=campaign.cron, timezone=campaign.timezone, day_or=either)


class Schedules:
    def __init__(
        self, workspace: Workspace, client: SyncPrefectClient, deployment: UUID, say: Callable[[str], None]
    ) -> None:
        self.workspace, self.client, self.deployment, self.say = workspace, client, deployment, say
        self._versions: dict[Schedule, int] | None = None
        self._campaigns: dict[Schedule, Campaign] = {}
        self._looked = datetime.now(UTC)
        self._imminent: dict[Schedule, datetime] = {}

    def follow(self, schedules: list[Schedule]) -> None:
        moment = datetime.now(UTC)
        versions = {schedule: self._version(schedule) for schedule in schedules}
        if versions != self._versions:
            self._update(versions, moment)
        self._looked = moment
        for schedule, due in list(self._imminent.items()):
            if due <= moment:
                planned = flow_runs_due_at(self.client, self.deployment, due)
                if all(run.parameters.get("file") != schedule.path for run in planned):
                    self._start(schedule, due)
                del self._imminent[schedule]

    def catch_up(self, db: Database) -> None:
        """Start a night that fell due while nothing was up, if its deadline allows."""
        for schedule, campaign in self._campaigns.items():
            moment, held = datetime.now(UTC), nights.every(db, campaign.name)
            due = campaign.last_start(moment)
            if due and stamp(due) > max([schedule.since, *(night.started_at for night in held)]):
                end = campaign.end_of(due)
                if end and end > moment:
                    self._start(schedule, due)
                else:
                    self.say(
                        f"Warning: {campaign.name} was due at {due:%Y-%m-%d %H:%M}, when nothing was up."
                    )

    def _version(self, schedule: Schedule) -> int:
        with suppress(OSError):
            return (self.workspace.root / schedule.path).stat().st_mtime_ns
        return 0

    def _update(self, versions: dict[Schedule, int], moment: datetime) -> None:
        """Read the campaign files that changed. While it is bad, it keeps the schedule that it had."""
        campaigns = {s: campaign for s, campaign in self._campaigns.items() if s in versions}
        imminent = {s: due for s, due in self._imminent.items() if s in versions}
        for schedule in (s for s in versions if versions[s] != (self._versions or {}).get(s)):
            try:
                campaigns[schedule] = campaign = read_campaign(self.workspace, schedule.path)
            except InputError as error:
                self.say(f"Warning: {error}")
                continue
            start = campaign.next_start(max(self._looked, datetime.fromisoformat(schedule.since)))
            imminent.pop(schedule, None)
            if start and start < moment + SHORT_NOTICE:
                imminent[schedule] = start
            when = (
                f"next starts at {start:%Y-%m-%d %H:%M} ({campaign.timezone})" if start else "has no schedule"
            )
            self.say(f"The campaign {schedule.campaign} {when}.")
        self._publish({s: campaign for s, campaign in campaigns.items() if campaign.cron})
        self._campaigns, self._imminent, self._versions = campaigns, imminent, versions

    def _publish(self, campaigns: dict[Schedule, Campaign]) -> None:
        wanted = {schedule.path: timetable(campaign) for schedule, campaign in campaigns.items()}
        for old in self.client.read_deployment_schedules(self.deployment):
            if old.schedule == wanted.get(file := old.parameters.get("file", "")):
                del wanted[file]
            else:
                self.client.delete_deployment_schedule(self.deployment, old.id)
        new = [DeploymentScheduleCreate(schedule=s, parameters={"file": path}) for path, s in wanted.items()]
        if new:
            self.client.create_deployment_schedules(self.deployment, new)

    def _start(self, schedule: Schedule, due: datetime) -> None:
        start_flow_run(self.client, self.deployment, {"file": schedule.path}, due)


DEPLOYMENTS = ("improve", "campaign", "kernel", "train")


class Dispatcher:
    def __init__(
        self,
        workspace: Workspace,
        db: Database,
        client: SyncPrefectClient,
        slots: int,
        say: Callable[[str], None],
    ) -> None:
        self.db, self.client, self.slots, self.say = db, client, slots, say
        self._ids = {name: client.read_deployment_by_name(f"{name}/default").id for name in DEPLOYMENTS}
        self._last_signal, self._schedules, self._waiting = -1, list[Schedule](), list[jobs.QueuedJob]()
        self._published = Schedules(workspace, client, self._ids["campaign"], say)
        self._sent: set[str] = set()
        """A job is tried once, or one that kills its process would be started for ever."""
        self._out: set[UUID] = set()
        self._watched: set[UUID] = set()

    def recover(self) -> None:
        """Close dead flow runs and catch up. The runner has taken no work yet, so none can be running."""
        close_dead_flow_runs(self.client, deployment_id=[*self._ids.values()])
        for run in self._flow_runs([StateType.SCHEDULED]):
            # A late night may be of a schedule that has since changed. `catch_up` starts those that hold.
            late = (
                run.auto_scheduled
                and run.expected_start_time
                and run.expected_start_time <= datetime.now(UTC)
            )
            if (late or UNATTENDED in run.tags) and run.run_count == 0:
                self.client.delete_flow_run(run.id)
        suspended = self._flow_runs([StateType.PAUSED])  # a crash may have come before they had stopped
        self._sent |= {run.name.partition(": ")[2] or run.name for run in suspended}
        for night in nights.every(self.db):
            if night.cut_off and night.id not in self._sent:
                self.say(f"Going on with {night.id}.")
                start_flow_run(self.client, self._ids["campaign"], {"night": night.id})
        self._read()
        self._published.follow(self._schedules)
        self._published.catch_up(self.db)

    def tick(self) -> None:
        if self._last_signal != locks.change_signal(self.db):
            self._read()
        self._published.follow(self._schedules)
        self._follow()
        while self._waiting and len(self._out) < self.slots:
            job = self._waiting[0]
            parameters = {"scenario": job.scenario, "run_id": job.run_id}
            self._out.add(start_flow_run(self.client, self._ids["improve"], parameters))
            self._sent.add(self._waiting.pop(0).run_id)

    def _read(self) -> None:
        with self.db.transaction():
            self._last_signal, self._schedules = locks.change_signal(self.db), nights.schedules(self.db)
            held = {run.run_id: run for run in runs.of_kind(self.db, "improve")}
            queued = [job for job in jobs.queued(self.db) if job.run_id not in self._sent and not job.error]
        cut_off = {i for i, run in held.items() if run.cut_off}
        self._waiting = [job for job in queued if job.run_id in cut_off]
        self._waiting += [job for job in queued if job.run_id not in held]

    def _flow_runs(self, states: list[StateType]) -> list[FlowRun]:
        return find_flow_runs(self.client, states, deployment_id=[*self._ids.values()])

    def _follow(self) -> None:
        for run in self._flow_runs(BUSY):
            if run.id not in self._watched:
                self._watched.add(run.id)
                self.say(
                    f"Started {next((v for v in run.parameters.values() if isinstance(v, str)), run.name)}."
                )
        for flow_run in self._watched | self._out:
            state = None
            with suppress(ObjectNotFound):
                state = self.client.read_flow_run(flow_run).state
            if state is None or state.is_final() or state.is_paused():
                self._watched.discard(flow_run)
                self._out.discard(flow_run)
                self.say(f"{state.name}. {state.message or ''}" if state else "A flow run was deleted.")
