"""Finds what each part of a bundle is worth. It stores its findings for `prune`, and serves nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autoctx.api.bench import bench
from autoctx.api.serving import bundle_of
from autoctx.core.errors import Halt, InputError
from autoctx.core.memory import Ablation
from autoctx.core.spend import Spend
from autoctx.core.text import count
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch.ownership import cut_short
from autoctx.memory.ablation import CASES, Ablator, parts_of
from autoctx.reports.events import Listener
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.store import findings, scenarios


@dataclass(frozen=True)
class Ablations:
    scenario: str
    bundle: str
    components: list[Ablation]
    """The most harmful first."""
    untested: int
    note: str | None
    spend: Spend


def ablate(
    scenario: str,
    *,
    bundle: str = "served",
    entries: Sequence[str] = (),
    data: str | Path | None = None,
    cases: int = CASES,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Any,
) -> Ablations:
    """`entries` are ids, or `examples` or `precedents`; by default all are tried."""
    if cases < 1:
        raise InputError("--cases must be at least 1.")
    with bench(Workspace(workspace), scenario, limits) as setup:
        name, epoch = setup.name, setup.prepared.scenario.epoch
        tested = bundle_of(setup.place, setup.db, name, bundle)
        parts = [part for part in parts_of(tested) if not entries or part.id in entries]
        if unknown := sorted(set(entries) - {part.id for part in parts}):
            raise InputError(f"That bundle has no entry {unknown[0]!r}. `autoctx memory search` shows ids.")
        if not parts:
            raise InputError(
                "That bundle holds nothing learned. Run the scenario first, or try --bundle draft."
            )
        found, note = [], None
        with setup.sitting("ablate", [tested], data, on_event) as sitting:
            log, each = sitting.log, min(cases, len(sitting.cases))
            most = len(parts) * each + min(len(parts) * each, len(sitting.cases))
            log.emit("ablation_started", f"Trying {count(len(parts), 'part')}, in at most {most:,} rollouts.")
            ablator = Ablator(sitting.contact, tested, sitting.cases, cases)
            try:
                for part in parts:
                    found.append(ablator.test(part))
                    findings.add_ablations(log.db, name, log.run_id, epoch, tested.digest, found[-1:])
                    log.emit(
                        "ablation_progress", f"{len(found)} of {len(parts)}: {part.id} is {found[-1].finding}"
                    )
            except Halt as halt:
                note = cut_short(halt)
    if scenarios.find(log.db, name):
        write_knowledge(setup.place, log.db, name)
    found.sort(key=lambda ablation: ablation.effect)
    return Ablations(name, tested.digest, found, len(parts) - len(found), note, sitting.spend)
