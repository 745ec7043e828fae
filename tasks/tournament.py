"""The round between parent and child on learn cases, and the draft gate that keeps or drops the child.

Where rollouts are costly, a model's edit gets a replay in place of a round: on the failures that it was
written for, and on other cases that the parent has played. So only the child's attempts cost anything.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

from autoctx.core.case import Case, mean_score
from autoctx.core.examples import closest_first, redact
from autoctx.core.text import brief
from autoctx.gates import draft
from autoctx.gates.draft import Replay
from autoctx.orchestration.task import pure_step, step
from autoctx.runtime.context import RunContext
from autoctx.runtime.generation import GenerationState, Round, is_filtered, play_round, screened
from autoctx.runtime.lost_answers import PRICE, won_back
from autoctx.search.proposers import failures
from autoctx.search.state import unseen_by
from autoctx_runtime.bundle import ENTRIES, Bundle

MOST_SCANNED = 1000
REPLAYED, LEAST_OTHERS, LEAST_SCREENED = 6, 4, 4
CLOSE_CALL = 6
"""A replay tries one other case for so many rollouts left to learn with. It runs long only when the gain is
near nothing, and then another proposal is worth more."""


@step("tournament-round", "generation {state.number}: tournament-round")
def tournament_round(run: RunContext, state: GenerationState, child: Bundle, spare: int) -> tuple[Round, int]:
    """Play parent and child on the next learn cases while the result is in doubt. Return the cursor too.

    A child that has to convince starts with the cases nearest to what it changed.
    """
    parent, size, walk = state.parent, run.config.round_size, copy(run.search)
    unseen = unseen_by([parent, child], run.learn, state.proposal.shown)
    most = min(draft.LONGEST_ROUNDS * size, size + max(spare, -size if run.reflective else 0) // 2)

    def usable(case: Case) -> bool:
        return unseen(case) and run.viewer.differ(parent, child, case)

    order = run.learn_cycle
    if state.aimed:
        changed = [c.text for side in child.changes_from(parent) for c in side if c.kind in ENTRIES]
        order, walk.cursor = closest_first(" ".join(changed), order), 0
    played, guards, end = Round([], []), run.must_pass + run.search.regressions, walk.cursor + len(order)
    block = size if run.search_rules.whole_rounds else draft.block(size)
    while draft.in_doubt(played.differences, size, early_win=run.reflective):
        wanted = min(block, most - len(played.differences))
        cases = walk.next_cases(order, wanted, usable, min(MOST_SCANNED, end - walk.cursor))
        played, guards = played.plus(play_round(run, parent, child, cases + guards)), []
        if not cases or played.must_pass_change < 0 or played.under_floor(run.trial_rules.floor):
            break
    return played, run.search.cursor if state.aimed else walk.cursor


def _replay_failures(run: RunContext, state: GenerationState, child: Bundle, failed: list[Case]) -> Round:
    """Replay a few failures at a time, until the child does better on some."""
    played = Round([], [])
    for start in range(0, len(failed), REPLAYED):
        played = played.plus(play_round(run, state.parent, child, failed[start : start + REPLAYED]))
        played = replace(played, replay=Replay(played.differences, [], len(failed), len(state.practice)))
        if _promising(run, state, played):
            break
    return played


def _promising(run: RunContext, state: GenerationState, played: Round) -> bool:
    return (
        played.gain > 0 or played.moved_on or bool(won_back(run, state.practice, played.parent, played.child))
    )


@step("replay", "generation {state.number}: replay")
def replay_round(
    run: RunContext, state: GenerationState, child: Bundle, failed: list[Case], spare: int
) -> tuple[Round, int]:
    """Replay the failures, and if the child mends any, look for harm elsewhere. Return the cursor too."""
    parent, size, walk = state.parent, run.config.round_size, copy(run.search)
    guards = run.must_pass + run.search.regressions
    played = _replay_failures(run, state, child, failed)
    mended, urgent = played.differences, any(case.guards for case in state.proposal.mends)
    if not (urgent or _promising(run, state, played)):
        return played, walk.cursor
    fair = _fair(run, state, child)
    known = [attempt.case for attempt in state.practice if fair(attempt.case) and attempt.case not in failed]
    run.rng(state.number, "replay").shuffle(known)
    taken, unseen = {case.id for case in (*failed, *known)}, unseen_by([], run.learn, state.proposal.shown)
    attempts, mean = len(failed) + len(known), mean_score(a.outcome for a in state.practice) or 0.0
    wanted = max(LEAST_OTHERS, round(draft.block(size) * mean))  # the better the parent, the more to lose
    most = max(wanted, min(2 * size, (2 * size + spare - len(mended)) // CLOSE_CALL))
    end = walk.cursor + len(run.learn_cycle)
    while True:
        cases, known = known[:wanted], known[wanted:]
        cases += walk.next_cases(
            run.learn_cycle,
            wanted - len(cases),
            lambda case: case.id not in taken and unseen(case) and fair(case),
            min(MOST_SCANNED, end - walk.cursor),
        )
        played, guards = played.plus(play_round(run, parent, child, cases + guards)), []
        replay = Replay(mended, played.differences[len(mended) :], len(failed), attempts)
        wanted = min(LEAST_OTHERS, most - len(replay.others))
        if not (cases and wanted > 0 and replay.in_doubt) or played.must_pass_change < 0:
            return replace(played, replay=replay), walk.cursor


def _fair(run: RunContext, state: GenerationState, child: Bundle) -> Callable[[Case], bool]:
    """Admit the cases that neither side holds as an example, and that the change reaches."""
    unseen = unseen_by([state.parent, child], run.learn)
    return lambda case: not case.guards and unseen(case) and run.viewer.differ(state.parent, child, case)


def _contest(run: RunContext, state: GenerationState, child: Bundle, spare: int) -> tuple[Round, int]:
    """Hold a replay or a round. In a reflective run, a round is only for a child that mends something."""
    burden = state.proposer.burden if state.proposer else "gain"
    if run.reflective and burden != "no harm" and not state.aimed:
        fair = _fair(run, state, child)
        if failed := list(filter(fair, state.proposal.mends)):
            return replay_round(run, state, child, failed, spare)
        missed = [attempt.case for attempt in failures(state.practice)]
        failed = list(filter(fair, missed))
        if len(failed) >= LEAST_SCREENED and not any(case.must_pass for case in missed):
            screen = screening(run, state, child, failed[:REPLAYED])
            if not _promising(run, state, screen):
                return screen, run.search.cursor
            spare -= len(screen.child)
    return tournament_round(run, state, child, spare)


@step("screening", "generation {state.number}: screening")
def screening(run: RunContext, state: GenerationState, child: Bundle, failed: list[Case]) -> Round:
    """Try the child on a few of its parent's failures, which costs far less than a round."""
    return _replay_failures(run, state, child, failed)


