"""Tells apart the functions that are passed as objects, by their code and by the values that they hold.

Two lambdas share a name, and two closures of one factory share their text too. So the digest follows a
function's closure, defaults and globals, a partial's arguments, an object's attributes, and the user's own
functions behind those. Of a library's object only its declared fields count, since the rest is
connections and caches. Nothing is called.
"""

import dataclasses
import dis
import inspect
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import cache, cached_property, lru_cache, partial
from numbers import Number
from pathlib import PurePath
from string import Template
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from autoctx_runtime.text import digest

LIBRARIES = {"site-packages", "dist-packages", "node_modules"}
PLAIN = (str, bytes, Number, type(None), Enum, PurePath, date, timedelta, range, slice)
CONTAINERS = (list, dict, set, deque)
MUTATORS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popleft"}
MUTATORS |= {"remove", "setdefault", "update"}
DEEPEST = 24


def fingerprint(function: Callable[..., object]) -> str:
    """Return a digest that changes with the function's code or values, but not with what it does itself.

    What its own code writes to, such as a log or a cache, counts as it was when this process first saw it.
    """
    survey = _Reader(set(), set())
    survey.read(function)
    running = survey.running()
    assigned, mutated = ({name for code in running for name in find(code)} for find in (_assigned, _mutated))
    return _Reader(assigned, mutated).read(function)


class _Same:
    """Makes any object a key, by its identity."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


@lru_cache(maxsize=256)
def _first_seen(holder: _Same) -> dict[str, str]:
    return {}


class _Reader:
    def __init__(self, assigned: set[str], mutated: set[str]) -> None:
        """Take the names that the code is known to assign, and those whose containers it changes."""
        self._assigned, self._mutated = assigned, mutated
        self._codes: list[CodeType] = []
        self._methods: set[CodeType] = set()
        self._called = {"__call__"}
        self._known: dict[_Same, str] = {}
        self._depth = 0

    def read(self, value: Any) -> str:
        if issubclass(type(value), PLAIN):  # isinstance would wake a lazy proxy
            return repr(value)
        if (key := _Same(value)) not in self._known and self._depth < DEEPEST:
            self._known[key] = "itself"
            self._depth += 1
            inner = _decorated(value)
            self._known[key] = digest(*self._parts(value)) if inner is None else self.read(inner)
            self._depth -= 1
        return self._known.get(key, "too deep")

    def running(self) -> list[CodeType]:
        """Return the code that was read, without the methods that nothing calls, such as a setter."""
        called = self._called | {name for code in self._codes for name in code.co_names}
        return [code for code in self._codes if code not in self._methods or code.co_name in called]

    def _parts(self, value: Any) -> list[object]:
        kind = type(value)
        if issubclass(kind, dict):
            return [*sorted((self.read(key), self.read(item)) for key, item in list(value.items()))]
        if issubclass(kind, set | frozenset):
            return [*sorted(map(self.read, list(value)))]
        if issubclass(kind, list | tuple | deque):
            return [*map(self.read, list(value))]
        if issubclass(kind, partial):
            return [self.read(value.func), self._named(value, _arguments(value))]
        if issubclass(kind, type):
            return [value.__qualname__, *map(self._class, _own_bases(value))]
        if issubclass(kind, ModuleType):
            return [value.__name__]
        if kind is FunctionType:
            return self._function(value) if _is_own(_home(value)) else [value.__qualname__]
        if kind is CodeType:
            return self._code(value)
        if kind is MethodType:
            self._called.add(getattr(value.__func__, "__name__", ""))
        if kind in HELD:
            return [*(self.read(getattr(value, name)) for name in HELD[kind])]
        unset = dict.fromkeys(self._assigned if _is_own(kind.__module__) else ())
        return [self.read(kind), self._named(value, unset | _attributes(value))]

    def _class(self, kind: type) -> str:
        members = _members(kind)
        self._methods.update(one.__code__ for one in members.values() if type(one) is FunctionType)
        return self._named(kind, members)

    def _function(self, function: FunctionType) -> list[object]:
        code, space = function.__code__, function.__globals__
        used = {name for one in _with_inner(code) for name in one.co_names}
        loaded = {i.argval for i in _instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        found = {name: space[name] for name in loaded & space.keys()}
        positional = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        parts = [self.read(code), self._named(function, defaults | (function.__kwdefaults__ or {}))]
        parts.append(self._named(space, found))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                found[name] = cell.cell_contents
                parts.append(self._named(cell, {name: cell.cell_contents}))
        for _, module in sorted(found.items()):
            if type(module) is ModuleType and _is_own(module.__name__):
                parts.append(self._named(vars(module), {n: v for n, v in vars(module).items() if n in used}))
        return [*parts]

    def _code(self, code: CodeType) -> list[object]:
        """Read what the code does, without where it stands, so that a cell which is run again is the same."""
        self._codes.append(code)
        return [code.co_code.hex(), code.co_names, code.co_varnames, *map(self.read, code.co_consts)]

    def _named(self, holder: object, values: Mapping[str, object]) -> str:
        return digest([(name, self._held(holder, name, values[name])) for name in sorted(values, key=str)])

    def _held(self, holder: object, name: str, value: object) -> str:
        now = self.read(value)
        if name in self._assigned or _is_librarys_private(holder, name):
            return _first_seen(_Same(holder)).setdefault(name, now)
        if name in self._mutated and issubclass(type(value), CONTAINERS):
            return _first_seen(_Same(value)).setdefault("", now)
        return now


HELD: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    type(len): ("__qualname__", "__self__"),
    property: ("fget",),
    cached_property: ("func",),
    re.Pattern: ("pattern", "flags"),
    Template: ("template",),
}
"""What counts of some of Python's own objects."""


