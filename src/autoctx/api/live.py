"""Live trials: checking the draft, starting, reporting outcomes, reading and stopping.

A trial on sealed cases audits only its winner. A live trial serves the draft before it has won, so the audit
and the must-pass rows come first. They stand for the winner too, since a bundle never changes.

Production's other end, `load_context`, is in `api/context.py`, and needs no database.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Unpack

from autoctx.api.evaluate import EvalSetup, open_evaluation
from autoctx.api.promotion import candidate_of
from autoctx.api.status import name_of
from autoctx.core import known
from autoctx.core.examples import Viewer
from autoctx.core.live import LEAST_SHARE, MOST_SHARE, Report
from autoctx.core.memory import Record
from autoctx.core.model import Caps
from autoctx.core.options import EvalOptions, checked
from autoctx.core.run import Definition, Executor, RunConfig, Safeguards, now
from autoctx.core.verdict import Audit
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import audit, promotion
from autoctx.ledger.models import Models
from autoctx.providers.routing import price_flags
from autoctx.reports import live as views
from autoctx.reports import live_file
from autoctx.reports.files import EventLog, Listener
from autoctx.reports.live import LiveStatus
from autoctx.runtime import live as runtime
from autoctx.runtime import promote
from autoctx.runtime.config import auditor_for, check_routes, configure
from autoctx.runtime.context import metered_run
from autoctx.runtime.live import Counted
from autoctx.runtime.promote import examine
from autoctx.scenarios import registry
from autoctx.scenarios.base import RolloutRunner
from autoctx.scenarios.data.table import Table
from autoctx.search.curation import Amender
from autoctx.store import cases, live, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.trials import Trial
from autoctx_runtime.bundle import Bundle, Delta
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count
from autoctx_runtime.units import bundle_digest, unit_text


@dataclass(frozen=True)
class Passed:
    db: Database
    trial: Trial
    """Not stored yet, and so without its number and level."""
    safeguards: Safeguards
    audit: Audit


@contextmanager
def checked_draft(
    workspace: Workspace,
    db: Database,
    name: str,
    draft: Bundle,
    approval: bool,
    options: Mapping[str, Any],
    listener: Listener | None,
) -> Iterator[Passed]:
    """Check the draft, or store its veto and raise. Its run is live meanwhile, which bars `forget`."""
    given, definition = checked(EvalOptions, options), scenarios.get(db, name).definition
    last, epoch = _last_config(db, name), runs.latest_epoch(db, name) or ""
    caps = Caps().updated(given)
    safeguards = _safeguards(workspace, last, approval, caps, given)
    with ExitStack() as stack:
        config, setup = replace(last, caps=caps, night=None, candidate=None, executor=Executor()), None
        if _may_have_must_pass_rows(db, definition):
            setup = stack.enter_context(open_evaluation(workspace, name, options))
            config = configure(workspace, setup.prepared, setup.options)
        config = replace(config, safeguards=safeguards)
        log, models = stack.enter_context(metered_run(workspace, "live", config, epoch, listener))
        trial = Trial(
            id=0,
            run_id=log.run_id,
            scenario=name,
            epoch=epoch,
            incumbent=scenarios.served(log.db, name),
            candidate=draft.digest,
            case_set="",
            planned=0,
            clip=1.0,
            level=0.0,
            state="closed",
            created_at=now(),
            updated_at=now(),
            live=True,
        )
        audit = _audit(log, models, trial, safeguards, definition)
        veto = None if audit.clears(safeguards.audit) else audit.describe()
        if setup and not veto:
            veto = _must_pass(log, models, setup, draft)
        if veto:
            with log.db.transaction():
                verdict = replace(promotion.veto(veto), live=True)
                trials.add(log.db, vetoed := replace(trial, id=trials.next_id(log.db), verdict=verdict))
                trials.add_audit(log.db, vetoed.id, audit)
            raise AutoctxError(f"No unit is shown the draft, and no budget is spent: {veto}.")
        yield Passed(log.db, trial, safeguards, audit)


def _last_config(db: Database, name: str) -> RunConfig:
    last = next((run for run in runs.of_kind(db, "improve") if run.scenario == name), None)
    config = runs.config(db, last.run_id) if last else None
    if config is None or config.single or config.gauge:
        raise InputError(f"A live trial is for an agent that loads a context, and {name} has none.")
    return config


def _safeguards(
    workspace: Workspace, last: RunConfig, approval: bool, caps: Caps, given: EvalOptions
) -> Safeguards:
    """Keep the last run's audit and approval, so that a live trial is no way round them."""
    settings, before = workspace.settings, last.safeguards
    mode = "required" if settings.get(known.CAMPAIGN_AUDITOR_ENABLED) else before.audit
    prices = [*price_flags([before.auditor]), *given["price"]]
    route = None if mode == "rules" else auditor_for(settings, last, prices)
    check_routes(settings, [route] if route else [], caps)
    return Safeguards(mode, route, before.seconds, approval or before.approval)


