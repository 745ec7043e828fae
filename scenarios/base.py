"""What the loop needs from a scenario, and how its rollouts are played.

`Scenario` is the whole interface, and its `SearchRules` and `TrialRules` are all that the loop knows of its
kind. `Environment` is the two-method form that plugins take. `RolloutRunner` plays cases, each with its own
view of the bundle. A student's answers are free, so they need no claim.
"""

import json
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.examples import Viewer, redact
from autoctx.core.model import Charge, Route
from autoctx.core.options import Examples
from autoctx.core.scale import Scale
from autoctx.core.strategy import StrategySpace
from autoctx.core.student import routing_of
from autoctx.executors.process import within
from autoctx.ledger.ledger import Call
from autoctx.ledger.models import Models
from autoctx.providers.local.pretrained import student_of
from autoctx_runtime import secrets
from autoctx_runtime.bundle import Bundle, Delta, strategy_component
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import count, digest

if TYPE_CHECKING:
    from autoctx.scenarios.judge.judge import Judge


@lru_cache(maxsize=4096)
def said(root: Path, model: str, text: str) -> tuple[str, float]:
    """Return the student's answer, and its probability."""
    found = student_of(root, model).answer(text)
    return found.text, found.probability


def local_answer(root: Path, bundle: Bundle, text: str) -> str | None:
    """Return the student's answer, or None where the teacher has to answer."""
    if (routing := routing_of(bundle)) is None:
        return None
    answer, probability = said(root, routing.model, text)
    return answer if routing.stands(probability) else None


Improver = Callable[[Bundle, Sequence[Attempt], Sequence[Case], random.Random], list[Delta]]
"""A proposer that needs no model. It gets the parent, its attempts and the learn cases."""


class TextArtifact(ABC):
    """Text that the competitor writes, where that is what plays and no agent reads a playbook."""

    @abstractmethod
    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        """Build the request for an edit, from failed `attempts` and the lost changes that were `tried`."""

    @abstractmethod
    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        """Read a reply as changes to the parent, or raise ValueError."""

    def variants(self, parent: Bundle, rng: random.Random) -> Iterator[list[Delta]]:
        """Yield edits that need no model. The first that has not been tried is proposed."""
        return iter(())


Edits = Literal["playbook", "prompts", "strategy", "text", "source", "notes"]
Check = Literal["judge", "transfer"]


@dataclass(frozen=True)
class SearchRules:
    """How the loop searches in a scenario. The loop reads these, and never asks which kind it has."""

    edits: Edits = "playbook"
    """What a change is made to. Each proposer names the values that it works on."""
    space: StrategySpace | None = None
    """The numbers that make up a strategy."""
    artifact: TextArtifact | None = None
    """How to ask for a new text or source file, and read the reply."""
    improvers: Mapping[str, Improver] | None = None
    """The scenario's own model-free proposers, which replace the usual ones."""
    round_size: int = 20
    costly: bool = False
    """Rollouts cost money or time. So turns go by gain per rollout, and end when no gain is likely."""
    may_reason: bool = False
    """The agent is a model, and the scorer finds an answer that comes after reasoning."""
    examples: Examples = "auto"
    templates: bool = True
    """Code may fill its prompts in, so what looks like a placeholder has to survive a rewrite."""
    columns: tuple[str, ...] = ()
    """Those that autoctx fills into a prompt that names them, so that a rewrite may name no other."""
    whole_rounds: bool = False
    """A round is never ended at half time, since its figures compare only over all of its few cases."""
    by_query: bool = True
    """A case's input is text by which entries can be chosen."""
    keeps_ties: bool = False
    greedy: bool = False
    """Each generation goes on from the best draft, and the architect leaves the pipeline alone."""
    scores_start: bool = False
    """The first generation only scores what the run starts from."""
    threshold: float | None = None
    """The score at which an output is good enough. The run's result then shows its best output."""
    at_threshold: str = "threshold"
    """The stop reason."""
    wins_above: float | None = None
    """A score above this is no failure, although it could be higher: a match won, or a source measured."""
    tools: bool = False
    """The architect may write tools."""
    tool_input: str = "the agent's input as text"


