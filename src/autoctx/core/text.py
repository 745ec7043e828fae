"""Measuring and shortening text for prompts and messages.

Keys are taken out before a text is shortened, since half of one would not be found afterwards.
"""

from autoctx.core.secrets import scrub

BYTES_PER_TOKEN = 3  # English averages about four, so caps err on the safe side


def tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def cut(text: str, limit: int) -> str:
    """Keeps both ends of a text that is over `limit` tokens, and marks what was left out."""
    if tokens(text := scrub(text)) <= limit:
        return text
    raw = text.encode()
    keep = max(limit * BYTES_PER_TOKEN - 32, 2) // 2
    head, tail = raw[:keep].decode(errors="ignore"), raw[-keep:].decode(errors="ignore")
    return f"{head} [{len(text) - len(head) - len(tail)} characters cut] {tail}"


def brief(text: str, width: int = 80) -> str:
    line = " ".join(scrub(text).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def encodable(text: str) -> str:
    """Without the half of a surrogate pair that JSON can carry and no database accepts."""
    return text.encode(errors="replace").decode()


def storable(text: str) -> str:
    """For what a model or a program said, which may repeat a key."""
    return encodable(scrub(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
