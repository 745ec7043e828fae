"""Jobs through the ledger: a training, or a batch for the kernel worker or a remote host.

A job's claim outlives a kill: the next process takes it up and collects the work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from autoctx.core.codec import decode, encode
from autoctx.core.errors import Halt
from autoctx.core.model import Charge
from autoctx.core.run import Executor, RunConfig
from autoctx.core.workspace import Workspace
from autoctx.executors.hosts import JOBS, Done, Host, Job, Local, Ssh
from autoctx.executors.process import Processes
from autoctx.ledger.accounts import Accounts
from autoctx.ledger.ledger import Ledger
from autoctx.store import jobs
from autoctx.store.claims import JOB, Claim, Result
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import digest


@dataclass(frozen=True)
class JobResults:
    """What a job brings back: results to be remembered under their own keys, and their cost in all."""

    results: list[Result] = field(default_factory=list)
    charge: Charge = field(default_factory=Charge)
    halt: str | None = None
    error: str | None = None


def own_host(executor: Executor, workspace: Workspace, processes: Processes) -> Host:
    return Ssh(executor, processes) if executor.mode == "ssh" else Local(workspace.runs / JOBS, processes)


class Jobs:
    def __init__(self, ledger: Ledger, accounts: Accounts, config: RunConfig, workspace: Workspace) -> None:
        self.ledger, self.accounts, self.executor = ledger, accounts, config.executor
        self.definition, self._settings = config.definition, workspace.settings
        self._processes = Processes(workspace.root, workspace.settings.environ)
        self._workspace = workspace

    @cached_property
    def _host(self) -> Host:
        return own_host(self.executor, self._workspace, self._processes)

    def close(self) -> None:
        self._processes.close()

    @property
    def progress(self) -> str:
        return self._host.progress

    @property
    def rent(self) -> float:
        """The most that a job's host can cost."""
        return self.executor.rental.most_usd if self.executor.rental else 0.0

    def fill(self, name: object, job: Job, reserve: Charge, read: Callable[[Done], JobResults]) -> bool:
        """Run a job and store its results. `name` must be the same when the run is resumed.

        Returns False for a job that had finished before. That may not have covered everything, and then the
        caller asks again under its next name.
        """
        key = digest("job", self.accounts.run_id, name)
        earlier = self.accounts.recall(key)
        stored = earlier or self.ledger.gather(lambda _: self._work(key, job, reserve, read), [None])[0]
        harvest = decode(JobResults, stored.value)
        for result in harvest.results:
            if result.state == "done" or stored.number >= self.accounts.failures_from:
                claim = self.ledger.claim(result.key, "rollout", Charge())
                if isinstance(claim, Claim):
                    self.accounts.commit(replace(result, number=claim.number, charge=Charge()))
        if not earlier and (harvest.error or harvest.halt):
            raise AutoctxError(harvest.error) if harvest.error else Halt(harvest.halt or "")
        return not earlier

    def _work(self, key: str, job: Job, reserve: Charge, read: Callable[[Done], JobResults]) -> Result:
        claim = self.ledger.claim(key, JOB, reserve.plus(Charge(usd=self.rent)))
        if isinstance(claim, Result):
            return claim
        job_id, rented = digest(key, claim.number), jobs.rental_of_claim(self.accounts.db, *self._name(claim))
        try:
            if rented or self.executor.rental:
                harvest = self._rented(claim, job, reserve, read)
            else:
                harvest = _read(self._host.run(job_id, job, self.accounts.seconds_left), reserve, read)
            result = Result(claim.number, key, "done", encode(harvest), harvest.charge)
            self.accounts.commit(result)
        except BaseException:
            self.accounts.abandon(claim)
            raise
        if not self.executor.rental:
            self._host.forget(job_id)
        return result

    def _name(self, claim: Claim) -> tuple[str, int]:
        return self.accounts.run_id, claim.number

    def _rented(
        self, claim: Claim, job: Job, reserve: Charge, read: Callable[[Done], JobResults]
    ) -> JobResults:
        from autoctx.ledger import renting  # the SDK is an extra

        accounts = self.accounts
        request = renting.rent(
            accounts.db, self._settings, self.executor, self._name(claim), job, accounts.seconds_left
        )
        if request.result:
            harvest = _read(decode(Done, request.result), reserve, read)
        else:
            harvest = JobResults(charge=reserve if request.readings else Charge())
            if request.fault == renting.OUT_OF_TIME:
                harvest = replace(harvest, halt="max_minutes")
            else:
                harvest = replace(
                    harvest, error=f"The request {request.label} gave nothing: {request.fault}."
                )
        return replace(harvest, charge=harvest.charge.plus(Charge(usd=request.usd or 0.0)))


def _read(done: Done, reserve: Charge, read: Callable[[Done], JobResults]) -> JobResults:
    """Read a job's results. Nobody knows how far a failed one got, so it is charged what it reserved."""
    try:
        return read(done)
    except AutoctxError as error:
        return JobResults(charge=reserve, error=str(error))
