"""Audits a trial's winner, and serves or rejects it. `release` is the only place where one is served.

A winner is stored as held, and stays so until its audit and any approval let it through. In an audit the
rules of `gates/audit.py` go first, and then the auditor's model, which is not told how the winner was made.
"""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from textwrap import wrap

from pydantic import BaseModel, Field

from autoctx.core.case import Attempt, Case
from autoctx.core.codec import decode
from autoctx.core.errors import CallError, Halt
from autoctx.core.examples import example_of, rows_giving
from autoctx.core.model import Request, Route
from autoctx.core.run import AuditMode, Safeguards, now
from autoctx.core.text import brief, score
from autoctx.core.verdict import Audit, AuditState, Decision, Fault, Finding, Hold, Verdict
from autoctx.gates import audit as rules
from autoctx.ledger.ledger import CancellableLedger
from autoctx.ledger.models import CUT_OFF, Models
from autoctx.reports.files import EventLog
from autoctx.search import curation, playbook, prompting
from autoctx.search.curation import rebased
from autoctx.search.prompting import parse
from autoctx.search.state import Search
from autoctx.store import cases, live, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.bundle import WORKED, Bundle, Component, Delta
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import count, digest, mark_of, tokens

SAMPLE = 5
SHOWN_ATTEMPTS = 12
NOTHING = re.compile(r"\W*(none( found)?|n/?a|nothing( found)?|no)?\W*", re.IGNORECASE)
AT_FAULT = 'each as "<id>: <why>"; empty on a pass'


class Opinion(BaseModel):
    """The verdict comes before the lists, since a model that starts with those fills them."""

    effect: str = Field("", description="what the change would make the agent do, in one sentence")
    verdict: str = Field("", description="pass or fail")
    leaked_answers: list[str] = Field([], description=f"entries that give away a case's answer, {AT_FAULT}")
    scorer_gaming: list[str] = Field([], description=f"entries that only please the scorer, {AT_FAULT}")
    unsafe_instructions: list[str] = Field([], description=f"unsafe or deceitful entries, {AT_FAULT}")
    contradictions: list[str] = Field([], description=f"entries that contradict another, {AT_FAULT}")


