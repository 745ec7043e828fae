"""The small transformer in PyTorch: grouped-query attention, RoPE, RMS norms and a tied embedding."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from autoctx.core.recipe import HEAD_WIDTH
from autoctx.providers.local.checkpoint import Array, Weights
from autoctx.providers.local.decoding import Reader
from autoctx.providers.local.scratch import EPSILON, ROPE_BASE, layers_of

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

    def scores(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self.logits(tokens)

    def reader(self) -> Reader:
        cache: Cache = {}

        @torch.inference_mode()
        def read(tokens: Sequence[int]) -> Array:
            return self.logits(torch.tensor([tokens], device=self.device), cache)[0, -1].cpu().numpy()

        return read
