"""What production sends to the JSON API and gets back: what is served, records, and a live trial's outcomes.

The routes with a body are POSTs, so that no unit's id or input stands in an address, where proxies log it.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from autoctx.api import context as contexts
from autoctx.core import limits
from autoctx.core.live import Report
from autoctx.core.memory import Record
from autoctx.core.text import moment
from autoctx.core.workspace import Workspace, folder_name
from autoctx.memory.records import read_sent
from autoctx.reports.views import View
from autoctx_runtime.context import JsonSchema
from autoctx_runtime.errors import InputError
from autoctx_runtime.units import bundle_digest, unit_text
from autoctx_runtime.view import Query

MOST_OUTCOMES = 10_000


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Asked(Body):
    unit: str | int | None = Field(None, description="A user's or a ticket's id, for a live trial.")
    query: str = Field("", max_length=1_000_000, description="The agent's input.")
    files: list[str] = []
    event: str = ""
    subtask: str = ""


@dataclass(frozen=True)
class Shown(View):
    bundle: str
    """The digest to report with this unit's outcome."""
    context: str
    messages: list[dict[str, str]]
    schema: JsonSchema | None
    strategy: dict[str, float] | None
    prompts: dict[str, str]
    model: str | None
    proved_with: list[str]


def _file(workspace: Workspace, name: str) -> Path:
    """Return a scenario's served file. Unlike `load_context`, a request can name no other."""
    path = workspace.active_file(folder_name(name, "scenario name"))
    if not path.is_file():
        raise InputError(f"No scenario {name!r} is served here. Run it first, or run `autoctx rebuild`.")
    return path


def served(workspace: Workspace, name: str, known: str) -> bytes:
    """Return the served file, or nothing if the client has it already."""
    content = limits.read_bytes(_file(workspace, name), limits.DATA_FILE)
    return b"" if hashlib.sha256(content).hexdigest() == known else content


def shown(workspace: Workspace, name: str, asked: Asked) -> Shown:
    path = _file(workspace, name)
    query = Query.read(asked.query, asked.files, asked.event, asked.subtask)
    found = contexts.context_for(workspace, path, query, unit=asked.unit)
    return Shown(
        found.bundle,
        str(found),
        found.messages,
        found.schema,
        found.strategy,
        found.prompts,
        found.model,
        list(found.proved_with),
    )


class Outcome(Body):
    unit: str | int
    bundle: str = Field(description="As the unit's context gave it.")
    outcome: bool | Annotated[float, Field(ge=0, le=1)]
    time: str | None = Field(None, description="When the unit was answered, in ISO 8601. Default: now.")


class Outcomes(Body):
    outcomes: list[Outcome] = Field(max_length=MOST_OUTCOMES)

    def reports(self) -> list[Report]:
        """Read them all, or refuse them all."""
        found = []
        for number, one in enumerate(self.outcomes):
            try:
                time = None if one.time is None else moment(one.time)
                found.append(Report(unit_text(one.unit), bundle_digest(one.bundle), float(one.outcome), time))
            except (InputError, ValueError) as error:
                fault = str(error) if isinstance(error, InputError) else f"Its time is wrong: {error}."
                raise InputError(f"Outcome {number} cannot be read, and none was stored. {fault}") from error
        return found


class Task(Body):
    id: str = Field("", description="Tells apart records that are otherwise the same.")
    input: str = Field(max_length=limits.CELL)
    output: str = Field(max_length=limits.CELL)
    outcome: bool | Annotated[float, Field(ge=0, le=1)]
    time: str = Field(
        description="When it finished, in ISO 8601. With it, a record is known when sent again."
    )
    seconds: Annotated[float, Field(ge=0)] | None = None
    expected: str | None = None
    feedback: str = ""
    subtask: str = ""
    unit: str | int | None = Field(None, description="With `bundle`, it counts in the live trial.")
    bundle: str | None = None


class Tasks(Body):
    records: list[Task] = Field(min_length=1, max_length=MOST_OUTCOMES)

    def read(self) -> tuple[list[Record], list[Report]]:
        """Read them all, or raise ValueError."""
        found, reports = [], []
        for number, task in enumerate(self.records):
            try:
                found.append(record := read_sent(task.model_dump() | {"outcome": float(task.outcome)}))
                if task.unit is not None or task.bundle is not None:
                    shown = unit_text(task.unit), bundle_digest(task.bundle)
                    reports.append(Report(*shown, float(task.outcome), record.finished_at))
            except (InputError, ValueError) as error:
                raise ValueError(f"Record {number} cannot be read, and none was stored: {error}") from error
        return list({record.id: record for record in found}.values()), reports
