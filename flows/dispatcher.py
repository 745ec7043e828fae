"""Tells Prefect what the workspace wants run: schedules, queued jobs, and whatever a crash cut off."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound

from autoctx.core.workspace import Workspace
from autoctx.flows import flow_runs
from autoctx.flows.runner import FLOWS
from autoctx.flows.schedules import Schedules
from autoctx.store import jobs, locks, nights, runs
from autoctx.store.database import Database
from autoctx.store.nights import Schedule


class Dispatcher:
    def __init__(
        self,
        place: Workspace,
        db: Database,
        client: SyncPrefectClient,
        slots: int,
        say: Callable[[str], None],
    ) -> None:
        self.db, self.client, self.slots, self.say = db, client, slots, say
        self._ids = {flow.name: client.read_deployment_by_name(f"{flow.name}/default").id for flow in FLOWS}
        self._bell, self._schedules, self._waiting = -1, list[Schedule](), list[jobs.Job]()
        self._published = Schedules(place, client, self._ids["campaign"], say)
        self._sent: set[str] = set()
        """A job is tried once, or one that kills its process would be started for ever."""
        self._out: set[UUID] = set()
        self._watched: set[UUID] = set()

    def recover(self) -> None:
        """Before the runner takes work, nothing of its deployments can be running."""
        flow_runs.close_dead(self.client, deployment_id=[*self._ids.values()])
        for run in self._flow_runs([StateType.SCHEDULED]):
            if flow_runs.UNATTENDED in run.tags and run.run_count == 0:
                self.client.delete_flow_run(run.id)
        for night in nights.every(self.db):
            if night.cut_off:
                self.say(f"Going on with {night.id}.")
                flow_runs.start(self.client, self._ids["campaign"], {"night": night.id})
        self._read()
        self._published.follow(self._schedules)
        self._published.catch_up(self.db)

    def tick(self) -> None:
        if self._bell != locks.rung(self.db):
            self._read()
        self._published.follow(self._schedules)
        self._follow()
        while self._waiting and len(self._out) < self.slots:
            job = self._waiting[0]
            parameters = {"scenario": job.scenario, "run_id": job.run_id}
            self._out.add(flow_runs.start(self.client, self._ids["improve"], parameters))
            self._sent.add(self._waiting.pop(0).run_id)

    def _read(self) -> None:
        with self.db.transaction():
            self._bell, self._schedules = locks.rung(self.db), nights.schedules(self.db)
            held = {run.run_id: run for run in runs.of_kind(self.db, "improve")}
            queued = [job for job in jobs.every(self.db) if job.run_id not in self._sent and not job.error]
        cut_off = {i for i, run in held.items() if run.cut_off}
        self._waiting = [job for job in queued if job.run_id in cut_off]
        self._waiting += [job for job in queued if job.run_id not in held]

    def _flow_runs(self, states: list[StateType]) -> list[FlowRun]:
        return flow_runs.find(self.client, states, deployment_id=[*self._ids.values()])

    def _follow(self) -> None:
        for run in self._flow_runs(flow_runs.BUSY):
            if run.id not in self._watched:
                self._watched.add(run.id)
                self.say(
                    f"Started {next((v for v in run.parameters.values() if isinstance(v, str)), run.name)}."
                )
        for flow_run in self._watched | self._out:
            state = None
            with suppress(ObjectNotFound):
                state = self.client.read_flow_run(flow_run).state
            if state is None or state.is_final():
                self._watched.discard(flow_run)
                self._out.discard(flow_run)
                self.say(f"{state.name}. {state.message or ''}" if state else "A flow run was deleted.")
