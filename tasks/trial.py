"""The trial on sealed cases: the only way, short of force, for something learned to be served.

`play_trial` plays pairs until `gates/promotion.py` decides. A winner is checked for answers that it ruins,
and is stored as held until `audit_and_release`. A scenario names the other checks that it wants, before and
after, in its `TrialRules`.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import chain
from math import comb
from statistics import fmean
from typing import get_args

from autoctx.core.case import Attempt, Case, Outcome, by_unit
from autoctx.core.codec import decode, seeded
from autoctx.core.errors import CallError, Halt
from autoctx.core.judge import JudgeCheck
from autoctx.core.reach import unreached
from autoctx.core.run import AuditMode, now
from autoctx.core.verdict import Aim, Pair, Verdict
from autoctx.gates import promotion, stats
from autoctx.orchestration.task import step
from autoctx.runtime import promote
from autoctx.runtime.allowance import allowance, next_trial
from autoctx.runtime.context import RunContext
from autoctx.runtime.lost_answers import ruins
from autoctx.runtime.promote import audit_winner
from autoctx.runtime.transfer import run_transfer_test, transfer_tests
from autoctx.scenarios.base import Check, require_working
from autoctx.scenarios.judge import checks
from autoctx.scenarios.kernels.study import KernelOptions
from autoctx.scenarios.studies.study import source_of
from autoctx.search.state import unseen_by
from autoctx.store import cases, locks, memory, runs, scenarios, trials
from autoctx.store.trials import Trial
from autoctx.tasks.qualifying import Terms
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import AutoctxError

SHORT_BLOCK = 10
"""Pairs, which can just confirm a very large gain. Each later block adds half."""
FALSE_ALARMS = 0.005
OUTAGE_SHARE = 0.2
CHANGED = "it won before the trial was interrupted and not after, so the agent or scorer has changed"
BEHIND = "it beat your edited prompt, but the current version did better still on those cases"


def wins_stopped(pairs: Sequence[Pair], units: Sequence[Sequence[Case]], rollouts: int) -> bool:
    """Return whether the wins have ended since a break.

    `rollouts` have been paid for since the break, and played the last of the `pairs`.
    """
    later = 0
    for unit in reversed(units[: len(pairs)]):
        rollouts -= 2 * len(unit)
        later += rollouts >= 0
    won = [pair.difference > 0 for pair in pairs]
    total, since = sum(won), sum(won[len(won) - later :])
    ways = sum(comb(total, wins) * comb(len(won) - total, later - wins) for wins in range(since + 1))
    return ways / comb(len(won), later) < FALSE_ALARMS  # Fisher's exact test


def drop_relabelled(run: RunContext) -> None:
    """End the unfinished trials, and drop the held winner, whose cases have other answers by now."""
    db = run.db
    with db.transaction():
        for trial in trials.of_scenario(db, run.name):
            if (trial.state != "closed" or trial.held) and cases.relabelled(db, trial.case_set, run.name):
                verdict = trial.verdict if trial.held else None
                verdict = verdict or _verdict(run, trial, trials.pairs(db, trial.id))
                trials.set_state(db, trial.id, "closed", promote.too_late(verdict))


def interrupted_trial(run: RunContext) -> Trial | None:
    """Return another run's trial that this one can finish. Any other is closed when the next opens."""
    with run.db.transaction():
        served, held = (
            scenarios.served(run.db, run.name),
            trials.of_scenario(run.db, run.name),
        )
    for trial in held:
        fits = (trial.state, trial.epoch, trial.served) == ("open", run.search.epoch, served)
        if fits and run.config.candidate in (None, trial.candidate):
            return trial
    return None