def _may_have_must_pass_rows(db: Database, definition: Definition) -> bool:
    """Return whether the agent is needed. The data file may have gained such rows since the last run."""
    options = registry.options_of(definition)
    in_file = options and options.path and options.columns.must_pass
    return bool(in_file) or any(case.must_pass for case in cases.load(db, definition.learn))


def _audit(
    log: EventLog, models: Models, trial: Trial, safeguards: Safeguards, definition: Definition
) -> Audit:
    """Audit the draft. Each try has the same number, 0, so a model's verdict on the same change replays."""
    earlier = [other.id for other in trials.of_scenario(log.db, trial.scenario) if other.live]
    reruns = sum(not audit.conclusive for other in earlier for audit in trials.audits(log.db, other))
    task = registry.task_of(definition)
    audit = examine(log, models, trial, safeguards.audit, safeguards, task, reruns)
    log.emit("audit_finished", f"T{audit.describe()[1:]}.", state=audit.state)
    return audit


def _must_pass(log: EventLog, models: Models, setup: EvalSetup, draft: Bundle) -> str | None:
    """Return the reason for a veto, if there is one."""
    learn, erased = setup.prepared.learn, cases.forgotten_rows(log.db)
    rows = [case for case in learn if case.must_pass and case.mark not in erased]
    cases.mark_seen(log.db, (case.mark for case in rows))
    outcomes = RolloutRunner(setup.prepared.scenario, models, Viewer(learn), len(rows)).outcomes(draft, rows)
    failed = [case for case, outcome in zip(rows, outcomes, strict=True) if not outcome.passed]
    if veto := audit.broken_must_pass(failed):
        return veto
    log.emit("must_pass_played", f"The draft passes {count(len(rows), 'must-pass case')}.")
    return None


def live_start(
    scenario: str,
    *,
    share: float = 0.1,
    bundle: str = "draft",
    approval: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[EvalOptions],
) -> LiveStatus:
    """Serve the draft, or the `bundle` of that digest, to a `share` of units, until their outcomes decide.

    It is audited and plays the must-pass rows first. For those, an agent or scorer that was given as a
    function has to be given again. With `approval`, a winner waits for a person.
    """

    checked(EvalOptions, options)
    if not (isinstance(share, Real) and LEAST_SHARE <= float(share) <= MOST_SHARE):
        raise InputError(
            f"--share is the draft's part of the units, {LEAST_SHARE} to {MOST_SHARE}: {share!r}."
        )
    ws = Workspace(workspace)
    db = Database.of(ws)
    name = name_of(db, scenario)
    scenarios.get(db, name)
    runtime.look(ws, db, name)
    _refuse_second_trial(db, name)
    draft = _candidate(ws, db, name, bundle)
    with checked_draft(ws, db, name, draft, approval, options, on_event) as passed, passed.db.transaction():
        _refuse_second_trial(passed.db, name)
        if scenarios.served(passed.db, name) != passed.trial.served:
            raise InputError(f"What {name} serves changed during the checks, so no trial began. Try again.")
        trial = runtime.begin(passed.db, passed.trial, float(share), passed.safeguards, passed.audit)
    runtime.publish(ws, db, name)
    return views.live_status(db, trial)


def _refuse_second_trial(db: Database, name: str) -> None:
    if running := live.running(db, name):
        raise InputError(
            f"Live trial {running.trial} of {name} is running, and keeps its draft and its share. "
            f"`autoctx live stop {shlex.quote(name)}` ends it, and the next has less of the budget."
        )
    if held := promote.waiting(db, name):
        raise InputError(
            f"The winner of trial {held.id} is held. Settle that first, with `autoctx campaign approve` or "
            f"`autoctx campaign reject`."
        )


