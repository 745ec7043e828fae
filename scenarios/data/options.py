"""Everything that is saved about a scenario in which an agent answers."""

from collections.abc import Callable
from dataclasses import dataclass

from autoctx.core.route import Route
from autoctx.core.rubric import Panel, Rubric

GIVEN = "callable "
"""Starts the name of an agent or scorer that was passed as a Python object."""
JUDGE = "judge"
RULES = "rules"
"""As an environment's agent, a rule table."""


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
    rubric: Rubric | None = None
    panel: Panel | None = None
    threshold: float | None = None
    verify_cmd: str | None = None
    tools: bool = False
    """The architect may write programs."""
    family: str = ""
    """Set when a spec describes the scenario. `path` is then its file, or empty for a built-in one."""
    summary: str = ""
    written_by: str = ""
    spec: str = ""
    """An environment's, as JSON."""
    output: str = ""
    revision_prompt: str = ""
    occasion: str = ""
    """Set where results hold for one run only."""

    @property
    def program_timeout(self) -> float:
        return self.timeout or 120.0


@dataclass(frozen=True)
class Functions:
    """Python objects, which cannot be stored and so have to be passed again to resume."""

    agent: Callable[..., object] | None = None
    scorer: Callable[..., object] | None = None