def open_trial(
    run: RunContext, served: str, terms: Terms, candidate: str, aim: Aim | None, veto: str | None = None
) -> Trial:
    """Reserves the trial's level and fixes its aim, durably and before any pair is seen."""
    db, config = run.db, run.config
    with db.transaction():
        design = next_trial(db, run.sealed, config, run.run_id)
        if veto:
            design = replace(design, units=[], level=0.0)
        else:
            for old in trials.of_scenario(db, run.name):
                if old.state != "closed":
                    trials.set_state(
                        db,
                        old.id,
                        "closed",
                        promote.too_late(_verdict(run, old, trials.pairs(db, old.id))),
                    )
        aim = aim or Aim(len(design.units))
        trial = Trial(
            id=trials.next_id(db),
            run_id=run.run_id,
            scenario=run.name,
            epoch=run.search.epoch,
            incumbent=terms.opponent,
            candidate=candidate,
            case_set=cases.save(db, design.cases),
            planned=len(design.units),
            clip=run.trial_rules.clip_at(terms.margin),
            level=design.level,
            state="closed" if veto else "open",
            created_at=now(),
            updated_at=now(),
            verdict=promotion.veto(veto) if veto else None,
            margin=terms.margin,
            replaces=served,
            saving=terms.saving,
            floor=run.trial_rules.floor,
            span=run.scenario.scale.span,
            aim=replace(aim, pairs=min(aim.pairs, len(design.units))),
        )
        trials.add(db, trial)
        runs.update(db, run.run_id, trial=trial.id)
    return trial


def _verdict(run: RunContext, trial: Trial, pairs: list[Pair]) -> Verdict:
    verdict = promotion.verdict(pairs, trial.rule)
    writer = runs.config(run.db, trial.run_id).written_by
    remarks = [verdict.reason, trial.saving, writer and f"the cases were written by {writer}"]
    return replace(verdict, reason="; ".join(filter(None, remarks)))


@step("promotion-gate", "promotion gate")
def play_trial(run: RunContext, trial_id: int) -> None:
    """Play a trial's pairs until the test decides, and store the verdict. A cap only pauses it."""
    db = run.db
    trial, pairs = trials.get(db, trial_id), trials.pairs(db, trial_id)
    if trial.state == "closed":
        return
    trials.set_state(db, trial_id, "open")
    units = list(by_unit(cases.load(db, trial.case_set)).values())
    paid = run.accounts.total.rollouts
    try:
        while promotion.decide(pairs, trial.rule) == "inconclusive":
            most = run.accounts.total.rollouts + 2 * sum(map(len, units[len(pairs) :]))
            run.pace.stage, run.pace.rollouts = "trial", most
            new = _play_block(run, trial, _next_block(run, trial, units, len(pairs)))
            trials.add_pairs(db, trial_id, len(pairs), new)
            pairs += new
            run.emit(
                "trial_progress", f"trial: {len(pairs)} of at most {trial.planned} pairs", pairs=len(pairs)
            )
    except Halt as halt:
        if not halt.on_request:
            trials.set_state(db, trial_id, "paused", _verdict(run, trial, pairs))
        raise

    verdict, ruined = _verdict(run, trial, pairs), ""
    resumed = runs.state(db, run.run_id).resumed_at_claim or trial.run_id != run.run_id
    if (
        verdict.decision == "promoted"
        and resumed
        and run.scenario.own_agent
        and wins_stopped(pairs, units, run.accounts.total.rollouts - paid)
    ):
        verdict = replace(verdict, decision="superseded", reason=CHANGED)
    if verdict.decision == "promoted" and (why := _untested(run, trial, [*chain(*units[: len(pairs)])])):
        verdict = replace(verdict, decision="superseded", reason=why)
    if verdict.decision == "promoted" and _behind_served(run, trial, pairs, units):
        verdict = replace(verdict, decision="superseded", reason=BEHIND)
    if verdict.decision == "promoted":
        ruined = ruins(run, trial, [*chain(*units[: len(pairs)])], [*chain(*units[len(pairs) :])])
    with db.transaction():
        if verdict.decision == "promoted":
            verdict = replace(
                verdict, decision="held", reason=verdict.reason + f"; it ruins {ruined}" * bool(ruined)
            )
            # A run may finish another's trial, and must not relieve it of its safeguards.
            both = run.config.safeguards, runs.config(db, trial.run_id).safeguards
            mode = max((one.audit for one in both), key=get_args(AuditMode).index)
            trials.add_hold(db, trial_id, mode, bool(ruined) or any(one.approval for one in both), ruined)
        trials.set_state(db, trial_id, "closed", verdict)


def _behind_served(run: RunContext, trial: Trial, pairs: Sequence[Pair], units: Sequence[list[Case]]) -> bool:
    """Return whether a draft that has beaten the user's edited prompts scores less than the served bundle."""
    if trial.margin > 0 or trial.incumbent == trial.served:
        return False
    played = [replace(case, trial=trial.id) for case in chain(*units[: len(pairs)])]
    outcomes = run.runner.play([(run.bundle(trial.served), case) for case in played])
    own = fmean(pair.candidate for pair in pairs)
    return own < fmean(stats.unit_scores(played, stats.filled(outcomes, own))) - run.config.margin


