"""Checks components that a person wrote. Each check raises ValueError."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from autoctx.core.bundle import Component, Entry, Scope
from autoctx.core.codec import decode
from autoctx.core.loading import Loading
from autoctx.core.text import storable

Text = Annotated[str, BeforeValidator(lambda value: storable(value) if isinstance(value, str) else value)]
Name = Annotated[Text, AfterValidator(lambda text: " ".join(text.split())), Field(max_length=200)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    kind: Entry = "lesson"
    text: Annotated[Text, Field(min_length=1)]
    topic: Name = ""
    scope: Scope = "task"
    subtask: Name = ""
    files: Names = ()
    events: Names = ()
    until: date | None = None


def checked_entry(values: Mapping[str, Any]) -> Component:
    entry = _Entry(**{name: value for name, value in values.items() if value not in (None, "")})
    if entry.subtask and entry.scope != "task":
        raise ValueError(f"a subtask belongs to one task, so its scope cannot be {entry.scope}")
    return Component.from_manifest(entry.model_dump() | {"until": str(entry.until or "")})


def checked_loading(text: str) -> Loading:
    loading = decode(Loading, text)
    if loading.tokens < 100 or loading.precedents < 0:
        raise ValueError("too few tokens or precedents")
    return loading
