"""The linked pages under knowledge/: an index, a page for each topic, and one for each entry."""

import re
from pathlib import Path

from autoctx.core.bundle import Bundle
from autoctx.core.hashing import digest
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.knowledge.playbook import inline
from autoctx.memory.provenance import Story, stories
from autoctx.reports.markdown import fenced, link, remove_others, section, write_page
from autoctx.reports.story import Teller
from autoctx.retrieval import tiers
from autoctx.store import records, scenarios
from autoctx.store.database import Database

PAST = {
    "retired": "Retired",
    "withdrawn": "Withdrawn",
    "rejected": "Rejected by the validator",
    "dead end": "Dead ends",
}


def write_pages(workspace: Workspace, db: Database, name: str, draft: Bundle) -> None:
    index = workspace.knowledge / name / "index.md"
    with db.transaction():  # its lock keeps an older view from being written over a newer
        teller = Teller(workspace, db, name, stories(db, name, draft))
        told = sorted(teller.stories.values(), key=lambda story: story.entry.id)
        topics = _topics(told, index.with_name("topics"))
        for (topic, page), held in topics.items():
            lines = ["", link(name, index, page)]
            for status in ("served", "unconfirmed"):
                lines += section(status.title(), (_item(teller, s, page) for s in held if s.status == status))
            write_page(page, topic, lines)
        remove_others(index.with_name("topics"), (page for _, page in topics))
        for story in told:
            _write_entry(teller, story, index)
        remove_others(index.with_name("entries"), map(teller.page, teller.stories))
        others = [("The playbook", "playbook.md")] if scenarios.find(db, name) else []
        if records.days(db, name):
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
            lines += section(title, (_item(teller, story, index) for story in told if story.status == status))
        write_page(index, name, lines)
        names = scenarios.remembered(db)
        write_page(
            top, "Knowledge", section("Scenarios", (link(n, top.parent / n / "index.md", top) for n in names))
        )


def _topics(told: list[Story], folder: Path) -> dict[tuple[str, Path], list[Story]]:
    """Served entries keep the topics that an agent is shown, whatever the draft adds."""
    found: dict[tuple[str, Path], list[Story]] = {}
    for status in ("served", "unconfirmed"):
        held = [story for story in told if story.status == status]
        for story, topic in zip(held, tiers.topics_of([story.entry for story in held]), strict=True):
            slug = re.sub(r"[^a-z0-9]+", "-", topic).strip("-")[:60]
            file = slug if slug == topic else f"{slug}-{digest(topic)[:6]}".lstrip("-")
            found.setdefault((topic, folder / f"{file}.md"), []).append(story)
    return dict(sorted(found.items()))


def _counts(held: list[Story]) -> str:
    numbers = {status: sum(story.status == status for story in held) for status in ("served", "unconfirmed")}
    return ", ".join(f"{number} {status}" for status, number in numbers.items() if number)


def _item(teller: Teller, story: Story, page: Path) -> str:
    return f"{link(story.entry.id, teller.page(story.entry.id), page)} {inline(brief(story.entry.text, 300))}"


def _write_entry(teller: Teller, story: Story, index: Path) -> None:
    entry, page = story.entry, teller.page(story.entry.id)
    routing = (
        f"{name}: {inline(v if isinstance(v, str) else ', '.join(v))}" for name, v in entry.attributes.items()
    )
    facts = (
        inline(fact.text) + (f" ({link(fact.link.name, fact.link, page)})" if fact.link else "")
        for fact in teller.facts(story)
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
