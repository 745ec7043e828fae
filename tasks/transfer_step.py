"""The transfer trials as a step of a kernel study, once its winner is served."""

from autoctx.core.errors import Halt
from autoctx.scenarios.kernels.study import KernelOptions
from autoctx.scenarios.studies.study import source_of
from autoctx.store import runs, trials
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.transfer import crossings, try_crossing


@step("transfer", "transfer trials")
def transfer(session: Session, options: KernelOptions) -> None:
    """The promotion stands without them, so a cap that is met here does not change how the run ended."""
    number = runs.state(session.db, session.run_id).trial
    if number is None or not (trial := trials.get(session.db, number)).promoted:
        return
    before, after = (source_of(session.bundle(bundle)) for bundle in (trial.incumbent, trial.candidate))
    try:
        for crossing in crossings(options, options.hardware, before, after):
            try_crossing(session.log, session.models, trial.candidate, crossing)
    except Halt as halt:
        if halt.on_request:
            raise
        session.log.warn(
            "The caps left no room for all transfer trials. `autoctx kernel transfer` holds them."
        )
