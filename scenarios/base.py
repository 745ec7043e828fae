"""What the loop needs from a scenario, and the two-method form that plugins take."""

import json
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from autoctx.core.bundle import Bundle, Delta, strategy_component
from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.gauge import Gauge
from autoctx.core.hashing import digest
from autoctx.core.route import Route
from autoctx.core.spend import Charge
from autoctx.core.strategy import StrategySpace
from autoctx.executors.deadline import within
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.scenarios.routed import local_answer

if TYPE_CHECKING:
    from autoctx.scenarios.judge.grading import Judge

Improver = Callable[[Bundle, Sequence[Attempt], Sequence[Case], random.Random], list[Delta]]
"""A proposer that needs no model. It gets the parent, its attempts and the learn cases."""


class Craft(ABC):
    """Text that the competitor writes, where that is what plays and no agent reads a playbook."""

    @abstractmethod
    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        """`attempts` are failures, and `tried` the changes that lost against this parent."""

    @abstractmethod
    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        """Raises ValueError."""

    def variants(self, parent: Bundle, rng: random.Random) -> Iterator[list[Delta]]:
        """Edits that need no model. The first that has not been tried is proposed."""
        return iter(())


class Scenario(ABC):
    family = "agent_task"
    description = ""
    """The task or the rules, as the roles should read them."""
    space: StrategySpace | None = None
    """Set when a strategy is what plays. Otherwise an agent reads the whole context."""
    round_size = 20
    clip = 1.0
    """Score differences are clipped to this in trials. A small range confirms small, steady gains sooner."""
    own_agent = False
    """The agent is the user's, so it may be ignoring its context."""
    if_deaf = ""
    """What its owner can do about that."""
    if_none_pass = ""
    """What a measurement in which every attempt fails may point to."""
    craft: Craft | None = None
    proposers: Mapping[str, Improver] | None = None
    """Its own, where examples mined from cases would mean nothing."""
    by_query = True
    """A case's input is text that entries can be chosen by."""
    judge: "Judge | None" = None
    written_by = ""
    """The model that wrote the cases, if one did."""
    tools = False
    tool_input = "the agent's input as text"
    single = False
    """There is one case, and the search ends when its score reaches `threshold`."""
    threshold: float | None = None
    at_threshold = "threshold"
    """The stop reason."""
    keeps_ties = False
    gauge: Gauge | None = None
    """Set when a score stands for a measurement."""
    least_gain = 0.0
    """What a trial has to prove beyond a tie."""
    floor = 0.0
    """When set, one case that fails, or that loses more than this, vetoes a candidate."""
    block = 20
    """Pairs between a trial's looks."""
    runs_jobs = False
    """It sends its work to the executor's host itself."""
    cautions: Sequence[str] = ()
    """What the user should know before any rollout."""

    @property
    def unit(self) -> float:
        """The difference of scores that counts as a whole win in the search."""
        return self.gauge.step(2) if self.gauge else 1.0

    @property
    def calls_per_rollout(self) -> int:
        """An estimate, for the plan."""
        return 0

    @property
    @abstractmethod
    def epoch(self) -> str:
        """Changes whenever scores stop being comparable with earlier ones."""

    @abstractmethod
    def baseline(self) -> Bundle:
        """What the agent gets before anything is learned."""

    @abstractmethod
    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        """One scored attempt, with what this case is shown. All that it costs is claimed from the ledger."""

    def rollouts(self, turns: Sequence[tuple[Bundle, Case]], models: Models) -> list[Outcome]:
        return models.ledger.gather(lambda turn: self.rollout(*turn, models), turns)

    def replay(self, bundle: Bundle, case: Case) -> list[str]:
        """Frames that show an attempt, where there is something to watch."""
        return []

    def tool_inputs(self, attempts: Sequence[Attempt]) -> list[str]:
        """What a tool would be given, for the architect to see."""
        return [attempt.case.input for attempt in attempts]

    def close(self) -> None:  # noqa: B027
        """Ends whatever the scenario started."""


class Environment(Scenario):
    """A scenario that makes its own cases and costs no money. Register it under `autoctx.scenarios`."""

    family = "game"
    version = "1"
    """Change it when the rules change, so that remembered scores are dropped."""
    timeout = 120.0

    @abstractmethod
    def cases(self, draw: int) -> list[Case]:
        """Each trial is followed by a new `draw`, which should give cases that no other draw gives."""

    def cases_against(self, draw: int, champions: Sequence[Bundle]) -> list[Case]:
        """For a game whose opponents include the bundles that were served before, the latest last."""
        return self.cases(draw)

    def situation(self, case: Case) -> str:
        """Cases of one situation have the same best strategy, which is what a student is taught."""
        return ""

    @abstractmethod
    def attempt(self, bundle: Bundle, case: Case) -> Outcome:
        """Called from several threads at once."""

    @property
    def epoch(self) -> str:
        return digest(type(self).__module__, type(self).__qualname__, self.version)

    def baseline(self) -> Bundle:
        return Bundle((strategy_component(self.space.defaults()),) if self.space else ())

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        if bundle.of("student"):
            chosen = local_answer(models.settings.root, bundle, case.input)
            bundle = bundle.teacher.apply([Delta(strategy_component(json.loads(chosen)))] if chosen else [])
        charge = Charge(rollouts=1)

        def guarded() -> Outcome:
            try:
                outcome = self.attempt(bundle, case)
                return replace(outcome, score=None if outcome.score is None else checked_score(outcome.score))
            except CallError:
                raise
            except Exception as error:
                raise CallError(f"crashed with {error!r}") from error

        key = digest("rollout", self.epoch, bundle.exercised.digest, case.id)
        call = Call(
            key, "rollout", Outcome, charge, lambda limit: (within(limit, guarded), charge), self.timeout
        )
        try:
            return models.ledger.call(call)
        except CallError as error:
            return Outcome(None, feedback=f"The scenario {error}", error=True)


def checked_score(value: object) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value) or not 0 <= value <= 1:
        shown = "NaN" if isinstance(value, float) and math.isnan(value) else repr(value)[:200]
        raise CallError(f"returned {shown}, and a score must be a number from 0 to 1", retry=True)
    return float(value)
