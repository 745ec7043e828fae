"""The loop, from the first generation to the trial.

In each generation the competitor attempts learn cases with one of the drafts. The analyst reads its failures,
and a proposer makes an edit, which the translator reads and the curator checks. Parent and child then play
a round, and the draft gate keeps the child or rolls it back. At a cap or a plateau the best draft meets
the served bundle in a trial on sealed cases, and is served only if it wins.
"""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from autoctx.core.errors import Halt
from autoctx.core.options import Concurrency, Gens, MaxCalls, MaxMinutes, MaxRollouts, MaxUsd
from autoctx.flows.promotion import promotion
from autoctx.orchestration.engine import host_run
from autoctx.runtime.allowance import admit, next_trial, stop_if_exhausted, unseal_surplus
from autoctx.runtime.context import Ending, RunContext
from autoctx.runtime.generation import (
    GenerationState,
    diagnose,
    nothing_to_learn,
    pick_parent,
    require_answering_model,
    store_generation,
)
from autoctx.runtime.proposer import Proposer, contenders, failures_to_read
from autoctx.search.proposers import failures
from autoctx.tasks.analyst import analyst
from autoctx.tasks.architect import architect
from autoctx.tasks.coach import proposers_of
from autoctx.tasks.competitor import competitor
from autoctx.tasks.curator import curator, translator
from autoctx.tasks.model_choice import model_choice
from autoctx.tasks.tournament import decide_child, play_child
from autoctx.tasks.trial import before_trial


@flow(name="improve", persist_result=False)
def improve(
    scenario: str,
    gens: Gens = None,
    max_usd: MaxUsd = None,
    max_calls: MaxCalls = None,
    max_rollouts: MaxRollouts = None,
    max_minutes: MaxMinutes = None,
    concurrency: Concurrency = None,
    seed: int | None = None,
    run_id: str | None = None,
) -> State[Any]:
    """Improves a scenario, and serves the result if a trial confirms it. A retry goes on where it stopped.

    Args:
        scenario: A built-in or saved scenario, or a data file in the workspace.
        gens: How many generations to run. Without it, the run goes on to a cap or a plateau.
        max_usd: The most dollars to spend.
        max_calls: The most calls to models, your agent and your scorer.
        max_rollouts: The most attempts on cases, the trial's included.
        max_minutes: The most running time, summed over retries.
        concurrency: The most calls in flight at once. Default: 4.
        seed: The same seed gives the same search.
        run_id: A name for the run. That of an existing run goes on with it.
    """
    limits = {"max_usd": max_usd, "max_calls": max_calls, "max_rollouts": max_rollouts}
    limits |= {"max_minutes": max_minutes, "concurrency": concurrency, "gens": gens}
    return host_run(conclude, scenario, run_id, limits, seed)


def conclude(run: RunContext) -> Ending:
    """Learn, and then run the trial. A training has a procedure of its own around the same learning."""
    run.pace.stage, run.pace.start = "learning", run.position
    try:
        if run.procedure:
            from autoctx.flows.distil import PROCEDURES  # it loads numpy, which most runs do without

            return PROCEDURES[run.procedure](run, learn)
        stop_reason = learn(run)
        why_no_trial = promotion(run)
        return Ending(stop_reason, note=why_no_trial)
    except Halt as halt:
        return Ending.of_halt(halt)


def learn(run: RunContext) -> str:
    """Run generations until a cap or a plateau, and return why they ended. A resumed run remembers that."""

    def generations() -> Ending:
        trial = next_trial(run.db, run.sealed, run.config, run.run_id)
        try:
            if run.has_models_to_try:
                model_choice(run)
            while True:
                number = run.search.generation + 1
                generation(run, number, admit(run, number, trial).spare)
        except Halt as halt:
            if halt.on_request:
                raise
            return Ending(halt.reason)

    return run.once(run.learned_key, Ending, generations).stop_reason


def generation(run: RunContext, number: int, spare: int) -> None:
    """Run one generation, which may use `spare` rollouts beyond its round."""
    unseal_surplus(run, spare)
    search, rules, proposers = run.search, run.search_rules, proposers_of(run)
    due = [proposer for proposer in proposers if proposer.is_due(run, number)]
    readers = any(proposer.reads_failures for proposer in contenders(run, proposers))
    draft = pick_parent(run, number, due)
    parent = run.bundle(draft.digest)
    attempts = competitor(run, number, parent, spare, failures_to_read(run) * (run.reflective and readers))
    state = GenerationState(number, parent, attempts, proposers, search.pipeline, search.cursor)
    if number == 1 and rules.scores_start:
        state.reason = "the first attempt"
        return store_generation(run, state)
    if number == 1:
        before_trial(run)  # so that the user hears of an objection before paying for a search

    if not failures(attempts) and all(p.needs_failures for p in due) and draft is search.champion:
        if number == 1 and rules.threshold is not None:  # or the run would have no output to show
            store_generation(run, state)
        raise nothing_to_learn(attempts)

    for proposer in state.turns(run):
        if propose(run, state, proposer):
            break
    if not (state.child or state.fruitless) and draft is search.champion:
        stop_if_exhausted(run)
    if number % run.config.architect_every == 0 and not rules.greedy:
        state.pipeline = architect(run, number, state.competing)

    paid = sum(not (run.reflective and attempt.case.id in draft.scores) for attempt in attempts)
    if state.child:
        play_child(run, state, state.child, spare - paid)
    if state.child:
        state.kept, state.reason = decide_child(run, state)
    if not state.kept:
        require_answering_model(run)
    store_generation(run, state)
    diagnose(run, state)


def propose(run: RunContext, state: GenerationState, proposer: Proposer) -> bool:
    """Give one proposer its turn, and return whether that led to a child."""
    number, parent = state.number, state.parent
    if not state.asked or proposer.reads_findings or proposer.reads_failures:
        state.analysis = analyst(run, number, parent, state.practice, proposer)
    state.asked.append(proposer)
    if (proposal := proposer.propose(run, state)) is None:
        return False

    state.shown += proposal.shown
    deltas = translator(run, number, parent, proposal)
    curated = curator(run, number, proposer, parent, deltas, proposal.shown)
    state.refusals += [*proposal.refusals, *curated.refusals]
    if not curated.deltas:
        state.fruitless[proposer] = "; ".join(curated.refusals)
        return False
    state.proposer, state.proposal, state.child = proposer, proposal, parent.apply(curated.deltas)
    return True
