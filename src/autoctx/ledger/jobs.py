"""Work that runs as a job on a host. Its claim outlives a kill: the next process takes it up and collects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError, Halt
from autoctx.core.hashing import digest
from autoctx.core.run import Executor, RunConfig
from autoctx.core.spend import Charge
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import Done, Host, Job, Local, Ssh
from autoctx.executors.processes import Processes
from autoctx.ledger.books import JOB
from autoctx.ledger.ledger import Ledger
from autoctx.store import rentals
from autoctx.store.claims import Claim, Result


@dataclass(frozen=True)
class Harvest:
    """What a job brings back: results to be remembered under their own keys, and their cost in all."""

    results: list[Result] = field(default_factory=list)
    charge: Charge = field(default_factory=Charge)
    halt: str | None = None
    error: str | None = None


def own_host(executor: Executor, workspace: Workspace, processes: Processes) -> Host:
    return Ssh(executor, processes) if executor.mode == "ssh" else Local(workspace.runs / ".jobs", processes)


class Jobs:
    def __init__(self, ledger: Ledger, config: RunConfig, workspace: Workspace) -> None:
        self.ledger, self.books, self.executor = ledger, ledger.books, config.executor
        self.definition, self._settings = config.definition, workspace.settings
        self._processes = Processes(workspace.root, workspace.settings.environ)
        self._host = own_host(config.executor, workspace, self._processes)

    def close(self) -> None:
        self._processes.close()

    @property
    def progress(self) -> str:
        return self._host.progress

    @property
    def rent(self) -> float:
        """The most that a job's host can cost."""
        return self.executor.rental.most_usd if self.executor.rental else 0.0

    def fill(self, name: object, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> bool:
        """Runs a job and stores its results. `name` must be the same when the run is resumed.

        Returns False for a job that had finished before. That may not have covered everything, and
        then the caller asks again under its next name.
        """
        key = digest("job", self.books.run_id, name)
        earlier = self.books.recall(key)
        stored = earlier or self.ledger.gather(lambda _: self._work(key, job, reserve, read), [None])[0]
        harvest = decode(Harvest, stored.value)
        for result in harvest.results:
            if result.state == "done" or stored.number >= self.books.failures_from:
                claim = self.ledger.claim(result.key, "rollout", Charge())
                if isinstance(claim, Claim):
                    self.books.commit(replace(result, number=claim.number, charge=Charge()))
        if not earlier and (harvest.error or harvest.halt):
            raise AutoctxError(harvest.error) if harvest.error else Halt(harvest.halt or "")
        return not earlier

    def _work(self, key: str, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> Result:
        claim = self.ledger.claim(key, JOB, reserve.plus(Charge(usd=self.rent)))
        if isinstance(claim, Result):
            return claim
        job_id, rented = digest(key, claim.number), rentals.of_claim(self.books.db, *self._name(claim))
        try:
            if rented or self.executor.rental:
                harvest = self._rented(claim, job, reserve, read)
            else:
                harvest = _read(self._host.run(job_id, job, self.books.seconds_left), reserve, read)
            result = Result(claim.number, key, "done", encode(harvest), harvest.charge)
            self.books.commit(result)
        except BaseException:
            self.books.abandon(claim)
            raise
        if not self.executor.rental:
            self._host.forget(job_id)
        return result

    def _name(self, claim: Claim) -> tuple[str, int]:
        return self.books.run_id, claim.number

    def _rented(self, claim: Claim, job: Job, reserve: Charge, read: Callable[[Done], Harvest]) -> Harvest:
        from autoctx.ledger import renting  # the SDK is an extra

        books = self.books
        request = renting.rent(
            books.db, self._settings, self.executor, self._name(claim), job, books.seconds_left
        )
        if request.result:
            harvest = _read(decode(Done, request.result), reserve, read)
        else:
            harvest = Harvest(charge=reserve if request.readings else Charge())
            if request.fault == renting.OUT_OF_TIME:
                harvest = replace(harvest, halt="max_minutes")
            else:
                harvest = replace(
                    harvest, error=f"The request {request.label} gave nothing: {request.fault}."
                )
        return replace(harvest, charge=harvest.charge.plus(Charge(usd=request.usd or 0.0)))


def _read(done: Done, reserve: Charge, read: Callable[[Done], Harvest]) -> Harvest:
    """Nobody knows how far a failed job got, so it is charged what it reserved."""
    try:
        return read(done)
    except AutoctxError as error:
        return Harvest(charge=reserve, error=str(error))
