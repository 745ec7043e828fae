"""Exports what a scenario has learned, and imports a package into its draft.

An import serves nothing: a round and a trial come first. Artifacts are what a workspace serves, piece by
piece, and what others have published to it.
"""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from autoctx.api.bundles import bundle_of
from autoctx.core import limits
from autoctx.core.changes import tally
from autoctx.core.settings import PREFIX
from autoctx.core.strategy import StrategySpace
from autoctx.core.student import routing_of
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.packages import importing, skill
from autoctx.packages.importing import Scanned, scan
from autoctx.packages.package import TASK, Package, pack, playbook_of
from autoctx.reports import files
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.result_query import result_of
from autoctx.runtime.sources.load import is_plugin, known_names
from autoctx.runtime.sources.spec import judged_task
from autoctx.scenarios import registry
from autoctx.scenarios.judge.judge import TaskSpec
from autoctx.scenarios.spec import fault_of, to_yaml, validated
from autoctx.search import playbook
from autoctx.search.proposers import Policy, indexing, standing_tokens
from autoctx.store import cases, memory, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.scenarios import scenario_name
from autoctx_runtime.bundle import SINGLE, WORKED, Bundle, Component, Delta
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.served import HAS_TOOLS
from autoctx_runtime.text import digest, mark_of
from autoctx_runtime.view import Query, view

Format = Literal["json", "skill", "pi-package", "agents-md"]
NO_FIXED_TEXT = (
    "This bundle chooses what to show for each input, and was tested only that way, so no fixed text stands "
    "for it. Add --by-query, and the export tells the agent to ask `autoctx context` for each input. Or have "
    f"a fixed text tested: run under a new --name with {PREFIX}LOAD_BY_QUERY=false."
)


@dataclass(frozen=True)
class Exported:
    package: Package
    path: str | None
    warnings: list[str]


def export(
    scenario: str | None = None,
    *,
    run_id: str | None = None,
    draft: bool = False,
    format: Format = "json",
    output: str | Path | None = None,
    by_query: bool = False,
    workspace: Folder = None,
) -> Exported:
    """Export what is served, or what was when the run ended. JSON is written only where `output` says.

    JSON holds the whole bundle. The other formats are text, and are refused where a text is not what was
    tested. With `by_query` that text tells the agent to ask for each input's context.
    """
    if format not in get_args(Format):
        raise InputError(f"--format must be one of {', '.join(get_args(Format))}, not {format!r}.")
    ws = Workspace(workspace)
    db = Database.of(ws)
    name, bundle = _chosen(ws, db, scenario, run_id, draft)
    package, warnings = package_of(ws, db, name, bundle), []
    saved = scenarios.find(db, name)
    if not draft and (saved is None or bundle.digest == saved.baseline):
        waiting = bundle_of(ws, db, name, "draft") != bundle
        warnings.append(
            "Nothing learned is served" + (". --draft exports the draft." if waiting else " yet.")
        )
    elif not package.evidence.confirmed:
        warnings.append(f"This is unconfirmed: {package.evidence.standing}.")
    if bundle.model:
        warnings.append(f"This is for the model {bundle.model}, which the agent that reads it has to call.")
    if format != "json" and (package.evidence.confirmed or not draft):
        require_tested_text(bundle, by_query)
    options = registry.options_of(saved.definition) if saved and format == "agents-md" else None
    if options and options.repo and not (output or options.repo.skill):  # where its agent looks
        output = Path(options.repo.path, options.repo.file or "AGENTS.md")
    if format == "agents-md" and not bundle.loading:
        # A repository's instructions are the rest of that file.
        shown = bundle.without(*bundle.of("instructions", "prompt")) if options and options.repo else bundle
        package = package.model_copy(update={"context": str(Context(view(shown, Query())))})
    path = _write(ws, package, format, output)
    return Exported(package, ws.show(path) if path else None, warnings)


def require_tested_text(bundle: Bundle, by_query: bool) -> None:
    if bundle.of("program"):
        raise InputError(f"{HAS_TOOLS} It also takes the file from --format json as its SCENARIO.")
    if bundle.loading and not by_query:
        raise InputError(NO_FIXED_TEXT)


def package_of(workspace: Workspace, db: Database, name: str, bundle: Bundle) -> Package:
    return pack(db, name, bundle, judged_task(workspace, db, name))


def _chosen(
    workspace: Workspace, db: Database, scenario: str | None, run_id: str | None, draft: bool
) -> tuple[str, Bundle]:
    if run_id is not None and (scenario or runs.exists(db, run_id) or run_id not in scenarios.remembered(db)):
        result = result_of(db, run_id)
        if scenario and scenario_name(db, scenario) != result.scenario:
            raise InputError(
                f"The run {run_id} is of {result.scenario}, not of {scenario}. Name one of them."
            )
        state = runs.state(db, (result.student and result.student.trial_run) or run_id)
        tried = {one.trial for one in result.trials}
        won = [s.bundle for s in reversed(scenarios.servings(db, result.scenario)) if s.trial in tried]
        if result.student and not result.student.trial_run:
            raise InputError(f"The run {run_id} trained a student without trying it, so it has no bundle.")
        return result.scenario, scenarios.load_bundle(db, state.draft if draft else [*won, state.opening][0])
    known = scenarios.remembered(db)
    if (given := scenario or run_id) is None and len(known) != 1:
        raise InputError(
            f"Name a run, or a --scenario. Those with a memory here: {', '.join(known) or 'none'}."
        )
    name = scenario_name(db, given or known[0])
    return name, bundle_of(workspace, db, name, "draft" if draft else "served")


