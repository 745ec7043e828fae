"""Generations, one after another, until a cap or a plateau."""

from autoctx.core.errors import Halt
from autoctx.flows.generation import generation
from autoctx.tasks.admission import admit
from autoctx.tasks.ending import Ending
from autoctx.tasks.session import Session
from autoctx.tasks.trial_design import next_trial


def learn(session: Session) -> str:
    """Returns why learning ended, which a resumed run remembers."""
    return session.once(session.learned_key, Ending, lambda: _generations(session)).stop_reason


def _generations(session: Session) -> Ending:
    trial = next_trial(session.db, session.sealed, session.config, session.run_id)
    try:
        while True:
            number = session.search.generation + 1
            generation(session, number, admit(session, number, trial).spare)
    except Halt as halt:
        if halt.on_request:
            raise
        return Ending(halt.reason)
