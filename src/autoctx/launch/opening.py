"""Opens a run as a session: a new one, or a stored one to go on with."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from autoctx.core.codec import encode
from autoctx.core.errors import AutoctxError, InputError, explained
from autoctx.core.run import Run, RunConfig
from autoctx.core.spend import Caps, Charge
from autoctx.core.text import count, flag
from autoctx.core.workspace import Workspace, folder_name
from autoctx.knowledge import adoption, inheritance
from autoctx.launch.configuration import (
    Shared,
    check_routes,
    configure,
    create_run,
    executor_for,
    new_run_id,
    routes_for,
)
from autoctx.launch.options import Extension, Options, checked
from autoctx.launch.ownership import owning, spending
from autoctx.launch.plan import make_plan
from autoctx.launch.preparation import Prepared, Source, prepare, with_functions, without_functions
from autoctx.ledger.stop import Stop
from autoctx.memory import opening, sharing
from autoctx.reports.events import EventLog, Listener
from autoctx.reports.knowledge_files import playbook_path, write_knowledge
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.registry import open_scenario
from autoctx.store import bundles, cases, claims, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.tasks.ending import Ending, finish, write_files
from autoctx.tasks.session import Session


@dataclass(frozen=True)
class Host:
    """What the caller of a run provides. A night gives its runs one database and one stop."""

    place: Workspace
    listener: Listener | None = None
    db: Database | None = None
    stop: Stop | None = None
    started: float = field(default_factory=time.monotonic)

    def reader(self) -> Database:
        """Bad input should leave no empty database behind."""
        return self.db or Database(self.place.database, create=False)


def settled(
    host: Host, data: Source, given: Mapping[str, Any], shared: Shared | None = None
) -> tuple[Prepared, RunConfig, str]:
    """Nothing is stored or spent. The caller closes the scenario."""
    values, functions = with_functions(given)
    options, place = checked(Options, values), host.place
    run_id = folder_name(new_run_id() if options.run_id is None else options.run_id, "run id")
    routes = routes_for(place.settings, options.price)
    prepared = prepare(place, host.reader(), data, options, functions, routes)
    try:
        if sum(not case.must_pass for case in prepared.learn) < 2 and not prepared.scenario.single:
            raise InputError(
                f"There is too little data: {count(len(prepared.learn + prepared.sealed), 'distinct row')}. "
                "At least two must fall on the learn side and not be must-pass, so give ten or more."
            )
        return prepared, configure(place, prepared, options, shared), run_id
    except BaseException:
        prepared.scenario.close()
        raise


@contextmanager
def begun(
    host: Host,
    data: Source,
    options: Mapping[str, Any],
    candidate: str | None = None,
    shared: Shared | None = None,
) -> Iterator[Session]:
    prepared, config, run_id = settled(host, data, options, shared)
    config, db = replace(config, candidate=candidate), host.db or Database(host.place.database)
    scenario = prepared.scenario
    with closing(scenario), owning(db, run_id):
        planned = make_plan(db, prepared, config, shared.scenarios if shared else 1)
        register(host.place, db, run_id, config, prepared)
        del prepared  # the session reads its own copy of the rows
        log = EventLog(host.place, db, run_id, host.listener)
        log.emit("run_started", "\n".join([f"Run {run_id}", *planned.lines()]), **asdict(planned))
        for warning in planned.warnings:
            log.warn(warning)
        with _live(host, log, config, scenario) as session:
            yield session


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


@contextmanager
def reopened(
    host: Host, run_id: str, changes: Mapping[str, Any], night: str | None = None
) -> Iterator[Session | None]:
    """None for a completed run that `changes` does not extend. A night extends whichever it reopens."""
    place, db = host.place, host.reader()
    extension, functions = checked(Extension, without_functions(changes)), with_functions(changes)[1]
    runs.get(db, run_id)
    with owning(db, run_id):
        run, state = runs.get(db, run_id), runs.state(db, run_id)
        stored = runs.config(db, run_id)
        if stored.night != night:
            raise InputError(
                f"The run {run_id!r} shares the budget of {stored.night}. "
                f"Go on with `autoctx campaign resume {stored.night}`."
            )
        config = _extended(stored, extension)
        unchanged = replace(config, concurrency=stored.concurrency) == stored
        if run.status == "completed" and unchanged and not night:
            write_files(place, db, run_id, run.scenario)
            yield None
            return
        if not config.single:
            config = replace(config, executor=executor_for(place, config, functions, stored.executor))
        check_routes(place.settings, config.routes.values(), config.caps)
        if config.caps != stored.caps:
            check_new_caps(config.caps, stored.caps, claims.total(db, run_id))
        with closing(open_scenario(config.definition, place, functions)) as scenario:
            _reopen(db, run, config)
            log = EventLog(place, db, run_id, host.listener)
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
            with _live(host, log, config, scenario) as session:
                yield session


def check_new_caps(caps: Caps, before: Caps, spent: Charge) -> None:
    if cap := caps.broken_by(spent):
        raise InputError(f"It has already used more than that {flag(cap)}. Give a higher one.")
    if caps.max_usd is not None and before.max_usd is None and spent.unpriced:
        raise InputError("It has made calls of unknown price, so it cannot be held to --max-usd.")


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
        runs.update(db, run.run_id, resumed_at_claim=claim, executor_mode=config.executor.mode, **changes)


@contextmanager
def _live(host: Host, log: EventLog, config: RunConfig, scenario: Scenario) -> Iterator[Session]:
    """Whatever ends the run before it has finished, its row says so."""

    def cut_short(ending: Ending) -> None:
        if runs.get(log.db, log.run_id).status == "running":
            finish(log, ending)

    try:
        write_knowledge(log.workspace, log.db, config.definition.name)
        with spending(log, config, host.started, host.stop) as models:
            yield Session(config, scenario, models, log)
    except KeyboardInterrupt:
        cut_short(Ending("interrupted", stopped=True))
        if config.night:
            raise
    except Exception as error:
        with suppress(AutoctxError, OSError):  # a full disk fails this too, and the run reads as interrupted
            cut_short(Ending.of_error(error))
        if isinstance(error, InputError) or not isinstance(error, AutoctxError | OSError) or config.night:
            raise
        raise AutoctxError(
            f"{explained(error)} Once that is mended, `autoctx resume {log.run_id}` goes on."
        ) from error
