"""What each trial's winner has to pass before it is served, and its audits so far."""

from autoctx.core.audit import Audit, AuditMode, Hold
from autoctx.core.run import now
from autoctx.store.database import Database


def add(db: Database, trial: int, mode: AuditMode, approval: bool) -> None:
    db.insert("holds", [{"trial": trial, "audit": mode, "approval": approval}])


def find(db: Database, trial: int) -> Hold | None:
    with db.transaction():
        rows = db.query("SELECT audit, approval, approved_at FROM holds WHERE trial = ?", trial)
        latest = audits(db, trial)[-1:] if rows else []
    return Hold(trial, rows[0][0], rows[0][1], rows[0][2], latest[0] if latest else None) if rows else None


def audits(db: Database, trial: int) -> list[Audit]:
    from autoctx.core.codec import decode  # pydantic is slow to import

    rows = db.query("SELECT audit FROM audits WHERE trial = ? ORDER BY rowid", trial)
    return [decode(Audit, audit) for (audit,) in rows]


def add_audit(db: Database, trial: int, audit: Audit) -> None:
    from autoctx.core.codec import encode

    db.insert("audits", [{"trial": trial, "audit": encode(audit)}])


def approve(db: Database, trial: int) -> None:
    db.query("UPDATE holds SET approved_at = ? WHERE trial = ? AND approved_at IS NULL", now(), trial)


def set_cancelled(db: Database, trial: int, cancelled: bool) -> None:
    db.update("holds", "trial", trial, {"cancel_requested": cancelled})


def cancelled(db: Database, trial: int) -> bool:
    return bool(db.value("SELECT cancel_requested FROM holds WHERE trial = ?", trial))
