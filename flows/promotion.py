"""The end of a run: the best draft meets the served bundle, if the learn evidence predicts a win."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from autoctx.core.errors import Halt
from autoctx.core.examples import given_away
from autoctx.core.model import Caps
from autoctx.core.verdict import Aim, risk, still_held
from autoctx.gates.budget import Design
from autoctx.runtime import promote
from autoctx.runtime.allowance import next_trial
from autoctx.runtime.context import RunContext
from autoctx.store import cases, locks, runs, scenarios, trials
from autoctx.store.trials import Trial
from autoctx.tasks.qualifying import (
    EDITED,
    Terms,
    against_edit,
    must_pass_gate,
    qualifying_round,
    terms,
    worse_than_files,
)
from autoctx.tasks.trial import (
    BEHIND,
    after_trial,
    audit_and_release,
    before_trial,
    drop_relabelled,
    interrupted_trial,
    open_trial,
    play_trial,
)
from autoctx_runtime.bundle import WORKED, Bundle, Delta

REJECTED = "this draft was already rejected on these sealed cases"


@dataclass(frozen=True)
class Qualification:
    """What the learn cases say of a candidate: a veto, a doubt, or the terms and aim of its trial."""

    incumbent: str
    veto: str | None = None
    doubt: str | None = None
    terms: Terms | None = None
    aim: Aim | None = None


def promotion(run: RunContext, audit_caps: Caps | None = None, aim: Aim | None = None) -> str | None:
    """Run the trial and serve its winner. Return why there was no trial, if so.

    `audit_caps` frees what a campaign kept back for the audit. An `aim` is that of a trial for "no worse"
    which has been sized on learn cases already, and so needs no qualifying round.
    """
    run.pace.stage = "checking"
    why = run.trial_rules.impossible or _run_trial(run, audit_caps, aim)
    after_trial(run)
    return why


def _run_trial(run: RunContext, audit_caps: Caps | None, aim: Aim | None) -> str | None:
    with _one_at_a_time(run):
        drop_relabelled(run)
        trial = _unfinished(run)
        if trial is None and (why := _earlier_winner(run)):
            return why
        if trial is None:
            candidate = _candidate(run)
            found = run.once(f"leg {run.leg}: entry", Qualification, lambda: _qualify(run, candidate, aim))
            if found.doubt:
                return found.doubt
            agreed = found.terms or Terms(found.incumbent)
            trial = open_trial(run, found.incumbent, agreed, candidate, found.aim, found.veto)
        if trial.state != "closed":
            run.emit("trial_started", f"Trial on sealed cases, {risk(trial.level)}.", level=trial.level)
        play_trial(run, trial.id)
        run.pace.stage = "checking"
        if trials.get(run.db, trial.id).held:
            run.accounts.caps = audit_caps or run.accounts.caps
            audit_and_release(run, trial.id)
    return None


def _candidate(run: RunContext) -> str:
    """Return the digest to test: the draft, with the served student if that saves calls."""
    draft = run.bundle(run.config.candidate or run.search.champion.digest)
    students = run.bundle(scenarios.served(run.db, run.name)).of("student")
    if not students or draft.of("student") or not run.trial_rules.student_saves:
        return draft.digest
    pair = draft.apply([Delta(add=students[0])])
    scenarios.save_bundle(run.db, pair, draft.digest, "route")
    return pair.digest


def _earlier_winner(run: RunContext) -> str | None:
    """Return why there can be no trial, if an earlier winner is still waiting.

    Another trial against the same bundle would only use up a look at the sealed cases.
    """
    if earlier := promote.waiting(run.db, run.name):
        audit_and_release(run, earlier.id)
        if hold := promote.release(run.db, earlier.id):
            return still_held(hold)
    return None


def _unfinished(run: RunContext) -> Trial | None:
    """Return this run's own trial, or an interrupted one whose candidate passes today's must-pass cases."""
    if (own := runs.state(run.db, run.run_id).trial) is not None:
        return trials.get(run.db, own)
    trial = interrupted_trial(run)
    if trial and before_trial(run):
        return None
    if trial is None or (run.must_pass and must_pass_gate(run, run.bundle(trial.candidate))):
        return None
    runs.update(run.db, run.run_id, trial=trial.id)
    run.emit("trial_resumed", f"Finishing the trial that run {trial.run_id} left open.", trial=trial.id)
    return trial


def _qualify(run: RunContext, candidate_digest: str, aim: Aim | None) -> Qualification:
    incumbent, candidate = run.bundle(scenarios.served(run.db, run.name)), run.bundle(candidate_digest)
    if candidate in (incumbent, incumbent.teacher):
        return Qualification(incumbent.digest, doubt="no draft did better than the current version")
    if cases.relabelled(run.db, run.config.definition.sealed, run.name):
        return Qualification(incumbent.digest, doubt="a later run has read other labels for its cases")
    if objection := before_trial(run):
        return Qualification(incumbent.digest, doubt=objection)
    if run.must_pass and (veto := must_pass_gate(run, candidate)):
        return Qualification(incumbent.digest, veto=veto)
    found = Qualification(incumbent.digest)
    for agreed in terms(run, incumbent, candidate):
        if not (found := _on_terms(run, incumbent, candidate, agreed, aim)).doubt:
            break
    if found.doubt not in (None, REJECTED) and (other := against_edit(run, incumbent, candidate)):
        return _on_terms(run, incumbent, candidate, other, None, EDITED)
    if not found.doubt and (objection := worse_than_files(run, incumbent, candidate)):
        return Qualification(incumbent.digest, doubt=objection)
    return found


def _on_terms(
    run: RunContext,
    incumbent: Bundle,
    candidate: Bundle,
    agreed: Terms,
    aim: Aim | None,
    against: str = "the current version",
) -> Qualification:
    opponent = run.bundle(agreed.opponent)
    # A person may have pasted or imported sealed rows.
    cases.mark_seen(
        run.db, given_away([*opponent.of(*WORKED), *candidate.of(*WORKED)], run.learn, run.sealed)
    )
    design = next_trial(run.db, run.sealed, run.config, run.run_id)
    if doubt := _already_decided(run, opponent.digest, candidate.digest, design):
        return Qualification(incumbent.digest, doubt=doubt)
    if aim and agreed.margin > 0:
        return Qualification(incumbent.digest, terms=agreed, aim=aim)
    prospect = qualifying_round(run, opponent, candidate, design, agreed.margin, against)
    if prospect.doubt:
        return Qualification(incumbent.digest, doubt=prospect.doubt)
    return Qualification(incumbent.digest, terms=agreed, aim=prospect.aim)


def _already_decided(run: RunContext, incumbent: str, candidate: str, design: Design) -> str | None:
    """Return what an earlier trial made of this draft.

    A refused one may try again on many more pairs, or once labels have been corrected.
    """
    for trial in trials.of_scenario(run.db, run.name):
        same = (trial.incumbent, trial.candidate, trial.epoch) == (incumbent, candidate, run.search.epoch)
        if not (same and trial.id in design.earlier and trial.verdict):
            continue
        if trial.verdict.decision == "rejected":
            return REJECTED
        lost = trial.verdict.decision == "refused" or trial.verdict.reason == BEHIND
        anew = len(design.units) >= 1.5 * trial.planned or cases.relabelled(run.db, trial.case_set, run.name)
        if lost and not anew:
            return "this draft was already refused on these sealed cases"
    return None


@contextmanager
def _one_at_a_time(run: RunContext) -> Iterator[None]:
    while (lock := locks.take(run.db, "trial", run.name)) is None:
        run.log.warn("Another run is holding a trial of this scenario; this one waits for it.")
        run.halt_on_request()
        if run.accounts.seconds_left <= 0:
            raise Halt("max_minutes")
        time.sleep(0.5)
    try:
        yield
    finally:
        lock.release()
