"""Training in PyTorch: on the CPU or Apple's GPU, or in bf16 on CUDA."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from autoctx.core.training import TrainingOrder
from autoctx.providers.local import student
from autoctx.providers.local.student import Array, Weights
from autoctx.providers.local.torch import Decoder, Encoder, Scratch, device_of
from autoctx.training.loop import BETAS, EPSILON, IGNORED, LARGEST_NORM, Batch, Row, batch_of

MOMENTS = {"first": "exp_avg", "second": "exp_avg_sq"}
ROWS_PER_ANSWER = 32
NARROW = 128
"""Up to this width more threads gain little, and on a busy machine they wait for each other."""
Network = Scratch | Decoder | Encoder


def network_for(order: TrainingOrder, folder: Path | None, vocabulary: int, rows: Sequence[Row]) -> Network:
    device, recipe = device_of(order.backend), order.recipe
    torch.manual_seed(order.seed)
    if folder is None:
        if recipe.width <= NARROW:
            torch.set_num_threads(1)
        return Scratch(student.initial(recipe, vocabulary, order.seed), device)
    if order.brief.design == "decoder":
        decoder = Decoder(folder, recipe.rank, device)
        inputs = {name: w.shape[1] for name, w in decoder.trained.items() if name.endswith(student.DOWN)}
        decoder.take({name: student.start(name, recipe.rank, n, order.seed) for name, n in inputs.items()})
        return decoder
    encoder = Encoder(folder, recipe.rank, device, len(order.brief.choices))
    with torch.no_grad():  # each answer starts at the centre of its examples, so a short training is enough
        for number, vector in enumerate(encoder.trained["answers"]):
            own = batch_of([row for row in rows if row.targets == [number]][:ROWS_PER_ANSWER])
            vector.copy_(encoder.embedded(*_tensors(device, own.tokens, own.lengths)).mean(0))
    return encoder


def _tensors(device: torch.device, *arrays: Array) -> list[Tensor]:
    return [torch.from_numpy(array).to(device) for array in arrays]


class TorchLearner:
    def __init__(self, network: Network, order: TrainingOrder) -> None:
        self._network, self._cuda = network, network.device.type == "cuda"
        self.device = torch.cuda.get_device_name() if self._cuda else network.device.type
        self._trained = list(network.trained.values())
        self._optimizer = torch.optim.AdamW(
            self._trained, betas=BETAS, eps=EPSILON, weight_decay=order.recipe.weight_decay, fused=True
        )

    def _logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the logits and the target at each place that has one, row after row."""
        network, wanted = self._network, batch.targets != IGNORED
        tokens, targets = _tensors(network.device, batch.tokens, batch.targets[wanted])
        mask = torch.from_numpy(wanted)  # on the CPU, or each use would wait for the GPU
        with torch.autocast("cuda", torch.bfloat16, enabled=self._cuda):
            if isinstance(network, Decoder):
                logits = network.answer_logits(tokens, mask, batch.shared)
            elif isinstance(network, Encoder):
                logits = network.scores(tokens, *_tensors(network.device, batch.lengths))[mask]
            else:
                logits = network.logits(tokens)[mask]
        return logits.float(), targets

    def step(self, batch: Batch, rate: float) -> float:
        loss = F.cross_entropy(*self._logits(batch))
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._trained, LARGEST_NORM, foreach=self.device != "mps")
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        return loss.item()

    def losses(self, batch: Batch) -> list[float]:
        with torch.no_grad():
            each = F.cross_entropy(*self._logits(batch), reduction="none").cpu()
        return [float(row.mean()) for row in torch.split(each, (batch.targets != IGNORED).sum(1).tolist())]

    def weights(self) -> Weights:
        """Return copies, since the next step changes the tensors in place."""
        return {name: w.detach().to("cpu", copy=True).numpy() for name, w in self._network.trained.items()}

    def moments(self) -> Weights:
        states = {name: self._optimizer.state.get(tensor) for name, tensor in self._network.trained.items()}
        return {
            f"{ours}/{name}": state[theirs].cpu().numpy()
            for name, state in states.items()
            if state  # a part that the loss does not reach has none
            for ours, theirs in MOMENTS.items()
        }

    def restore(self, saved: Weights, step: int) -> None:
        for name, tensor in self._network.trained.items():
            tensor.data.copy_(torch.tensor(saved[name]))
            if f"first/{name}" in saved:
                state = {theirs: saved[f"{ours}/{name}"] for ours, theirs in MOMENTS.items()}
                self._optimizer.state[tensor] = {
                    key: torch.tensor(value, device=tensor.device)
                    for key, value in (*state.items(), ("step", float(step)))
                }
