"""The end of a run's events, for a reader who comes back often."""

from autoctx.store.database import Database


def messages(db: Database, run_id: str, kind: str | None = None, most: int = 1) -> list[str]:
    """The latest that differ, oldest first."""
    rows = db.query(
        "SELECT message FROM events WHERE run_id = $1 AND ($2 IS NULL OR event = $2) "
        "GROUP BY message ORDER BY max(rowid) DESC LIMIT $3",
        run_id,
        kind,
        most,
    )
    return [message for (message,) in reversed(rows)]
