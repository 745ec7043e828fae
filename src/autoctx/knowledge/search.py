"""The state of the search between generations. It is committed with each one, and handed to the next run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from autoctx.core.bundle import Bundle, Component, Delta
from autoctx.core.case import Case
from autoctx.core.student import held_out
from autoctx.knowledge import pool
from autoctx.knowledge.pipeline import Pipeline
from autoctx.knowledge.pool import Draft

WINDOW = 8
BARREN_LIMIT = 4
PRUNE_EVERY = 10


@dataclass
class Search:
    epoch: str
    drafts: list[Draft]
    pipeline: Pipeline = field(default_factory=Pipeline)
    cursor: int = 0
    """Rounds walk the learn cases in a ring, so that which are played never depends on their scores."""
    generation: int = 0
    stalled: int = 0
    """Generations since a child was kept."""
    barren: int = 0
    """Generations since anything was proposed."""
    recent: list[float] = field(default_factory=list)
    """Parents' scores in the last rounds: on cases that did not choose them, so not lifted by luck."""
    opening_score: float = 0.0
    edits: list[str] = field(default_factory=list)
    edit_deltas: list[Delta] = field(default_factory=list)
    """A person's changes to playbook.md, which get the next round."""
    offers: list[Component] = field(default_factory=list)
    """Lessons from records, which get a round each."""
    regressions: list[Case] = field(default_factory=list)
    credited: list[str] = field(default_factory=list)
    """Ids of entries that have proved themselves."""
    unpruned: int = 0
    """Generations since the draft was pruned, over all runs."""
    today: str = ""

    @property
    def champion(self) -> Draft:
        return pool.champion(self.drafts)

    def draft(self, digest: str) -> Draft | None:
        return next((draft for draft in self.drafts if draft.digest == digest), None)

    def next_cases(
        self, ring: Sequence[Case], count: int, usable: Callable[[Case], bool], scanned: int | None = None
    ) -> list[Case]:
        """The next usable cases, each at most once. Moves the cursor past them."""
        chosen: list[Case] = []
        for _ in ring[:scanned]:
            if len(chosen) == count:
                break
            case = ring[self.cursor % len(ring)]
            self.cursor += 1
            if usable(case):
                chosen.append(case)
        return chosen

    def on_plateau(self) -> bool:
        """Nothing is being kept, or what is kept no longer lifts the score, as happens with noise."""
        if self.offers:
            return False
        if self.stalled >= WINDOW:
            return True
        earlier, later = self.recent[-2 * WINDOW : -WINDOW], self.recent[-WINDOW:]
        return len(earlier) == WINDOW and fmean(later) <= fmean(earlier) + 0.01

    def for_next_run(self, epoch: str) -> "Search":
        """Scores of another epoch cannot be compared, so then only the champion goes on, unrated."""
        if epoch != self.epoch:
            return Search(epoch, [Draft(self.champion.digest)])
        pipeline = replace(self.pipeline, benched={})
        return Search(
            epoch, self.drafts, pipeline, self.cursor, credited=self.credited, unpruned=self.unpruned
        )


def unseen_by(
    bundles: Sequence[Bundle], cases: Sequence[Case], read: Sequence[Case] = ()
) -> Callable[[Case], bool]:
    """Rules out the groups of cases that these bundles hold, or that a role read to write them."""
    shown = {example.text for bundle in bundles for example in bundle.of("example")}
    units = {case.unit for case in cases if case.input in shown} | {case.unit for case in read}
    units |= trained_on(bundles, cases)
    return lambda case: case.unit not in units


def trained_on(bundles: Sequence[Bundle], learn: Sequence[Case]) -> set[str]:
    """The groups that a student of these bundles may have been taught."""
    taught = any(bundle.of("student") for bundle in bundles)
    return {case.unit for case in learn if not held_out(case)} if taught else set()
