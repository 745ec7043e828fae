"""Writes the linked pages under knowledge/: an index, topics, entries with their stories, and records."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.examples import example_text, redact_all
from autoctx.core.memory import Note, Record
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.memory.cases import is_among, labels_of, redacted
from autoctx.memory.provenance import Stories, Story, stories
from autoctx.reports import files
from autoctx.reports.files import fenced, link, remove_others, section, write_page
from autoctx.search.playbook import inline
from autoctx.store import cases, memory, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.text import count, digest

LISTED = 5
MOST_IN_A_DAY = 2000
"""A day's page is written again with each new record, so it cannot list all of a large file of traces."""
HOW = {"force": "force, without proof", "rollback": "a rollback", "baseline": "a new baseline"}
HOW |= {"amend": "an amendment"}


@dataclass(frozen=True)
class Fact:
    text: str
    link: Path | None = None


class Explainer:
    def __init__(self, workspace: Workspace, db: Database, name: str, stories: Stories) -> None:
        self.workspace, self.stories, self.folder = workspace, stories, workspace.knowledge / name
        ids = [i for story in stories.values() if story.note for i in story.note.evidence[:LISTED]]
        self._records: dict[str, Record] = {
            record.id: record for record in memory.records_with_ids(db, name, ids)
        }
        saved = scenarios.find(db, name)
        self._cases = {case.id: case for case in cases.load(db, saved.definition.learn)} if saved else {}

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
        found += self._succession(story)
        return found or [Fact("It came from an edit of playbook.md or an import, and has had no round yet.")]

    def _succession(self, story: Story) -> Iterator[Fact]:
        """Name the entries before and after it. One that is still served was replaced only in a draft."""
        for other in (self.stories[i] for i in story.replaced):
            words = "In a draft it took the place of" if other.status == "served" else "It replaced"
            yield Fact(f"{words} {other.entry.id}: {brief(other.entry.text)}", self.page(other.entry.id))
        for other in (self.stories[i] for i in story.replaced_by):
            words = (
                "It was replaced by"
                if story.status != "served"
                else "It is served, but a draft put in its place"
            )
            yield Fact(f"{words} {other.entry.id}: {brief(other.entry.text)}", self.page(other.entry.id))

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
            asked = brief(example_text(Case(record.input, record.expected)))
            text = f"Record {record.id}, {replace(record, withdrawn=False).state}: {asked}"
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
                text = (
                    brief(example_text(self._cases[case])) if case in self._cases else "no longer in the data"
                )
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


PAST = {
    "retired": "Retired",
    "withdrawn": "Withdrawn",
    "rejected": "Rejected by the validator",
    "dead end": "Dead ends",
}


def write_pages(workspace: Workspace, db: Database, name: str, draft: Bundle) -> None:
    index = workspace.knowledge / name / "index.md"
    with db.transaction():  # its lock keeps an older view from being written over a newer
        explainer = Explainer(workspace, db, name, stories(db, name, draft))
        told = sorted(explainer.stories.values(), key=lambda story: story.entry.id)
        topics = _topics(told, index.with_name("topics"))
        for (topic, page), held in topics.items():
            lines = ["", link(name, index, page)]
            for status in ("served", "unconfirmed"):
                lines += section(
                    status.title(), (_item(explainer, s, page) for s in held if s.status == status)
                )
            write_page(page, topic, lines)
        remove_others(index.with_name("topics"), (page for _, page in topics))
        for story in told:
            _write_entry(explainer, story, index)
        remove_others(index.with_name("entries"), map(explainer.page, explainer.stories))
        others = [("The playbook", "playbook.md")] if scenarios.find(db, name) else []
        if memory.record_days(db, name):
            others += [
                ("Records of real work", "records/index.md"),
                ("Regression cases", "regressions.jsonl"),
            ]
        top = workspace.knowledge / "index.md"
        lines = ["", link("All scenarios", top, index)]
        lines += section("Files", (link(title, index.parent / file, index) for title, file in others))
        lines += section(
            "Topics", (f"{link(t, page, index)}: {_counts(held)}" for (t, page), held in topics.items())
        )
        for status, title in PAST.items():
            lines += section(
                title, (_item(explainer, story, index) for story in told if story.status == status)
            )
        write_page(index, name, lines)
        names = scenarios.remembered(db)
        write_page(
            top, "Knowledge", section("Scenarios", (link(n, top.parent / n / "index.md", top) for n in names))
        )


