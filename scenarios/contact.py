"""Plays cases, each with its view of the bundle, and with care for an agent that may not work."""

from collections.abc import Callable, Sequence

from autoctx.core.bundle import Bundle
from autoctx.core.case import Case, Outcome
from autoctx.core.errors import AutoctxError
from autoctx.ledger.models import Models
from autoctx.retrieval.view import Viewer
from autoctx.scenarios.base import Scenario

FIRST_LOOK = 8
Turns = Sequence[tuple[Bundle, Case]]


class Contact:
    """Starts slowly: one call shows a wrong key, and a few more whether the agent ever answers."""

    def __init__(self, scenario: Scenario, models: Models, viewer: Viewer, available: int) -> None:
        self.scenario, self.models, self.viewer = scenario, models, viewer
        self._least = min(FIRST_LOOK, available)
        self._answering = scenario.runs_jobs
        self._remote = models.jobs.executor.remote and not scenario.runs_jobs
        self.elsewhere: Callable[[Turns], list[Outcome]] | None = None
        """Set when other processes play the rollouts."""

    def views(self, turns: Turns) -> list[tuple[Bundle, Case]]:
        return [(self.viewer(bundle, case), case) for bundle, case in turns]

    def play(self, turns: Turns) -> list[Outcome]:
        return self._gather(self.views(turns))

    def outcomes(self, bundle: Bundle, cases: Sequence[Case]) -> list[Outcome]:
        return self.attempt(self.views([(bundle, case) for case in cases]))

    def attempt(self, shown: Turns) -> list[Outcome]:
        """Each case comes with exactly what it is shown."""
        outcomes: list[Outcome] = []
        for end in (FIRST_LOOK,) if self._remote else (1, FIRST_LOOK):  # each job may be a sandbox
            if not self._answering:
                outcomes += self._gather(shown[len(outcomes) : end])
                self._answering = any(not outcome.error for outcome in outcomes)
        require_working(outcomes, min(self._least, max(len(shown), 4)))
        return outcomes + self._gather(shown[len(outcomes) :])

    def _gather(self, shown: Turns) -> list[Outcome]:
        """A rollout is keyed by what it was shown, so bundles that show a case the same share one answer."""
        distinct = list(dict.fromkeys(shown))
        if self.elsewhere:
            found = self.elsewhere(distinct)
        elif self._remote:
            from autoctx.scenarios import remote_rollouts

            found = remote_rollouts.play(self.scenario, distinct, self.models)
        else:
            found = self.scenario.rollouts(distinct, self.models)
        outcomes = dict(zip(distinct, found, strict=True))
        return [outcomes[turn] for turn in shown]


def require_working(outcomes: Sequence[Outcome], least: int = FIRST_LOOK, *, sealed: bool = False) -> None:
    """An outage must not be scored: it would pass for a bad bundle, and make the other look good."""
    if outcomes and len(outcomes) >= least and all(outcome.error for outcome in outcomes):
        # An error can quote its input, and no view shows a sealed case.
        cause = "`autoctx evaluate` shows the cause on learn cases" if sealed else outcomes[0].feedback
        raise AutoctxError(f"{len(outcomes)} attempts in a row failed. {cause.rstrip('.')}.")
