"""Checks the database against itself, and rewrites the files from it."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

from autoctx.api.loading import served_file
from autoctx.core import extras
from autoctx.core.case import by_unit
from autoctx.core.errors import InputError
from autoctx.core.student import folder_of, routing_of
from autoctx.core.verdict import WON
from autoctx.core.workspace import Workspace
from autoctx.gates import budget, promotion
from autoctx.reports.events import EventLog, rewrite_stream
from autoctx.reports.git_history import write_history
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.morning import write_report
from autoctx.reports.run_files import write_run
from autoctx.store import bundles, cases, claims, copies, holds, nights, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial


@dataclass(frozen=True)
class Verification:
    ok: bool
    bundles: int
    trials: int
    runs: int
    problems: list[str]


def verify(workspace: Workspace, db: Database) -> Verification:
    problems: list[str] = []
    with db.transaction():
        copies.read_through(db)
        known, held = bundles.load_all(db), trials.every(db)
        problems += [
            f"bundle {digest} does not match its digest" for digest, b in known.items() if b.digest != digest
        ]
        problems += [
            f"bundle {d} has lost its parent" for d, p in bundles.parents(db).items() if p and p not in known
        ]
        for case_set in cases.all_sets(db):
            if cases.digest_of(cases.load(db, case_set)) != case_set:
                problems.append(f"the cases {case_set} do not match their digest")
        for trial in held:
            problems += [f"trial {trial.id}: {problem}" for problem in _trial_problems(db, trial, held)]
        for name in scenarios.names(db):
            problems += [f"{name}: {problem}" for problem in _serving_problems(workspace, db, name, held)]
        all_runs = runs.every(db)
        for run in all_runs:
            kept, summed = claims.total(db, run.run_id), claims.recomputed_total(db, run.run_id)
            if not _close(astuple(kept), astuple(summed)):
                problems.append(f"run {run.run_id}: its total is {kept}, but its claims add up to {summed}")
        for night in nights.every(db):
            spent = nights.total(db, night.id)
            if cap := night.plan.caps.broken_by(
                replace(spent, usd=0.0)
            ):  # an agent's own price can be a guess
                problems.append(f"night {night.id}: it used more than its {cap}")
    return Verification(not problems, len(known), len(held), len(all_runs), problems)


def _close(left: tuple[float, ...], right: tuple[float, ...]) -> bool:
    return all(math.isclose(a, b, abs_tol=1e-6) for a, b in zip(left, right, strict=True))


def _trial_problems(db: Database, trial: Trial, held: list[Trial]) -> Iterator[str]:
    if trial.level == 0:
        if trial.promoted:
            yield "it promoted without a share of the budget"
        return
    if trial.promoted and (hold := holds.find(db, trial.id)) and hold.waits_for:
        yield f"it was served without its {hold.waits_for}"
    pairs, planned = trials.pairs(db, trial.id), cases.load(db, trial.case_set)
    if [pair.unit for pair in pairs] != list(by_unit(planned))[: len(pairs)]:
        yield "its pairs are not the planned cases in the planned order"

    earlier = [other for other in held if other.id < trial.id and other.level > 0]
    shared = {
        number for numbers in trials.looks(db, (case.mark for case in planned)).values() for number in numbers
    }
    # A trial that was still open when this one began counted as a refusal, whatever came of it.
    allowed = budget.trial_level(
        (other.promoted_by(trial.created_at) for other in earlier if other.run_id == trial.run_id),
        (other.promoted_by(trial.created_at) for other in earlier if other.id in shared),
        runs.config(db, trial.run_id).false_promotions,
    )
    if not math.isclose(trial.level, allowed):
        yield f"its level is {trial.level:.3g}, and the budget gave {allowed:.3g}"

    if (stored := trial.verdict) and trial.state != "open":
        fresh = promotion.verdict(pairs, *trial.terms, trial.span)
        decision = "promoted" if stored.decision in WON else stored.decision
        if decision != fresh.decision or not _close(astuple(stored)[1:6], astuple(fresh)[1:6]):
            yield f"it says {stored.describe()}, but its pairs give {fresh.describe()}"


def _serving_problems(workspace: Workspace, db: Database, name: str, held: list[Trial]) -> Iterator[str]:
    servings = scenarios.servings(db, name)
    for before, serving in pairwise(servings):
        proofs = [(t.id, t.served, t.candidate) for t in held if t.promoted]
        if serving.action == "promote" and (serving.trial, before.bundle, serving.bundle) not in proofs:
            yield f"{serving.bundle} was promoted, but no trial shows it beating what was served"
    if routing := routing_of(bundles.load(db, servings[-1].bundle)):
        try:
            extras.installed_backend("torch")
            from autoctx.providers.local import checkpoint

            checkpoint.read(folder_of(workspace.root, routing.model), routing.model)
        except InputError as error:
            yield str(error)
    if workspace.active_file(name).is_file():
        # A run writes the file as it ends, so until then the bundle before its promotion is right too.
        unfinished = any(
            run.status in ("running", "interrupted")
            and runs.state(db, run.run_id).trial == servings[-1].trial
            for run in runs.of_kind(db, "improve")
            if servings[-1].action == "promote"
        )
        right = [serving.bundle for serving in servings[-2 if unfinished else -1 :]]
        try:
            current = served_file(workspace, name).digest in right
        except InputError:
            current = False
        if not current:
            yield "active.json is not the served bundle; `autoctx rebuild` rewrites it"


def rebuild(workspace: Workspace, db: Database) -> tuple[list[str], list[str]]:
    """Returns the scenarios and the runs whose files were written."""
    names, run_ids = scenarios.remembered(db), [run.run_id for run in runs.of_kind(db, "improve")]
    for name in names:
        write_knowledge(workspace, db, name)
    for run_id in run_ids:
        write_history(EventLog(workspace, db, run_id, None))
        write_run(workspace, db, run_id)
    for night in nights.every(db):
        write_report(workspace, db, night)
    if run_ids:
        rewrite_stream(workspace, db)
    return names, run_ids
