"""Asks a role's model. A reply that fails or is cut off gives nothing, and the run goes on."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from autoctx.core.errors import CallError
from autoctx.core.route import Request, Role, Route
from autoctx.core.run import role_key
from autoctx.knowledge import prompting
from autoctx.ledger.models import CUT_OFF
from autoctx.tasks.session import Session


def consult(
    session: Session,
    number: int,
    role: Role,
    form: type[BaseModel],
    sections: Mapping[str, Sequence[str]],
    about: str = "",
    template: str = "",
    whole: Mapping[str, str] | None = None,
) -> str | None:
    """None also when the role has no model. `about` tells apart a role's calls in one generation."""
    route = session.config.routes.get(role)
    if route is None:
        return None
    return send(
        session, number, route, prompting.request(route, template or role, form, sections, whole), about
    )


def send(session: Session, number: int, route: Route, request: Request, about: str = "") -> str | None:
    role = route.role
    key = role_key(session.run_id, number, role, about)
    try:
        (reply,) = session.models.ledger.gather(lambda r: session.models.ask(route, r, key), [request])
    except CallError as error:
        session.log.warn(f"The {role}'s model failed: {error}", kind=f"{role} failed")
        return None
    if reply.cut_off:
        session.log.warn(f"The {role}'s model gave nothing usable: {CUT_OFF}.")
        return None
    return reply.text
