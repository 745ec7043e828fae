"""Before a look at the sealed cases is spent: must-pass cases, and whether learn cases predict a win."""

from copy import deepcopy
from statistics import fmean

from autoctx.core.bundle import Bundle
from autoctx.core.text import brief, count
from autoctx.core.verdict import amount
from autoctx.gates import power, promotion
from autoctx.gates.design import Design
from autoctx.knowledge.search import unseen_by
from autoctx.tasks.allowance import QUALIFYING_ROUNDS, allowance
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.tournament import play_round

MOST_ROUNDS = 5
CONVINCED = 0.9


@step("must-pass-gate", "must-pass gate")
def must_pass_gate(session: Session, candidate: Bundle) -> str | None:
    """The reason for a veto, if there is one."""
    failed = [attempt for attempt in session.play(candidate, session.must_pass) if not attempt.outcome.passed]
    if not failed:
        return None
    return f"it fails {count(len(failed), 'must-pass case')}, such as {brief(failed[0].case.input)!r}"


@step("qualifying-round", "qualifying round")
def qualifying_round(
    session: Session, incumbent: Bundle, candidate: Bundle, trial: Design, margin: float
) -> str | None:
    """Why no trial should open, or None. Plays on while the answer is in doubt and the caps allow."""
    size = session.config.round_size
    usable = unseen_by([incumbent, candidate], session.learn)
    cases = deepcopy(session.search).next_cases(session.ring, MOST_ROUNDS * size, usable)
    clip, raw = session.scenario.clip, []
    differences: list[float] = []
    chance, pairs = 0.0, len(trial.units)
    for start in range(0, len(cases), size):
        played = play_round(session, incumbent, candidate, cases[start : start + size])
        if why := played.under_floor(session.scenario.floor):
            return f"against the served source, {why}"
        raw += [max(-1.0, min(1.0, d / clip)) for d in played.differences]
        differences = [min(edge, 1.0) for edge in promotion.edges(raw, promotion.slack(margin, clip))]
        left = allowance(session).rollouts
        pairs = int(min(len(trial.units), left / trial.rollouts_per_pair))
        chance = power.power(power.from_evidence(differences), pairs, trial.level)
        # Near a cap, each further round is paid for with the trial's own pairs.
        crowded = left - 2 * size < len(trial.units) * trial.rollouts_per_pair
        settled = fmean(differences) <= 0 or (crowded and chance >= power.WORTH_A_LOOK)
        no_room = left - 2 * size < power.fewest_pairs(trial.level) * trial.rollouts_per_pair
        if chance >= CONVINCED or no_room or (settled and len(differences) >= QUALIFYING_ROUNDS * size):
            break
    if chance >= power.WORTH_A_LOOK:
        return None
    gain = fmean(raw) * clip if raw else 0.0
    gauge = session.scenario.gauge
    lead = amount(gain, gauge.span) if gauge else f"{gain:+.2f}"
    found = f"the draft is {lead} against the served bundle on {count(len(differences), 'learn case')}"
    needed = (
        power.pairs_needed(power.from_evidence(differences), trial.level) if sum(differences) > 0 else None
    )
    if needed is None:
        return f"{found}, which predicts no win"
    if pairs < len(trial.units) and needed <= len(trial.units):
        return f"{found}; confirming that takes about {needed} pairs, and the caps leave {pairs}. Raise them"
    if gauge:
        return f"{found}, which is too little for a trial of {count(len(trial.units), 'pair')} to confirm"
    return f"{found}; {rows_advice(needed, trial)}"


def rows_advice(pairs: int, trial: Design) -> str:
    reused = ", whose budget earlier trials have used in part" if trial.earlier else ""
    return (
        f"confirming that takes about {pairs} sealed pairs, and there are {len(trial.units)}{reused}. "
        f"About {trial.rows_for(pairs):,} rows in all would do"
    )
