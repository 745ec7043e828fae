"""How far a live run's caps and cases still stretch, and how they are shared between learning and the trial.

Part of the caps is kept back for the trial, and generations are admitted whole, so that a cap does not cut a
round in half.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from autoctx.core.case import Case, by_unit
from autoctx.core.codec import encode
from autoctx.core.errors import Halt
from autoctx.core.run import RunConfig
from autoctx.gates import budget, draft, power, promotion
from autoctx.gates.budget import Design, design
from autoctx.runtime.context import RunContext
from autoctx.search.state import BARREN_LIMIT
from autoctx.store import cases, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.text import count

DEARER = 1.25
"""Contexts grow, so later rollouts take more money and time than the mean so far."""
LEAST_GAIN, LARGE_GAIN = 0.1, 0.3
QUALIFYING_ROUNDS = 2
NOISE = 0.1
"""About the standard error of a gain measured on a few rounds. A reserve that is too small wastes the run."""
SAVING_SHARE = 0.75
"""Of the caps, for a trial that has to prove a cheaper bundle no worse."""


@dataclass(frozen=True)
class Allowance:
    rollouts: float
    cap: str | None
    """The cap that will be met first."""


def allowance(run: RunContext) -> Allowance:
    """Return the rollouts still affordable, at this run's own cost per rollout."""
    caps, total, accounts = run.config.caps, run.accounts.total, run.accounts
    made = max(total.rollouts, 1)
    left: dict[str | None, float] = {None: math.inf}
    if caps.max_rollouts is not None:
        left["max_rollouts"] = caps.max_rollouts - total.rollouts
    if caps.max_calls is not None and total.calls:
        left["max_calls"] = (caps.max_calls - total.calls) * made / total.calls
    if caps.max_usd is not None and total.usd:
        left["max_usd"] = (caps.max_usd - total.usd) * made / (total.usd * DEARER)
    if caps.max_minutes is not None and total.rollouts:
        left["max_minutes"] = (caps.max_minutes * 60 - accounts.seconds) * made / (accounts.seconds * DEARER)
    cap = min(left, key=lambda name: left[name])
    return Allowance(max(left[cap], 0), cap)


def reserve(config: RunConfig, trial: Design, gain: float, whole: float, reflective: bool = False) -> int:
    """Rollouts for the qualifier and a trial of this gain; at most half of the `whole` budget.

    A `reflective` run qualifies a large gain on half a round, and keeps at most a third for one not in sight.
    """
    if len(trial.units) < power.fewest_pairs(trial.level):
        return 0
    if config.seeks_saving:
        pairs = min(len(trial.units), 2 * ties_needed(config, trial.level))
        return int(min(pairs * trial.rollouts_per_pair + 4 * config.round_size, SAVING_SHARE * whole))
    share = 3 if reflective and gain <= 0 else 2
    qualifier = config.round_size * (1 if reflective and gain >= LARGE_GAIN else 2 * QUALIFYING_ROUNDS)
    gain = min(max(gain, LEAST_GAIN), 1.0)  # a study's gain can be many whole wins
    needed = power.pairs_needed(power.for_gain(gain), trial.level) or len(trial.units)
    pairs = min(len(trial.units), 1.5 * needed)
    return int(min(pairs * trial.rollouts_per_pair + qualifier, whole / share))


def ties_needed(config: RunConfig, level: float) -> float:
    """Return the pairs that prove a candidate no worse if every one is a tie."""
    (edge,) = promotion.edges([0.0], config.margin)
    return power.fewest_pairs(level, edge) if edge else math.inf


def expected_gain(run: RunContext) -> float:
    """Return how far the drafts have come in this run, on learn cases."""
    search = run.search
    if run.reflective and search.recent:  # it climbs in a few steps, so the last parents lag far behind
        return (search.champion.mean or 0.0) - search.opening_score - NOISE
    return fmean(search.recent[-4:]) - search.opening_score - NOISE if search.recent else 0.0


def share_done(run: RunContext) -> float | None:
    """Return how much of the nearest limit is used, when there is one."""
    accounts, config = run.accounts, run.config
    used = accounts.total.by_cap | {
        "max_minutes": accounts.seconds / 60,
        "generations": run.search.generation,
    }
    limits = config.caps.limits | {"generations": config.generations or 0}
    return max((used[name] / limit for name, limit in limits.items() if limit), default=None)


@dataclass(frozen=True)
class Admitted:
    spare: int
    """Rollouts that the generation may use beyond its round. Below 0, its round has to be shorter."""