def _topics(told: list[Story], folder: Path) -> dict[tuple[str, Path], list[Story]]:
    """Group by topic. Served entries keep the topics that an agent is shown, whatever the draft adds."""
    from autoctx_runtime import view

    found: dict[tuple[str, Path], list[Story]] = {}
    for status in ("served", "unconfirmed"):
        held = [story for story in told if story.status == status]
        for story, topic in zip(held, view.topics_of([story.entry for story in held]), strict=True):
            slug = re.sub(r"[^a-z0-9]+", "-", topic).strip("-")[:60]
            file = slug if slug == topic else f"{slug}-{digest(topic)[:6]}".lstrip("-")
            found.setdefault((topic, folder / f"{file}.md"), []).append(story)
    return dict(sorted(found.items()))


def _counts(held: list[Story]) -> str:
    numbers = {status: sum(story.status == status for story in held) for status in ("served", "unconfirmed")}
    return ", ".join(f"{number} {status}" for status, number in numbers.items() if number)


def _item(explainer: Explainer, story: Story, page: Path) -> str:
    return (
        f"{link(story.entry.id, explainer.page(story.entry.id), page)} {inline(brief(story.entry.text, 300))}"
    )


def _write_entry(explainer: Explainer, story: Story, index: Path) -> None:
    entry, page = story.entry, explainer.page(story.entry.id)
    routing = (
        f"{name}: {inline(v if isinstance(v, str) else ', '.join(v))}" for name, v in entry.attributes.items()
    )
    facts = (
        inline(fact.text) + (f" ({link(fact.link.name, fact.link, page)})" if fact.link else "")
        for fact in explainer.facts(story)
    )
    lines = [
        "",
        f"{story.status.capitalize()}, in {link(index.parent.name, index, page)}.",
        "",
        *fenced(entry.text),
    ]
    write_page(
        page,
        f"{entry.kind.title()} {entry.id}",
        lines + section("Applies to", routing) + section("Why", facts),
    )


def _line(record: Record, sealed: Collection[str]) -> str:
    start = f"- {record.finished_at[11:19]} `{record.id}`"
    if is_among(record, sealed):
        return f"{start} is a sealed case, and is not shown."
    texts = [record.input, record.output, record.expected or "", record.feedback]
    asked, output, expected, feedback = redact_all(texts)
    fields = {"subtask": record.subtask, "expected": expected, "feedback": feedback}
    extra = "".join(f"; {name}: {inline(brief(text, 200))}" for name, text in fields.items() if text)
    state = record.state + (
        f" by {inline(record.rated_by)}" if record.rated_by and not record.withdrawn else ""
    )
    return f"{start} {state}: {inline(brief(asked, 200))} -> {inline(brief(output, 200))}{extra}"


def write_records(workspace: Workspace, db: Database, name: str, only: Collection[str] | None = None) -> None:
    """Write the pages of records. `only` names the days that have changed."""
    index = workspace.knowledge / name / "records" / "index.md"
    with db.transaction():  # its lock keeps one recorder from writing over a later one's page
        days = memory.record_days(db, name)
        if not days:
            return
        sealed = cases.sealed_marks(db)
        for day in days if only is None else days.keys() & only:
            page, latest = index.with_name(f"{day}.md"), memory.latest_records(db, name, MOST_IN_A_DAY, day)
            more = f" These are the last {len(latest):,} of {days[day]:,}." * (days[day] > len(latest))
            lines = ["", f"{link('All days', index, page)}. Times are UTC.{more}", ""]
            write_page(page, f"{name}, {day}", lines + [_line(record, sealed) for record in latest])
        for day in set(only or ()) - days.keys():  # more of a trace has arrived, and moved it to the next
            index.with_name(f"{day}.md").unlink(missing_ok=True)
        listed = [f"- {link(day, index.with_name(f'{day}.md'), index)}" for day in days]
        write_page(index, "Records", ["", link(name, index.parent.with_name("index.md"), index), "", *listed])
        if only is None:
            found = [record for record in memory.regressions(db, name)[::-1] if record.mark not in sealed]
            public = labels_of(found)
            shown = {one.text: one.expected for one in (redacted(record, public) for record in found)}
            rows = [
                files.json_line({"input": text, "expected": right or None}) for text, right in shown.items()
            ]
            files.write(index.parent.with_name("regressions.jsonl"), "".join(rows))
