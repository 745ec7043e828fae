"""A campaign: scenarios under one budget. A night is one execution of it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim

from autoctx.core.model import Caps
from autoctx.core.run import AuditMode

CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
LONGEST = timedelta(days=366)


@dataclass(frozen=True)
class CampaignEntry:
    name: str
    source: str
    options: dict[str, Any]
    """Flags of `autoctx run`."""
    line: int


@dataclass(frozen=True)
class Campaign:
    name: str
    entrants: list[CampaignEntry]
    caps: Caps
    false_promotions: float
    cron: str | None
    timezone: str
    deadline: str | None
    """A time of day, or a length of time."""
    audit: AuditMode | None
    audit_seconds: float
    approval: bool
    webhook: str | None
    """A URL, or $ and the name of the variable that holds it."""

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone))

    def next_start(self, after: datetime) -> datetime | None:
        return next(CronSim(self.cron, self.local(after)), None) if self.cron else None

    def last_start(self, before: datetime) -> datetime | None:
        return next(CronSim(self.cron, self.local(before), reverse=True), None) if self.cron else None

    def end_of(self, start: datetime) -> datetime | None:
        """Return when a night ends: at its deadline, or without one when the next is due."""
        if self.deadline is None:
            return self.next_start(start)
        if clock := CLOCK.fullmatch(self.deadline):
            begun = self.local(start)
            end = datetime.combine(begun.date(), time(int(clock[1]), int(clock[2])), begun.tzinfo)
            return end if end > begun else end + timedelta(days=1)
        return start.astimezone(UTC) + duration(self.deadline)  # in UTC, since clocks change at night


def duration(text: str) -> timedelta:
    """Read a duration such as 1h30m, or raise ValueError."""
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    part = r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    seconds = sum(float(amount) * units[unit[0]] for amount, unit in re.findall(part, text.lower()))
    if not (re.fullmatch(f"(?:{part})+", text.lower()) and 0 < seconds <= LONGEST.total_seconds()):
        raise ValueError("write a length of time with its unit, such as 8h, 90m or 1h30m")
    return timedelta(seconds=seconds)
