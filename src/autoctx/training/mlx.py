"""Training in MLX, from scratch or with LoRA. From one seed it takes the same steps as PyTorch."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import optimizers
from mlx.nn.layers.linear import Linear
from mlx.utils import tree_unflatten
from safetensors import safe_open

from autoctx.core.training import TrainingOrder
from autoctx.providers.local import pretrained, student
from autoctx.providers.local.mlx import Arrays, Scratch, load, picked
from autoctx.providers.local.student import Array, Weights
from autoctx.training.loop import BETAS, EPSILON, IGNORED, LARGEST_NORM, Batch
from autoctx_runtime.errors import InputError

MOMENTS = {"first": "m", "second": "v"}


def _stored(folder: Path) -> set[str]:
    """Return the paths of the weights in a base's files."""
    names: list[str] = []
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "numpy") as opened:
            names += opened.keys()
    return set(map(student.path_of, names))


class Lora:
    """A pretrained decoder with an adapter on each linear layer but the last, as peft has it.

    A layer that mlx-lm has renamed or fused is left alone, since torch could not find it.
    """

    def __init__(self, folder: Path, rank: int, seed: int) -> None:
        from mlx_lm.tuner.lora import LoRALinear

        if pretrained.config_of(folder).keys() & {"quantization", "quantization_config"}:
            raise InputError("The base model is quantised. Name the model that it was made from.")
        self._model, stored = load(folder), _stored(folder)
        self._model.set_dtype(mx.float32)
        self._layers: dict[str, Any] = {}
        self.trained: Arrays = {}
        for name, layer in sorted(self._model.named_modules(), key=lambda named: named[0]):
            plain = type(layer) is Linear and not name.endswith("lm_head")
            if plain and student.path_of(f"{name}.weight") in stored:
                (outputs, inputs), down = layer.weight.shape, name + student.DOWN
                self._layers[name] = LoRALinear.from_base(layer, rank, scale=student.SCALE)
                self.trained[down] = mx.array(student.start(down, rank, inputs, seed))
                self.trained[name + student.UP] = mx.zeros((outputs, rank))
        if not self._layers:
            raise InputError("mlx-lm builds this model with no layer that LoRA can adapt. Use torch.")
        self._model.update_modules(tree_unflatten(list(self._layers.items())))
        self._model.eval()

    def answer_logits(self, w: Arrays, tokens: mx.array, wanted: Array, shared: int) -> mx.array:
        """Return the logits at the `wanted` places. The first `shared` tokens are read once for all rows."""
        from mlx_lm.models.cache import KVCache, make_prompt_cache

        for name, layer in self._layers.items():
            layer.lora_a, layer.lora_b = w[name + student.DOWN].T, w[name + student.UP].T
        cache = make_prompt_cache(self._model)
        if not shared or any(type(layer) is not KVCache for layer in cache):
            return picked(self._model(tokens), wanted)
        self._model(tokens[:1, :shared], cache=cache)
        for layer in cache:
            read = layer.keys, layer.values
            layer.keys, layer.values = (mx.repeat(part[:, :, :shared], len(tokens), 0) for part in read)
            layer.step = 1  # or it makes room for 256 tokens more
        return picked(self._model(tokens[:, shared:], cache=cache), wanted[:, shared:])


class MlxLearner:
    def __init__(self, order: TrainingOrder, folder: Path | None, vocabulary: int) -> None:
        self._network = (
            Lora(folder, order.recipe.rank, order.seed)
            if folder
            else Scratch(student.initial(order.recipe, vocabulary, order.seed))
        )
        self.device = mx.default_device().type.name
        self._optimizer = optimizers.AdamW(0.0, list(BETAS), EPSILON, order.recipe.weight_decay, True)
        self._optimizer.init(self._network.trained)

    def _sums(self, weights: Arrays, batch: Batch) -> mx.array:
        # Only the answers' logits are normalised, which on a CPU is much of a step's work.
        wanted = batch.targets != IGNORED
        logits = self._network.answer_logits(weights, mx.array(batch.tokens), wanted, batch.shared)
        right = mx.take_along_axis(logits, mx.array(batch.targets[wanted])[:, None], -1)[:, 0]
        rows = mx.array(np.nonzero(wanted)[0])
        return mx.zeros(len(batch.tokens)).at[rows].add(mx.logsumexp(logits, -1) - right)

    def step(self, batch: Batch, rate: float) -> float:
        network, count = self._network, int((batch.targets != IGNORED).sum())
        loss, gradients = mx.value_and_grad(lambda w: self._sums(w, batch).sum() / count)(network.trained)
        self._optimizer.learning_rate = rate
        clipped = optimizers.clip_grad_norm(gradients, LARGEST_NORM)[0]  # type: ignore[no-untyped-call]
        network.trained = self._optimizer.apply_gradients(clipped, network.trained)
        mx.eval(loss, network.trained, self._optimizer.state)
        return float(loss)

    def losses(self, batch: Batch) -> list[float]:
        sums = np.array(self._sums(self._network.trained, batch))
        return [float(loss) for loss in sums / (batch.targets != IGNORED).sum(1)]

    def weights(self) -> Weights:
        return {name: np.array(array) for name, array in self._network.trained.items()}

    def moments(self) -> Weights:
        state, names = self._optimizer.state, self._network.trained
        return {f"{ours}/{n}": np.array(state[n][theirs]) for n in names for ours, theirs in MOMENTS.items()}

    def restore(self, saved: Weights, step: int) -> None:
        state, trained = self._optimizer.state, self._network.trained
        state["step"] = mx.array(step, mx.uint64)
        for name in trained:
            trained[name] = mx.array(saved[name])
            state[name] = {theirs: mx.array(saved[f"{ours}/{name}"]) for ours, theirs in MOMENTS.items()}
