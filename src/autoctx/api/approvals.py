"""What a person does about a winner that is held: audit it again, approve it, or reject it.

The page's decisions name what the person was looking at, so that a stale page or a second click does nothing.
"""

import getpass
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

from autoctx.api import promotion
from autoctx.core.codec import encode
from autoctx.core.model import Caps
from autoctx.core.options import Limits, checked
from autoctx.core.verdict import Decision, Hold
from autoctx.core.workspace import Workspace
from autoctx.providers.routing import price_flags
from autoctx.reports.files import Listener
from autoctx.reports.history import History
from autoctx.reports.knowledge_files import stored_already, write_knowledge
from autoctx.reports.result import advice
from autoctx.reports.run_files import write_reports
from autoctx.reports.views import TrialView, trial_view
from autoctx.runtime import promote
from autoctx.runtime.config import auditor_for, check_routes
from autoctx.runtime.context import metered_run
from autoctx.runtime.promote import audit_winner
from autoctx.runtime.start import check_new_caps
from autoctx.scenarios import registry
from autoctx.store import locks, nights, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.errors import InputError


@dataclass(frozen=True)
class Settled:
    scenario: str
    trial: int
    decision: Decision | None
    hold: Hold | None

    def describe(self) -> str:
        if self.decision == "held" and self.hold:
            return (
                f"{self.scenario} is still held: {self.hold.describe()}. {advice(self.hold, self.scenario)}"
            )
        outcome = {"promoted": "is now served", "rejected": "is dropped"}.get(
            self.decision or "", "came too late"
        )
        return f"{self.scenario}: the winner of trial {self.trial} {outcome}."


def held(db: Database, name: str) -> list[tuple[Trial, Hold]]:
    """Return the held winners of a scenario or a run, or of the scenarios of a campaign or a night."""
    night = nights.find(db, name)
    names = {name, *(run.scenario for run in runs.of_night(db, night.id))} if night else {name}
    found = [trial for trial in trials.every(db) if trial.held and names & {trial.scenario, trial.run_id}]
    if not found:
        others = ", ".join(trial.scenario for trial in trials.every(db) if trial.held)
        last = [trial for trial in trials.every(db) if names & {trial.scenario, trial.run_id}][-1:]
        fate = "".join(f" Trial {t.id} is {t.verdict.describe()}." for t in last if t.verdict)
        raise InputError(
            f"No winner of {name!r} is held.{fate}" + f" These are held: {others}." * bool(others)
        )
    return [(trial, hold) for trial in found if (hold := trials.find_hold(db, trial.id))]


def _this_user() -> str:
    try:
        return f"the user {getpass.getuser()}"
    except (KeyError, OSError):  # a container may run under an id that has no name
        return ""


def approve(workspace: Workspace, db: Database, name: str) -> list[Settled]:
    found = held(db, name)
    _approve(db, found, _this_user())
    return [_settled(workspace, db, trial) for trial, _ in found]


def _approve(db: Database, found: list[tuple[Trial, Hold]], who: str) -> None:
    """Approve the held winners. An approval never stands in for an audit."""
    ready = [trial for trial, hold in found if hold.waits_for != "audit"]
    if not ready:
        trial, hold = found[0]
        raise InputError(
            f"{trial.scenario} cannot be approved: {hold.describe()}. {advice(hold, trial.scenario)}"
        )
    for trial in ready:
        with db.transaction():
            trials.approve(db, trial.id)
            trials.set_decider(db, trial, who)


def _reject(db: Database, trial: Trial, hold: Hold, who: str) -> None:
    promote.reject(db, trial, hold)
    trials.set_decider(db, trial, who)


def reject(workspace: Workspace, db: Database, name: str) -> list[Settled]:
    with db.transaction():
        found = held(db, name)
        for trial, hold in found:
            _reject(db, trial, hold, _this_user())
    return [_settled(workspace, db, trial) for trial, _ in found]


def cancel_audit(db: Database, name: str) -> list[str]:
    """Cancel the running audits, and return their scenarios."""
    live = [trial for trial, _ in held(db, name) if locks.is_live(db, str(trial.id), "audit")]
    for trial in live:
        trials.set_audit_cancelled(db, trial.id, True)
    return [trial.scenario for trial in live]


