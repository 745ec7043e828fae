"""Reads the memory: what a query brings up, why an entry is there, and how real work is going."""

from dataclasses import dataclass

from autoctx.api.reading import database
from autoctx.api.serving import bundle_of, remembered_name
from autoctx.core.bundle import ENTRIES, Bundle, Component
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.times import moment
from autoctx.core.workspace import Folder, Workspace
from autoctx.memory.provenance import Status, Story, stories
from autoctx.memory.trend import Trend, trend_of
from autoctx.reports.story import Teller
from autoctx.retrieval import tiers
from autoctx.retrieval.query import Query
from autoctx.retrieval.view import entries_of, view
from autoctx.store import records
from autoctx.store.database import Database


@dataclass(frozen=True)
class Match:
    id: str
    kind: str
    topic: str
    scope: str
    status: str
    score: float
    by: list[str]
    loaded: str | None
    """As `full`, `overview` or `abstract`, by the bundle that holds it."""
    text: str


@dataclass(frozen=True)
class Found:
    scenario: str
    results: list[Match]
    """The served entries by rank, and then the draft's."""
    precedents: list[dict[str, str]]
    tokens: int
    """Of the learned text that this query is served, and with `stored_tokens` of all of it."""
    stored_tokens: int


@dataclass(frozen=True)
class Explanation:
    id: str
    text: str
    status: str
    facts: list[str]
    page: str
    story: Story


@dataclass(frozen=True)
class Evidence:
    id: str
    kind: str
    text: str
    status: Status
    facts: list[str]


def search(place: Workspace, db: Database, scenario: str, query: Query, limit: int) -> Found:
    if query.empty:
        raise InputError("Give words to search for, or --file or --event.")
    name = remembered_name(db, scenario)
    served, draft = (bundle_of(place, db, name, which) for which in ("served", "draft"))
    results = _matches(served, query, "served")[:limit]
    held = {entry.id for entry in served.components}
    results += [match for match in _matches(draft, query, "unconfirmed") if match.id not in held][:limit]
    shown = view(served, query)
    precedents = [{"input": p.text, "answer": p.answer} for p in reversed(shown.of("precedent"))]
    return Found(name, results, precedents, shown.learned_tokens, served.learned_tokens)


def _matches(bundle: Bundle, query: Query, status: str) -> list[Match]:
    entries, shown = entries_of(bundle), view(bundle, query).of(*ENTRIES)

    def loaded(entry: Component) -> str | None:
        short = next((c for c in shown if c.text.endswith(tiers.pointer(entry))), None)
        if short is None:
            return "full" if entry in shown else None
        return "abstract" if short.text == tiers.shortened(entry, tiers.ABSTRACT) else "overview"

    hits = entries.rank(query) if entries else []
    return [
        Match(
            h.entry.id,
            h.entry.kind,
            h.topic,
            _scope(h.entry),
            status,
            h.score,
            h.by,
            loaded(h.entry),
            h.entry.text,
        )
        for h in hits
    ]


def _scope(entry: Component) -> str:
    return f"subtask {entry.subtask}" if entry.subtask else entry.scope


def why(place: Workspace, db: Database, scenario: str, entry: str) -> Explanation:
    """`entry` is an id, its start, or words that only one entry has."""
    name = remembered_name(db, scenario)
    told = stories(db, name, bundle_of(place, db, name, "draft"))
    found = [story for entry_id, story in told.items() if len(entry) >= 4 and entry_id.startswith(entry)]
    found = found or [story for story in told.values() if normalise(entry) in normalise(story.entry.text)]
    if len(found) != 1:
        ids = ", ".join(story.entry.id for story in found[:10])
        problem = f"Several entries match {entry!r}: {ids}" if found else f"No entry matches {entry!r}"
        raise InputError(f"{problem}. `autoctx memory search` shows ids.")
    story, teller = found[0], Teller(place, db, name, told)
    facts = [fact.text + (f" ({place.show(fact.link)})" if fact.link else "") for fact in teller.facts(story)]
    page = place.show(teller.page(story.entry.id))
    return Explanation(story.entry.id, story.entry.text, story.status, facts, page, story)


def explanations(place: Workspace, db: Database, scenario: str) -> list[Evidence]:
    """What `why` says of each entry that was ever proposed."""
    name = remembered_name(db, scenario)
    told = stories(db, name, bundle_of(place, db, name, "draft"))
    teller = Teller(place, db, name, told)
    return [
        Evidence(s.entry.id, s.entry.kind, s.entry.text, s.status, [fact.text for fact in teller.facts(s)])
        for s in told.values()
    ]


def trend(
    scenario: str,
    *,
    since: str | None = None,
    subtask: str | None = None,
    workspace: Folder = None,
) -> Trend:
    """Whether the recorded outcomes are improving, flat or declining."""
    try:
        start = moment(since) if since else ""
    except ValueError as error:
        raise InputError(f"--since cannot be {since!r}: {error}.") from error
    db = database(Workspace(workspace))
    found = records.standing(db, remembered_name(db, scenario))
    return trend_of([r for r in found if r.finished_at >= start and subtask in (None, r.subtask)])
