"""Trials, their pairs, and what each winner has to pass before it is served.

A trial's row is its reservation of the false-promotion budget.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from autoctx.core.run import AuditMode, now
from autoctx.core.verdict import Aim, Audit, Dropped, Hold, Pair, Rule, Verdict
from autoctx.store import runs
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
    aim: Aim | None = None
    models: Sequence[str] = ()
    """Those that answered for the candidate."""
    live: bool = False
    """It is on real traffic, and has no cases or pairs: see `store/live.py`."""

    @property
    def rule(self) -> Rule:
        return Rule(self.planned, self.level, self.aim, self.clip, self.margin, self.floor, self.span)

    @property
    def served(self) -> str:
        """What was served when the trial opened. With a margin, the incumbent may be an earlier bundle."""
        return self.replaces or self.incumbent

    @property
    def standard(self) -> str:
        """The bundle whose answers the winner may not ruin. An incumbent may be only the user's edit."""
        return self.incumbent if self.margin > 0 else self.served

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
        "level, state, created_at, updated_at), "
        "(decision, effect, low, high, pairs, level, reason, span, live), "
        f"margin, replaces, saving, floor, span, aim, models, live FROM trials WHERE {where} ORDER BY id",
        *parameters,
    )
    values: list[list[Any]] = [
        [*row, Verdict(*v) if v[0] else None, *terms, aim and Aim(**json.loads(aim)), models, live]
        for row, v, *terms, aim, models, live in rows
    ]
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
    """Return for each input the trials that it was set aside for, under any scenario's name."""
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
    row |= {"aim": row["aim"] and json.dumps(row["aim"]), "models": list(trial.models)}
    db.insert("trials", [verdict | row])


def set_state(db: Database, trial_id: int, state: State, verdict: Verdict | None = None) -> None:
    db.update(
        "trials", "id", trial_id, {"state": state, "updated_at": now()} | (asdict(verdict) if verdict else {})
    )


def pairs(db: Database, trial_id: int) -> list[Pair]:
    sql = "SELECT unit, incumbent, candidate, unscored FROM pairs WHERE trial = ? ORDER BY position"
    return [Pair(*row) for row in db.query(sql, trial_id)]


def add_pairs(db: Database, trial_id: int, start: int, new: Sequence[Pair]) -> None:
    db.insert(
        "pairs", [{"trial": trial_id, "position": start + i} | asdict(pair) for i, pair in enumerate(new)]
    )


def add_models(db: Database, trial_id: int, models: Iterable[str]) -> None:
    sql = "UPDATE trials SET models = list_sort(list_distinct(models || ?::VARCHAR[])) WHERE id = ?"
    db.query(sql, list(models), trial_id)


def add_hold(db: Database, trial: int, mode: AuditMode, approval: bool, ruins: str = "") -> None:
    db.insert("holds", [{"trial": trial, "audit": mode, "approval": approval, "ruins": ruins}])


def find_hold(db: Database, trial: int) -> Hold | None:
    with db.transaction():
        rows = db.query(
            "SELECT audit, approval, approved_at, ruins, run_id, decision, updated_at "
            "FROM holds JOIN trials ON id = trial WHERE trial = ?",
            trial,
        )
        if not rows:
            return None
        mode, approval, approved_at, ruins, run_id, decision, at = rows[0]
        audit, who = next(reversed(audits(db, trial)), None), runs.step(db, run_id, _decider(trial))
    dropped = Dropped(decision, at) if decision in ("rejected", "superseded") else None
    return Hold(trial, mode, approval, approved_at, audit, ruins, dropped, json.loads(who or '""'))


def _decider(trial: int) -> str:
    return f"trial {trial}: decided by"


def set_decider(db: Database, trial: Trial, who: str) -> None:
    runs.set_step(db, trial.run_id, _decider(trial.id), json.dumps(who))


def supersede_held(db: Database, scenario: str, reason: str, but: int | None) -> None:
    db.query(
        "UPDATE trials SET decision = 'superseded', reason = ?, updated_at = ? "
        "WHERE scenario = ? AND decision = 'held' AND id IS DISTINCT FROM ?",
        reason,
        now(),
        scenario,
        but,
    )


def audits(db: Database, trial: int) -> list[Audit]:
    from autoctx.core.codec import decode  # pydantic is slow to import

    rows = db.query("SELECT audit FROM audits WHERE trial = ? ORDER BY rowid", trial)
    return [decode(Audit, audit) for (audit,) in rows]


def add_audit(db: Database, trial: int, audit: Audit) -> None:
    from autoctx.core.codec import encode

    db.insert("audits", [{"trial": trial, "audit": encode(audit)}])


def approve(db: Database, trial: int) -> None:
    db.query("UPDATE holds SET approved_at = ? WHERE trial = ? AND approved_at IS NULL", now(), trial)


def set_audit_cancelled(db: Database, trial: int, cancelled: bool) -> None:
    db.update("holds", "trial", trial, {"cancel_requested": cancelled})


def audit_cancelled(db: Database, trial: int) -> bool:
    return bool(db.value("SELECT cancel_requested FROM holds WHERE trial = ?", trial))
