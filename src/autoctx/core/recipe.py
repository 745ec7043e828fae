"""How a student is trained: a TOML file that the experiment loop edits."""

import tomllib
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from autoctx.core.reading import TOO_DEEP

Design = Literal["scratch", "decoder", "encoder"]
"""A small transformer of our own, or LoRA on a pretrained model that writes or that only reads."""
Backend = Literal["torch", "cuda", "mlx"]
HEAD_WIDTH = 16
QUERIES_PER_KEY = 2
FILE, PLUGIN = "recipe.toml", "autoctx:recipe"

STARTS: dict[Design, str] = {
    "scratch": """\
epochs = 12
learning_rate = 0.003  # tune: 0.001, 0.002, 0.003, 0.006, 0.01
batch_size = 16  # tune: 8, 16, 32
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
width = 64  # tune: 32, 64, 128
layers = 2  # tune: 1, 2, 3
""",
    "decoder": """\
epochs = 4
learning_rate = 0.0005  # tune: 0.0001, 0.0002, 0.0005, 0.001, 0.002
batch_size = 8  # tune: 4, 8, 16
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
rank = 8  # tune: 4, 8, 16, 32
""",
    "encoder": """\
epochs = 12
learning_rate = 0.001  # tune: 0.0002, 0.0005, 0.001, 0.002, 0.004
batch_size = 16  # tune: 8, 16, 32
weight_decay = 0.01  # tune: 0.0, 0.01, 0.1
rank = 8  # tune: 4, 8, 16, 32
""",
}


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: Annotated[float, Field(gt=0, le=10_000)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    batch_size: Annotated[int, Field(ge=1, le=4096)]
    weight_decay: Annotated[float, Field(ge=0, le=1)]
    width: Annotated[int, Field(ge=0, le=2048, multiple_of=HEAD_WIDTH * QUERIES_PER_KEY)] = 0
    layers: Annotated[int, Field(ge=0, le=24)] = 0
    rank: Annotated[int, Field(ge=0, le=256)] = 0
    """These three are 0 in a design that has no use for them."""


def read_recipe(text: str, design: Design) -> Recipe:
    """What is left out is as in the starting recipe. Raises ValueError."""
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
