"""What a person does about a winner that is held: audit it again, approve it, or reject it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from autoctx.core.audit import Hold
from autoctx.core.codec import encode
from autoctx.core.errors import InputError
from autoctx.core.spend import Caps
from autoctx.core.verdict import Decision
from autoctx.core.workspace import Workspace
from autoctx.knowledge import winners
from autoctx.launch.configuration import auditor_for, check_routes
from autoctx.launch.opening import check_new_caps
from autoctx.launch.options import Limits, checked
from autoctx.launch.ownership import side_run
from autoctx.providers.routing import price_flags
from autoctx.reports.events import Listener
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.morning import write_report
from autoctx.reports.result import advice
from autoctx.reports.run_files import write_run
from autoctx.scenarios import registry
from autoctx.store import holds, locks, nights, runs, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx.tasks.auditor import examine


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
    """The winners of a scenario or a run, or of the scenarios of a campaign or a night."""
    night = nights.find(db, name)
    names = {name, *(run.scenario for run in runs.of_night(db, night.id))} if night else {name}
    found = [trial for trial in trials.every(db) if trial.held and names & {trial.scenario, trial.run_id}]
    if not found:
        others = ", ".join(trial.scenario for trial in trials.every(db) if trial.held)
        raise InputError(f"No winner of {name!r} is held." + (f" These are: {others}." if others else ""))
    return [(trial, hold) for trial in found if (hold := holds.find(db, trial.id))]


def approve(place: Workspace, db: Database, name: str) -> list[Settled]:
    """An approval never stands in for an audit."""
    found = held(db, name)
    ready = [trial for trial, hold in found if hold.waits_for != "audit"]
    if not ready:
        trial, hold = found[0]
        raise InputError(
            f"{trial.scenario} cannot be approved: {hold.describe()}. {advice(hold, trial.scenario)}"
        )
    for trial in ready:
        holds.approve(db, trial.id)
    return [_settled(place, db, trial) for trial, _ in found]


def reject(place: Workspace, db: Database, name: str) -> list[Settled]:
    with db.transaction():
        found = held(db, name)
        for trial, hold in found:
            winners.reject(db, trial, hold)
    return [_settled(place, db, trial) for trial, _ in found]


def cancel_audit(db: Database, name: str) -> list[str]:
    """Returns the scenarios whose audit was running."""
    live = [trial for trial, _ in held(db, name) if locks.is_live(db, str(trial.id), "audit")]
    for trial in live:
        holds.set_cancelled(db, trial.id, True)
    return [trial.scenario for trial in live]


def audit(
    place: Workspace, db: Database, name: str, limits: Mapping[str, Any], listener: Listener | None = None
) -> list[Settled]:
    """With today's auditor, and no new trial."""
    given, found = checked(Limits, limits), held(db, name)
    for trial, hold in found:
        if hold.waits_for == "audit":
            _audit(place, db, trial, hold, given, listener)
    return [_settled(place, db, trial) for trial, _ in found]


def _audit(
    place: Workspace, db: Database, trial: Trial, hold: Hold, given: Limits, listener: Listener | None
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
        prices = price_flags([config.safeguards.auditor]) + given.price
        route = None if hold.mode == "rules" else auditor_for(place.settings, config, prices)
        caps = _what_is_left(db, config.night, given) if config.night else given.caps()
        check_routes(place.settings, [route] if route else [], caps)
        config = replace(config, caps=caps, safeguards=replace(config.safeguards, auditor=route))
        with side_run(place, "audit", config, trial.epoch, listener) as (log, models):
            examine(log, models, trial, hold.mode, config.safeguards, registry.task_of(config.definition))


def _what_is_left(db: Database, night_id: str, given: Limits) -> Caps:
    """Of the night's budget, which a cap given here raises."""
    campaign, spent = nights.get(db, night_id).plan, nights.total(db, night_id)
    caps = given.caps(campaign.caps)
    check_new_caps(caps, campaign.caps, spent)
    nights.update(db, night_id, campaign=encode(replace(campaign, caps=caps)))
    return Caps(
        max_calls=None if caps.max_calls is None else caps.max_calls - spent.calls,
        max_usd=None if caps.max_usd is None else caps.max_usd - spent.usd,
    )


def _settled(place: Workspace, db: Database, trial: Trial) -> Settled:
    winners.release(db, trial.id)
    write_knowledge(place, db, trial.scenario)
    write_run(place, db, trial.run_id)
    if night := runs.state(db, trial.run_id).night:
        write_report(place, db, nights.get(db, night))
    verdict = trials.get(db, trial.id).verdict
    return Settled(trial.scenario, trial.id, verdict.decision if verdict else None, holds.find(db, trial.id))
