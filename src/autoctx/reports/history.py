"""What a scenario has served and tried, which trials belong to a run or a night, and what became of each.

A run can be extended after its trial, finish a trial that another run left open, or find an earlier winner
still held. Every view and report asks here, so that they all tell the same story.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from autoctx.core.changes import describe_change
from autoctx.core.run import Run, now
from autoctx.core.verdict import WON, Credit, Hold, Verdict, awaited_trial, minute
from autoctx.gates.promotion import credit
from autoctx.reports.tables import Row, Tabular
from autoctx.store import runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.nights import Night
from autoctx.store.scenarios import Serving, origin_of
from autoctx.store.trials import Trial

AMENDED = "amended since, to take out rows or identifiers"
ACTIONS = {
    "force": "forced, without proof",
    "rollback": "rolled back to this",
    "baseline": "the baseline",
    "amend": "amended: rows or identifiers were taken out",
}


@dataclass(frozen=True)
class TrialRecord:
    id: int
    run_id: str
    created_at: str
    state: str
    level: float
    incumbent: str
    candidate: str
    change: str
    verdict: Verdict | None
    credit: dict[str, Credit]
    """By component id; empty unless the trial promoted."""
    live: bool = False
    models: Sequence[str] = ()
    """Those that answered for the candidate."""

    def describe(self) -> str:
        unfinished = "running on live traffic" if self.live else "not finished"
        outcome = self.verdict.describe() if self.verdict and self.state != "open" else unfinished
        credited = f"; credit: {', '.join(sorted(set(self.credit.values())))}" if self.credit else ""
        return f"{self.change}. {outcome}; level {self.level:.3g}{credited}"


@dataclass(frozen=True)
class History(Tabular):
    scenario: str
    served: str
    servings: list[Serving]
    trials: list[TrialRecord]
    model: str | None = None
    """That of the served bundle, in place of the agent's own."""

    def lines(self) -> list[str]:
        model = f" It is for the model {self.model}." if self.model else ""
        return [f"{self.scenario} serves {self.served[:12]}: {self.standing}.{model}"]

    def table(self) -> list[Row]:
        """Return what was served and every trial, in the order of time."""
        rows: list[tuple[str, str, str, str]] = [
            (s.created_at, s.action, s.bundle[:12], ACTIONS.get(s.action, f"by trial {s.trial}"))
            for s in self.servings
        ]
        rows += [(t.created_at, f"trial {t.id}", t.candidate[:12], t.describe()) for t in self.trials]
        return [
            {"at": at[:19], "event": event, "bundle": bundle, "detail": detail}
            for at, event, bundle, detail in sorted(rows)
        ]

    @property
    def proved_with(self) -> list[str]:
        """The models that answered in the trial that promoted the served bundle."""
        origin = origin_of(self.servings)
        return next(([*trial.models] for trial in self.trials if trial.id == origin.trial), [])

    @property
    def standing(self) -> str:
        """Why the served bundle is served."""
        origin = origin_of(self.servings)
        proof = next((trial.verdict for trial in self.trials if trial.id == origin.trial), None)
        amended = f"; {AMENDED}" if origin.bundle != self.served else ""
        if proof:
            models = " and ".join(self.proved_with)
            return proof.describe() + f"; proved with {models}" * bool(models) + amended
        if origin.action == "force":
            return "forced, without proof" + amended
        return "the baseline; nothing learned is served"


def rollback_target(servings: list[Serving]) -> str | None:
    stack: list[str] = []
    for serving in servings:
        below = stack[:-1] if serving.action in ("rollback", "baseline", "amend") else stack
        stack = below if serving.action == "rollback" else [*below, serving.bundle]
    return stack[-2] if stack[1:] else None


def history_of(db: Database, name: str) -> History:
    records = []
    with db.transaction():
        servings = scenarios.servings(db, name)
        for trial in trials.of_scenario(db, name):
            incumbent, candidate = (
                scenarios.load_bundle(db, trial.incumbent),
                scenarios.load_bundle(db, trial.candidate),
            )
            records.append(
                TrialRecord(
                    id=trial.id,
                    run_id=trial.run_id,
                    created_at=trial.created_at,
                    state="open" if trial.live and not trial.verdict else trial.state,
                    level=trial.level,
                    incumbent=trial.incumbent,
                    candidate=trial.candidate,
                    change=describe_change(scenarios.load_bundle(db, trial.served), candidate),
                    verdict=trial.verdict,
                    credit=credit(incumbent, candidate) if trial.promoted and trial.margin <= 0 else {},
                    live=trial.live,
                    models=trial.models,
                )
            )
        served = scenarios.load_bundle(db, servings[-1].bundle)
    return History(name, servings[-1].bundle, servings, records, served.model)


