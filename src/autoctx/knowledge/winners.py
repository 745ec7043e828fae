"""A trial's winner is held until its audit and any approval let it through. Only here is it served."""

from dataclasses import replace

from autoctx.core.audit import Hold
from autoctx.core.bundle import Delta
from autoctx.core.verdict import Decision, Verdict
from autoctx.knowledge import adoption
from autoctx.store import bundles, holds, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial


def too_late(verdict: Verdict) -> Verdict:
    if verdict.decision not in ("promoted", "held"):
        return verdict
    return replace(verdict, decision="superseded", reason="it won, but the scenario had moved on by then")


def waiting(db: Database, name: str) -> Trial | None:
    return next((trial for trial in trials.of_scenario(db, name) if trial.held), None)


def release(db: Database, trial_id: int) -> Hold | None:
    """Serves the winner if nothing holds it any more. Returns what still does."""
    with db.transaction():
        trial, hold = trials.get(db, trial_id), holds.find(db, trial_id)
        if not (trial.held and hold):
            return None
        moved_on = scenarios.served(db, trial.scenario) != trial.served
        if moved_on or runs.latest_epoch(db, trial.scenario) != trial.epoch:
            trials.set_state(db, trial_id, "closed", trial.verdict and too_late(trial.verdict))
        elif hold.waits_for:
            return hold
        else:
            scenarios.serve(db, trial.scenario, "promote", trial.candidate, trial_id)
            before, after = bundles.load(db, trial.served), bundles.load(db, trial.candidate)
            adoption.settle(db, trial.scenario, after)
            if trial.candidate == runs.config(db, trial.run_id).candidate and before.teacher != after.teacher:
                scenarios.restart_drafts(db, trial.scenario, _next_draft(db, trial))
            _decide(db, trial, "promoted")
    return None


def reject(db: Database, trial: Trial, hold: Hold) -> None:
    """The drafts drop what the audit named, or else start again; otherwise a run would bring it back."""
    with db.transaction():
        draft = bundles.load(db, scenarios.get(db, trial.scenario).draft)
        findings = hold.audit.findings if hold.audit else []
        if findings and all(finding.entries for finding in findings):
            named = {entry for finding in findings for entry in finding.entries}
            kept = draft.without(*(c for c in draft.components if c.id in named and not c.pinned))
            bundles.save(db, kept, draft.digest, "rejection")
            scenarios.restart_drafts(db, trial.scenario, kept.digest)
        else:
            scenarios.restart_drafts(db, trial.scenario, scenarios.served(db, trial.scenario))
        _decide(db, trial, "rejected")


def _decide(db: Database, trial: Trial, decision: Decision) -> None:
    trials.set_state(db, trial.id, "closed", trial.verdict and replace(trial.verdict, decision=decision))


def _next_draft(db: Database, trial: Trial) -> str:
    """After a prune the draft keeps what it had learned, less what was retired."""
    if trial.margin <= 0:
        return trial.candidate
    added, retired = bundles.load(db, trial.candidate).changes_from(bundles.load(db, trial.served))
    before = bundles.load(db, scenarios.get(db, trial.scenario).draft)
    draft = before.apply(Delta(add=component) for component in added).without(*retired)
    bundles.save(db, draft, before.digest, "prune")
    return draft.digest
