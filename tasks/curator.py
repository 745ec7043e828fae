"""The curator checks an edit before it costs a round."""

import re

from autoctx.core.bundle import ADVICE, Bundle, Delta
from autoctx.core.case import Case
from autoctx.knowledge import prompting
from autoctx.knowledge.curation import Curated, Rules
from autoctx.knowledge.forms import Review
from autoctx.knowledge.growth import indexing
from autoctx.knowledge.proposers import PERSON, PRUNE
from autoctx.tasks.consult import consult
from autoctx.tasks.session import Session
from autoctx.tasks.step import say, step
from autoctx.tasks.translator import read


@step("curator")
def curator(
    session: Session, number: int, proposer: str, parent: Bundle, deltas: list[Delta], shown: list[Case]
) -> Curated:
    search = session.search
    deltas = [*indexing(parent, deltas, session.policy, search.credited), *deltas]
    if (
        proposer in (PERSON, PRUNE) or session.scenario.keeps_ties
    ):  # the rules guard against models; these go straight to their round
        return Curated(deltas if parent.apply(deltas) != parent else [], [])
    drafts = [draft.digest for draft in search.drafts]
    rules = Rules(parent, session.dead_ends, drafts, shown, session.learn, session.config.context_tokens)
    curated = rules.curate(deltas)
    if conflicts := _conflicts(session, number, parent, curated.deltas):
        rest = rules.curate(
            [delta for delta in curated.deltas if not (delta.add and delta.add.id in conflicts)]
        )
        curated = Curated(rest.deltas, [*curated.refusals, *conflicts.values(), *rest.refusals])
    if curated.deltas and session.scenario.space and parent.apply(curated.deltas).strategy == parent.strategy:
        why = "the edit leaves the strategy as it is, so no round could test it"
        curated = Curated([], [*curated.refusals, why])
    say(*(f"The curator refuses: {refusal}" for refusal in curated.refusals[:5]))
    return curated


def _conflicts(session: Session, number: int, parent: Bundle, deltas: list[Delta]) -> dict[str, str]:
    """A model looks for what the rules miss: the same or the opposite meaning in other words."""
    new = [delta.add for delta in deltas if delta.add and delta.add.kind in ADVICE]
    old = [component for component in parent.apply(deltas).of(*ADVICE) if component not in new]
    old = [c for c in old if any(c.narrowness == one.narrowness for one in new)]  # a narrower may overrule
    if not (new and old):
        return {}
    sections = {
        "old": prompting.playbook_lines(Bundle(tuple(old)), " ".join(component.text for component in new)),
        "new": prompting.playbook_lines(Bundle(tuple(new))),
    }
    review = read(session, number, Review, consult(session, number, "curator", Review, sections))
    found = {}
    for conflict in review.conflicts if review else []:
        ids = re.findall(r"[0-9a-f]{8}", conflict)
        for one in (component for component in new if component.id in ids):
            for other in (component for component in old if component.id in ids):
                found[one.id] = f"{one.id} repeats or contradicts {other.id}, says the curator's model"
    return found
