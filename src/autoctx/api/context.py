"""The served context for production code, from a file: no Prefect and no database."""

import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from pathlib import Path

from autoctx.core import limits
from autoctx.core.limits import read_bytes
from autoctx.core.workspace import Folder, Workspace
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.served import NO_QUERY, ServedFile, context_of, lacks_query
from autoctx_runtime.units import Unit
from autoctx_runtime.view import Input, Query


def load_context(
    source: str | Path,
    query: Input | None = None,
    *,
    files: str | Sequence[str] = (),
    event: str = "",
    subtask: str = "",
    topic: str | None = None,
    entry: str | None = None,
    unit: Unit | None = None,
    workspace: Folder = None,
) -> Context:
    """Return the served context.

    `source` is a scenario's name, or the path of an exported package or of a copy of `active.json`. With the
    agent's input as `query`, this is what the trial showed for that input. `topic` gives a topic's overview
    instead, and `entry` one entry's full text. What no trial has tested is refused: a bundle that loads by
    query without one, and a bundle without its tools.

    With the id of a user or a ticket as `unit`, a live trial may give its draft instead. Report the outcome
    with `record(..., unit=unit, bundle=context.bundle)`.
    """
    asked = Query.read(query or "", [files] if isinstance(files, str) else files, event, subtask)
    return context_for(Workspace(workspace), source, asked, topic, entry, unit)


def context_for(
    workspace: Workspace,
    source: str | Path,
    query: Query,
    topic: str | None = None,
    entry: str | None = None,
    unit: Unit | None = None,
) -> Context:
    return _read(workspace, source).context(query, topic, entry, unit)


def answer(
    source: str | Path,
    query: str,
    agent: Callable[[str, Context], str | Awaitable[str]] | None = None,
    *,
    workspace: Folder = None,
) -> str:
    """Answer as the trial did: by the student, or by `agent(input, context)` with the served tools.

    An async agent is awaited. A game needs no agent, and its answer is a strategy as JSON.
    """
    ws = Workspace(workspace)
    bundle = served_file(ws, source)
    if agent is None and not bundle.strategy:
        raise InputError("Give the agent that answers where no student does: a function(input, context).")
    if lacks_query(bundle, Query.read(query)):
        raise InputError(NO_QUERY)

    def teacher() -> str:
        from autoctx.executors.sandbox import assisted, shared_sandbox, with_note

        if agent is None:
            return json.dumps(bundle.strategy)
        context = context_of(bundle.teacher, Query.read(query))

        def ask(note: str) -> str:
            reply = agent(with_note(query, note), context)
            if inspect.isawaitable(reply):
                from autoctx.executors.user_code import awaited

                reply = awaited(reply)
            return context.chosen(reply)

        return assisted(shared_sandbox(), bundle, query, ask).output

    if not bundle.of("student"):
        return teacher()
    from autoctx.api.routed import routed

    return routed(ws, bundle, query, teacher)


def served_file(workspace: Workspace, source: str | Path) -> Bundle:
    return _read(workspace, source).bundle


def _read(workspace: Workspace, source: str | Path) -> ServedFile:
    path = next(
        (p for p in (workspace.active_file(str(source)), workspace.path(source)) if p.is_file()), None
    )
    if path is None:
        raise InputError(
            f"{str(source)!r} is neither a file nor a scenario under {workspace.knowledge}. Run it first, "
            "name its folder with workspace=, or restore its files with `autoctx rebuild`."
        )
    return _parse(path, read_bytes(path, limits.DATA_FILE))


@lru_cache(maxsize=8)
def _parse(path: Path, content: bytes) -> ServedFile:
    """Parse a served file. It is cached by content, so that a promotion is noticed at once."""
    return ServedFile(path, content)
