"""People's scores of outputs, by the text of the rubric."""

from dataclasses import asdict

from autoctx.core.hashing import normalise
from autoctx.core.rubric import HumanScore, Rubric
from autoctx.core.run import now
from autoctx.store.database import Database

COMPARED = 20


def add(db: Database, rubric: Rubric, given: HumanScore) -> None:
    db.insert("human_scores", [{"rubric": normalise(rubric.text), "created_at": now()} | asdict(given)])


def latest(db: Database, rubric: Rubric, most: int | None = COMPARED) -> list[HumanScore]:
    """A later score of the same output replaces the earlier."""
    sql = (
        "SELECT task, input, output, arg_max(score, rowid) FROM human_scores WHERE rubric = ? "
        "GROUP BY task, input, output ORDER BY max(rowid) DESC LIMIT ?"
    )
    return [HumanScore(*row) for row in db.query(sql, normalise(rubric.text), most)]
