"""Upkeep of a workspace: verifying it, writing its files again, and settling paid sandboxes."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import astuple, dataclass, replace

from autoctx.api.context import served_file
from autoctx.core.case import by_unit
from autoctx.core.model import Caps, Charge
from autoctx.core.student import folder_of, routing_of
from autoctx.core.workspace import (
    Workspace,
    installed_backend,
)
from autoctx.gates import budget, promotion
from autoctx.reports import live_file
from autoctx.reports.campaign import write_report
from autoctx.reports.files import EventLog, rewrite_stream
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.run_files import write_history, write_run
from autoctx.runtime import live
from autoctx.store import cases, claims, copies, jobs, nights, runs, scenarios, trials
from autoctx.store.claims import Result
from autoctx.store.database import Database
from autoctx.store.jobs import SandboxRequest
from autoctx.store.trials import Trial
from autoctx_runtime.errors import InputError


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
        known, held = scenarios.load_bundles(db), trials.every(db)
        remains = cases.erased(db, "bundle") | cases.erased(db, "cases")
        problems += [
            f"bundle {digest} does not match its digest"
            for digest, bundle in known.items()
            if bundle.digest != remains.get(digest, digest)
        ]
        problems += [
            f"bundle {d} has lost its parent"
            for d, p in scenarios.bundle_parents(db).items()
            if p and p not in known
        ]
        for case_set in cases.all_sets(db):
            if cases.digest_of(cases.load(db, case_set, erased=True)) != remains.get(case_set, case_set):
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
    if trial.promoted and (hold := trials.find_hold(db, trial.id)) and hold.waits_for:
        yield f"it was served without its {hold.waits_for}"
    if trial.live:
        yield from live.problems(db, trial)
        return
    pairs, planned = trials.pairs(db, trial.id), cases.load(db, trial.case_set, erased=True)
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
        fresh = promotion.verdict(pairs, trial.rule)
        if not stored.follows_from(fresh):
            yield f"it says {stored.describe()}, but its pairs give {fresh.describe()}"


def _serving_problems(workspace: Workspace, db: Database, name: str, held: list[Trial]) -> Iterator[str]:
    servings = scenarios.servings(db, name)
    proofs = {(t.id, t.served, t.candidate) for t in held if t.promoted}
    for at, serving in enumerate(servings):
        beaten = scenarios.unamended(servings[:at]) if serving.action == "promote" else []
        if beaten and not any((serving.trial, bundle, serving.bundle) in proofs for bundle in beaten):
            yield f"{serving.bundle} was promoted, but no trial shows it beating what was served"
        if serving.action == "amend" and _adds(db, servings[at - 1].bundle, serving.bundle):
            yield f"{serving.bundle} is an amendment, but it adds to what was served"
    if routing := routing_of(scenarios.load_bundle(db, servings[-1].bundle)):
        try:
            installed_backend("torch")
            from autoctx.providers.local import student

            student.read(folder_of(workspace.root, routing.model), routing.model)
        except InputError as error:
            yield str(error)
    if workspace.active_file(name).is_file():
        # A run writes the file as it ends, so until then the bundle before its promotion is right too.
        since = len(scenarios.unamended(servings))
        cut_off = [run for run in runs.of_kind(db, "improve") if run.status in ("running", "interrupted")]
        unfinished = servings[-since].action == "promote" and any(
            runs.state(db, run.run_id).trial == servings[-since].trial for run in cut_off
        )
        right = [serving.bundle for serving in servings[-since - 1 if unfinished else -1 :]]
        try:
            current = served_file(workspace, name).digest in right
        except InputError:
            current = False
        if not current:
            yield "active.json is not the served bundle; `autoctx rebuild` rewrites it"
        elif live_file.written(workspace, name) != live_file.section(db, name):
            yield "active.json is wrong about the live trial; `autoctx rebuild` rewrites it"


def _adds(db: Database, before: str, after: str) -> bool:
    """Compare by the numbers of components alone, since placeholders change their text."""
    old, new = (
        Counter(c.kind for c in scenarios.load_bundle(db, digest).components) for digest in (before, after)
    )
    return bool(new - old)


def rebuild(workspace: Workspace, db: Database) -> tuple[list[str], list[str]]:
    """Write every file again from the database, and return the scenarios and the runs."""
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


@dataclass(frozen=True)
class SandboxStatus:
    label: str
    run_id: str
    state: str
    sandbox: str | None
    usd: float | None
    fault: str | None
    telemetry: list[dict[str, str]]
    created_at: str


def _sandbox_status(r: SandboxRequest) -> SandboxStatus:
    readings = json.loads(r.readings or "[]")
    return SandboxStatus(r.label, r.run_id, r.state, r.sandbox, r.usd, r.fault, readings, r.created_at)


def listing(db: Database) -> list[SandboxStatus]:
    return [_sandbox_status(request) for request in jobs.rentals(db)]


def settle(workspace: Workspace, db: Database, label: str, usd: float | None) -> SandboxStatus:
    """Deletes the request's sandbox, if there is one, and charges its run what that cost."""
    from autoctx.core.options import Limits, checked
    from autoctx.ledger import renting
    from autoctx.ledger.accounts import Accounts
    from autoctx.runtime.context import owning

    def find() -> SandboxRequest:
        if request := next((one for one in jobs.open_rentals(db) if one.label == label), None):
            return request
        raise InputError(f"No request {label!r} is open. `autoctx sandboxes list` shows them.")

    try:
        checked(Limits, {"max_usd": usd})
    except InputError:
        raise InputError("--usd must be an amount in dollars, 0 or more.") from None
    with owning(db, find().run_id):
        closed = renting.settle(db, workspace.settings, find(), usd)
        if closed is None:
            raise InputError(
                "Prime shows no sandbox for it, or cannot be reached. Look for the label in Prime's console, "
                "and give what it cost with --usd: 0 if nothing was made."
            )
        with closing(Accounts(db, closed.run_id, Caps(), time.monotonic())) as accounts:
            claim = accounts.unsettled(closed.claim)
            if claim and not closed.result:  # a result waits for the run to be resumed
                cost = Charge(usd=closed.usd or 0.0)
                accounts.commit(Result(claim.number, claim.key, "retried", closed.fault or "", cost))
    return _sandbox_status(closed)
