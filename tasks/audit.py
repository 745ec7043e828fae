"""The checks around a trial: of the judge before it, and of the winner after it.

The audit is the last step before a winner is served. A scenario names the other checks that it wants in its
`TrialRules`.
"""

from collections.abc import Callable
from dataclasses import asdict

from autoctx.core.case import Attempt
from autoctx.core.codec import decode
from autoctx.core.errors import CallError, Halt
from autoctx.core.judge import JudgeCheck
from autoctx.orchestration.task import step
from autoctx.runtime import promote
from autoctx.runtime.audit import audit_winner
from autoctx.runtime.context import RunContext
from autoctx.runtime.transfer import run_transfer_test, transfer_tests
from autoctx.scenarios.base import Check
from autoctx.scenarios.judge import checks
from autoctx.scenarios.kernels.study import KernelOptions
from autoctx.scenarios.studies.study import source_of
from autoctx.search.state import unseen_by
from autoctx.store import locks, memory, runs, scenarios, trials
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import AutoctxError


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
