"""The audit as a step of a run: the last before a winner is served."""

from autoctx.knowledge import winners
from autoctx.store import locks, trials
from autoctx.tasks.auditor import examine
from autoctx.tasks.session import Session
from autoctx.tasks.step import step


@step("audit", "audit")
def audit(session: Session, trial_id: int) -> None:
    """A verdict stands, so a winner is audited again only when the last audit gave none."""
    db, hold = session.db, winners.release(session.db, trial_id)
    unsettled = hold and hold.waits_for == "audit" and not (hold.audit and hold.audit.conclusive)
    if hold and unsettled and (lock := locks.take(db, "audit", str(trial_id))):
        try:
            trial, safeguards = trials.get(db, trial_id), session.config.safeguards
            examine(session.log, session.models, trial, hold.mode, safeguards, session.scenario.description)
        finally:
            lock.release()
        if (hold := winners.release(db, trial_id)) and hold.waits_for == "audit":
            session.halt_on_request()
