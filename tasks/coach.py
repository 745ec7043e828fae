"""The coach proposes a small edit: a model's, a plain function's, or one that is waiting for its round.

No list names the proposers. `proposers_of` finds every subclass of `Proposer` in `tasks/` that has a `name`.
"""

import inspect
import pkgutil
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from itertools import accumulate, islice
from typing import get_args

from autoctx import tasks
from autoctx.core.case import Case
from autoctx.core.examples import rows_giving
from autoctx.core.memory import Retirement
from autoctx.core.model import Role
from autoctx.gates.draft import convincing
from autoctx.memory.pruning import prunable
from autoctx.orchestration.task import step
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import GenerationState
from autoctx.runtime.proposer import (
    WORTH_A_TURN,
    Proposal,
    Proposer,
    RawEdit,
    consult,
    headroom,
    rows_must_add,
)
from autoctx.scenarios.base import Edits
from autoctx.search import prompting, proposers
from autoctx.search.curation import rebased
from autoctx.search.evidence import Item, contrasting, records_of, size_of, solved
from autoctx.search.state import PRUNE_EVERY, Search, cousin
from autoctx_runtime.bundle import WORKED, Bundle, Component, Delta, prompt_component
from autoctx_runtime.text import mark_of, tokens

coach_step = step("coach", "generation {state.number}: coach ({self.name})")
SUCCESSES, MORE_CASES, EARLIER_EDITS = 3, 20, 4


def proposers_of(run: RunContext) -> list[Proposer]:
    """Return the proposers that take part in this run: the classes of `tasks/`, then the plain functions."""
    routed = (kind() for kind in _proposer_classes() if kind.role is None or kind.role in run.config.routes)
    found = [proposer for proposer in routed if proposer.applies(run)]
    rules = run.search_rules
    functions = proposers.functions_for(rules.edits, rules.improvers, run.policy, rules.may_reason)
    found += [PlainFunction(name, function) for name, function in functions.items()]
    return [one for one in found if one.quotes is None or one.quotes in proposers.QUOTABLE[rules.examples]]


@cache
def _proposer_classes() -> list[type[Proposer]]:
    modules = [import_module(f"{tasks.__name__}.{one.name}") for one in pkgutil.iter_modules(tasks.__path__)]
    named = {
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Proposer) and hasattr(kind, "name")
    }
    return sorted(named, key=lambda kind: (kind.order, kind.name))


