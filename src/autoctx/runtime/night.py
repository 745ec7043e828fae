"""A live night: what each run may spend in its turn, and at the end its report and webhook.

The runs take turns, and a turn's caps are the budget less all that the others have spent. So no cap can be
passed, however the night is shared out.
"""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime

from autoctx.core.campaign import Campaign
from autoctx.core.errors import CallError, Halt, explained
from autoctx.core.model import Caps, Charge, Request
from autoctx.core.run import now
from autoctx.core.workspace import Workspace
from autoctx.executors import user_code
from autoctx.gates import shares
from autoctx.gates.shares import KEPT_AT_MOST, Amounts, Progress, kept_back
from autoctx.ledger.accounts import Stop
from autoctx.providers import prices
from autoctx.reports.campaign import NightReport, markdown, write_report
from autoctx.reports.files import EventLog
from autoctx.reports.run_files import write_run
from autoctx.runtime.allowance import DEARER, expected_gain, next_trial, reserve
from autoctx.runtime.context import Ending, RunContext, finish
from autoctx.search.prompting import CAPS
from autoctx.store import nights, runs, scenarios
from autoctx.store.nights import Night
from autoctx_runtime.errors import InputError

AUDIT_CALLS = 3
CLOSING_MINUTES = 0.1


def _amounts(charge: Charge, minutes: float) -> dict[str, float]:
    return charge.by_cap | {"max_minutes": minutes}


def _spent(run: RunContext) -> dict[str, float]:
    return _amounts(run.accounts.total, run.accounts.seconds / 60)


class LiveNight:
    def __init__(self, row: Night, log: EventLog, stop: Stop, live_runs: list[RunContext]) -> None:
        self.row, self.campaign, self.log, self.stop, self.live_runs = row, row.plan, log, stop, live_runs
        self.unfinished = list(live_runs)
        self.learned = {s.name: ending for s in live_runs if (ending := s.recalled(s.learned_key, Ending))}
        self._designs = {s.name: next_trial(s.db, s.sealed, s.config, s.run_id) for s in live_runs}
        self._closed = nights.total(log.db, row.id)
        """What was spent by runs that are not open now."""
        for run in live_runs:
            self._closed = self._closed.plus(run.accounts.total, -1)

    @property
    def learning(self) -> list[RunContext]:
        return [run for run in self.unfinished if run.name not in self.learned]

    def next_up(self) -> RunContext | None:
        learning = {run.name: run for run in self.learning}
        standings = {name: Progress(_spent(s), s.search.recent) for name, s in learning.items()}
        if not learning:
            return None
        return learning[shares.next_up(standings, self._budget() or {"max_minutes": 1.0})]

    def end_learning(self, run: RunContext, ending: Ending) -> None:
        self.learned[run.name] = run.once(run.learned_key, Ending, lambda: ending)

    def end(self, run: RunContext, ending: Ending) -> None:
        self.unfinished.remove(run)
        finish(run.log, ending)

    def share_done(self) -> float:
        return shares.share(self._all_spent(), self._budget())

    @contextmanager
    def turn(self, run: RunContext, *, trial: bool = False) -> Iterator[None]:
        """Give a scenario its turn. If it fails or is stopped alone, it ends there and the night goes on."""
        planned = self.caps(run, "trial" if trial else "learning")
        run.config = replace(run.config, caps=planned)
        try:
            with run.accounts.turn(replace(planned, max_minutes=None)):  # the deadline cuts no call off
                yield
        except Halt as halt:
            if self.stop.reason:
                raise Halt(self.stop.reason) from halt
            if halt.on_request or trial:
                self.end(run, Ending.of_halt(halt))
            else:
                self.end_learning(run, Ending(halt.reason))
        except Exception as error:
            self.log.warn(f"{run.name} failed, and the night goes on without it: {explained(error)}")
            self.end(run, Ending.of_error(error))

    def caps(self, run: RunContext, stage: str) -> Caps:
        """Return a run's caps for `learning`, the `trial` or the `audit`.

        Each leaves what the later ones are likely to need.
        """
        budget, spent, own = self._budget(), self._all_spent(), _spent(run)
        needs = {s.name: self._needs(s, budget) for s in self.unfinished}
        kept = kept_back(needs, budget)
        if stage != "learning":
            audit = self._audit_needs(run) if stage == "trial" else _amounts(Charge(), 0)
            kept[run.name] = {cap: min(audit[cap], kept[run.name][cap]) for cap in budget}
        limits = {
            cap: own[cap] + max(0.0, limit - spent[cap] - sum(part[cap] for part in kept.values()))
            for cap, limit in budget.items()
        }
        whole = {
            cap: math.floor(limits[cap] + 1e-9) for cap in ("max_rollouts", "max_calls") if cap in limits
        }
        return Caps(**(limits | whole))  # type: ignore[arg-type]

    def _all_spent(self) -> dict[str, float]:
        total = self._closed
        for run in self.live_runs:
            total = total.plus(run.accounts.total)
        return _amounts(total, sum(run.accounts.seconds for run in self.live_runs) / 60)

    def _budget(self) -> Amounts:
        budget = self.campaign.caps.limits
        if self.row.deadline:
            left = (datetime.fromisoformat(self.row.deadline) - datetime.now(UTC)).total_seconds() / 60
            budget["max_minutes"] = self._all_spent()["max_minutes"] + max(0.0, left - CLOSING_MINUTES)
        return budget

    def _needs(self, run: RunContext, budget: Amounts) -> Amounts:
        spent, done = _spent(run), run.name in self.learned
        if done and run.is_draft_of(run.search.champion.digest, scenarios.served(run.db, run.name)):
            return self._audit_needs(run)
        if not spent["max_rollouts"]:  # its prices are not known yet
            return {cap: limit * KEPT_AT_MOST / len(self.live_runs) for cap, limit in budget.items()}
        rollouts = reserve(run.config, self._designs[run.name], expected_gain(run), math.inf, run.reflective)
        audit, share = self._audit_needs(run), rollouts / spent["max_rollouts"]
        growth = {"max_usd": DEARER, "max_minutes": DEARER}
        return {cap: share * spent[cap] * growth.get(cap, 1.0) + audit[cap] for cap in budget}

    def _audit_needs(self, run: RunContext) -> Amounts:
        safeguards = run.config.safeguards
        if (route := safeguards.auditor) is None:
            return _amounts(Charge(), 0)
        fullest = Request([{"role": "user", "content": "   " * CAPS[route.tier]}])
        usd = AUDIT_CALLS * (prices.most(route, fullest) or 0.0)
        return _amounts(Charge(calls=AUDIT_CALLS, usd=usd), min(1.0, safeguards.seconds / 60))


