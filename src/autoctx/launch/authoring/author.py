"""The architect's model as the author of a scenario."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel, Field

from autoctx.core.errors import AutoctxError, CallError
from autoctx.core.hashing import digest
from autoctx.core.route import Request, Route
from autoctx.knowledge import prompting
from autoctx.knowledge.parsing import parse
from autoctx.ledger.models import Models
from autoctx.reports.events import EventLog
from autoctx.scenarios import spec_files
from autoctx.scenarios.judge.spec import FAMILY

Form = TypeVar("Form", bound=BaseModel)
TRIES = 3
LEAST_OUTPUT_TOKENS = 1500
"""A spec is longer than any role's reply."""


class Choice(BaseModel):
    family: str = Field("", description="the family's name")


class Unwritten(AutoctxError):
    """The model could not write something usable."""


def writing_route(architect: Route) -> Route:
    return replace(architect, max_output_tokens=max(architect.max_output_tokens, LEAST_OUTPUT_TOKENS))


@dataclass(frozen=True)
class Author:
    goal: str
    route: Route
    models: Models
    log: EventLog
    seed: int

    def say(self, message: str) -> None:
        self.log.emit("design_progress", message)

    def send(self, request: Request, attempt: int = 0) -> str:
        """Empty when it was cut off. The same question replays, so a stopped design costs nothing twice."""
        route = self.route
        key = digest(
            "design",
            route.base_url,
            route.model,
            route.max_output_tokens,
            request.messages,
            attempt,
            self.seed,
        )
        try:
            reply = self.models.ask(route, request, key)
        except CallError as error:
            raise AutoctxError(f"The architect's model failed: {error}. Run it again to go on.") from error
        return "" if reply.cut_off else reply.text

    def fill(
        self, template: str, form: type[Form], sections: Mapping[str, str], attempt: int = 0
    ) -> Form | None:
        listed = {name: [text] for name, text in {"goal": self.goal, **sections}.items()}
        return parse(form, self.send(prompting.request(self.route, template, form, listed), attempt))

    def family(self) -> str:
        """Most goals are about a text, so that is also what an unreadable choice means."""
        families = [f"- {name}: {use}" for name, use in spec_files.WRITABLE.items()]
        request = prompting.request(self.route, "family", Choice, {"goal": [self.goal], "families": families})
        if request.schema:
            request.schema["properties"]["family"]["enum"] = list(spec_files.WRITABLE)
        choice = parse(Choice, self.send(replace(request, temperature=0.0)))
        named = choice.family.strip("`*. ").lower() if choice else ""
        return named if named in spec_files.WRITABLE else FAMILY
