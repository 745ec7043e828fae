"""The state of the search. It is committed with each generation, and handed to the next run.

It holds the pool of drafts, with Elo ratings and a Pareto front over cases, and the pipeline: which proposers
run and how much the analyst reads, which is the part that the architect may change.
"""

import math
import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from autoctx.core import examples
from autoctx.core.case import Case
from autoctx.core.codec import decode
from autoctx.core.examples import rows_behind
from autoctx.core.options import Examples
from autoctx.core.student import held_out
from autoctx.search import playbook
from autoctx.search.curation import Amender, DeadEnds
from autoctx.search.lineage import Lineage
from autoctx.search.proposers import QUOTABLE, without_rows
from autoctx.store import memory, runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import ADVICE, WORKED, Bundle, Component, Delta
from autoctx_runtime.text import mark_of, quotes

START, K = 1500.0, 24.0
POOL_SIZE = 8
KEPT_SCORES, KEPT_ANCESTORS, KEPT_READ = 300, 12, 500
DOUBT = 80.0
"""The spread of a rating after one case; it narrows with the square root of the cases played."""


@dataclass
class Draft:
    digest: str
    elo: float = START
    scores: dict[str, float] = field(default_factory=dict)
    """By case id, oldest first."""
    read: list[str] = field(default_factory=list)
    """Its failures that a model has read, by case id."""
    mended: list[str] = field(default_factory=list)
    """The cases on which it beat its parent."""
    ancestors: list[str] = field(default_factory=list)
    """Nearest first."""

    @property
    def mean(self) -> float | None:
        return sum(self.scores.values()) / len(self.scores) if self.scores else None

    def record(self, scores: Mapping[str, float]) -> None:
        earlier = {case: score for case, score in self.scores.items() if case not in scores}
        self.scores = dict([*earlier.items(), *scores.items()][-KEPT_SCORES:])


def rate(parent: float, differences: Iterable[float]) -> float:
    """Return a child's rating after a round, in which each case is a game against its parent.

    The child enters at its parent's rating, so each game's expected result is a half. The parent stays where
    it is: beating a bad child would otherwise lift it over its own better ones.
    """
    return parent + K * sum((1 + difference) / 2 - 0.5 for difference in differences)


def champion(pool: Sequence[Draft]) -> Draft:
    return max(reversed(pool), key=lambda draft: draft.elo)


def _dominates(one: Draft, other: Draft) -> bool:
    gaps = [score - other.scores[case] for case, score in one.scores.items() if case in other.scores]
    return any(gap > 0 for gap in gaps) and all(gap >= 0 for gap in gaps)


def front(pool: Sequence[Draft]) -> list[Draft]:
    """Return the champion, and each draft that no other matches or beats on every case that both played."""
    best = champion(pool)
    return [draft for draft in pool if draft is best or not any(_dominates(other, draft) for other in pool)]


def sample_parent(pool: Sequence[Draft], rng: random.Random) -> Draft:
    return max(front(pool), key=lambda d: rng.gauss(d.elo, DOUBT / math.sqrt(max(len(d.scores), 20))))


def cousin(pool: Sequence[Draft], tried: Collection[str]) -> tuple[Draft, str] | None:
    """Return the best draft that went another way than the champion, and their nearest common ancestor."""
    best = champion(pool)
    for other in sorted(pool, key=lambda draft: -draft.elo):
        related = other is best or other.digest in best.ancestors or best.digest in other.ancestors
        shared = [digest for digest in other.ancestors if digest in best.ancestors]
        if shared and other.mended and not related and other.digest not in tried:
            return other, shared[0]
    return None


def pruned(pool: Sequence[Draft]) -> list[Draft]:
    """Drops the lowest-rated, taking those off the front first."""
    safe = {draft.digest for draft in front(pool)}
    kept = sorted(pool, key=lambda draft: (draft.digest in safe, draft.elo))[-POOL_SIZE:]
    return [draft for draft in pool if draft in kept]


FAILURES_READ = range(2, 21)
LOSSES_TO_BENCH = 3
BENCH_GENERATIONS = 15


@dataclass(frozen=True)
class Record:
    wins: int = 0
    losses: int = 0
    streak: int = 0
    """Losses since its last win."""
    gain: float = 0.0
    cost: float = 0.0
    """The score that its turns gained and the rounds that they took. Each turn halves what came before."""

    def gain_per_round(self, promise: float) -> float:
        """Estimate the next turn's yield. `promise` is the gain to expect before any, and fades likewise."""
        prior = 0.5 ** (self.wins + self.losses)
        return (promise * prior + self.gain) / (prior + self.cost + 1e-9)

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

    def credit(self, proposer: str, won: bool, gain: float = 0.0, cost: float = 1.0) -> None:
        old = self.record(proposer)
        tally = old.wins + won, old.losses + (not won), 0 if won else old.streak + 1
        self.records[proposer] = Record(*tally, old.gain / 2 + gain * won, old.cost / 2 + cost)

    def order(self, proposers: Sequence[str], rng: random.Random) -> list[str]:
        """Order the proposers: untried ones first, then by Thompson sampling of their wins.

        The benched come last.
        """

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

    def describe(self, proposers: Sequence[str], factor: int = 1) -> str:
        playing = ", ".join(name for name in proposers if name not in self.benched)
        return f"proposers: {playing}; the analyst reads {factor * self.failures_read} failures"