@dataclass(frozen=True)
class TrialRules:
    """How a draft is confirmed in a scenario."""

    clip: float = 1.0
    """Score differences are clipped to this. A small range confirms small, steady gains sooner."""
    block: int = 20
    """Pairs between two looks."""
    floor: float = 0.0
    """When set, one case that fails, or that loses more than this, vetoes a candidate."""
    least_gain: float | None = None
    """What every trial has to prove beyond a tie. Without it, a cheaper candidate need only be no worse."""
    interleaved: bool = False
    """The two sides take turns in random order, so that a bad minute is as likely to fall on either.

    That matters where a crash scores 0, or time is measured. A model's failures are unscored, which never
    helps, so there each bundle plays in one go and keeps its prompt cache.
    """
    grows_with_rows: bool = True
    """More rows would make the trial longer, which is worth telling the user."""
    student_saves: bool = True
    """A student saves calls, so it stays in the candidate and may win by being no worse."""
    impossible: str = ""
    """Why no trial can be held, if so."""
    before: tuple[Check, ...] = ()
    """Checks that have to pass before a trial opens."""
    after: tuple[Check, ...] = ()
    """Checks at the end of the run, which only inform."""

    def clip_at(self, margin: float) -> float:
        """Return a trial's clip. One for "no worse" has none, since a clip would hide rare large losses."""
        return 1.0 if margin > 0 else self.clip


ONE_ATTEMPT = SearchRules(improvers={}, round_size=1, by_query=False, greedy=True, scores_start=True)
NO_TRIAL = TrialRules(impossible="one case can confirm nothing")
"""With `ONE_ATTEMPT`, the rules of a scenario that has a single case."""


class Scenario(ABC):
    """A task as the loop sees it: a baseline bundle, a way to score a bundle on a case, and its rules."""

    family = "agent_task"
    description = ""
    """The task or the rules, as the roles should read them."""
    scoring = ""
    """What a prompt's writer should know of how a reply is scored."""
    search_rules, trial_rules, scale = SearchRules(), TrialRules(), Scale()
    procedure = ""
    """Names what a run does in place of learning and a trial. See `flows/distil.py`."""
    single = False
    """There is one case, and the search ends when its score reaches the threshold."""
    judge: "Judge | None" = None
    own_agent = False
    """The agent is the user's, so it may have changed unseen, or be ignoring its context."""
    agent_model = ""
    """The model that answers, where autoctx calls it itself."""
    runs_jobs = False
    """It sends its work to the executor's host itself."""
    written_by = ""
    """The model that wrote the cases, if one did."""
    cautions: Sequence[str] = ()
    """What the user should know before any rollout."""
    if_context_ignored = if_none_pass = ""
    """Advice for an agent that ignores its context, and for a measurement in which every attempt fails."""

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
        """Return what the agent gets before anything is learned."""

    @abstractmethod
    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        """Make one scored attempt, with what this case is shown.

        All that it costs is claimed from the ledger.
        """

    def rollouts(self, turns: Sequence[tuple[Bundle, Case]], models: Models) -> list[Outcome]:
        for _, case in turns:
            secrets.spare(case.expected or "")
        return models.ledger.gather(lambda turn: self.rollout(*turn, models), turns)

    def replay(self, bundle: Bundle, case: Case) -> list[str]:
        """Return frames that show an attempt, where there is something to watch."""
        return []

    def tool_inputs(self, attempts: Sequence[Attempt]) -> list[str]:
        """Return what a tool would be given, for the architect to see."""
        return [attempt.case.input for attempt in attempts]

    def should_stop(self, models: Models) -> str | None:
        """Return a reason of the scenario's own for which learning is over."""
        return None

    def completed(self, parent: Bundle, deltas: list[Delta]) -> list[Delta]:
        """Return an edit in the form in which it can be played. Raise ValueError if it has none."""
        return deltas

    def untestable(self, parent: Bundle, child: Bundle) -> str | None:
        """Return why no round could tell `child` from `parent`, if so."""
        return None

    def wrong_form(self, attempts: Sequence[Attempt]) -> str | None:
        """Return a message for the user if these answers fail for their form, and not their content."""
        return None

    @property
    def reads_context(self) -> bool:
        """Whether the agent's answers so far may have used more of a bundle than its prompts and model."""
        return True

    def unseen_prompts(self) -> list[str]:
        """Return the names of the prompts that have reached the agent in none of its answers so far."""
        return []

    def why_unseen(self, after: int | None = None) -> str | None:
        """Return a message for the user if there are any. `after` so many answers, and not the usual few."""
        return None

    def observe(self, outcomes: Sequence[Outcome]) -> None:  # noqa: B027
        """Take note of rollouts that other processes have played."""

    def charge_loading(self, models: Models) -> None:  # noqa: B027
        """Charge a run with what was spent while the scenario was opened."""

    def answer_parts(self, case: Case) -> list[tuple[str, str]]:
        """Return the fields and values of the expected answer, none of which a winner may ruin."""
        return []

    def close(self) -> None:  # noqa: B027
        """Ends whatever the scenario started."""


