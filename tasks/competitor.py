"""The competitor attempts learn cases and, where a strategy or a text plays, writes the next."""

import re

from autoctx.core.bundle import Bundle
from autoctx.core.case import Attempt
from autoctx.core.route import Request
from autoctx.core.run import prompt_step
from autoctx.core.strategy import StrategySpace
from autoctx.knowledge import forms, prompting
from autoctx.knowledge.analysis import Analysis, failures
from autoctx.knowledge.search import unseen_by
from autoctx.scenarios.base import Craft
from autoctx.scenarios.contact import require_working
from autoctx.store import generations
from autoctx.tasks.consult import consult, send
from autoctx.tasks.session import Session
from autoctx.tasks.step import step
from autoctx.tasks.translator import Proposal

LONGEST_HUNT = 300
UNUSABLE = "the competitor's reply is unusable: "
REFUSED = re.compile(f"{UNUSABLE}(.*)")


@step("competitor")
def competitor(session: Session, number: int, parent: Bundle, spare: int) -> list[Attempt]:
    """The parent's latest attempts replay from the ledger. New ones are made only until one fails."""
    size = session.config.round_size
    draft = session.search.draft(parent.digest)
    played = [session.by_id[case] for case in (draft.scores if draft else ()) if case in session.by_id]
    usable = unseen_by([parent], session.learn)
    known = [case for case in played if usable(case) and not case.must_pass][-2 * size :]
    attempts = session.play(parent, known + session.must_pass)

    taken = {case.id for case in known}
    fresh = [case for case in session.ring[: 4 * LONGEST_HUNT] if usable(case) and case.id not in taken]
    session.rng(number, "practice").shuffle(fresh)
    fresh = fresh[: max(size, min(LONGEST_HUNT, spare))]
    while fresh and not failures(attempts):
        batch, fresh = session.play(parent, fresh[:size]), fresh[size:]
        require_working([attempt.outcome for attempt in batch])
        attempts += batch
    return attempts


@step("competitor", "generation {number}: competitor's strategy")
def propose_strategy(
    session: Session, number: int, parent: Bundle, space: StrategySpace, analysis: Analysis
) -> str | None:
    past = generations.of_scenario(session.db, session.name, session.search.epoch, last=40)
    sections = {
        "task": [session.scenario.description],
        "parameters": [space.describe()],
        "playbook": prompting.playbook_lines(parent),
        "history": [f"- {g.change}: {g.reason}" for g in reversed(past) if g.child],
        "findings": [f"- {line}" for line in analysis.findings + analysis.patterns],
    }
    return consult(session, number, "competitor", forms.strategy_form(space), sections)


@step("competitor", "generation {number}: competitor's text")
def write(session: Session, number: int, parent: Bundle, craft: Craft, read: list[Attempt]) -> Proposal:
    route = session.config.routes["competitor"]
    past = generations.of_scenario(session.db, session.name, session.search.epoch, last=20)
    tried = [f"- {g.change}: {g.reason}" for g in past if g.parent == parent.digest and g.child][-5:]
    tried += [f"- refused: {why}" for g in past[-2:] for why in REFUSED.findall(g.analysis)]
    prompt = session.once(prompt_step(number), str, lambda: craft.prompt(route, parent, read, tried))
    reply = send(session, number, route, Request([{"role": "user", "content": prompt}]))
    try:
        return Proposal(craft.deltas(parent, reply) if reply else [])
    except ValueError as error:
        session.log.warn(f"An edit was refused: {error}.")
        return Proposal(refusals=[f"{UNUSABLE}{error}"])
