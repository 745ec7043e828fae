"""Simulates live trials through the real test, and times the real store.

python benchmarks/live_trials.py [REPEATS]
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import median

import numpy as np

import autoctx
from autoctx.api import live as api
from autoctx.api import memory
from autoctx.core.live import Report, Tally
from autoctx.core.workspace import Workspace
from autoctx.gates import budget, live
from autoctx.store import live as store
from autoctx.store.database import Database

RATE, MOST_UNITS = 0.7, 500_000
FIRST = budget.next_level([])


@dataclass(frozen=True)
class Traffic:
    """Units that arrive at random. `lost` and `late` are by side and score; lateness is counted in units."""

    gain: float = 0.0
    share: float = 0.1
    lost: dict = field(default_factory=dict)
    late: dict = field(default_factory=dict)
    scores: tuple = ()
    """The chance of each score on the draft's side and on the other, where outcomes are not pass or fail."""

    def tallies(self, rng, most):
        """Yield the units so far, and the outcomes that have come, after every 10 units or every 1% more."""
        looks = [10]
        while looks[-1] < most:
            looks.append(looks[-1] + max(10, looks[-1] // 100))
        chances = self.scores or (
            {1.0: RATE + self.gain, 0.0: 1 - RATE - self.gain},
            {1.0: RATE, 0.0: 1 - RATE},
        )
        sides = []
        for side, share, scores in zip(
            ("draft", "served"), (self.share, 1 - self.share), chances, strict=True
        ):
            sides.append({})
            for score, chance in scores.items():
                due = np.maximum(0, np.array([0, *looks]) - self.late.get((side, score), 0))
                kept = share * chance * (1 - self.lost.get((side, score), 0))
                sides[-1][score] = rng.poisson(np.diff(due) * kept).cumsum().tolist()
        for at, units in enumerate(looks):
            yield units, Tally(*({score: come[at] for score, come in side.items()} for side in sides))

    def trial(self, rng, level=FIRST, most=MOST_UNITS):
        """Return the decision, the units that it took, and the outcomes."""
        for units, tally in self.tallies(rng, most):
            if (decision := live.decide(tally, self.share, level)) != "inconclusive":
                return decision, units, tally
        return decision, units, tally


DRAFT_BAD, DRAFT_GOOD, SERVED_BAD, SERVED_GOOD = ((s, y) for s in ("draft", "served") for y in (0.0, 1.0))
GRADED = ({1.0: 0.5, 0.0: 0.5}, {0.5: 1.0})
TRAFFIC = {
    "+0.10": Traffic(0.1),
    "+0.03": Traffic(0.03),
    "+0.03, at a share of 0.5": Traffic(0.03, 0.5),
    "+0.03, and both sides lose half of their bad outcomes": Traffic(
        0.03, lost={DRAFT_BAD: 0.5, SERVED_BAD: 0.5}
    ),
    "+0.03, and the draft's side loses 10% of all": Traffic(0.03, lost={DRAFT_BAD: 0.1, DRAFT_GOOD: 0.1}),
    "-0.10": Traffic(-0.1),
    "-0.10, and the draft's side loses half of its bad outcomes": Traffic(-0.1, lost={DRAFT_BAD: 0.5}),
    "No gain": Traffic(),
    "No gain, and the draft's side loses half of its bad outcomes": Traffic(lost={DRAFT_BAD: 0.5}),
    "No gain, and the served side loses half of its bad outcomes": Traffic(lost={SERVED_BAD: 0.5}),
    "No gain, and the served side loses half of its good outcomes": Traffic(lost={SERVED_GOOD: 0.5}),
    "No gain, and the sides lose 80% and 30% of their bad outcomes": Traffic(
        lost={DRAFT_BAD: 0.8, SERVED_BAD: 0.3}
    ),
    "No gain, and bad outcomes come 20,000 units late": Traffic(late={DRAFT_BAD: 20_000, SERVED_BAD: 20_000}),
    "No gain, and only the draft's bad outcomes are that late": Traffic(late={DRAFT_BAD: 20_000}),
    "Not covered: no gain, the draft loses 10% of its bad outcomes, the other 10% of its good": Traffic(
        lost={DRAFT_BAD: 0.1, SERVED_GOOD: 0.1}
    ),
    "Not covered: no gain, graded scores, and both sides lose 20% of their 0s and 10% of their 0.5s": Traffic(
        scores=GRADED, lost={DRAFT_BAD: 0.2, ("served", 0.5): 0.1}
    ),
}


def simulate(repeats):
    print("| Traffic | Promoted | Stopped as worse | Median units, where decided | Interval holds the gain |")
    print("|---|---|---|---|---|")
    for seed, (name, traffic) in enumerate(TRAFFIC.items()):
        rng = np.random.default_rng(seed)
        ends = [traffic.trial(rng) for _ in range(repeats)]
        fates = Counter(decision for decision, *_ in ends)
        took = [units for decision, units, _ in ends if decision != "inconclusive"]
        verdicts = [live.verdict(tally, traffic.share, FIRST) for *_, tally in ends]
        held = sum(v.low <= traffic.gain <= v.high for v in verdicts) / repeats
        units = f"{median(took):,.0f}" if 2 * len(took) > repeats else "-"
        print(
            f"| {name} | {fates['promoted'] / repeats:.1%} | {fates['refused'] / repeats:.1%} | {units} "
            f"| {held:.1%} |",
            flush=True,
        )
    for gain, share in ((0.1, 0.1), (0.03, 0.1), (0.03, 0.5)):
        print(f"Predicted for {gain} at a share of {share}: {live.units_needed(gain, RATE, share, FIRST):,}")
    rng, traffic, wrong = np.random.default_rng(0), Traffic(lost={DRAFT_BAD: 0.5}), 0
    for _ in range(repeats):
        levels = (budget.next_level([False] * earlier) for earlier in range(10))
        wrong += any(traffic.trial(rng, level, 20_000)[0] == "promoted" for level in levels)
    print(f"No gain, the draft's bad outcomes half lost, ten starts of 20,000 units: {wrong / repeats:.1%}")


def time_the_store(units=500_000, batch=10_000):
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"text": f"note {i}", "label": "ab"[i % 2]} for i in range(40)]
        name = autoctx.improve(rows, agent=lambda text, context: "a", gens=0, workspace=folder).scenario
        ws = Workspace(folder)
        memory.add_hint(ws, db := Database.of(ws), name, "Read the note twice.")
        trial = autoctx.live_start(name, workspace=folder)

        def timed(work, numbers):
            began = time.perf_counter()
            return [work(number) for number in numbers], (time.perf_counter() - began) / len(numbers)

        _, each = timed(lambda i: autoctx.load_context(name, unit=i, workspace=folder), range(5000))
        print(f"load_context with a unit: {each * 1e6:.0f} us")
        _, each = timed(lambda _: autoctx.load_context(name, workspace=folder), range(5000))
        print(f"load_context without: {each * 1e6:.0f} us")
        split, sides = store.get(db, trial.trial).split, (trial.served.bundle, trial.draft.bundle)
        shown = [sides[split.gets_draft(split.key(str(unit)))] for unit in range(units)]
        seen = Counter()  # each side gets the same scores, so that the trial goes on
        reports = []
        for unit, bundle in enumerate(shown):
            reports.append(Report(str(unit), bundle, seen[bundle] * 7 % 101 / 100))
            seen[bundle] += 1
        _, each = timed(
            lambda i: api.report(ws, db, name, reports[i : i + batch]), range(0, units - batch, batch)
        )
        print(f"In batches of {batch:,}: {batch / each:,.0f} outcomes a second")
        _, each = timed(lambda i: api.report(ws, db, name, [reports[i]]), range(units - 20, units))
        print(f"One outcome and its decision, after {units - batch:,}: {each * 1000:.0f} ms")
        (status,), each = timed(lambda _: autoctx.live_status(name, workspace=folder), [0])
        assert status.state == "running"
        print(f"live_status: {each * 1000:.0f} ms")


if __name__ == "__main__":
    simulate(int(sys.argv[1]) if sys.argv[1:] else 500)
    time_the_store()