def briefing(run: RunContext, state: GenerationState) -> tuple[dict[str, Sequence[Item]], list[Case]]:
    """Return what a model reads before it edits, by section, and the cases in that.

    Beside the failures go attempts that passed, and while there is room, rows that it has not seen with their
    answers, which cost no rollout.
    """
    analysis, tier = state.analysis, run.config.routes["coach"].tier
    good = contrasting(state.practice, analysis.read, 1 if tier == "fast" else SUCCESSES)
    refused = [f"- Refused: {refusal}" for refusal in run.search.refusals]
    sections: dict[str, Sequence[Item]] = {
        "failures": records_of(analysis.read),
        "successes": records_of(good),
        "earlier_edits": [*refused, *reversed(run.dead_ends.history[-EARLIER_EDITS:])],
    }
    shown = [attempt.case for attempt in (*analysis.read, *good)]
    room = 3 * prompting.CAPS[tier] // 4 - sum(map(size_of, sections.values()))
    met = {*run.search.shown, *run.search.latest_scores, *(attempt.case.id for attempt in state.practice)}
    unmet = (case for case in reversed(run.learn_cycle) if case.expected and case.id not in met)
    more = [*islice(unmet, min(MORE_CASES, len(run.learn) // 4))] if run.reflective and tier != "fast" else []
    more = more[: bisect_right([*accumulate(size_of([solved(case)]) for case in more)], room)]
    return sections | {"more_cases": [*map(solved, more)]}, shown + more


class Coach(Proposer):
    """The coach's model reads failures, and edits the playbook."""

    name, reads_findings, reads_failures, order = "model", True, True, 5
    role: Role = "coach"

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        analysis, route = state.analysis, run.config.routes.get("coach")
        failed = [attempt.case for attempt in analysis.read]
        if route is None:
            return Proposal(shown=failed)
        sections, shown = briefing(run, state)
        sections |= {
            "task": [run.scenario.description],
            "playbook": prompting.playbook_lines(state.parent, analysis.subject),
            "dead_ends": [f"- {text}" for text in reversed(run.dead_ends.advice[-30:])],
            "findings": [f"- {line}" for line in analysis.findings or analysis.shared],
        }
        form = prompting.edit_form(route.tier)
        reply = consult(run, state.number, "coach", form, sections)
        return Proposal(replies=[RawEdit(reply, form, prompting.to_deltas)], shown=shown, mends=failed)


class PlainFunction(Proposer):
    """Adapts a seeded function that needs no model, such as those of `search/proposers.py`."""

    def __init__(self, name: str, function: proposers.ProposerFunction) -> None:
        self.name, self._function, self.quotes = name, function, proposers.QUOTING.get(name)

    def promise(self, run: RunContext) -> float:
        """Expect more of rows where they can vote each other's answers, and most of retrieved ones."""
        usual, precedents = super().promise(run), self.name == proposers.PRECEDENTS
        if self.name == "demonstrations":
            return 2 * usual
        if self.quotes and self.name != "retune" and run.reflective:
            usual = max(usual, (run.vote_accuracy - 1 + headroom(run)) * (1 if precedents else 0.5))
        return usual if run.reflective or not precedents else headroom(run)

    def patience(self, run: RunContext) -> int:
        if self.quotes and rows_must_add(run) and headroom(run) < WORTH_A_TURN:
            return 0  # no round could show so small a gain clearly
        return super().patience(run)

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        if self.quotes and (state.parent.prompts or state.parent.model) and not run.scenario.reads_context:
            return None  # only prompts reach this agent
        lost = run.search.pipeline.record(self.name).losses
        passing = [case for case in run.learn if run.search.screened.get(case.id, True)]
        given = proposers.ProposalInput(
            state.parent, state.practice, passing, run.search_rules.space, run.policy, lost
        )
        deltas = self._function(given, run.rng(state.number, self.name))
        return Proposal(deltas) if deltas else None


STEP_BY_STEP = (
    "Before you answer, work through the problem step by step, whatever is said above about giving the "
    "answer alone. Then end with the answer, in the form that was asked for."
)
ON_A_LINE = f"{STEP_BY_STEP} Put it on the last line, after `Answer:`."
IN_A_FIELD = "First think the case through in `reasoning`, step by step. Then give the `answer`."


class Reasoning(Proposer):
    """Has the agent reason before it answers. It needs no model, so it can climb where every attempt fails.

    Reasoning makes each answer dearer, so its gain has to be clear.
    """

    name, edits, burden, order = "reasoning", ("playbook", "prompts"), "convince", 6

    def applies(self, run: RunContext) -> bool:
        return run.search_rules.may_reason and len(run.scenario.baseline().prompts) <= 1

    def promise(self, run: RunContext) -> float:
        return 0.4 * headroom(run)

    def patience(self, run: RunContext) -> int:
        return 1

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        parent, outputs = state.parent, sorted(tokens(a.outcome.output) for a in state.practice)
        reasons_already = bool(outputs) and outputs[len(outputs) // 2] > 2 * proposers.LEAST_WORKING
        if reasons_already or parent.of("reasoning") or STEP_BY_STEP in "".join(parent.prompts.values()):
            return None
        for name, text in parent.prompts.items():  # in the file, so that `apply` carries it
            longer = f"{text.rstrip()}\n\n{STEP_BY_STEP}{text[len(text.rstrip()) :]}"
            return Proposal([Delta(add=prompt_component(name, longer))])
        return Proposal(
            [Delta(add=Component("reasoning", IN_A_FIELD if parent.of("choices") else ON_A_LINE))]
        )


class Waiting(Proposer):
    """An edit that did not come from this search, and goes before the proposers that compete."""

    edits, competes, priority = get_args(Edits), False, True


class PersonsEdit(Waiting):
    """A person's change to playbook.md."""

    name, burden, by_person, needs_failures, order = "person", "no harm", True, False, 0

    def is_due(self, run: RunContext, number: int) -> bool:
        return bool(run.search.edit_deltas or run.search.edits)

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        return Proposal(run.search.edit_deltas)

    def offered_notes(self, run: RunContext, state: GenerationState) -> list[str]:
        return [delta.add.id for delta in run.search.edit_deltas if delta.add]

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        search.edits, search.edit_deltas = [], []


class Pruning(Waiting):
    """Retires entries that have expired or that repeat others, every few generations."""

    name, burden, needs_failures, order = "prune", "no harm", False, 1

    def is_due(self, run: RunContext, number: int) -> bool:
        ripe = run.search.unpruned + 1 >= PRUNE_EVERY
        return ripe and bool(self._prunable(run, run.bundle(run.search.champion.digest)))

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        found = self._prunable(run, state.parent)
        return Proposal([Delta(retire=one.id) for one in found], retirements=found) if found else None

    def _prunable(self, run: RunContext, parent: Bundle) -> list[Retirement]:
        credited = run.search.credited
        return prunable(parent, dict.fromkeys(credited, 1), run.search.today, protected=credited)

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        postponed = state.proposer and state.proposer.by_person and before.unpruned + 1 >= PRUNE_EVERY
        search.unpruned = before.unpruned if postponed else (before.unpruned + 1) % PRUNE_EVERY
        if state.proposer is self:  # it says nothing of whether the search has stalled
            search.stalled = before.stalled


class RecordedLesson(Waiting):
    """A lesson from records of real work. Nobody has checked those, so luck must not let it in."""

    name, burden, order = "memory", "convince", 2

    def is_due(self, run: RunContext, number: int) -> bool:
        """Come due every other generation, so that a pile of records cannot use up a run's budget."""
        return self.has_backlog(run) and run.search.generation % 2 == 0

    def has_backlog(self, run: RunContext) -> bool:
        return bool(run.search.offers)

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal:
        return Proposal([Delta(add=run.search.offers[0])])

    def offered_notes(self, run: RunContext, state: GenerationState) -> list[str]:
        return [run.search.offers[0].id] if self in state.asked else []

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        if self in state.asked:
            search.offers, search.barren = search.offers[1:], 0
        if state.proposer is self and not state.kept:
            search.stalled = before.stalled


class Merge(Waiting):
    """Gives the best draft what another has changed since their common ancestor."""

    name, needs_failures, order = "merge", False, 3

    def is_due(self, run: RunContext, number: int) -> bool:
        return run.reflective and cousin(run.search.drafts, run.search.merged) is not None

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        if (found := cousin(run.search.drafts, run.search.merged)) is None:
            return None
        other, ancestor, parent = found[0], run.bundle(found[1]), state.parent
        added, retired = run.bundle(other.digest).changes_from(ancestor)
        deltas = [Delta(retire=c.id) for c in retired if c in parent.components and c.kind != "prompt"]
        deltas += [Delta(add=rebased(c, ancestor, parent)) for c in added if c not in parent.components]
        mends = [run.by_id[case] for case in other.mended if case in run.by_id]
        return Proposal(deltas, mends=mends) if parent.apply(deltas) != parent else None

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        if self in state.asked and (found := cousin(before.drafts, before.merged)):
            search.merged = [*before.merged, found[0].digest][-20:]


class TextAlone(Waiting):
    """Takes the examples out again once the text has improved, and leaves them out unless that does harm."""

    name, burden, needs_failures, order = "text alone", "no harm", False, 4

    def is_due(self, run: RunContext, number: int) -> bool:
        return run.search.rows_in_doubt and rows_must_add(run) and bool(self._deltas(run))

    @coach_step
    def propose(self, run: RunContext, state: GenerationState) -> Proposal | None:
        return Proposal(deltas) if (deltas := self._deltas(run)) else None

    def _deltas(self, run: RunContext) -> list[Delta]:
        """Retire the examples that are rows of the data. One that a person wrote stays."""
        best = run.bundle(run.search.champion.digest)
        rows = {mark for mark, _ in rows_giving(best.of(*WORKED), run.learn)}
        left = best.without(*(e for e in best.of(*WORKED) if mark_of(e.text) in rows))
        added, retired = (
            left if left.of("precedent") else proposers.without_rows(left, "precedent")
        ).changes_from(best)
        return [*(Delta(retire=c.id) for c in retired), *map(Delta, added)]

    def update(self, search: Search, before: Search, state: GenerationState) -> None:
        if self in state.asked:
            search.rows_in_doubt, search.stalled = False, before.stalled
        elif state.kept and state.proposer and not state.proposer.quotes and state.parent.of(*WORKED):
            search.rows_in_doubt |= convincing(state.round.differences)
