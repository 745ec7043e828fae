"""The trial on sealed cases: the only way, short of force, to change what is served."""

from dataclasses import replace
from typing import get_args

from autoctx.core.audit import AuditMode
from autoctx.core.case import Case, Outcome, by_unit
from autoctx.core.errors import Halt
from autoctx.core.hashing import seeded
from autoctx.core.run import now
from autoctx.core.verdict import Pair, Verdict
from autoctx.gates import promotion
from autoctx.knowledge import winners
from autoctx.scenarios.contact import require_working
from autoctx.store import cases, holds, runs, scenarios, trials
from autoctx.store.trials import Trial
from autoctx.tasks.allowance import allowance
from autoctx.tasks.no_worse import Terms
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.trial_design import next_trial


def interrupted_trial(session: Session) -> Trial | None:
    """Another run's trial that this one can finish. Any other is closed when the next opens."""
    with session.db.transaction():
        served, held = (
            scenarios.served(session.db, session.name),
            trials.of_scenario(session.db, session.name),
        )
    for trial in held:
        fits = (trial.state, trial.epoch, trial.served) == ("open", session.search.epoch, served)
        if fits and session.config.candidate in (None, trial.candidate):
            return trial
    return None


def open_trial(session: Session, served: str, terms: Terms, candidate: str, veto: str | None = None) -> Trial:
    """Reserves the trial's level, durably and before any pair is seen."""
    db, config = session.db, session.config
    with db.transaction():
        design = next_trial(db, session.sealed, config, session.run_id)
        if veto:
            design = replace(design, units=[], level=0.0)
        else:
            for old in trials.of_scenario(db, session.name):
                if old.state != "closed":
                    trials.set_state(
                        db,
                        old.id,
                        "closed",
                        winners.too_late(_verdict(session, old, trials.pairs(db, old.id))),
                    )
        trial = Trial(
            id=trials.next_id(db),
            run_id=session.run_id,
            scenario=session.name,
            epoch=session.search.epoch,
            incumbent=terms.opponent,
            candidate=candidate,
            case_set=cases.save(db, design.cases),
            planned=len(design.units),
            clip=session.scenario.clip,
            level=design.level,
            state="closed" if veto else "open",
            created_at=now(),
            updated_at=now(),
            verdict=promotion.veto(veto) if veto else None,
            margin=terms.margin,
            replaces=served,
            saving=terms.saving,
            floor=session.scenario.floor,
            span=config.gauge.span if config.gauge else 0.0,
        )
        trials.add(db, trial)
        runs.update(db, session.run_id, trial=trial.id)
    return trial


def _verdict(session: Session, trial: Trial, pairs: list[Pair]) -> Verdict:
    verdict = promotion.verdict(pairs, *trial.terms, trial.span)
    writer = runs.config(session.db, trial.run_id).written_by
    remarks = [verdict.reason, trial.saving, writer and f"the cases were written by {writer}"]
    return replace(verdict, reason="; ".join(filter(None, remarks)))


@step("promotion-gate", "promotion gate")
def promotion_gate(session: Session, trial_id: int) -> None:
    db = session.db
    trial, pairs = trials.get(db, trial_id), trials.pairs(db, trial_id)
    if trial.state == "closed":
        return
    trials.set_state(db, trial_id, "open")
    units = list(by_unit(cases.load(db, trial.case_set)).values())
    try:
        while promotion.decide(pairs, *trial.terms) == "inconclusive":
            new = _play_block(session, trial, _next_block(session, trial, units, len(pairs)))
            trials.add_pairs(db, trial_id, len(pairs), new)
            pairs += new
            session.emit(
                "trial_progress", f"trial: {len(pairs)} of at most {trial.planned} pairs", pairs=len(pairs)
            )
    except Halt as halt:
        if not halt.on_request:
            trials.set_state(db, trial_id, "paused", _verdict(session, trial, pairs))
        raise

    verdict = _verdict(session, trial, pairs)
    with db.transaction():
        if verdict.decision == "promoted":
            verdict = replace(verdict, decision="held")
            # A run may finish another's trial, and must not relieve it of its safeguards.
            both = session.config.safeguards, runs.config(db, trial.run_id).safeguards
            mode = max((one.audit for one in both), key=get_args(AuditMode).index)
            holds.add(db, trial_id, mode, any(one.approval for one in both))
        trials.set_state(db, trial_id, "closed", verdict)


def _next_block(session: Session, trial: Trial, units: list[list[Case]], played: int) -> list[list[Case]]:
    """A job is known by its rollouts, so after a kill the block must be the same as before."""
    block = units[played:][: session.scenario.block]
    if not (session.scenario.runs_jobs or session.config.executor.remote):
        return _affordable(session, block)
    return block[: session.once(f"trial {trial.id}: {played}", int, lambda: len(_affordable(session, block)))]


def _affordable(session: Session, block: list[list[Case]]) -> list[list[Case]]:
    """A shorter block near a cap, since half a pair is worth nothing. The ledger enforces the cap itself."""
    left = allowance(session).rollouts
    while len(block) > 1 and 2 * sum(map(len, block)) > left:
        block = block[:-1]
    return block


def _play_block(session: Session, trial: Trial, block: list[list[Case]]) -> list[Pair]:
    played = [case for unit in block for case in unit]
    both = [session.bundle(trial.incumbent), session.bundle(trial.candidate)]
    order = [(side, case) for side in (0, 1) for case in played]
    if session.scenario.own_agent or session.scenario.gauge:
        # Its crashes score 0, so a bad minute must be as likely to fall on either side. A model's failures
        # are unscored, which never helps, so there each bundle plays in one go and keeps its prompt cache.
        seeded(session.config.seed, block[0][0].unit).shuffle(order)
    outcomes = session.contact.play([(both[side], case) for side, case in order])
    sides: list[dict[str, Outcome]] = [{}, {}]
    for (number, case), outcome in zip(order, outcomes, strict=True):
        sides[number][case.id] = outcome
    for side in sides:
        require_working(list(side.values()), sealed=True)
    return [
        promotion.pair(unit[0].unit, *([side[case.id] for case in unit] for side in sides)) for unit in block
    ]
