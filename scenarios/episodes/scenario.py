"""An environment's spec as a scenario. A model plays it, or the user's agent, or a rule table."""

import json
from collections.abc import Sequence
from dataclasses import replace

from autoctx.core.bundle import Bundle, Component
from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.executors.toolbox import with_note
from autoctx.ledger.models import Models
from autoctx.scenarios.agent_scenario import AgentScenario, without_programs
from autoctx.scenarios.data.agents import Answer
from autoctx.scenarios.data.options import DataOptions, Functions
from autoctx.scenarios.episodes.families import spec_of
from autoctx.scenarios.episodes.table import Table
from autoctx.scenarios.episodes.tactics import Tactician, rows_of
from autoctx.scenarios.episodes.world import EpisodeSpec, Move, Observation, play

VERSION = "1"
"""Change it with any family's rules, so that remembered scores are dropped."""
TABLE_ROUND, AGENT_ROUND = 40, 10
TOOL_INPUT = "JSON text of one step's observation, and the answer is the name of one of its moves"


class _Crash(Exception):
    """The agent's own failure, which ends its episode."""


def stored_spec(options: DataOptions) -> EpisodeSpec:
    return spec_of(json.loads(options.spec)["family"]).model_validate_json(options.spec)


def briefing(spec: EpisodeSpec) -> str:
    return f"{spec.description}\n{spec.rules()}".strip()


class EpisodeScenario(AgentScenario):
    needs_agent, by_query, tool_input = False, False, TOOL_INPUT

    def _open(self, functions: Functions) -> None:
        self.spec = spec = stored_spec(self.options)
        self.family, self.description = spec.family, briefing(spec)
        self.by_table = not (self.own_agent or self.options.route)
        tactician = Tactician(spec)
        self.proposers, self.craft = {"rehearsal": tactician.rehearsal}, tactician if self.by_table else None
        self.round_size = TABLE_ROUND if self.by_table else AGENT_ROUND
        self.answers_per_rollout = 0 if self.by_table else max(1, spec.max_steps * 2 // 3)

    @property
    def epoch(self) -> str:
        return digest(VERSION, self.options.spec, "table" if self.by_table else self._agent.identity)

    def baseline(self) -> Bundle:
        return Bundle((Component("instructions", self.description),))

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        try:
            table = Table(rows_of(bundle) if self.by_table else ())
        except ValueError as error:
            return Outcome(0.0, feedback=f"The rule table cannot be read: {error}.", error=True)
        self._count_rollout(bundle, case, models)
        if self.by_table and not bundle.of("program"):
            return play(self.spec, case, table)
        traces: list[str] = []

        def player(seen: Observation) -> Move | str:
            def ask(note: str) -> Answer:
                return (
                    Answer(table(seen).name) if self.by_table else self._ask(bundle, case, seen, note, models)
                )

            answer = self._assisted(bundle, _as_json(seen), ask)
            if answer.crash:
                raise _Crash(answer.crash)
            traces.extend([f"Step {len(seen.history) + 1}: {answer.trace}"] if answer.trace else [])
            return answer.output

        try:
            outcome = play(self.spec, case, player)
        except CallError as error:
            return self._unreached(error)
        except _Crash as crash:
            return Outcome(0.0, feedback=f"The agent {crash}", error=True)
        return replace(outcome, trace="\n".join([outcome.trace, *traces]))

    def _ask(self, bundle: Bundle, case: Case, seen: Observation, note: str, models: Models) -> Answer:
        """A program gets JSON. A model gets text, and where no move takes any, can only name a move."""
        route = self.options.route
        closed = route and route.constrained and not any(move.takes for move in seen.moves)
        names = json.dumps([move.name for move in seen.moves], ensure_ascii=False)
        shown = without_programs(bundle, *([Component("choices", names)] if closed else []))
        text = with_note(str(seen), note) if route else _as_json(seen, note)
        return self._agent.answer(shown, Case(text), models, rollouts=0, occasion=case.id)

    def tool_inputs(self, attempts: Sequence[Attempt]) -> list[str]:
        """One step from the middle of an episode each."""
        found = []
        for attempt in attempts:
            steps: list[str] = []
            play(self.spec, attempt.case, lambda seen, steps=steps: _noting(seen, steps))  # type: ignore[misc]
            found += steps[len(steps) // 2 :][:1]
        return found


def _noting(seen: Observation, steps: list[str]) -> Move:
    steps.append(_as_json(seen))
    return Table()(seen)


def _as_json(seen: Observation, note: str = "") -> str:
    return json.dumps(seen.plain | ({"note": note} if note else {}), ensure_ascii=False)