def _write(workspace: Workspace, package: Package, format: Format, output: str | Path | None) -> Path | None:
    name = skill.slug(package.scenario_name)
    defaults = {"skill": "skills", "pi-package": f"{name}-pi-package", "agents-md": "AGENTS.md"}
    if (given := output or defaults.get(format)) is None:
        return None
    path = workspace.path(given)
    if format == "skill":
        skill.write_skill(path := skill.folder_for(path, name), package, workspace.root)
    elif format == "pi-package":
        skill.write_pi_package(path, package, workspace.root)
    elif format == "agents-md":
        skill.write(path := path / "AGENTS.md" if path.is_dir() else path, package)
    elif path.is_dir() or (
        path.exists() and path.stat().st_size and b'"scenario_name"' not in path.read_bytes()
    ):
        raise InputError(
            f"{workspace.show(path)} is not an exported package, and stays as it is. Give another --output."
        )
    else:
        files.write(path, package.to_json())
    return path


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
    """Import a `package`: a file, a folder, or a package's JSON as an object.

    `scenario` replaces its own name.
    """
    if conflict not in get_args(Conflict):
        raise InputError(f"--conflict must be one of {', '.join(get_args(Conflict))}, not {conflict!r}.")
    ws = Workspace(workspace)
    if isinstance(package, Mapping):
        offer = importing.from_json(json.dumps(package), "The package")
    else:
        offer = importing.from_path(ws.path(package), scenario)
    target = _target(ws, folder_name(scenario or offer.package.scenario_name, "scenario name"))
    name, policy = target.name, Policy.of(ws.settings)
    scanned = scan(offer.components, target.space, policy)
    spec = None if target.runnable else _spec(offer.package, name)
    if conflict == "skip" and target.draft != (target.baseline or Bundle()):
        why = f"{name} has a draft of its own, so the package was skipped."
        return Imported(name, conflict, "nothing", "nothing", target.draft.digest, notices=[why])
    draft = _take(ws, target, offer, scanned, conflict, policy)
    path = ws.root / registry.FOLDER / f"{name}.yaml"
    if spec:
        files.write(path, spec)
    write_knowledge(ws, Database(ws.prepared_database()), name)
    added, retired = draft.changes_from(target.draft)
    return Imported(
        name,
        conflict,
        tally(added),
        tally([component for component in retired if component.kind not in SINGLE]),
        draft.digest,
        scanned.left_out,
        offer.notices,
        ws.show(path) if spec else None,
        runnable=target.runnable or bool(spec),
    )


def _target(workspace: Workspace, name: str) -> _Target:
    db = Database.of(workspace)
    plugin = registry.load_plugin(name) if is_plugin(db, name) else None
    saved, runnable = scenarios.find(db, name), name in known_names(workspace, db)
    has_draft = runnable or name in scenarios.remembered(db)
    return _Target(
        name=name,
        runnable=runnable,
        space=plugin.space if plugin else None,
        baseline=scenarios.load_bundle(db, saved.baseline)
        if saved
        else plugin.baseline()
        if plugin
        else None,
        draft=bundle_of(workspace, db, name, "draft", recorded=False) if has_draft else Bundle(),
        waiting=playbook.untried(db, name)[0],
    )


def _take(
    workspace: Workspace,
    target: _Target,
    offer: importing.Offer,
    scanned: Scanned,
    conflict: Conflict,
    policy: Policy,
) -> Bundle:
    """Put an import into the draft, and return that. `scanned` and `offer` tell what is not taken."""
    name, baseline = target.name, target.baseline
    afresh = baseline is None and (conflict == "overwrite" or not target.waiting)
    base = Bundle(tuple(scanned.inert)) if afresh else target.draft
    scanned.left_out += [_unused(c) for c in scanned.inert if c not in base.components]
    offer.notices.extend(
        f"Kept only to be read: {_unused(c)}" for c in scanned.inert if afresh and not c.pinned
    )
    edited, db = _joined(base, scanned, conflict, policy), Database(workspace.prepared_database())
    with db.transaction():
        if afresh:
            scenarios.mark_tried(db, name, target.waiting)
        if afresh or edited != base:
            _store_edit(db, name, base, edited)
        draft = playbook.current_draft(db, name, policy, recorded=False, baseline=baseline)
        whole = {*draft.components} <= {*scanned.inert, *scanned.joining, *(baseline or Bundle()).components}
        content, own = offer.package.to_json(), draft.digest if whole and not scanned.left_out else None
        memory.add_artifact(db, memory.StoredArtifact(digest(content), name, memory.PACKAGE, content, own))
    return draft


