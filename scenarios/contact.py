"""Plays cases with care for an agent that may not work at all."""

from collections.abc import Sequence

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import AutoctxError
from autoctx.ledger.models import Models
from autoctx.scenarios.base import Scenario

FIRST_LOOK = 8


class Contact:
    """Starts slowly: one call shows a wrong key, and a few more whether the agent ever answers."""

    def __init__(self, scenario: Scenario, models: Models, available: int) -> None:
        self.scenario, self.models = scenario, models
        self._least = min(FIRST_LOOK, available)
        self._answering = False

    def outcomes(self, bundle: Bundle, cases: Sequence[Case]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for end in (1, FIRST_LOOK):
            if not self._answering:
                outcomes += self.scenario.play(bundle, cases[len(outcomes) : end], self.models)
                self._answering = any(not outcome.error for outcome in outcomes)
        require_working(outcomes, min(self._least, max(len(cases), 4)))
        return outcomes + self.scenario.play(bundle, cases[len(outcomes) :], self.models)


def require_working(outcomes: Sequence[Outcome], least: int = FIRST_LOOK, *, sealed: bool = False) -> None:
    """An outage must not be scored: it would pass for a bad bundle, and make the other look good."""
    if outcomes and len(outcomes) >= least and all(outcome.error for outcome in outcomes):
        # An error can quote its input, and no view shows a sealed case.
        cause = "`autoctx evaluate` shows the cause on learn cases" if sealed else outcomes[0].feedback
        raise AutoctxError(f"{len(outcomes)} attempts in a row failed. {cause.rstrip('.')}.")
