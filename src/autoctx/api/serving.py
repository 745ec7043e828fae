"""What a scenario serves, and changing that by hand."""

from pathlib import Path

from autoctx.core.bundle import Bundle
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace
from autoctx.knowledge import adoption
from autoctx.knowledge.growth import Policy
from autoctx.reports.history import History, history_of
from autoctx.reports.knowledge_files import playbook_path, write_knowledge
from autoctx.store import bundles, scenarios
from autoctx.store.database import Database


def scenario_name(db: Database, given: str) -> str:
    """A data file stands for the scenario of its name."""
    stem = Path(given).stem
    return stem if not scenarios.find(db, given) and scenarios.find(db, stem) else given


def bundle_of(workspace: Workspace, db: Database, name: str, which: str) -> Bundle:
    """`which` is served, draft, none (the baseline) or a digest."""
    saved = scenarios.find(db, name)
    if saved is None:
        from autoctx.scenarios import registry

        if name in registry.plugin_names() and which in ("served", "draft", "none"):
            return registry.load_plugin(name).baseline()
        saved = scenarios.get(db, name)
    if which == "draft":
        adoption.adopt(db, name, playbook_path(workspace, name))
        return adoption.current_draft(db, saved, Policy.of(workspace.settings))
    if len(which) < 4:
        raise InputError(f"--bundle must be served, draft, none or a digest, not {which!r}.")
    return bundles.load(db, {"served": scenarios.served(db, name), "none": saved.baseline}.get(which, which))


def history(db: Database, name: str) -> History:
    scenarios.get(db, name)
    return history_of(db, name)


def force(workspace: Workspace, db: Database, name: str, which: str) -> History:
    """Serves a bundle without proof, and records that."""
    candidate = candidate_of(workspace, db, name, which)
    with db.transaction():
        scenarios.serve(db, name, "force", candidate.digest)
        scenarios.restart_drafts(db, name, candidate.digest)
    write_knowledge(workspace, db, name)
    return history_of(db, name)


def candidate_of(workspace: Workspace, db: Database, name: str, which: str) -> Bundle:
    saved = scenarios.get(db, name)
    candidate = bundle_of(workspace, db, name, which)
    if candidate.digest == scenarios.served(db, name):
        raise InputError(f"That bundle is already what {name} serves, so there is nothing to promote.")
    if bool(candidate.strategy) != bool(bundles.load(db, saved.baseline).strategy):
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
        stack: list[str] = []
        for serving in scenarios.servings(db, name):
            below = stack[:-1] if serving.action in ("rollback", "baseline") else stack
            stack = below if serving.action == "rollback" else [*below, serving.bundle]
        if len(stack) < 2:
            raise InputError(f"{name} serves its baseline, so there is nothing to roll back.")
        scenarios.serve(db, name, "rollback", stack[-2])
        scenarios.restart_drafts(db, name, stack[-2])
    write_knowledge(workspace, db, name)
    return history_of(db, name)
