"""A tournament round plays two bundles on the same learn cases."""

from dataclasses import dataclass

from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt, Case
from autoctx.gates import promotion
from autoctx.scenarios.contact import require_working
from autoctx.tasks.session import Session
from autoctx.tasks.step import step


@dataclass(frozen=True)
class Round:
    parent: list[Attempt]
    child: list[Attempt]

    @property
    def differences(self) -> list[float]:
        """Must-pass cases are in every round and may be in the playbook, so they do not count here."""
        both = [(p, c) for p, c in zip(self.parent, self.child, strict=True) if not p.case.must_pass]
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


def play_round(session: Session, parent: Bundle, child: Bundle, cases: list[Case]) -> Round:
    first = session.play(parent, cases)
    require_working([attempt.outcome for attempt in first])
    return Round(first, session.play(child, cases))


@step("tournament-round")
def tournament_round(
    session: Session, number: int, parent: Bundle, child: Bundle, cases: list[Case]
) -> Round:
    return play_round(session, parent, child, cases + session.must_pass)
