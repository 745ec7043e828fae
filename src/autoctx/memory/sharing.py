"""Global notes pass between a user's workspaces through a database of their own."""

from collections.abc import Sequence

from autoctx.core.memory import Note
from autoctx.core.workspace import Workspace
from autoctx.store import notes
from autoctx.store.database import Database


def keep(workspace: Workspace, db: Database, scenario: str, given: Sequence[Note]) -> None:
    if shared := [note for note in given if note.entry.scope == "global"]:
        notes.add(Database(workspace.global_database), "", shared)
    notes.add(db, scenario, given)


def pull(workspace: Workspace, db: Database) -> None:
    """Each is copied in, so that the workspace's own database stays whole. Call it outside a transaction."""
    if workspace.global_database.is_file():
        offered = notes.reaching(Database(workspace.global_database), "")
        with db.transaction():
            known = {note.entry.id: note.created_at for note in notes.reaching(db, "")}
            notes.add(db, "", [note for note in offered if note.created_at > known.get(note.entry.id, "")])
