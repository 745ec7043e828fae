"""What both backends share of the small transformer: its constants, and its weights' names and shapes."""

import numpy as np

from autoctx.core.recipe import QUERIES_PER_KEY, Recipe
from autoctx.providers.local.checkpoint import Array, Weights

ROPE_BASE = 10_000.0
EPSILON = 1e-5


def initial(recipe: Recipe, vocabulary: int, seed: int) -> Weights:
    """Made with numpy, so that one seed starts both backends alike."""
    rng, width = np.random.default_rng(seed), recipe.width

    def matrix(outputs: int, inputs: int, gain: float = 1.0) -> Array:
        return rng.normal(0, gain / inputs**0.5, (outputs, inputs)).astype(np.float32)

    ones, keys, residual = np.ones(width, np.float32), width // QUERIES_PER_KEY, (2 * recipe.layers) ** -0.5
    weights = {"embedding": matrix(vocabulary, width), "norm": ones}
    for n in range(recipe.layers):
        layer = {
            "attention_norm": ones,
            "query": matrix(width, width),
            "key": matrix(keys, width),
            "value": matrix(keys, width),
            "out": matrix(width, width, residual),
            "mlp_norm": ones,
            "up": matrix(2 * width, width),
            "down": matrix(width, 2 * width, residual),
        }
        weights |= {f"{n}.{name}": array for name, array in layer.items()}
    return weights


def layers_of(weights: Weights) -> int:
    return sum(name.endswith(".query") for name in weights)
