"""Putting a bundle to its trial, and taking a promotion back."""

from typing import Literal, Unpack, overload

from autoctx.api import bundles
from autoctx.api.status import database, name_of
from autoctx.core.options import EvalOptions, checked
from autoctx.core.workspace import Folder, Workspace
from autoctx.reports.files import Listener
from autoctx.reports.history import History
from autoctx.reports.result import RunResult


@overload
def promote(
    scenario: str,
    *,
    bundle: str = ...,
    force: Literal[False] = ...,
    workspace: Folder = ...,
    on_event: Listener | None = ...,
    **options: Unpack[EvalOptions],
) -> RunResult: ...


@overload
def promote(
    scenario: str, *, bundle: str = ..., force: Literal[True], workspace: Folder = ...
) -> History: ...


def promote(
    scenario: str,
    *,
    bundle: str = "draft",
    force: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[EvalOptions],
) -> RunResult | History:
    """Put the draft, or the `bundle` of that digest, to a trial, and serve it if it wins.

    An agent or scorer that was given as a function has to be given again. `force` serves the bundle without
    proof, records that, and returns the history.
    """
    checked(EvalOptions, options)
    ws = Workspace(workspace)
    db = database(ws)
    name = name_of(db, scenario)
    if force:
        return bundles.force(ws, db, name, bundle)
    from autoctx.api.runs import start_and_wait  # slow to import, and a rollback should not wait for it

    candidate = bundles.candidate_of(ws, db, name, bundle)
    return start_and_wait(ws, name, {**options, "gens": 0}, on_event, candidate.digest)


def rollback(scenario: str, *, workspace: Folder = None) -> History:
    """Serve what was served before the last promotion, and return the history. Each call goes back one."""
    ws = Workspace(workspace)
    db = database(ws)
    return bundles.rollback(ws, db, name_of(db, scenario))
