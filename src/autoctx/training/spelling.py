"""Turns examples into tokens and batches, in which only the answer has targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from autoctx.core.errors import InputError
from autoctx.core.training import Card, Order
from autoctx.providers.local import pretrained
from autoctx.providers.local.checkpoint import FORMAT_VERSION, Array
from autoctx.providers.local.student import Tokens

IGNORED = -100
VOCABULARY = 1024
WINDOW = 2048
"""The most tokens of an example. A pretrained model's own limit may be lower."""
SLOT = "\ue000"
"""Marks the input's place in a chat template."""


@dataclass(frozen=True)
class Row:
    tokens: list[int]
    targets: list[int]


@dataclass(frozen=True)
class Batch:
    tokens: Array
    lengths: Array
    targets: Array


def batch_of(rows: Sequence[Row]) -> Batch:
    def padded(lists: list[list[int]], filler: int) -> Array:
        width = max(map(len, lists))
        return np.array([entries + [filler] * (width - len(entries)) for entries in lists])

    tokens = [row.tokens for row in rows]
    return Batch(padded(tokens, 0), np.array([*map(len, tokens)]), padded([r.targets for r in rows], IGNORED))


def _own_tokenizer(order: Order) -> Tokenizer:
    """Bytes, so that any text can be spelled; and single digits, so that a new number is no new word."""
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), as_bytes]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        min_frequency=2,
        special_tokens=["<|answer|>", "<|end|>"],
        initial_alphabet=as_bytes.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text for pair in order.train for text in pair], trainer)
    return tokenizer


class Spelling:
    def __init__(self, order: Order, folder: Path | None) -> None:
        """`folder` is the base's."""
        brief, window = order.brief, WINDOW
        if folder is None:
            tokenizer, before, after, end = _own_tokenizer(order), list[int](), [0], 1
        else:
            theirs, config = pretrained.tokenizer_of(folder), pretrained.config_of(folder)
            tokenizer, end = theirs.backend_tokenizer, theirs.eos_token_id or 0
            limits = theirs.model_max_length, config.get("max_position_embeddings"), config.get("n_positions")
            window = min(WINDOW, *filter(None, limits))
            if brief.design == "encoder":
                word, framed = theirs.encode("a", add_special_tokens=False), theirs.encode("a")
                at = framed.index(word[0])
                before, after = framed[:at], framed[at + len(word) :]
            else:
                turns = [{"role": "user", "content": f"{brief.prompt}\n\n{SLOT}".lstrip()}]
                sides = pretrained.chat(theirs, turns).rsplit(SLOT, 1)
                before, after = (theirs.encode(side, add_special_tokens=False) for side in sides)
        self.tokenizer, self.vocabulary = tokenizer.to_str(), tokenizer.get_vocab_size()
        self._tokens = Tokens(self.tokenizer)
        answers = {answer for _, answer in order.train} | set(brief.choices)
        longest = 0 if brief.design == "encoder" else max(len(self._tokens(answer)) for answer in answers)
        room = window - len(before) - len(after)
        longest = min(2 * longest + 8, room // 2) if longest else 0
        if room < 16:
            raise InputError(f"The prompt leaves no room in the {window:,} tokens that the student reads.")
        self.card = Card(FORMAT_VERSION, brief, order.recipe, before, after, end, room - longest, longest)

    def row(self, text: str, answer: str) -> Row:
        card = self.card
        prompt = [*card.before, *self._tokens(text)[: card.longest_input], *card.after]
        if card.brief.design == "encoder":
            return Row(prompt, [card.brief.choices.index(answer)])
        written = [*self._tokens(answer), card.end][: card.longest_answer]
        return Row(prompt + written[:-1], [IGNORED] * (len(prompt) - 1) + written)
