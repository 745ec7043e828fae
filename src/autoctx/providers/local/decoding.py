"""Writes an answer token by token, on any backend, and keeps it within a closed set or a schema."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from autoctx.core.errors import CallError
from autoctx.core.route import JsonSchema
from autoctx.core.text import brief
from autoctx.providers.local.checkpoint import Array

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
