"""What a training is asked to do, and what comes of it. Both travel to and from a host as JSON."""

from dataclasses import dataclass, field

from autoctx.core.recipe import Backend, Design, Recipe
from autoctx.core.route import JsonSchema
from autoctx.core.strategy import StrategySpace


@dataclass(frozen=True)
class Base:
    """A pretrained model."""

    name: str
    revision: str
    """The hub's commit, or for a folder a digest of its weights."""


@dataclass(frozen=True)
class Brief:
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
class Order:
    brief: Brief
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
    """Of each validation example, per token of its answer."""
    device: str
    model: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """In base64, on their way from the host."""


@dataclass(frozen=True)
class Card:
    """A checkpoint's config.json. Its digest is the model's id, and it holds those of the other files."""

    format_version: int
    brief: Brief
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

    def describe(self) -> str:
        marked = f" ({self.model_labelled:,} model-labelled)" if self.model_labelled else ""
        cut = f" of {self.planned_steps:,}, when time ran out" if self.steps < self.planned_steps else ""
        return (
            f"Trained models/{self.model}: {self.student}, on {self.examples:,} examples{marked}, with "
            f"{self.backend} on {self.device}. Validation loss {self.validation_loss:.4g} after "
            f"{self.steps:,} steps{cut}; {self.seconds:.0f} s in all."
        )
