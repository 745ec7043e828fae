"""Content addresses, and randomness that depends only on what it is for."""

import hashlib
import json
import random
import unicodedata


def digest(*parts: object) -> str:
    """128 bits that name JSON-like values. Stored data depends on this staying as it is."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def normalise(text: str) -> str:
    """Text without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def seeded(*purpose: object) -> random.Random:
    return random.Random(digest(*purpose))
