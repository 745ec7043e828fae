"""Finds the scenario that suits a task, by its description and by what it has learned."""

from dataclasses import dataclass

from autoctx.api import catalogue
from autoctx.api.serving import bundle_of
from autoctx.core.bundle import ENTRIES, Bundle, Component
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.retrieval.entries import Entries
from autoctx.retrieval.query import Query
from autoctx.store import scenarios
from autoctx.store.database import Database

SHOWN = 5


@dataclass(frozen=True)
class Suited:
    scenario_name: str
    family: str
    description: str
    learned: bool
    """It serves more than its baseline."""
    best_strategy: dict[str, float] | None
    lessons: list[str]
    relevance: float | None = None


def discover(place: Workspace, db: Database, query: str | None = None) -> list[Suited]:
    """With a query, those that share a word with it, the best first."""
    listed = {listing.name: listing for listing in catalogue.listing(db, place)}
    saved = {name: found for name in listed if (found := scenarios.find(db, name))}
    served = {name: bundle_of(place, db, name, "served") if name in saved else Bundle() for name in listed}

    def suited(name: str, relevance: float | None = None) -> Suited:
        listing, entries = listed[name], served[name].of(*ENTRIES)
        hits = [hit.entry for hit in Entries(entries).rank(Query(query))] if query and entries else []
        lessons = [brief(entry.text, 300) for entry in dict.fromkeys(hits + entries)][:SHOWN]
        learned = name in saved and served[name].digest != saved[name].baseline
        about = brief(listing.description, 300)
        return Suited(name, listing.family, about, learned, served[name].strategy, lessons, relevance)

    if not (query and query.strip()):
        return [suited(name) for name in listed]
    pages = {
        Component("skill", " ".join([name.replace("_", " "), one.description, *_words(served[name])])): name
        for name, one in listed.items()
    }
    return [suited(pages[hit.entry], hit.score) for hit in Entries(list(pages)).rank(Query(query))]


def _words(bundle: Bundle) -> list[str]:
    return [entry.text for entry in bundle.of(*ENTRIES)]