WINDOW = 8
BARREN_LIMIT = 4
PRUNE_EVERY = 10


@dataclass
class Search:
    epoch: str
    drafts: list[Draft]
    pipeline: Pipeline = field(default_factory=Pipeline)
    cursor: int = 0
    """Rounds walk the learn cases in a ring, so that which are played never depends on their scores."""
    generation: int = 0
    stalled: int = 0
    """Generations since a child was kept."""
    barren: int = 0
    """Generations since anything was proposed."""
    recent: list[float] = field(default_factory=list)
    """Parents' scores in the last rounds: on cases that did not choose them, so not lifted by luck."""
    opening_score: float = 0.0
    edits: list[str] = field(default_factory=list)
    edit_deltas: list[Delta] = field(default_factory=list)
    """A person's changes to playbook.md, which get the next round."""
    offers: list[Component] = field(default_factory=list)
    """Lessons from records, which get a round each."""
    regressions: list[Case] = field(default_factory=list)
    credited: list[str] = field(default_factory=list)
    """Ids of entries that have proved themselves."""
    unpruned: int = 0
    """Generations since the draft was pruned, over all runs."""
    today: str = ""
    screened: dict[str, bool] = field(default_factory=dict)
    """Whether a content filter lets each learn case through, by id. Empty until one has refused a text."""
    misses: dict[str, float] = field(default_factory=dict)
    """Each proposer's turns without a gain in this run, since its last."""
    shown: list[str] = field(default_factory=list)
    """Ids of the cases that a model has been shown."""
    refusals: list[str] = field(default_factory=list)
    """What the curator refused or cut of a model's last edit, which that model is told."""
    merged: list[str] = field(default_factory=list)
    """The drafts that have been offered to a merge."""
    rows_in_doubt: bool = False
    """The text has improved since the examples won their place."""
    served_answers: list[str] = field(default_factory=list)
    """Keys of the answers that the served bundle was seen to get right."""
    tried_model: str | None = None
    """The model that `--try-model` has put into the drafts for this run. Empty if it chose none."""
    shortened: list[str] = field(default_factory=list)
    """A prompt's name for each of its tries that the shortener has used up."""

    @property
    def latest_scores(self) -> dict[str, float]:
        """Each case's score under the best draft that has played it."""
        return {
            case: s for draft in sorted(self.drafts, key=lambda d: d.elo) for case, s in draft.scores.items()
        }

    @property
    def champion(self) -> Draft:
        return champion(self.drafts)

    def draft(self, digest: str) -> Draft | None:
        return next((draft for draft in self.drafts if draft.digest == digest), None)

    def next_cases(
        self, cycle: Sequence[Case], count: int, usable: Callable[[Case], bool], scanned: int | None = None
    ) -> list[Case]:
        """Return the next usable cases, each at most once. Moves the cursor past them."""
        chosen: list[Case] = []
        for _ in cycle[:scanned]:
            if len(chosen) == count:
                break
            case = cycle[self.cursor % len(cycle)]
            self.cursor += 1
            if usable(case):
                chosen.append(case)
        return chosen

    def on_plateau(self) -> bool:
        """Whether nothing is being kept, or what is kept no longer lifts the score, as happens with noise."""
        if self.offers:
            return False
        if self.stalled >= WINDOW:
            return True
        earlier, later = self.recent[-2 * WINDOW : -WINDOW], self.recent[-WINDOW:]
        return len(earlier) == WINDOW and fmean(later) <= fmean(earlier) + 0.01

    def in_epoch(self, epoch: str) -> "Search":
        """Return this run's search once its agent or scorer has changed: the champion, with no scores."""
        unrated = replace(self, epoch=epoch, drafts=[Draft(self.champion.digest)], pipeline=Pipeline())
        return replace(unrated, stalled=0, recent=[], opening_score=0.0, misses={}, served_answers=[])

    def for_next_run(self, epoch: str) -> "Search":
        """Return the search that the next run starts from.

        Scores of another epoch cannot be compared, so then only the champion goes on, unrated.
        """
        if epoch != self.epoch:
            return Search(epoch, [Draft(self.champion.digest)])
        pipeline = replace(self.pipeline, benched={})
        return Search(
            epoch,
            self.drafts,
            pipeline,
            self.cursor,
            credited=self.credited,
            unpruned=self.unpruned,
            screened=self.screened,
            shown=self.shown,
            merged=self.merged,
            served_answers=self.served_answers,
        )


