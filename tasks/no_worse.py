"""When a candidate only has to be cheaper and no worse."""

from dataclasses import dataclass
from statistics import fmean

from autoctx.core.bundle import Bundle
from autoctx.core.student import routing_of
from autoctx.store import scenarios, trials
from autoctx.tasks.session import Session

MEASURED_ON = 200
WORTH_A_LOOK = 0.05
"""The least saving for which a run spends a trial unasked."""
REFILL = 0.01
"""The room that a retired entry leaves may be taken by a slightly longer one."""


@dataclass(frozen=True)
class Terms:
    opponent: str
    margin: float = 0.0
    saving: str = ""


def terms(session: Session, served: Bundle, candidate: Bundle) -> Terms:
    """A candidate that adds anything has to be better."""
    if session.scenario.gauge:
        return Terms(served.digest, -session.scenario.least_gain)
    if saving := _routed(session, served, candidate):
        return Terms(_last_proven(session, served), session.config.margin, saving)
    if any(added.kind != "loading" for added in candidate.changes_from(served)[0]):
        return Terms(served.digest)
    sample = session.ring[:MEASURED_ON]
    before, after = (
        fmean(session.viewer(b, case).learned_tokens for case in sample) for b in (served, candidate)
    )
    saved = 1 - after / (before or 1)
    asked_for = session.config.candidate is not None
    smaller = saved > 0 or (candidate.learned_tokens < served.learned_tokens and saved > -REFILL)
    if not (before and smaller and (asked_for or saved >= WORTH_A_LOOK)):
        return Terms(served.digest)
    saving = (
        f"learned tokens go from {before:,.0f} to {after:,.0f} per query, "
        f"and from {served.learned_tokens:,} to {candidate.learned_tokens:,} stored"
    )
    return Terms(_last_proven(session, served), session.config.margin, saving)


def _routed(session: Session, served: Bundle, candidate: Bundle) -> str:
    """The saving of a new student. A strategy costs nothing to play, so there it has none."""
    before, after = routing_of(served), routing_of(candidate)
    if after is None or session.scenario.space or candidate.teacher != served.teacher:
        return ""
    was = before.share if before else 0.0
    saving = (
        f"the teacher is called for {1 - after.share:.0%} of held-out learn cases, down from {1 - was:.0%}"
    )
    return saving if after.share - was >= WORTH_A_LOOK else ""


def _last_proven(session: Session, served: Bundle) -> str:
    """Against the served bundle itself, one prune after another could each lose the margin."""
    servings = scenarios.servings(session.db, session.name)
    origin = next(s for s in reversed(servings) if s.bundle == served.digest and s.action != "rollback")
    trial = trials.get(session.db, origin.trial) if origin.trial is not None else None
    return trial.incumbent if trial and trial.margin > 0 else served.digest
