"""How a step of the loop becomes a Prefect task."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext

from autoctx.core.errors import AutoctxError, Halt
from autoctx.core.hashing import digest

P = ParamSpec("P")
T = TypeVar("T")
RETRIES = 2


def _unexpected(task: object, task_run: object, state: State[Any]) -> bool:
    """A cap or a wrong key would only be met again."""
    return not isinstance(state.data, Halt | AutoctxError)


def step(name: str, run_name: str | None = None) -> Callable[[Callable[P, T]], Task[P, T]]:
    """Retrying is safe, since finished calls replay from the ledger."""
    return task(
        name=name,
        task_run_name=run_name or f"generation {{number}}: {name}",
        retries=RETRIES,
        retry_delay_seconds=1,
        retry_condition_fn=_unexpected,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def pure_step(name: str) -> Callable[[Callable[P, T]], Task[P, T]]:
    """For plain values in and out. Prefect's own keys leave out which task they are for."""

    def key(context: TaskRunContext, parameters: dict[str, Any]) -> str:
        inputs = {parameter: value for parameter, value in parameters.items() if parameter != "number"}
        return f"{name}-{digest(version('autoctx'), inputs)}"

    return task(
        name=name,
        task_run_name=f"generation {{number}}: {name}",
        retries=RETRIES,
        cache_key_fn=key,
        persist_result=True,
        result_serializer="json",
    )
