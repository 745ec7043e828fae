"""Sentence embeddings from an ONNX model, for queries that share no word with what they need."""

import hashlib
import uuid
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctx.core import extras, telemetry
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.text import brief, encodable

Vectors = NDArray[np.floating[Any]]
FILES = ("onnx/model.onnx", "tokenizer.json")
MOST_TOKENS = 256


def find(model: str, name: str) -> Path:
    """The hub is asked only once, since it would swap the weights under a served bundle for newer ones."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(model).is_dir():
        return Path(model, name)
    cached = try_to_load_from_cache(model, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))


class Embedder:
    def __init__(self, model: str) -> None:
        telemetry.switch_off()
        extras.require("embeddings")
        import huggingface_hub as hub
        import onnxruntime
        from tokenizers import Tokenizer

        try:
            weights, words = (find(model, name) for name in FILES)
            self._tokenizer = Tokenizer.from_file(str(words))
            self._model = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(
                f"Cannot load the embedding model {model!r}: {brief(str(error), 200)}. Name a folder or a "
                f"Hugging Face model that has {' and '.join(FILES)}."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self.weights = hashlib.sha256(weights.read_bytes()).hexdigest()[:16]
        self._folder = hub.cached_assets_path("autoctx", self.weights)
        self._known: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One text at a time, so that no vector depends on its neighbours' padding."""
        return np.stack([self._known[t] if t in self._known else self._embed(t) for t in texts])

    def _embed(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(encodable(text)).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._model.run(None, {port.name: given[port.name] for port in self._model.get_inputs()})[0]
        mean: Vectors = states[0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def stored(self, texts: Sequence[str]) -> Vectors:
        """Kept on disk, since each start of a program would otherwise embed the whole bundle again."""
        path = self._folder / f"{digest(list(texts))}.npy"
        if not path.exists():
            partial = path.with_name(f"{uuid.uuid4().hex}.npy")
            np.save(partial, self.embed(texts))
            partial.replace(path)
        vectors: Vectors = np.load(path)
        self._known.update(zip(texts, vectors, strict=True))
        return vectors


_load = lru_cache(maxsize=2)(Embedder)


def pinned(model: str) -> str:
    return f"{model}#{_load(model).weights}"


def embedder(name: str) -> Embedder:
    model = name.rpartition("#")[0]
    if pinned(model) != name:
        raise InputError(f"The weights of {model!r} are not those that this bundle was tested with.")
    return _load(model)
