"""A data file as a scenario: the agent answers a row, and the scorer compares."""

import json
from dataclasses import replace

from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import KEPT_TOKENS, Case, Outcome
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.settings import PREFIX
from autoctx.core.text import cut
from autoctx.core.workspace import Workspace
from autoctx.executors.processes import Processes
from autoctx.ledger.models import Models
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data import custom_scorer
from autoctx.scenarios.data.agents import ModelAgent, OwnAgent
from autoctx.scenarios.data.options import DataOptions, Functions
from autoctx.scenarios.data.program import Program, open_program, source_digest
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scorers import BUILT_IN


class DataScenario(Scenario):
    def __init__(self, options: DataOptions, workspace: Workspace, functions: Functions) -> None:
        self._processes = Processes(workspace.root, workspace.settings.environ)
        try:
            agent, self._scorer = self._open_programs(options, functions)
        except BaseException:
            self.close()
            raise
        version = options.agent_version
        self.options = options = replace(
            options,
            agent_source=source_digest(agent, options.agent or "", version, options.agent_source),
            scorer_source=source_digest(self._scorer, options.scorer, version, options.scorer_source),
        )
        self._agent = ModelAgent(options, options.route) if options.route else OwnAgent(options, agent)
        self._scorer_identity = digest(options.scorer, options.scorer_source, version)
        self.own_agent = options.agent is not None
        self.description = options.prompt or derive_prompt(options)

    def _open_programs(
        self, options: DataOptions, functions: Functions
    ) -> tuple[Program | None, Program | None]:
        if options.agent is None and options.route is None:
            raise InputError(
                "There is no agent to improve. Give your own with --agent (a command, module:function or a "
                f"URL), or set {PREFIX}AGENT_PROVIDER so that a model answers."
            )
        if options.scorer == "judge":
            raise InputError(f"There is no judge scorer yet. Use one of {', '.join(BUILT_IN)}, or your own.")
        agent = scorer = None
        if options.agent and not options.agent.startswith(("http://", "https://")):
            agent = open_program(options.agent, functions.agent, self._processes, "agent")
        if options.scorer not in BUILT_IN:
            try:
                scorer = open_program(options.scorer, functions.scorer, self._processes, "scorer")
            except InputError as error:
                raise InputError(f"{error} (The built-in scorers are {', '.join(BUILT_IN)}.)") from error
        return agent, scorer

    @property
    def epoch(self) -> str:
        return digest(self._agent.identity, self._scorer_identity)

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
            answer = self._agent.answer(bundle, case, models)
        except CallError as error:
            failure = f"The agent {error}" if self.own_agent else f"The provider failed: {error}"
            return Outcome(None, feedback=failure, error=True)
        output, trace = cut(answer.output, KEPT_TOKENS), answer.trace
        if answer.crash:
            return Outcome(0.0, output, f"The agent {answer.crash}", error=True)
        try:
            if self._scorer is None:
                grade = BUILT_IN[self.options.scorer](answer.output, case.expected or "")
            else:
                grade = custom_scorer.grade(
                    self._scorer,
                    self._scorer_identity,
                    case,
                    answer.output,
                    models.ledger,
                    self.options.program_timeout,
                )
        except CallError as error:
            return Outcome(None, output, f"The scorer {error}", trace=trace, error=True)
        return Outcome(grade.score, output, cut(grade.feedback, KEPT_TOKENS), grade.dimensions, trace)

    def close(self) -> None:
        self._processes.close()
