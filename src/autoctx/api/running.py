"""Starting a run, and going on with one."""

import shutil
import time
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from autoctx.api.configuration import check_routes, configure, create_run, new_run_id, routes_for
from autoctx.api.options import Extension, Options, checked
from autoctx.api.ownership import owning, spending
from autoctx.api.plan import Plan, make_plan
from autoctx.api.preparation import Prepared, Source, prepare, with_functions
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, InputError
from autoctx.core.run import Run, RunConfig, Status
from autoctx.core.spend import Caps, Charge
from autoctx.core.text import count
from autoctx.core.workspace import Workspace, folder_name
from autoctx.flows import server
from autoctx.knowledge import adoption, inheritance
from autoctx.memory import opening, sharing
from autoctx.reports.events import EventLog, Listener
from autoctx.reports.knowledge_files import playbook_path, write_knowledge
from autoctx.reports.result import RunResult, result_of
from autoctx.reports.run_files import write_run
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.registry import open_scenario
from autoctx.store import bundles, cases, claims, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.tasks.session import Session

Folder = str | Path | None


def improve(
    data: Source, *, workspace: Folder = None, on_event: Listener | None = None, **options: Any
) -> RunResult:
    """Improves a scenario, a data file or a list of rows.

    The options are the flags of `autoctx run`. `agent` and `scorer` may also be functions.
    """
    return start(Workspace(workspace), data, options, on_event)


def plan(data: Source, *, workspace: Folder = None, **options: Any) -> Plan:
    place = Workspace(workspace)
    db = Database(place.database, create=False)
    prepared, config, _ = _prepare(place, db, data, options)
    with closing(prepared.scenario):
        return make_plan(db, prepared, config)


def _prepare(
    place: Workspace, db: Database, data: Source, given: dict[str, Any]
) -> tuple[Prepared, RunConfig, str]:
    values, functions = with_functions(given)
    options = checked(Options, values)
    run_id = folder_name(new_run_id() if options.run_id is None else options.run_id, "run id")
    prepared = prepare(place, db, data, options, functions, routes_for(place.settings, options.price))
    try:
        if sum(not case.must_pass for case in prepared.learn) < 2:
            raise InputError(
                f"There is too little data: {count(len(prepared.learn + prepared.sealed), 'distinct row')}. "
                "At least two must fall on the learn side and not be must-pass, so give ten or more."
            )
        return prepared, configure(place.settings, prepared, options), run_id
    except BaseException:
        prepared.scenario.close()
        raise


def start(
    place: Workspace,
    data: Source,
    options: dict[str, Any],
    listener: Listener | None,
    candidate: str | None = None,
) -> RunResult:
    started = time.monotonic()
    # Bad input should leave no empty database behind.
    prepared, config, run_id = _prepare(place, Database(place.database, create=False), data, options)
    config, db = replace(config, candidate=candidate), Database(place.database)
    with closing(prepared.scenario), owning(db, run_id):
        planned = make_plan(db, prepared, config)
        register(place, db, run_id, config, prepared)
        log = EventLog(place, db, run_id, listener)
        log.emit("run_started", "\n".join([f"Run {run_id}", *planned.lines()]), **asdict(planned))
        for warning in planned.warnings:
            log.warn(warning)
        return _drive(log, config, prepared.scenario, started)


def register(place: Workspace, db: Database, run_id: str, config: RunConfig, prepared: Prepared) -> None:
    name, baseline = config.definition.name, prepared.scenario.baseline()
    sharing.pull(place, db)
    with db.transaction():
        create_run(db, run_id, "improve", config, prepared.scenario.epoch)
        cases.save(db, prepared.learn)
        cases.save(db, prepared.sealed)
        before = scenarios.find(db, name)
        bundles.save(db, baseline, None, "baseline")
        scenarios.save(db, config.definition, baseline.digest)
        adoption.adopt(db, name, playbook_path(place, name))
        search = inheritance.opening_search(
            db, name, before, baseline, prepared.learn, prepared.scenario.epoch, prepared.gone
        )
        opening.remind(db, name, search, prepared.scenario, prepared.learn)
        best = search.champion
        scenarios.set_drafts(db, name, best.digest, encode(search))
        draft = config.candidate or best.digest
        runs.update(
            db, run_id, search=encode(search), opening=scenarios.served(db, name), draft=draft, elo=best.elo
        )


