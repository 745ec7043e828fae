"""From a goal to a run: the scenario is written first, unless this goal has one already."""

import time
from dataclasses import replace
from itertools import takewhile
from typing import Any

from autoctx.api import creating, running
from autoctx.api.reading import database
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.launch import spec_source
from autoctx.launch.configuration import check_routes, routes_for
from autoctx.launch.options import Options, caps_left, checked
from autoctx.launch.preparation import with_functions
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult
from autoctx.scenarios import spec_files
from autoctx.store import runs
from autoctx.store.database import Database


def solve(
    goal: str,
    *,
    family: str | None = None,
    name: str | None = None,
    cases: int | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Any,
) -> RunResult:
    """The options are those of `improve`. The caps, and the result's spend, cover the writing too."""
    started, place, family = time.monotonic(), Workspace(workspace), creating.family_of(family)
    given, db = checked(Options, with_functions(options)[0]), database(place)
    if given.run_id is not None and runs.exists(db, folder_name(given.run_id, "run id")):
        raise InputError(
            f"The run {given.run_id!r} already exists. Go on with `autoctx resume`, or choose another."
        )
    if known := _known(place, db, goal, family, name):
        return running.start(place, known, options, on_event)
    check_routes(place.settings, routes_for(place.settings, given.price).values(), given.caps())
    created = creating.design(place, goal, family, name, cases, given, on_event)
    left = caps_left(options, created.spend, (time.monotonic() - started) / 60, "the run")
    result = running.start(place, created.name, left, on_event)
    return replace(result, spend=result.spend.plus(created.spend))


def _known(place: Workspace, db: Database, goal: str, family: str | None, name: str | None) -> str | None:
    """The spec that was written for this goal, as the user may have edited it since."""
    own = spec_files.in_workspace(place.root)
    for candidate in [name] if name else takewhile(own.__contains__, creating.names_for(goal)):
        found = spec_source.find(place, db, candidate) if candidate in own else None
        if (
            found
            and normalise(found.spec.description) == normalise(goal)
            and family in (None, found.spec.family)
        ):
            return candidate
    return None
