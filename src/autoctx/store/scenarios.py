"""Saved scenarios: their definition, what they serve, their drafts, and people's edits."""

from dataclasses import asdict, dataclass
from typing import Literal

from autoctx.core.errors import InputError
from autoctx.core.run import Definition, now
from autoctx.store.database import Database

Action = Literal["baseline", "promote", "force", "rollback"]


@dataclass(frozen=True)
class Saved:
    definition: Definition
    baseline: str
    draft: str
    search: str | None


@dataclass(frozen=True)
class Serving:
    number: int
    action: Action
    bundle: str
    trial: int | None
    created_at: str


@dataclass(frozen=True)
class Edit:
    """A playbook.md that a person changed, or an import: its bytes, and the bundle before and after."""

    digest: str
    content: bytes
    version: str
    base: str
    edited: str
    tried: bool = False


def find(db: Database, name: str) -> Saved | None:
    sql = "SELECT name, plugin, options, learn, sealed, baseline, draft, search FROM scenarios WHERE name = ?"
    rows = db.query(sql, name)
    return Saved(Definition(*rows[0][:5]), *rows[0][5:]) if rows else None


def get(db: Database, name: str) -> Saved:
    if saved := find(db, name):
        return saved
    if name in remembered(db):
        raise InputError(
            f"{name!r} has records, notes or an import, but has never been run. If it has no cases to try "
            f"them on, give it some with `autoctx run DATA.csv --name {name}`."
        )
    raise InputError(
        f"There is no saved scenario {name!r} in this workspace. `autoctx scenario list` shows them."
    )


def names(db: Database) -> list[str]:
    return [name for (name,) in db.query("SELECT name FROM scenarios ORDER BY name")]


def remembered(db: Database) -> list[str]:
    """The saved ones, and those that have only records, notes or an import."""
    others = (f"SELECT scenario FROM {table}" for table in ("records", "notes", "edits"))
    sql = " UNION ".join(["SELECT name FROM scenarios", *others])
    return sorted(name for (name,) in db.query(sql) if name)


def save(db: Database, definition: Definition, baseline: str) -> None:
    """Until something else is served, the user's own baseline is."""
    with db.transaction():
        row = asdict(definition) | {"baseline": baseline}
        saved = find(db, definition.name)
        if saved is None:
            db.insert("scenarios", [row | {"draft": baseline}])
        else:
            db.update("scenarios", "name", definition.name, row)
        if saved is None or served(db, definition.name) == saved.baseline != baseline:
            serve(db, definition.name, "baseline", baseline)


def set_drafts(db: Database, name: str, draft: str, search: str) -> None:
    db.update("scenarios", "name", name, {"draft": draft, "search": search})


def restart_drafts(db: Database, name: str, bundle: str) -> None:
    """After a person chose what is served, the next run starts from that."""
    db.query("UPDATE scenarios SET draft = $2, search = NULL WHERE name = $1 AND draft <> $2", name, bundle)


def add_playbook(db: Database, name: str, text: str, bundle: str) -> None:
    with db.transaction():
        if playbooks(db, name)[:1] != [(text, bundle)]:
            db.insert("playbooks", [{"scenario": name, "text": text, "bundle": bundle}])


def playbooks(db: Database, name: str) -> list[tuple[str, str]]:
    """The text and bundle of the versions written lately, newest first."""
    return db.query(
        "SELECT text, bundle FROM playbooks WHERE scenario = ? ORDER BY rowid DESC LIMIT 20", name
    )


def servings(db: Database, name: str) -> list[Serving]:
    sql = "SELECT number, action, bundle, trial, created_at FROM servings WHERE scenario = ? ORDER BY number"
    return [Serving(*row) for row in db.query(sql, name)]


def served(db: Database, name: str) -> str:
    return servings(db, name)[-1].bundle


def serve(db: Database, name: str, action: Action, bundle: str, trial: int | None = None) -> None:
    with db.transaction():
        serving = Serving(len(servings(db, name)) + 1, action, bundle, trial, now())
        db.insert("servings", [{"scenario": name} | asdict(serving)])


def add_edit(db: Database, name: str, edit: Edit) -> None:
    with db.transaction():
        db.query("DELETE FROM edits WHERE scenario = ? AND digest = ?", name, edit.digest)
        db.insert("edits", [{"scenario": name} | asdict(edit) | {"created_at": now()}])


def edits(db: Database, name: str) -> list[Edit]:
    sql = "SELECT digest, content, version, base, edited, tried FROM edits WHERE scenario = ? ORDER BY rowid"
    return [Edit(*row) for row in db.query(sql, name)]


def withdraw_edits(db: Database, name: str, version: str) -> None:
    db.query("UPDATE edits SET tried = true WHERE scenario = ? AND version = ?", name, version)


def mark_tried(db: Database, name: str, digests: list[str]) -> None:
    db.query("UPDATE edits SET tried = true WHERE scenario = ? AND list_contains(?, digest)", name, digests)
