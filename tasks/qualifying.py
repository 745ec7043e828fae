"""Checks on learn cases whether a draft is worth a trial, and on what terms. Sealed cases are scarce.

A draft has to be better, or only no worse if it is cheaper: with another model, shorter prompts, fewer
learned tokens, or a student that saves calls. The must-pass gate can veto it. The qualifying round measures
its lead, which gives the trial its aim, or tells the user how many rows would confirm it.
"""

import shlex
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, astuple, dataclass, replace
from math import sqrt
from statistics import fmean, median, pstdev

from autoctx.core.case import Attempt, Cost, by_unit, mean_cost
from autoctx.core.reach import unreached
from autoctx.core.student import routing_of
from autoctx.core.verdict import Aim, Lead
from autoctx.gates import audit, draft, power, promotion, stats
from autoctx.gates.budget import Design
from autoctx.orchestration.task import step
from autoctx.reports import measures
from autoctx.reports.measures import dollars
from autoctx.runtime.allowance import QUALIFYING_ROUNDS, allowance
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import Round, play_round
from autoctx.search.curation import Amender
from autoctx.search.lineage import Lineage
from autoctx.search.state import unseen_by
from autoctx.store import scenarios, trials
from autoctx.store.cases import relabelled
from autoctx_runtime.bundle import Bundle, Component, Delta
from autoctx_runtime.text import count

MEASURED_ON = 200
LEAST_SAVING = 0.05
"""The least saving for which a run spends a trial unasked."""
LEAST_SPEED_UP, LEAST_SECONDS = 0.25, 0.05
"""Of an answer's time, where both models are free. Less could be the machine's load."""
EDITED = "your edited prompt"
REFILL = 0.01
"""The room that a retired entry leaves may be taken by a slightly longer one."""


@dataclass(frozen=True)
class Terms:
    opponent: str
    margin: float = 0.0
    saving: str = ""
    """Or another remark on the terms, for the verdict."""


def _with_prompts(run: RunContext, served: Bundle, prompts: Sequence[Component]) -> Bundle:
    bundle = served.apply(Delta(add=prompt) for prompt in prompts)
    scenarios.save_bundle(run.db, bundle, served.digest, "rebase")
    return bundle


def _edited_files(run: RunContext, bundle: Bundle) -> list[Component]:
    """Return the user's prompts, as the run found them, from which the bundle's did not grow."""
    files = [file for file in run.scenario.baseline().of("prompt") if file not in bundle.components]
    if not (files and bundle.prompts):
        return []
    lineage = Lineage(run.db, run.name)
    return [file for file in files if not lineage.may_replace(file, bundle.digest)]


def _lead(run: RunContext, other: Bundle, candidate: Bundle) -> float:
    sample = [*filter(unseen_by([other, candidate], run.learn), run.learn_cycle)][: run.config.round_size]
    return fmean(play_round(run, other, candidate, sample).differences or [0.0])


def against_edit(run: RunContext, served: Bundle, candidate: Bundle) -> Terms | None:
    """Return the terms for a draft that grew from an edited file, and only ties with the served bundle.

    `apply` cannot write the served prompt over that edit, so without these the file could never be improved.
    """
    if not (files := _edited_files(run, served)) or _edited_files(run, candidate):
        return None
    if candidate.model != served.model or candidate.of("student") != served.of("student"):
        return None
    edited = _with_prompts(run, served, files)
    if edited.prompts == candidate.prompts or _lead(run, served, candidate) < 0:
        return None
    return Terms(edited.digest, saving=f"the test is against {EDITED}")


