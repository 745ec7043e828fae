"""What happened in one generation, and the state of the search after it."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field

from autoctx.core.bundle import ENTRIES, Bundle
from autoctx.core.case import Attempt, Case, mean_score
from autoctx.core.memory import Retirement
from autoctx.gates.draft import Burden, convincing
from autoctx.knowledge import pool
from autoctx.knowledge.analysis import Analysis
from autoctx.knowledge.pipeline import Pipeline
from autoctx.knowledge.proposers import DUTIES, MEMORY, PERSON, PRUNE
from autoctx.knowledge.search import PRUNE_EVERY, WINDOW, Search
from autoctx.tasks.tournament import Round


@dataclass
class Turn:
    number: int
    parent: Bundle
    practice: list[Attempt]
    pipeline: Pipeline
    cursor: int
    keeps_ties: bool = False
    unit: float = 1.0
    analysis: Analysis | None = None
    asked: list[str] = field(default_factory=list)
    proposer: str | None = None
    child: Bundle | None = None
    shown: list[Case] = field(default_factory=list)
    fruitless: dict[str, str] = field(default_factory=dict)
    """Proposers whose turn cost a call or gave only refused edits, with the curator's reasons."""
    refusals: list[str] = field(default_factory=list)
    retirements: list[Retirement] = field(default_factory=list)
    round: Round = field(default_factory=lambda: Round([], []))
    kept: bool = False
    reason: str = "nothing was proposed"

    def burden(self, credited: Collection[str]) -> Burden:
        """Luck must neither let in a lesson from unchecked records, nor push out a proven one."""
        if self.proposer in (PERSON, PRUNE) or self.keeps_ties:
            return "no harm"
        retired = (self.child or self.parent).changes_from(self.parent)[1]
        return "convince" if self.proposer == MEMORY or any(c.id in credited for c in retired) else "gain"


def _scores(attempts: list[Attempt]) -> dict[str, float]:
    scored = (a for a in attempts if not a.case.regression)
    return {a.case.id: a.outcome.score for a in scored if a.outcome.score is not None}


def advance(before: Search, turn: Turn) -> tuple[Search, float]:
    """The search after this turn, and the rating of the bundle that the turn was about."""
    search = deepcopy(before)
    search.generation, search.cursor, search.pipeline = turn.number, turn.cursor, deepcopy(turn.pipeline)
    if turn.proposer not in (MEMORY, PRUNE) or (turn.kept and turn.proposer == MEMORY):
        search.stalled = 0 if turn.kept else search.stalled + 1
    search.barren = 0 if turn.child or MEMORY in turn.asked else search.barren + 1
    search.edits, search.edit_deltas = [], []
    search.offers = search.offers[MEMORY in turn.asked :]
    postponed = turn.proposer == PERSON and search.unpruned + 1 >= PRUNE_EVERY
    search.unpruned = search.unpruned if postponed else (search.unpruned + 1) % PRUNE_EVERY
    for proposer in (name for name in turn.fruitless if name not in DUTIES):
        search.pipeline.credit(proposer, won=False)
    parent = next(draft for draft in search.drafts if draft.digest == turn.parent.digest)
    parent.record(_scores(turn.practice + turn.round.parent))
    if turn.child is None or turn.proposer is None:
        return search, parent.elo

    if turn.proposer not in DUTIES:
        search.pipeline.credit(turn.proposer, turn.kept)
    score = mean_score(attempt.outcome for attempt in turn.round.parent)
    if score is not None and turn.burden(before.credited) != "convince":  # such a round picks its cases
        score /= turn.unit
        search.opening_score = search.opening_score if search.recent else score
        search.recent = [*search.recent, score][-2 * WINDOW :]
    games = [max(-1.0, min(1.0, difference / turn.unit)) for difference in turn.round.differences]
    child = pool.Draft(turn.child.digest, pool.rate(parent.elo, games), _scores(turn.round.child))
    if turn.kept:
        rivals = [] if turn.proposer == PERSON else search.drafts  # their children would lose the edit
        search.drafts = pool.pruned([*(d for d in rivals if d.digest != child.digest), child])
    if turn.kept and convincing(turn.round.differences):
        search.credited += [c.id for c in turn.child.changes_from(turn.parent)[0] if c.kind in ENTRIES]
    return search, child.elo
