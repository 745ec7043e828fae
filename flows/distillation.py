"""Export, experiment, train, route, prove. The last two are a run of the scenario that the student is for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autoctx.core.errors import Halt
from autoctx.core.run import Event
from autoctx.core.student import Routing, routing_of, trial_run
from autoctx.core.workspace import Workspace
from autoctx.flows.learning import learn
from autoctx.flows.promotion import promotion
from autoctx.launch import opening
from autoctx.launch.options import caps_left
from autoctx.ledger.stop import Stop
from autoctx.providers.routing import price_flags
from autoctx.scenarios.registry import load_plugin
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.store import bundles, runs, scenarios
from autoctx.tasks.ending import Ending, finish
from autoctx.tasks.routing import paired, route
from autoctx.tasks.session import Session
from autoctx.tasks.training import export, train, watched


def distil(session: Session, study: RecipeStudy) -> Ending:
    export(session, study)
    with watched(session):
        learn(session)
        model = train(session, study)
    if study.options.route:
        with _trial(session, study, model) as trial:
            if trial:
                finish(trial.log, prove(trial, model))
        ended = runs.get(session.db, trial_run(session.run_id, model))
        if ended.stop_reason != "trained":
            raise Halt("max_minutes" if ended.stop_reason == "deadline" else ended.stop_reason or "stopped")
    return Ending("trained")


def unrouted(session: Session) -> str | None:
    """The student of a trial that was cut off before its threshold was set, and is resumed by itself."""
    routing = routing_of(session.bundle(session.config.candidate)) if session.config.candidate else None
    return routing.model if routing and not routing.cases else None


def prove(trial: Session, model: str) -> Ending:
    try:
        return Ending("trained", route(trial, model) or promotion(trial))
    except Halt as halt:
        return Ending.of_halt(halt)


@contextmanager
def _trial(session: Session, study: RecipeStudy, model: str) -> Iterator[Session | None]:
    """It has what is left of this run's caps, and stops with it. None when it has finished before."""
    db, books, name, run_id = (
        session.db,
        session.books,
        study.options.scenario,
        trial_run(session.run_id, model),
    )
    if runs.exists(db, run_id) and runs.get(db, run_id).stop_reason == "trained":
        yield None
        return

    def probe() -> str | None:
        books.check_for_stop()
        return books.halted or ("deadline" if books.seconds_left <= 0 else None)

    def tell(event: Event) -> None:
        if event.event not in ("run_started", "run_resumed", "run_finished"):
            for listener in session.log.listeners:
                listener(event)

    place, stop = Workspace(session.log.workspace.root), Stop()
    place.settings.override("train", "local", "EXECUTOR_MODE")  # the model is here, wherever it was trained
    stop.probe, host = probe, opening.Host(place, tell, db, stop)
    caps = vars(session.config.caps) | {"max_minutes": None}
    given: dict[str, Any] = caps_left(caps, books.spend, 0, "the student's trial")
    given |= {key: function for key, function in vars(study.functions).items() if function}
    if runs.exists(db, run_id):
        with opening.reopened(host, run_id, given) as trial:
            yield trial
        return
    given |= {
        "gens": 0,
        "run_id": run_id,
        "seed": study.options.seed,
        "concurrency": study.options.concurrency,
    }
    given["price"] = price_flags(session.config.routes.values())
    with opening.begun(host, name, given, _candidate(session, name, model)) as trial:
        yield trial


def _candidate(session: Session, name: str, model: str) -> str:
    """Until its threshold is set, the candidate has the student answer everything."""
    db = session.db
    saved = scenarios.find(db, name)
    teacher = bundles.load(db, scenarios.served(db, name)).teacher if saved else load_plugin(name).baseline()
    bundles.save(db, teacher, None, "baseline")
    bundles.save(db, pair := paired(teacher, Routing(model)), teacher.digest, "route")
    return pair.digest
