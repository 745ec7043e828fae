"""Measuring and shortening text for prompts and messages."""

BYTES_PER_TOKEN = 3  # English averages about four, so caps err on the safe side


def tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def cut(text: str, limit: int) -> str:
    """Keeps both ends of a text that is over `limit` tokens, and marks what was left out."""
    if tokens(text) <= limit:
        return text
    raw = text.encode()
    keep = max(limit * BYTES_PER_TOKEN - 32, 2) // 2
    head, tail = raw[:keep].decode(errors="ignore"), raw[-keep:].decode(errors="ignore")
    return f"{head} [{len(text) - len(head) - len(tail)} characters cut] {tail}"


def brief(text: str, width: int = 80) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def storable(text: str) -> str:
    """JSON can carry half a surrogate pair, which no file or database accepts."""
    return text.encode(errors="replace").decode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
