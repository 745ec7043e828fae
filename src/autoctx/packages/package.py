"""The package as JSON: autocontext's keys, and beside them the bundle itself with its evidence."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, ValidationError

from autoctx.core.bundle import BUNDLE_VERSIONS, Bundle, Component, tool_file
from autoctx.core.context import Context
from autoctx.core.errors import InputError
from autoctx.core.verdict import Verdict
from autoctx.knowledge import playbook
from autoctx.retrieval.query import Query
from autoctx.retrieval.view import view
from autoctx.scenarios.spec import fault_of

FORMAT_VERSION = 1
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Manifest(BaseModel):
    """As in active.json."""

    format_version: int
    digest: str
    components: list[Component]


class Evidence(BaseModel):
    confirmed: bool = False
    standing: str = ""
    verdict: Verdict | None = None
    entries: dict[str, list[str]] = {}
    """What is known of each, by its id."""


class Package(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int
    scenario_name: str
    display_name: Text = ""
    description: Text = ""
    playbook: Text = ""
    lessons: list[str] = []
    best_strategy: dict[str, JsonValue] | None = None
    best_score: float | None = None
    best_elo: float | None = None
    """Both are from learn cases. Only `evidence` holds proof."""
    hints: Text = ""
    harness: dict[str, str] = {}
    task_prompt: str | None = None
    judge_rubric: str | None = None
    example_outputs: list[dict[str, JsonValue]] | None = None
    output_format: str | None = None
    reference_context: str | None = None
    context_preparation: str | None = None
    max_rounds: int | None = None
    quality_threshold: float | None = None
    metadata: dict[str, JsonValue] = {}

    rubric_dimensions: list[dict[str, JsonValue]] = []
    required_concepts: list[str] = []
    revision_prompt: Text = ""
    context: str = ""
    messages: list[dict[str, str]] = []
    loads_by_query: bool = False
    """When set, `context` and `messages` are a sample of what each input would be shown."""
    bundle: Manifest | None = None
    evidence: Evidence = Evidence()

    @property
    def held(self) -> Bundle:
        return Bundle(tuple(self.bundle.components if self.bundle else ()))

    def to_json(self) -> str:
        values = self.model_dump(mode="json")
        if self.bundle:
            values["bundle"]["components"] = self.held.manifest()
        return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


def playbook_of(bundle: Bundle) -> str:
    return "\n".join(playbook.render(bundle.without(*bundle.of("precedent")), {})) + "\n"


def hints_of(bundle: Bundle) -> str:
    return "".join(f"- {hint.text}\n" for hint in bundle.of("hint"))


def contents(bundle: Bundle) -> dict[str, Any]:
    """The fields that follow from the bundle alone."""
    shown = Context(view(bundle, Query()))
    return {
        "playbook": playbook_of(bundle),
        "lessons": [lesson.text for lesson in bundle.of("lesson", "rule")],
        "best_strategy": bundle.strategy,
        "hints": hints_of(bundle),
        "harness": {tool_file(tool).removesuffix(".py"): tool.text for tool in bundle.of("program")},
        "context": str(shown),
        "messages": shown.messages,
        "loads_by_query": bundle.loading is not None,
        "bundle": Manifest(
            format_version=bundle.format_version, digest=bundle.digest, components=list(bundle.components)
        ),
    }


def parse(text: str, name: str) -> Package:
    try:
        package = Package.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"{name} is not a usable package ({fault_of(error)}). Export it again; nothing was changed."
        ) from error
    newer = package.bundle and package.bundle.format_version not in BUNDLE_VERSIONS
    if package.format_version != FORMAT_VERSION or newer:
        raise InputError(f"{name} has a format_version that this autoctx cannot read. Upgrade autoctx.")
    return package
