"""Checks on learn cases whether a draft is worth a trial, since looks at sealed cases are scarce.

The must-pass gate can veto it. The qualifying round measures its lead on the served bundle, which gives the
trial its aim, or tells the user how many rows would confirm it.
"""

from copy import deepcopy
from dataclasses import asdict, astuple, dataclass
from math import sqrt
from statistics import fmean, pstdev

from autoctx.core.case import by_unit
from autoctx.core.reach import unreached
from autoctx.core.verdict import Aim, Lead
from autoctx.gates import draft, power, promotion, stats
from autoctx.gates.budget import Design
from autoctx.orchestration.task import step
from autoctx.reports import measures
from autoctx.runtime.allowance import QUALIFYING_ROUNDS, allowance
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import Round, play_round
from autoctx.search.state import unseen_by
from autoctx.store import scenarios
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import count

MOST_ROUNDS = 5
CONVINCED = 0.9


@step("must-pass-gate", "must-pass gate")
def must_pass_gate(run: RunContext, candidate: Bundle) -> str | None:
    """Return the reason for a veto, if there is one."""
    played = run.play(candidate, run.must_pass)
    return promotion.broken_must_pass([attempt.case for attempt in played if not attempt.outcome.passed])


@dataclass(frozen=True)
class Prospect:
    aim: Aim
    doubt: str | None = None
    """Why no trial should open."""


@step("qualifying-round", "qualifying round")
def qualifying_round(
    run: RunContext, incumbent: Bundle, candidate: Bundle, trial: Design, margin: float
) -> Prospect:
    """Return a trial's aim and prospects. Plays on while those are in doubt and the caps allow."""
    size = run.config.round_size
    usable = unseen_by([incumbent, candidate], run.learn)
    cases = deepcopy(run.search).next_cases(run.learn_cycle, MOST_ROUNDS * size, usable)
    clip, raw = run.trial_rules.clip, []
    whole, chance, fewest = Round([], []), 0.0, power.fewest_pairs(trial.level)
    aim, expected = Aim(len(trial.units)), power.from_evidence([])
    look = draft.block(size) if run.reflective else size
    for start in range(0, len(cases), look):
        played = play_round(run, incumbent, candidate, cases[start : start + look])
        whole = whole.plus(played)
        measures.record(run.db, run.run_id, incumbent.digest, played.parent)
        measures.record(run.db, run.run_id, candidate.digest, played.child)
        if why := played.under_floor(run.trial_rules.floor):
            return Prospect(aim, f"against the served source, {why}")
        raw += [max(-1.0, min(1.0, d / clip)) for d in played.differences]
        edges = promotion.edges(_given_its_luck(raw) if margin > 0 else raw, promotion.slack(margin, clip))
        edges = [min(edge, 1.0) for edge in edges]
        left = allowance(run).rollouts
        pairs = int(min(len(trial.units), left / trial.rollouts_per_pair))
        aim, expected = power.aimed(edges, pairs, trial.level, not (margin or run.scenario.scale.span))
        chance = power.chance(expected, pairs, trial.level)
        # Near a cap, each further round is paid for with the trial's own pairs.
        crowded = left - 2 * look < len(trial.units) * trial.rollouts_per_pair
        settled = fmean(edges) <= 0 or pairs < fewest or (crowded and chance >= power.WORTH_A_LOOK)
        no_room = left - 2 * look < fewest * trial.rollouts_per_pair
        clear = crowded and draft.convincing(edges) and chance >= power.WORTH_A_LOOK
        sure = chance >= CONVINCED and aim.scale == 1  # a narrow scale rests on having seen no large loss
        if sure or clear or no_room or (settled and len(raw) >= QUALIFYING_ROUNDS * size):
            break
    sides = ([attempt.outcome for attempt in side] for side in (whole.parent, whole.child))
    if margin > 0 and (why := unreached(incumbent, candidate, *sides)):
        return Prospect(aim, why)
    opens = chance >= power.WORTH_A_LOOK
    doubt = _estimate(run, raw, expected, trial, aim.pairs, margin, opens)
    return Prospect(aim, None if opens else doubt)


def _estimate(
    run: RunContext,
    raw: list[float],
    expected: power.Differences,
    trial: Design,
    affordable: int,
    margin: float,
    opens: bool,
) -> str:
    """Record the draft's lead on learn cases, and return it in words with what would confirm it.

    If a trial `opens`, the rows are those for a second one, should the first refuse. They follow from learn
    cases alone, since they change the next split.
    """
    clip, show, have = run.trial_rules.clip, run.scenario.scale.gain, len(trial.units)
    effect, low, high = (clip * figure for figure in astuple(stats.paired(raw)))
    lead = f"the draft is {show(effect)} (95% interval {show(low)} to {show(high)})"
    lead += f" against the served bundle on {count(len(raw), 'learn case')}"
    needed = power.pairs_needed(expected, trial.level)
    more = trial.more_pairs(expected, opens) if run.trial_rules.grows_with_rows else None
    if more is not None:  # for a second trial, at least as many again
        more = max(more, have) if opens else more or None
    found = Lead(effect, low, high, len(raw), more and trial.rows_to_add(more))
    wanted = len(by_unit(run.sealed)) + more if more else 0
    run.emit(
        "draft_estimated",
        f"T{lead[1:]}.",
        lead=asdict(found),
        against=scenarios.served(run.db, run.name),
        sealed_wanted=wanted,
    )
    if needed is None:
        return f"{lead}, which predicts no win" + f", even with a margin of {margin:g}" * (margin > 0)
    lead += f", and has to be no worse by {margin:g}" * (margin > 0)
    if affordable < have and needed <= have:
        return (
            f"{lead}; confirming that takes about {needed} pairs, and the caps leave {affordable}. Raise them"
        )
    if not more:
        live = ". Real traffic could: see `autoctx live start`" * run.trial_rules.grows_with_rows
        return f"{lead}, which is too little for a trial of {count(have, 'pair')} to confirm{live}"
    rows = count(trial.rows_to_add(more), "row")
    return f"{lead}; {shortfall(needed, trial)}. Add about {rows}, and run it again"


def _given_its_luck(differences: list[float]) -> list[float]:
    """Forgive a deficit of one standard error, which is as large as the margin on so few cases."""
    if not differences:
        return []
    forgiven = min(max(-fmean(differences), 0.0), pstdev(differences) / sqrt(len(differences)))
    return [difference + forgiven for difference in differences]


def shortfall(pairs: int, trial: Design) -> str:
    reused = ", whose budget earlier trials have used in part" if trial.earlier else ""
    return f"confirming that takes about {pairs} sealed pairs, and there are {len(trial.units)}{reused}"
