"""The product's own generations around a stand-in agent, without Prefect or claims, for speed."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from prefect import Task

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.run import Definition
from autoctx.core.spend import Charge
from autoctx.core.workspace import Workspace
from autoctx.gates.split import split
from autoctx.launch import opening
from autoctx.launch.configuration import configure
from autoctx.launch.options import Options
from autoctx.launch.preparation import Prepared
from autoctx.ledger.books import Books
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.reports.events import EventLog
from autoctx.scenarios.base import Scenario
from autoctx.store import cases
from autoctx.store.database import Database
from autoctx.tasks.session import Session

Agent = Callable[[Bundle, Case], Outcome]


class StandIn(Scenario):
    epoch = "stand-in"

    def __init__(self, agent: Agent) -> None:
        self.agent, self.known = agent, {}

    def baseline(self) -> Bundle:
        return Bundle()

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        key, books = (bundle.digest, case.id), models.ledger.books
        if key not in self.known:
            self.known[key], books.total = self.agent(bundle, case), books.total.plus(Charge(rollouts=1))
        return self.known[key]


@contextmanager
def session_for(agent: Agent, rows: list[Case], **options: object) -> Iterator[Session]:
    with ExitStack() as stack:
        stack.enter_context(patch.object(Task, "__call__", lambda task, *a, **k: task.fn(*a, **k)))
        place = Workspace(stack.enter_context(tempfile.TemporaryDirectory()))
        db, (learn, sealed) = Database(place.database, create=False), split(rows, ())
        db.locks.mkdir(parents=True)
        definition = Definition("task", "stand-in", "{}", cases.digest_of(learn), cases.digest_of(sealed))
        prepared = Prepared(definition, StandIn(agent), learn, sealed, {}, [])
        config = configure(place, prepared, Options(**options))
        opening.register(place, db, "run", config, prepared)
        models = Models(Ledger(Books(db, "run", config.caps, time.monotonic()), 1, 0), place.settings)
        models.jobs = Jobs(models.ledger, config, place)
        yield Session(config, prepared.scenario, models, EventLog(place, db, "run", None))
