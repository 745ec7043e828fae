"""Starts and finds flow runs on a Prefect server, and closes those whose process is gone."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Crashed, Scheduled

BUSY = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
UNATTENDED = "unattended"
"""The tag of flow runs that `up` starts by itself."""


def start(
    client: SyncPrefectClient, deployment: UUID, parameters: dict[str, Any], due: datetime | None = None
) -> UUID:
    return client.create_flow_run_from_deployment(
        deployment, parameters=parameters, tags=[UNATTENDED], state=Scheduled(scheduled_time=due)
    ).id


def find(client: SyncPrefectClient, states: list[StateType], **any_of: list[Any]) -> list[FlowRun]:
    fields = {name: {"any_": values} for name, values in any_of.items()}
    return _read(client, fields | {"state": {"type": {"any_": states}}})


def due_at(client: SyncPrefectClient, deployment: UUID, due: datetime) -> list[FlowRun]:
    exactly = dict.fromkeys(("after_", "before_"), due.astimezone(UTC))
    return _read(client, {"deployment_id": {"any_": [deployment]}, "expected_start_time": exactly})


def _read(client: SyncPrefectClient, fields: dict[str, Any]) -> list[FlowRun]:
    """The server answers a page at a time, and its settings say how long that is."""
    wanted = FlowRunFilter.model_validate(fields)
    found: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(found)):
        found += page
    return found


def close_dead(client: SyncPrefectClient, **any_of: list[Any]) -> None:
    """A flow that was killed stays RUNNING in Prefect."""
    for run in find(client, BUSY, **any_of):
        client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)
