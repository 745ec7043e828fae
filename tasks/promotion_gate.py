"""The trial on sealed cases: the only way, short of force, to change what is served."""

from dataclasses import replace

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome, by_unit
from autoctx.core.errors import Halt
from autoctx.core.run import now
from autoctx.core.verdict import Pair, Verdict
from autoctx.gates import promotion
from autoctx.scenarios.contact import require_working
from autoctx.store import cases, runs, scenarios, trials
from autoctx.store.trials import Trial
from autoctx.tasks.allowance import allowance
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.trial_design import next_trial


def unfinished_trial(session: Session) -> Trial | None:
    """The trial that this run has to finish or report: its own, or one that was interrupted.

    Another run's is closed if it met a cap, or can no longer lead anywhere. Its level stays spent.
    """
    db = session.db
    with db.transaction():
        if (own := runs.state(db, session.run_id).trial) is not None:
            return trials.get(db, own)
        served = scenarios.served(db, session.name)
        for trial in trials.of_scenario(db, session.name):
            if trial.state == "open" and (trial.epoch, trial.incumbent) == (session.search.epoch, served):
                runs.update(db, session.run_id, trial=trial.id)
                return trial
    return None


def open_trial(session: Session, incumbent: Bundle, candidate: Bundle, veto: str | None = None) -> Trial:
    """Reserves the trial's level, durably and before any pair is seen."""
    db, config = session.db, session.config
    with db.transaction():
        design = next_trial(db, cases.load(db, config.definition.sealed), config.seed, session.run_id)
        if veto:
            design = replace(design, units=[], level=0.0)
        else:
            for old in trials.of_scenario(db, session.name):
                if old.state != "closed":
                    trials.set_state(db, old.id, "closed", _verdict(old, trials.pairs(db, old.id)))
        trial = Trial(
            id=trials.next_id(db),
            run_id=session.run_id,
            scenario=session.name,
            epoch=session.search.epoch,
            incumbent=incumbent.digest,
            candidate=candidate.digest,
            case_set=cases.save(db, design.cases),
            planned=len(design.units),
            clip=session.scenario.clip,
            level=design.level,
            state="closed" if veto else "open",
            created_at=now(),
            updated_at=now(),
            verdict=promotion.veto(veto) if veto else None,
        )
        trials.add(db, trial)
        runs.update(db, session.run_id, trial=trial.id)
    return trial


def _verdict(trial: Trial, pairs: list[Pair]) -> Verdict:
    return promotion.verdict(pairs, trial.planned, trial.level, trial.clip)


@step("promotion-gate", "promotion gate")
def promotion_gate(session: Session, trial_id: int) -> None:
    db = session.db
    trial, pairs = trials.get(db, trial_id), trials.pairs(db, trial_id)
    if trial.state == "closed":
        return
    trials.set_state(db, trial_id, "open")
    units = list(by_unit(cases.load(db, trial.case_set)).values())
    try:
        while promotion.decide(pairs, trial.planned, trial.level, trial.clip) == "inconclusive":
            new = _play_block(session, trial, _affordable(session, units[len(pairs) :][: promotion.BLOCK]))
            trials.add_pairs(db, trial_id, len(pairs), new)
            pairs += new
            session.emit(
                "trial_progress", f"trial: {len(pairs)} of at most {trial.planned} pairs", pairs=len(pairs)
            )
    except Halt as halt:
        if not halt.on_request:
            trials.set_state(db, trial_id, "paused", _verdict(trial, pairs))
        raise

    verdict = _verdict(trial, pairs)
    with db.transaction():
        if verdict.decision == "promoted" and scenarios.served(db, session.name) != trial.incumbent:
            verdict = replace(
                verdict, decision="superseded", reason="it won, but its opponent is no longer served"
            )
        if verdict.decision == "promoted":
            scenarios.serve(db, session.name, "promote", trial.candidate, trial_id)
            if trial.candidate == session.config.candidate:
                scenarios.restart_drafts(db, session.name, trial.candidate)
        trials.set_state(db, trial_id, "closed", verdict)


def _affordable(session: Session, block: list[list[Case]]) -> list[list[Case]]:
    """A shorter block near a cap, since half a pair is worth nothing. The ledger enforces the cap itself."""
    left = allowance(session).rollouts
    while len(block) > 1 and 2 * sum(map(len, block)) > left:
        block = block[:-1]
    return block


def _play_block(session: Session, trial: Trial, block: list[list[Case]]) -> list[Pair]:
    played = [case for unit in block for case in unit]
    sides: list[dict[str, Outcome]] = []
    for bundle in (trial.incumbent, trial.candidate):
        outcomes = session.contact.outcomes(session.bundle(bundle), played, sealed=True)
        require_working(outcomes, sealed=True)
        sides.append({case.id: outcome for case, outcome in zip(played, outcomes, strict=True)})
    return [
        promotion.pair(unit[0].unit, *([side[case.id] for case in unit] for side in sides)) for unit in block
    ]