def resume(
    run_id: str, *, workspace: Folder = None, on_event: Listener | None = None, **changes: Any
) -> RunResult:
    """Goes on with a run, taking every setting from the store. `changes` may raise its caps or `gens`.

    An agent or scorer that was given as a function has to be given again.
    """
    started, place = time.monotonic(), Workspace(workspace)
    values, functions = with_functions(changes)
    extension = checked(
        Extension, {key: v for key, v in values.items() if getattr(functions, key, None) is None}
    )
    db = Database(place.database, create=False)
    runs.get(db, run_id)
    with owning(db, run_id):
        run, state = runs.get(db, run_id), runs.state(db, run_id)
        stored = decode(RunConfig, state.config)
        config = _extended(stored, extension)
        if run.status == "completed" and replace(config, concurrency=stored.concurrency) == stored:
            _write_files(place, db, run_id, run.scenario)
            return result_of(db, run_id)
        check_routes(place.settings, config.routes.values(), config.caps)
        if config.caps != stored.caps:
            _check_new_caps(config.caps, stored.caps, claims.total(db, run_id))
        with closing(open_scenario(config.definition, place, functions)) as scenario:
            _reopen(db, run, config)
            # Prefect does not write its cache atomically, so a kill can leave half a file there.
            shutil.rmtree(_cache(place, run_id), ignore_errors=True)
            log = EventLog(place, db, run_id, on_event)
            doubt = claims.in_doubt(db, run_id, live=False)
            log.emit(
                "run_resumed", f"Resuming {run_id}, with {count(doubt, 'call')} in doubt.", in_doubt=doubt
            )
            if scenario.epoch != state.epoch:
                log.warn(
                    "The code of the agent or scorer has changed, so its earlier results are not reused."
                )
            if config.generations != stored.generations and runs.state(db, run_id).trial is not None:
                log.warn("The run's trial has begun, so it is finished now; a new run goes on learning.")
            return _drive(log, config, scenario, started)


def _check_new_caps(caps: Caps, before: Caps, spent: Charge) -> None:
    if cap := caps.broken_by(spent):
        raise InputError(
            f"The run has already used more than that --{cap.replace('_', '-')}. Give a higher one."
        )
    if caps.max_usd is not None and before.max_usd is None and spent.unpriced:
        raise InputError("The run has made calls of unknown price, so it cannot be held to --max-usd.")


def _extended(config: RunConfig, extension: Extension) -> RunConfig:
    if extension.price:
        raise InputError("Prices are fixed when a run starts, since its earlier calls were charged by them.")
    return replace(
        config,
        caps=extension.caps(config.caps),
        generations=config.generations if extension.gens is None else extension.gens,
        concurrency=extension.concurrency or config.concurrency,
    )


def _reopen(db: Database, run: Run, config: RunConfig) -> None:
    with db.transaction():
        state, claim = runs.state(db, run.run_id), claims.next_number(db, run.run_id)
        changes: dict[str, object] = {"config": encode(config), "target_generations": config.generations}
        if run.status == "failed":  # the user has had the chance to mend the cause
            changes["failures_from"] = claim
        if run.status == "completed" and (
            state.trial is None or trials.get(db, state.trial).state == "closed"
        ):
            changes |= {"leg": state.leg + 1, "trial": None, "opening": scenarios.served(db, run.scenario)}
        changes |= {"status": "running", "stop_reason": None, "note": None, "stop_requested": False}
        runs.update(db, run.run_id, resumed_at_claim=claim, **changes)


def _cache(place: Workspace, run_id: str) -> Path:
    return server.home(place) / "cache" / run_id


def _drive(log: EventLog, config: RunConfig, scenario: Scenario, started: float) -> RunResult:
    place, db, run_id = log.workspace, log.db, log.run_id
    try:
        write_knowledge(place, db, config.definition.name)
        with spending(log, config, started) as models, server.server_for(place) as prefect:
            from autoctx.flows.engine import run_flow

            ending = run_flow(Session(config, scenario, models, log), prefect, _cache(place, run_id))
    except KeyboardInterrupt:
        _finish(log, config, "stopped", "interrupted", None)
    except Exception as error:
        known = isinstance(error, AutoctxError)
        _finish(log, config, "failed", "error", str(error) if known else repr(error))
        if isinstance(error, InputError) or not known:
            raise
        raise AutoctxError(f"{error} Once that is mended, `autoctx resume {run_id}` goes on.") from error
    else:
        _finish(log, config, "stopped" if ending.stopped else "completed", ending.stop_reason, ending.note)
    return result_of(db, run_id)


def _finish(log: EventLog, config: RunConfig, status: Status, reason: str, note: str | None) -> None:
    runs.update(log.db, log.run_id, status=status, stop_reason=reason, note=note)
    result = result_of(log.db, log.run_id)
    log.emit("run_finished", "\n".join(result.summary()), **asdict(result))
    _write_files(log.workspace, log.db, log.run_id, config.definition.name)


def _write_files(place: Workspace, db: Database, run_id: str, name: str) -> None:
    write_knowledge(place, db, name)
    write_run(place, db, run_id)
