"""Notices early when a user's agent does not seem to read its context."""

import math
from dataclasses import replace

from autoctx.core.bundle import WORKED, Bundle
from autoctx.core.case import mean_score
from autoctx.store import generations
from autoctx.tasks.session import Session
from autoctx.tasks.tournament import Round

ROUNDS = 3
PROBES = 10


def warn_if_deaf(session: Session, number: int, child: Bundle | None, played: Round) -> None:
    """Only while the agent has nothing yet: later, a change that does nothing is ordinary."""
    if not session.scenario.own_agent or number > ROUNDS or child is None:
        return
    past = generations.of_scenario(session.db, session.name, session.search.epoch)
    if len(past) != number:
        return
    wins, losses = sum(g.wins for g in past), sum(g.losses for g in past)
    same = all(p.outcome.output == c.outcome.output for p, c in zip(played.parent, played.child, strict=True))
    if number > 1 and same and wins + losses == 0:
        sign = "its answers did not change when the context did"
    elif number == ROUNDS and wins - losses <= 1.5 * math.sqrt(wins + losses) and _misses(session, child):
        sign = "more of it does no better than chance, and it gets even its own examples wrong"
    else:
        return
    warning = f"The agent seems to ignore its context: {sign}. {session.scenario.if_deaf}"
    session.log.warn(warning.strip(), kind="deaf")


def _misses(session: Session, bundle: Bundle) -> bool:
    """Tells a slow learner from a deaf one. These scores are used for nothing else."""
    shown = bundle.of(*WORKED)[:PROBES]
    probe = Bundle(
        (*(c for c in bundle.components if c.pinned), *(replace(c, kind="example") for c in shown))
    )
    asked = [case for case in session.learn if any(case.input == example.text for example in shown)]
    score = mean_score(attempt.outcome for attempt in session.play(probe, asked))
    return score is not None and score < 0.75
