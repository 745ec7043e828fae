"""Stored results of ablation and pruning."""

from collections.abc import Sequence
from dataclasses import asdict, fields

from autoctx.core.memory import Ablation, Retirement
from autoctx.store.database import Database


def add_ablations(
    db: Database, scenario: str, run_id: str, epoch: str, bundle: str, found: Sequence[Ablation]
) -> None:
    place = {"scenario": scenario, "run_id": run_id, "epoch": epoch, "bundle": bundle}
    db.insert("ablations", [place | asdict(ablation) for ablation in found])


def ablations(db: Database, scenario: str, epoch: str | None = None) -> dict[str, Ablation]:
    """The latest for each component."""
    columns = ", ".join(field.name for field in fields(Ablation))
    sql = f"SELECT {columns} FROM ablations WHERE scenario = $1 AND ($2 IS NULL OR epoch = $2) ORDER BY rowid"
    return {row[0]: Ablation(*row) for row in db.query(sql, scenario, epoch)}


def add_retirements(db: Database, scenario: str, proposed: Sequence[Retirement]) -> None:
    db.insert("retirements", [{"scenario": scenario} | asdict(retirement) for retirement in proposed])


def retirements(db: Database, scenario: str) -> dict[str, Retirement]:
    sql = "SELECT id, text, reason, successor FROM retirements WHERE scenario = ? ORDER BY rowid"
    return {row[0]: Retirement(*row) for row in db.query(sql, scenario)}
