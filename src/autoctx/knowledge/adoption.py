"""A person's edit to playbook.md is stored before anything overwrites it, and joins the draft."""

import hashlib
from pathlib import Path

from autoctx.core import limits
from autoctx.core.bundle import SINGLE, Bundle, Delta
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.reading import decoded, read_bytes
from autoctx.knowledge import playbook
from autoctx.knowledge.growth import Policy, indexing
from autoctx.store import bundles, notes, scenarios
from autoctx.store.database import Database


def adopt(db: Database, name: str, path: Path) -> bytes | None:
    """Returns the bytes that were found, which are now safe to replace."""
    if not path.is_file():
        return None
    content = read_bytes(path, limits.DATA_FILE)
    with db.transaction():
        versions = scenarios.playbooks(db, name) or [("", Bundle().digest)]
        try:
            text: str | None = decoded(content, path.name)
        except InputError:
            text = None  # kept whole, and listed in the playbook as unreadable
        # An editor may save a version that has since been replaced, so the nearest one is its base.
        written, shown = min(versions, key=lambda version: playbook.distance(version[0], text or ""))
        if text is not None and not text.strip():
            return content
        scenarios.withdraw_edits(db, name, digest(written))  # this save replaces earlier saves of that text
        if text == written:
            return content
        base = bundles.load_all(db, [shown]).get(shown, Bundle())
        edited = base if text is None else base.apply(playbook.read_edit(base, written, text))
        bundles.save(db, base, None, "baseline")
        bundles.save(db, edited, base.digest, "person")
        key = hashlib.sha256(content).hexdigest()[:12]
        scenarios.add_edit(
            db,
            name,
            scenarios.Edit(key, content, digest(written), base.digest, edited.digest, edited == base),
        )
    return content


def untried(db: Database, name: str) -> tuple[list[str], list[Delta]]:
    """The edits that have had no round yet, and their changes, with the entries from `memory add`."""
    edits = [edit for edit in scenarios.edits(db, name) if not edit.tried]
    deltas: list[Delta] = []
    for edit in edits:
        added, retired = bundles.load(db, edit.edited).changes_from(bundles.load(db, edit.base))
        deltas += [Delta(retire=c.id) for c in retired if c.kind not in SINGLE]
        deltas += [Delta(add=component) for component in added]
    deltas += [Delta(add=note.entry) for note in notes.waiting(db, name, "person")]
    return [edit.digest for edit in edits], deltas


def current_draft(
    db: Database, name: str, policy: Policy, *, recorded: bool = True, baseline: Bundle | None = None
) -> Bundle:
    """With `recorded`, it has the lessons from records too, although they have yet to win their rounds.

    A scenario that has never been run starts from its `baseline`, or else from that of what was imported.
    """
    with db.transaction():
        saved, deltas = scenarios.find(db, name), untried(db, name)[1]
        best = bundles.load(db, saved.draft) if saved else baseline or _imported_baseline(db, name)
        deltas += [Delta(add=note.entry) for note in notes.waiting(db, name, "reflection") if recorded]
        left = best.without(*notes.withdrawn(db, name))
        draft = left.apply([*indexing(left, deltas, policy), *deltas])
        if saved:
            bundles.save(db, draft, best.digest, "person")
    return draft


def _imported_baseline(db: Database, name: str) -> Bundle:
    return next((bundles.load(db, e.base) for e in scenarios.edits(db, name) if not e.tried), Bundle())


def settle(db: Database, name: str, served: Bundle) -> None:
    """What is served needs no round, and must not rejoin the draft once it has been retired."""
    held = set(served.components)

    def taken(edit: scenarios.Edit) -> bool:
        added, retired = bundles.load(db, edit.edited).changes_from(bundles.load(db, edit.base))
        return held.issuperset(added) and held.isdisjoint(retired)

    with db.transaction():
        waiting = notes.waiting(db, name, "person") + notes.waiting(db, name, "reflection")
        outcome = f"served with the bundle {served.digest[:12]}"
        notes.mark_offered(db, name, {note.entry.id: outcome for note in waiting if note.entry in held})
        scenarios.mark_tried(
            db, name, [e.digest for e in scenarios.edits(db, name) if not e.tried and taken(e)]
        )