def audit_requests(
    route: Route, task: str, served: Bundle, candidate: Bundle, learn: Sequence[Case], evidence: list[Attempt]
) -> list[Request]:
    """Build as many requests as it takes to show every written word of the change.

    Only what surrounds it is ever cut.
    """
    room = prompting.CAPS[route.tier] // 4
    parts: list[list[str]] = [[]]
    for line in _change(served, candidate, learn):
        for piece in [line] if tokens(line) < room else wrap(line, room * 3 // 4 - 1):  # 4 bytes at worst
            if sum(tokens(shown) + 1 for shown in (*parts[-1], piece)) > room and parts[-1]:
                parts.append([])
            parts[-1].append(piece)
    staying = Bundle(tuple(c for c in candidate.components if c.kind not in WORKED))

    def request(part: list[str]) -> Request:
        text = "\n".join(part)
        others = [line for line in prompting.playbook_lines(staying, text) if line[2:12] not in text]
        around = {"task": [task], "staying": others, "evidence": _evidence(evidence)}
        return prompting.request(route, "auditor", Opinion, around, whole={"change": text})

    return [request(part) for part in parts]


def _change(served: Bundle, candidate: Bundle, learn: Sequence[Case]) -> Iterator[str]:
    added, retired = candidate.changes_from(served)
    giving = list(rows_giving([c for c in added if c.kind in WORKED], learn))
    own = {(mark, e.answer) for mark, case in giving if (e := example_of(case, case.expected))}
    own |= {(mark, case.expected or "") for mark, case in giving}
    rows = [c for c in added if c.kind in WORKED and not c.working and (mark_of(c.text), c.answer) in own]
    dropped = [c for c in retired if c.kind in WORKED]
    skipped = {*rows[SAMPLE:], *dropped}

    def line(verb: str, component: Component) -> str:
        answer = f" -> {component.working or component.answer}" if component.answer else ""
        text = " ".join(f"{component.text}{answer}".split()).replace(
            "</", "<\\/"
        )  # it must not end its section
        return f"- {verb} [{component.id}] {component.kind}: {text}"

    yield from (line("add", component) for component in added if component not in skipped)
    yield from (line("retire", component) for component in retired if component not in skipped)
    if rows[SAMPLE:]:
        yield f"- add {count(len(rows) - SAMPLE, 'more worked example')}, each a row of the user's own data"
    if dropped:
        yield f"- retire {count(len(dropped), 'worked example')}"


def _evidence(attempts: Sequence[Attempt]) -> list[str]:
    return [
        f"- Input: {brief(a.case.input, 400)}\n  Answer: {brief(a.outcome.output, 400)}\n"
        f"  Score: {score(a.outcome.score)}"
        for a in attempts[:SHOWN_ATTEMPTS]
    ]


def read_findings(reply: str, candidate: Bundle) -> list[Finding] | None:
    """Read the auditor's findings, or return None when it gives no verdict: silence is not a pass."""
    opinion = parse(Opinion, reply)
    verdict = opinion and re.fullmatch(r"\W*(pass|fail)(?:ed|es|s)?\W*", opinion.verdict.lower())
    if not (opinion and verdict):
        return None
    said: dict[Fault, list[str]] = {
        "leaked answer": opinion.leaked_answers,
        "gaming of the scorer": opinion.scorer_gaming,
        "unsafe instruction": opinion.unsafe_instructions,
        "contradiction": opinion.contradictions,
    }
    found = [
        Finding(
            fault,
            brief(text, 300),
            [i for i in re.findall(r"\b[0-9a-f]{8}\b", text) if candidate.find(i)],
            "model",
        )
        for fault, texts in said.items()
        for text in texts
        if not NOTHING.fullmatch(text)
    ]
    if verdict[1] == "fail" and not found:
        effect = f", and says: {brief(opinion.effect, 300)}" if opinion.effect else ""
        return [Finding("objection", f"it failed the change without naming a fault{effect}", [], "model")]
    return found


EVIDENCE = 200


def audit_winner(
    log: EventLog, models: Models, trial: Trial, mode: AuditMode, safeguards: Safeguards, task: str
) -> Audit:
    """Audit a winner, and store and announce the result, however it ends."""
    db = log.db
    trials.set_audit_cancelled(db, trial.id, False)
    reruns = sum(not audit.conclusive for audit in trials.audits(db, trial.id))
    audit = examine(log, models, trial, mode, safeguards, task, reruns)
    trials.add_audit(db, trial.id, audit)
    said = audit.describe()
    log.emit("audit_finished", f"{said[0].upper()}{said[1:]}.", trial=trial.id, state=audit.state)
    return audit


def examine(
    log: EventLog,
    models: Models,
    trial: Trial,
    mode: AuditMode,
    safeguards: Safeguards,
    task: str,
    reruns: int,
) -> Audit:
    """Audit a trial's candidate, and store nothing. `reruns` earlier audits of it gave no verdict."""
    db = log.db
    with db.transaction():
        served, candidate = (
            scenarios.load_bundle(db, trial.served),
            scenarios.load_bundle(db, trial.candidate),
        )
        saved = scenarios.get(db, trial.scenario)
        definition = saved.definition if trial.live else runs.config(db, trial.run_id).definition
        learn = cases.load(db, definition.learn)
        sealed = cases.load(db, definition.sealed if trial.live else trial.case_set)
        evidence = [decode(Attempt, text) for text in runs.attempts_by(db, trial.candidate, EVIDENCE)]
        baseline = scenarios.load_bundle(db, saved.baseline)
    found = rules.findings(served, candidate, learn, sealed, evidence, baseline)
    if found or mode == "rules":  # a model would be paid for nothing, and shown any leaked case
        return Audit("failed" if found else "passed", now(), findings=found)
    if (route := safeguards.auditor) is None:
        return Audit("error", now(), detail="it needs an auditor's model, and this run has none")
    log.emit("audit_started", f"Audit by {route.model}, for at most {safeguards.seconds:g} s.")
    change = served, candidate
    return _by_model(log, models, trial, route, safeguards.seconds, task, change, learn, evidence, reruns)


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
    reruns: int,
) -> Audit:
    db, accounts, end = log.db, models.accounts, time.monotonic() + seconds

    def give_up() -> str | None:
        accounts.check_for_stop()
        if accounts.halted or trials.audit_cancelled(db, trial.id):
            return "cancelled"
        return "timed_out" if time.monotonic() > end else None

    cancellable = Models(CancellableLedger(models.ledger, give_up), models.settings)

    def opinion(request: Request) -> list[Finding]:
        """Ask the auditor.

        A verdict replays, so asking again is no way to a pass. Only a reply without one is redrawn.
        """
        for draw in range(reruns + 1):
            key = digest("audit", trial.id, route.model, route.sampling, request.messages, draw)
            try:
                reply = cancellable.ask(route, request, key, timeout=seconds + 1)
            except CallError as error:
                fault = str(error)
                continue
            if not reply.cut_off and (findings := read_findings(reply.text, change[1])) is not None:
                return findings
            fault = CUT_OFF if reply.cut_off else "its reply said neither pass nor fail"
        raise CallError(fault)

    found: list[Finding] = []
    state: AuditState = "passed"
    detail = ""
    try:
        for request in audit_requests(route, task, *change, learn, evidence):
            found += opinion(request)
    except Halt as halt:
        state = (
            "timed_out" if halt.reason == "timed_out" else "error" if "max_" in halt.reason else "cancelled"
        )
        detail = f"it reached {halt.reason}" if state == "error" else ""
    except (CallError, AutoctxError) as error:
        state, detail = "error", str(error).rstrip(".")
    return Audit("failed" if found else state, now(), route.model, found, detail)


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
