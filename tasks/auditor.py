"""Audits a trial's winner: the rules, then the auditor's model. Nothing here imports Prefect."""

import time
from collections.abc import Sequence

from autoctx.core.audit import Audit, AuditMode, AuditState, Finding, Safeguards
from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt, Case
from autoctx.core.codec import decode
from autoctx.core.errors import AutoctxError, CallError, Halt
from autoctx.core.hashing import digest
from autoctx.core.route import Request, Route
from autoctx.core.run import now
from autoctx.gates import audit as rules
from autoctx.knowledge import auditing
from autoctx.ledger.impatient import ImpatientLedger
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.reports.events import EventLog
from autoctx.store import bundles, cases, generations, holds, runs
from autoctx.store.trials import Trial

EVIDENCE = 200


def examine(
    log: EventLog, models: Models, trial: Trial, mode: AuditMode, safeguards: Safeguards, task: str
) -> Audit:
    """Stores the audit, however it ends."""
    db, route = log.db, safeguards.auditor
    with db.transaction():
        holds.set_cancelled(db, trial.id, False)
        served, candidate = bundles.load(db, trial.served), bundles.load(db, trial.candidate)
        learn = cases.load(db, runs.config(db, trial.run_id).definition.learn)
        sealed = cases.load(db, trial.case_set)
        evidence = [decode(Attempt, text) for text in generations.attempts_by(db, trial.candidate, EVIDENCE)]
    found = rules.findings(served, candidate, learn, sealed, evidence)
    if found or mode == "rules":  # a model would be paid for nothing, and shown any leaked case
        audit = Audit("failed" if found else "passed", now(), findings=found)
    elif route is None:
        audit = Audit("error", now(), detail="it needs an auditor's model, and this run has none")
    else:
        log.emit("audit_started", f"Audit by {route.model}, for at most {safeguards.seconds:g} s.")
        audit = _by_model(
            log, models, trial, route, safeguards.seconds, task, (served, candidate), learn, evidence
        )
    holds.add_audit(db, trial.id, audit)
    said = audit.describe()
    log.emit("audit_finished", f"{said[0].upper()}{said[1:]}.", trial=trial.id, state=audit.state)
    return audit


def _by_model(
    log: EventLog,
    models: Models,
    trial: Trial,
    route: Route,
    seconds: float,
    task: str,
    change: tuple[Bundle, Bundle],
    learn: Sequence[Case],
    evidence: list[Attempt],
) -> Audit:
    db, books, end = log.db, models.ledger.books, time.monotonic() + seconds

    def give_up() -> str | None:
        books.check_for_stop()
        if books.halted or holds.cancelled(db, trial.id):
            return "cancelled"
        return "timed_out" if time.monotonic() > end else None

    hurried = Models(ImpatientLedger(models.ledger, give_up), models.settings)
    reruns = sum(not audit.conclusive for audit in holds.audits(db, trial.id))

    def opinion(request: Request) -> list[Finding]:
        """A verdict replays, so asking again is no way to a pass. Only a reply without one is redrawn."""
        for draw in range(reruns + 1):
            key = digest("audit", trial.id, route.model, route.max_output_tokens, request.messages, draw)
            try:
                reply = hurried.ask(route, request, key, timeout=seconds + 1)
            except CallError as error:
                fault = str(error)
                continue
            if not reply.cut_off and (findings := auditing.read(reply.text, change[1])) is not None:
                return findings
            fault = CUT_OFF if reply.cut_off else "its reply said neither pass nor fail"
        raise CallError(fault)

    found: list[Finding] = []
    state: AuditState = "passed"
    detail = ""
    try:
        for request in auditing.requests(route, task, *change, learn, evidence):
            found += opinion(request)
    except Halt as halt:
        state = (
            "timed_out" if halt.reason == "timed_out" else "error" if "max_" in halt.reason else "cancelled"
        )
        detail = f"it reached {halt.reason}" if state == "error" else ""
    except (CallError, AutoctxError) as error:
        state, detail = "error", str(error).rstrip(".")
    return Audit("failed" if found else state, now(), route.model, found, detail)