PAUSES = (0, 1, 4)
TIMEOUT = 10.0


def close_night(log: EventLog, ending: Ending) -> NightReport:
    """End a night. Its row changes last, so that after a crash in here the next `up` does all of it again."""
    db, workspace = log.db, log.workspace
    night = nights.get(db, log.run_id)
    for run in runs.of_night(db, night.id, "improve"):
        if run.status == "running" or run.cut_off:
            finish(EventLog(workspace, db, run.run_id, None), ending)
        else:  # a kill may have come between its end and its files
            write_run(workspace, db, run.run_id)
    end = {"status": ending.status, "stop_reason": ending.stop_reason, "note": ending.note, "ended_at": now()}
    report = write_report(workspace, db, night, **end)
    if night.plan.webhook and ending.stop_reason != "shutdown":  # the next `up` finishes and announces it
        end["webhook"] = _announce(workspace, night.plan, report)
        report = write_report(workspace, db, night, **end)
    nights.update(db, night.id, **end)
    log.emit("night_finished", report.headline, status=report.status, promoted=report.promoted)
    return report


def webhook_url(workspace: Workspace, campaign: Campaign) -> str | None:
    if not (campaign.webhook or "").startswith("$"):
        return campaign.webhook
    found = workspace.settings.variable((campaign.webhook or "")[1:])
    if not (found and re.fullmatch(r"https?://[!-~]+", found.value)):
        raise InputError(
            f"The webhook's {campaign.webhook} holds no http or https address. Set it, or put it in .env."
        )
    return found.value


def _announce(workspace: Workspace, campaign: Campaign, report: NightReport) -> str:
    """Post to the webhook. `text` is what Slack and its like show. They read <...> as a mention or a link."""
    text = "\n".join([report.headline, *report.needs_a_person]).replace("&", "&amp;").replace("<", "&lt;")
    body = {"text": text, "markdown": markdown(report, campaign)} | asdict(report)
    fault = ""
    for pause in PAUSES:
        time.sleep(pause)
        try:
            url = webhook_url(workspace, campaign) or ""
            user_code.post(url, body, TIMEOUT)
        except InputError as error:
            return f"was not called: {str(error).rstrip('.')}"
        except CallError as error:
            fault = str(error)
        else:
            return "delivered"
    return fault
