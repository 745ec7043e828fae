"""The loop: generations move the drafts, then one trial decides what is served."""

from contextlib import nullcontext
from typing import Annotated, Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Cancelled, Completed
from pydantic import Field

from autoctx.core.errors import Halt
from autoctx.core.workspace import Workspace
from autoctx.flows.cluster import cluster_for
from autoctx.flows.distillation import distil, prove, unrouted
from autoctx.flows.handover import handed
from autoctx.flows.learning import learn
from autoctx.flows.promotion import promotion
from autoctx.flows.stage import flow_run, on_stage
from autoctx.launch import jobs
from autoctx.launch.opening import Host
from autoctx.ledger.stop import Stop
from autoctx.reports.result import RunResult, result_of
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.store import runs
from autoctx.tasks.ending import Ending, finish
from autoctx.tasks.session import Session


@flow(name="improve", persist_result=False)
def improve(
    scenario: str,
    gens: Annotated[int, Field(ge=0)] | None = None,
    max_usd: Annotated[float, Field(ge=0)] | None = None,
    max_calls: Annotated[int, Field(ge=1)] | None = None,
    max_rollouts: Annotated[int, Field(ge=1)] | None = None,
    max_minutes: Annotated[float, Field(gt=0)] | None = None,
    concurrency: Annotated[int, Field(ge=1)] | None = None,
    seed: int | None = None,
    run_id: str | None = None,
) -> State[Any]:
    """Improves a scenario, and serves the result if a trial confirms it. A retry goes on where it stopped.

    Args:
        scenario: A built-in or saved scenario, or a data file in the workspace.
        gens: How many generations to run. Without it, the run goes on to a cap or a plateau.
        max_usd: The most dollars to spend.
        max_calls: The most calls to models, your agent and your scorer.
        max_rollouts: The most attempts on cases, the trial's included.
        max_minutes: The most running time, summed over retries.
        concurrency: The most calls in flight at once. Default: 4.
        seed: The same seed gives the same search.
        run_id: A name for the run. That of an existing run goes on with it.
    """
    limits = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
    limits |= {"max_minutes": max_minutes, "concurrency": concurrency, "gens": gens}
    return drive(scenario, run_id, limits, seed)


def drive(
    scenario: str,
    run_id: str | None,
    limits: dict[str, Any],
    seed: int | None,
    read: jobs.Reader | None = None,
) -> State[Any]:
    handover, run_id = handed(), run_id or f"run_{flow_run().id.hex[-10:]}"
    stop = handover.work.books.stop if handover else Stop()
    with on_stage(stop) as stage:
        stage.rename(f"{scenario}: {run_id}")
        host = Host(handover.work.log.workspace if handover else Workspace(), stop=stop)
        with (
            nullcontext(handover.work)
            if handover
            else jobs.opened(host, scenario, run_id, limits, seed, read) as session
        ):
            if session is None:
                return state_of(result_of(host.reader(), run_id))
            stage.follow(session)
            stage.on_cancel = lambda: runs.request_stop(session.db, session.run_id)
            with cluster_for([session]):
                return state_of(finish(session.log, conclude(session)))


def conclude(session: Session) -> Ending:
    try:
        if isinstance(session.scenario, RecipeStudy):
            return distil(session, session.scenario)
        if model := unrouted(session):
            return prove(session, model)
        return Ending(learn(session), promotion(session))
    except Halt as halt:
        return Ending.of_halt(halt)


def state_of(result: RunResult) -> State[Any]:
    """A stopped run shows as cancelled, for which the UI offers a retry."""
    return (Completed if result.status == "completed" else Cancelled)(message=" ".join(result.summary()))
