"""What is saved about a scenario in which an agent answers, and what its agent gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from autoctx.core.case import Case, Cost, ModelCall
from autoctx.core.judge import Panel, Rubric
from autoctx.core.model import Route
from autoctx.core.options import Examples
from autoctx.core.prompts import PromptFile
from autoctx.gateway.billing import ImportBill
from autoctx.scenarios.data.table import Columns
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import digest

JUDGE = "judge"
CHECK = "check"
"""The scorer of tasks in a repository."""
RULES = "rules"
"""As an environment's agent, a rule table."""
EXPECTED = "{expected}"
"""In a check, stands for the row's cell in that column."""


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
    columns: Columns = field(default_factory=Columns)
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
    nonce: str = ""
    """Drawn for each run that is given no version, and kept by its resumes. See `reuse_key`."""
    agent_file: str = ""
    """Where an agent that was passed as an object is defined."""
    agent_source: str = ""
    scorer_source: str = ""
    """Digests of the code behind each, so that an edit starts a new epoch."""
    rubric: Rubric | None = None
    rubric_file: str = ""
    """Read again by each run."""
    judged_task: str = ""
    """What the judge is told was asked, where the prompt is rewritten: the user's own words."""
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
    prompts: tuple[PromptFile, ...] = ()
    """Those that may be rewritten."""
    examples: Examples = "auto"
    gateway: bool | None = None
    """Whether the agent's model calls pass through the gateway. None in a run of a release that had none."""
    prices: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The user's own, for the models that the agent calls or that are tried."""
    originals: tuple[str, ...] = ()
    """Texts, one of which the agent may hold, that the gateway replaces with a bundle's instructions."""
    ordered: bool = False
    """A prompt under comparison asks for lists in an order."""

    @property
    def program_timeout(self) -> float:
        return self.timeout or 120.0

    def reuse_key(self, case: Case) -> str:
        """Return the part of a call's key that decides who may share an answer of the user's program.

        Nothing can show that a program is unchanged, so it takes the user's word to share between runs.
        Without that word a trial shares with no other, and so never sets an old answer against a new one.
        """
        if self.agent_version and not self.nonce:
            return ""
        return self.nonce if case.trial is None else f"{self.nonce} trial {case.trial}"


@dataclass(frozen=True)
class Functions:
    """The user's Python objects, which cannot be stored and so have to be passed again to resume."""

    agent: Callable[..., object] | None = None
    scorer: Callable[..., object] | None = None
    seconds: float = math.inf
    """What --max-minutes leaves for loading those that are named instead."""
    bill: ImportBill = field(default_factory=ImportBill, compare=False)
    """What they spend as they load, and the cap on that."""


@dataclass(frozen=True)
class Answer:
    output: str
    trace: str = ""
    usd: float | None = None
    crash: str | None = None
    """The agent's own failure, which scores 0. A provider's failure is a CallError, and is unscored."""
    cost: Cost | None = None
    calls: tuple[ModelCall, ...] = ()
    """Those that the gateway saw. `trace` begins with them."""
    reached: tuple[str, ...] | None = None
    """As in an `Outcome`."""


def rollout_key(identity: str, bundle: Bundle, case: Case, occasion: str) -> str:
    """Return a rollout's key, which all who ask the same share, unless they ask on different occasions."""
    return digest("rollout", identity, bundle.digest, case.id, *([occasion] if occasion else []))