def admit(run: RunContext, number: int, trial: Design | None) -> Admitted:
    """Admit a generation, or raise Halt with the reason when learning is over.

    A night keeps the trial's reserve back itself.
    """
    config, search = run.config, run.search
    run.halt_on_request()
    if config.single and number > 1 and (search.champion.mean or 0) >= (config.threshold or 0) - 1e-9:
        raise Halt(run.scenario.search_rules.at_threshold)
    if config.generations is not None and number > config.generations:
        raise Halt("generations")
    if reason := run.scenario.should_stop(run.models):
        raise Halt(reason)
    if search.barren >= BARREN_LIMIT:
        raise Halt("no_proposals")
    if config.generations is None and not config.single and search.on_plateau():
        raise Halt("plateau")

    def against_caps() -> Admitted:
        left = allowance(run)
        whole = left.rollouts + run.accounts.total.rollouts
        kept = reserve(config, trial, expected_gain(run), whole, run.reflective) if trial else 0
        size = min(config.round_size, len(run.learn_cycle))
        spare = left.rollouts - kept - (1 if config.single else 2 * (size + len(run.must_pass)))
        least = -size if run.reflective else 0  # a replay takes about half of what a round does
        if left.cap and spare < least and number > 1 and not _nothing_to_confirm(run, trial, left.rollouts):
            raise Halt(left.cap)
        return Admitted(int(max(least, min(spare, 10**9))))

    return run.once(f"generation {number}", Admitted, against_caps)


def stop_if_exhausted(run: RunContext) -> None:
    """End a costly search in which nobody offers a change, and some have used up their tries."""
    if run.search_rules.costly and run.config.generations is None and any(run.search.misses.values()):
        raise Halt("no_proposals" if run.search.barren == run.search.generation else "plateau")


def _nothing_to_confirm(run: RunContext, trial: Design | None, left: float) -> bool:
    """Return whether to go on into the reserve, since no trial that it pays for could confirm the draft."""
    if not (run.reflective and trial) or run.config.seeks_saving:
        return False
    least = reserve(run.config, trial, 1.0, math.inf, reflective=True)
    if left - run.config.round_size - 2 * len(run.must_pass) < least:
        return False
    if run.is_draft_of(run.search.champion.digest, scenarios.served(run.db, run.name)):
        return True
    best_case = {min(1.0, (expected_gain(run) + NOISE) / run.trial_rules.clip): 1.0}
    pairs = int(min(len(trial.units), left / trial.rollouts_per_pair))
    inherited = run.search.champion.digest not in {row.child for row in runs.generations(run.db, run.run_id)}
    return not inherited and power.chance(best_case, pairs, trial.level) < power.WORTH_A_LOOK


def next_trial(db: Database, sealed: Sequence[Case], config: RunConfig, run_id: str | None) -> Design:
    with db.transaction():
        seen = cases.seen(db)  # another run may have learned from these rows under another --group
        spoiled = {case.unit for case in sealed if case.mark in seen}
        usable = [case for case in sealed if case.unit not in spoiled]
        earlier = [trial for trial in trials.every(db) if trial.level > 0]
        looks = trials.looks(db, (case.mark for case in usable))
    own = [trial.id for trial in earlier if trial.run_id == run_id]
    promoted = {trial.id: trial.promoted for trial in earlier}
    return design(usable, config.seed, looks, promoted, own, config.false_promotions)


def unseal_surplus(run: RunContext, spare: int) -> None:
    """Unseal what the trial can do without, once the model has few new cases left and `spare` rollouts.

    Small data seals half of its rows, so that a moderate gain can be confirmed. A large one takes far fewer
    pairs, and the rest teach more as learn cases. Which ones move follows from the seed and from learn
    scores, so those that stay sealed are as good a test as before.
    """
    if not (run.reflective and run.trial_rules.grows_with_rows) or run.config.seeks_saving or run.procedure:
        return
    room = min(budget.ENOUGH_TO_LEARN - len(by_unit(run.learn)), spare)
    met = run.search.latest_scores.keys() | run.search.shown
    if room <= 0 or sum(case.id not in met for case in run.learn_cycle) >= draft.block(run.config.round_size):
        return
    db, before = run.db, run.config.definition
    with db.transaction():
        trial = next_trial(db, run.sealed, run.config, run.run_id)
        claimed = cases.sealed_units(db, apart_from=run.name)
        units = budget.surplus(trial, expected_gain(run) / run.trial_rules.clip, room, claimed)
        if not units or scenarios.get(db, run.name).definition != before:
            return
        moved = {case.id: case for unit in units for case in unit}
        learn = cases.save(db, sorted([*run.learn, *moved.values()], key=lambda case: case.id))
        sealed = cases.save(db, [case for case in run.sealed if case.id not in moved])
        config = replace(run.config, definition=replace(before, learn=learn, sealed=sealed))
        stored = runs.config(db, run.run_id)  # in a night, `run.config` has the caps of one turn
        runs.update(db, run.run_id, config=encode(replace(stored, definition=config.definition)))
        scenarios.set_cases(db, config.definition)
    cases.mark_seen(db, (case.mark for case in moved.values()))
    run.use_split(config)
    left = count(len(trial.units) - len(units), "pair")
    run.emit(
        "cases_unsealed",
        f"A gain this large can be tested on {left}, so the other {count(len(moved), 'sealed case')} "
        "become learn cases, in later runs too.",
        learn_cases=len(run.learn),
        sealed_cases=len(run.sealed),
    )
