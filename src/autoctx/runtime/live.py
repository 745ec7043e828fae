"""Runs a live trial: opens it, counts production's outcomes, and ends it as `gates/live.py` decides.

Outcomes and the decision that they bring are one transaction, so no process has to stay up for a trial. The
file that production reads is written after it, and whoever next looks mends a file that a kill left behind.
"""

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from autoctx.core.live import Report
from autoctx.core.run import Safeguards, now
from autoctx.core.verdict import Audit
from autoctx.core.workspace import Workspace
from autoctx.gates import budget
from autoctx.gates import live as gate
from autoctx.reports import live_file
from autoctx.reports.knowledge_files import write_after_change
from autoctx.reports.live import LACKING_HOURS, live_status
from autoctx.runtime import promote
from autoctx.store import live, locks, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.live import LiveTrial
from autoctx.store.trials import Trial


def level_of(db: Database, trial: Trial) -> float:
    """Return a live trial's level. A scenario's live trials share one account, however each of them ended."""
    earlier = [t for t in trials.of_scenario(db, trial.scenario) if t.live and t.level and t.id < trial.id]
    return budget.next_level(other.promoted_by(trial.created_at) for other in earlier)


def begin(db: Database, planned: Trial, share: float, safeguards: Safeguards, audit: Audit) -> int:
    """Reserve the trial's level and draw its salt, durably and before any unit is shown the draft."""
    with db.transaction():
        trial = replace(planned, id=trials.next_id(db), created_at=now(), updated_at=now())
        trials.add(db, replace(trial, level=level_of(db, trial)))
        trials.add_hold(db, trial.id, safeguards.audit, safeguards.approval)
        trials.add_audit(db, trial.id, audit)
        draft, serving = scenarios.get(db, trial.scenario).draft, len(scenarios.servings(db, trial.scenario))
        live.add(db, LiveTrial(trial.id, share, secrets.token_hex(16), draft, serving))
    return trial.id


@dataclass(frozen=True)
class Counted:
    """What came of some outcomes."""

    trial: int | None
    """The live trial that was running, if any."""
    counted: int = 0
    repeated: int = 0
    """Their unit has reported before."""
    wrong_bundle: int = 0
    """They name another bundle than their unit was assigned."""
    outside: int = 0
    """No trial is running, or they were answered before it began."""
    running: bool = False
    """Whether the trial goes on."""

    def describe(self) -> str:
        if self.trial is None:
            return "No live trial is running."
        reasons = {"repeated": self.repeated, "for the wrong bundle": self.wrong_bundle}
        reasons["from before it began"] = self.outside
        left = "".join(f"; {number:,} {reason}" for reason, number in reasons.items() if number)
        ended = "" if self.running else " It has ended: see `autoctx live status`."
        return f"Live trial {self.trial} counted {self.counted:,}{left}.{ended}"


def count(db: Database, name: str, reports: Sequence[Report]) -> Counted:
    """Count each unit's first outcome, and decide once all of them are in. Call `publish` afterwards.

    An outcome for the wrong bundle uses its unit up. An old outcome names the served bundle whichever side
    its unit is on, so otherwise only the draft's units would get a second try.
    """
    with db.transaction():
        if (running := live_file.still_running(db, name)) is None:
            return Counted(None, outside=len(reports))
        trial, split, fates = trials.get(db, running.trial), running.split, Counter[str]()
        timely = [(split.key(r.unit), r) for r in reports if not (r.time and r.time < trial.created_at)]
        known, new = live.known_units(db, trial.id, [key for key, _ in timely]), {}
        for key, report in timely:
            if key in known:
                fates["repeated"] += 1
                continue
            known.add(key)
            shown = report.bundle == (trial.candidate if split.gets_draft(key) else trial.incumbent)
            fates["counted" if shown else "wrong_bundle"] += 1
            new[key] = shown, report.score
        live.add_outcomes(db, running, new)
        goes_on = _decide(db, trial, running)
    return Counted(trial.id, **fates, outside=len(reports) - len(timely), running=goes_on)