def _decorated(value: Any) -> object:
    """Return the function inside a library's wrapper, whose own state says nothing about the answers."""
    kind = type(value)
    if kind in (staticmethod, classmethod):
        return value.__func__
    module = _home(value) if kind is FunctionType else kind.__module__
    if kind is MethodType or issubclass(kind, type) or not callable(value) or _is_own(module):
        return None
    return inspect.getattr_static(value, "__wrapped__", None)


def _home(function: FunctionType) -> str | None:
    """Return the module that defines a function. A wrapper's `__module__` is that of what it wraps."""
    return function.__globals__.get("__name__")


@cache
def _is_own(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    library = package in (*sys.stdlib_module_names, "autoctx", "autoctx_runtime") or LIBRARIES & set(
        PurePath(file).parts
    )
    return package == "__main__" or not library


def _is_librarys_private(holder: object, name: str) -> bool:
    """Return whether a library may fill this in on first use."""
    kind = type(holder)
    return name.startswith("_") and dataclasses.is_dataclass(kind) and not _is_own(kind.__module__)


def _own_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if _is_own(base.__module__)]


def _members(kind: type) -> dict[str, object]:
    """Return a class's methods and constants, without what Python and model libraries put there."""
    return {
        name: value
        for name, value in vars(kind).items()
        if name == "__call__" or not name.startswith(("__", "_abc_"))
    }


def _attributes(value: Any) -> dict[str, object]:
    kind, held = type(value), dict[str, object]()
    with suppress(AttributeError):
        held |= object.__getattribute__(value, "__dict__")
    if _is_own(kind.__module__) or kind is SimpleNamespace:
        slots = (
            slot for base in kind.__mro__ for slot in vars(base).values() if inspect.ismemberdescriptor(slot)
        )
        for slot in slots:
            with suppress(AttributeError):
                held[slot.__name__] = slot.__get__(value)
        kept = {name for name in held if isinstance(getattr(kind, name, None), cached_property)}
        return {name: item for name, item in held.items() if not (name.startswith("__") or name in kept)}
    declared = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return {name: held.get(name) for name in [*declared, *getattr(kind, "__pydantic_fields__", ())]}


def _arguments(bound: "partial[object]") -> dict[str, object]:
    """Name a partial's arguments as its function does."""
    code = getattr(bound.func, "__code__", None)
    names = code.co_varnames[inspect.ismethod(bound.func) : code.co_argcount] if code else ()
    return dict(zip(names, bound.args, strict=False)) | {"*": bound.args[len(names) :]} | bound.keywords


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    return (instruction for one in _with_inner(code) for instruction in dis.get_instructions(one))


def _assigned(code: CodeType) -> Iterable[str]:
    return (
        one.argval
        for one in dis.get_instructions(code)
        if one.opname in ("STORE_GLOBAL", "STORE_ATTR")
        or (one.opname == "STORE_DEREF" and one.argval in code.co_freevars)
    )


def _mutated(code: CodeType) -> Iterator[str]:
    """Yield the names of the containers that the code may change, as in `log.append` or `cache[k] =`."""
    lines: defaultdict[int | None, list[str]] = defaultdict(list)
    last: list[str] = []
    for one in dis.get_instructions(code):
        line = lines[one.positions.lineno if one.positions else None]
        if one.opname == "STORE_SUBSCR":
            yield from line
        elif one.opname in ("LOAD_ATTR", "LOAD_METHOD") and one.argval in MUTATORS:
            yield from last
        loads = one.opname.startswith("LOAD_") and one.opname != "LOAD_CONST"
        loaded = one.argval if isinstance(one.argval, tuple) else [one.argval]
        last = [name for name in loaded if isinstance(name, str)] if loads else []
        line += last
