"""The protocol that every proposer follows, whose turn it is, and how a role asks its model.

A proposer turns the evidence of one generation into a small edit of the parent bundle. To add one, define a
subclass in any module of `tasks/`: docs/architecture.md has the recipe.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.memory import Retirement
from autoctx.core.model import Request, Role, Route
from autoctx.core.run import role_key
from autoctx.gates.draft import Burden
from autoctx.ledger.models import CUT_OFF
from autoctx.runtime.context import RunContext
from autoctx.scenarios.base import Edits
from autoctx.search import prompting
from autoctx.search.evidence import Item
from autoctx.search.prompting import parse
from autoctx.search.state import Search
from autoctx_runtime.bundle import Bundle, Delta, Kind

if TYPE_CHECKING:
    from autoctx.runtime.generation import GenerationState

Form = TypeVar("Form", bound=BaseModel)
PATIENCE = 3
REAL_GAIN, WORTH_A_TURN = 0.05, 0.1


@dataclass(frozen=True)
class RawEdit(Generic[Form]):
    """A model's reply as it wrote it, which the translator reads into `form` and then into deltas."""

    text: str | None
    form: type[Form]
    to_deltas: Callable[[Form, Bundle], list[Delta]]


@dataclass(frozen=True)
class Proposal:
    deltas: list[Delta] = field(default_factory=list)
    replies: list[RawEdit[Any]] = field(default_factory=list)
    shown: list[Case] = field(default_factory=list)
    """The cases that a model read to write it. It may not quote them."""
    mends: list[Case] = field(default_factory=list)
    """The failures that it is meant to mend. Where rollouts are costly, they are replayed first."""
    retirements: list[Retirement] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


class Proposer(ABC):
    """A source of edits. By default it competes for turns with the others, by its record of wins."""

    name: str
    """Stored with each generation and each record of wins, so it never changes."""
    edits: tuple[Edits, ...] = ("playbook",)
    """It takes part in the scenarios whose `SearchRules.edits` is one of these."""
    role: Role | None = None
    """Whose model it calls. It sits out of a run in which that role has none."""
    reads_findings = False
    """The analyst's model reads the failures before its turn."""
    reads_failures = False
    """Its own model reads them, so the competitor collects several before its turn."""
    quotes: Kind | None = None
    """The kind of example that it works on, which `--examples` may rule out."""
    burden: Burden = "gain"
    """What its child has to show in a round. With "no harm", the curator's rules do not apply either."""
    competes = True
    """Otherwise it gets a turn only when it is due."""
    priority = False
    """When it is due, the generation works on the best draft. No record of its wins is kept."""
    needs_failures = True
    by_person = False
    """Its entries stay as they were written, and a child that is kept replaces all other drafts."""
    order: ClassVar[int] = 10
    """Among proposers that are due together, and for random draws, lower goes first. Then names decide."""

    @abstractmethod
    def propose(self, run: RunContext, state: "GenerationState") -> Proposal | None:
        """Return an edit of `state.parent`. None passes the turn on, and does not count as a loss."""

    def applies(self, run: RunContext) -> bool:
        """Return whether it takes part in a run in which its role has a model."""
        return run.search_rules.edits in self.edits

    def promise(self, run: RunContext) -> float:
        """Return the gain to expect of its first turn."""
        return (0.5 if self.role else 0.1) * headroom(run)

    def patience(self, run: RunContext) -> int:
        """Return the turns in a row that it may lose. The less there is to gain, the fewer."""
        return PATIENCE if self.role else min(PATIENCE, max(1, round(10 * headroom(run))))

    def is_due(self, run: RunContext, number: int) -> bool:
        """Return whether it goes before those that compete."""
        return False

    def has_backlog(self, run: RunContext) -> bool:
        """Return whether it wants a turn that nobody else could use."""
        return False

    def offered_notes(self, run: RunContext, state: "GenerationState") -> list[str]:
        """Return the ids of the memory's notes that had their turn in this generation."""
        return []

    def update(self, search: Search, before: Search, state: "GenerationState") -> None:  # noqa: B027
        """Bring its own part of `search` up to date after a generation, whoever had the turn."""

    def ask(
        self, run: RunContext, state: "GenerationState", form: type[BaseModel], **sections: Sequence[Item]
    ) -> str | None:
        """Fill the template `search/prompts/<name>.jinja` with `sections`, and return the model's reply."""
        assert self.role
        return consult(run, state.number, self.role, form, sections, about=self.name, template=self.name)


