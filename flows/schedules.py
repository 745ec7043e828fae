"""Keeps Prefect's schedules in step with the campaign files, and starts the nights that it cannot know of."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule

from autoctx.core.campaign import Campaign
from autoctx.core.errors import InputError
from autoctx.core.times import stamp
from autoctx.core.workspace import Workspace
from autoctx.flows import flow_runs
from autoctx.launch.campaign_file import read_campaign
from autoctx.store import nights
from autoctx.store.database import Database
from autoctx.store.nights import Schedule

SHORT_NOTICE = timedelta(minutes=2)
"""Prefect plans only ahead, in rounds, and drops its plans whenever a deployment is registered."""


def timetable(campaign: Campaign) -> CronSchedule:
    """In cron, both fields of days have to match when one starts with a star. Prefect has to be told."""
    assert campaign.cron
    either = not any(days.startswith("*") for days in campaign.cron.split()[2::2])
    return CronSchedule(cron=campaign.cron, timezone=campaign.timezone, day_or=either)


class Schedules:
    def __init__(
        self, place: Workspace, client: SyncPrefectClient, deployment: UUID, say: Callable[[str], None]
    ) -> None:
        self.place, self.client, self.deployment, self.say = place, client, deployment, say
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
                planned = flow_runs.due_at(self.client, self.deployment, due)
                if all(run.parameters.get("file") != schedule.path for run in planned):
                    self._start(schedule, due)
                del self._imminent[schedule]

    def catch_up(self, db: Database) -> None:
        """A night that fell due while nothing was up starts late, if its deadline allows."""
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
            return (self.place.root / schedule.path).stat().st_mtime_ns
        return 0

    def _update(self, versions: dict[Schedule, int], moment: datetime) -> None:
        """A file is read again when it changes. While it is bad, it keeps the schedule that it had."""
        campaigns = {s: campaign for s, campaign in self._campaigns.items() if s in versions}
        imminent = {s: due for s, due in self._imminent.items() if s in versions}
        for schedule in (s for s in versions if versions[s] != (self._versions or {}).get(s)):
            try:
                campaigns[schedule] = campaign = read_campaign(self.place, schedule.path)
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
        flow_runs.start(self.client, self.deployment, {"file": schedule.path}, due)
