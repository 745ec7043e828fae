"""Prunes what is served, and serves the result only if a trial finds it cheaper and no worse."""

import time
from dataclasses import dataclass, replace
from typing import Any

from autoctx.api import running
from autoctx.api.bench import Bench, bench
from autoctx.api.serving import bundle_of
from autoctx.core.bundle import ADVICE, WORKED, Bundle
from autoctx.core.memory import Finding, Retirement
from autoctx.core.run import now
from autoctx.core.spend import Spend
from autoctx.core.text import brief
from autoctx.core.workspace import Folder, Workspace
from autoctx.knowledge.inheritance import outdated
from autoctx.launch.options import caps_left
from autoctx.memory import sharing
from autoctx.memory.ablation import Ablator, Part, parts_of
from autoctx.memory.provenance import stories
from autoctx.memory.pruning import prunable
from autoctx.reports.events import Listener
from autoctx.reports.result import RunResult
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import bundles, findings, notes

SUSPECT = ("harmful", "worthless")


@dataclass(frozen=True)
class Pruning:
    scenario: str
    retirements: list[Retirement]
    tokens_before: int
    tokens_after: int
    candidate: str
    promoted: bool = False
    run: RunResult | None = None
    recheck: Spend | None = None
    """What it cost to try ablation's suspects again, besides the run's own spend."""


def prune(
    scenario: str,
    *,
    dry_run: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Any,
) -> Pruning:
    started, recheck = time.monotonic(), None
    with bench(Workspace(workspace), scenario, limits) as setup:
        place, db, name = setup.place, setup.db, setup.name
        served = bundle_of(place, db, name, "served")
        if not served.without(*(c for c in served.components if c.pinned), *served.of("strategy")).components:
            return Pruning(name, [], served.learned_tokens, served.learned_tokens, served.digest)
        sharing.pull(place, db)
        found = _by_rule(setup, served)
        gone = {retirement.id for retirement in found}
        candidate = served.without(*(c for c in served.components if c.id in gone))
        known = findings.ablations(db, name)
        suspects = [
            part for part in parts_of(candidate) if part.id in known and known[part.id].finding in SUSPECT
        ]
        dropped = {
            part: known[part.id].finding for part in sorted(suspects, key=lambda part: known[part.id].effect)
        }
        if dropped and not dry_run:
            dropped, recheck = _rechecked(setup, candidate, list(dropped), on_event)
    found += [
        Retirement(part.id, part.label, f"ablation found it {finding}") for part, finding in dropped.items()
    ]
    candidate = candidate.without(*(component for part in dropped for component in part.components))
    result = Pruning(
        name, found, served.learned_tokens, candidate.learned_tokens, candidate.digest, recheck=recheck
    )
    if dry_run or not found:
        return result
    with db.transaction():
        bundles.save(db, candidate, served.digest, "prune")
        findings.add_retirements(db, name, found)
    left = caps_left(limits, recheck, (time.monotonic() - started) / 60, "the trial")
    run = running.start(place, name, left | {"gens": 0}, on_event, candidate.digest)
    return replace(result, promoted=run.promoted, run=run)


def _by_rule(setup: Bench, served: Bundle) -> list[Retirement]:
    """What can be told without a rollout."""
    scenario = setup.prepared.scenario
    reasons = {
        entry: "it was withdrawn"
        for entry in notes.withdrawn(setup.db, setup.name)
        if entry in served.components
    }
    if isinstance(scenario, DataScenario) and scenario.options.choices:
        answers = {choice.casefold() for choice in scenario.options.choices}
        gone = setup.prepared.gone | {
            e.answer for e in served.of(*WORKED) if e.answer.casefold() not in answers
        }
        reasons |= dict.fromkeys(outdated(served, gone), "it names an answer that the data no longer has")
    credit = {entry: story.credit for entry, story in stories(setup.db, setup.name, served).items()}
    found = [
        Retirement(c.id, c.text if c.kind in ADVICE else brief(c.text), why) for c, why in reasons.items()
    ]
    return found + prunable(served.without(*reasons), credit, now()[:10])


def _rechecked(
    setup: Bench, bundle: Bundle, suspects: list[Part], listener: Listener | None
) -> tuple[dict[Part, Finding], Spend]:
    """One after another, since two entries that cover for each other both look worthless."""
    dropped: dict[Part, Finding] = {}
    with setup.sitting("ablate", [bundle], None, listener) as sitting:
        ablator, log = Ablator(sitting.contact, bundle, sitting.cases), sitting.log
        for part in suspects:
            found = ablator.test(part)
            if found.finding in SUSPECT or (found.finding != "helpful" and found.effect <= 0):
                dropped[part] = "harmful" if found.finding == "harmful" else "worthless"
                ablator.drop(part)
            else:
                findings.add_ablations(
                    log.db, setup.name, log.run_id, sitting.contact.scenario.epoch, bundle.digest, [found]
                )
                log.emit("ablation_progress", f"{part.id} stays: without the others it is {found.finding}.")
    return dropped, sitting.spend
