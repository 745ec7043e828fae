"""A judged task as a spec file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from autoctx.core.case import Case
from autoctx.core.rubric import Dimension, Rubric
from autoctx.scenarios.spec import Part, Share, Spec, Text, each_once

FAMILY = "agent_task"
THRESHOLD = 0.9
ROUNDS = 5


class Weighted(Part):
    name: Annotated[str, Field(min_length=1, max_length=60)]
    description: str = ""
    weight: Annotated[float, Field(gt=0, le=10**6)] = 1.0


class Row(Part):
    input: Text
    expected: str | None = None
    group: str | None = None


def _row(given: Any) -> Any:
    return {"input": given} if isinstance(given, str) else given


class TaskSpec(Spec):
    family: Literal["agent_task"] = "agent_task"
    task_prompt: Text
    judge_rubric: Text
    rubric_dimensions: list[Weighted] = Field(default_factory=list)
    reference_context: str = ""
    required_concepts: list[Text] = Field(default_factory=list)
    output_format: str = "free_text"
    quality_threshold: Share = THRESHOLD
    max_rounds: Annotated[int, Field(ge=1, le=1000)] = ROUNDS
    revision_prompt: str = ""
    cases: list[Annotated[Row, BeforeValidator(_row)]] = Field(default_factory=list)
    """Without any, the task is one output, which is revised."""

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        names = (dimension.name.casefold().replace("_", " ") for dimension in self.rubric_dimensions)
        each_once("rubric_dimensions[].name", names)
        each_once("cases[]", (row.input for row in self.cases))
        return self

    @property
    def prompt(self) -> str:
        form = {"free_text": "", "json_schema": "JSON"}.get(self.output_format, self.output_format)
        return f"{self.task_prompt}\nReply with {form} alone." if form else self.task_prompt

    @property
    def rubric(self) -> Rubric:
        dimensions = tuple(Dimension(d.name, d.description, d.weight) for d in self.rubric_dimensions)
        return Rubric(self.judge_rubric, dimensions, self.reference_context, tuple(self.required_concepts))

    @property
    def rows(self) -> list[Case]:
        return [Case(row.input, row.expected or None, row.group or None) for row in self.cases]
