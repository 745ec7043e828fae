"""Opens a user's code, in whichever form they gave it, and finds the source files that it uses.

Files are only read, never run. What is installed, or is found by a name that is computed, is not seen.
"""

import ast
import inspect
import math
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise
from pathlib import Path

from autoctx.core.errors import CallError
from autoctx.core.limits import read_json, read_python
from autoctx.executors.fingerprint import LIBRARIES, fingerprint
from autoctx.executors.process import Processes
from autoctx.executors.user_code import Command, GivenFunction, NamedFunction, names_function, scripts, words
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts")
RELATIVE_IMPORT = re.compile(r"""(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")


def python_roots(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """Return where the user's own modules may lie, which takes in a project that is installed as editable."""
    editable = [entry for entry in sys.path if entry and not _installed(Path(entry))]
    named = filter(None, environ.get("PYTHONPATH", "").split(os.pathsep))
    return [cwd, *(cwd / entry for entry in [*named, *editable]), cwd / "src"]


def _installed(path: Path) -> bool:
    in_python = path.resolve().is_relative_to(Path(os.__file__).resolve().parent)
    return in_python or not LIBRARIES.isdisjoint(path.parts)


def of_command(command: str, cwd: Path, roots: Sequence[Path]) -> list[Path]:
    return with_imports([*scripts(command, cwd), *_started(words(command), cwd, roots)], cwd, roots)


def with_imports(starts: Iterable[Path], cwd: Path, roots: Sequence[Path]) -> list[Path]:
    """List these files and the user's modules that they import.

    In an order that depends only on their text, so that a copy on another machine gives the same.
    """
    found = [path for path in dict.fromkeys(path.resolve() for path in starts) if path.is_file()]
    roots = [*(path.parent for path in found if not _installed(path)), *roots]
    for path in filterfalse(_installed, found):  # it grows meanwhile
        named = dict.fromkeys(other.resolve() for other in _named_in(path, cwd, roots))
        found += [other for other in named if other not in found]
    return found


def _named_in(path: Path, cwd: Path, roots: Sequence[Path]) -> Iterator[Path]:
    content = path.read_bytes()
    text = content.decode(errors="replace")
    shebang = text.partition("\n")[0] if text.startswith("#!") else ""
    if path.suffix == ".py" or "python" in shebang:
        yield from _python_imports(content, path, [*roots, path.parent])
    elif path.suffix in JAVASCRIPT or "node" in shebang:
        for name in RELATIVE_IMPORT.findall(text):
            stems = (name, name.removesuffix(".js"), f"{name}/index")
            tried = (path.parent / f"{stem}{suffix}" for stem in stems for suffix in ("", *JAVASCRIPT))
            yield from [file for file in tried if file.is_file()][:1]
    elif path.suffix == ".sh" or shebang:
        named = [word.lstrip("/") for word in re.findall(r"[\w./-]+", text)]  # as in $(dirname $0)/x.py
        for folder in (cwd, path.parent):
            yield from _started(named, folder, roots)


def _started(argv: Sequence[str], cwd: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield the scripts among a command's words, and the module after -m."""
    for before, word in pairwise(["", *argv]):
        if before == "-m" and re.fullmatch(r"\w+(\.\w+)*", word):
            yield from _module([*word.split("."), "__main__"], roots)
        elif re.fullmatch(r"[\w./-]{1,200}", word) and not word.startswith("/"):
            yield from scripts(word, cwd) or filter(_has_shebang, [cwd / word] * ("/" in word))


def _has_shebang(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK | os.X_OK)):
        return False
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def _python_imports(content: bytes, path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = read_python(content)
    except (SyntaxError, ValueError):  # running it will say so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module(alias.name.split("."), roots)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            where = path.parents[node.level - 1 : node.level] if node.level else roots
            for alias in node.names:
                yield from _module([*package, alias.name], where)


def _module(parts: Sequence[str], roots: Sequence[Path]) -> list[Path]:
    """Return a module's file and those of the packages around it.

    The last part may be a name inside a module.
    """
    for root in roots if parts[0] not in ("autoctx", "autoctx_runtime") else ():
        places = [root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
        tried = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
        if found := [file for file in tried if file.is_file()]:
            return found
    return []


GIVEN = "callable "
"""Starts the name of an agent or scorer that was passed as a Python object."""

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


def source_digest(program: Program | None, name: str, version: str, stored: str, file: str = "") -> str:
    """Changes when the code does, as far as that can be seen.

    `stored` is a resumed run's, and `file` is where an object's function is defined.
    """
    if program is None:
        return digest([])
    if isinstance(program, GivenFunction):
        seen = fingerprint(program.function)
        return seen if version else f"{_unversioned(stored, file)} {seen}"
    cwd = program.processes.cwd
    roots = python_roots(cwd, program.processes.environ)
    if isinstance(program, Command):
        return _contents(of_command(name, cwd, roots))
    return _contents(with_imports(program.files, cwd, roots))


def node_source(environ: Mapping[str, str], role: str) -> str:
    """Return the digest of a function that the npm package serves, whose address is the same for any."""
    return environ.get(f"AUTOCTX_NODE_{role.upper()}_SOURCE", "")


def _unversioned(stored: str, file: str) -> str:
    """Return the identity of a function that has no version.

    Its state is partly out of sight, so each run takes it for a new one, which only an edit replaces.
    """
    token, cwd = stored.partition(" ")[0] or uuid.uuid4().hex, Path.cwd()
    if not file:
        return token
    code = with_imports([Path(file)], cwd, python_roots(cwd, {}))
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "").resolve()
    return f"{token} {_contents(path for path in code if path != script)}"  # that is edited to call resume


def file_of(program: Program | None) -> str:
    function = inspect.unwrap(program.function) if isinstance(program, GivenFunction) else None
    return str(getattr(inspect.getmodule(getattr(function, "func", function)), "__file__", None) or "")


def _contents(paths: Iterable[Path]) -> str:
    return digest([path.read_bytes().hex() for path in paths])


def maybe_json(text: str) -> object:
    with suppress(ValueError):
        return read_json(text)
    return text


def stated_usd(reply: Mapping[str, object]) -> float | None:
    usd = reply.get("usd")
    if usd is None or (isinstance(usd, int | float) and math.isfinite(usd) and usd >= 0):
        return usd
    raise CallError(f"reported a cost of {usd!r}, which is not an amount in dollars")
