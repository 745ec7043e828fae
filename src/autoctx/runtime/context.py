"""A live run: what its tasks work with, its lock and ledger, and how it ends."""

import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypeVar

from autoctx.core.case import Attempt, Case, by_unit
from autoctx.core.codec import decode, encode, seeded
from autoctx.core.errors import Halt, explained
from autoctx.core.examples import Viewer, redact
from autoctx.core.model import Spend
from autoctx.core.run import Pace, Position, Progress, RunConfig, Status, new_run_id
from autoctx.core.settings import unfollowed_warnings
from autoctx.core.student import routing_of
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace
from autoctx.ledger.accounts import Accounts, Stop
from autoctx.ledger.jobs import Jobs
from autoctx.ledger.ledger import Ledger
from autoctx.ledger.models import Models
from autoctx.providers import routing
from autoctx.reports.files import EventLog, Listener
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.reports.run_files import write_earlier_reports, write_history, write_run
from autoctx.runtime.config import create_run
from autoctx.scenarios.base import RolloutRunner, Scenario
from autoctx.search.proposers import Policy
from autoctx.search.state import Search, dead_ends
from autoctx.store import cases, jobs, locks, runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import digest

T = TypeVar("T")
VOTERS = 300


class RunContext:
    """All that the tasks of one run share.

    A plain class, since Prefect would walk every field of a dataclass on each task call.
    """

    def __init__(self, config: RunConfig, scenario: Scenario, models: Models, log: EventLog) -> None:
        self.scenario, self.models, self.log = scenario, models, log
        self.search_rules, self.trial_rules = scenario.search_rules, scenario.trial_rules
        self.accounts = models.accounts
        self.db, self.run_id, self.name = self.accounts.db, self.accounts.run_id, config.definition.name
        state = runs.state(self.db, self.run_id)
        self.leg = state.leg
        """How often the run has been extended after it completed. Each leg may have a trial."""
        self.search = decode(Search, state.search)
        self.dead_ends = dead_ends(self.db, self.name, self.search.epoch)
        self._bundles: dict[str, Bundle] = {}
        self._seen: set[str] = set()
        self.pace = Pace()
        self.policy = Policy(config.context_tokens, config.by_query, config.embeddings)
        self._read_cases(config)
        self.runner = RolloutRunner(scenario, models, self.viewer, len(self.learn) // 2)

    def _read_cases(self, config: RunConfig) -> None:
        self.config = config
        self.learn = cases.load(self.db, config.definition.learn)
        self.by_id = {case.id: case for case in self.learn}
        self.must_pass = [case for case in self.learn if case.must_pass]
        ordinary = [case for case in self.learn if not case.must_pass]
        self.learn_cycle = sorted(ordinary, key=lambda case: digest(config.seed, case.id))
        self.viewer = Viewer(self.learn)

    def use_split(self, config: RunConfig) -> None:
        """Go on with the learn and sealed cases of this config, as a run that resumed now would."""
        self._read_cases(config)
        self.runner.viewer = self.viewer
        for stale in ("sealed", "vote_accuracy"):
            vars(self).pop(stale, None)

    @cached_property
    def sealed(self) -> list[Case]:
        return cases.load(self.db, self.config.definition.sealed)

    @property
    def reflective(self) -> bool:
        """Whether rollouts are costly and the coach has a model. docs/architecture.md has what it changes."""
        return self.search_rules.costly and "coach" in self.config.routes

    @cached_property
    def vote_accuracy(self) -> float:
        """How often the other learn rows vote for a row's answer, as a sign of what examples could do."""
        from autoctx_runtime.precedents import Precedents

        rows = [case for case in self.learn_cycle[:VOTERS] if case.expected]
        if len(rows) < 2:
            return 0.0
        held, units = (
            [Component("precedent", case.input, case.expected or "") for case in rows],
            by_unit(rows),
        )
        return Precedents(held).agreement([[twin.mark for twin in units[case.unit]] for case in rows])

    @property
    def has_models_to_try(self) -> bool:
        """Whether the models of `--try-model` have yet to race."""
        return bool(self.config.try_models) and self.search.tried_model is None

    @property
    def learned_key(self) -> str:
        """The key of the committed step that says why learning ended."""
        return f"leg {self.leg}: learned"

    @property
    def procedure(self) -> str:
        """Name what the run does in place of learning and a trial, if anything.

        A student's trial that was cut off before its threshold was set can be resumed by itself.
        """
        routing = routing_of(self.bundle(self.config.candidate)) if self.config.candidate else None
        return self.scenario.procedure or ("route" if routing and not routing.cases else "")

    @property
    def position(self) -> Position:
        return Position(self.accounts.paid, self.accounts.seconds, self.search.generation)

    def progress(self) -> Progress:
        """Say how far the run has come. It takes no lock, so any thread may ask."""
        return self.pace.progress(self.position, self.config.caps, self.config.generations)

    def bundle(self, bundle_digest: str) -> Bundle:
        if bundle_digest not in self._bundles:
            self._bundles[bundle_digest] = scenarios.load_bundle(self.db, bundle_digest)
        return self._bundles[bundle_digest]

    def is_draft_of(self, draft: str, served: str) -> bool:
        """Return whether a draft adds nothing to a served bundle. A draft holds no student."""
        return draft in (served, self.bundle(served).teacher.digest)

    def rng(self, number: int, *purpose: object) -> random.Random:
        """Return a seeded generator. With the cursor in its seed, a later run does not repeat this one."""
        return seeded(self.config.seed, self.search.cursor, number, *purpose)

    def recalled(self, key: str, kind: type[T]) -> T | None:
        stored = runs.step(self.db, self.run_id, key)
        return None if stored is None else decode(kind, stored)

    def once(self, key: str, kind: type[T], work: Callable[[], T]) -> T:
        """Do the work once and commit its result.

        A read of the clock, a cap or shared state is then the same on resume.
        """
        stored = runs.step(self.db, self.run_id, key)
        if stored is None:
            stored = encode(work())
            runs.commit_step(self.db, self.run_id, key, stored)
        return decode(kind, stored)

    def halt_on_request(self) -> None:
        self.accounts.check_for_stop()
        if self.accounts.halted:
            raise Halt(self.accounts.halted)

    def emit(self, event: str, message: str, **data: Any) -> None:
        self.log.emit(event, message, **data)

    def play_learn(self, bundle: Bundle, played: Sequence[Case]) -> list[Attempt]:
        """Attempt learn cases, and mark them as seen, so that none is ever sealed. Trials use `runner`."""
        cases.mark_seen(self.db, sorted({case.mark for case in played} - self._seen))
        self._seen.update(case.mark for case in played)
        outcomes = self.runner.outcomes(bundle, played)
        if broken := next((outcome for outcome in outcomes if outcome.error), None):
            self.log.warn(broken.feedback, kind=broken.feedback[:24])
        if unseen := self.scenario.why_unseen():
            self.log.warn(unseen, kind="prompt unseen")
        return [Attempt(case, outcome) for case, outcome in zip(played, outcomes, strict=True)]


@dataclass(frozen=True)
class Ending:
    stop_reason: str
    note: str | None = None
    stopped: bool = False

    @classmethod
    def of_halt(cls, halt: Halt) -> "Ending":
        return cls(halt.reason, stopped=halt.on_request)

    @classmethod
    def of_error(cls, error: Exception) -> "Ending":
        return cls("error", redact(explained(error)))

    @property
    def status(self) -> Status:
        return "failed" if self.stop_reason == "error" else "stopped" if self.stopped else "completed"


def finish(log: EventLog, ending: Ending) -> RunResult:
    """Record a run's end.

    What is served is written first, since after a kill nothing goes back to a run that has ended.
    """
    db, run_id = log.db, log.run_id
    try:
        write_knowledge(log.workspace, db, runs.get(db, run_id).scenario)
    finally:
        runs.update(db, run_id, status=ending.status, stop_reason=ending.stop_reason, note=ending.note)
    write_history(log)
    result = result_of(db, run_id)
    log.emit("run_finished", "\n".join(result.summary()), **asdict(result))
    write_run(log.workspace, log.db, log.run_id)
    write_earlier_reports(log.workspace, db, run_id)
    return result


def write_files(workspace: Workspace, db: Database, run_id: str, name: str) -> None:
    write_knowledge(workspace, db, name)
    write_history(EventLog(workspace, db, run_id, None))
    write_run(workspace, db, run_id)


def is_suspension(error: BaseException) -> bool:
    """Return whether Prefect's Suspend raised this. Read as a crash, it would have `up` go on."""
    return type(error).__name__ == "Pause"  # by name, since this layer does not import Prefect


meter: ContextVar[Callable[[Database, str], None] | None] = ContextVar("meter", default=None)
"""Told of each run before it spends, for a caller that holds several runs to one cap."""


@contextmanager
def owning(db: Database, run_id: str) -> Iterator[None]:
    lock = locks.take(db, "run", run_id)
    if lock is None:
        raise InputError(
            f"The run {run_id!r} is already running in another process. "
            f"Follow it with `autoctx watch {run_id}`, or end it with `autoctx stop {run_id}`."
        )
    try:
        yield
    finally:
        lock.release()


@contextmanager
def spending(log: EventLog, config: RunConfig, started: float, stop: Stop | None = None) -> Iterator[Models]:
    """Open a run's ledger. Without a `stop` that others share, the run takes Ctrl-C for itself."""
    settings = log.workspace.settings
    if tell := meter.get():
        tell(log.db, log.run_id)
    accounts = Accounts(log.db, log.run_id, config.caps, started, stop, routing.rates(settings))
    ledger = Ledger(accounts, config.concurrency, config.max_retries)
    told: set[str] = set()

    def show() -> None:
        accounts.check_for_stop()  # calls that are backing off make no claim, and would not notice
        if accounts.halted == "interrupted":
            log.warn("Finishing the calls in flight. Press Ctrl-C again to leave them in doubt.")
        for why in ledger.retries[:]:
            if why not in told:
                told.add(why)
                log.emit("call_retried", f"A call {why}.")
        paid = Spend.of(accounts.paid)
        log.tick(
            paid.so_far() if paid.calls or paid.rollouts else "waiting for a first answer", spend=asdict(paid)
        )

    ledger.on_wait = show
    models = Models(ledger, settings)
    models.jobs = Jobs(ledger, accounts, config, log.workspace)
    if config.executor.rental and (left := [r for r in jobs.open_rentals(log.db) if r.run_id != log.run_id]):
        log.warn(
            f"The sandbox request {left[0].label} of {left[0].run_id} is still open, and may be costing "
            "money. Resume that run, or see `autoctx sandboxes list`."
        )
    with (
        closing(accounts),
        closing(models.jobs),
        nullcontext() if stop else accounts.stop.on_signal(signal.SIGINT, lambda: "interrupted"),
        log.db.bursts(),
    ):
        yield models


@contextmanager
def metered_run(
    workspace: Workspace, kind: str, config: RunConfig, epoch: str, listener: Listener | None
) -> Iterator[tuple[EventLog, Models]]:
    """Open a ledger for work outside the loop.

    It needs no resume: what was finished replays when asked again.
    """
    started, db, run_id, status = (
        time.monotonic(),
        Database(workspace.prepared_database()),
        new_run_id(kind),
        "failed",
    )
    with owning(db, run_id):
        create_run(db, run_id, kind, config, epoch)
        log = EventLog(workspace, db, run_id, listener)
        for warning in () if kind == "design" else unfollowed_warnings(workspace.settings.names):
            log.warn(warning)  # a design is followed by a run, which says so itself
        try:
            with spending(log, config, started) as models:
                yield log, models
            status = "completed"
        except Halt as halt:
            raise AutoctxError(cut_short(halt)) from halt
        finally:
            runs.update(db, run_id, status=status)


def cut_short(halt: Halt) -> str:
    why = "was interrupted" if halt.on_request else f"reached {flag(halt.reason)}"
    return f"The work {why}. Run it again to go on; remembered answers cost nothing."