def play_child(run: RunContext, state: GenerationState, child: Bundle, spare: int) -> None:
    """Hold the child's round. Where a content filter shows itself, the child loses what it refuses first."""
    changed = (c for side in child.changes_from(state.parent) for c in side)
    state.aimed = state.burden(run) == "convince" and any(c.kind in ENTRIES for c in changed)
    if not is_filtered(run, state.practice):
        state.round, state.cursor = _contest(run, state, child, spare)
        if not is_filtered(run, state.round.parent + state.round.child):
            return
    state.screened = dict(run.search.screened)
    state.child = screened(run, child, state.screened, max(spare // 2, 1))
    if state.child == state.parent:
        state.child, state.proposer, state.round = None, None, Round([], [])
        state.reason = "a content filter refuses its examples"
    elif state.child != child or not state.round.child:
        spare -= len(state.screened) - len(run.search.screened)
        state.round, state.cursor = _contest(run, state, state.child, spare)


def decide_child(run: RunContext, state: GenerationState) -> tuple[bool, str]:
    """Return whether the child stays among the drafts, and why."""
    played, needed = state.round, draft.threshold(run.config.gate, run.config.min_delta, run.search.stalled)
    changes = played.must_pass_change, played.regression_change
    kept, reason = draft_gate(state.number, needed, played.weighted, *changes, state.burden(run))
    if played.replay and not any(changes):
        reason = played.replay.describe() + f", which is {reason}" * bool(played.replay.others)
        reason += "; the failures have new causes" * played.moved_on
    if played.gain >= -PRICE and min(changes) >= 0 and state.burden(run) == "gain":
        state.won_back = won_back(run, state.practice, played.parent, played.child)
    if state.won_back:
        kept, reason = True, f"{reason}; it wins back {redact(brief(state.won_back[0].describe(), 100))}"
    if played.child and all(attempt.outcome.score is None for attempt in played.child):
        reason += f"; none of its attempts was scored. {redact(brief(played.child[0].outcome.feedback, 200))}"
    veto = played.under_floor(run.trial_rules.floor)
    lead = run.scenario.scale.lead(played.gain, [attempt.outcome for attempt in played.parent])
    return kept and not veto, veto or lead or reason


@pure_step("draft-gate")
def draft_gate(
    number: int,
    needed: float,
    differences: list[float],
    must_pass_change: int,
    regression_change: int,
    burden: draft.Burden,
) -> tuple[bool, str]:
    return draft.decide_round(needed, differences, must_pass_change, regression_change, burden)
