"""Opens the run that a deployment was asked for: a new one, a queued one, or one to go on with."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from autoctx.core.errors import explained
from autoctx.core.workspace import Workspace
from autoctx.launch.opening import Host, begun, reopened
from autoctx.launch.preparation import Source
from autoctx.store import jobs, runs
from autoctx.store.database import Database
from autoctx.tasks.session import Session

Reader = Callable[[Workspace], Source]
"""For a scenario that its name does not describe."""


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
        opening = begun(host, read(host.place) if read else scenario, options)
    try:
        with opening as session:
            if job is None:  # so that `up` goes on with it after a crash
                jobs.add(db, run_id, scenario, {}, 0)
            yield session
    except Exception as error:
        if job and not runs.exists(db, run_id):
            jobs.fail(db, run_id, explained(error))
        raise