def headroom(run: RunContext) -> float:
    """Return how much there is left to gain. Everything is, while a must-pass case fails."""
    best = run.search.champion
    return 1.0 if any(best.scores.get(case.id, 1) < 1 for case in run.must_pass) else 1 - (best.mean or 0.0)


def contenders(run: RunContext, proposers: Sequence[Proposer]) -> list[Proposer]:
    """Return the proposers that compete and may still gain something."""
    competing = [proposer for proposer in proposers if proposer.competes]
    if not run.search_rules.costly:
        return competing
    live = [one for one in competing if run.search.misses.get(one.name, 0) < one.patience(run)]
    if rows_must_add(run) and any(one.role for one in live):  # text first, unless rows promise much more
        live = [one for one in live if not one.quotes or one.promise(run) >= WORTH_A_TURN]
    return live


def rows_must_add(run: RunContext) -> bool:
    """Return whether examples are kept only where they clearly add to what a model's text achieves."""
    return run.reflective and run.search_rules.examples == "auto"


def in_turn(run: RunContext, proposers: Sequence[Proposer], rng: random.Random) -> list[Proposer]:
    """Order the proposers that compete.

    Where rollouts are costly, a model goes first, and again after each real gain. Otherwise turns go by gain
    per rollout. Where they are free, turns are drawn by the record of wins.
    """
    pipeline, live = run.search.pipeline, contenders(run, proposers)
    if not run.search_rules.costly:
        named = {proposer.name: proposer for proposer in live}
        return [named[name] for name in pipeline.order(list(named), rng)]

    def rank(proposer: Proposer) -> tuple[float, bool, bool, float]:
        record = pipeline.record(proposer.name)
        leads = bool(proposer.role) and not record.streak and (record.gain >= REAL_GAIN or not record.wins)
        misses = 0 if proposer in live else 1 + run.search.misses.get(proposer.name, 0)
        return (
            misses,
            proposer.name in pipeline.benched,
            not leads,
            -record.gain_per_round(proposer.promise(run)),
        )

    open_ended = run.config.generations is None
    return sorted(live if open_ended else (one for one in proposers if one.competes), key=rank)


def reading_factor(run: RunContext) -> int:
    """Return how many times the pipeline's failures are read. A strong model finds more causes in more."""
    return 2 if run.reflective and run.config.routes["coach"].tier != "fast" else 1


def failures_to_read(run: RunContext) -> int:
    """Return how many failures a role reads at once."""
    factor, units = reading_factor(run), len({case.unit for case in run.learn})
    return max(1, min(factor * run.search.pipeline.failures_read, factor * units // 4))


def consult(
    run: RunContext,
    number: int,
    role: Role,
    form: type[BaseModel],
    sections: Mapping[str, Sequence[Item]],
    about: str = "",
    template: str = "",
    whole: Mapping[str, str] | None = None,
) -> str | None:
    """Return a role's reply, or None, also when the role has no model.

    `about` tells apart a role's calls in one generation.
    """
    route = run.config.routes.get(role)
    if route is None:
        return None
    return send(run, number, route, prompting.request(route, template or role, form, sections, whole), about)


def send(run: RunContext, number: int, route: Route, request: Request, about: str = "") -> str | None:
    role = route.role
    key = role_key(run.run_id, number, role, about)
    try:
        (reply,) = run.models.ledger.gather(lambda r: run.models.ask(route, r, key), [request])
    except CallError as error:
        run.log.warn(f"The {role}'s model failed: {error}", kind=f"{role} failed")
        return None
    if reply.cut_off:
        run.log.warn(f"The {role}'s model gave nothing usable: {CUT_OFF}.")
        return None
    return reply.text


def read(run: RunContext, number: int, form: type[Form], reply: str | None) -> Form | None:
    if reply is None:
        return None
    parsed = parse(form, reply)
    if parsed is None:
        again = consult(run, number, "translator", form, {"reply": [reply]}, about=form.__name__)
        parsed = parse(form, again) if again else None
    if parsed is None:
        said = f"A model's reply was unreadable as {form.__name__}, and was left out."
        run.log.warn(said, kind="unreadable reply")
    return parsed
