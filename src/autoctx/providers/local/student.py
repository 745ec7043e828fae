"""A trained student: its folder, its LoRA adapter, and how it answers on any backend.

The folder holds a configuration, a tokenizer and weights, and no pickle. An answer is written token by token,
within a closed set or a schema.

An adapter's weights are peft's: `<layer>.lora_A.weight`, of rank by inputs, and `<layer>.lora_B.weight`. The
libraries nest a model's blocks under different names, so a layer is known by its path from their list on.
"""

import hashlib
import json
import math
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from safetensors.numpy import load, save
from tokenizers import Tokenizer

from autoctx.core.codec import decode, encode
from autoctx.core.errors import CallError
from autoctx.core.text import brief
from autoctx.core.training import QUERIES_PER_KEY, ModelConfig, Recipe
from autoctx.core.workspace import installed_backend
from autoctx.providers.local import pretrained
from autoctx_runtime.context import JsonSchema
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import encodable

Array = np.typing.NDArray[Any]
Weights = dict[str, Array]
FORMAT_VERSION = 2
"""In version 1 a recipe has no patience, and an adapter's names are always peft's own."""
CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
MEND = "Copy the folder again, or train again. `autoctx rollback` stops serving it."


@dataclass(frozen=True)
class Checkpoint:
    config: ModelConfig
    tokenizer: str
    weights: Weights
    """With a base, only what was trained."""

    def files(self) -> dict[str, bytes]:
        files = {TOKENIZER: self.tokenizer.encode(), WEIGHTS: save(self.weights)}
        config = replace(self.config, digests={name: _sha(content) for name, content in files.items()})
        return files | {CONFIG: (json.dumps(json.loads(encode(config)), indent=1) + "\n").encode()}


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def id_of(files: Mapping[str, bytes]) -> str:
    """Hash what the configuration says, so that a checkout which changes its line ends does no harm."""
    return _sha(json.dumps(json.loads(files[CONFIG]), sort_keys=True).encode())[:16]


def is_student(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and b'"brief"' in (folder / CONFIG).read_bytes()


def read(folder: Path, expected: str | None = None) -> Checkpoint:
    """Read a checkpoint. `expected` is the id that a bundle was tested with."""
    try:
        files = {name: (folder / name).read_bytes() for name in (CONFIG, TOKENIZER, WEIGHTS)}
    except OSError as error:
        raise InputError(f"Cannot read the model's {error.filename}: {error.strerror}. {MEND}") from error
    try:
        if (version := json.loads(files[CONFIG])["format_version"]) not in (1, FORMAT_VERSION):
            raise InputError(f"The model {folder} has format version {version}. Upgrade autoctx to read it.")
        config = decode(ModelConfig, files[CONFIG].decode("utf-8-sig"))
        damaged = [name for name in (TOKENIZER, WEIGHTS) if _sha(files[name]) != config.digests[name]]
    except (ValueError, KeyError, TypeError):
        damaged = [CONFIG]
    if damaged or expected not in (None, id_of(files)):
        raise InputError(
            f"{folder / [*damaged, CONFIG][0]} is damaged, or was changed after training. {MEND}"
        )
    return Checkpoint(config, files[TOKENIZER].decode(), load(files[WEIGHTS]))


Reader = Callable[[Sequence[int]], Array]
"""Takes the tokens that follow those it has read, and gives the logits of the next."""


class Network(Protocol):
    def reader(self) -> Reader: ...


@dataclass(frozen=True)
class Written:
    text: str
    probability: float
    """Of this text, among those that were allowed."""
    tokens: int = 0
    ended: bool = True


def grammar_of(choices: Sequence[str], schema: JsonSchema | None) -> str | None:
    if choices:
        return LLMatcher.grammar_from_lark("start: " + " | ".join(map(json.dumps, choices)))
    if schema is None:
        return None
    spacing = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}  # json.dumps's
    return LLMatcher.grammar_from_json_schema(schema | {"x-guidance": spacing})


class Writer:
    def __init__(self, network: Network, tokenizer: str, ends: list[int]) -> None:
        self._network, self._ends = network, ends
        self._vocabulary = LLTokenizer(tokenizer, eos_token=ends)

    def write(
        self,
        prompt: Sequence[int],
        grammar: str | None,
        longest: int,
        seconds: float = math.inf,
        temperature: float = 0.0,
    ) -> Written:
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0) if grammar else None
        read, deadline, rng = self._network.reader(), time.monotonic() + seconds, np.random.default_rng()
        written: list[int] = []
        unread, probability, ended = list(prompt), 1.0, False
        while len(written) < longest and not ended:
            if time.monotonic() > deadline:
                raise CallError(f"the local model did not finish within {seconds:g} s")
            if matcher and matcher.is_error():
                raise CallError(f"the schema cannot be followed: {brief(matcher.get_error(), 200)}")
            # Where only one text can follow, the network reads it in one pass with the token before.
            if matcher and (forced := matcher.compute_ff_tokens()):
                matcher.consume_tokens(forced)
                written, unread = written + forced, unread + forced
            if ended := bool(matcher and matcher.is_stopped() and not matcher.is_error()):
                break
            logits = read(unread)[: self._vocabulary.vocab_size].astype(np.float64)
            if matcher:
                logits[np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)] == 0] = -np.inf
            noise = temperature * rng.gumbel(size=len(logits)) if temperature else 0.0
            token = int(np.argmax(logits + noise))
            probability *= float(softmax(logits)[token])
            if not (ended := token in self._ends):
                written, unread = [*written, token], [token]
                _ = matcher and matcher.consume_token(token)
        return Written(self._vocabulary.decode_str(written).strip(), probability, len(written), ended)