def unseen_by(
    bundles: Sequence[Bundle], cases: Sequence[Case], read: Sequence[Case] = ()
) -> Callable[[Case], bool]:
    """Rules out the groups of cases that these bundles hold, or that a role read to write them."""
    shown = [example for bundle in bundles for example in bundle.of("example")]
    units = {case.unit for case in (*rows_behind(shown, cases), *read)}
    units |= trained_on(bundles, cases)
    return lambda case: case.unit not in units


def trained_on(bundles: Sequence[Bundle], learn: Sequence[Case]) -> set[str]:
    """Return the groups that a student of these bundles may have been taught."""
    taught = any(bundle.of("student") for bundle in bundles)
    return {case.unit for case in learn if not held_out(case)} if taught else set()


def outdated(bundle: Bundle, gone: Collection[str]) -> list[Component]:
    """Return the examples and advice that name an answer which the data no longer has."""
    examples = [example for example in bundle.of(*WORKED) if example.answer in gone]
    return examples + [c for c in bundle.of(*ADVICE) if any(quotes(c.text, answer, 1) for answer in gone)]


def opening_search(
    db: Database,
    name: str,
    before: scenarios.Saved | None,
    baseline: Bundle,
    learn: Sequence[Case],
    epoch: str,
    gone: Collection[str],
    allowed: Examples = "auto",
) -> Search:
    """Return the search that a run starts from.

    `before` is the scenario as it was saved until this run read its files again.
    """
    last = decode(Search, before.search) if before and before.search else None
    search = (
        last.for_next_run(epoch)
        if last
        else Search(epoch, [Draft(before.draft if before else baseline.digest)])
    )

    new_baseline = before is not None and before.baseline != baseline.digest
    lineage = Lineage(db, name) if baseline.prompts else None
    amender, withdrawn = Amender(db, name), memory.withdrawn_notes(db, name)
    vital = {mark for case in learn if case.must_pass for mark in examples.example_marks(case)}
    drafts: dict[str, Draft] = {}
    for draft in search.drafts:
        old = scenarios.load_bundle(db, draft.digest)
        new = amender.amended(old.teacher.without(*withdrawn))  # a student would hide what lessons change
        answers: dict[str, list[str]] = {}
        for mark, case in examples.rows_giving(new.of(*WORKED), learn):
            if given := examples.example_of(case, case.expected, amender.public):
                answers.setdefault(mark, []).append(given.answer)
        new = new.apply(
            Delta(replace(example, answer=right[0], working=""), example.id)
            for example in new.of(*WORKED)
            if example.answer not in (right := answers.get(mark_of(example.text), [example.answer]))
        )
        new = new.without(*outdated(new, gone), *(c for c in new.of("precedent") if mark_of(c.text) in vital))
        new = without_rows(new, *(kind for kind in WORKED if kind not in QUOTABLE[allowed]))
        if new_baseline:  # the user's prompt or the possible answers have changed
            pinned = [component for component in baseline.components if component.pinned]
            new = Bundle((*pinned, *(component for component in new.components if not component.pinned)))
        new = _with_prompts(new, draft.digest, baseline, lineage)
        if last and last.tried_model and new.model == last.tried_model:  # it stays only once it is proven
            new = new.with_model(scenarios.load_bundle(db, scenarios.served(db, name)).model)
        scenarios.save_bundle(db, new, draft.digest, "rebase")
        drafts[new.digest] = draft if new.digest == draft.digest else Draft(new.digest, draft.elo)
    search.drafts = list(drafts.values())
    search.edits, search.edit_deltas = playbook.untried(db, name)
    return search


def _with_prompts(draft: Bundle, digest: str, baseline: Bundle, lineage: Lineage | None) -> Bundle:
    """Give a draft the prompts that are named today. Where the user has edited a file, their text wins."""
    own = {prompt.name: prompt for prompt in draft.of("prompt")}
    chosen = [
        own[file.name] if lineage and file.name in own and lineage.may_replace(file, digest) else file
        for file in baseline.of("prompt")
    ]
    if chosen == draft.of("prompt"):
        return draft
    rest = draft.without(*draft.of("instructions", "prompt"))
    return Bundle((*draft.of("instructions"), *chosen, *rest.components))


def dead_ends(db: Database, name: str, epoch: str) -> DeadEnds:
    """Return the ideas that lost in this epoch. One that failed with another agent or scorer may work now."""
    rows = runs.generations_of_scenario(db, name, epoch)
    lost = [(row, row.parent, row.child) for row in rows if row.child and row.gate_decision == "rollback"]
    known, found = scenarios.bundle_outlines(db, (d for _, *both in lost for d in both)), DeadEnds()
    for row, parent, child in lost:
        found.add(row, known[parent], known[child])
    return found
