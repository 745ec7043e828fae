"""What all spec files share, and reading one. Each refusal names the line, the field and the cause."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from autoctx.core.errors import InputError
from autoctx.core.text import brief
from autoctx.scenarios.yaml_file import compose, refusal

Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Place = tuple[str | int, ...]


class Part(BaseModel):
    """A validator raises ValueError with the cause. If it looks at several fields: `a[2].b: cause`."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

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
    """`field` has [] where the number of the item goes."""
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
    """`kind_of` picks the model from the file's fields, and raises ValueError for an unknown family."""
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
    """For fields that come from no file. One with no value takes its default."""
    try:
        return kind.model_validate({field: v for field, v in values.items() if v not in (None, "")})
    except ValidationError as error:
        raise InputError(f"{name} cannot be used: {fault_of(error)}.") from error


def fault_of(error: ValidationError) -> str:
    """The first field that is wrong, and why."""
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
    """A field with no value is left out, so that it takes its default."""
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
