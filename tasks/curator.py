"""The translator and the curator: a proposal is read into deltas, and checked before it costs a round."""

import re
from dataclasses import replace

from autoctx.core import examples
from autoctx.core.case import Case
from autoctx.core.prompts import new_lines
from autoctx.core.settings import PREFIX
from autoctx.orchestration.task import say, step
from autoctx.runtime.context import RunContext
from autoctx.runtime.proposer import Proposal, Proposer, consult, read
from autoctx.search import prompting
from autoctx.search.curation import Curated, Rules
from autoctx.search.prompting import Review
from autoctx.search.proposers import QUOTABLE, indexing, making_room
from autoctx_runtime.bundle import ADVICE, WORKED, Bundle, Component, Delta
from autoctx_runtime.text import count


@step("translator")
def translator(run: RunContext, number: int, parent: Bundle, proposal: Proposal) -> list[Delta]:
    """Read models' replies into deltas. The translator's own model is asked only when plain code cannot."""
    deltas = list(proposal.deltas)
    for reply in proposal.replies:
        if written := read(run, number, reply.form, reply.text):
            deltas += reply.to_deltas(written, parent)
    try:
        return run.scenario.completed(parent, deltas)
    except ValueError as error:
        run.log.warn(f"A proposed strategy was left out: {error}.", kind="strategy left out")
        return []


@step("curator")
def curator(
    run: RunContext, number: int, proposer: Proposer, parent: Bundle, deltas: list[Delta], shown: list[Case]
) -> Curated:
    """Return the part of an edit that may go to a round, and the reasons for what may not."""
    search = run.search
    deltas = _redacted(run, parent.apply(deltas) if proposer.by_person else parent, deltas, shown)
    if not proposer.by_person:
        barred = set(WORKED) - set(QUOTABLE[run.search_rules.examples])
        deltas = [delta for delta in deltas if not (delta.add and delta.add.kind in barred)]
        deltas = [*making_room(parent, deltas, run.config.context_tokens), *deltas]
    deltas = [*indexing(parent, deltas, run.policy, search.credited), *deltas]
    if proposer.burden == "no harm" or run.search_rules.keeps_ties:  # the rules guard against models
        return Curated(deltas if parent.apply(deltas) != parent else [], [])
    rules = rules_for(run, parent, shown)
    curated = rules.curate(deltas)
    if conflicts := _conflicts(run, number, parent, curated.deltas):
        rest = rules.curate(
            [delta for delta in curated.deltas if not (delta.add and delta.add.id in conflicts)]
        )
        curated = Curated(rest.deltas, [*curated.refusals, *conflicts.values(), *rest.refusals])
    if proposer.role and curated.refusals and all(_is_room(parent, delta) for delta in curated.deltas):
        curated = Curated([], curated.refusals)  # the room was for what has been refused
    if cuts := sum(" is cut, " in refusal for refusal in curated.refusals):
        limit = f"Half of {PREFIX}CONTEXT_TOKENS is the most for one edit"
        run.log.warn(f"Generation {number} left {count(cuts, 'new lesson')} for later. {limit}.", kind="cut")
    if curated.deltas and (why := run.scenario.untestable(parent, parent.apply(curated.deltas))):
        curated = Curated([], [*curated.refusals, why])
    say(*(f"The curator refuses: {refusal}" for refusal in curated.refusals[:5]))
    return curated


def _is_room(parent: Bundle, delta: Delta) -> bool:
    target = parent.find(delta.retire or "")
    return delta.add.kind == "loading" if delta.add else bool(target and target.kind == "example")


def rules_for(run: RunContext, parent: Bundle, shown: list[Case]) -> Rules:
    drafts, cap = [draft.digest for draft in run.search.drafts], run.config.context_tokens
    return Rules(
        parent,
        run.dead_ends,
        drafts,
        shown,
        run.learn,
        cap,
        run.scenario.baseline(),
        run.search_rules.templates,
        run.search_rules.columns,
    )


def _redacted(run: RunContext, trusted: Bundle, deltas: list[Delta], shown: list[Case]) -> list[Delta]:
    """Strike out identifiers that `trusted` does not hold, so that what is tested is what is served."""
    public, read = examples.public_identifiers(trusted, run.learn), examples.texts_of(shown)

    def cleaned(component: Component) -> Component:
        if component.kind != "prompt":
            return examples.redacted(component, public, read)
        new = new_lines(
            trusted.prompts.get(component.name, ""), component.text
        )  # the others stay as they are
        clean = dict(zip(new, examples.redact_all(new, read, public), strict=True))
        return replace(
            component, text="\n".join(clean.get(line, line) for line in component.text.split("\n"))
        )

    return [replace(delta, add=cleaned(delta.add)) if delta.add else delta for delta in deltas]


def _conflicts(run: RunContext, number: int, parent: Bundle, deltas: list[Delta]) -> dict[str, str]:
    """Ask a model for what the rules miss: the same or the opposite meaning in other words."""
    new = [delta.add for delta in deltas if delta.add and delta.add.kind in ADVICE]
    old = [component for component in parent.apply(deltas).of(*ADVICE) if component not in new]
    old = [c for c in old if any(c.narrowness == one.narrowness for one in new)]  # a narrower may overrule
    if not (new and old):
        return {}
    sections = {
        "old": prompting.playbook_lines(Bundle(tuple(old)), " ".join(component.text for component in new)),
        "new": prompting.playbook_lines(Bundle(tuple(new))),
    }
    review = read(run, number, Review, consult(run, number, "curator", Review, sections))
    found = {}
    for conflict in review.conflicts if review else []:
        ids = re.findall(r"[0-9a-f]{8}", conflict)
        for one in (component for component in new if component.id in ids):
            for other in (component for component in old if component.id in ids):
                found[one.id] = f"{one.id} repeats or contradicts {other.id}, says the curator's model"
    return found
