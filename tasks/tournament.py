"""A tournament round plays two bundles on the same learn cases, for as long as the result is in doubt."""

from copy import copy
from dataclasses import dataclass

from autoctx.core.bundle import ENTRIES, Bundle
from autoctx.core.case import Attempt, Case
from autoctx.core.gauge import Gauge
from autoctx.core.text import brief
from autoctx.core.verdict import amount
from autoctx.gates import draft, promotion
from autoctx.knowledge.search import unseen_by
from autoctx.retrieval.words import closest_first
from autoctx.scenarios.contact import require_working
from autoctx.tasks.session import Session
from autoctx.tasks.step import step

MOST_SCANNED = 1000


@dataclass(frozen=True)
class Round:
    parent: list[Attempt]
    child: list[Attempt]

    @property
    def differences(self) -> list[float]:
        """Must-pass and regression cases are in every round, so they do not count here."""
        both = [(p, c) for p, c in zip(self.parent, self.child, strict=True) if not p.case.guards]
        return [promotion.pair(p.case.unit, [p.outcome], [c.outcome]).difference for p, c in both]

    @property
    def gain(self) -> float:
        return sum(self.differences) / max(len(self.differences), 1)

    @property
    def must_pass_change(self) -> int:
        """-1 when the child breaks a must-pass case, else how many it mends."""
        both = zip(self.parent, self.child, strict=True)
        changes = [c.outcome.passed - p.outcome.passed for p, c in both if p.case.must_pass]
        return -1 if -1 in changes else sum(changes)

    def lead(self, gauge: Gauge) -> str:
        if not all(attempt.outcome.score for attempt in self.parent):
            return f"its parent fails, and it {'passes more' if self.gain > 0 else 'does too'}"
        return f"{amount(self.gain, gauge.span)} against its parent"

    def under_floor(self, floor: float) -> str | None:
        """Why the child would be vetoed, with what a model needs to mend it."""
        for before, after in zip(self.parent, self.child, strict=True):
            pair = promotion.pair("", [before.outcome], [after.outcome])
            if pair.incumbent and promotion.under_floor([pair], floor):
                what = "is below the floor" if pair.candidate else "fails"
                return f"it {what} on {after.case.input}: {brief(after.outcome.feedback, 900)}"
        return None

    @property
    def regression_change(self) -> int:
        both = zip(self.parent, self.child, strict=True)
        return sum(c.outcome.passed - p.outcome.passed for p, c in both if p.case.regression)


def play_round(session: Session, parent: Bundle, child: Bundle, cases: list[Case]) -> Round:
    first = session.play(parent, cases)
    require_working([attempt.outcome for attempt in first])
    return Round(first, session.play(child, cases))


@step("tournament-round")
def tournament_round(
    session: Session, number: int, parent: Bundle, child: Bundle, read: list[Case], spare: int, aimed: bool
) -> tuple[Round, int]:
    """Returns the ring's cursor too. An `aimed` round starts with the cases nearest to what changed."""
    size, ring, unseen = (
        session.config.round_size,
        copy(session.search),
        unseen_by([parent, child], session.learn, read),
    )
    most = min(draft.LONGEST_ROUNDS * size, size + max(spare, 0) // 2)

    def usable(case: Case) -> bool:
        return unseen(case) and session.viewer.differ(parent, child, case)

    if aimed:
        changed = [c.text for side in child.changes_from(parent) for c in side if c.kind in ENTRIES]
        order, ring.cursor = closest_first(" ".join(changed), session.ring), 0
    else:
        order = session.ring
    played, guards, end = (
        Round([], []),
        session.must_pass + session.search.regressions,
        ring.cursor + len(order),
    )
    # A study's figures are comparable between generations only over all of its few cases.
    block = size if session.scenario.gauge else draft.block(size)
    while draft.in_doubt(played.differences, size):
        wanted = min(block, most - len(played.differences))
        cases = ring.next_cases(order, wanted, usable, min(MOST_SCANNED, end - ring.cursor))
        new = play_round(session, parent, child, cases + guards)
        played, guards = Round(played.parent + new.parent, played.child + new.child), []
        if not cases or played.must_pass_change < 0 or played.under_floor(session.scenario.floor):
            break
    return played, session.search.cursor if aimed else ring.cursor
