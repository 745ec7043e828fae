"""What a training is asked to do, and what comes of it. Both travel to and from a host as JSON.

Its recipe is a TOML file, which the experiments edit.
"""

import tomllib
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from autoctx.core.limits import TOO_DEEP
from autoctx.core.options import Backend
from autoctx.core.strategy import StrategySpace
from autoctx_runtime.context import JsonSchema

Design = Literal["scratch", "decoder", "encoder"]
"""A small transformer of our own, or LoRA on a pretrained model that writes or that only reads."""
HEAD_WIDTH = 16
QUERIES_PER_KEY = 2
FILE, PLUGIN = "recipe.toml", "autoctx:recipe"

STARTS: dict[Design, str] = {
    "scratch": """\
epochs = 12
patience = 4
learning_rate = 0.003  # tune: 0.001, 0.002, 0.003, 0.006, 0.01
batch_size = 16  # tune: 8, 16, 32
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
width = 64  # tune: 32, 64, 128
layers = 2  # tune: 1, 2, 3
""",
    "decoder": """\
epochs = 6
patience = 2
learning_rate = 0.0005  # tune: 0.0001, 0.0002, 0.0005, 0.001, 0.002
batch_size = 8  # tune: 4, 8, 16
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
rank = 8  # tune: 4, 8, 16, 32
""",
    "encoder": """\
epochs = 12
patience = 3
learning_rate = 0.001  # tune: 0.0002, 0.0005, 0.001, 0.002, 0.004
batch_size = 16  # tune: 8, 16, 32
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
rank = 8  # tune: 4, 8, 16, 32
""",
}


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    epochs: Annotated[float, Field(gt=0, le=10_000)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    batch_size: Annotated[int, Field(ge=1, le=4096)]
    weight_decay: Annotated[float, Field(ge=0, le=1)]
    width: Annotated[int, Field(ge=0, le=2048, multiple_of=HEAD_WIDTH * QUERIES_PER_KEY)] = 0
    layers: Annotated[int, Field(ge=0, le=24)] = 0
    rank: Annotated[int, Field(ge=0, le=256)] = 0
    """These three are 0 in a design that has no use for them."""
    patience: Annotated[int, Field(ge=0, le=10_000)] = 0
    """Epochs with no lower validation loss, after which it stops. 0 trains on, and keeps the last weights."""


def read_recipe(text: str, design: Design) -> Recipe:
    """Read a recipe. What is left out is as in the starting one. Raises ValueError."""
    try:
        start, given = tomllib.loads(STARTS[design]), tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if unknown := given.keys() - start.keys():
        raise ValueError(f"{min(unknown)!r} is not one of this student's settings: {', '.join(start)}")
    if zero := [name for name in ("width", "layers", "rank") if given.get(name) == 0]:
        raise ValueError(f"{zero[0]} cannot be 0")
    try:
        return Recipe(**(start | given))
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['loc'][0]} cannot be {first['input']!r}: {first['msg'].lower()}") from None


@dataclass(frozen=True)
class Base:
    """A pretrained model."""

    name: str
    revision: str
    """The hub's commit, or for a folder a digest of its weights."""


@dataclass(frozen=True)
class StudentSpec:
    """What a student is, whatever its recipe."""

    design: Design
    base: Base | None = None
    prompt: str = ""
    choices: tuple[str, ...] = ()
    schema: JsonSchema | None = None
    space: StrategySpace | None = None
    """What a strategy has to keep to, beyond its schema."""

    def describe(self) -> str:
        return f"LoRA on {self.base.name}" if self.base else "a small transformer, from scratch"


@dataclass(frozen=True)
class TrainingOrder:
    brief: StudentSpec
    recipe: Recipe
    backend: Backend
    seed: int
    seconds: float
    """Loading counts too."""
    train: list[tuple[str, str]]
    validation: list[tuple[str, str]]
    lineage: dict[str, str | int] | None = None
    """Set when the model is to be kept."""


@dataclass(frozen=True)
class Trained:
    steps: int
    planned: int
    seconds: float
    losses: list[float]
    """Of each validation example, per token of its answer, with the weights that were kept."""
    device: str
    model: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """In base64, on their way from the host."""
    best_step: int | None = None
    """The step whose weights were kept."""
    stopped_early: bool = False


@dataclass(frozen=True)
class ModelConfig:
    """A checkpoint's config.json. Its digest is the model's id, and it holds those of the other files."""

    format_version: int
    brief: StudentSpec
    recipe: Recipe
    before: list[int]
    after: list[int]
    """The tokens on each side of an input."""
    end: int
    longest_input: int
    longest_answer: int
    lineage: dict[str, str | int] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """A finished one, as users see it."""

    model: str
    scenario: str
    student: str
    backend: Backend
    device: str
    examples: int
    model_labelled: int
    steps: int
    planned_steps: int
    seconds: float
    """With the experiments."""
    validation_loss: float
    best_step: int | None = None
    stopped_early: bool = False

    def describe(self) -> str:
        marked = f" ({self.model_labelled:,} model-labelled)" if self.model_labelled else ""
        kept, steps = self.best_step or self.steps, f"{self.steps:,} steps"
        if self.steps < self.planned_steps:
            why = "it had stopped falling" if self.stopped_early else "time ran out"
            steps += f" of {self.planned_steps:,}, when {why}"
        when = f"at step {kept:,}, whose weights are kept; it ended after" if kept < self.steps else "after"
        return (
            f"Trained models/{self.model}: {self.student}, on {self.examples:,} examples{marked}, with "
            f"{self.backend} on {self.device}. Validation loss {self.validation_loss:.4g} {when} "
            f"{steps}; {self.seconds:.0f} s in all."
        )
