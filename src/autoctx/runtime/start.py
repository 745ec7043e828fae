"""Opens a run: a new one, a queued one, or a stored one to go on with.

A new run takes over the drafts of the last, and lessons and regression cases from the memory. A resumed one
notices an agent or scorer that was edited meanwhile.
"""

import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from autoctx.core.case import Case
from autoctx.core.codec import decode, encode
from autoctx.core.errors import explained
from autoctx.core.examples import redact
from autoctx.core.model import Caps, Charge
from autoctx.core.options import ResumeOptions, RunOptions, checked
from autoctx.core.run import Run, RunConfig, new_run_id, now, shown
from autoctx.core.text import flag, stamp
from autoctx.core.workspace import Workspace, folder_name
from autoctx.gateway.billing import ImportBill
from autoctx.ledger.accounts import Accounts, Stop
from autoctx.ledger.models import check_room
from autoctx.memory.provenance import stories
from autoctx.reports.files import EventLog, Listener
from autoctx.reports.knowledge_files import playbook_path, write_knowledge
from autoctx.runtime.config import (
    Shared,
    check_price,
    check_routes,
    configure,
    create_run,
    executor_for,
    moved_addresses,
    routes_for,
    setting_notes,
)
from autoctx.runtime.context import Ending, RunContext, finish, is_suspension, owning, spending, write_files
from autoctx.runtime.plan import make_plan
from autoctx.runtime.sources.load import Prepared, Source, functions_of, prepare
from autoctx.runtime.sources.spec import judged_task, revision_of
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data import scorers
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.registry import open_scenario, options_of
from autoctx.search import curation, playbook, state
from autoctx.search.state import Search
from autoctx.store import cases, claims, jobs, memory, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count, normalise


def follow_epoch(log: EventLog, epoch: str) -> None:
    """Move a resumed run to a new epoch.

    The best draft goes on. Its scores do not, nor what qualified it for a trial, nor an open trial's pairs.
    """
    db, run_id = log.db, log.run_id
    with db.transaction():
        state = runs.state(db, run_id)
        if state.epoch == epoch:
            return
        search = decode(Search, state.search).in_epoch(epoch)
        runs.change_epoch(db, run_id, epoch, search.generation)
        runs.update(db, run_id, search=encode(search), elo=search.champion.elo)
        begun = state.trial is not None and trials.get(db, state.trial).state != "closed"
        if begun or state.trial is None:
            runs.update(db, run_id, leg=state.leg + 1, trial=None)
    trial = " The trial that had begun is given up, since its pairs are of the old code." * begun
    log.warn(f"The code of the agent or scorer has changed, so its earlier results are not reused.{trial}")


MOST_OFFERS, MOST_REGRESSIONS = 20, 10


def add_memory(db: Database, name: str, search: Search, scenario: Scenario, learn: Sequence[Case]) -> None:
    best = scenarios.load_bundle(db, search.champion.digest)
    waiting = sorted(memory.waiting_notes(db, name, "reflection"), key=lambda note: -len(note.evidence))
    search.offers = [note.entry for note in waiting[:MOST_OFFERS]]
    search.credited = sorted(entry for entry, story in stories(db, name, best).items() if story.credit)
    search.today = now()[:10]
    if isinstance(scenario, DataScenario):
        checked = {case.mark for case in learn} | cases.sealed_marks(db)  # the data's own answer wins
        found = (Case(r.input, r.expected, regression=True) for r in memory.regressions(db, name))
        usable = [case for case in found if case.mark not in checked and _fits(scenario, case)]
        search.regressions = usable[:MOST_REGRESSIONS]


def _fits(scenario: DataScenario, case: Case) -> bool:
    try:
        scorers.check_answers(scenario.options.scorer, [case])
    except InputError:
        return False
    choices = scenario.options.choices
    return not choices or normalise(case.expected or "") in map(normalise, choices)


@dataclass(frozen=True)
class RunEnvironment:
    """What the caller of a run provides. A night gives its runs one database and one stop."""

    workspace: Workspace
    listener: Listener | None = None
    db: Database | None = None
    stop: Stop | None = None
    started: float = field(default_factory=time.monotonic)

    def reader(self) -> Database:
        """Return a database to read, since bad input should leave no empty one behind."""
        return self.db or Database.of(self.workspace)


def resolve(
    env: RunEnvironment, data: Source, given: Mapping[str, Any], shared: Shared | None = None
) -> tuple[Prepared, RunConfig, str]:
    """Check a run's options and open its scenario, with nothing stored or spent.

    The caller closes the scenario.
    """
    options, workspace = checked(RunOptions, given), env.workspace
    run_id = folder_name(new_run_id() if options["run_id"] is None else options["run_id"], "run id")
    routes = routes_for(workspace.settings, options["price"])
    prepared = prepare(workspace, env.reader(), data, options, functions_of(options), routes)
    try:
        if sum(not case.must_pass for case in prepared.learn) < 2 and not prepared.scenario.single:
            raise InputError(
                f"There is too little data: {count(len(prepared.learn + prepared.sealed), 'distinct row')}. "
                "At least two must fall on the learn side and not be must-pass, so give ten or more."
            )
        config = configure(workspace, prepared, options, shared)
        for role, route in config.routes.items():
            if not (role == "competitor" and prepared.scenario.own_agent):  # that has --usd-per-rollout
                check_room(route, config.caps)
        notes = [*prepared.notes, *setting_notes(workspace.settings, config)]
        return replace(prepared, notes=notes), config, run_id
    except BaseException:
        prepared.scenario.close()
        raise


