"""What callers of the MCP server have said of outputs."""

from dataclasses import asdict, dataclass, fields

from autoctx.store.database import Database


@dataclass(frozen=True)
class Feedback:
    id: str
    scenario: str
    agent_output: str
    human_score: float | None
    human_notes: str
    generation_id: str | None
    created_at: str


def add(db: Database, given: Feedback) -> None:
    db.insert("feedback", [asdict(given)])


def latest(db: Database, scenario: str, limit: int) -> list[Feedback]:
    columns = ", ".join(field.name for field in fields(Feedback))
    sql = f"SELECT {columns} FROM feedback WHERE scenario = ? ORDER BY rowid DESC LIMIT ?"
    return [Feedback(*row) for row in db.query(sql, scenario, limit)]
