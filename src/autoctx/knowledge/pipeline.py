"""Which proposers run and how much the analyst reads: the part of the loop that the architect may change."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

FAILURES_READ = range(2, 21)
LOSSES_TO_BENCH = 3
BENCH_GENERATIONS = 15


@dataclass(frozen=True)
class Record:
    wins: int = 0
    losses: int = 0
    streak: int = 0
    """Losses since its last win."""

    @property
    def rate(self) -> float:
        return (self.wins + 1) / (self.wins + self.losses + 2)


@dataclass
class Pipeline:
    records: dict[str, Record] = field(default_factory=dict)
    benched: dict[str, int] = field(default_factory=dict)
    """Proposers that sit out, and the generation since which they have."""
    failures_read: int = 6

    def record(self, proposer: str) -> Record:
        return self.records.get(proposer, Record())

    def credit(self, proposer: str, won: bool) -> None:
        old = self.record(proposer)
        self.records[proposer] = Record(old.wins + won, old.losses + (not won), 0 if won else old.streak + 1)

    def order(self, proposers: Sequence[str], rng: random.Random) -> list[str]:
        """Untried proposers first, then by Thompson sampling of their wins. The benched come last."""

        def rank(name: str) -> tuple[bool, float]:
            record = self.record(name)
            tried = record.wins + record.losses
            return name in self.benched, -rng.betavariate(record.wins + 1, record.losses + 1) if tried else -2

        return sorted(proposers, key=rank)

    def revised(
        self,
        proposers: Sequence[str],
        generation: int,
        bench: Sequence[str] = (),
        failures_read: int | None = None,
    ) -> "Pipeline":
        """Benches proposers on a losing streak, and those in `bench`, and recalls those who sat long enough.

        Whatever is asked, the proposer with the best record plays, and so does one that has not lost.
        """
        benched = {name: at for name, at in self.benched.items() if generation - at < BENCH_GENERATIONS}
        recalled = self.benched.keys() - benched.keys()
        records = {name: replace(r, streak=0) if name in recalled else r for name, r in self.records.items()}
        for name, record in records.items():
            if record.streak >= LOSSES_TO_BENCH or (name in bench and record.streak):
                benched.setdefault(name, generation)
        benched.pop(max(proposers, key=lambda name: self.record(name).rate), None)
        read = (
            failures_read
            if failures_read is not None and failures_read in FAILURES_READ
            else self.failures_read
        )
        return Pipeline(records, benched, read)

    def describe(self, proposers: Sequence[str]) -> str:
        playing = ", ".join(name for name in proposers if name not in self.benched)
        return f"proposers: {playing}; the analyst reads {self.failures_read} failures"
