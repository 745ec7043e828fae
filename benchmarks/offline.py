"""The product's own generations around a stand-in agent, without Prefect or claims, for speed."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from prefect import Task

from autoctx.core.case import Case, Outcome
from autoctx.core.model import Charge
from autoctx.core.options import RunOptions, checked
from autoctx.core.run import Definition
from autoctx.core.workspace import Workspace
from autoctx.gates.budget import split
from autoctx.ledger.accounts import Accounts
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.reports.files import EventLog
from autoctx.runtime import start
from autoctx.runtime.config import configure
from autoctx.runtime.context import RunContext
from autoctx.runtime.sources.load import Prepared
from autoctx.scenarios.base import Scenario
from autoctx.store import cases
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle

Agent = Callable[[Bundle, Case], Outcome]


class StandIn(Scenario):
    epoch = "stand-in"

    def __init__(self, agent: Agent) -> None:
        self.agent, self.known = agent, {}

    def baseline(self) -> Bundle:
        return Bundle()

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        key, accounts = (bundle.digest, case.id), models.ledger.accounts
        if key not in self.known:
            self.known[key], accounts.total = (
                self.agent(bundle, case),
                accounts.total.plus(Charge(rollouts=1)),
            )
        return self.known[key]


@contextmanager
def session_for(agent: Agent, rows: list[Case], **options: object) -> Iterator[RunContext]:
    with ExitStack() as stack:
        stack.enter_context(patch.object(Task, "__call__", lambda task, *a, **k: task.fn(*a, **k)))
        place = Workspace(stack.enter_context(tempfile.TemporaryDirectory()))
        db, (learn, sealed) = Database(place.database, create=False), split(rows, ())
        db.locks.mkdir(parents=True)
        definition = Definition("task", "stand-in", "{}", cases.digest_of(learn), cases.digest_of(sealed))
        prepared = Prepared(definition, StandIn(agent), learn, sealed, {}, [])
        config = configure(place, prepared, checked(RunOptions, options))
        start.register(place, db, "run", config, prepared)
        models = Models(Ledger(Accounts(db, "run", config.caps, time.monotonic()), 1, 0), place.settings)
        models.jobs = Jobs(models.ledger, models.ledger.accounts, config, place)
        yield RunContext(config, prepared.scenario, models, EventLog(place, db, "run", None))
