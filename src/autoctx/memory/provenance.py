"""Each entry's story, from the store: where it came from, what was decided, and when it was served."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from autoctx.core.memory import Ablation, Note
from autoctx.core.run import Generation
from autoctx.core.verdict import Credit, Verdict
from autoctx.gates.draft import convincing
from autoctx.gates.promotion import credit
from autoctx.store import memory, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.bundle import ENTRIES, Bundle, Component
from autoctx_runtime.text import key_words

Status = Literal["served", "unconfirmed", "retired", "withdrawn", "rejected", "dead end"]
MOST_MATCHED = 20
"""In a larger change, which entry took which one's place would be a guess."""


@dataclass
class Window:
    """The time from the serving that brought an entry to the one that dropped it."""

    opened: scenarios.Serving
    closed: scenarios.Serving | None = None


@dataclass(frozen=True)
class Decision:
    proposal: Literal["add", "retire"]
    generation: Generation


@dataclass(frozen=True)
class Proof:
    trial: int
    verdict: Verdict
    credit: Credit


@dataclass
class Story:
    entry: Component
    status: Status = "dead end"
    windows: list[Window] = field(default_factory=list)
    note: Note | None = None
    left_out: str = ""
    decisions: list[Decision] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    ablation: Ablation | None = None
    retirement: str = ""
    replaced: list[str] = field(default_factory=list)
    replaced_by: list[str] = field(default_factory=list)

    @property
    def credit(self) -> int:
        """2 for evidence about the entry alone, 1 for a share in a proven change, else 0."""
        finding = self.ablation.finding if self.ablation else None
        if finding in ("harmful", "worthless"):
            return 0
        if finding == "helpful" or any(proof.credit == "causal" for proof in self.proofs):
            return 2
        kept = [d.generation for d in self.decisions if d.proposal == "add" and _kept(d.generation)]
        won = any(convincing([1.0] * g.wins + [-1.0] * g.losses) for g in kept)
        return int(won or any(proof.credit == "paired" for proof in self.proofs))


def _kept(generation: Generation) -> bool:
    return generation.gate_decision == "advance"


class Stories(dict[str, Story]):
    def about(self, entry: Component) -> Story:
        return self.setdefault(entry.id, Story(entry))

    def link(self, old: str, new: str) -> None:
        if old in self and new in self and new not in self[old].replaced_by:
            self[old].replaced_by.append(new)
            self[new].replaced.append(old)

    def change(self, before: Bundle, after: Bundle, made: bool) -> tuple[list[Story], list[Story]]:
        """Return the added and the retired entries.

        If the change was `made`, each retired one gets its successor.
        """
        added, retired = (
            [self.about(c) for c in side if c.kind in ENTRIES] for side in after.changes_from(before)
        )
        for old in retired if made and 0 < len(added) <= MOST_MATCHED else []:
            words = key_words(old.entry.text)
            shared, new = max((len(words & key_words(s.entry.text)), s.entry.id) for s in added)
            if 2 * shared >= len(words) or len(added) == len(retired) == 1:
                self.link(old.entry.id, new)
        return added, retired


def stories(db: Database, name: str, draft: Bundle) -> Stories:
    with db.transaction():
        rows, servings = (
            [g for g in runs.generations_of_scenario(db, name) if g.child],
            scenarios.servings(db, name),
        )
        proven = [trial for trial in trials.of_scenario(db, name) if trial.promoted and trial.margin <= 0]
        wanted = [digest for g in rows for digest in (g.parent, g.child) if digest]
        known = scenarios.bundle_outlines(db, wanted + [serving.bundle for serving in servings])
        credits = {
            t.id: credit(*(scenarios.load_bundle(db, d) for d in (t.incumbent, t.candidate))) for t in proven
        }
        given, outcomes = memory.notes_reaching(db, name), memory.note_outcomes(db, name)
        ablations, retirements = memory.ablations(db, name), memory.retirements(db, name)
    found = Stories()
    for note in given:
        story, outcome = found.about(note.entry), outcomes.get(note.entry.id, "")
        story.note, story.left_out = note, outcome if outcome.startswith("left out") else ""
    for row in rows:
        added, retired = found.change(known[row.parent], known[row.child or row.parent], _kept(row))
        for story in added:
            story.decisions.append(Decision("add", row))
        for story in retired:
            story.decisions.append(Decision("retire", row))
    served = [Bundle(), *(known[serving.bundle] for serving in servings)]
    for serving, (before, after) in zip(servings, pairwise(served), strict=True):
        added, retired = found.change(before, after, serving.action != "rollback")
        for story in added:
            story.windows.append(Window(serving))
        for story in retired:
            story.windows[-1].closed = serving
    for trial in proven:
        for entry_id, label in credits[trial.id].items():
            if entry_id in found and trial.verdict:
                found[entry_id].proofs.append(Proof(trial.id, trial.verdict, label))
    drafted = {found.about(entry).entry.id for entry in draft.of(*ENTRIES)}
    for entry_id, story in found.items():
        story.status, story.ablation = _status(story, entry_id in drafted), ablations.get(entry_id)
        if story.status == "retired" and (retirement := retirements.get(entry_id)):
            story.retirement = retirement.reason
            found.link(entry_id, retirement.successor)
    return found


def _status(story: Story, drafted: bool) -> Status:
    if story.windows and story.windows[-1].closed is None:
        return "served"
    if story.note and not story.note.stands:
        return "withdrawn" if story.note.withdrawn else "rejected"
    if drafted:
        return "unconfirmed"
    return "retired" if story.windows or any(_kept(d.generation) for d in story.decisions) else "dead end"
