"""A trained student, loaded and answering."""

import json
import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from autoctx.core import extras
from autoctx.core.errors import InputError
from autoctx.core.text import encodable
from autoctx.providers.local import checkpoint, pretrained
from autoctx.providers.local.checkpoint import Checkpoint
from autoctx.providers.local.decoding import Network, Writer, Written, grammar_of, softmax


class Tokens:
    """Training and serving both spell a text through here."""

    def __init__(self, tokenizer: str) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # so a text that names a control token stays text

    def __call__(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(encodable(text), add_special_tokens=False).ids)


class Student:
    def __init__(self, saved: Checkpoint, backend: str, root: Path) -> None:
        self.card, self.tokens, self._lock = saved.card, Tokens(saved.tokenizer), threading.Lock()
        self.network, brief = _network(saved, backend, root), saved.card.brief
        if brief.design != "encoder":
            self._writer = Writer(self.network, saved.tokenizer, [self.card.end])
            self._grammar = grammar_of(brief.choices, brief.schema)

    def answer(self, text: str) -> Written:
        """The probability is 0 where the answer is not valid, or the input was too long to read whole."""
        card, tokens = self.card, self.tokens(text)
        prompt = [*card.before, *tokens[: card.longest_input], *card.after]
        with self._lock:
            if card.brief.design == "encoder":
                chances = softmax(self.network.reader()(prompt))
                found = Written(card.brief.choices[chances.argmax()], float(chances.max()), 1)
            else:
                found = self._writer.write(prompt, self._grammar, card.longest_answer)
        usable = len(tokens) <= card.longest_input and found.ended and self._valid(found.text)
        return found if usable else replace(found, probability=0.0)

    def _valid(self, text: str) -> bool:
        space = self.card.brief.space
        try:
            return bool(space.complete(json.loads(text)) if space else text)
        except ValueError:
            return False


def _network(saved: Checkpoint, backend: str, root: Path) -> Network:
    brief, rank = saved.card.brief, saved.card.recipe.rank
    folder = pretrained.find(root, brief.base.name, brief.base.revision)[0] if brief.base else None
    if backend == "mlx":
        from autoctx.providers.local import mlx_nets

        if brief.design == "encoder":
            raise InputError("mlx runs no encoders. Use the provider torch for this student.")
        return mlx_nets.Decoder(folder, saved.weights) if folder else mlx_nets.Scratch(saved.weights)
    from autoctx.providers.local import torch_nets, torch_scratch

    device = torch_nets.device_of(backend)
    if folder is None:
        return torch_scratch.Scratch(saved.weights, device)
    adapted = (
        torch_nets.Encoder(folder, rank, device, len(brief.choices))
        if brief.design == "encoder"
        else torch_nets.Decoder(folder, rank, device)
    )
    adapted.take(saved.weights)
    adapted.merge()
    return adapted


@lru_cache(maxsize=4)
def load(root: Path, folder: Path, expected: str | None, backend: str | None) -> Student:
    """Without a `backend`, it runs on the one that trained it where that is installed."""
    saved = checkpoint.read(folder, expected)
    trained_on = "mlx" if saved.card.lineage.get("backend") == "mlx" else "torch"
    return Student(saved, backend or extras.installed_backend(trained_on), root)
