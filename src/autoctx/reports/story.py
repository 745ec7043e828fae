"""An entry's story as sentences, each with the file that shows more, for `memory why` and its page."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.memory import Note, Record
from autoctx.core.text import brief, count
from autoctx.core.workspace import Workspace
from autoctx.memory.provenance import Stories, Story
from autoctx.store import cases, records, scenarios
from autoctx.store.database import Database

LISTED = 5
HOW = {"force": "force, without proof", "rollback": "a rollback", "baseline": "a new baseline"}


@dataclass(frozen=True)
class Fact:
    text: str
    link: Path | None = None


class Teller:
    def __init__(self, workspace: Workspace, db: Database, name: str, stories: Stories) -> None:
        self.workspace, self.stories, self.folder = workspace, stories, workspace.knowledge / name
        ids = [i for story in stories.values() if story.note for i in story.note.evidence[:LISTED]]
        self._records: dict[str, Record] = {record.id: record for record in records.with_ids(db, name, ids)}
        saved = scenarios.find(db, name)
        self._inputs = {c.id: c.input for c in cases.load(db, saved.definition.learn)} if saved else {}

    def page(self, entry_id: str) -> Path:
        return self.folder / "entries" / f"{entry_id}.md"

    def facts(self, story: Story) -> list[Fact]:
        found = [
            *(self._origin(story.note) if story.note else ()),
            *self._decisions(story),
            *self._servings(story),
        ]
        if ablation := story.ablation:
            interval = f"95% interval {ablation.low:+.3f} to {ablation.high:+.3f}"
            figures = f": {ablation.effect:+.3f} ({interval}) on {count(ablation.pairs, 'pair')}"
            found.append(Fact(f"Ablation found it {ablation.finding}{figures if ablation.pairs else ''}."))
        if story.retirement:
            found.append(Fact(f"Pruned, because {story.retirement}."))
        for words, others in (("It replaced", story.replaced), ("It was replaced by", story.replaced_by)):
            found += [Fact(f"{words} {i}: {brief(self.stories[i].entry.text)}", self.page(i)) for i in others]
        return found or [Fact("It came from an edit of playbook.md or an import, and has had no round yet.")]

    def _origin(self, note: Note) -> Iterator[Fact]:
        if note.withdrawn:
            taken = "it" if note.withdrawn == "itself" else "a record behind it"
            yield Fact(f"A person withdrew {taken} on {note.created_at[:10]}.")
        elif note.source == "person":
            yield Fact(f"A person added it on {note.created_at[:10]}.")
        if note.source == "person":
            return
        yield Fact(f"Reflection drew it from {count(len(note.evidence), 'record')} of real work.")
        told = {"What worked": note.worked, "What failed": note.failed, "What was missing": note.missing}
        yield from (Fact(f"{title}: {text}") for title, text in told.items() if text)
        yield Fact(
            f"The validator {'accepted' if note.accepted else 'rejected'} it: {note.check.rstrip('.')}."
        )
        for record in (self._records[i] for i in note.evidence[:LISTED] if i in self._records):
            text = f"Record {record.id}, scored {record.score:g}: {brief(record.input)}"
            yield Fact(text, self.folder / "records" / f"{record.finished_at[:10]}.md")

    def _decisions(self, story: Story) -> Iterator[Fact]:
        if story.left_out:
            yield Fact(f"The curator had it {story.left_out}.")
        for decision in story.decisions:
            row, run = decision.generation, self.workspace.runs / decision.generation.run_id
            fate = "kept" if row.gate_decision == "advance" else "rolled back"
            yield Fact(
                f"In run {row.run_id}, generation {row.generation_index}, {row.proposer} proposed to "
                f"{decision.proposal} it. That was {fate}: {row.reason}, better on {row.wins} and worse on "
                f"{row.losses} of {count(row.cases, 'case')}.",
                run / "generations" / str(row.generation_index) / "analysis.md",
            )
            for case in row.evidence[:LISTED] if decision.proposal == "add" else ():
                text = brief(self._inputs.get(case, "no longer in the data"))
                yield Fact(
                    f"Its proposer had read the failure on case {case[:8]}: {text}", run / "trace.jsonl"
                )

    def _servings(self, story: Story) -> Iterator[Fact]:
        def file(serving: scenarios.Serving) -> Path | None:
            path = self.folder / "context_bundles" / "promotions" / f"{serving.number:04}.json"
            return None if serving.action == "baseline" else path

        for proof in story.proofs:
            yield Fact(f"Trial {proof.trial} gave it {proof.credit} credit: {proof.verdict.describe()}.")
        for window in story.windows:
            for words, serving in (("Served from", window.opened), ("Served until", window.closed)):
                if serving:
                    how = f"trial {serving.trial}" if serving.trial else HOW[serving.action]
                    yield Fact(f"{words} {serving.created_at[:19]}Z, by {how}.", file(serving))