def _untested(run: RunContext, trial: Trial, played: Sequence[Case]) -> str | None:
    """Return why the ties of a trial for "no worse" prove nothing, if so. Its attempts replay."""
    if trial.margin <= 0 or not run.scenario.own_agent:
        return None
    both = [run.bundle(trial.incumbent), run.bundle(trial.candidate)]
    before, after = (
        run.runner.play([(side, replace(case, trial=trial.id)) for case in played]) for side in both
    )
    return unreached(both[0], both[1], before, after)


def _next_block(run: RunContext, trial: Trial, units: list[list[Case]], played: int) -> list[list[Case]]:
    """Return the next units. A job is known by its rollouts, so after a kill the block must be the same."""
    soonest = max(played // 2 or SHORT_BLOCK, run.config.concurrency // 2) if run.reflective else len(units)
    block = units[played:][: min(soonest, run.trial_rules.block)]
    if not (run.scenario.runs_jobs or run.config.executor.remote):
        return _affordable(run, block)
    return block[: run.once(f"trial {trial.id}: {played}", int, lambda: len(_affordable(run, block)))]


def _affordable(run: RunContext, block: list[list[Case]]) -> list[list[Case]]:
    """Shorten a block near a cap, since half a pair is worth nothing. The ledger enforces the cap itself."""
    left = allowance(run).rollouts
    while len(block) > 1 and 2 * sum(map(len, block)) > left:
        block = block[:-1]
    return block


def _play_block(run: RunContext, trial: Trial, block: list[list[Case]]) -> list[Pair]:
    played = [replace(case, trial=trial.id) for unit in block for case in unit]
    both = [run.bundle(trial.incumbent), run.bundle(trial.candidate)]
    order = [(side, case) for side in (0, 1) for case in played]
    if run.trial_rules.interleaved:
        rng = seeded(run.config.seed, block[0][0].unit)
        order = [(side, case) for case in played for side in rng.sample((0, 1), 2)]
    outcomes = run.runner.play([(both[side], case) for side, case in order])
    sides: list[dict[str, Outcome]] = [{}, {}]
    for (number, case), outcome in zip(order, outcomes, strict=True):
        sides[number][case.id] = outcome
    for side in sides:
        require_working(list(side.values()), sealed=True)
    before, after = sides
    _wait_out_outage(run, trial, [(before[case.id], after[case.id]) for case in played])
    called = {model for outcome in after.values() if outcome.cost for model in outcome.cost.models}
    if not called and run.scenario.agent_model:
        called = {run.scenario.agent_model}
    if not called.issubset(trial.models):
        trials.add_models(run.db, trial.id, called)
    return [
        promotion.pair(unit[0].unit, [before[c.id] for c in unit], [after[c.id] for c in unit], trial.margin)
        for unit in block
    ]


def _wait_out_outage(run: RunContext, trial: Trial, outcomes: Sequence[tuple[Outcome, Outcome]]) -> None:
    """Fail the run, once, where a block has lost many answers. They count against the draft, and for good.

    The run that goes on sends those again. A trial pauses only once, since the cause may last.
    """
    lost = sum(any(one.score is None and not one.refused for one in both) for both in outcomes)
    key = f"trial {trial.id}: outage"
    if lost >= max(2, OUTAGE_SHARE * len(outcomes)) and runs.step(run.db, trial.run_id, key) is None:
        runs.commit_step(run.db, trial.run_id, key, "true")
        raise AutoctxError(
            f"The trial is paused, since a provider or the scorer failed on {lost} of {len(outcomes)} cases."
        )
    if lost:
        run.log.warn("The trial could not score some answers, which never helps the draft.")


@step("audit", "audit")
def audit_and_release(run: RunContext, trial_id: int) -> None:
    """Audit a held winner, and serve it if nothing holds it any more.

    A verdict stands, so it is audited again only when the last audit gave none.
    """
    db = run.db
    hold = promote.release(db, trial_id)
    unsettled = hold and hold.waits_for == "audit" and not (hold.audit and hold.audit.conclusive)
    if hold and unsettled and (lock := locks.take(db, "audit", str(trial_id))):
        try:
            trial, safeguards = trials.get(db, trial_id), run.config.safeguards
            audit_winner(run.log, run.models, trial, hold.mode, safeguards, run.scenario.description)
        finally:
            lock.release()
        if (hold := promote.release(db, trial_id)) and hold.waits_for == "audit":
            run.halt_on_request()


SPECIMENS = 3
COMPARED = 12


@step("judge-check", "check of the judge")
def check_judge(run: RunContext) -> JudgeCheck:
    """Probe the judge.

    Always on the baseline's answers to the same cases, so that running again is no way to a pass.
    """
    judge, db = run.scenario.judge, run.db
    assert judge
    cases = sorted(run.learn_cycle, key=lambda case: case.id)[:SPECIMENS]
    attempts = run.play_learn(run.bundle(scenarios.get(db, run.name).baseline), cases)
    specimens = [(attempt.case, attempt.outcome.output) for attempt in attempts]
    try:
        found = checks.check(judge, specimens, memory.human_scores(db, judge.rubric), run.models)
    except CallError as error:
        raise AutoctxError(f"The judge could not be checked: it {error}.") from error
    if runs.last_event(db, run.run_id, "judge_checked") != asdict(found):
        limit = "" if found.passed or run.trial_rules.impossible else ". So it cannot confirm a promotion"
        run.emit("judge_checked", f"The judge {found.describe()}{limit}.", **asdict(found))
    return found


@step("gain-check", "check of the gain")
def check_gain(run: RunContext, before: Bundle, after: Bundle) -> None:
    """Look for reasons to doubt a judged gain.

    This is on learn cases and last, so it takes nothing from the trial.
    """
    judge = run.scenario.judge
    assert judge
    usable = unseen_by([before, after], run.learn)
    played = run.search.draft(after.digest)
    known = played.scores if played else {}
    cases = sorted(filter(usable, run.learn_cycle), key=lambda case: case.id not in known)[:COMPARED]
    both = zip(run.play_learn(before, cases), run.play_learn(after, cases), strict=True)
    pairs: list[tuple[Attempt, Attempt]] = [
        (a, b) for a, b in both if not (a.outcome.error or b.outcome.error)
    ]
    flags = list(checks.doubts(pairs, judge.second, run.models))
    if flags:
        run.emit("gain_flagged", "\n".join(flags), flags=flags)


@step("transfer", "transfer trials")
def transfer(run: RunContext) -> None:
    """Hold the transfer trials of a promotion.

    The promotion stands without them, so a cap that is met here does not change how the run ended.
    """
    number = runs.state(run.db, run.run_id).trial
    if number is None or not (trial := trials.get(run.db, number)).promoted:
        return
    options = decode(KernelOptions, run.config.definition.options)
    before, after = (source_of(run.bundle(bundle)) for bundle in (trial.incumbent, trial.candidate))
    try:
        for test in transfer_tests(options, options.hardware, before, after):
            run_transfer_test(run.log, run.models, trial.candidate, test)
    except Halt as halt:
        if halt.on_request:
            raise
        run.log.warn("The caps left no room for all transfer trials. `autoctx kernel transfer` holds them.")


def distrust_judge(run: RunContext) -> str | None:
    """Return why the judge cannot confirm a promotion, if so."""
    return None if check_judge(run).passed else "a judge that fails its checks cannot confirm a promotion"


def review_judge(run: RunContext) -> None:
    """Check the judge and the gain that it saw. The result stands without this, so a cap only skips it."""
    state = runs.state(run.db, run.run_id)
    try:
        if run.trial_rules.impossible:
            check_judge(run)
        if not run.is_draft_of(state.draft, state.opening):
            check_gain(run, run.bundle(state.opening), run.bundle(state.draft))
    except Halt as halt:
        if halt.on_request:
            raise
        run.log.warn("The caps left no room to check the judge's scores for length or for a second opinion.")


BEFORE_TRIAL: dict[Check, Callable[[RunContext], str | None]] = {"judge": distrust_judge}
AFTER_TRIAL: dict[Check, Callable[[RunContext], None]] = {"judge": review_judge, "transfer": transfer}


def before_trial(run: RunContext) -> str | None:
    """Run the checks that the scenario asks for before a trial, and return the first objection."""
    return next(filter(None, (BEFORE_TRIAL[check](run) for check in run.trial_rules.before)), None)


def after_trial(run: RunContext) -> None:
    for check in run.trial_rules.after:
        AFTER_TRIAL[check](run)