class Environment(Scenario):
    """A scenario that makes its own cases and costs no money. Register it under `autoctx.scenarios`."""

    family = "game"
    version = "1"
    """Change it when the rules change, so that remembered scores are dropped."""
    timeout = 120.0
    space: StrategySpace | None = None
    """Set when a strategy is what plays. Otherwise the bundle is a playbook."""
    round_size = SearchRules.round_size
    clip = TrialRules.clip
    wins_above: float | None = None

    @cached_property
    def search_rules(self) -> SearchRules:  # type: ignore[override]
        edits: Edits = "strategy" if self.space else "playbook"
        return SearchRules(edits, self.space, round_size=self.round_size, wins_above=self.wins_above)

    @cached_property
    def trial_rules(self) -> TrialRules:  # type: ignore[override]
        # A strategy costs nothing to play.
        return TrialRules(self.clip, grows_with_rows=False, student_saves=not self.space)

    @abstractmethod
    def cases(self, draw: int) -> list[Case]:
        """Return the cases.

        Each trial is followed by a new `draw`, which should give cases that no other draw gives.
        """

    def cases_against(self, draw: int, champions: Sequence[Bundle]) -> list[Case]:
        """Return the cases of a game whose opponents include the bundles served before, the latest last."""
        return self.cases(draw)

    def situation(self, case: Case) -> str:
        """Name the case's situation.

        Cases of one situation have the same best strategy, which is what a student is taught.
        """
        return ""

    @abstractmethod
    def attempt(self, bundle: Bundle, case: Case) -> Outcome:
        """Play and score one case. Several threads call this at once."""

    @property
    def epoch(self) -> str:
        return digest(type(self).__module__, type(self).__qualname__, self.version)

    def baseline(self) -> Bundle:
        return Bundle((strategy_component(self.space.defaults()),) if self.space else ())

    def completed(self, parent: Bundle, deltas: list[Delta]) -> list[Delta]:
        if self.space is None:
            return deltas
        strategy = strategy_component(self.space.complete(parent.apply(deltas).strategy or {}))
        return [*(d for d in deltas if not (d.add and d.add.kind == "strategy")), Delta(add=strategy)]

    def untestable(self, parent: Bundle, child: Bundle) -> str | None:
        if self.space and child.strategy == parent.strategy:
            return "the edit leaves the strategy as it is, so no round could test it"
        return None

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


FIRST_LOOK = 8
Turns = Sequence[tuple[Bundle, Case]]


class RolloutRunner:
    """Works out what each case is shown, and runs the rollouts: here, on Dask or on a remote host."""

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
        """Attempt each case with its own bundle, all at once, as a trial does."""
        return self._gather(self.views(turns))

    def outcomes(self, bundle: Bundle, cases: Sequence[Case]) -> list[Outcome]:
        """Attempt the cases with one bundle, starting slowly as `attempt` does."""
        return self.attempt(self.views([(bundle, case) for case in cases]))

    def attempt(self, shown: Turns) -> list[Outcome]:
        """Run the rollouts, each case with exactly what it is shown.

        It starts slowly: one call shows a wrong key, and a few more whether the agent ever answers.
        """
        outcomes: list[Outcome] = []
        for end in (FIRST_LOOK,) if self._remote else (1, FIRST_LOOK):  # each job may be a sandbox
            if not self._answering:
                outcomes += self._gather(shown[len(outcomes) : end])
                self._answering = any(not outcome.error for outcome in outcomes)
        require_working(outcomes, min(self._least, max(len(shown), 4)))
        return outcomes + self._gather(shown[len(outcomes) :])

    def _gather(self, shown: Turns) -> list[Outcome]:
        """Run each distinct rollout once, so that bundles that show a case the same share one answer."""
        distinct = list(dict.fromkeys(shown))
        if self.elsewhere:
            found = self.elsewhere(distinct)
            self.scenario.observe(found)
        elif self._remote:
            from autoctx.scenarios import remote_player

            found = remote_player.play_remotely(self.scenario, distinct, self.models)
        else:
            found = self.scenario.rollouts(distinct, self.models)
        outcomes = dict(zip(distinct, found, strict=True))
        return [outcomes[turn] for turn in shown]


def require_working(outcomes: Sequence[Outcome], least: int = FIRST_LOOK, *, sealed: bool = False) -> None:
    """Raise if every attempt failed.

    An outage must not be scored: it would pass for a bad bundle, and make the other look good.
    """
    if outcomes and len(outcomes) >= least and all(outcome.error for outcome in outcomes):
        # An error can quote its input, and no view shows a sealed case.
        cause = "`autoctx evaluate` shows the cause on learn cases" if sealed else outcomes[0].feedback
        raise AutoctxError(f"{count(len(outcomes), 'attempt')} in a row failed. {redact(cause).rstrip('.')}.")