def audit(
    workspace: Workspace, db: Database, name: str, limits: Mapping[str, Any], listener: Listener | None = None
) -> list[Settled]:
    """Audit the held winners with today's auditor, and with no new trial."""
    given, found = checked(Limits, limits), held(db, name)
    for trial, hold in found:
        if hold.waits_for == "audit":
            _audit(workspace, db, trial, hold, given, listener)
    return [_settled(workspace, db, trial) for trial, _ in found]


def _audit(
    workspace: Workspace, db: Database, trial: Trial, hold: Hold, given: Limits, listener: Listener | None
) -> None:
    config = runs.config(db, trial.run_id)
    with ExitStack() as stack:
        owners = [
            ("audit", str(trial.id)),
            *([("campaign", nights.get(db, config.night).name)] if config.night else []),
        ]
        for kind, owner in owners:
            if (lock := locks.take(db, kind, owner)) is None:
                raise InputError(
                    f"The {kind} of {trial.scenario} is running. Wait for it to end, or stop it."
                )
            stack.callback(lock.release)
        prices = [*price_flags([config.safeguards.auditor]), *given["price"]]
        route = None if hold.mode == "rules" else auditor_for(workspace.settings, config, prices)
        caps = _what_is_left(db, config.night, given) if config.night else Caps().updated(given)
        check_routes(workspace.settings, [route] if route else [], caps)
        config = replace(config, caps=caps, safeguards=replace(config.safeguards, auditor=route))
        with metered_run(workspace, "audit", config, trial.epoch, listener) as (log, models):
            audit_winner(
                log, models, trial, hold.mode, config.safeguards, registry.task_of(config.definition)
            )


def _what_is_left(db: Database, night_id: str, given: Limits) -> Caps:
    """Return what is left of the night's budget, which a cap given here raises."""
    campaign, spent = nights.get(db, night_id).plan, nights.total(db, night_id)
    caps = campaign.caps.updated(given)
    check_new_caps(caps, campaign.caps, spent)
    nights.update(db, night_id, campaign=encode(replace(campaign, caps=caps)))
    return Caps(
        max_calls=None if caps.max_calls is None else caps.max_calls - spent.calls,
        max_usd=None if caps.max_usd is None else caps.max_usd - spent.usd,
    )


def _settled(workspace: Workspace, db: Database, trial: Trial) -> Settled:
    before = scenarios.origin_of(scenarios.servings(db, trial.scenario)).trial
    promote.release(db, trial.id)
    stale = f"The decision is stored, but the files of {trial.scenario} may not follow it yet."
    with stored_already(stale):
        write_knowledge(workspace, db, trial.scenario)
        write_reports(workspace, db, trial.scenario, {trial.id, *filter(None, [before])})
    verdict = trials.get(db, trial.id).verdict
    return Settled(
        trial.scenario, trial.id, verdict.decision if verdict else None, trials.find_hold(db, trial.id)
    )


_one_at_a_time = threading.Lock()


def roll_back(
    workspace: Workspace, db: Database, scenario: str, served: str, target: str | None = None
) -> History:
    """Roll back, provided that `served` is the digest of what is served, and `target` where that leads."""
    with _one_at_a_time:
        return promotion.serve_previous(workspace, db, scenarios.scenario_name(db, scenario), served, target)


def settle(
    workspace: Workspace,
    db: Database,
    trial_id: int,
    how: Literal["approve", "reject"],
    who: str | None = None,
) -> TrialView:
    """Approve or reject the winner of this trial alone. A name could stand for others too.

    `who` is for the reports, where the person need not be the user that this process runs as.
    """
    who = who or _this_user()
    with _one_at_a_time:
        with db.transaction():
            trial, hold = trials.find(db, trial_id), trials.find_hold(db, trial_id)
            if not (trial and trial.held and hold):
                raise InputError(
                    f"No winner of a trial {trial_id} is held. It may have been settled meanwhile."
                )
            if how == "approve":
                _approve(db, [(trial, hold)], who)
            else:
                _reject(db, trial, hold, who)
        _settled(workspace, db, trial)
    return trial_view(db, trials.get(db, trial_id))
