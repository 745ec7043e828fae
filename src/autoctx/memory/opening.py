"""What the memory hands to a run as it begins: lessons to try, regression cases, and what has credit."""

from collections.abc import Sequence

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.hashing import normalise
from autoctx.core.run import now
from autoctx.knowledge.search import Search
from autoctx.memory.provenance import stories
from autoctx.scenarios.base import Scenario
from autoctx.scenarios.data import scorers
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import bundles, cases, notes, records
from autoctx.store.database import Database

MOST_OFFERS, MOST_REGRESSIONS = 20, 10


def remind(db: Database, name: str, search: Search, scenario: Scenario, learn: Sequence[Case]) -> None:
    best = bundles.load(db, search.champion.digest)
    waiting = sorted(notes.waiting(db, name, "reflection"), key=lambda note: -len(note.evidence))
    search.offers = [note.entry for note in waiting[:MOST_OFFERS]]
    search.credited = sorted(entry for entry, story in stories(db, name, best).items() if story.credit)
    search.today = now()[:10]
    if isinstance(scenario, DataScenario):
        checked = {case.mark for case in learn} | cases.sealed_marks(db)  # the data's own answer wins
        found = (Case(r.input, r.expected, regression=True) for r in records.regressions(db, name))
        usable = [case for case in found if case.mark not in checked and _fits(scenario, case)]
        search.regressions = usable[:MOST_REGRESSIONS]


def _fits(scenario: DataScenario, case: Case) -> bool:
    try:
        scorers.check_answers(scenario.options.scorer, [case])
    except InputError:
        return False
    choices = scenario.options.choices
    return not choices or normalise(case.expected or "") in map(normalise, choices)
