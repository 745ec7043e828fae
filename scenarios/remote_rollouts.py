"""Plays rollouts on a remote host. It sends back its calls' results, from which they replay here."""

import itertools
from collections.abc import Sequence

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError
from autoctx.core.spend import Caps, Charge
from autoctx.executors.hosts import Done, Job
from autoctx.ledger.jobs import Harvest, Jobs
from autoctx.ledger.models import Models
from autoctx.ledger.notebook import Notebook
from autoctx.scenarios import remote_player
from autoctx.scenarios.agent_scenario import AgentScenario
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.rollouts import Rollouts
from autoctx.store.claims import Result

Turn = tuple[Bundle, Case]
LARGEST_BATCH = 200
JOB_SECONDS = 86_400.0
"""Each call has a limit of its own."""


class _Unknown(Exception):
    pass


def play(scenario: Scenario, turns: Sequence[Turn], models: Models) -> list[Outcome]:
    batches = (turns[start : start + LARGEST_BATCH] for start in range(0, len(turns), LARGEST_BATCH))
    return [outcome for batch in batches for outcome in _play(scenario, batch, models)]


def _play(scenario: Scenario, turns: Sequence[Turn], models: Models) -> list[Outcome]:
    jobs, name = models.jobs, [scenario.epoch, *((bundle.digest, case.id) for bundle, case in turns)]
    found: dict[Turn, Outcome] = {}
    known: dict[str, Result] = {}

    def recall(key: str) -> Result:
        if (result := jobs.books.recall(key)) is None:
            raise _Unknown
        return known.setdefault(key, result)

    replaying = Models(Notebook(jobs.books.caps, recall).ledger(1, 0), models.settings)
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
    """An estimate, for a job that ends in doubt. The caps are kept call by call, on the host."""
    if not (isinstance(scenario, AgentScenario) and scenario.own_agent):
        return Charge(rollouts=len(turns))
    calls, price = len(turns) * scenario.answers_per_rollout, scenario.options.usd_per_rollout
    return Charge(calls, len(turns), usd=calls * (price or 0.0), unpriced=calls * (price is None))


def _job(scenario: Scenario, turns: Sequence[Turn], known: dict[str, Result], jobs: Jobs) -> Job:
    caps, total = jobs.books.caps, jobs.books.total.plus(jobs.books.in_jobs, -1).plus(Charge(usd=jobs.rent))
    left = {cap: limit - n for cap, n in total.by_cap.items() if (limit := getattr(caps, cap)) is not None}
    pace = jobs.ledger.concurrency, jobs.ledger.max_retries
    order = remote_player.Order(
        Rollouts.of(jobs.definition, scenario.epoch, turns, Caps(**left), *pace), known
    )
    arguments = ["-P", "-m", remote_player.__name__, "{job}/order.json"]
    return Job(arguments, {"order.json": encode(order)}, JOB_SECONDS, jobs.executor.folder)


def _read(done: Done) -> Harvest:
    output = done.checked("Rollouts need autoctx on the remote host, and failed there")
    return decode(Harvest, output.rpartition("\n")[2])
