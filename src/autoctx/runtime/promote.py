"""Serves or rejects a trial's winner. `release` is the only place where one is served.

A winner is stored as held, and stays so until its audit (`runtime/audit.py`) and any approval let it through.
"""

from dataclasses import replace
from itertools import chain

from autoctx.core.codec import decode
from autoctx.core.verdict import (
    Decision,
    Hold,
    Verdict,
)
from autoctx.search import curation, playbook
from autoctx.search.curation import rebased
from autoctx.search.state import Search
from autoctx.store import live, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.bundle import Bundle, Delta


def too_late(verdict: Verdict) -> Verdict:
    if verdict.decision not in ("promoted", "held"):
        return verdict
    return replace(verdict, decision="superseded", reason="it won, but the scenario had moved on by then")


def waiting(db: Database, name: str) -> Trial | None:
    return next((trial for trial in trials.of_scenario(db, name) if trial.held), None)


def release(db: Database, trial_id: int) -> Hold | None:
    """Serves the winner if nothing holds it any more. Returns what still does."""
    with db.transaction():
        trial, hold = trials.get(db, trial_id), trials.find_hold(db, trial_id)
        if not (trial.held and hold):
            return None
        moved_on = trial.served not in scenarios.unamended(scenarios.servings(db, trial.scenario))
        if moved_on or runs.latest_epoch(db, trial.scenario) != trial.epoch:
            trials.set_state(db, trial_id, "closed", trial.verdict and too_late(trial.verdict))
        elif hold.waits_for:
            return hold
        else:
            scenarios.serve(db, trial.scenario, "promote", trial.candidate, trial_id)
            before, after = (
                scenarios.load_bundle(db, trial.served),
                scenarios.load_bundle(db, trial.candidate),
            )
            playbook.settle(db, trial.scenario, after)
            if trial.live:
                then = scenarios.load_bundle(db, live.get(db, trial_id).draft)
                if then != after.teacher:
                    move_draft(db, trial.scenario, then, after.teacher, "promotion")
            elif (
                trial.candidate == runs.config(db, trial.run_id).candidate and before.teacher != after.teacher
            ):
                # A prune is a change to what was served; any other bundle takes the place of the draft.
                draft = decode(Search, runs.state(db, trial.run_id).search).champion.digest
                then = before if trial.margin > 0 else scenarios.load_bundle(db, draft)
                move_draft(db, trial.scenario, then, after, "prune" if trial.margin > 0 else "promotion")
            _record_decision(db, trial, "promoted")
            curation.amend_served(db, trial.scenario)
    return None


def reject(db: Database, trial: Trial, hold: Hold) -> None:
    """Reject a held winner.

    The draft drops the entries that the audit named, or else the whole change, and keeps all else.
    """
    with db.transaction():
        served, winner = scenarios.load_bundle(db, trial.served), scenarios.load_bundle(db, trial.candidate)
        findings = hold.audit.findings if hold.audit else []
        added = {c.id: c for c in winner.changes_from(served)[0] if not c.pinned}
        named = [[added[entry] for entry in finding.entries if entry in added] for finding in findings]
        rest = winner.without(*(c for c in chain(*named) if c.kind != "prompt"))
        undone = {c.name for c in chain(*named) if c.kind == "prompt"}
        rest = rest.apply(Delta(add=prompt) for prompt in served.of("prompt") if prompt.name in undone)
        rest = rest if named and all(named) else served
        if trial.live and rest == served:
            drop_live_change(db, trial)
        else:
            move_draft(db, trial.scenario, winner, rest, "rejection")
        _record_decision(db, trial, "rejected")


def drop_live_change(db: Database, trial: Trial) -> None:
    """Take a live trial's change out of the draft, or the next run would put it to a trial again.

    It may hold a person's edits that no run has taken in, and those would rejoin the draft by themselves.
    """
    tried, served = (scenarios.load_bundle(db, digest).teacher for digest in (trial.candidate, trial.served))
    playbook.settle(db, trial.scenario, tried, "dropped after a live trial")
    move_draft(db, trial.scenario, tried, served, "rejection")


def move_draft(db: Database, name: str, old: Bundle, new: Bundle, origin: str) -> None:
    """Start the draft again from `new` instead of `old`, keeping what it has learned beyond `old`."""
    draft = scenarios.load_bundle(db, scenarios.get(db, name).draft)
    added, retired = draft.changes_from(old)
    moved = new.without(*(c for c in retired if c.kind != "student" and c.name not in draft.prompts))
    moved = moved.apply(Delta(add=rebased(component, old, new)) for component in added)
    if moved.of("precedent") and not (moved.loading and moved.loading.precedents):
        moved = moved.apply(Delta(add=c) for c in draft.of("loading"))  # or no query would be shown them
    scenarios.save_bundle(db, moved, draft.digest, origin)
    scenarios.restart_drafts(db, name, moved.digest)


def _record_decision(db: Database, trial: Trial, decision: Decision) -> None:
    trials.set_state(db, trial.id, "closed", trial.verdict and replace(trial.verdict, decision=decision))
