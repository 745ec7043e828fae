"""Everything that is saved about a data file's scenario."""

from collections.abc import Callable
from dataclasses import dataclass

from autoctx.core.route import Route

GIVEN = "callable "
"""Starts the name of an agent or scorer that was passed as a Python object."""


@dataclass(frozen=True)
class Columns:
    inputs: tuple[str, ...] = ()
    expected: str | None = None
    group: str | None = None
    must_pass: str | None = None


@dataclass(frozen=True)
class DataOptions:
    path: str = ""
    columns: Columns = Columns()
    prompt: str | None = None
    """The text, not the file's name."""
    agent: str | None = None
    """None for the competitor's model."""
    route: Route | None = None
    choices: tuple[str, ...] = ()
    """The possible answers, when they are a small closed set."""
    scorer: str = "exact"
    timeout: float | None = None
    usd_per_rollout: float | None = None
    agent_version: str = ""
    agent_source: str = ""
    scorer_source: str = ""
    """Digests of the code behind each, so that an edit drops remembered results."""

    @property
    def program_timeout(self) -> float:
        return self.timeout or 120.0


@dataclass(frozen=True)
class Functions:
    """Python objects, which cannot be stored and so have to be passed again to resume."""

    agent: Callable[..., object] | None = None
    scorer: Callable[..., object] | None = None
