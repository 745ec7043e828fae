"""Tools for scenarios, and for playing a strategy."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from autoctx.api import catalogue, playing
from autoctx.core.text import brief
from autoctx.serve.mcp.desk import Desk, Object, reads

Seed = Annotated[int, Field(ge=0, le=2**32)]
Matches = Annotated[int, Field(ge=1, le=200)]


class Games(Desk):
    @reads
    def list_scenarios(self) -> object:
        """List the scenarios that can be run here, with their families."""
        found = catalogue.listing(self.db, self.place)
        return [{"name": s.name, "family": s.family, "description": brief(s.description, 200)} for s in found]

    @reads
    def describe_scenario(self, scenario_name: str) -> object:
        """A scenario's task or rules, and for a game the parameters of a strategy."""
        found = asdict(catalogue.describe(self.db, self.known(scenario_name), self.place))
        for private in ("agent", "scorer"):  # a command or an address may hold a key
            found["details"].pop(private, None)
        return found

    @reads
    def validate_strategy(self, scenario_name: str, strategy: Object) -> object:
        """Check a strategy against a game's rules."""
        return playing.validate(self.db, self.known(scenario_name), strategy)

    @reads
    def validate_strategy_against_harness(self, scenario_name: str, strategy: Object) -> object:
        """Check a strategy against the rules, and in a sandbox against imported or published harnesses."""
        return playing.validate(self.db, self.known(scenario_name), strategy, harness=True)

    def run_match(self, scenario_name: str, strategy: Object, seed: Seed = 42) -> object:
        """Play one match. The seed picks the board and the opponent."""
        return self._play(scenario_name, strategy, seed, 1).outcomes[0]

    def run_tournament(
        self, scenario_name: str, strategy: Object, matches: Matches = 3, seed_base: Seed = 1000
    ) -> object:
        """Play several matches, and give their scores with a 95% interval."""
        return _brief(self._play(scenario_name, strategy, seed_base, matches))

    def evaluate_strategy(
        self, scenario_name: str, strategy: Object, num_matches: Matches = 3, seed_base: Seed = 42
    ) -> object:
        """Play a strategy and the served one on the same seeds. This proves nothing and serves nothing."""
        return _brief(self._play(scenario_name, strategy, seed_base, num_matches, against_served=True))

    def _play(
        self, name: str, strategy: dict[str, Any], first: int, matches: int, *, against_served: bool = False
    ) -> playing.Played:
        name, seeds = self.runnable(name), range(first, first + matches)
        with self.purse.spending(self.place) as caps:
            return playing.play(
                name, strategy, seeds, against_served=against_served, workspace=self.root, **caps
            )


def _brief(played: playing.Played) -> dict[str, Any]:
    best = max((score for score in played.scores if score is not None), default=None)
    return asdict(played) | {"best_score": best, "outcomes": [outcome.output for outcome in played.outcomes]}
