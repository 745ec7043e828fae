"""Trials and their pairs. A trial's row is its reservation of the false-promotion budget."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from autoctx.core.run import now
from autoctx.core.verdict import Pair, Verdict
from autoctx.store.database import Database

State = Literal["open", "paused", "closed"]


@dataclass(frozen=True)
class Trial:
    id: int
    run_id: str
    scenario: str
    epoch: str
    incumbent: str
    candidate: str
    case_set: str
    planned: int
    clip: float
    level: float
    """0 for a candidate that was vetoed before it saw a sealed case."""
    state: State
    """`open` is running or interrupted; `paused` met a cap, and goes on only if the cap is raised."""
    created_at: str
    updated_at: str
    verdict: Verdict | None = None
    margin: float = 0.0
    """Above 0, the candidate only has to be no worse than the incumbent by this much. Below, better."""
    replaces: str | None = None
    saving: str = ""
    floor: float = 0.0
    span: float = 0.0

    @property
    def terms(self) -> tuple[int, float, float, float, float]:
        """As the promotion test takes them."""
        return self.planned, self.level, self.clip, self.margin, self.floor

    @property
    def served(self) -> str:
        """What was served when the trial opened. With a margin, the incumbent may be an earlier bundle."""
        return self.replaces or self.incumbent

    @property
    def promoted(self) -> bool:
        return self.verdict is not None and self.verdict.decision == "promoted"

    @property
    def held(self) -> bool:
        return self.verdict is not None and self.verdict.decision == "held"

    def promoted_by(self, time: str) -> bool:
        return self.promoted and self.updated_at <= time


def _select(db: Database, where: str, *parameters: object) -> list[Trial]:
    rows = db.query(
        "SELECT (id, run_id, scenario, epoch, incumbent, candidate, case_set, planned, clip, "
        "level, state, created_at, updated_at), (decision, effect, low, high, pairs, level, reason, span), "
        f"margin, replaces, saving, floor, span FROM trials WHERE {where} ORDER BY id",
        *parameters,
    )
    values: list[list[Any]] = [[*row, Verdict(*v) if v[0] else None, *terms] for row, v, *terms in rows]
    return [Trial(*row) for row in values]


def every(db: Database) -> list[Trial]:
    return _select(db, "true")


def get(db: Database, trial_id: int) -> Trial:
    return _select(db, "id = ?", trial_id)[0]


def find(db: Database, trial_id: int) -> Trial | None:
    return next(iter(_select(db, "id = ?", trial_id)), None)


def of_scenario(db: Database, scenario: str) -> list[Trial]:
    return _select(db, "scenario = ?", scenario)


def looks(db: Database, marks: Iterable[str]) -> dict[str, list[int]]:
    """For each of these inputs, the trials that it was set aside for, under any scenario's name."""
    rows = db.query(
        "SELECT mark, list(DISTINCT id) FROM trials JOIN cases USING (case_set) WHERE level > 0 GROUP BY mark"
    )
    wanted = set(marks)
    return {mark: ids for mark, ids in rows if mark in wanted}


def next_id(db: Database) -> int:
    return int(db.value("SELECT count(*) + 1 FROM trials"))


def add(db: Database, trial: Trial) -> None:
    row = asdict(trial)
    verdict = row.pop("verdict") or {}
    db.insert("trials", [verdict | row])


def set_state(db: Database, trial_id: int, state: State, verdict: Verdict | None = None) -> None:
    db.update(
        "trials", "id", trial_id, {"state": state, "updated_at": now()} | (asdict(verdict) if verdict else {})
    )


def pairs(db: Database, trial_id: int) -> list[Pair]:
    sql = "SELECT unit, incumbent, candidate FROM pairs WHERE trial = ? ORDER BY position"
    return [Pair(*row) for row in db.query(sql, trial_id)]


def add_pairs(db: Database, trial_id: int, start: int, new: Sequence[Pair]) -> None:
    db.insert(
        "pairs", [{"trial": trial_id, "position": start + i} | asdict(pair) for i, pair in enumerate(new)]
    )