@contextmanager
def start_run(
    env: RunEnvironment,
    data: Source,
    options: Mapping[str, Any],
    candidate: str | None = None,
    shared: Shared | None = None,
) -> Iterator[RunContext]:
    """Check the options, store a new run, announce its plan, and yield it with its ledger open."""
    prepared, config, run_id = resolve(env, data, options, shared)
    config, db = replace(config, candidate=candidate), env.db or Database(env.workspace.prepared_database())
    scenario = prepared.scenario
    with closing(scenario), db.bursts(), owning(db, run_id):
        planned = make_plan(db, prepared, config, shared.scenarios if shared else 1)
        amendments = register(env.workspace, db, run_id, config, prepared)
        del prepared  # the session reads its own copy of the rows
        log = EventLog(env.workspace, db, run_id, env.listener)
        log.emit("run_started", "\n".join([f"Run {run_id}", *planned.lines()]), **asdict(planned))
        for warning in [*planned.warnings, *amendments]:
            log.warn(warning)
        with _running(env, log, config, scenario) as run:
            run.pace.rollouts = planned.rollouts
            yield run


def register(
    workspace: Workspace, db: Database, run_id: str, config: RunConfig, prepared: Prepared
) -> list[str]:
    """Store a new run with its cases, baseline and first drafts.

    Return what the user should be told of changes to the served bundle.
    """
    name, baseline = config.definition.name, prepared.scenario.baseline()
    memory.pull_shared_notes(workspace, db)
    with db.transaction():
        create_run(db, run_id, "improve", config, prepared.scenario.epoch)
        cases.save(db, prepared.learn)
        cases.save(db, prepared.sealed)
        before = scenarios.find(db, name)
        scenarios.save_bundle(db, baseline, None, "baseline")
        scenarios.save(db, config.definition, baseline.digest)
        playbook.adopt(db, name, playbook_path(workspace, name))
        amendments = curation.amend_served(db, name)
        search = state.opening_search(
            db,
            name,
            before,
            baseline,
            prepared.learn,
            prepared.scenario.epoch,
            prepared.gone,
            prepared.scenario.search_rules.examples,
        )
        add_memory(db, name, search, prepared.scenario, prepared.learn)
        best = search.champion
        scenarios.set_drafts(db, name, best.digest, encode(search))
        draft = config.candidate or best.digest
        runs.update(
            db, run_id, search=encode(search), opening=scenarios.served(db, name), draft=draft, elo=best.elo
        )
    return amendments


@contextmanager
def resume_run(
    env: RunEnvironment, run_id: str, changes: Mapping[str, Any], night: str | None = None
) -> Iterator[RunContext | None]:
    """Reopen a run, or yield None for a completed one that `changes` does not extend.

    A night extends whichever it reopens.
    """
    workspace, db = env.workspace, env.reader()
    extension, functions = checked(ResumeOptions, changes), functions_of(changes)
    runs.get(db, run_id)
    with owning(db, run_id):
        run, stored = runs.get(db, run_id), runs.config(db, run_id)
        if stored.night != night:
            raise InputError(
                f"The run {run_id!r} shares the budget of {stored.night}. "
                f"Go on with `autoctx campaign resume {stored.night}`."
            )
        config = _extended(stored, extension)
        unchanged = replace(config, concurrency=stored.concurrency) == stored
        if run.status == "completed" and unchanged and not night:
            write_files(workspace, db, run_id, run.scenario)
            yield None
            return
        if not config.single:
            config = replace(config, executor=executor_for(workspace, config, functions, stored.executor))
        check_routes(workspace.settings, config.routes.values(), config.caps)
        check_price(workspace.settings, config.definition, config.caps)
        if config.caps != stored.caps:
            check_new_caps(config.caps, stored.caps, claims.total(db, run_id))
        with closing(_reopened_scenario(env, db, run_id, config, functions)) as scenario:
            _reopen(db, run, config)
            log = EventLog(workspace, db, run_id, env.listener)
            doubt = claims.in_doubt(db, run_id, live=False)
            log.emit(
                "run_resumed", f"Resuming {run_id}, with {count(doubt, 'call')} in doubt.", in_doubt=doubt
            )
            for moved in moved_addresses(workspace.settings, config.routes):
                log.warn(moved)
            _warn_of_newer_data(log, run, config)
            follow_epoch(log, scenario.epoch)
            if config.generations != stored.generations and runs.state(db, run_id).trial is not None:
                log.warn("The run's trial has begun, so it is finished now; a new run goes on learning.")
            with _running(env, log, config, scenario) as live:
                if unchanged:  # or its plan no longer holds
                    live.pace.rollouts = (runs.last_event(db, run_id, "run_started") or {}).get("rollouts")
                yield live


