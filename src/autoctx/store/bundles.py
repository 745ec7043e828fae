"""Stored bundles and their lineage."""

import json
from collections.abc import Iterable

from autoctx.core.bundle import Bundle
from autoctx.core.errors import InputError
from autoctx.core.run import now
from autoctx.store.database import Database


def save(db: Database, bundle: Bundle, parent: str | None, origin: str) -> None:
    """Content that is reached twice keeps its first parent."""
    with db.transaction():
        if not db.value("SELECT count(*) FROM bundles WHERE digest = ?", bundle.digest):
            row = {"digest": bundle.digest, "parent": parent, "components": json.dumps(bundle.manifest())}
            db.insert("bundles", [row | {"origin": origin, "created_at": now()}])


def load(db: Database, digest: str) -> Bundle:
    """Takes a digest, or enough of its start to tell it from the others."""
    rows = db.query("SELECT components FROM bundles WHERE starts_with(digest, ?) LIMIT 2", digest)
    if len(rows) != 1:
        problem = "Several bundles start with" if rows else "There is no bundle"
        raise InputError(f"{problem} {digest!r}. `autoctx history SCENARIO` lists digests.")
    return Bundle.from_json(rows[0][0])


def load_all(db: Database, digests: list[str] | None = None) -> dict[str, Bundle]:
    rows = db.query(
        "SELECT digest, components FROM bundles WHERE $1 IS NULL OR digest IN (SELECT unnest($1::VARCHAR[]))",
        digests,
    )
    return {digest: Bundle.from_json(components) for digest, components in rows}


def outlines(db: Database, digests: Iterable[str]) -> dict[str, Bundle]:
    """Without their precedents, of which each bundle in a long history can hold a thousand."""
    rows = db.query(
        "SELECT digest, to_json([c FOR c IN components::JSON::JSON[] IF (c ->> 'kind') <> 'precedent']) "
        "FROM bundles WHERE digest IN (SELECT unnest(?::VARCHAR[]))",
        list(digests),
    )
    return {digest: Bundle.from_json(components) for digest, components in rows}


def parents(db: Database) -> dict[str, str | None]:
    return dict(db.query("SELECT digest, parent FROM bundles"))
