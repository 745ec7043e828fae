"""The training loop of both backends: its schedule, its time limit and its checkpoints.

A step depends only on the seed and its number, so the step's number is the position in the data.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from autoctx.core.errors import AutoctxError
from autoctx.core.training import Order
from autoctx.providers.local.checkpoint import Array, Weights
from autoctx.training.spelling import Batch, Row, batch_of

BETAS, EPSILON, LARGEST_NORM = (0.9, 0.98), 1e-8, 1.0
WARM_UP, DECAY = 0.05, 0.4
SAVE_SECONDS, TELL_SECONDS = 5.0, 1.0
VALIDATION_COST = 0.5
"""About what it costs to score an example, against training on it."""


class Learner(Protocol):
    device: str

    def step(self, batch: Batch, rate: float) -> float: ...

    def losses(self, batch: Batch) -> list[float]: ...

    def weights(self) -> Weights: ...

    def moments(self) -> Weights:
        """AdamW's, under `first/` and `second/` before each weight's name."""

    def restore(self, saved: Weights, step: int) -> None:
        """Takes the weights and the moments together."""


def planned_steps(order: Order) -> int:
    return math.ceil(order.recipe.epochs * math.ceil(len(order.train) / order.recipe.batch_size))


def schedule(step: int, planned: int, time_used: float) -> float:
    """The rate's share. It falls to zero with whichever runs out first, the steps or the time."""
    left = 1 - max(step / planned, time_used)
    return min(1.0, (step + 1) / min(WARM_UP * planned + 1, 20), left / DECAY)


@lru_cache(maxsize=1)
def _shuffled(seed: int, epoch: int, size: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(size)


def batch_at(rows: Sequence[Row], order: Order, step: int) -> Batch:
    size = order.recipe.batch_size
    epoch, place = divmod(step, math.ceil(len(rows) / size))
    return batch_of([rows[i] for i in _shuffled(order.seed, epoch, len(rows))[place * size :][:size]])


def _save(path: Path, learner: Learner, step: int, seconds: float) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(save(learner.weights() | learner.moments() | {"position": np.array([step, seconds])}))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _resume(path: Path, learner: Learner, tell: Callable[[str], None]) -> tuple[int, float]:
    try:
        saved = load_file(path)
    except FileNotFoundError:
        return 0, 0.0
    except SafetensorError:
        tell("the checkpoint is damaged, so the training starts again")
        return 0, 0.0
    step, seconds = saved.pop("position")
    learner.restore(saved, int(step))
    tell(f"going on from the checkpoint at step {step:,.0f}")
    return int(step), float(seconds)


def fit(
    learner: Learner, rows: Sequence[Row], order: Order, path: Path, began: float, tell: Callable[[str], None]
) -> tuple[int, float]:
    """Returns the steps taken, and the moment from which the seconds count, on the monotonic clock."""
    (step, earlier), planned = _resume(path, learner, tell), planned_steps(order)
    began, first = began - earlier, step
    start = saved = told = time.monotonic()
    available = order.seconds - (start - began - earlier)  # loading has taken the rest
    validation = VALIDATION_COST * len(order.validation) / order.recipe.batch_size
    recent: list[float] = []
    while step < planned:
        now = time.monotonic()
        pace = (now - start) / (step - first) if step > first else 0.0
        used = (now - start + earlier) / max(available - (validation + 1) * pace, 1e-3)
        if used >= 1 and step:
            break
        rate = order.recipe.learning_rate * schedule(step, planned, used if step else 0.0)
        recent.append(learner.step(batch_at(rows, order, step), rate))
        step += 1
        if not math.isfinite(recent[-1]):
            raise AutoctxError(f"its loss became {recent[-1]} at step {step}; lower the learning_rate")
        if now - told > TELL_SECONDS:
            loss, told, recent = sum(recent) / len(recent), now, []
            tell(f"step {step:,} of {planned:,}, loss {loss:.3f}, {now - began:.0f} of {order.seconds:.0f} s")
        if now - saved > SAVE_SECONDS:
            _save(path, learner, step, now - began)
            saved = time.monotonic() + 50 * (time.monotonic() - now - pace)  # a large one is saved less often
    _save(path, learner, step, time.monotonic() - began)
    return step, began
