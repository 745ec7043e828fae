"""A user's code, in whichever form they gave it: a command, a function or a URL."""

import inspect
import uuid
from collections.abc import Callable
from contextlib import suppress

from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.reading import read_json
from autoctx.executors.command import Command, scripts
from autoctx.executors.function import GivenFunction, NamedFunction, names_function
from autoctx.executors.processes import Processes
from autoctx.scenarios.data.options import GIVEN

Program = Command | NamedFunction | GivenFunction


def open_program(name: str, given: Callable[..., object] | None, processes: Processes, what: str) -> Program:
    if name.startswith(GIVEN):
        if given is None:
            raise InputError(
                f"The {what} was passed from Python as the {name}, which cannot be stored. "
                f"Pass it again from Python with {what}=, or name it with --{what} module:function."
            )
        return GivenFunction(given)
    return NamedFunction(name, processes) if names_function(name) else Command(name, processes)


def source_digest(program: Program | None, name: str, version: str, stored: str) -> str:
    """Changes when the code does, as far as that can be seen. `stored` is a resumed run's."""
    if isinstance(program, GivenFunction):
        # An object's state is out of sight, so its results are reused only on the user's word.
        return _source_text(program.function) if version else stored or uuid.uuid4().hex
    if isinstance(program, Command):
        paths = scripts(name, program.processes.cwd)
    else:
        paths = [program.source] if program and program.source and program.source.is_file() else []
    return digest([path.read_bytes().hex() for path in paths])


def _source_text(function: Callable[..., object]) -> str:
    with suppress(OSError, TypeError):  # built in, or typed at a prompt
        return digest(inspect.getsource(function))
    return ""


def maybe_json(text: str) -> object:
    with suppress(ValueError):
        return read_json(text)
    return text
