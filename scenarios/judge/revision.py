"""One output as a scenario. The output is the bundle, and the competitor revises it."""

from collections.abc import Sequence
from dataclasses import replace

from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.model import Route
from autoctx.ledger.models import Models
from autoctx.scenarios.agent import AgentScenario
from autoctx.scenarios.agent_options import DataOptions, Functions
from autoctx.scenarios.base import NO_TRIAL, ONE_ATTEMPT, TextArtifact
from autoctx.scenarios.data.scenario import Scoring
from autoctx_runtime.bundle import Bundle, Component, Delta
from autoctx_runtime.text import digest

JOB = """You are the competitor. Revise the output below so that it does the task better.
Mend its weakest point first, keep what is good, and do not pad it."""


class Reviser(TextArtifact):
    def __init__(self, options: DataOptions) -> None:
        self._options = options

    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        options, outcome = self._options, attempts[-1].outcome
        assert options.rubric
        parts = {
            "Task": options.prompt,
            "Rubric": options.rubric.text,
            "Dimensions": "\n".join(f"- {d.name}: {d.description}" for d in options.rubric.dimensions),
            "Reference": options.rubric.reference,
            "Required concepts": ", ".join(options.rubric.concepts),
            "How to revise": options.revision_prompt,
            "Output": outcome.output,
            "Feedback": outcome.feedback,
            "Revisions of it that scored no higher": "\n".join(tried),
        }
        sections = [f"## {title}\n{text}" for title, text in parts.items() if text]
        return "\n\n".join([JOB, *sections, "Reply with the whole revised output, and nothing else."])

    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        return [Delta(add=Component("output", reply))]


class Revision(AgentScenario):
    single, trial_rules = True, NO_TRIAL

    def _open(self, functions: Functions) -> None:
        self.description = self.options.prompt or ""
        self._scoring = Scoring(self.options, functions, self._processes, self.description)
        self.options, self.judge = (
            replace(self.options, scorer_source=self._scoring.source),
            self._scoring.judge,
        )
        self.search_rules = replace(
            ONE_ATTEMPT, edits="text", artifact=Reviser(self.options), threshold=self.options.threshold
        )

    @property
    def epoch(self) -> str:
        return digest(self._agent.identity, self._scoring.identity)

    def baseline(self) -> Bundle:
        """Return the output to start from. Without one, the first attempt writes it."""
        return Bundle((Component("output", self.options.output),) if self.options.output else ())

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        for output in bundle.of("output"):
            self._count_rollout(bundle, case, models)
            return self._scoring.outcome(case, output.text, models)
        try:
            answer = self._agent.answer(bundle, case, models)
        except CallError as error:
            return self._unreached(error)
        if answer.crash:
            return Outcome(0.0, answer.output, f"The first draft {answer.crash}", error=True)
        return self._scoring.outcome(case, answer.output, models)