REPLACED = {
    "rollback": "a person rolled it back",
    "force": "a person served another bundle by force",
    "baseline": "a new baseline took its place",
}


@dataclass(frozen=True)
class Tried:
    """A trial as it stands today."""

    trial: int
    change: str
    verdict: Verdict | None
    hold: Hold | None
    whose: str = ""
    """Whose draft was tried, if one run opened the trial and another took it up."""
    since: str = ""
    """How its winner stopped being served, if it has."""

    @property
    def promoted(self) -> bool:
        return self.verdict is not None and self.verdict.decision == "promoted"

    @property
    def remarks(self) -> list[str]:
        return [remark for remark in (self.whose, self.since) if remark]

    def describe(self) -> str:
        verdict = self.verdict.describe() if self.verdict else "not finished"
        before = [f"Before serving: {self.hold.describe()}."] if self.hold else []
        return " ".join([f"{self.change}. Trial {self.trial}, {verdict}.", *before, *self.remarks])


def tried(db: Database, trial: Trial) -> Tried:
    with db.transaction():
        served, candidate = (scenarios.load_bundle(db, digest) for digest in (trial.served, trial.candidate))
        hold, remarks = trials.find_hold(db, trial.id), (whose(db, trial), since(db, trial))
    return Tried(trial.id, describe_change(served, candidate), verdict_of(trial), hold, *remarks)


def verdict_of(trial: Trial) -> Verdict | None:
    """Return the verdict, unless the trial has been taken up again after a cap had paused it."""
    return None if trial.state == "open" else trial.verdict


def of_runs(db: Database, run_ids: Sequence[str]) -> dict[str, list[Trial]]:
    """Return the trials that each run opened or took up, oldest first. The last gives the run's verdict.

    One that a run gave up, because its agent changed, is left out until it is closed.
    """
    with db.transaction():
        every, current, taken = trials.every(db), runs.current_trials(db), runs.trials_taken_up(db)

    def belongs(trial: Trial, run_id: str) -> bool:
        earlier = trial.run_id == run_id or run_id in taken.get(trial.id, ())
        return trial.id == current.get(run_id) or (earlier and trial.state == "closed")

    return {run_id: [trial for trial in every if belongs(trial, run_id)] for run_id in run_ids}


def of_run(db: Database, run_id: str) -> list[Trial]:
    return of_runs(db, [run_id])[run_id]


def whose(db: Database, trial: Trial) -> str:
    others = [run_id for run_id in runs.trials_taken_up(db).get(trial.id, ()) if run_id != trial.run_id]
    if not others:
        return ""
    did = "finished it" if trial.state == "closed" else "took it up"
    return f"Trial {trial.id} is of the draft of run {trial.run_id}, and run {others[-1]} {did}."


def since(db: Database, trial: Trial) -> str:
    if not (trial.promoted and (ending := _ending(scenarios.servings(db, trial.scenario), trial))):
        return ""
    how = REPLACED.get(ending.action, f"the winner of trial {ending.trial} took its place")
    return f"It is no longer served: {how} at {minute(ending.created_at)}."


def _ending(servings: list[Serving], trial: Trial) -> Serving | None:
    """Return the serving that last took the winner's place. A rollback may have brought it back since."""
    for end in range(len(servings), 0, -1):
        if origin_of(servings[:end]).trial == trial.id:
            return servings[end] if end < len(servings) else None
    return None


def note_of(db: Database, run: Run) -> str | None:
    """Return a run's note. One that tells of a winner being held is brought up to date."""
    number = awaited_trial(run.note)
    if number is None or trials.get(db, number).held or not (hold := trials.find_hold(db, number)):
        return run.note
    return f"the winner of trial {number} was held at the time; {hold.describe()}"


def held_over(db: Database, night: Night, run: Run | None, scenario: str) -> list[Trial]:
    """Return the scenario's winners from before a night, or from beside it, that were held during it."""
    last_seen = run.updated_at if run else night.started_at
    end = night.ended_at or (now() if night.status == "running" else last_seen)
    own = {trial.id for trial in of_run(db, run.run_id)} if run else set()

    def was_held(trial: Trial) -> bool:
        if trial.held:
            return trial.updated_at <= end
        if run and awaited_trial(run.note) == trial.id:
            return True
        won = trial.verdict is not None and trial.verdict.decision in WON and not trial.live
        return won and trial.created_at < night.started_at < trial.updated_at

    return [trial for trial in trials.of_scenario(db, scenario) if trial.id not in own and was_held(trial)]
