"""The loop: generations move the drafts, then one trial decides what is served."""

from dataclasses import dataclass

from prefect import flow

from autoctx.core.errors import Halt
from autoctx.flows.generation import generation
from autoctx.flows.promotion import promotion
from autoctx.tasks.admission import admit
from autoctx.tasks.session import Session, current
from autoctx.tasks.trial_design import next_trial


@dataclass(frozen=True)
class Ending:
    stop_reason: str
    note: str | None = None
    stopped: bool = False


@flow(name="improve", flow_run_name="{scenario}: {run_id}", persist_result=False)
def improve(scenario: str, run_id: str) -> Ending:
    """Improves a scenario. Running it again with the same run id goes on where it stopped."""
    session = current.get()
    try:
        learned = session.once(f"leg {session.leg}: learned", Ending, lambda: learn(session))
        return Ending(learned.stop_reason, promotion(session))
    except Halt as halt:
        return Ending(halt.reason, stopped=halt.on_request)


def learn(session: Session) -> Ending:
    trial = next_trial(session.db, session.sealed, session.config.seed, session.run_id)
    try:
        while True:
            number = session.search.generation + 1
            generation(session, number, admit(session, number, trial).spare)
    except Halt as halt:
        if halt.on_request:
            raise
        return Ending(halt.reason)
