"""Networks in PyTorch: the small transformer, and pretrained models with a LoRA adapter from peft.

The small transformer has grouped-query attention, RoPE, RMS norms and a tied embedding.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from autoctx.core.training import HEAD_WIDTH
from autoctx.providers.local import pretrained, student
from autoctx.providers.local.student import EPSILON, ROPE_BASE, Array, Reader, Weights, layers_of
from autoctx_runtime.errors import InputError

SHARPNESS = 20.0
"""Cosines lie too close together to serve as logits."""
NO_GPU = "--backend cuda needs an NVIDIA GPU, and PyTorch finds none here. Choose --backend torch or mlx."


def device_of(backend: str) -> torch.device:
    if backend == "cuda" and not torch.cuda.is_available():
        raise InputError(NO_GPU)
    if backend == "cuda":
        # cuDNN plans its attention anew for each length, and every token and batch here has another.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


class _Adapted:
    loader = ""

    def __init__(self, folder: Path, rank: int, device: torch.device) -> None:
        """Load the model in evaluation mode: without dropout, a resumed training repeats an unbroken one."""
        load = getattr(pretrained.transformers(), self.loader).from_pretrained
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        # Left to itself, transformers fetches kernels from the hub, and runs them in place of some layers.
        safely = {"use_safetensors": True, "trust_remote_code": False, "use_kernels": False}
        self.model: Any = load(folder, dtype=dtype, **safely)
        self.device, self._wrapped = device, self.model
        if rank:
            from peft import LoraConfig, get_peft_model

            lora = LoraConfig(r=rank, lora_alpha=student.SCALE * rank, target_modules="all-linear")
            self._wrapped = get_peft_model(self.model, lora)
        self.model.to(device).eval()
        named = self.model.named_parameters()
        self.trained: dict[str, Tensor] = {n.replace(".default.", "."): p for n, p in named if "lora_" in n}

    def take(self, weights: Weights) -> None:
        """Load an adapter. A layer that it leaves out stays as the base has it."""
        with torch.no_grad():
            for name, ours in student.matched(weights, self.trained, "torch").items():
                self.trained[ours].copy_(torch.tensor(weights[name]))

    def merge(self) -> None:
        """Merge the adapter for serving, where it would only cost time."""
        self.model = self._wrapped.merge_and_unload()


class Decoder(_Adapted):
    loader = "AutoModelForCausalLM"
    _opening: tuple[list[int], Any] = [], None

    @cached_property
    def _can_share(self) -> bool:
        """Whether its cache is plain keys and values, which rows can share and gradients pass through."""
        with torch.no_grad():
            found = self.model(input_ids=torch.tensor([[0]], device=self.device), use_cache=True)
        layers = getattr(found.get("cache"), "layers", ())
        return {type(layer) for layer in layers} == {pretrained.transformers().DynamicLayer}

    def answer_logits(self, tokens: Tensor, wanted: Tensor, shared: int) -> Tensor:
        """Return the logits at the `wanted` places. Padding comes last, so no real token attends to it.

        The first `shared` tokens are alike in all rows, and are read once. They and the unwanted logits
        would be most of a step's work.
        """
        cache = None
        if shared and self._can_share:
            cache = self.model(input_ids=tokens[:1, :shared], use_cache=True, logits_to_keep=1).cache
            cache.batch_repeat_interleave(len(tokens))
            tokens, wanted = tokens[:, shared:], wanted[:, shared:]
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, given: given[0][wanted][None]):
            logits: Tensor = self.model(input_ids=tokens, cache=cache, use_cache=cache is not None).logits
        return logits[0]

    @torch.inference_mode()
    def open_with(self, tokens: list[int]) -> None:
        """Read the tokens that every prompt starts with, once."""
        if tokens and self._can_share:
            given = torch.tensor([tokens], device=self.device)
            self._opening = tokens, self.model(input_ids=given, use_cache=True, logits_to_keep=1).cache

    def reader(self) -> Reader:
        (opening, known), cache = self._opening, None

        @torch.inference_mode()
        def read(tokens: Sequence[int]) -> Array:
            nonlocal cache
            if cache is None and list(tokens[:-1][: len(opening)]) == opening:
                cache, tokens = deepcopy(known), tokens[len(opening) :]
            given = torch.tensor([tokens], device=self.device)
            found = self.model(input_ids=given, cache=cache, use_cache=True, logits_to_keep=1)
            cache = found.cache
            logits: Array = found.logits[0, -1].float().cpu().numpy()
            return logits

        return read


class Encoder(_Adapted):
    """Chooses the answer whose vector is nearest to the mean of the input's tokens."""

    loader = "AutoModel"

    def __init__(self, folder: Path, rank: int, device: torch.device, choices: int) -> None:
        super().__init__(folder, rank, device)
        shape = choices, self.model.config.hidden_size
        self.trained["answers"] = torch.zeros(shape, device=device, requires_grad=True)

    def embedded(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        real = torch.arange(tokens.shape[1], device=self.device) < lengths[:, None]
        hidden = self.model(input_ids=tokens, attention_mask=real.long()).last_hidden_state
        return F.normalize((hidden.float() * real[..., None]).sum(1), dim=-1)

    def scores(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        answers = F.normalize(self.trained["answers"], dim=-1)
        return SHARPNESS * (self.embedded(tokens, lengths) @ answers.T)[:, None]

    def reader(self) -> Reader:
        @torch.inference_mode()
        def read(tokens: Sequence[int]) -> Array:
            given, length = (torch.tensor([x], device=self.device) for x in (tokens, len(tokens)))
            return self.scores(given, length)[0, 0].cpu().numpy()

        return read


Cache = dict[int, tuple[Tensor, Tensor]]


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)


class Scratch:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.device, self._layers = device, layers_of(weights)
        self.trained = {k: torch.tensor(v, device=device, requires_grad=True) for k, v in weights.items()}
        self._rates = ROPE_BASE ** (-torch.arange(0, HEAD_WIDTH, 2, device=device) / HEAD_WIDTH)

    def logits(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        w, past = self.trained, cache[0][0].shape[2] if cache else 0
        places = torch.arange(past + tokens.shape[1], device=self.device)
        angles = places[past:, None] * self._rates
        cos, sin, visible = angles.cos(), angles.sin(), places[past:, None] >= places if past else None

        def normed(x: Tensor, name: str) -> Tensor:
            return F.rms_norm(x, x.shape[-1:], w[name], EPSILON)

        x = F.embedding(tokens, w["embedding"])
        for n in range(self._layers):
            h = normed(x, f"{n}.attention_norm")
            q, k, v = (
                F.linear(h, w[f"{n}.{part}"]).view(*tokens.shape, -1, HEAD_WIDTH).transpose(1, 2)
                for part in ("query", "key", "value")
            )
            q, k = _rotated(q, cos, sin), _rotated(k, cos, sin)
            if cache is not None:
                if past:
                    k, v = torch.cat([cache[n][0], k], 2), torch.cat([cache[n][1], v], 2)
                cache[n] = k, v
            read = F.scaled_dot_product_attention(q, k, v, visible, is_causal=not past, enable_gqa=True)
            x = x + F.linear(read.transpose(1, 2).flatten(2), w[f"{n}.out"])
            x = x + F.linear(F.silu(F.linear(normed(x, f"{n}.mlp_norm"), w[f"{n}.up"])), w[f"{n}.down"])
        return F.linear(normed(x, "norm"), w["embedding"])

    def reader(self) -> Reader:
        cache: Cache = {}

        @torch.inference_mode()
        def read(tokens: Sequence[int]) -> Array:
            return self.logits(torch.tensor([tokens], device=self.device), cache)[0, -1].cpu().numpy()

        return read
