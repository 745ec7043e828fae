"""The competitor attempts learn cases. Where a strategy or a text plays, it also writes the next.

That makes it a proposer, in the classes below, which `proposers_of` in `tasks/coach.py` finds.
"""

import re
from dataclasses import replace
from typing import cast

from pydantic import BaseModel

from autoctx.core.case import Attempt, Case
from autoctx.core.model import Request
from autoctx.core.run import prompt_step
from autoctx.core.strategy import StrategySpace
from autoctx.gates import draft as draft_gate
from autoctx.orchestration.task import step
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import GenerationState
from autoctx.runtime.proposer import Proposal, Proposer, RawEdit, consult, send
from autoctx.scenarios.base import Edits, TextArtifact, require_working
from autoctx.search import prompting
from autoctx.search.proposers import failures
from autoctx.search.state import Draft, unseen_by
from autoctx.store import runs
from autoctx.tasks.coach import Coach, coach_step
from autoctx_runtime.bundle import Bundle, Delta, strategy_component

LONGEST_HUNT = 300
UNUSABLE = "the competitor's reply is unusable: "
REFUSED = re.compile(f"{UNUSABLE}(.*)")


@step("competitor")
def competitor(run: RunContext, number: int, parent: Bundle, spare: int, wanted: int = 0) -> list[Attempt]:
    """Return the parent's attempts.

    Its latest attempts replay from the ledger. New ones are made only until one fails, or until there are
    `wanted` failures that no model has read.
    """
    size, draft = run.config.round_size, run.search.draft(parent.digest) or Draft(parent.digest)
    usable = unseen_by([parent], run.learn)
    played = [run.by_id[case] for case in draft.scores if case in run.by_id]
    played = [case for case in played if usable(case) and not case.must_pass]
    earlier = [case for case in played[: -2 * size] if draft.scores[case.id] < 1][-size:] if wanted else []
    known = earlier + played[-2 * size :]
    attempts = run.play_learn(parent, known + run.must_pass)

    taken = {case.id for case in (played if wanted else known)}
    fresh = [case for case in run.learn_cycle[: 4 * LONGEST_HUNT] if usable(case) and case.id not in taken]
    run.rng(number, "practice").shuffle(fresh)
    if wanted:
        fresh = _most_telling(run, fresh)[: max(draft_gate.block(size), min(LONGEST_HUNT, spare + size))]
    else:
        fresh = fresh[: max(size, min(LONGEST_HUNT, spare))]
    hunted = 0
    while fresh:
        found = sum(not (wanted and attempt.case.id in draft.read) for attempt in failures(attempts))
        if found >= max(wanted, 1) or (found and hunted >= 2 * size):
            break
        block = min(size, max(wanted - found, 4)) if wanted else size
        batch, fresh, hunted = run.play_learn(parent, fresh[:block]), fresh[block:], hunted + block
        require_working([attempt.outcome for attempt in (attempts + batch if wanted else batch)[-size:]])
        attempts += batch
    return attempts


def _most_telling(run: RunContext, cases: list[Case]) -> list[Case]:
    """Put first the cases that no draft has played, then those that failed, then a few that passed."""
    scores = run.search.latest_scores
    new, met = ([case for case in cases if (case.id in scores) == side] for side in (False, True))
    failed = [case for case in met if scores[case.id] < 1]
    return new + failed + [case for case in met if scores[case.id] >= 1][: run.config.round_size]


class Strategist(Coach):
    """The coach's model edits the advice, and the competitor's then writes the strategy that plays."""

    edits, role = ("strategy",), "competitor"

    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        advice = super().propose(run, state)
        return replace(advice, replies=[*advice.replies, self._strategy(run, state)])

    @step("competitor", "generation {state.number}: competitor's strategy")
    def _strategy(self, run: RunContext, state: GenerationState) -> RawEdit[BaseModel]:
        space, analysis = cast(StrategySpace, run.search_rules.space), state.analysis
        past = runs.generations_of_scenario(run.db, run.name, run.search.epoch, last=40)
        sections = {
            "task": [run.scenario.description],
            "parameters": [space.describe()],
            "playbook": prompting.playbook_lines(state.parent),
            "history": [f"- {g.change}: {g.reason}" for g in reversed(past) if g.child],
            "findings": [f"- {line}" for line in analysis.findings + analysis.patterns],
        }
        form = prompting.strategy_form(space)
        return RawEdit(consult(run, state.number, "competitor", form, sections), form, _strategy_deltas)


def _strategy_deltas(written: BaseModel, parent: Bundle) -> list[Delta]:
    return [Delta(add=strategy_component((parent.strategy or {}) | written.model_dump(exclude_none=True)))]


class Writer(Proposer):
    """The competitor's model rewrites the text that plays, such as an output or a rule table."""

    name, role, order = "model", "competitor", 5
    edits: tuple[Edits, ...] = ("text",)

    def evidence(self, state: GenerationState) -> list[Attempt]:
        return state.analysis.read

    @step("competitor", "generation {state.number}: competitor's text")
    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        artifact, parent = cast(TextArtifact, run.search_rules.artifact), state.parent
        route = run.config.routes["competitor"]
        past = runs.generations_of_scenario(run.db, run.name, run.search.epoch, last=20)
        tried = [f"- {g.change}: {g.reason}" for g in past if g.parent == parent.digest and g.child][-5:]
        tried += [f"- refused: {why}" for g in past[-2:] for why in REFUSED.findall(g.analysis)]
        prompt = run.once(
            prompt_step(state.number),
            str,
            lambda: artifact.prompt(route, parent, self.evidence(state), tried),
        )
        reply = send(run, state.number, route, Request([{"role": "user", "content": prompt}]))
        try:
            return Proposal(artifact.deltas(parent, reply) if reply else [])
        except ValueError as error:
            run.log.warn(f"An edit was refused: {error}.")
            return Proposal(refusals=[f"{UNUSABLE}{error}"])


class SourceWriter(Writer):
    """The same for a source file, whose model sees every measurement and not only the worst."""

    edits = ("source",)

    def evidence(self, state: GenerationState) -> list[Attempt]:
        return state.practice


class Tuner(Proposer):
    """Changes a source file's settings without a model: the first variant that has not been tried."""

    name, edits = "tuner", ("source",)

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        tried = {*run.dead_ends.bundles, *(draft.digest for draft in run.search.drafts)}
        artifact = cast(TextArtifact, run.search_rules.artifact)
        variants = artifact.variants(state.parent, run.rng(state.number, self.name))
        return next((Proposal(one) for one in variants if state.parent.apply(one).digest not in tried), None)