def _unused(component: Component) -> str:
    if component.kind == "source":
        return "Its source file would run outside the sandbox, so no run takes it."
    if component.kind == "prompt":
        return f"Its prompt {component.name}, since a run takes its prompts only from your own files."
    if component.kind == "model":
        tried = f"`autoctx run --try-model {shlex.quote(component.text)}` tries it"
        return f"Its model {component.text}, since only you choose what you pay for; {tried}."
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
    """Store an import as an edit of the draft. An example that a draft shows can never be a sealed case."""
    added = Bundle(tuple(edited.changes_from(base)[0]))
    cases.mark_seen(db, (mark_of(example.text) for example in added.of(*WORKED)))
    scenarios.save_bundle(db, base, None, "baseline")
    scenarios.save_bundle(db, edited, base.digest, "import")
    page = f"# Imported\n\n{playbook_of(added)}"
    key = f"import-{digest(base.digest, edited.digest)[:8]}"
    scenarios.add_edit(db, name, scenarios.Edit(key, page.encode(), key, base.digest, edited.digest))


def _spec(package: Package, name: str) -> str | None:
    """Write a package's task as a spec, which names no command and no file."""
    if not (package.task_prompt and package.judge_rubric):
        return None
    values = {"name": name, "description": package.description} | package.model_dump(include=TASK)
    return to_yaml(validated(TaskSpec, values, "The package's task"))


Type = Literal["harness", "policy", "distilled_model"]
TYPES: dict[str, Type] = {
    "program": "harness",
    "strategy": "policy",
    "source": "policy",
    "student": "distilled_model",
}


class Artifact(BaseModel):
    """A published artifact. Further fields are kept as they came. A path among them is never opened."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    id: str = Field("", max_length=200)
    artifact_type: Type
    name: str = Field(min_length=1, max_length=200)
    scenario: str
    source_code: str = ""
    origin: Literal["served", "published"] = "published"

    @model_validator(mode="after")
    def _has_code(self) -> Self:
        if self.artifact_type != "distilled_model" and not self.source_code.strip():
            raise ValueError(f"a {self.artifact_type} needs its source_code")
        return self


def publish(workspace: Workspace, values: Mapping[str, Any]) -> Artifact:
    """Store an artifact for others to fetch. It joins no draft."""
    if len(text := json.dumps({**values, "origin": "published"})) > limits.ARTIFACT:
        raise InputError(f"The artifact is over {limits.size(limits.ARTIFACT)}, the limit for one.")
    try:
        given = Artifact.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"The artifact cannot be used: {fault_of(error)}.") from error
    folder_name(given.scenario, "scenario name")
    artifact = given.model_copy(update={"id": given.id or digest(given.model_dump())[:16]})
    db = Database(workspace.prepared_database())
    with db.transaction():
        if any(other.id == artifact.id and other != artifact for other in listing(db)):
            raise InputError(
                f"Another artifact has the id {artifact.id!r}. Leave the id out to get a new one."
            )
        memory.add_artifact(
            db,
            memory.StoredArtifact(
                artifact.id, artifact.scenario, artifact.artifact_type, artifact.model_dump_json()
            ),
        )
    return artifact


def listing(db: Database, scenario: str | None = None) -> list[Artifact]:
    with db.transaction():
        own = [
            found for name in scenarios.names(db) if scenario in (None, name) for found in _served(db, name)
        ]
        return own + [
            Artifact.model_validate_json(stored.content) for stored in memory.published(db, scenario)
        ]


def _served(db: Database, name: str) -> Iterator[Artifact]:
    bundle = scenarios.load_bundle(db, scenarios.served(db, name))
    routing = routing_of(bundle)

    def title(part: Component) -> str:
        return routing.model if routing and part.kind == "student" else part.topic or part.kind

    for part in (component for component in bundle.components if component.kind in TYPES):
        yield Artifact(
            id=digest(name, part.id)[:16],
            artifact_type=TYPES[part.kind],
            name=title(part),
            scenario=name,
            source_code=part.text,
            origin="served",
        )


def fetch(db: Database, artifact_id: str) -> Artifact:
    if found := next((artifact for artifact in listing(db) if artifact.id == artifact_id), None):
        return found
    raise InputError(f"There is no artifact {artifact_id!r}. List them to see their ids.")


def harnesses(db: Database, scenario: str) -> dict[str, str]:
    """Return the code that came from outside, by name; the latest of each."""
    found: dict[str, str] = {}
    for stored in memory.packages(db, scenario):
        found |= Package.model_validate_json(stored.content).harness
    published = (a for a in listing(db, scenario) if a.origin == "published" and a.artifact_type == "harness")
    return found | {artifact.name: artifact.source_code for artifact in published}
