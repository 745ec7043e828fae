"""Looks up the history that a trial's design depends on."""

from collections.abc import Sequence

from autoctx.core.case import Case
from autoctx.core.run import RunConfig
from autoctx.gates.design import Design, design
from autoctx.store import cases, trials
from autoctx.store.database import Database


def next_trial(db: Database, sealed: Sequence[Case], config: RunConfig, run_id: str | None) -> Design:
    with db.transaction():
        seen = cases.seen(db)  # another run may have learned from these rows under another --group
        spoiled = {case.unit for case in sealed if case.mark in seen}
        usable = [case for case in sealed if case.unit not in spoiled]
        earlier = [trial for trial in trials.every(db) if trial.level > 0]
        looks = trials.looks(db, (case.mark for case in usable))
    campaign = [trial.id for trial in earlier if trial.run_id == run_id]
    promoted = {trial.id: trial.promoted for trial in earlier}
    return design(usable, config.seed, looks, promoted, campaign, config.false_promotions)
