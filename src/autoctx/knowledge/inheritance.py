"""What a run starts from: the drafts and dead ends of the runs before it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

from autoctx.core import wording
from autoctx.core.bundle import ADVICE, WORKED, Bundle, Component, Delta
from autoctx.core.case import Case
from autoctx.core.codec import decode
from autoctx.knowledge import adoption
from autoctx.knowledge.curation import DeadEnds
from autoctx.knowledge.pool import Draft
from autoctx.knowledge.search import Search
from autoctx.store import bundles, generations, notes, scenarios
from autoctx.store.database import Database


def outdated(bundle: Bundle, gone: Collection[str]) -> list[Component]:
    """Examples and advice that name an answer which the data no longer has."""
    examples = [example for example in bundle.of(*WORKED) if example.answer in gone]
    return examples + [
        c for c in bundle.of(*ADVICE) if any(wording.quotes(c.text, answer, 1) for answer in gone)
    ]


def opening_search(
    db: Database,
    name: str,
    before: scenarios.Saved | None,
    baseline: Bundle,
    learn: Sequence[Case],
    epoch: str,
    gone: Collection[str],
) -> Search:
    """`before` is the scenario as it was saved until this run read its files again."""
    if before and before.search:
        search = decode(Search, before.search).for_next_run(epoch)
    else:
        search = Search(epoch, [Draft(before.draft if before else baseline.digest)])

    new_baseline = before is not None and before.baseline != baseline.digest
    answers = {case.input: case.expected for case in learn if case.expected}
    vital = {case.input for case in learn if case.must_pass}
    withdrawn = notes.withdrawn(db, name)
    drafts: dict[str, Draft] = {}
    for draft in search.drafts:
        old = bundles.load(db, draft.digest)
        relabelled = [
            Delta(replace(example, answer=answers[example.text]), example.id)
            for example in old.of(*WORKED)
            if answers.get(example.text, example.answer) != example.answer
        ]
        new = old.teacher.apply(relabelled).without(*withdrawn)  # a student would hide what lessons change
        new = new.without(*outdated(new, gone), *(c for c in new.of("precedent") if c.text in vital))
        if new_baseline:  # the user's prompt or the possible answers have changed
            pinned = [component for component in baseline.components if component.pinned]
            new = Bundle((*pinned, *(component for component in new.components if not component.pinned)))
        bundles.save(db, new, old.digest, "rebase")
        drafts[new.digest] = draft if new == old else Draft(new.digest, draft.elo)
    search.drafts = list(drafts.values())
    search.edits, search.edit_deltas = adoption.untried(db, name)
    return search


def dead_ends(db: Database, name: str, epoch: str) -> DeadEnds:
    """An idea that failed with another agent or scorer may work with this one."""
    rows = generations.of_scenario(db, name, epoch)
    lost = [(g.parent, g.child) for g in rows if g.child and g.gate_decision == "rollback"]
    known, found = bundles.outlines(db, chain(*lost)), DeadEnds()
    for parent, child in lost:
        found.add(child, known[child].changes_from(known[parent])[0])
    return found
