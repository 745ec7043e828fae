"""What every tool works with, and the checks on what a caller names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, Json, WithJsonSchema

from autoctx.api import errands
from autoctx.api.purse import Asked, Purse
from autoctx.core.errors import InputError
from autoctx.core.run import Definition
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.launch.preparation import known_names
from autoctx.scenarios import registry
from autoctx.scenarios.data.options import RULES
from autoctx.serve import held
from autoctx.store import scenarios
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
        """The commands take a file where they take a name. A caller may only name."""
        db = self.db
        names = sorted({*known_names(self.place, db), *(() if runnable else scenarios.remembered(db))})
        if name not in names or (self.root / name).is_file():
            listed = brief(", ".join(names), 1000)
            raise InputError(
                f"There is no scenario {brief(name)!r}{' to run' * runnable} here. They are: {listed}."
            )
        return name

    def runnable(self, name: str) -> str:
        saved = scenarios.find(self.db, self.known(name, runnable=True))
        self.permit(name, saved.definition if saved else None)
        return name

    def permit(self, name: str, saved: Definition | None, flags: Mapping[str, Any] | None = None) -> None:
        """Refuses what would let a caller run commands or pass the cap. `flags` are a campaign's for it."""
        options = saved and registry.options_of(saved)
        given = (vars(options) if options else {}) | dict(flags or {})
        if given.get("repo") or (saved and saved.plugin == registry.MISSION):
            raise InputError(
                f"The agent of {name} has a shell and obeys its context, so only a person can run it."
            )
        unpriced = given.get("agent") not in (None, RULES) and given.get("usd_per_rollout") is None
        if unpriced and "max_usd" in self.purse.caps:
            raise InputError(
                f"The agent of {name} has no known price, so this server's cap in dollars could not be kept. "
                "A person can run it once with --usd-per-rollout (0 if it is free), or start the server with "
                "only --max-calls or --max-rollouts."
            )

    def begin(
        self, kind: Kind, subject: str, arguments: Mapping[str, Any], asked: Asked | None = None
    ) -> errands.Standing:
        job_id = self.purse.start(self.place, kind, subject, arguments, asked or {})
        return errands.standing(self.db, job_id)
