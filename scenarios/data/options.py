"""Everything that is saved about a scenario in which an agent answers."""

from collections.abc import Callable
from dataclasses import dataclass

from autoctx.core.route import Route
from autoctx.core.rubric import Panel, Rubric

GIVEN = "callable "
"""Starts the name of an agent or scorer that was passed as a Python object."""
JUDGE = "judge"
CHECK = "check"
"""The scorer of tasks in a repository."""
RULES = "rules"
"""As an environment's agent, a rule table."""
EXPECTED = "{expected}"
"""In a check, stands for the row's cell in that column."""


@dataclass(frozen=True)
class Columns:
    inputs: tuple[str, ...] = ()
    expected: str | None = None
    group: str | None = None
    must_pass: str | None = None

    @property
    def names(self) -> list[str]:
        """Those that every file of the scenario has."""
        return [*self.inputs, *filter(None, [self.expected])]


@dataclass(frozen=True)
class Repository:
    path: str
    check: str
    protect: tuple[str, ...] = ()
    skill: str | None = None
    """The bundle becomes this skill, and not the instructions file."""
    file: str = ""
    guidance: str = ""
    """The file that the bundle replaces, if there is one, and its text when the run began."""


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
    repo: Repository | None = None
    """Set when the rows are tasks for a coding agent."""

    @property
    def program_timeout(self) -> float:
        return self.timeout or 120.0


@dataclass(frozen=True)
class Functions:
    """Python objects, which cannot be stored and so have to be passed again to resume."""

    agent: Callable[..., object] | None = None
    scorer: Callable[..., object] | None = None
