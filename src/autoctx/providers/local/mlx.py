"""Networks in MLX: the small transformer, as `torch.py` has it, and pretrained models that write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten

from autoctx.core.text import brief
from autoctx.core.training import HEAD_WIDTH
from autoctx.providers.local import pretrained, student
from autoctx.providers.local.student import EPSILON, ROPE_BASE, Array, Reader, Weights, layers_of
from autoctx_runtime.errors import InputError

Arrays = dict[str, mx.array]
Cache = dict[int, tuple[mx.array, mx.array]]


def picked(logits: mx.array, wanted: Array) -> mx.array:
    rows, places = (mx.array(index) for index in np.nonzero(wanted))
    return logits[rows, places]


class Scratch:
    def __init__(self, weights: Weights) -> None:
        self.trained: Arrays = {name: mx.array(array) for name, array in weights.items()}
        self._layers = layers_of(weights)

    def logits(self, w: Arrays, tokens: mx.array, cache: Cache | None = None) -> mx.array:
        """Run the network. The weights are an argument, since MLX differentiates functions."""
        past = cache[0][0].shape[2] if cache else 0

        def rotated(x: mx.array) -> mx.array:
            return mx.fast.rope(x, HEAD_WIDTH, traditional=False, base=ROPE_BASE, scale=1.0, offset=past)

        x = w["embedding"][tokens]
        for n in range(self._layers):
            h = mx.fast.rms_norm(x, w[f"{n}.attention_norm"], EPSILON)
            q, k, v = (
                (h @ w[f"{n}.{part}"].T).reshape(*tokens.shape, -1, HEAD_WIDTH).swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            q, k = rotated(q), rotated(k)
            if cache is not None:
                if past:
                    k, v = mx.concatenate([cache[n][0], k], 2), mx.concatenate([cache[n][1], v], 2)
                cache[n] = k, v
            read = mx.fast.scaled_dot_product_attention(q, k, v, scale=HEAD_WIDTH**-0.5, mask="causal")
            x = x + read.swapaxes(1, 2).flatten(2) @ w[f"{n}.out"].T
            up = mx.fast.rms_norm(x, w[f"{n}.mlp_norm"], EPSILON) @ w[f"{n}.up"].T
            x = x + (up * mx.sigmoid(up)) @ w[f"{n}.down"].T
        return mx.fast.rms_norm(x, w["norm"], EPSILON) @ w["embedding"].T

    def answer_logits(self, w: Arrays, tokens: mx.array, wanted: Array, shared: int) -> mx.array:
        return picked(self.logits(w, tokens), wanted)

    def reader(self) -> Reader:
        cache: Cache = {}
        return lambda tokens: np.array(self.logits(self.trained, mx.array([list(tokens)]), cache)[0, -1])


def load(folder: Path) -> Any:
    from mlx_lm.utils import load_model

    try:
        return load_model(folder)[0]
    except (ValueError, TypeError) as error:
        kind = pretrained.config_of(folder).get("model_type")
        raise InputError(
            f"mlx-lm cannot load this {kind} model ({brief(str(error), 120)}). Use torch, or another model."
        ) from error


class Decoder:
    """A pretrained model, with any adapter merged into its weights."""

    def __init__(self, folder: Path, trained: Weights) -> None:
        self._model = load(folder)
        if trained:
            self._model.set_dtype(mx.float32)
            weights, merged = dict(tree_flatten(self._model.parameters())), []
            layers = [name.removesuffix(student.DOWN) for name in trained if name.endswith(student.DOWN)]
            targets = student.matched([f"{layer}.weight" for layer in layers], weights, "mlx")
            for layer, target in zip(layers, targets.values(), strict=True):
                change = student.SCALE * trained[layer + student.UP] @ trained[layer + student.DOWN]
                merged.append((target, weights[target] + mx.array(change)))
            self._model.load_weights(merged, strict=False)
        # Not only the parameters: a scaled RoPE's table is lazy too, and belongs to this thread's stream.
        mx.eval(self._model.state)

    def reader(self) -> Reader:
        from mlx_lm.models.cache import make_prompt_cache

        cache = make_prompt_cache(self._model)

        def read(tokens: Sequence[int]) -> Array:
            return np.array(self._model(mx.array([list(tokens)]), cache=cache)[0, -1].astype(mx.float32))

        return read
