"""What a run can be asked for. The command's flags and Python's keywords have the same names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from autoctx.core.errors import AutoctxError, InputError, refuse_key
from autoctx.core.run import DraftGate
from autoctx.core.spend import Caps, Spend
from autoctx.core.text import flag
from autoctx.executors import endpoint

Count = Annotated[int, Field(ge=1, le=10**9)]
Amount = Annotated[float, Field(gt=0, le=10**6, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_rollouts: Count | None = None
    max_calls: Count | None = None
    max_usd: Dollars | None = None
    max_minutes: Amount | None = None
    concurrency: Annotated[int, Field(ge=1, le=1024)] | None = None
    price: Texts = []

    @field_validator("*")
    @classmethod
    def _without_keys(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, str):
            refuse_key(value, flag(field.field_name or ""))
            if field.field_name == "agent":
                endpoint.refuse_credentials(value)
        return value

    def caps(self, before: Caps | None = None) -> Caps:
        names = {"max_rollouts", "max_calls", "max_usd", "max_minutes"}
        return Caps(**(vars(before or Caps()) | self.model_dump(include=names, exclude_none=True)))


class Extension(Limits):
    gens: Annotated[int, Field(ge=0, le=10**9)] | None = Field(
        None, validation_alias=AliasChoices("gens", "iterations")
    )


class Options(Extension):
    run_id: str | None = None
    seed: int | None = None
    gate: DraftGate = "backpressure"

    name: str | None = None
    input: Texts = []
    expected: str | None = None
    group: str | None = None
    must_pass: str | None = None
    prompt: Path | None = None
    agent: str | None = None
    scorer: str | None = None
    timeout: Amount | None = None
    usd_per_rollout: Dollars | None = None
    agent_version: str | None = None
    rubric: str | None = None
    verify_cmd: str | None = None
    tools: bool | None = None
    repo: Annotated[str, BeforeValidator(str)] | None = None
    check: str | None = None
    protect: Texts = []
    skill: str | None = None


FOR_REPOS = ("repo", "check", "protect", "skill")
FOR_ROWS = ("input", "expected", "group", "must_pass", "prompt", "scorer", "rubric", *FOR_REPOS)
FOR_AGENTS = ("agent", "timeout", "usd_per_rollout", "agent_version", "verify_cmd", "tools")
Model = TypeVar("Model", bound=Limits)


def checked(model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model(**{name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        given = flag(str(first["loc"][0]))
        if first["type"] == "missing":
            raise InputError(f"{given} is required.") from error
        if first["type"] == "extra_forbidden":
            raise InputError(f"There is no option {given}.") from error
        raise InputError(f"{given} cannot be {first['input']!r}: {first['msg'].lower()}.") from error


def parted(model: type[Model], values: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """A command's own options, checked; and the rest, which any run takes."""
    own = model.model_fields.keys() - Extension.model_fields.keys()
    rest = {name: value for name, value in values.items() if name not in own}
    return checked(model, {name: value for name, value in values.items() if name in own}), rest


def caps_left(limits: Mapping[str, Any], spent: Spend | None, minutes: float, rest: str) -> dict[str, Any]:
    """For work in two parts under one set of caps."""
    used: dict[str, float] = {"max_minutes": minutes}
    if spent:
        used |= {"max_rollouts": spent.rollouts, "max_calls": spent.calls, "max_usd": spent.known_usd}
    left = {cap: limits[cap] - amount for cap, amount in used.items() if limits.get(cap)}
    if cap := next((cap for cap, amount in left.items() if amount <= 0), None):
        raise AutoctxError(f"{flag(cap)} left nothing for {rest}. Run it again to go on.")
    return {**limits, **left}
