"""A student's folder: its configuration, its tokenizer and its weights. Nothing in it is a pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from autoctx.core.codec import decode, encode
from autoctx.core.errors import InputError
from autoctx.core.training import Card

Array = np.typing.NDArray[Any]
Weights = dict[str, Array]
FORMAT_VERSION = 1
CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
MEND = "Copy the folder again, or train again. `autoctx rollback` stops serving it."


@dataclass(frozen=True)
class Checkpoint:
    card: Card
    tokenizer: str
    weights: Weights
    """With a base, only what was trained."""

    def files(self) -> dict[str, bytes]:
        files = {TOKENIZER: self.tokenizer.encode(), WEIGHTS: save(self.weights)}
        card = replace(self.card, digests={name: _sha(content) for name, content in files.items()})
        return files | {CONFIG: (json.dumps(json.loads(encode(card)), indent=1) + "\n").encode()}


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def id_of(files: Mapping[str, bytes]) -> str:
    """Of what the configuration says, so that a checkout which changes its line ends does no harm."""
    return _sha(json.dumps(json.loads(files[CONFIG]), sort_keys=True).encode())[:16]


def is_student(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and b'"brief"' in (folder / CONFIG).read_bytes()


def read(folder: Path, expected: str | None = None) -> Checkpoint:
    """`expected` is the id that a bundle was tested with."""
    try:
        files = {name: (folder / name).read_bytes() for name in (CONFIG, TOKENIZER, WEIGHTS)}
    except OSError as error:
        raise InputError(f"Cannot read the model's {error.filename}: {error.strerror}. {MEND}") from error
    try:
        if (version := json.loads(files[CONFIG])["format_version"]) != FORMAT_VERSION:
            raise InputError(f"The model {folder} has format version {version}. Upgrade autoctx to read it.")
        card = decode(Card, files[CONFIG].decode("utf-8-sig"))
        damaged = [name for name in (TOKENIZER, WEIGHTS) if _sha(files[name]) != card.digests[name]]
    except (ValueError, KeyError, TypeError):
        damaged = [CONFIG]
    if damaged or expected not in (None, id_of(files)):
        raise InputError(
            f"{folder / [*damaged, CONFIG][0]} is damaged, or was changed after training. {MEND}"
        )
    return Checkpoint(card, files[TOKENIZER].decode(), load(files[WEIGHTS]))
