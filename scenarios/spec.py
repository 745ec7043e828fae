"""Reads a YAML file that a person wrote, and what all spec files share.

Each value is kept as text with its line, so that a refusal names the line, the field and the cause.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from autoctx.core import limits
from autoctx.core.limits import TOO_DEEP, read_text
from autoctx.core.text import brief
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import encodable


def refusal(path: str | Path, line: int, cause: str) -> InputError:
    sentence = cause if cause.endswith("?") else f"{cause.rstrip('.')}."
    return InputError(f"Line {line} of {Path(path).name}: {sentence}")


def read_nodes(path: Path) -> yaml.Node | None:
    return compose(read_text(path), path.name)


def compose(text: str, name: str) -> yaml.Node | None:
    """Parse YAML with nothing converted, since it would take 06:30 for a number, and `no` for false."""
    if len(text) > limits.YAML:
        raise InputError(
            f"{name} is too long: a file of settings may have {limits.YAML:,} characters. "
            "Put long lists of cases in a data file."
        )
    limits.refuse_fence(text, name)
    try:
        root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = ("scanning" in (error.context or "") and error.context_mark) or error.problem_mark
        hint = 'Indent with spaces, and put "quotes" around a value that starts with * or holds a colon'
        if "\xa0" in text:
            line = text.count("\n", 0, text.index("\xa0")) + 1
            hint = f"Line {line} holds a no-break space, as text from a web page often does. Type it again"
        raise refusal(
            name, mark.line + 1 if mark else 1, f"this is not YAML ({error.problem}). {hint}"
        ) from None
    except yaml.reader.ReaderError as error:
        raise refusal(name, text.count("\n", 0, error.position) + 1, "it holds a control character") from None
    except RecursionError:
        raise refusal(name, 1, TOO_DEEP) from None
    except (ValueError, OverflowError):
        raise InputError(f"{name} has a \\U that names no character. Put that value in 'quotes'.") from None
    if root is not None:
        _check(root, name)
    return root


def _check(root: yaml.Node, name: str) -> None:
    """Goes through what the aliases stand for, as a reader will."""
    waiting, values, characters = [(root, 1)], 1, 0
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            # JSON is YAML too, and writes an emoji as two escapes.
            node.value = encodable(
                node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            )
            characters += len(node.value)
        elif depth > limits.NESTING:
            raise refusal(name, node.start_mark.line + 1, f"{TOO_DEEP}, or an alias refers to itself")
        else:
            parts = node.value if isinstance(node, yaml.SequenceNode) else chain.from_iterable(node.value)
            waiting += [(part, depth + 1) for part in parts]
            values += len(node.value)
        if values > limits.YAML_VALUES or characters > limits.TEXT_FILE:
            raise InputError(
                f"{name} holds too many values: with its aliases, the limit is {limits.YAML_VALUES:,} values "
                f"or {limits.size(limits.TEXT_FILE)}. Put long lists of cases in a data file."
            )


Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Place = tuple[str | int, ...]


class Part(BaseModel):
    """A validator raises ValueError with the cause. If it looks at several fields: `a[2].b: cause`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                near = get_close_matches(name.lower(), cls.model_fields, 1)
                hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(cls.model_fields)}"
                raise _Unknown(name, f"there is no such field. {hint}")
        return given


class _Unknown(ValueError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(cause)
        self.name = name


def each_once(field: str, values: Iterable[str]) -> None:
    """Refuse a value that is given twice. `field` has [] where the number of the item goes."""
    seen: set[str] = set()
    for number, value in enumerate(values, 1):
        if value in seen:
            raise ValueError(f"{field.replace('[]', f'[{number}]')}: {brief(value, 60)} is given twice")
        seen.add(value)


class Spec(Part):
    name: str = ""
    family: str
    description: str = ""
    written_by: str = ""
    """The model that wrote the cases, if one did. The verdict says so."""


Kind = TypeVar("Kind", bound=BaseModel)


def parse(text: str, name: str, kind_of: Callable[[Mapping[str, Any]], type[Kind]]) -> Kind:
    """Read a spec. `kind_of` picks the model from its fields, and raises ValueError for an unknown family."""
    root, lines = compose(text, name), dict[Place, int]()
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{name} must be lines of `field: value`.")
    values = _plain(root, (), lines, name)
    try:
        return kind_of(values).model_validate(values)
    except ValidationError as error:
        place, cause = _cause(error)
    except ValueError as error:
        place, cause = ("family",), str(error)
    line = next(lines[place[:end]] for end in range(len(place), -1, -1) if place[:end] in lines)
    raise refusal(name, line, _at(place, cause))


def validated(kind: type[Kind], values: Mapping[str, Any], name: str) -> Kind:
    """Validate fields that come from no file. One with no value takes its default."""
    try:
        return kind.model_validate({field: v for field, v in values.items() if v not in (None, "")})
    except ValidationError as error:
        raise InputError(f"{name} cannot be used: {fault_of(error)}.") from error


def fault_of(error: ValidationError) -> str:
    """Name the first field that is wrong, and why."""
    return _at(*_cause(error))


def _at(place: Place, cause: str) -> str:
    field = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in place).lstrip(".")
    return f"{brief(field)}: {cause}" if field else cause


def _cause(error: ValidationError) -> tuple[Place, str]:
    first = error.errors()[0]
    place, raised = first["loc"], first.get("ctx", {}).get("error")
    if isinstance(raised, _Unknown):
        return (*place, raised.name), str(raised)
    if isinstance(raised, ValueError):
        led = re.fullmatch(r"([\w.\[\]]+): (.*)", str(raised), re.DOTALL)
        inner = re.findall(r"\[(\d+)\]|(\w+)", led[1] if led else "")
        return (*place, *(name or int(n) - 1 for n, name in inner)), led[2] if led else str(raised)
    if first["type"] == "missing":
        return place, "it is missing or empty"
    is_value = isinstance(first["input"], str) and first["type"] != "json_invalid"
    shown = f", not {brief(first['input'], 40)!r}" if is_value else ""
    cause = first["msg"].replace("Input should", "it must").replace("a valid tuple", "a list")
    return place, cause[0].lower() + cause[1:] + shown


def _plain(node: yaml.Node, place: Place, lines: dict[Place, int], name: str) -> Any:
    """Turn a node into plain values. A field with no value is left out, so that it takes its default."""
    lines.setdefault(place, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, number), lines, name) for number, item in enumerate(node.value)]
    found = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise refusal(name, line, 'put "quotes" around a value that starts with { or [')
        if (*place, key.value) in lines:
            raise refusal(name, line, f"{brief(key.value)} is given twice")
        lines[*place, key.value] = line
        if not (isinstance(value, yaml.ScalarNode) and not value.style and value.value in ("", "null", "~")):
            found[key.value] = _plain(value, (*place, key.value), lines, name)
    return found


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(spec: Spec) -> str:
    values = {"name": spec.name, "family": spec.family} | spec.model_dump(mode="json", exclude_defaults=True)
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
