"""The translator turns loose output into the schema. Its model is asked only when plain code cannot."""

from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel

from autoctx.core.bundle import Bundle, Delta, strategy_component
from autoctx.core.memory import Retirement
from autoctx.knowledge import forms
from autoctx.knowledge.parsing import parse
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import step

Form = TypeVar("Form", bound=BaseModel)


@dataclass(frozen=True)
class Proposal:
    deltas: list[Delta] = field(default_factory=list)
    edit: str | None = None
    strategy: str | None = None
    """With `edit`: models' replies, as they wrote them."""
    retirements: list[Retirement] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def read(session: Session, number: int, form: type[Form], reply: str | None) -> Form | None:
    if reply is None:
        return None
    parsed = parse(form, reply)
    if parsed is None:
        again = consult(session, number, "translator", form, {"reply": [reply]}, about=form.__name__)
        parsed = parse(form, again) if again else None
    if parsed is None:
        session.log.warn(f"A model's reply was unreadable as {form.__name__}, and was left out.")
    return parsed


@step("translator")
def translator(session: Session, number: int, parent: Bundle, proposal: Proposal) -> list[Delta]:
    deltas = list(proposal.deltas)
    space = session.scenario.space
    if route := session.config.routes.get("coach"):
        edit = read(session, number, forms.edit_form(route.tier), proposal.edit)
        deltas += forms.to_deltas(edit, parent) if edit else []
    if space is None:
        return deltas

    if written := read(session, number, forms.strategy_form(space), proposal.strategy):
        deltas.append(
            Delta(add=strategy_component((parent.strategy or {}) | written.model_dump(exclude_none=True)))
        )
    strategy = parent.apply(deltas).strategy or {}
    try:
        completed = strategy_component(space.complete(strategy))
    except ValueError as error:
        session.log.warn(f"A proposed strategy was left out: {error}.")
        return []
    return [*(d for d in deltas if not (d.add and d.add.kind == "strategy")), Delta(add=completed)]
