"""A batch of rollouts in the form in which another machine gets it."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import InputError
from autoctx.core.run import Definition
from autoctx.core.spend import Caps
from autoctx.core.workspace import Workspace
from autoctx.ledger.models import Models
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.registry import open_scenario


@dataclass(frozen=True)
class Rollouts:
    version: str
    definition: Definition
    epoch: str
    caps: Caps
    concurrency: int
    max_retries: int
    bundles: list[Bundle]
    turns: list[tuple[int, Case]]
    """Each with the place of its bundle."""

    @classmethod
    def of(
        cls,
        definition: Definition,
        epoch: str,
        turns: Sequence[tuple[Bundle, Case]],
        caps: Caps,
        concurrency: int,
        max_retries: int,
    ) -> "Rollouts":
        places = {bundle: place for place, bundle in enumerate(dict.fromkeys(bundle for bundle, _ in turns))}
        placed = [(places[bundle], case) for bundle, case in turns]
        return cls(version("autoctx"), definition, epoch, caps, concurrency, max_retries, [*places], placed)

    def open(self, workspace: Workspace) -> Scenario:
        """The scenario as this machine has it, which must be the run's."""
        if self.version != (here := version("autoctx")):
            raise InputError(f"it has autoctx {here}, and the run {self.version}. Install the same.")
        scenario = open_scenario(self.definition, workspace)
        if scenario.epoch != self.epoch:
            scenario.close()
            raise InputError(
                f"the agent, scorer or scenario in {workspace.root} differs from the run's. Copy it."
            )
        return scenario

    def play(self, scenario: Scenario, models: Models) -> list[Outcome]:
        return models.ledger.gather(lambda t: scenario.rollout(self.bundles[t[0]], t[1], models), self.turns)