def worse_than_files(run: RunContext, served: Bundle, candidate: Bundle) -> str | None:
    """Object to a draft that does worse than the user's files, which beating the served bundle would hide.

    That can be so after an edit, or when the agent, scorer or labels have changed since that bundle won.
    """
    own = run.scenario.baseline()
    if not (own.prompts and served.prompts) or own.prompts in (served.prompts, candidate.prompts):
        return None
    won = scenarios.origin_of(scenarios.servings(run.db, run.name)).trial
    proof = None if won is None else trials.get(run.db, won)
    holds = proof and proof.epoch == run.search.epoch and not relabelled(run.db, proof.case_set, run.name)
    if holds and not _edited_files(run, served):
        return None
    if (lead := _lead(run, _with_prompts(run, served, own.of("prompt")), candidate)) >= 0:
        return None
    return (
        f"the draft is {run.scenario.scale.gain(lead)} against your file as it is, on learn cases. To start "
        f"again from that file, run `autoctx promote {shlex.quote(run.name)} --bundle none --force`"
    )


def terms(run: RunContext, served: Bundle, candidate: Bundle) -> list[Terms]:
    """Return the terms on which a trial may be held, the preferred first."""
    if (least := run.trial_rules.least_gain) is not None:
        return [Terms(served.digest, -least)]
    better = [Terms(served.digest)]
    if candidate.of("student") and candidate.teacher != served.teacher:
        return better  # the student's ties would hide a worse teacher, which `load_context` serves alone

    def no_worse(saving: str) -> list[Terms]:
        return [Terms(_last_proven(run, served), run.config.margin, saving)] if saving else []

    added = {component.kind for component in candidate.changes_from(served)[0]}
    if candidate.model != served.model:
        return no_worse(_other_model(run, served, candidate)) or better
    if saving := _routed(run, served, candidate):
        return no_worse(saving)
    if added - {"loading"} == {"prompt"}:  # a rewrite that mends something should be proven for that
        return better + no_worse(_shorter(run, served, candidate))
    return better if added - {"loading"} else no_worse(_pruned(run, served, candidate)) or better


def costs(before: Sequence[Attempt], after: Sequence[Attempt]) -> tuple[Cost, Cost]:
    """Return what an answer costs on each side, over the cases that both have answered.

    The model's time is a median, since the first calls may have waited for it to load.
    """
    both = [(one.outcome, other.outcome) for one, other in zip(before, after, strict=False)]
    both = [pair for pair in both if all(outcome.cost and not outcome.error for outcome in pair)]

    def typical(side: int) -> Cost:
        times = [cost.model_seconds for pair in both if (cost := pair[side].cost)]
        return replace(mean_cost(pair[side] for pair in both) or Cost(), model_seconds=median(times or [0]))

    return typical(0), typical(1)


def saving(before: Cost, after: Cost) -> str:
    """Describe what an answer saves, if that is worth a trial. Between free models it is time."""
    if before.usd and after.usd is not None and after.usd <= (1 - LEAST_SAVING) * before.usd:
        return f"an answer costs {dollars(after.usd)}, down from {dollars(before.usd)}"
    slow, fast = before.model_seconds, after.model_seconds
    if before.usd == after.usd == 0 and 0 < fast <= min((1 - LEAST_SPEED_UP) * slow, slow - LEAST_SECONDS):
        return f"the model takes {fast:.2f} s for an answer, down from {slow:.2f} s"
    return ""


def _other_model(run: RunContext, served: Bundle, candidate: Bundle) -> str:
    sample = run.learn_cycle[: run.config.round_size]
    return saving(*costs(run.play_learn(served, sample), run.play_learn(candidate, sample)))


def _shorter(run: RunContext, served: Bundle, candidate: Bundle) -> str:
    before, after = (sum(prompt.tokens for prompt in b.of("prompt")) for b in (served, candidate))
    least = LEAST_SAVING if run.config.candidate is None else 0.0
    if after >= before or after > (1 - least) * before or candidate.learned_tokens > served.learned_tokens:
        return ""
    return f"the prompts go from {before:,} to {after:,} tokens"


