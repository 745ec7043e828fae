"""Notices early when a user's agent does not seem to read its context."""

import math

from autoctx.core.settings import PREFIX
from autoctx.store import generations
from autoctx.tasks.session import Session
from autoctx.tasks.tournament import Round

ROUNDS = 3


def warn_if_deaf(session: Session, number: int, played: Round) -> None:
    """Only while the agent has nothing yet: later, a change that does nothing is ordinary."""
    if not session.scenario.own_agent or number > ROUNDS or not played.child:
        return
    past = generations.of_scenario(session.db, session.name, session.search.epoch)
    if len(past) != number:
        return
    wins, losses = sum(g.wins for g in past), sum(g.losses for g in past)
    same = all(p.outcome.output == c.outcome.output for p, c in zip(played.parent, played.child, strict=True))
    if number > 1 and same and wins + losses == 0:
        sign = "its answers did not change when the context did"
    elif number == ROUNDS and wins - losses <= 1.5 * math.sqrt(wins + losses):
        sign = f"in {ROUNDS} rounds more context did no better than chance ({wins} better, {losses} worse)"
    else:
        return
    session.log.warn(
        f"The agent seems to ignore its context: {sign}. A command should read the file named by "
        f"{PREFIX}CONTEXT_FILE or {PREFIX}MESSAGES_FILE, and a function its second argument.",
        kind="deaf",
    )
