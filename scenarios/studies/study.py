"""What kernel studies and `evolve` share: a source file is the bundle, and a measurement is the score."""

import random
from abc import abstractmethod
from collections.abc import Iterator, Sequence

from autoctx.core import limits
from autoctx.core.bundle import ADVICE, Bundle, Component, Delta
from autoctx.core.case import Attempt, Case
from autoctx.core.gauge import Gauge
from autoctx.core.route import Route
from autoctx.core.text import cut, storable
from autoctx.scenarios.base import Craft, Scenario
from autoctx.scenarios.studies import edits, tuning

SHOWN = {"fast": 3, "mid_tier": 12, "frontier": 12}


def source_of(bundle: Bundle) -> str:
    return "".join(component.text for component in bundle.of("source"))


class Study(Scenario, Craft):
    gauge: Gauge
    by_query = False
    file = ""
    start = ""
    """The source that it begins with."""

    def __init__(self) -> None:
        self.craft, self.proposers = self, {}

    @abstractmethod
    def cases(self, draw: int) -> tuple[list[Case], list[Case]]:
        """Those that guide the search, and fresh ones for a trial."""

    @abstractmethod
    def check(self, source: str) -> None:
        """Raises ValueError for an edit that breaks the study's rules."""

    def bundle(self, source: str) -> Bundle:
        return Bundle((Component("source", source, topic=self.file),))

    def baseline(self) -> Bundle:
        return self.bundle(self.start)

    def variants(self, parent: Bundle, rng: random.Random) -> Iterator[list[Delta]]:
        for source in tuning.variants(source_of(parent), rng):
            yield [Delta(add=self.bundle(source).components[0])]

    def prompt(self, route: Route, parent: Bundle, attempts: Sequence[Attempt], tried: Sequence[str]) -> str:
        source, worst = source_of(parent), sorted(attempts, key=lambda attempt: attempt.outcome.score or 0)
        what = f"lines between {edits.START} and {edits.END}" if edits.regions(source)[0] else "file"
        parts = {
            "Task": self.description,
            "Advice": "\n".join(f"- {entry.text}" for entry in parent.of(*ADVICE)),
            self.file: f"```\n{source}```",
            "Measurements, the worst first": "\n".join(
                f"- {a.case.input}: {cut(a.outcome.feedback, 400)}" for a in worst[: SHOWN[route.tier]]
            ),
            "Edits of it that were discarded": "\n".join(tried),
        }
        sections = [f"## {title}\n{text}" for title, text in parts.items() if text]
        return "\n\n".join(
            ["You are the competitor. Make one edit.", *sections, edits.FORM.format(what=what)]
        )

    def deltas(self, parent: Bundle, reply: str) -> list[Delta]:
        source = storable(edits.edited(source_of(parent), reply))
        if len(source) > limits.SOURCE:
            raise ValueError(f"it makes the file longer than {limits.SOURCE:,} characters")
        if edits.regions(source)[::2] != edits.regions(self.start)[::2]:
            raise ValueError("it changes the file outside the editable region")
        self.check(source)
        return [Delta(add=self.bundle(source).components[0])]
