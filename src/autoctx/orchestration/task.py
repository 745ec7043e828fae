"""How a step of the loop becomes a Prefect task, and how a flow gets the run that a command opened.

Outside a flow a step is a plain call. A flow's parameters go to the server, so an open run travels beside
them, as a `Handover`.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_run_logger

from autoctx.core.errors import Halt
from autoctx.core.examples import redact
from autoctx.core.text import brief
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import digest

P = ParamSpec("P")
T = TypeVar("T")
RETRIES = 2
heading: ContextVar[str] = ContextVar("heading", default="")
"""Goes before task names and log lines where a flow has several scenarios."""
_PROCESS = uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class _Halted:
    reason: str


class _Opaque:
    """A box that Prefect cannot see into.

    Prefect searches a task's arguments and result for futures, field by field, unless it cannot see in.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def take(self) -> Any:
        """Empty the box, since Prefect keeps every result until its flow ends."""
        value, self.value = self.value, None
        return value

    def __reduce__(self) -> tuple[type, tuple[None]]:
        """Pickle as empty. A task that goes to Dask takes its parent's arguments, and has no use for them."""
        return _Opaque, (None,)


def _unexpected(task: object, task_run: object, state: State[Any]) -> bool:
    """Return whether to retry. An expected error, such as a wrong key, would only be met again."""
    return not isinstance(state.data, AutoctxError)


def say(*lines: str) -> None:
    """Goes to the running task's log in the UI, and nowhere else."""
    if TaskRunContext.get():
        for line in lines:
            get_run_logger().info("%s%s", heading.get(), brief(redact(line), 500))


def step(name: str, run_name: str | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function a Prefect task inside a flow.

    `run_name` may name its arguments. Retrying is safe, since finished calls replay.
    """
    template = run_name or f"generation {{number}}: {name}"

    def decorate(work: Callable[P, T]) -> Callable[P, T]:
        names = work.__code__.co_varnames

        @task(
            name=name,
            description=work.__doc__,
            task_run_name="{title}",
            retries=RETRIES,
            retry_delay_seconds=1,
            retry_condition_fn=_unexpected,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def as_task(title: str, call: _Opaque) -> _Opaque:
            try:
                return _Opaque(call.value())
            except Halt as halt:  # a cap or a stop is no failure
                return _Opaque(_Halted(halt.reason))

        @wraps(work)
        def run(*arguments: P.args, **keywords: P.kwargs) -> T:
            if FlowRunContext.get() is None:
                return work(*arguments, **keywords)
            title = heading.get() + template.format(**dict(zip(names, arguments, strict=False)), **keywords)
            result: T | _Halted = as_task(title, _Opaque(lambda: work(*arguments, **keywords))).take()
            if isinstance(result, _Halted):
                raise Halt(result.reason)
            return result

        return run

    return decorate


def pure_step(name: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function of plain values a cached task.

    Prefect's own keys leave out which task they are for. Nor does it write its cache atomically, so what an
    earlier process left is never read.
    """

    def key(context: TaskRunContext, parameters: dict[str, Any]) -> str:
        inputs = {parameter: value for parameter, value in parameters.items() if parameter != "number"}
        return f"{_PROCESS}/{name}-{digest(inputs)}"

    def title(parameters: dict[str, Any]) -> str:
        return f"{heading.get()}generation {parameters['number']}: {name}"

    def decorate(work: Callable[P, T]) -> Callable[P, T]:
        as_task: Callable[P, T] = task(
            name=name,
            task_run_name=title,  # type: ignore[arg-type]
            retries=RETRIES,
            cache_key_fn=key,
            persist_result=True,
            result_serializer="json",
        )(work)

        @wraps(work)
        def run(*arguments: P.args, **keywords: P.kwargs) -> T:
            return (as_task if FlowRunContext.get() else work)(*arguments, **keywords)

        return run

    return decorate


@dataclass
class Handover:
    work: Any
    ended: bool = False
    error: Exception | None = None
    heard: bool = False
    """The server still answered at the end."""


_current: ContextVar[Handover | None] = ContextVar("handover", default=None)


def handed() -> Handover | None:
    """Return what a command handed to this flow, or None under a deployment."""
    return _current.get()


@contextmanager
def handing_over(work: object) -> Iterator[Handover]:
    handover = Handover(work)
    token = _current.set(handover)
    try:
        yield handover
    finally:
        _current.reset(token)


@contextmanager
def headed(scenario: str) -> Iterator[None]:
    """Put the scenario's name before task names and log lines."""
    token = heading.set(f"{scenario}, ")
    try:
        yield
    finally:
        heading.reset(token)