def _candidate(workspace: Workspace, db: Database, name: str, which: str) -> Bundle:
    """Return the bundle to try: without deleted rows or identifiers, and with the served student."""
    given = candidate_of(workspace, db, name, which)
    with db.transaction():
        served = scenarios.load_bundle(db, scenarios.served(db, name))
        if (
            given.of("program")
            or served.of("program")
            or given.of("student") not in ([], served.of("student"))
        ):
            raise InputError(
                "A live trial compares what `load_context` gives, which runs neither tools nor a student. "
                f"`autoctx promote {shlex.quote(name)}` tries this bundle on sealed cases."
            )
        draft = Amender(db, name).amended(given.teacher)
        if draft == served.teacher:
            raise InputError(f"That bundle shows what {name} serves already, so there is nothing to try.")
        draft = draft.apply(Delta(add=student) for student in served.of("student") if not draft.strategy)
        scenarios.save_bundle(db, draft, given.digest, "amend")
    return draft


def live_status(scenario: str | None = None, *, workspace: Folder = None) -> LiveStatus:
    """Return how the scenario's latest live trial stands. Where only one is running, it needs no name."""
    ws = Workspace(workspace)
    db = Database.of(ws)
    trial = _latest(db, scenario)
    if not db.read_only:
        runtime.look(ws, db, trial.scenario)
    return views.live_status(db, trial.id)


def live_stop(scenario: str | None = None, *, workspace: Folder = None) -> LiveStatus:
    """End the live trial, so that every unit gets the served bundle. One that has ended stays as it is."""
    ws = Workspace(workspace)
    db = Database.of(ws)
    return stop(ws, db, _latest(db, scenario).id)


def stop(workspace: Workspace, db: Database, trial_id: int) -> LiveStatus:
    """Stop a trial by its number, so that a stale page cannot stop a later one."""
    with db.transaction():
        trial = trials.find(db, trial_id)
        if not (trial and trial.live and trial.level):
            raise InputError(
                f"There is no live trial {trial_id}. `autoctx history SCENARIO` lists the trials."
            )
        if (running := live_file.still_running(db, trial.scenario)) and running.trial == trial_id:
            live_file.end_because(db, running, "a person stopped it")
    runtime.publish(workspace, db, trial.scenario)
    return views.live_status(db, trial_id)


def _latest(db: Database, scenario: str | None) -> trials.Trial:
    name = None if scenario is None else name_of(db, scenario)
    if name is not None:
        scenarios.get(db, name)
    found = [t for t in trials.every(db) if t.live and t.level and name in (None, t.scenario)]
    running = [trial for trial in found if trial.verdict is None]
    if running[1:]:
        raise InputError(
            f"Several live trials are running. Name one: {', '.join(t.scenario for t in running)}."
        )
    if not found:
        raise InputError(
            f"{name or 'This workspace'} has had no live trial. "
            f"`autoctx live start {shlex.quote(name or 'SCENARIO')}` begins one."
        )
    return (running or found)[-1]


def report(workspace: Workspace, db: Database, scenario: str, reports: Sequence[Report]) -> Counted:
    """Count outcomes that come without their texts, and so make no records."""
    with db.transaction():
        name = name_of(db, scenario)
        scenarios.get(db, name)
        counted = runtime.count(db, name, reports)
    runtime.publish(workspace, db, name)
    return counted


def reports_in(table: Table, found: Sequence[Record]) -> tuple[list[Report], list[str]]:
    """Read the outcomes of a table's records, if it has the columns `unit` and `bundle`, and name those.

    An unrated record has no outcome yet, so its unit can still report one.
    """
    header = [name.strip().casefold() for name in table.header]
    if not {"unit", "bundle"} <= set(header):
        return [], []
    places, reports = [header.index("unit"), header.index("bundle")], []
    for (number, cells), record in zip(table.rows, found, strict=True):
        unit, bundle = (cells[place].strip() for place in places)
        try:
            if (unit or bundle) and record.score is not None:
                reports.append(
                    Report(unit_text(unit), bundle_digest(bundle), record.score, record.finished_at)
                )
        except InputError as error:
            raise InputError(f"Row {number} of {table.name}: {error} Nothing was stored.") from error
    return reports, [table.header[place] for place in places]
