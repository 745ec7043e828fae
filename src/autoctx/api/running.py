"""Starting a run, and going on with one."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from autoctx.core.workspace import Folder, Workspace
from autoctx.flows import server
from autoctx.launch import opening
from autoctx.launch.opening import Host
from autoctx.launch.plan import Plan, make_plan
from autoctx.launch.preparation import Source
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult, result_of
from autoctx.tasks.session import Session


def improve(
    data: Source, *, workspace: Folder = None, on_event: Listener | None = None, **options: Any
) -> RunResult:
    """Improves a scenario, a data file or a list of rows.

    The options are the flags of `autoctx run`. `agent` and `scorer` may also be functions.
    """
    return start(Workspace(workspace), data, options, on_event)


def plan(data: Source, *, workspace: Folder = None, **options: Any) -> Plan:
    host = Host(Workspace(workspace))
    prepared, config, _ = opening.settled(host, data, options)
    with closing(prepared.scenario):
        return make_plan(host.reader(), prepared, config)


def start(
    place: Workspace,
    data: Source,
    options: Mapping[str, Any],
    listener: Listener | None,
    candidate: str | None = None,
) -> RunResult:
    with opening.begun(Host(place, listener), data, options, candidate) as session:
        _drive(session)
    return result_of(session.db, session.run_id)


def resume(
    run_id: str, *, workspace: Folder = None, on_event: Listener | None = None, **changes: Any
) -> RunResult:
    """Goes on with a run, taking every setting from the store. `changes` may raise its caps or `gens`.

    An agent or scorer that was given as a function has to be given again.
    """
    host = Host(Workspace(workspace), on_event)
    with opening.reopened(host, run_id, changes) as session:
        if session:
            _drive(session)
    return result_of(host.reader(), run_id)


def _drive(session: Session) -> None:
    with server.server_for(session.log.workspace) as prefect:
        from autoctx.flows.engine import run_here
        from autoctx.flows.improve import improve as flow

        title = f"{session.name}: {session.run_id}"
        run_here(flow, prefect, session, title, scenario=session.name, run_id=session.run_id)
