"""One run of another program: what it is given, and what it left."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    stdin: str = ""
    environ: Mapping[str, str] = field(default_factory=dict)
    is_last: Callable[[str], bool] | None = None
    """For a program that stays while its stdin is open: tells the line of output that ends its work."""


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
