"""Finds flow runs on a Prefect server, and closes those whose process is gone."""

from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Crashed

BUSY = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]


def find(client: SyncPrefectClient, states: list[StateType], **any_of: list[Any]) -> list[FlowRun]:
    """The server answers a page at a time, and its settings say how long that is."""
    fields = {name: {"any_": values} for name, values in any_of.items()}
    wanted = FlowRunFilter.model_validate(fields | {"state": {"type": {"any_": states}}})
    found: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(found)):
        found += page
    return found


def close_dead(client: SyncPrefectClient, **any_of: list[Any]) -> None:
    """A flow that was killed stays RUNNING in Prefect."""
    for run in find(client, BUSY, **any_of):
        client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)
