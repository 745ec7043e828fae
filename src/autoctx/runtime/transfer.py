"""Whether a kernel's gain holds on other shapes, in another family and on other hardware."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from autoctx.core.case import Case
from autoctx.core.codec import seeded
from autoctx.core.verdict import Aim, Pair, Rule
from autoctx.gates import budget, promotion
from autoctx.ledger.models import Models
from autoctx.reports.files import EventLog
from autoctx.scenarios.kernels import shapes
from autoctx.scenarios.kernels.study import KernelOptions, KernelStudy, starting_kernel
from autoctx.scenarios.studies import study
from autoctx.store import runs

PAIRS = 36
LEVEL = budget.next_level([])


@dataclass(frozen=True)
class TransferTest:
    axis: str
    target: str
    options: KernelOptions
    before: str
    after: str


def transfer_tests(home: KernelOptions, hardware: str, before: str, after: str) -> Iterator[TransferTest]:
    """Yield the transfers that can be tried on `hardware`.

    Only settings can be carried to another family, not code.
    """
    if hardware != home.hardware:
        yield TransferTest("hardware", hardware, replace(home, hardware=hardware), before, after)
        return
    yield TransferTest("shape", " and ".join(shapes.OUTSIDE) + " shapes", home, before, after)
    for family in ("matmul", "attention", "fused"):
        start = starting_kernel(family, home.device)
        if family != home.family and (tuned := study.carried(before, after, start)) != start:
            yield TransferTest("family", family, replace(home, family=family, start=start), start, tuned)
            return


def run_transfer_test(log: EventLog, models: Models, winner: str, test: TransferTest) -> None:
    """Hold a transfer trial, once, so that asking again is no way to a better answer."""
    place = {"axis": test.axis, "target": test.target, "kernel": winner}
    if any(
        e.event == "transfer_tried" and place.items() <= e.data.items()
        for e in runs.events(log.db, log.run_id)
    ):
        return
    study, pairs = KernelStudy(test.options), list[Pair]()
    kinds = shapes.OUTSIDE if test.axis == "shape" else shapes.STUDIED
    drawn = [*map(Case, study.draw(PAIRS, seeded("transfer", place), kinds, study.primary))]
    both = study.bundle(test.before), study.bundle(test.after)
    rules = study.trial_rules
    rule = Rule(
        PAIRS, LEVEL, Aim(PAIRS), rules.clip, -(rules.least_gain or 0.0), rules.floor, study.scale.span
    )
    while promotion.decide(pairs, rule) == "inconclusive":
        block = drawn[len(pairs) :][: rules.block]
        played = study.rollouts([(bundle, case) for case in block for bundle in both], models)
        pairs += [promotion.pair(c.unit, [played[2 * i]], [played[2 * i + 1]]) for i, c in enumerate(block)]
    verdict = promotion.verdict(pairs, rule)
    held = verdict.decision == "promoted"
    finding = f"{'holds' if held else 'is not shown'} on {test.target}: {verdict.reason}"
    log.emit("transfer_tried", f"The gain {finding}.", **place, held=held, finding=finding, pairs=len(pairs))
