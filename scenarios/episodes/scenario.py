"""An environment's spec as a scenario, and the check that it tells good play from bad.

A model plays it, or the user's agent, or a rule table.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from autoctx.core.case import Attempt, Case, Outcome
from autoctx.core.codec import seeded
from autoctx.core.errors import CallError
from autoctx.executors.sandbox import with_note
from autoctx.ledger.models import Models
from autoctx.scenarios.agent import AgentScenario, without_programs
from autoctx.scenarios.agent_options import Answer, DataOptions, Functions
from autoctx.scenarios.base import SearchRules
from autoctx.scenarios.episodes.families import spec_of
from autoctx.scenarios.episodes.rules import STEPS, Row, Table, Tactician, rehearse, rows_of
from autoctx.scenarios.episodes.world import EpisodeSpec, Move, Observation, Player, play
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.text import digest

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
    needs_agent = False

    def _open(self, functions: Functions) -> None:
        self.spec = spec = stored_spec(self.options)
        self.family, self.description = spec.family, briefing(spec)
        self.by_table = not (self.own_agent or self.options.route)
        tactician = Tactician(spec)
        self.search_rules = SearchRules(
            "text" if self.by_table else "playbook",
            artifact=tactician if self.by_table else None,
            improvers={"rehearsal": tactician.rehearsal},
            round_size=TABLE_ROUND if self.by_table else AGENT_ROUND,
            by_query=False,
            tool_input=TOOL_INPUT,
        )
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
        """Ask for a move.

        A program gets JSON. A model gets text, and where no move takes any, can only name a move.
        """
        route = self.options.route
        closed = route and route.constrained and not any(move.takes for move in seen.moves)
        names = json.dumps([move.name for move in seen.moves], ensure_ascii=False)
        shown = without_programs(bundle, *([Component("choices", names)] if closed else []))
        text = with_note(str(seen), note) if route else _as_json(seen, note)
        return self._agent.answer(shown, Case(text, trial=case.trial), models, rollouts=0, occasion=case.id)

    def tool_inputs(self, attempts: Sequence[Attempt]) -> list[str]:
        """Return one step from the middle of each episode."""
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


DRAW = -1
"""No run uses it."""
MOST_FOR_NOTHING = 0.5
LEAST_LEAD = 0.1


def mean_score(spec: EpisodeSpec, player: Player, cases: Sequence[Case]) -> float:
    return fmean(play(spec, case, player).score or 0.0 for case in cases)


def mindless(spec: EpisodeSpec, cases: Sequence[Case]) -> dict[str, float]:
    """Return the scores of policies that look at nothing."""
    verbs: set[str] = set()

    def at_random(seen: Observation) -> Move:
        verbs.update(move.verb for move in seen.moves if not move.takes)
        return Table()(seen)

    scores = {"moving at random": mean_score(spec, at_random, cases)}
    scores["making no move"] = mean_score(spec, lambda seen: "", cases)
    return scores | {f"always `{v}`": mean_score(spec, Table([Row(v)]), cases) for v in sorted(verbs)}


def fault(spec: EpisodeSpec) -> str | None:
    cases = spec.cases(DRAW)
    policy, score = max(mindless(spec, cases[:60]).items(), key=lambda item: item[1])
    if score > MOST_FOR_NOTHING:
        return f"{policy} scores {score:.2f}, and a bad policy must score at most {MOST_FOR_NOTHING}"
    found = mean_score(spec, Table(rehearse(spec, [], cases[60:], seeded(DRAW), 2 * STEPS)), cases[:60])
    if found < score + LEAST_LEAD:
        return f"a search found no way to do clearly better than {policy}, which scores {score:.2f}"
    return None
