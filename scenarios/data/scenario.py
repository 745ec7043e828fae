"""Rows as a scenario: the agent answers one, and it is scored."""

import json
from dataclasses import replace

from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import KEPT_TOKENS, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.core.text import cut
from autoctx.executors.toolbox import with_note
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_scenario import AgentScenario, without_programs
from autoctx.scenarios.data.agents import Answer
from autoctx.scenarios.data.options import Functions
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scoring import Scoring
from autoctx.scenarios.routed import local_answer

JUDGED_ROUND, JUDGED_CLIP = 10, 0.25
"""A judge's scores move in small steps. Fewer of them show a change, and a trial needs them clipped."""


class DataScenario(AgentScenario):
    def _open(self, functions: Functions) -> None:
        self.description = self.options.prompt or derive_prompt(self.options)
        self._scoring = Scoring(self.options, functions, self._processes, self.description)
        self.options, self.judge = (
            replace(self.options, scorer_source=self._scoring.source),
            self._scoring.judge,
        )
        if self.judge:
            self.round_size, self.clip, self.threshold = JUDGED_ROUND, JUDGED_CLIP, self.options.threshold

    @property
    def epoch(self) -> str:
        return digest(self._agent.identity, self._scoring.identity)

    def baseline(self) -> Bundle:
        """A user's own agent has a prompt already, so none is derived for it."""
        options = self.options
        prompt = options.prompt if self.own_agent else self.description
        pinned = [Component("instructions", prompt)] if prompt else []
        if options.choices and options.route and options.route.constrained:
            pinned.append(Component("choices", json.dumps(options.choices, ensure_ascii=False)))
        return Bundle(tuple(pinned))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        try:
            answer = self.answer(bundle, case, models)
        except CallError as error:
            return self._unreached(error)
        kept = cut(answer.output, KEPT_TOKENS)
        if answer.crash:
            return Outcome(0.0, kept, f"The agent {answer.crash}", error=True)
        return replace(self._scoring.outcome(case, answer.output, models, answer.trace), output=kept)

    def answer(self, bundle: Bundle, case: Case, models: Models) -> Answer:
        """Raises CallError."""
        if local := local_answer(models.settings.root, bundle, case.input):
            self._count_rollout(bundle, case, models)
            return Answer(local, "The student answered.")
        bundle = bundle.teacher
        if not bundle.of("program"):
            return self._agent.answer(bundle, case, models)
        self._count_rollout(bundle, case, models)
        shown = without_programs(bundle)
        return self._assisted(
            bundle,
            case.input,
            lambda note: self._agent.answer(shown, Case(with_note(case.input, note)), models, rollouts=0),
        )
