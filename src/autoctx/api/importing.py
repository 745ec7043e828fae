"""Takes a package into a scenario's draft. Nothing is served by that: a round and a trial come first."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from autoctx.api.reading import database
from autoctx.api.serving import bundle_of
from autoctx.core.bundle import SINGLE, WORKED, Bundle, Component, Delta, tally
from autoctx.core.case import mark_of
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.settings import PREFIX
from autoctx.core.strategy import StrategySpace
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.knowledge import adoption
from autoctx.knowledge.growth import Policy, indexing, standing_tokens
from autoctx.launch.preparation import is_plugin, known_names
from autoctx.packages import reading
from autoctx.packages.package import Package, playbook_of
from autoctx.packages.packing import TASK
from autoctx.packages.scan import Scanned, scan
from autoctx.reports import files
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.scenarios import registry, spec_files
from autoctx.scenarios.judge.spec import TaskSpec
from autoctx.scenarios.spec import to_yaml, validated
from autoctx.store import artifacts, bundles, cases, scenarios
from autoctx.store.database import Database

Conflict = Literal["merge", "overwrite", "skip"]


@dataclass(frozen=True)
class Imported:
    scenario: str
    conflict: Conflict
    added: str
    retired: str
    draft: str
    left_out: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    spec: str | None = None
    """The file that was written for a judged task which is new here."""
    runnable: bool = True
    served: bool = False

    def lines(self) -> list[str]:
        name, retired = shlex.quote(self.scenario), f" and lost {self.retired}" * (self.retired != "nothing")
        lines = [f"The draft of {self.scenario} gained {self.added}{retired}."]
        lines += [f"Left out: {why}" for why in self.left_out] + self.notices
        lines += [f"Its task is saved as {self.spec}."] if self.spec else []
        run = f"autoctx run {name}" if self.runnable else f"autoctx run DATA.csv --name {name}"
        steps = [
            f"Read it: autoctx context {name} --draft",
            f"It is served only once a trial confirms it: {run}",
        ]
        return lines + (steps if self.added != "nothing" or retired else [])


@dataclass(frozen=True)
class _Target:
    """The scenario that takes a package, as it stands beforehand."""

    name: str
    runnable: bool
    space: StrategySpace | None
    baseline: Bundle | None
    draft: Bundle
    waiting: list[str]
    """The edits that have had no round."""


def import_package(
    package: str | Path | Mapping[str, object],
    *,
    scenario: str | None = None,
    conflict: Conflict = "merge",
    workspace: Folder = None,
) -> Imported:
    """`package` is a file, a folder, or a package's JSON as an object. `scenario` replaces its own name."""
    if conflict not in get_args(Conflict):
        raise InputError(f"--conflict must be one of {', '.join(get_args(Conflict))}, not {conflict!r}.")
    place = Workspace(workspace)
    if isinstance(package, Mapping):
        offer = reading.from_json(json.dumps(package), "The package")
    else:
        offer = reading.from_path(place.path(package), scenario)
    target = _target(place, folder_name(scenario or offer.package.scenario_name, "scenario name"))
    name, policy = target.name, Policy.of(place.settings)
    scanned = scan(offer.components, target.space, policy)
    spec = None if target.runnable else _spec(offer.package, name)
    if conflict == "skip" and target.draft != (target.baseline or Bundle()):
        why = f"{name} has a draft of its own, so the package was skipped."
        return Imported(name, conflict, "nothing", "nothing", target.draft.digest, notices=[why])
    draft = _take(place, target, offer, scanned, conflict, policy)
    path = place.root / spec_files.FOLDER / f"{name}.yaml"
    if spec:
        files.write(path, spec)
    write_knowledge(place, Database(place.database), name)
    added, retired = draft.changes_from(target.draft)
    return Imported(
        name,
        conflict,
        tally(added),
        tally([component for component in retired if component.kind not in SINGLE]),
        draft.digest,
        scanned.left_out,
        offer.notices,
        place.show(path) if spec else None,
        runnable=target.runnable or bool(spec),
    )


