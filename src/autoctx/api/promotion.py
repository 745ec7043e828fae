"""Changes what a scenario serves, by a trial, by force or by a rollback, and tells its history."""

from collections.abc import Sequence
from typing import Literal, Unpack, overload

from autoctx.api.bundles import bundle_of
from autoctx.api.status import name_of
from autoctx.core.options import EvalOptions, checked
from autoctx.core.workspace import Folder, Workspace
from autoctx.reports.files import Listener
from autoctx.reports.history import History, history_of, rollback_target
from autoctx.reports.knowledge_files import stored_already, write_after_change, write_knowledge
from autoctx.reports.result import RunResult
from autoctx.search import curation, playbook
from autoctx.store import memory, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.errors import InputError


def write_affected(workspace: Workspace, db: Database, name: str, entries: Sequence[Component]) -> None:
    wide = any(entry.scope != "task" for entry in entries)
    for affected in {name, *(scenarios.remembered(db) if wide else ())}:
        write_knowledge(workspace, db, affected)


def history(db: Database, name: str) -> History:
    scenarios.get(db, name)
    return history_of(db, name)


def serve_by_force(workspace: Workspace, db: Database, name: str, which: str) -> History:
    """Serves a bundle without proof, and records that."""
    candidate = candidate_of(workspace, db, name, which, recorded=True)
    with db.transaction():
        affected = _winners(db, name)
        scenarios.serve(db, name, "force", candidate.digest)
        playbook.settle(db, name, candidate)
        scenarios.restart_drafts(db, name, candidate.digest)
        curation.amend_served(db, name)
    return _published(workspace, db, name, affected)


def candidate_of(
    workspace: Workspace, db: Database, name: str, which: str, *, recorded: bool = False
) -> Bundle:
    """Return the bundle to put on trial.

    A lesson from records has to win its own round first, or a false one could ride in with true ones.
    """
    saved = scenarios.get(db, name)
    candidate = bundle_of(workspace, db, name, which, recorded=recorded)
    if candidate.digest == scenarios.served(db, name):
        waiting = which == "draft" and memory.waiting_notes(db, name, "reflection")
        advice = f" Lessons from records have to win a round first: `autoctx run {name}`." if waiting else ""
        raise InputError(
            f"That bundle is already what {name} serves, so there is nothing to promote.{advice}"
        )
    playing = [
        [(c.kind, c.topic) for c in b.of("strategy", "source")]
        for b in (candidate, scenarios.load_bundle(db, saved.baseline))
    ]
    if playing[0] != playing[1]:
        raise InputError(f"That bundle belongs to another kind of scenario than {name}.")
    if candidate.strategy:
        from autoctx.scenarios import registry

        space = registry.load_plugin(saved.definition.plugin).space
        try:
            _ = space and space.complete(candidate.strategy)
        except ValueError as error:
            raise InputError(f"That bundle's strategy is not allowed: {error}.") from error
    return candidate


def serve_previous(
    workspace: Workspace, db: Database, name: str, seen: str | None = None, target: str | None = None
) -> History:
    """Goes back one promotion each time. The draft drops that change too, or a run would bring it back.

    It is refused unless it goes from `seen` to `target`, where those are given.
    """
    from autoctx.runtime import promote

    with db.transaction():
        scenarios.get(db, name)
        now, earlier = scenarios.served(db, name), rollback_target(scenarios.servings(db, name))
        if seen not in (None, now) or target not in (None, earlier):
            raise InputError(
                f"{name} has changed, and serves {now[:12]}, so nothing was rolled back. Look at it again."
            )
        if earlier is None:
            raise InputError(f"{name} serves its baseline, so there is nothing to roll back.")
        served, affected = scenarios.load_bundle(db, now), _winners(db, name)
        scenarios.serve(db, name, "rollback", earlier)
        promote.move_draft(db, name, served, scenarios.load_bundle(db, earlier), "rollback")
        curation.amend_served(db, name)
    return _published(workspace, db, name, affected)


def _winners(db: Database, name: str) -> set[int]:
    """Return the trials whose winner is served or held."""
    served = scenarios.origin_of(scenarios.servings(db, name)).trial
    return {trial.id for trial in trials.of_scenario(db, name) if trial.held or trial.id == served}


def _published(workspace: Workspace, db: Database, name: str, affected: set[int]) -> History:
    """Write the served files and the reports of the `affected` trials, and return the history.

    A failure must not read as if nothing had happened, or a second rollback would go back twice.
    """
    from autoctx.reports.run_files import write_reports

    stale = f"The change is stored, but the files of {name} may still serve the earlier bundle."
    write_after_change(workspace, db, name, stale)
    with stored_already("The change is stored and served, but the reports of its runs may not say so."):
        write_reports(workspace, db, name, affected | _winners(db, name))
    return history_of(db, name)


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
    db = Database.of(ws)
    name = name_of(db, scenario)
    if force:
        return serve_by_force(ws, db, name, bundle)
    from autoctx.api.runs import start_and_wait  # slow to import, and a rollback should not wait for it

    candidate = candidate_of(ws, db, name, bundle)
    return start_and_wait(ws, name, {**options, "gens": 0}, on_event, candidate.digest)


def rollback(scenario: str, *, workspace: Folder = None) -> History:
    """Serve what was served before the last promotion, and return the history. Each call goes back one."""
    ws = Workspace(workspace)
    db = Database.of(ws)
    return serve_previous(ws, db, name_of(db, scenario))
