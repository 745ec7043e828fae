"""A live night: its runs, and what each may spend in its turn. Nothing here imports Prefect.

The runs take turns, and a turn's caps are the budget less all that the others have spent. So no cap can be
passed, however the night is shared out.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from autoctx.core.errors import Halt, explained
from autoctx.core.route import Request
from autoctx.core.spend import Caps, Charge
from autoctx.gates import allotment
from autoctx.gates.allotment import Amounts, Standing
from autoctx.knowledge.prompting import CAPS
from autoctx.ledger.stop import Stop
from autoctx.providers import prices
from autoctx.reports.events import EventLog
from autoctx.store import nights, scenarios
from autoctx.store.nights import Night
from autoctx.tasks.allowance import DEARER, expected_gain, reserve
from autoctx.tasks.ending import Ending, finish
from autoctx.tasks.session import Session
from autoctx.tasks.trial_design import next_trial

AUDIT_CALLS = 3
CLOSING_MINUTES = 0.1


def _amounts(charge: Charge, minutes: float) -> dict[str, float]:
    return charge.by_cap | {"max_minutes": minutes}


def _spent(session: Session) -> dict[str, float]:
    return _amounts(session.books.total, session.books.seconds / 60)


class LiveNight:
    def __init__(self, row: Night, log: EventLog, stop: Stop, sessions: list[Session]) -> None:
        self.row, self.campaign, self.log, self.stop, self.sessions = row, row.plan, log, stop, sessions
        self.unfinished = list(sessions)
        self.learned = {s.name: ending for s in sessions if (ending := s.recalled(s.learned_key, Ending))}
        self._designs = {s.name: next_trial(s.db, s.sealed, s.config, s.run_id) for s in sessions}
        self._closed = nights.total(log.db, row.id)
        """What was spent by runs that are not open now."""
        for session in sessions:
            self._closed = self._closed.plus(session.books.total, -1)

    @property
    def learning(self) -> list[Session]:
        return [session for session in self.unfinished if session.name not in self.learned]

    def next_up(self) -> Session | None:
        learning = {session.name: session for session in self.learning}
        standings = {name: Standing(_spent(s), s.search.recent) for name, s in learning.items()}
        if not learning:
            return None
        return learning[allotment.next_up(standings, self._budget() or {"max_minutes": 1.0})]

    def end_learning(self, session: Session, ending: Ending) -> None:
        self.learned[session.name] = session.once(session.learned_key, Ending, lambda: ending)

    def end(self, session: Session, ending: Ending) -> None:
        self.unfinished.remove(session)
        finish(session.log, ending)

    def share_done(self) -> float:
        return allotment.share(self._all_spent(), self._budget())

    @contextmanager
    def turn(self, session: Session, *, trial: bool = False) -> Iterator[None]:
        """A scenario that fails, or is stopped alone, ends there, and the night goes on."""
        planned = self.caps(session, "trial" if trial else "learning")
        session.config = replace(session.config, caps=planned)
        try:
            with session.books.turn(replace(planned, max_minutes=None)):  # the deadline cuts no call off
                yield
        except Halt as halt:
            if self.stop.reason:
                raise Halt(self.stop.reason) from halt
            if halt.on_request or trial:
                self.end(session, Ending.of_halt(halt))
            else:
                self.end_learning(session, Ending(halt.reason))
        except Exception as error:
            self.log.warn(f"{session.name} failed, and the night goes on without it: {explained(error)}")
            self.end(session, Ending.of_error(error))

    def caps(self, session: Session, stage: str) -> Caps:
        """For `learning`, the `trial` or the `audit`. Each leaves what the later ones are likely to need."""
        budget, spent, own = self._budget(), self._all_spent(), _spent(session)
        needs = {s.name: self._needs(s, budget) for s in self.unfinished}
        kept = allotment.kept_back(needs, budget)
        if stage != "learning":
            audit = self._audit_needs(session) if stage == "trial" else _amounts(Charge(), 0)
            kept[session.name] = {cap: min(audit[cap], kept[session.name][cap]) for cap in budget}
        limits = {
            cap: own[cap] + max(0.0, limit - spent[cap] - sum(part[cap] for part in kept.values()))
            for cap, limit in budget.items()
        }
        whole = {
            cap: math.floor(limits[cap] + 1e-9) for cap in ("max_rollouts", "max_calls") if cap in limits
        }
        return Caps(**(limits | whole))  # type: ignore[arg-type]

    def _all_spent(self) -> dict[str, float]:
        total = self._closed
        for session in self.sessions:
            total = total.plus(session.books.total)
        return _amounts(total, sum(session.books.seconds for session in self.sessions) / 60)

    def _budget(self) -> Amounts:
        budget = self.campaign.caps.limits
        if self.row.deadline:
            left = (datetime.fromisoformat(self.row.deadline) - datetime.now(UTC)).total_seconds() / 60
            budget["max_minutes"] = self._all_spent()["max_minutes"] + max(0.0, left - CLOSING_MINUTES)
        return budget

    def _needs(self, session: Session, budget: Amounts) -> Amounts:
        spent, done = _spent(session), session.name in self.learned
        if done and session.search.champion.digest == scenarios.served(session.db, session.name):
            return self._audit_needs(session)
        if not spent["max_rollouts"]:  # its prices are not known yet
            return {cap: limit * allotment.KEPT_AT_MOST / len(self.sessions) for cap, limit in budget.items()}
        rollouts = reserve(session.config, self._designs[session.name], expected_gain(session), math.inf)
        audit, share = self._audit_needs(session), rollouts / spent["max_rollouts"]
        growth = {"max_usd": DEARER, "max_minutes": DEARER}
        return {cap: share * spent[cap] * growth.get(cap, 1.0) + audit[cap] for cap in budget}

    def _audit_needs(self, session: Session) -> Amounts:
        safeguards = session.config.safeguards
        if (route := safeguards.auditor) is None:
            return _amounts(Charge(), 0)
        fullest = Request([{"role": "user", "content": "   " * CAPS[route.tier]}])
        usd = AUDIT_CALLS * (prices.most(route, fullest) or 0.0)
        return _amounts(Charge(calls=AUDIT_CALLS, usd=usd), min(1.0, safeguards.seconds / 60))
