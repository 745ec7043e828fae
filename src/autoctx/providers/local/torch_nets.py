"""Pretrained models in PyTorch, with a LoRA adapter from peft; and the device that a backend means."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from autoctx.core.errors import InputError
from autoctx.providers.local import pretrained
from autoctx.providers.local.checkpoint import Array, Weights
from autoctx.providers.local.decoding import Reader

SHARPNESS = 20.0
"""Cosines lie too close together to serve as logits."""
NO_GPU = "--backend cuda needs an NVIDIA GPU, and PyTorch finds none here. Choose --backend torch or mlx."


def device_of(backend: str) -> torch.device:
    if backend == "cuda" and not torch.cuda.is_available():
        raise InputError(NO_GPU)
    return torch.device(
        "cuda" if backend == "cuda" else "mps" if torch.backends.mps.is_available() else "cpu"
    )


class _Adapted:
    loader = ""

    def __init__(self, folder: Path, rank: int, device: torch.device) -> None:
        """It stays in evaluation mode: without dropout, a resumed training repeats an unbroken one."""
        load = getattr(pretrained.transformers(), self.loader).from_pretrained
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self.model: Any = load(folder, dtype=dtype, use_safetensors=True, trust_remote_code=False)
        self.device, self._wrapped = device, self.model
        if rank:
            from peft import LoraConfig, get_peft_model

            lora = LoraConfig(r=rank, lora_alpha=pretrained.LORA_SCALE * rank, target_modules="all-linear")
            self._wrapped = get_peft_model(self.model, lora)
        self.model.to(device).eval()
        named = self.model.named_parameters()
        self.trained: dict[str, Tensor] = {n.replace(".default.", "."): p for n, p in named if "lora_" in n}

    def take(self, weights: Weights) -> None:
        with torch.no_grad():
            for name, tensor in self.trained.items():
                tensor.copy_(torch.tensor(weights[name]))

    def merge(self) -> None:
        """For serving, where the adapter would only cost time."""
        self.model = self._wrapped.merge_and_unload()


class Decoder(_Adapted):
    loader = "AutoModelForCausalLM"

    def scores(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Padding comes last, so no real token attends to it."""
        logits: Tensor = self.model(input_ids=tokens, use_cache=False).logits
        return logits

    def reader(self) -> Reader:
        cache = None

        @torch.inference_mode()
        def read(tokens: Sequence[int]) -> Array:
            nonlocal cache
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