def softmax(logits: Array) -> Array:
    raised = np.exp(logits - logits.max())
    return np.asarray(raised / raised.sum())


class Tokens:
    """The tokenizer that training and serving share."""

    def __init__(self, tokenizer: str) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # so a text that names a control token stays text

    def __call__(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(encodable(text), add_special_tokens=False).ids)


class Student:
    def __init__(self, saved: Checkpoint, backend: str, root: Path) -> None:
        self.config, self.tokens, self._lock = saved.config, Tokens(saved.tokenizer), threading.Lock()
        self.network, brief = _network(saved, backend, root), saved.config.brief
        if brief.design != "encoder":
            self._writer = Writer(self.network, saved.tokenizer, [self.config.end])
            self._grammar = grammar_of(brief.choices, brief.schema)

    def answer(self, text: str) -> Written:
        """Answer, with a probability of 0 if the answer is not valid or the input too long to read whole."""
        config, tokens = self.config, self.tokens(text)
        prompt = [*config.before, *tokens[: config.longest_input], *config.after]
        with self._lock:
            if config.brief.design == "encoder":
                chances = softmax(self.network.reader()(prompt))
                found = Written(config.brief.choices[chances.argmax()], float(chances.max()), 1)
            else:
                found = self._writer.write(prompt, self._grammar, config.longest_answer)
        usable = len(tokens) <= config.longest_input and found.ended and self._valid(found.text)
        return found if usable else replace(found, probability=0.0)

    def _valid(self, text: str) -> bool:
        space = self.config.brief.space
        try:
            return bool(space.complete(json.loads(text)) if space else text)
        except ValueError:
            return False


def _network(saved: Checkpoint, backend: str, root: Path) -> Network:
    brief, rank = saved.config.brief, saved.config.recipe.rank
    folder = pretrained.find(root, brief.base.name, brief.base.revision)[0] if brief.base else None
    if backend == "mlx":
        from autoctx.providers.local import mlx

        if brief.design == "encoder":
            raise InputError("mlx runs no encoders. Use the provider torch for this student.")
        return mlx.Decoder(folder, saved.weights) if folder else mlx.Scratch(saved.weights)
    from autoctx.providers.local import torch

    device = torch.device_of(backend)
    if folder is None:
        return torch.Scratch(saved.weights, device)
    adapted = (
        torch.Encoder(folder, rank, device, len(brief.choices))
        if brief.design == "encoder"
        else torch.Decoder(folder, rank, device)
    )
    adapted.take(saved.weights)
    adapted.merge()
    if isinstance(adapted, torch.Decoder):
        adapted.open_with(saved.config.before)
    return adapted


@lru_cache(maxsize=4)
def load_student(root: Path, folder: Path, expected: str | None, backend: str | None) -> Student:
    """Load a student, by default on the backend that trained it where that is installed."""
    saved = read(folder, expected)
    trained_on = "mlx" if saved.config.lineage.get("backend") == "mlx" else "torch"
    return Student(saved, backend or installed_backend(trained_on), root)


ROPE_BASE = 10_000.0
EPSILON = 1e-5


def initial(recipe: Recipe, vocabulary: int, seed: int) -> Weights:
    """Make the first weights with numpy, so that one seed starts both backends alike."""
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


DOWN, UP = ".lora_A.weight", ".lora_B.weight"
SCALE = 2


def path_of(name: str) -> str:
    """Shorten `transformer.h.0.attn` and `model.h.0.attn` alike, to `h.0.attn`."""
    found = re.search(r"[^.]+\.\d+\..*", name)
    return found[0] if found else name


def matched(saved: Iterable[str], own: Iterable[str], backend: str) -> dict[str, str]:
    """Return this backend's name for each saved one. To leave one out would change the answers."""
    names = set(own)
    by_path = {path_of(name): name for name in sorted(names)}
    found = {name: name if name in names else by_path.get(path_of(name), "") for name in saved}
    if lacking := [name for name, ours in found.items() if not ours]:
        raise InputError(
            f"{backend} builds this model without {min(lacking)}, which the student adapts. "
            "Run it on the backend that trained it."
        )
    return found


def start(name: str, rank: int, inputs: int, seed: int) -> np.typing.NDArray[Any]:
    """Draw a layer's A as peft does, but with numpy, so that one seed starts both backends alike."""
    rng, bound = np.random.default_rng([seed, zlib.crc32(path_of(name).encode())]), inputs**-0.5
    return rng.uniform(-bound, bound, (rank, inputs)).astype(np.float32)
