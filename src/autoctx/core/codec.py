"""Values as JSON: storing them, and randomness seeded by them."""

import random
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from autoctx_runtime.text import digest

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # too slow to import for `status` and `load_context`

    return TypeAdapter(kind)


def encode(value: object) -> str:
    kind: type = type(value)
    return _adapter(kind).dump_json(value).decode()


def decode(kind: type[T], text: str) -> T:
    hashable: type = kind
    value: T = _adapter(hashable).validate_json(text)
    return value


def seeded(*purpose: object) -> random.Random:
    return random.Random(digest(*purpose))
