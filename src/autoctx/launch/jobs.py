"""Opens the run that a deployment was asked for: a new one, a queued one, or one to go on with."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from autoctx.core.errors import InputError, explained
from autoctx.core.workspace import Workspace
from autoctx.launch.opening import Host, begun, reopened
from autoctx.launch.preparation import Source
from autoctx.launch.revision import revision_of
from autoctx.launch.spec_source import judged_task
from autoctx.store import jobs, runs
from autoctx.store.database import Database
from autoctx.tasks.session import Session

Reader = Callable[[Workspace], Source]
"""For a scenario that its name does not describe."""


def asked(host: Host, scenario: str, options: Mapping[str, Any]) -> tuple[Source, Mapping[str, Any]]:
    """A job that brings an `output` has that revised against the scenario's rubric."""
    if "output" not in options:
        return scenario, options
    spec = judged_task(host.place, host.reader(), scenario)
    if spec is None:
        raise InputError(f"{scenario} has no rubric, so there is nothing to revise an output against.")
    rest = {name: value for name, value in options.items() if name != "output"}
    return revision_of(spec, spec.prompt, options["output"]), rest


@contextmanager
def opened(
    host: Host, scenario: str, run_id: str, limits: Mapping[str, Any], seed: int | None, read: Reader | None
) -> Iterator[Session | None]:
    """A queued job's options come from the store, so that an agent's command or URL never reaches Prefect."""
    db = Database(host.place.database)
    host, job = replace(host, db=db), jobs.find(db, run_id)
    given = {name: value for name, value in limits.items() if value is not None}
    if runs.exists(db, run_id):
        opening = reopened(host, run_id, given)
    else:
        options = {"seed": seed} | (job.options if job else {}) | given | {"run_id": run_id}
        opening = begun(host, *((read(host.place), options) if read else asked(host, scenario, options)))
    try:
        with opening as session:
            if job is None:  # so that `up` goes on with it after a crash
                jobs.add(db, run_id, scenario, {}, 0)
            yield session
    except Exception as error:
        if job and not runs.exists(db, run_id):
            jobs.fail(db, run_id, explained(error))
        raise
