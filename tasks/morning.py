"""Ends a night: its report, and the webhook that announces it. Nothing here imports Prefect."""

import re
import time
from dataclasses import asdict

from autoctx.core.campaign import Campaign
from autoctx.core.errors import CallError, InputError
from autoctx.core.run import now
from autoctx.core.workspace import Workspace
from autoctx.executors import endpoint
from autoctx.reports.events import EventLog
from autoctx.reports.morning import NightReport, markdown, write_report
from autoctx.reports.run_files import write_run
from autoctx.store import nights, runs
from autoctx.tasks.ending import Ending, finish

PAUSES = (0, 1, 4)
TIMEOUT = 10.0


def close_night(log: EventLog, ending: Ending) -> NightReport:
    """The night's row changes last, so that after a crash in here the next `up` does all of it again."""
    db, place = log.db, log.workspace
    night = nights.get(db, log.run_id)
    for run in runs.of_night(db, night.id, "improve"):
        if run.status == "running" or run.cut_off:
            finish(EventLog(place, db, run.run_id, None), ending)
        else:  # a kill may have come between its end and its files
            write_run(place, db, run.run_id)
    end = {"status": ending.status, "stop_reason": ending.stop_reason, "note": ending.note, "ended_at": now()}
    report = write_report(place, db, night, **end)
    if night.plan.webhook and ending.stop_reason != "shutdown":  # the next `up` finishes and announces it
        end["webhook"] = _announce(place, night.plan, report)
        report = write_report(place, db, night, **end)
    nights.update(db, night.id, **end)
    log.emit("night_finished", report.headline, status=report.status, promoted=report.promoted)
    return report


def webhook_url(place: Workspace, campaign: Campaign) -> str | None:
    if not (campaign.webhook or "").startswith("$"):
        return campaign.webhook
    found = place.settings.variable((campaign.webhook or "")[1:])
    if not (found and re.fullmatch(r"https?://[!-~]+", found.value)):
        raise InputError(
            f"The webhook's {campaign.webhook} holds no http or https address. Set it, or put it in .env."
        )
    return found.value


def _announce(place: Workspace, campaign: Campaign, report: NightReport) -> str:
    """`text` is what Slack and its like show. They read <...> as a mention or a link."""
    text = "\n".join([report.headline, *report.needs_a_person]).replace("&", "&amp;").replace("<", "&lt;")
    body = {"text": text, "markdown": markdown(report, campaign)} | asdict(report)
    fault = ""
    for pause in PAUSES:
        time.sleep(pause)
        try:
            url = webhook_url(place, campaign) or ""
            endpoint.post(url, body, TIMEOUT)
        except InputError as error:
            return f"was not called: {str(error).rstrip('.')}"
        except CallError as error:
            fault = str(error)
        else:
            return "delivered"
    return fault
