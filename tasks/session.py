"""A live run: what its tasks work with. Nothing here imports Prefect."""

import random
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from autoctx.core.bundle import Bundle, Delta
from autoctx.core.case import Attempt, Case
from autoctx.core.codec import decode, encode
from autoctx.core.errors import Halt
from autoctx.core.hashing import digest, seeded
from autoctx.core.run import RunConfig
from autoctx.knowledge import inheritance, proposers
from autoctx.knowledge.growth import Policy
from autoctx.knowledge.search import Search
from autoctx.ledger.models import Models
from autoctx.reports.events import EventLog
from autoctx.retrieval.view import Viewer
from autoctx.scenarios.base import Improver, Scenario
from autoctx.scenarios.contact import Contact
from autoctx.store import bundles, cases, runs

T = TypeVar("T")


def _proposer(improver: Improver) -> proposers.Proposer:
    return lambda material, rng: improver(material.parent, material.attempts, material.learn, rng)


class Session:
    """A plain class, since Prefect would walk every field of a dataclass on each task call."""

    def __init__(self, config: RunConfig, scenario: Scenario, models: Models, log: EventLog) -> None:
        self.config, self.scenario, self.models, self.log = config, scenario, models, log
        self.books = models.ledger.books
        self.db, self.run_id, self.name = self.books.db, self.books.run_id, config.definition.name
        state = runs.state(self.db, self.run_id)
        self.leg = state.leg
        self.search = decode(Search, state.search)
        self.dead_ends = inheritance.dead_ends(self.db, self.name, self.search.epoch)
        self.learn = cases.load(self.db, config.definition.learn)
        self.by_id = {case.id: case for case in self.learn}
        self.must_pass = [case for case in self.learn if case.must_pass]
        ordinary = [case for case in self.learn if not case.must_pass]
        self.ring = sorted(ordinary, key=lambda case: digest(config.seed, case.id))
        self._bundles: dict[str, Bundle] = {}
        self._seen: set[str] = set()
        self.policy = Policy(config.context_tokens, config.by_query, config.embeddings)
        self.viewer = Viewer(self.learn)
        self.contact = Contact(scenario, models, self.viewer, len(self.learn) // 2)

    @cached_property
    def sealed(self) -> list[Case]:
        return cases.load(self.db, self.config.definition.sealed)

    @property
    def learned_key(self) -> str:
        """Of the committed step that says why learning ended."""
        return f"leg {self.leg}: learned"

    @property
    def model_free(self) -> dict[str, proposers.Proposer]:
        if self.scenario.space:
            return proposers.FOR_STRATEGY
        if self.scenario.gauge:
            return {"tuner": self._tuner}
        if self.scenario.proposers is not None:
            own = {name: _proposer(improver) for name, improver in self.scenario.proposers.items()}
            return own if self.scenario.craft or self.scenario.single else own | {"trim": proposers.trim}
        return (proposers.BY_QUERY if self.policy.by_query else {}) | proposers.FOR_CONTEXT

    def _tuner(self, material: proposers.Material, rng: random.Random) -> list[Delta]:
        assert self.scenario.craft
        tried = {*self.dead_ends.bundles, *(draft.digest for draft in self.search.drafts)}
        variants = self.scenario.craft.variants(material.parent, rng)
        return next((deltas for deltas in variants if material.parent.apply(deltas).digest not in tried), [])

    @property
    def proposers(self) -> list[str]:
        writer = "competitor" if self.scenario.space or self.scenario.craft else "coach"
        return [*([proposers.MODEL] if writer in self.config.routes else []), *self.model_free]

    def bundle(self, bundle_digest: str) -> Bundle:
        if bundle_digest not in self._bundles:
            self._bundles[bundle_digest] = bundles.load(self.db, bundle_digest)
        return self._bundles[bundle_digest]

    def rng(self, number: int, *purpose: object) -> random.Random:
        """The cursor is in the seed so that a later run with the same seed does not repeat this one."""
        return seeded(self.config.seed, self.search.cursor, number, *purpose)

    def recalled(self, key: str, kind: type[T]) -> T | None:
        stored = runs.step(self.db, self.run_id, key)
        return None if stored is None else decode(kind, stored)

    def once(self, key: str, kind: type[T], work: Callable[[], T]) -> T:
        """A committed step: a read of the clock, a cap or shared state that is the same on resume."""
        stored = runs.step(self.db, self.run_id, key)
        if stored is None:
            stored = encode(work())
            runs.commit_step(self.db, self.run_id, key, stored)
        return decode(kind, stored)

    def halt_on_request(self) -> None:
        self.books.check_for_stop()
        if self.books.halted:
            raise Halt(self.books.halted)

    def emit(self, event: str, message: str, **data: Any) -> None:
        self.log.emit(event, message, **data)

    def play(self, bundle: Bundle, played: Sequence[Case]) -> list[Attempt]:
        """Attempts learn cases."""
        cases.mark_seen(self.db, sorted({case.mark for case in played} - self._seen))
        self._seen.update(case.mark for case in played)
        outcomes = self.contact.outcomes(bundle, played)
        if broken := next((outcome for outcome in outcomes if outcome.error), None):
            self.log.warn(broken.feedback, kind=broken.feedback[:24])
        return [Attempt(case, outcome) for case, outcome in zip(played, outcomes, strict=True)]
