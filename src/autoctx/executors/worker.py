"""Calls a user's function. As a program, it does so for each line of JSON on stdin."""

import asyncio
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from autoctx.core.bundle import Bundle
from autoctx.core.context import Context

Function = Callable[..., object]
Arguments = dict[str, Any]


def load(target: str) -> Function:
    module, _, name = target.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    function: Any = importlib.import_module(module)
    for part in name.split("."):
        function = getattr(function, part)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function  # type: ignore[no-any-return]


def call(function: Function, arguments: Arguments, runner: asyncio.Runner) -> object:
    """Gives a parameter the argument of its name, and the other parameters the rest in order."""
    if "context" in arguments:
        arguments = arguments | {"context": Context(Bundle.from_json(arguments["context"]))}
    parameters = inspect.signature(function).parameters
    spare = [value for name, value in arguments.items() if name not in parameters]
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
        elif spare and (parameter.default is parameter.empty or len(positional) < 2):
            positional.append(spare.pop(0))
        elif parameter.default is not parameter.empty:
            keywords[name] = parameter.default
    result = function(*positional, **keywords)
    return runner.run(result) if inspect.iscoroutine(result) else result


def answer(work: Callable[[], object]) -> str:
    """One line of JSON, with `result` or `error`."""
    try:
        # numpy's numbers have .item(); anything else unknown is sent as its text
        return json.dumps({"result": work()}, default=lambda x: x.item() if hasattr(x, "item") else str(x))
    except (Exception, SystemExit) as error:
        return json.dumps({"error": traceback.format_exception_only(error)[-1].strip()})


def _serve(target: str, runner: asyncio.Runner, line: bytes) -> object:
    """A request with no arguments only loads the function, and names its file."""
    function, arguments = load(target), json.loads(line)
    return (
        call(function, arguments, runner)
        if arguments
        else getattr(inspect.getmodule(function), "__file__", None)
    )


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
