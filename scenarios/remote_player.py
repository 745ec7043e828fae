"""Plays a batch of rollouts on another machine.

On a remote host this module runs as a program, and prints every call's result. The run stores those, and the
rollouts replay from them at home.
"""

import itertools
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.case import Case, Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.errors import Halt
from autoctx.core.model import Caps, Charge
from autoctx.core.run import Definition
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import Done, Job
from autoctx.gateway.billing import ImportBill
from autoctx.ledger.jobs import JobResults, Jobs
from autoctx.ledger.ledger import Claims, Ledger
from autoctx.ledger.models import Models
from autoctx.ledger.remote import MemoryAccounts
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.registry import open_scenario
from autoctx.store.claims import Result
from autoctx_runtime import secrets
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.version import VERSION


@dataclass(frozen=True)
class Rollouts:
    version: str
    definition: Definition
    epoch: str
    caps: Caps
    concurrency: int
    max_retries: int
    bundles: list[Bundle]
    turns: list[tuple[int, Case]]
    """Each with the place of its bundle."""

    @classmethod
    def of(
        cls,
        definition: Definition,
        epoch: str,
        turns: Sequence[tuple[Bundle, Case]],
        caps: Caps,
        concurrency: int,
        max_retries: int,
    ) -> "Rollouts":
        places = {bundle: place for place, bundle in enumerate(dict.fromkeys(bundle for bundle, _ in turns))}
        placed = [(places[bundle], case) for bundle, case in turns]
        return cls(VERSION, definition, epoch, caps, concurrency, max_retries, [*places], placed)

    def open(self, workspace: Workspace, accounts: Claims, max_usd: float | None) -> Scenario:
        """Open the scenario as this machine has it, which must be the run's. That may cost `max_usd`."""
        if self.version != VERSION:
            raise InputError(f"it has autoctx {VERSION}, and the run {self.version}. Install the same.")
        bill = ImportBill(max_usd)
        try:
            scenario = open_scenario(self.definition, workspace, Functions(bill=bill))
        finally:
            bill.settle(accounts)
        if scenario.epoch != self.epoch:
            scenario.close()
            raise InputError(
                f"the agent, scorer or scenario in {workspace.root} differs from the run's. Copy it."
            )
        return scenario

    def play(self, scenario: Scenario, models: Models) -> list[Outcome]:
        for _, case in self.turns:
            secrets.spare(case.expected or "")
        return models.ledger.gather(lambda t: scenario.rollout(self.bundles[t[0]], t[1], models), self.turns)


@dataclass(frozen=True)
class Order:
    rollouts: Rollouts
    """Its caps are what is left of the run's."""
    known: dict[str, Result]
    """Calls of these rollouts that have been paid for already."""
    rates: dict[str, float]
    """Requests per minute, by endpoint."""


def play_order(order: Order) -> JobResults:
    rollouts, workspace, ending = order.rollouts, Workspace(), JobResults()
    accounts = MemoryAccounts(rollouts.caps, order.known.get, order.rates)
    models = Models(Ledger(accounts, rollouts.concurrency, rollouts.max_retries), workspace.settings)
    try:
        with closing(rollouts.open(workspace, accounts, rollouts.caps.max_usd)) as scenario:
            rollouts.play(scenario, models)
    except Halt as halt:
        ending = JobResults(halt=halt.reason)
    except AutoctxError as error:
        ending = JobResults(error=f"On the remote host: {error}")
    return replace(ending, results=list(accounts.results.values()), charge=accounts.total)


if __name__ == "__main__":
    sys.stdout.buffer.write(
        b"\n" + encode(play_order(decode(Order, Path(sys.argv[1]).read_text("utf-8")))).encode()
    )


Turn = tuple[Bundle, Case]
LARGEST_BATCH = 200
JOB_SECONDS = 86_400.0
"""Each call has a limit of its own."""


class _Unknown(Exception):
    pass


def play_remotely(scenario: Scenario, turns: Sequence[Turn], models: Models) -> list[Outcome]:
    batches = (turns[start : start + LARGEST_BATCH] for start in range(0, len(turns), LARGEST_BATCH))
    return [outcome for batch in batches for outcome in _play(scenario, batch, models)]


def _play(scenario: Scenario, turns: Sequence[Turn], models: Models) -> list[Outcome]:
    jobs, name = models.jobs, [scenario.epoch, *((bundle.digest, case.id) for bundle, case in turns)]
    found: dict[Turn, Outcome] = {}
    known: dict[str, Result] = {}

    def recall(key: str) -> Result:
        if (result := jobs.accounts.recall(key)) is None:
            raise _Unknown
        return known.setdefault(key, result)

    replaying = Models(Ledger(MemoryAccounts(jobs.accounts.caps, recall, {}), 1, 0), models.settings)
    fresh = False
    for attempt in itertools.count():
        missing = []
        for turn in (turn for turn in turns if turn not in found):
            try:
                found[turn] = scenario.rollout(*turn, replaying)
            except _Unknown:
                missing.append(turn)
        if not missing:
            break
        if fresh:
            raise AutoctxError("The remote host's results do not fit here. Is the scenario the same there?")
        job = _job(scenario, missing, known, jobs)
        fresh = jobs.fill([name, attempt], job, _reserve(scenario, missing), _read)
    return [found[turn] for turn in turns]


def _reserve(scenario: Scenario, turns: Sequence[Turn]) -> Charge:
    """Estimate the cost of a job, in case it ends in doubt. The caps are kept call by call, on the host."""
    if not (isinstance(scenario, AgentScenario) and scenario.own_agent):
        return Charge(rollouts=len(turns))
    calls, price = len(turns) * scenario.answers_per_rollout, scenario.options.usd_per_rollout
    return Charge(calls, len(turns), usd=calls * (price or 0.0), unpriced=calls * (price is None))


def _job(scenario: Scenario, turns: Sequence[Turn], known: dict[str, Result], jobs: Jobs) -> Job:
    caps, total = (
        jobs.accounts.caps,
        jobs.accounts.total.plus(jobs.accounts.in_jobs, -1).plus(Charge(usd=jobs.rent)),
    )
    left = {cap: limit - n for cap, n in total.by_cap.items() if (limit := getattr(caps, cap)) is not None}
    pace = jobs.ledger.concurrency, jobs.ledger.max_retries
    order = Order(
        Rollouts.of(jobs.definition, scenario.epoch, turns, Caps(**left), *pace),
        known,
        {**jobs.accounts.rates},
    )
    arguments = ["-P", "-m", __name__, "{job}/order.json"]
    return Job(arguments, {"order.json": encode(order)}, JOB_SECONDS, jobs.executor.folder)


def _read(done: Done) -> JobResults:
    output = done.checked("Rollouts need autoctx on the remote host, and failed there")
    return decode(JobResults, output.rpartition("\n")[2])
