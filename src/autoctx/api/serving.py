"""What a scenario serves, and changing that by hand."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from autoctx.core.bundle import Bundle, Component
from autoctx.core.errors import AutoctxError, InputError, explained
from autoctx.core.times import moment
from autoctx.core.workspace import Workspace
from autoctx.knowledge import adoption
from autoctx.knowledge.growth import Policy
from autoctx.memory import sharing
from autoctx.reports.history import History, history_of, rollback_target
from autoctx.reports.knowledge_files import playbook_path, write_knowledge
from autoctx.store import bundles, notes, scenarios
from autoctx.store.database import Database


def scenario_name(db: Database, given: str) -> str:
    """A data file stands for the scenario of its name."""
    stem, known = Path(given).stem, scenarios.remembered(db)
    return stem if given not in known and stem in known else given


def remembered_name(db: Database, given: str) -> str:
    """Of a scenario that has been run, or has records or notes."""
    name = scenario_name(db, given)
    if name not in scenarios.remembered(db):
        known = ", ".join(scenarios.remembered(db)) or "none"
        raise InputError(
            f"Nothing has been run or recorded as {given!r} here. The scenarios with a memory: {known}."
        )
    return name


def write_affected(workspace: Workspace, db: Database, name: str, entries: Sequence[Component]) -> None:
    wide = any(entry.scope != "task" for entry in entries)
    for affected in {name, *(scenarios.remembered(db) if wide else ())}:
        write_knowledge(workspace, db, affected)


def bundle_of(workspace: Workspace, db: Database, name: str, which: str, *, recorded: bool = True) -> Bundle:
    """`which` is served, draft, none (the baseline) or a digest. See `current_draft` for `recorded`."""
    saved, baseline = scenarios.find(db, name), None
    if saved is None:
        from autoctx.scenarios import registry, spec_files

        specs = {*spec_files.BUILT_IN, *spec_files.in_workspace(workspace.root)}
        if name in registry.plugin_names():
            baseline = registry.load_plugin(name).baseline()
        elif name not in {*specs, *scenarios.remembered(db)}:
            scenarios.get(db, name)
    if which == "draft":
        with db.incidental("bundles", "edits", "notes", "offers") if db.read_only else nullcontext():
            sharing.pull(workspace, db)
            if saved:
                adoption.adopt(db, name, playbook_path(workspace, name))
            policy = Policy.of(workspace.settings)
            return adoption.current_draft(db, name, policy, recorded=recorded, baseline=baseline)
    if len(which) < 4:
        raise InputError(f"--bundle must be served, draft, none or a digest, not {which!r}.")
    if saved is None:
        return (baseline or Bundle()) if which in ("served", "none") else bundles.load(db, which)
    return bundles.load(db, {"served": scenarios.served(db, name), "none": saved.baseline}.get(which, which))


def served_at(db: Database, name: str, when: str) -> Bundle:
    """A date stands for the end of that day."""
    try:
        time = moment(when, end_of_day=True)
    except ValueError as error:
        raise InputError(f"--at cannot be {when!r}: {error}.") from error
    servings = history(db, name).servings
    if time < servings[0].created_at:
        raise InputError(f"{name} served nothing before {servings[0].created_at[:19]}Z.")
    return bundles.load(db, [serving.bundle for serving in servings if serving.created_at <= time][-1])


def history(db: Database, name: str) -> History:
    scenarios.get(db, name)
    return history_of(db, name)


def force(workspace: Workspace, db: Database, name: str, which: str) -> History:
    """Serves a bundle without proof, and records that."""
    candidate = candidate_of(workspace, db, name, which, recorded=True)
    with db.transaction():
        scenarios.serve(db, name, "force", candidate.digest)
        adoption.settle(db, name, candidate)
        scenarios.restart_drafts(db, name, candidate.digest)
    return _published(workspace, db, name)


def candidate_of(
    workspace: Workspace, db: Database, name: str, which: str, *, recorded: bool = False
) -> Bundle:
    """A lesson from records has to win its own round first, or a false one could ride in with true ones."""
    saved = scenarios.get(db, name)
    candidate = bundle_of(workspace, db, name, which, recorded=recorded)
    if candidate.digest == scenarios.served(db, name):
        waiting = which == "draft" and notes.waiting(db, name, "reflection")
        advice = f" Lessons from records have to win a round first: `autoctx run {name}`." if waiting else ""
        raise InputError(
            f"That bundle is already what {name} serves, so there is nothing to promote.{advice}"
        )
    playing = [
        [(c.kind, c.topic) for c in b.of("strategy", "source")]
        for b in (candidate, bundles.load(db, saved.baseline))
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


def rollback(workspace: Workspace, db: Database, name: str) -> History:
    """Goes back one promotion each time. The drafts start again from there, or a run would bring it back."""
    with db.transaction():
        scenarios.get(db, name)
        if (earlier := rollback_target(scenarios.servings(db, name))) is None:
            raise InputError(f"{name} serves its baseline, so there is nothing to roll back.")
        scenarios.serve(db, name, "rollback", earlier)
        scenarios.restart_drafts(db, name, earlier)
    return _published(workspace, db, name)


def _published(workspace: Workspace, db: Database, name: str) -> History:
    """A failure must not read as if nothing had happened, or a second rollback would go back twice."""
    try:
        write_knowledge(workspace, db, name)
    except (AutoctxError, OSError) as error:
        raise AutoctxError(
            f"The change is stored, but the files of {name} may still serve the earlier bundle. "
            f"{explained(error)} Then run `autoctx rebuild`."
        ) from error
    return history_of(db, name)
