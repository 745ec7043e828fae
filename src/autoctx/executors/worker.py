"""Calls a user's function. As a program, it does so for each line of JSON on stdin."""

import asyncio
import dataclasses
import importlib
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator
from enum import Enum
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from autoctx.core.case import Trace
from autoctx.core.reach import WatchedContext
from autoctx_runtime.bundle import Bundle

Function = Callable[..., object]
Arguments = dict[str, Any]
MOST_CAUSES = 10


def _module_name(target: str) -> str:
    module = target.rpartition(":")[0]
    return Path(module).stem if module.endswith(".py") else module


@cache
def load(target: str) -> Function:
    module, _, name = target.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
    function: Any = importlib.import_module(_module_name(target))
    for part in name.split("."):
        function = getattr(function, part)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function  # type: ignore[no-any-return]


class Parameter(NamedTuple):
    name: str
    kind: str
    """`place` or `keyword`, or for one that takes any number, `places` or `keywords`."""
    optional: bool
    is_text: bool
    """It is annotated as `str`."""


def parameters_of(function: Function) -> list[Parameter]:
    kinds = {"VAR_POSITIONAL": "places", "KEYWORD_ONLY": "keyword", "VAR_KEYWORD": "keywords"}
    return [
        Parameter(
            p.name, kinds.get(p.kind.name, "place"), p.default is not p.empty, p.annotation in (str, "str")
        )
        for p in inspect.signature(function).parameters.values()
    ]


def call(function: Function, arguments: Arguments, wait: Callable[[Awaitable[object]], object]) -> object:
    """Gives a parameter the argument of its name, and the other parameters the rest in order.

    A row's `columns` go only by name. A result for a `context` is paired with what the function read of that.
    """
    columns: Arguments = arguments.get("columns", {})
    arguments = {name: value for name, value in arguments.items() if name != "columns"}
    context = None
    if "context" in arguments:
        arguments = arguments | {
            "context": (context := WatchedContext(Bundle.from_json(arguments["context"])))
        }
    if "trace" in arguments:
        arguments = arguments | {"trace": Trace.of(**arguments["trace"])}
    parameters = inspect.signature(function).parameters
    spare = [value for name, value in arguments.items() if name not in parameters]
    arguments |= columns
    positional: list[object] = []
    keywords: Arguments = {}
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += spare
        elif name in arguments and (parameter.kind is parameter.KEYWORD_ONLY or keywords):
            keywords[name] = arguments[name]
        elif name in arguments:
            positional.append(arguments[name])
        elif parameter.kind is parameter.KEYWORD_ONLY or parameter.kind is parameter.VAR_KEYWORD:
            continue
        elif spare and _takes_spare(parameter, len(positional), spare[0]):
            if keywords:  # an option with a default has gone before it
                keywords[name] = spare.pop(0)
            else:
                positional.append(spare.pop(0))
        elif parameter.default is not parameter.empty:
            keywords[name] = parameter.default
    others = {name: value for name, value in columns.items() if name not in parameters}
    result = function(*positional, **keywords, **others)
    result = wait(result) if inspect.isawaitable(result) else result
    return result if context is None else (result, sorted(context.taken))


def _takes_spare(parameter: inspect.Parameter, place: int, value: object) -> bool:
    """Return whether a parameter gets a value by its place. An agent's own option is not for the context."""
    if parameter.default is parameter.empty:
        return True
    meant = re.search("context|ctx", f"{parameter.name} {parameter.annotation}", re.IGNORECASE)
    return place < 2 and bool(meant or not isinstance(value, WatchedContext))


def answer(work: Callable[[], object]) -> str:
    """Return one line of JSON, with `result`; or with `error`, its `causes` and any `retry_after`."""
    try:
        return json.dumps({"result": work()}, default=_plain)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        causes = list(islice(_chain(error), MOST_CAUSES))
        waits = filter(None, map(_retry_after, causes))
        said = "\n".join(f"{_named(cause)}\n{_status(cause)}" for cause in causes)
        return json.dumps({"error": _named(error), "causes": said, "retry_after": next(waits, None)})


def _plain(value: Any) -> object:
    """Convert what JSON has no form for: a model or a dataclass to its fields, and the rest to text."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.name[0] != "_"}
    kind = type(value)  # a field may have any name, such as `item`, but a method is the class's
    if hasattr(kind, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(kind, "__fields__"):  # Pydantic 1
        return json.loads(value.json())
    if callable(getattr(kind, "tolist", None)):  # numpy's arrays and numbers
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.value if isinstance(value, Enum) else str(value)


def _named(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    summary.__notes__ = None
    return list(summary.format_exception_only())[-1].strip()


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Follow an error's causes, since frameworks wrap an SDK's error in their own."""
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in filter(None, [*members, error.__cause__ or error.__context__]):
        yield from _chain(cause)


def _status(error: BaseException) -> str:
    """Return the HTTP status, wherever the usual SDKs keep it."""
    holders, names = (error, getattr(error, "response", None)), ("status_code", "status", "code")
    found = (getattr(holder, name, None) for holder in holders for name in names)
    return next((f"HTTP {int(status)}" for status in found if isinstance(status, int)), "")


def _retry_after(error: BaseException) -> str | None:
    headers = getattr(getattr(error, "response", error), "headers", None)
    asked = headers.get("retry-after") if headers and hasattr(headers, "get") else None
    return None if asked is None else str(asked)


def _serve(target: str, runner: asyncio.Runner, line: bytes) -> object:
    """Answer one request. One with no arguments only loads the function, and describes it."""
    function, arguments = load(target), json.loads(line)
    if arguments:
        return call(function, arguments, runner.get_loop().run_until_complete)
    named = sys.modules[_module_name(target)]  # as in agent:chain.invoke, where the method is a library's
    files = [getattr(module, "__file__", None) for module in (named, inspect.getmodule(function))]
    return {"files": files, "parameters": parameters_of(function)}


def main(target: str, *parent_path: str) -> None:
    # The function may read stdin or print, so the protocol moves to descriptors of its own.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = [str(Path.cwd()), *parent_path]
    with asyncio.Runner() as runner:  # one loop for life, since users keep async clients between calls
        for line in requests:
            replies.write(answer(partial(_serve, target, runner, line)).encode() + b"\n")
            replies.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
