"""The form of each role's reply. Fields are flat, so that one form serves JSON and Markdown alike."""

import re
from dataclasses import replace

from pydantic import BaseModel, Field, create_model

from autoctx.core.bundle import Bundle, Component, Delta, Kind
from autoctx.core.route import JsonSchema, Tier, object_schema
from autoctx.core.strategy import StrategySpace

MOST_DELTAS = 4


class Findings(BaseModel):
    findings: list[str] = Field(
        [], description="up to three causes that the failures share, one sentence each"
    )


class Exploration(Findings):
    code: str = Field("", description="Python to run next, in a fenced block; empty when you give findings")


class Reading(BaseModel):
    answer: str = Field("", description="your answer, on one line")


class Reflection(BaseModel):
    worked: str = Field("", description="what worked, in one sentence")
    failed: str = Field("", description="what failed, in one sentence")
    missing: str = Field("", description="what the agent did not know, in one sentence")
    instruction: str = Field("", description="one instruction for the agent, in one sentence")


class Validation(BaseModel):
    reason: str = Field("", description="what the evidence shows, in one sentence")
    supported: bool = Field(False, description="true or false")


class SimpleEdit(BaseModel):
    lessons: list[str] = Field([], description="one or two new general lessons, one sentence each")


class Edit(SimpleEdit):
    rules: list[str] = Field([], description='new conditional rules, each as "When <condition>, <action>"')
    hints: list[str] = Field([], description="new short reminders")
    revise: list[str] = Field([], description='rewordings, each as "<id>: <new text>"')
    retire: list[str] = Field([], description="ids of entries that are wrong or no longer needed")


class Review(BaseModel):
    conflicts: list[str] = Field(
        [], description='each as "<new id> <old id>", where the new entry repeats or contradicts the old'
    )


class PipelineChange(BaseModel):
    bench: list[str] = Field([], description="names of proposers that should sit out")
    failures_read: int | None = Field(None, description="how many failures the analyst should read, 2 to 20")


def edit_form(tier: Tier) -> type[SimpleEdit]:
    return SimpleEdit if tier == "fast" else Edit


def strategy_form(space: StrategySpace) -> type[BaseModel]:
    fields = {
        p.name: (float | None, Field(None, description="a number from 0 to 1")) for p in space.parameters
    }
    return create_model("Strategy", **fields)  # type: ignore[call-overload,no-any-return]


def schema(form: type[BaseModel]) -> JsonSchema:
    """Within what both vendors' strict modes accept: all fields required, and no bounds or defaults."""
    types: dict[object, JsonSchema] = {
        list[str]: {"type": "array", "items": {"type": "string"}},
        str: {"type": "string"},
        bool: {"type": "boolean"},
        int | None: {"type": "integer"},
        float | None: {"type": "number"},
    }
    fields = {
        name: types[f.annotation] | {"description": f.description} for name, f in form.model_fields.items()
    }
    return object_schema(fields)


def to_deltas(edit: SimpleEdit, parent: Bundle) -> list[Delta]:
    def added(kind: Kind, texts: list[str]) -> list[Delta]:
        return [
            Delta(add=Component(kind, " ".join(text.split()))) for text in texts if re.search(r"\w", text)
        ]

    deltas = added("lesson", edit.lessons)
    if not isinstance(edit, Edit):
        return deltas[:2]
    deltas += added("rule", edit.rules) + added("hint", edit.hints)
    revisions = []
    for entry in edit.revise:
        target, _, text = (part.strip("[] ") for part in entry.partition(":"))
        old = parent.find(target)
        worded = [delta.add for delta in added("lesson", [text]) if delta.add and target]
        revisions += [Delta(replace(old, text=new.text) if old else new, target) for new in worded]
    retirements = [Delta(retire=target) for entry in edit.retire if (target := entry.strip("[] "))]
    return retirements[: 2 * MOST_DELTAS] + (revisions + deltas)[:MOST_DELTAS]