def _warn_of_newer_data(log: EventLog, run: Run, config: RunConfig) -> None:
    options = options_of(config.definition)
    if not (options and options.path and (file := log.workspace.path(options.path)).is_file()):
        return
    if stamp(datetime.fromtimestamp(file.stat().st_mtime, UTC)) > run.created_at:
        log.warn(
            f"{options.path} was saved after this run began, and the run goes on with the rows as they were. "
            f"For today's rows, start a new one: autoctx run {shlex.quote(run.scenario)}"
        )


def _reopened_scenario(
    env: RunEnvironment, db: Database, run_id: str, config: RunConfig, functions: Functions
) -> Scenario:
    """Open a stored run's scenario within what its cap has left.

    An import that fails is charged too, or each try to resume could spend that much again.
    """
    cap = config.caps.max_usd
    bill = ImportBill(cap and max(0.0, cap - claims.total(db, run_id).usd))
    try:
        return open_scenario(config.definition, env.workspace, replace(functions, bill=bill))
    except BaseException:
        with closing(Accounts(db, run_id, config.caps, env.started)) as accounts:
            bill.settle(accounts)
        raise


def check_new_caps(caps: Caps, before: Caps, spent: Charge) -> None:
    if cap := caps.broken_by(spent):
        raise InputError(f"It has already used more than that {flag(cap)}. Give a higher one.")
    if caps.max_usd is not None and before.max_usd is None and spent.unpriced:
        raise InputError("It has made calls of unknown price, so it cannot be held to --max-usd.")


def _extended(config: RunConfig, extension: ResumeOptions) -> RunConfig:
    if extension["price"]:
        raise InputError("Prices are fixed when a run starts, since its earlier calls were charged by them.")
    return replace(
        config,
        caps=config.caps.updated(extension),
        generations=config.generations if extension["gens"] is None else extension["gens"],
        concurrency=extension["concurrency"] or config.concurrency,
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
def _running(
    env: RunEnvironment, log: EventLog, config: RunConfig, scenario: Scenario
) -> Iterator[RunContext]:
    """Yield the run's context. Whatever ends the run before it has finished, its row says so."""

    def cut_short(ending: Ending) -> None:
        if runs.get(log.db, log.run_id).status == "running":
            finish(log, ending)

    try:
        write_knowledge(log.workspace, log.db, config.definition.name)
        with spending(log, config, env.started, env.stop) as models:
            scenario.charge_loading(models)
            run = RunContext(config, scenario, models, log)
            with nullcontext() if config.night else shown(run.progress):  # a night's runs take turns
                yield run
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
    except BaseException as error:
        if is_suspension(error):
            cut_short(Ending("stopped", stopped=True))
        raise


Reader = Callable[[Workspace], Source]
"""For a scenario that its name does not describe."""


def job_source(
    env: RunEnvironment, scenario: str, options: Mapping[str, Any]
) -> tuple[Source, Mapping[str, Any]]:
    """Return a job's source. One that brings an `output` has that revised against the scenario's rubric."""
    if "output" not in options:
        return scenario, options
    spec = judged_task(env.workspace, env.reader(), scenario)
    if spec is None:
        raise InputError(f"{scenario} has no rubric, so there is nothing to revise an output against.")
    rest = {name: value for name, value in options.items() if name != "output"}
    return revision_of(spec, spec.prompt, options["output"]), rest


@contextmanager
def open_job(
    env: RunEnvironment,
    scenario: str,
    run_id: str,
    limits: Mapping[str, Any],
    seed: int | None,
    read: Reader | None,
    queued: bool = False,
) -> Iterator[RunContext | None]:
    """Open a deployment's run, which `up` may have taken from the queue.

    A queued job's options come from the store, so that an agent's command or URL never reaches Prefect.
    """
    db = Database(env.workspace.prepared_database())
    env, job = replace(env, db=db), jobs.find_queued(db, run_id)
    given = {name: value for name, value in limits.items() if value is not None}
    if runs.exists(db, run_id):
        opening = resume_run(env, run_id, given)
    elif queued and job is None:  # its caps have gone with it
        raise InputError(f"{run_id} was taken out of the queue.")
    else:
        options = {"seed": seed} | (job.options if job else {}) | given | {"run_id": run_id}
        opening = start_run(
            env, *((read(env.workspace), options) if read else job_source(env, scenario, options))
        )
    try:
        with opening as run:
            if job is None:  # so that `up` goes on with it after a crash
                jobs.enqueue(db, run_id, scenario, {}, 0)
            elif not jobs.find_queued(db, run_id):  # it was taken out while its data was read
                runs.request_stop(db, run_id)
            yield run
    except Exception as error:
        if job and not runs.exists(db, run_id):
            jobs.fail_queued(db, run_id, redact(explained(error)))
        raise
