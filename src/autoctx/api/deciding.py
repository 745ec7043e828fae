"""Decisions that name what a person was looking at, so that a stale page or a second click does nothing."""

import threading
from typing import Literal

from autoctx.api import serving
from autoctx.api.trial_view import TrialView, trial_view
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace
from autoctx.reports.history import History
from autoctx.store import trials
from autoctx.store.database import Database

_one_at_a_time = threading.Lock()


def roll_back(place: Workspace, db: Database, scenario: str, served: str) -> History:
    """`served` is the digest of the bundle that is to go."""
    with _one_at_a_time:
        now = serving.history(db, serving.scenario_name(db, scenario))
        if now.served != served:
            raise InputError(
                f"{now.scenario} now serves {now.served}, so nothing was rolled back. Look at it again."
            )
        return serving.rollback(place, db, now.scenario)


def settle(place: Workspace, db: Database, trial_id: int, how: Literal["approve", "reject"]) -> TrialView:
    from autoctx.api import holding  # it brings the providers' SDKs

    with _one_at_a_time:
        trial = trials.find(db, trial_id)
        if trial is None or not trial.held:
            raise InputError(f"No winner of a trial {trial_id} is held. It may have been settled meanwhile.")
        (holding.approve if how == "approve" else holding.reject)(place, db, trial.run_id)
    return trial_view(db, trials.get(db, trial_id))