def _target(place: Workspace, name: str) -> _Target:
    db = database(place)
    plugin = registry.load_plugin(name) if is_plugin(db, name) else None
    saved, runnable = scenarios.find(db, name), name in known_names(place, db)
    has_draft = runnable or name in scenarios.remembered(db)
    return _Target(
        name=name,
        runnable=runnable,
        space=plugin.space if plugin else None,
        baseline=bundles.load(db, saved.baseline) if saved else plugin.baseline() if plugin else None,
        draft=bundle_of(place, db, name, "draft", recorded=False) if has_draft else Bundle(),
        waiting=adoption.untried(db, name)[0],
    )


def _take(
    place: Workspace,
    target: _Target,
    offer: reading.Offer,
    scanned: Scanned,
    conflict: Conflict,
    policy: Policy,
) -> Bundle:
    """Returns the new draft. What is not taken is told in `scanned` and `offer`."""
    name, baseline = target.name, target.baseline
    afresh = baseline is None and (conflict == "overwrite" or not target.waiting)
    base = Bundle(tuple(scanned.inert)) if afresh else target.draft
    scanned.left_out += [_unused(c) for c in scanned.inert if c not in base.components]
    offer.notices.extend(
        f"Kept only to be read: {_unused(c)}" for c in scanned.inert if afresh and not c.pinned
    )
    edited, db = _joined(base, scanned, conflict, policy), Database(place.database)
    with db.transaction():
        if afresh:
            scenarios.mark_tried(db, name, target.waiting)
        if afresh or edited != base:
            _store_edit(db, name, base, edited)
        draft = adoption.current_draft(db, name, policy, recorded=False, baseline=baseline)
        whole = {*draft.components} <= {*scanned.inert, *scanned.joining, *(baseline or Bundle()).components}
        content, own = offer.package.to_json(), draft.digest if whole and not scanned.left_out else None
        artifacts.add(db, artifacts.Stored(digest(content), name, artifacts.PACKAGE, content, own))
    return draft


def _unused(component: Component) -> str:
    if component.kind == "source":
        return "Its source file would run outside the sandbox, so no run takes it."
    if component.kind == "strategy":
        return "Its strategy is for a game, and no game of this name is installed."
    return (
        f"Its {'prompt' if component.kind == 'instructions' else 'possible answers'}, since yours are pinned."
    )


def _joined(base: Bundle, scanned: Scanned, conflict: Conflict, policy: Policy) -> Bundle:
    loose = [c for c in base.components if c.kind not in SINGLE]
    kept = base.without(*set(loose) - set(scanned.joining)) if conflict == "overwrite" else base
    deltas = [Delta(add=component) for component in scanned.joining]
    edited = kept.apply([*indexing(kept, deltas, policy), *deltas])
    before, after = (standing_tokens(bundle, policy.token_cap) for bundle in (base, edited))
    if after > max(before, policy.token_cap):
        raise InputError(
            f"With this package every query would be shown {after:,} tokens, and the cap is "
            f"{policy.token_cap:,}. Raise {PREFIX}CONTEXT_TOKENS or shorten the package; nothing was changed."
        )
    return edited


def _store_edit(db: Database, name: str, base: Bundle, edited: Bundle) -> None:
    """An example that a draft shows can never be a sealed case."""
    added = Bundle(tuple(edited.changes_from(base)[0]))
    cases.mark_seen(db, (mark_of(example.text) for example in added.of(*WORKED)))
    bundles.save(db, base, None, "baseline")
    bundles.save(db, edited, base.digest, "import")
    page = f"# Imported\n\n{playbook_of(added)}"
    key = f"import-{digest(base.digest, edited.digest)[:8]}"
    scenarios.add_edit(db, name, scenarios.Edit(key, page.encode(), key, base.digest, edited.digest))


def _spec(package: Package, name: str) -> str | None:
    """A spec names no command and no file."""
    if not (package.task_prompt and package.judge_rubric):
        return None
    values = {"name": name, "description": package.description} | package.model_dump(include=TASK)
    return to_yaml(validated(TaskSpec, values, "The package's task"))
