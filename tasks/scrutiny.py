"""Looks at the judge itself, and at whether a gain that it saw is what it seems."""

from dataclasses import asdict

from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt
from autoctx.core.errors import AutoctxError, CallError
from autoctx.core.rubric import JudgeCheck
from autoctx.knowledge.search import unseen_by
from autoctx.scenarios.judge import gains, probes
from autoctx.store import human_scores, runs, scenarios
from autoctx.tasks.session import Session
from autoctx.tasks.step import step

SPECIMENS = 3
COMPARED = 12


@step("judge-check", "check of the judge")
def check_judge(session: Session) -> JudgeCheck:
    """Always on the baseline's answers to the same cases, so that running again is no way to a pass."""
    judge, db = session.scenario.judge, session.db
    assert judge
    cases = sorted(session.ring, key=lambda case: case.id)[:SPECIMENS]
    attempts = session.play(session.bundle(scenarios.get(db, session.name).baseline), cases)
    specimens = [(attempt.case, attempt.outcome.output) for attempt in attempts]
    try:
        found = probes.check(judge, specimens, human_scores.latest(db, judge.rubric), session.models)
    except CallError as error:
        raise AutoctxError(f"The judge could not be checked: it {error}.") from error
    if runs.last_event(db, session.run_id, "judge_checked") != asdict(found):
        limit = "" if found.passed or session.scenario.single else ". So it cannot confirm a promotion"
        session.emit("judge_checked", f"The judge {found.describe()}{limit}.", **asdict(found))
    return found


@step("gain-check", "check of the gain")
def check_gain(session: Session, before: Bundle, after: Bundle) -> None:
    """On learn cases, and last of all, so that it takes nothing from the trial."""
    judge = session.scenario.judge
    assert judge
    usable = unseen_by([before, after], session.learn)
    played = session.search.draft(after.digest)
    known = played.scores if played else {}
    cases = sorted(filter(usable, session.ring), key=lambda case: case.id not in known)[:COMPARED]
    both = zip(session.play(before, cases), session.play(after, cases), strict=True)
    pairs: list[tuple[Attempt, Attempt]] = [
        (a, b) for a, b in both if not (a.outcome.error or b.outcome.error)
    ]
    flags = list(gains.doubts(pairs, judge.second, session.models))
    if flags:
        session.emit("gain_flagged", "\n".join(flags), flags=flags)
