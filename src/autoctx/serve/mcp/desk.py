"""What every tool works with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, Json, WithJsonSchema

from autoctx.api import errands, held, permits
from autoctx.api.purse import Asked, Purse
from autoctx.core.workspace import Workspace
from autoctx.store.database import Database
from autoctx.store.errands import Kind

PREFIX = "autocontext_"
Method = TypeVar("Method", bound=Callable[..., object])
Object = Annotated[
    dict[str, Any] | Json[dict[str, Any]], WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "string"}]})
]
"""An object, or its JSON as text."""
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Generations = Annotated[int, Field(ge=0, le=10**6)]
Dollars = Annotated[float, Field(ge=0, le=10**6)]


def reads(method: Method) -> Method:
    """Marks a tool that changes nothing and costs nothing, so that a client need not ask its user."""
    vars(method)["reads"] = True
    return method


@dataclass(frozen=True)
class Desk:
    """A subclass's own public methods are tools, and their docstrings are what a caller reads."""

    root: Path
    purse: Purse
    offered: list[str]

    @property
    def place(self) -> Workspace:
        return Workspace(self.root)

    @property
    def db(self) -> Database:
        return held.database(self.place)

    def known(self, name: str, *, runnable: bool = False) -> str:
        permits.check_name(self.place, self.db, name, runnable=runnable)
        return name

    def runnable(self, name: str) -> str:
        permits.check_scenario(self.db, self.known(name, runnable=True), self.purse.caps, {})
        return name

    def begin(
        self, kind: Kind, subject: str, arguments: Mapping[str, Any], asked: Asked | None = None
    ) -> errands.Standing:
        job_id = self.purse.start(self.place, kind, subject, arguments, asked or {})
        return errands.standing(self.db, job_id)