def _decide(db: Database, trial: Trial, running: LiveTrial) -> bool:
    """End the trial if its outcomes say so, and return whether it goes on."""
    counted, every = live.tallies(db, trial.id)
    decision = gate.decide(counted, running.share, trial.level)
    if decision == "promoted":
        live.end(db, trial.id, replace(gate.verdict(counted, running.share, trial.level), decision="held"))
        promote.release(db, trial.id)
    elif decision == "refused":
        live_file.end_because(db, running, "that proves it worse, so it was stopped")
        promote.drop_live_change(db, trial)
    else:
        return _within_patience(db, running, gate.lacks_good_outcomes(every, running.share))
    return False


def _within_patience(db: Database, running: LiveTrial, lacking: bool) -> bool:
    """End a trial whose draft has long lacked good outcomes.

    A draft that fails before it reports can never be proven worse, and must not be served for ever.
    """
    if lacking != bool(running.lacking_since):
        live.set_lacking(db, running.trial, now() if lacking else None)
    elif running.lacking_since:
        waited = datetime.fromisoformat(now()) - datetime.fromisoformat(running.lacking_since)
        if waited >= timedelta(hours=LACKING_HOURS):
            why = f"it was stopped, since the draft's side lacked good outcomes for {LACKING_HOURS} hours"
            live_file.end_because(db, running, why)
            return False
    return True


def publish(workspace: Workspace, db: Database, name: str) -> None:
    """Write the scenario's files, if production is told of another live trial than the one that runs."""
    running, told = live.running(db, name), live_file.written(workspace, name)
    if (running and running.trial) == (told and told.get("trial")):
        return
    change = f"The live trial has {'begun' if running else 'ended'}"
    write_after_change(workspace, db, name, f"{change}, but the files of {name} do not say so yet.")


def look(workspace: Workspace, db: Database, name: str) -> None:
    """Do what is due without a new outcome: end a trial that has run out of patience, and mend its file."""
    count(db, name, [])
    publish(workspace, db, name)


LOOK_SECONDS = 60.0


class Watch:
    """Looks after the live trials for `up`, and says what becomes of them.

    It opens the database only when one begins or ends, and once a minute while one runs.
    """

    def __init__(self, workspace: Workspace, db: Database, say: Callable[[str], None]) -> None:
        self._workspace, self._db, self._say = workspace, db, say
        self._signal, self._due = -1, math.inf
        self._told: dict[int, tuple[str, bool]] | None = None

    def tick(self) -> None:
        db, signal = self._db, locks.change_signal(self._db)
        if signal == self._signal and time.monotonic() < self._due:
            return
        self._signal, self._due = signal, time.monotonic() + LOOK_SECONDS  # a look that fails is due again
        with db.transaction():
            every = [trial for trial in trials.every(db) if trial.live and trial.level]
        if self._told is None:
            for name in {trial.scenario for trial in every}:
                publish(self._workspace, db, name)
            self._told = {t.id: (t.verdict.decision, False) for t in every if t.verdict}
        for trial in every:
            if self._told.get(trial.id, ("running",))[0] == "running":
                look(self._workspace, db, trial.scenario)
                self._tell(self._told, trial.id)
        if all(state != "running" for state, _ in self._told.values()):
            self._due = math.inf

    def _tell(self, told: dict[int, tuple[str, bool]], trial: int) -> None:
        status = live_status(self._db, trial)
        state, warned = told.get(trial, ("", False))
        if status.state != state:
            self._say(" ".join([status.headline, *status.notes]))
        for warning in () if warned else status.warnings:
            self._say(f"Warning: live trial {trial}: {warning}")
        told[trial] = status.state, bool(status.warnings)


def problems(db: Database, trial: Trial) -> Iterator[str]:
    """Check a live trial's level and verdict against its outcomes, for `verify`."""
    if not math.isclose(trial.level, allowed := level_of(db, trial)):
        yield f"its level is {trial.level:.3g}, and the budget gave {allowed:.3g}"
    found = live.get(db, trial.id)
    if live.misplaced(db, found):
        yield "a unit counts twice, or for the side that it was not assigned"
    fresh = gate.verdict(live.tallies(db, trial.id)[0], found.share, trial.level)
    if (stored := trial.verdict) and not stored.follows_from(fresh):
        yield f"it says {stored.describe()}, but its outcomes give {fresh.describe()}"
