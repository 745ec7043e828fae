"""Artifacts: what a workspace serves, piece by piece, and what others have published to it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from autoctx.core import limits
from autoctx.core.bundle import Component
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.student import routing_of
from autoctx.core.workspace import Workspace, folder_name
from autoctx.packages.package import Package
from autoctx.scenarios.spec import fault_of
from autoctx.store import artifacts, bundles, scenarios
from autoctx.store.database import Database

Type = Literal["harness", "policy", "distilled_model"]
TYPES: dict[str, Type] = {
    "program": "harness",
    "strategy": "policy",
    "source": "policy",
    "student": "distilled_model",
}


class Artifact(BaseModel):
    """Further fields are kept as they came. A path among them is never opened."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    id: str = Field("", max_length=200)
    artifact_type: Type
    name: str = Field(min_length=1, max_length=200)
    scenario: str
    source_code: str = ""
    origin: Literal["served", "published"] = "published"

    @model_validator(mode="after")
    def _has_code(self) -> Self:
        if self.artifact_type != "distilled_model" and not self.source_code.strip():
            raise ValueError(f"a {self.artifact_type} needs its source_code")
        return self


def publish(place: Workspace, values: Mapping[str, Any]) -> Artifact:
    """It is kept for others to fetch, and joins no draft."""
    if len(text := json.dumps({**values, "origin": "published"})) > limits.ARTIFACT:
        raise InputError(f"The artifact is over {limits.size(limits.ARTIFACT)}, the limit for one.")
    try:
        given = Artifact.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"The artifact cannot be used: {fault_of(error)}.") from error
    folder_name(given.scenario, "scenario name")
    artifact = given.model_copy(update={"id": given.id or digest(given.model_dump())[:16]})
    db = Database(place.database)
    with db.transaction():
        if any(other.id == artifact.id and other != artifact for other in listing(db)):
            raise InputError(
                f"Another artifact has the id {artifact.id!r}. Leave the id out to get a new one."
            )
        artifacts.add(
            db,
            artifacts.Stored(
                artifact.id, artifact.scenario, artifact.artifact_type, artifact.model_dump_json()
            ),
        )
    return artifact


def listing(db: Database, scenario: str | None = None) -> list[Artifact]:
    with db.transaction():
        own = [
            found for name in scenarios.names(db) if scenario in (None, name) for found in _served(db, name)
        ]
        return own + [
            Artifact.model_validate_json(stored.content) for stored in artifacts.published(db, scenario)
        ]


def _served(db: Database, name: str) -> Iterator[Artifact]:
    bundle = bundles.load(db, scenarios.served(db, name))
    routing = routing_of(bundle)

    def title(part: Component) -> str:
        return routing.model if routing and part.kind == "student" else part.topic or part.kind

    for part in (component for component in bundle.components if component.kind in TYPES):
        yield Artifact(
            id=digest(name, part.id)[:16],
            artifact_type=TYPES[part.kind],
            name=title(part),
            scenario=name,
            source_code=part.text,
            origin="served",
        )


def fetch(db: Database, artifact_id: str) -> Artifact:
    if found := next((artifact for artifact in listing(db) if artifact.id == artifact_id), None):
        return found
    raise InputError(f"There is no artifact {artifact_id!r}. List them to see their ids.")


def harnesses(db: Database, scenario: str) -> dict[str, str]:
    """The code that came from outside, by name; the latest of each."""
    found: dict[str, str] = {}
    for stored in artifacts.packages(db, scenario):
        found |= Package.model_validate_json(stored.content).harness
    published = (a for a in listing(db, scenario) if a.origin == "published" and a.artifact_type == "harness")
    return found | {artifact.name: artifact.source_code for artifact in published}
