"""The end of a run: the best draft meets the served bundle, if the learn evidence predicts a win."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from autoctx.core.bundle import WORKED, Delta
from autoctx.core.case import mark_of
from autoctx.core.errors import Halt
from autoctx.core.spend import Caps
from autoctx.core.text import count
from autoctx.gates import power
from autoctx.gates.design import Design
from autoctx.knowledge import winners
from autoctx.scenarios.kernels.study import KernelStudy
from autoctx.store import bundles, cases, locks, runs, scenarios, trials
from autoctx.store.trials import Trial
from autoctx.tasks.audit import audit
from autoctx.tasks.no_worse import Terms, terms
from autoctx.tasks.promotion_gate import interrupted_trial, open_trial, promotion_gate
from autoctx.tasks.qualifier import must_pass_gate, qualifying_round, rows_advice
from autoctx.tasks.scrutiny import check_gain, check_judge
from autoctx.tasks.session import Session
from autoctx.tasks.transfer_step import transfer
from autoctx.tasks.trial_design import next_trial

PLAUSIBLE_GAIN = 0.3
UNTRUSTED = "a judge that fails its checks cannot confirm a promotion"


@dataclass(frozen=True)
class Entry:
    incumbent: str
    veto: str | None = None
    doubt: str | None = None
    terms: Terms | None = None


def promotion(session: Session, audit_caps: Caps | None = None) -> str | None:
    """Returns why no trial was held, if none was. `audit_caps` frees what was kept back for the audit."""
    why = "one case can confirm nothing" if session.config.single else _hold_trial(session, audit_caps)
    if session.scenario.judge:
        _scrutinise(session)
    if isinstance(session.scenario, KernelStudy) and session.scenario.options.transfer:
        transfer(session, session.scenario.options)
    return why


def _scrutinise(session: Session) -> None:
    """The result stands without this, so a cap that is met here does not change how the run ended."""
    state = runs.state(session.db, session.run_id)
    try:
        if session.config.single:
            check_judge(session)
        if state.draft != state.opening:
            check_gain(session, session.bundle(state.opening), session.bundle(state.draft))
    except Halt as halt:
        if halt.on_request:
            raise
        session.log.warn(
            "The caps left no room to check the judge's scores for length or for a second opinion."
        )


def _hold_trial(session: Session, audit_caps: Caps | None) -> str | None:
    with _one_at_a_time(session):
        trial = _unfinished(session)
        if trial is None and (why := _earlier_winner(session)):
            return why
        if trial is None:
            candidate = _candidate(session)
            entry = session.once(f"leg {session.leg}: entry", Entry, lambda: _qualify(session, candidate))
            if entry.doubt:
                return entry.doubt
            agreed = entry.terms or Terms(entry.incumbent)
            trial = open_trial(session, entry.incumbent, agreed, candidate, entry.veto)
        if trial.state != "closed":
            session.emit(
                "trial_started", f"Trial on sealed cases, at level {trial.level:.3g}.", level=trial.level
            )
        promotion_gate(session, trial.id)
        if trials.get(session.db, trial.id).held:
            session.books.caps = audit_caps or session.books.caps
            audit(session, trial.id)
    return None


def _candidate(session: Session) -> str:
    """Drafts hold no student. One that saves calls is kept, so the new pair is tested as one."""
    draft = session.bundle(session.config.candidate or session.search.champion.digest)
    students = session.bundle(scenarios.served(session.db, session.name)).of("student")
    if not students or draft.of("student") or session.scenario.space:
        return draft.digest
    pair = draft.apply([Delta(add=students[0])])
    bundles.save(session.db, pair, draft.digest, "route")
    return pair.digest


def _earlier_winner(session: Session) -> str | None:
    """Another trial against the same bundle would only use up a look at the sealed cases."""
    if earlier := winners.waiting(session.db, session.name):
        audit(session, earlier.id)
        if hold := winners.release(session.db, earlier.id):
            return f"the winner of trial {earlier.id} is still held, since {hold.describe()}"
    return None


def _unfinished(session: Session) -> Trial | None:
    """This run's own trial, or else an interrupted one whose candidate passes today's must-pass cases."""
    if (own := runs.state(session.db, session.run_id).trial) is not None:
        return trials.get(session.db, own)
    trial = interrupted_trial(session)
    if trial and session.scenario.judge and not check_judge(session).passed:
        return None
    if trial is None or (session.must_pass and must_pass_gate(session, session.bundle(trial.candidate))):
        return None
    runs.update(session.db, session.run_id, trial=trial.id)
    session.emit("trial_resumed", f"Finishing the trial that run {trial.run_id} left open.")
    return trial


def _qualify(session: Session, candidate_digest: str) -> Entry:
    db, config = session.db, session.config
    incumbent, candidate = (
        session.bundle(scenarios.served(db, session.name)),
        session.bundle(candidate_digest),
    )
    if candidate in (incumbent, incumbent.teacher):
        return Entry(incumbent.digest, doubt="no draft did better than the served bundle")
    if session.scenario.judge and not check_judge(session).passed:
        return Entry(incumbent.digest, doubt=UNTRUSTED)
    if session.must_pass and (veto := must_pass_gate(session, candidate)):
        return Entry(incumbent.digest, veto=veto)
    agreed = terms(session, incumbent, candidate)
    opponent = session.bundle(agreed.opponent)
    # A person may have pasted sealed rows into the playbook.
    cases.mark_seen(db, (mark_of(e.text) for bundle in (opponent, candidate) for e in bundle.of(*WORKED)))
    design = next_trial(db, session.sealed, config, session.run_id)
    doubt = _hopeless(session, opponent.digest, candidate.digest, design)
    doubt = doubt or qualifying_round(session, opponent, candidate, design, agreed.margin)
    return Entry(incumbent.digest, doubt=doubt, terms=agreed)


def _hopeless(session: Session, incumbent: str, candidate: str, design: Design) -> str | None:
    fewest = power.fewest_pairs(design.level)
    if len(design.units) < fewest:
        needed = power.pairs_needed(power.for_gain(PLAUSIBLE_GAIN), design.level) or fewest
        return (
            f"a promotion takes at least {count(fewest, 'sealed pair')}. "
            f"For a gain of {PLAUSIBLE_GAIN}, {rows_advice(needed, design)}"
        )
    for trial in trials.of_scenario(session.db, session.name):
        same = (trial.incumbent, trial.candidate, trial.epoch) == (incumbent, candidate, session.search.epoch)
        if (
            same
            and trial.id in design.earlier
            and trial.verdict
            and trial.verdict.decision in ("refused", "rejected")
        ):
            return f"this draft was already {trial.verdict.decision} on these sealed cases"
    return None


@contextmanager
def _one_at_a_time(session: Session) -> Iterator[None]:
    while (lock := locks.take(session.db, "trial", session.name)) is None:
        session.log.warn("Another run is holding a trial of this scenario; this one waits for it.")
        session.halt_on_request()
        if session.books.seconds_left <= 0:
            raise Halt("max_minutes")
        time.sleep(0.5)
    try:
        yield
    finally:
        lock.release()
