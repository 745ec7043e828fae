"""Finds a scenario's bundle by its name or by a date. Only a draft needs anything that is slow to import."""

from contextlib import nullcontext

from autoctx.core.text import moment
from autoctx.core.workspace import Workspace
from autoctx.store import scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import InputError


def bundle_of(workspace: Workspace, db: Database, name: str, which: str, *, recorded: bool = True) -> Bundle:
    """Find a bundle.

    `which` is served, draft, none (the baseline) or a digest. See `current_draft` for `recorded`.
    """
    saved, baseline = scenarios.find(db, name), None
    if saved is None:
        from autoctx.scenarios import registry

        specs = {*registry.BUILT_IN_SPECS, *registry.in_workspace(workspace.root)}
        if name in registry.plugin_names():
            baseline = registry.load_plugin(name).baseline()
        elif name not in {*specs, *scenarios.remembered(db)}:
            scenarios.get(db, name)
    if which == "draft":
        from autoctx.reports.knowledge_files import playbook_path
        from autoctx.search import playbook
        from autoctx.search.proposers import Policy
        from autoctx.store import memory

        with db.incidental("bundles", "edits", "notes", "offers") if db.read_only else nullcontext():
            memory.pull_shared_notes(workspace, db)
            if saved:
                playbook.adopt(db, name, playbook_path(workspace, name))
            policy = Policy.of(workspace.settings)
            return playbook.current_draft(db, name, policy, recorded=recorded, baseline=baseline)
    if len(which) < 4:
        raise InputError(f"--bundle must be served, draft, none or a digest, not {which!r}.")
    if saved is None:
        return (baseline or Bundle()) if which in ("served", "none") else scenarios.load_bundle(db, which)
    return scenarios.load_bundle(
        db, {"served": scenarios.served(db, name), "none": saved.baseline}.get(which, which)
    )


def served_at(db: Database, name: str, when: str) -> Bundle:
    """Return the bundle that was served then. A date stands for the end of that day."""
    try:
        time = moment(when, end_of_day=True)
    except ValueError as error:
        raise InputError(f"--at cannot be {when!r}: {error}.") from error
    scenarios.get(db, name)
    servings = scenarios.servings(db, name)
    if time < servings[0].created_at:
        raise InputError(f"{name} served nothing before {servings[0].created_at[:19]}Z.")
    return scenarios.load_bundle(
        db, [serving.bundle for serving in servings if serving.created_at <= time][-1]
    )
