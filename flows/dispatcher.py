"""Tells Prefect what the workspace wants run: schedules, queued jobs, and whatever a crash cut off."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.states import Scheduled

from autoctx.core.campaign import Campaign
from autoctx.core.errors import InputError
from autoctx.core.times import stamp
from autoctx.core.workspace import Workspace
from autoctx.flows import flow_runs
from autoctx.flows.campaign import UNATTENDED
from autoctx.flows.runner import FLOWS
from autoctx.launch.campaign_file import read_campaign
from autoctx.store import jobs, locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Schedule


def timetable(campaign: Campaign) -> CronSchedule:
    """In cron, both fields of days have to match when one starts with a star. Prefect has to be told."""
    assert campaign.cron
    either = not any(days.startswith("*") for days in campaign.cron.split()[2::2])
    return CronSchedule(cron=campaign.cron, timezone=campaign.timezone, day_or=either)


class Dispatcher:
    def __init__(
        self,
        place: Workspace,
        db: Database,
        client: SyncPrefectClient,
        slots: int,
        say: Callable[[str], None],
    ) -> None:
        self.place, self.db, self.client, self.slots, self.say = place, db, client, slots, say
        self._ids = {flow.name: client.read_deployment_by_name(f"{flow.name}/default").id for flow in FLOWS}
        self._bell, self._schedules, self._waiting = -1, list[Schedule](), list[jobs.Job]()
        self._versions: dict[Schedule, int] | None = None
        self._campaigns: dict[Schedule, Campaign] = {}
        self._sent: set[str] = set()
        """A job is tried once, or one that kills its process would be started for ever."""
        self._out: set[UUID] = set()
        self._watched: set[UUID] = set()

    def recover(self) -> None:
        """Before the runner takes work, nothing of its deployments can be running."""
        flow_runs.close_dead(self.client, deployment_id=[*self._ids.values()])
        for run in self._flow_runs([StateType.SCHEDULED]):
            if UNATTENDED in run.tags and run.run_count == 0:
                self.client.delete_flow_run(run.id)
        for night in nights.every(self.db):
            if night.cut_off:
                self.say(f"Going on with {night.id}.")
                self._start("campaign", {"night": night.id})
        self._read()
        self._sync_schedules()
        for schedule, campaign in self._campaigns.items():
            self._catch_up(schedule, campaign)

    def tick(self) -> None:
        if self._bell != locks.rung(self.db):
            self._read()
        self._sync_schedules()
        self._follow()
        while self._waiting and len(self._out) < self.slots:
            job = self._waiting[0]
            self._out.add(self._start("improve", {"scenario": job.scenario, "run_id": job.run_id}))
            self._sent.add(self._waiting.pop(0).run_id)

    def _read(self) -> None:
        with self.db.transaction():
            self._bell, self._schedules = locks.rung(self.db), nights.schedules(self.db)
            held = {run.run_id: run for run in runs.of_kind(self.db, "improve")}
            queued = [job for job in jobs.every(self.db) if job.run_id not in self._sent and not job.error]
        cut_off = {i for i, run in held.items() if run.cut_off}
        self._waiting = [job for job in queued if job.run_id in cut_off]
        self._waiting += [job for job in queued if job.run_id not in held]

    def _flow_runs(self, states: list[StateType]) -> list[FlowRun]:
        return flow_runs.find(self.client, states, deployment_id=[*self._ids.values()])

    def _start(self, flow: str, parameters: dict[str, Any], due: datetime | None = None) -> UUID:
        made = self.client.create_flow_run_from_deployment(
            self._ids[flow], parameters=parameters, tags=[UNATTENDED], state=Scheduled(scheduled_time=due)
        )
        return made.id

    def _follow(self) -> None:
        for run in self._flow_runs(flow_runs.BUSY):
            if run.id not in self._watched:
                self._watched.add(run.id)
                self.say(
                    f"Started {next((v for v in run.parameters.values() if isinstance(v, str)), run.name)}."
                )
        for flow_run in self._watched | self._out:
            state = None
            with suppress(ObjectNotFound):
                state = self.client.read_flow_run(flow_run).state
            if state is None or state.is_final():
                self._watched.discard(flow_run)
                self._out.discard(flow_run)
                self.say(f"{state.name}. {state.message or ''}" if state else "A flow run was deleted.")

    def _sync_schedules(self) -> None:
        """A file is read again when it changes. While it is bad, it keeps the schedule that it had."""
        versions = {schedule: self._version(schedule) for schedule in self._schedules}
        if versions == self._versions:
            return
        campaigns = {s: campaign for s, campaign in self._campaigns.items() if s in versions}
        for schedule in (s for s in versions if versions[s] != (self._versions or {}).get(s)):
            try:
                campaigns[schedule] = campaign = read_campaign(self.place, schedule.path)
            except InputError as error:
                self.say(f"Warning: {error}")
                continue
            start = campaign.next_start(datetime.now(UTC))
            when = (
                f"next starts at {start:%Y-%m-%d %H:%M} ({campaign.timezone})" if start else "has no schedule"
            )
            self.say(f"The campaign {schedule.campaign} {when}.")
        self._publish({s: campaign for s, campaign in campaigns.items() if campaign.cron})
        self._campaigns, self._versions = campaigns, versions

    def _version(self, schedule: Schedule) -> int:
        with suppress(OSError):
            return (self.place.root / schedule.path).stat().st_mtime_ns
        return 0

    def _publish(self, campaigns: dict[Schedule, Campaign]) -> None:
        deployment = self._ids["campaign"]
        wanted = {schedule.path: timetable(campaign) for schedule, campaign in campaigns.items()}
        for old in self.client.read_deployment_schedules(deployment):
            if old.schedule == wanted.get(file := old.parameters.get("file", "")):
                del wanted[file]
            else:
                self.client.delete_deployment_schedule(deployment, old.id)
        new = [DeploymentScheduleCreate(schedule=s, parameters={"file": path}) for path, s in wanted.items()]
        if new:
            self.client.create_deployment_schedules(deployment, new)

    def _catch_up(self, schedule: Schedule, campaign: Campaign) -> None:
        """A night that fell due while nothing was up starts late, if its deadline allows."""
        moment, held = datetime.now(UTC), nights.every(self.db, campaign.name)
        due = campaign.last_start(moment)
        if due and stamp(due) > max([schedule.since, *(night.started_at for night in held)]):
            end = campaign.end_of(due)
            if end and end > moment:
                self._start("campaign", {"file": schedule.path}, due)
            else:
                self.say(f"Warning: {campaign.name} was due at {due:%Y-%m-%d %H:%M}, when nothing was up.")