def _pruned(run: RunContext, served: Bundle, candidate: Bundle) -> str:
    sample = run.learn_cycle[:MEASURED_ON]
    before, after = (
        fmean(run.viewer(b, case).learned_tokens for case in sample) for b in (served, candidate)
    )
    saved = 1 - after / (before or 1)
    asked_for = run.config.candidate is not None
    smaller = saved > 0 or (candidate.learned_tokens < served.learned_tokens and saved > -REFILL)
    if not (before and smaller and (asked_for or saved >= LEAST_SAVING)):
        return ""
    return (
        f"learned tokens go from {before:,.0f} to {after:,.0f} per query, "
        f"and from {served.learned_tokens:,} to {candidate.learned_tokens:,} stored"
    )


def _routed(run: RunContext, served: Bundle, candidate: Bundle) -> str:
    """Describe what a new student saves, if that is worth a trial."""
    before, after = routing_of(served), routing_of(candidate)
    if after is None or not run.trial_rules.student_saves:
        return ""
    was = before.share if before else 0.0
    saving = (
        f"the teacher is called for {1 - after.share:.0%} of held-out learn cases, down from {1 - was:.0%}"
    )
    return saving if after.share - was >= LEAST_SAVING else ""


def _last_proven(run: RunContext, served: Bundle) -> str:
    """Return the last bundle that won outright.

    Against the served bundle itself, one prune after another could each lose the margin. Rows and
    identifiers that have left the served bundle since then leave that one too.
    """
    origin = scenarios.origin_of(scenarios.servings(run.db, run.name))
    trial = trials.get(run.db, origin.trial) if origin.trial is not None else None
    if not (trial and trial.margin > 0):
        return served.digest
    if origin.bundle == served.digest:
        return trial.incumbent
    proven = Amender(run.db, run.name).amended(run.bundle(trial.incumbent))
    scenarios.save_bundle(run.db, proven, trial.incumbent, "amend")
    return proven.digest


MOST_ROUNDS = 5
FEW_CASES = 10
"""Fewer say too little about the rows that a trial would take."""
CONVINCED = 0.9


@step("must-pass-gate", "must-pass gate")
def must_pass_gate(run: RunContext, candidate: Bundle) -> str | None:
    """Return the reason for a veto, if there is one."""
    played = run.play_learn(candidate, run.must_pass)
    return audit.broken_must_pass([attempt.case for attempt in played if not attempt.outcome.passed])


@dataclass(frozen=True)
class Prospect:
    aim: Aim
    doubt: str | None = None
    """Why no trial should open."""


@step("qualifying-round", "qualifying round")
def qualifying_round(
    run: RunContext, incumbent: Bundle, candidate: Bundle, trial: Design, margin: float, against: str
) -> Prospect:
    """Return a trial's aim and prospects. Plays on while those are in doubt and the caps allow."""
    size = run.config.round_size
    usable = unseen_by([incumbent, candidate], run.learn)
    cases = deepcopy(run.search).next_cases(run.learn_cycle, MOST_ROUNDS * size, usable)
    clip, raw = run.trial_rules.clip_at(margin), []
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
    doubt = _estimate(run, raw, expected, trial, aim.pairs, margin, opens, against)
    return Prospect(aim, None if opens else doubt)


def _estimate(
    run: RunContext,
    raw: list[float],
    expected: power.Differences,
    trial: Design,
    affordable: int,
    margin: float,
    opens: bool,
    against: str,
) -> str:
    """Record the draft's lead on learn cases, and return it in words with what would confirm it.

    If a trial `opens`, the rows are those for a second one, should the first refuse. They follow from learn
    cases alone, since they change the next split.
    """
    clip, show, have = run.trial_rules.clip_at(margin), run.scenario.scale.gain, len(trial.units)
    effect, low, high = (clip * figure for figure in astuple(stats.paired(raw)))
    lead = f"the draft is {show(effect)} (95% interval {show(low)} to {show(high)})"
    lead += f" against {against} on {count(len(raw), 'learn case')}"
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
    if affordable < have and len(raw) < min(FEW_CASES, len(run.learn_cycle)):
        return f"{lead}, and the caps leave no room to find out more. Raise them"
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
