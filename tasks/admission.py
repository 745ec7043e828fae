"""Whether another generation starts. Rounds are admitted whole, so a cap does not cut one in half."""

from dataclasses import dataclass

from autoctx.core.errors import Halt
from autoctx.gates.design import Design
from autoctx.knowledge.search import BARREN_LIMIT
from autoctx.scenarios.studies.recipe import RecipeStudy
from autoctx.tasks.allowance import allowance, expected_gain, reserve
from autoctx.tasks.session import Session


@dataclass(frozen=True)
class Admitted:
    spare: int
    """Rollouts that the generation may use beyond its round."""


def admit(session: Session, number: int, trial: Design | None) -> Admitted:
    """Raises Halt, with the reason, when learning is over. A night keeps the trial's reserve back itself."""
    config, search = session.config, session.search
    session.halt_on_request()
    if config.single and number > 1 and (search.champion.mean or 0) >= (config.threshold or 0) - 1e-9:
        raise Halt(session.scenario.at_threshold)
    if config.generations is not None and number > config.generations:
        raise Halt("generations")
    if isinstance(study := session.scenario, RecipeStudy) and not study.has_time(session.models):
        raise Halt("time_budget")
    if search.barren >= BARREN_LIMIT:
        raise Halt("no_proposals")
    if config.generations is None and not config.single and search.on_plateau():
        raise Halt("plateau")

    def against_caps() -> Admitted:
        left = allowance(session)
        whole = left.rollouts + session.books.total.rollouts
        kept = reserve(config, trial, expected_gain(session), whole) if trial else 0
        size = min(config.round_size, len(session.ring))
        spare = left.rollouts - kept - (1 if config.single else 2 * (size + len(session.must_pass)))
        if left.cap and spare < 0 and number > 1:
            raise Halt(left.cap)
        return Admitted(int(max(0, min(spare, 10**9))))

    return session.once(f"generation {number}", Admitted, against_caps)
