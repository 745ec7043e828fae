"""Writes what a scenario has learned as a package, a skill, a package for Pi or a block in AGENTS.md."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from autoctx.api.loading import HAS_TOOLS
from autoctx.api.reading import database
from autoctx.api.serving import bundle_of, scenario_name
from autoctx.core.bundle import Bundle
from autoctx.core.context import Context
from autoctx.core.errors import InputError
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch import spec_source
from autoctx.packages import agents_md, skill
from autoctx.packages.package import Package
from autoctx.packages.packing import pack
from autoctx.reports import files
from autoctx.reports.result import result_of
from autoctx.scenarios import registry
from autoctx.store import bundles, runs, scenarios
from autoctx.store.database import Database

Format = Literal["json", "skill", "pi-package", "agents-md"]
SAMPLE = (
    "This bundle was tested choosing what to show for each input. A fixed text is only a sample of that, "
    "so the text tells the agent to ask `autoctx context`."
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
    workspace: Folder = None,
) -> Exported:
    """What is served, or what was when the run ended. JSON is written only where `output` says."""
    if format not in get_args(Format):
        raise InputError(f"--format must be one of {', '.join(get_args(Format))}, not {format!r}.")
    place = Workspace(workspace)
    db = database(place)
    name, bundle = _chosen(place, db, scenario, run_id, draft)
    package, warnings = package_of(place, db, name, bundle), []
    saved = scenarios.find(db, name)
    if not draft and (saved is None or bundle.digest == saved.baseline):
        waiting = bundle_of(place, db, name, "draft") != bundle
        warnings.append(
            "Nothing learned is served" + (". --draft exports the draft." if waiting else " yet.")
        )
    elif not package.evidence.confirmed:
        warnings.append(f"This is unconfirmed: {package.evidence.standing}.")
    warnings += [SAMPLE] if bundle.loading and format != "json" else []
    warnings += [HAS_TOOLS] if bundle.of("program") else []
    options = saved and registry.options_of(saved.definition)
    if format == "agents-md" and options and options.repo:  # its instructions are the rest of that file
        shown = str(Context(bundle.without(*bundle.of("instructions"))))
        package = package.model_copy(update={"context": shown})
    path = _write(place, package, format, output)
    return Exported(package, place.show(path) if path else None, warnings)


def package_of(place: Workspace, db: Database, name: str, bundle: Bundle) -> Package:
    return pack(db, name, bundle, spec_source.judged_task(place, db, name))


def _chosen(
    place: Workspace, db: Database, scenario: str | None, run_id: str | None, draft: bool
) -> tuple[str, Bundle]:
    if run_id is not None and (scenario or runs.exists(db, run_id) or run_id not in scenarios.remembered(db)):
        result = result_of(db, run_id)
        if scenario and scenario_name(db, scenario) != result.scenario:
            raise InputError(
                f"The run {run_id} is of {result.scenario}, not of {scenario}. Name one of them."
            )
        state = runs.state(db, (result.student and result.student.trial_run) or run_id)
        won = [
            s.bundle for s in scenarios.servings(db, result.scenario) if s.trial and s.trial == state.trial
        ]
        if result.student and not result.student.trial_run:
            raise InputError(f"The run {run_id} trained a student without trying it, so it has no bundle.")
        return result.scenario, bundles.load(db, state.draft if draft else [*won, state.opening][0])
    known = scenarios.remembered(db)
    if (given := scenario or run_id) is None and len(known) != 1:
        raise InputError(
            f"Name a run, or a --scenario. Those with a memory here: {', '.join(known) or 'none'}."
        )
    name = scenario_name(db, given or known[0])
    return name, bundle_of(place, db, name, "draft" if draft else "served")


def _write(place: Workspace, package: Package, format: Format, output: str | Path | None) -> Path | None:
    name = skill.slug(package.scenario_name)
    defaults = {"skill": "skills", "pi-package": f"{name}-pi-package", "agents-md": "AGENTS.md"}
    if (given := output or defaults.get(format)) is None:
        return None
    path = place.path(given)
    if format == "skill":
        skill.write_skill(path := skill.folder_for(path, name), package, place.root)
    elif format == "pi-package":
        skill.write_pi_package(path, package, place.root)
    elif format == "agents-md":
        agents_md.write(path := path / "AGENTS.md" if path.is_dir() else path, package)
    elif path.is_dir() or (
        path.exists() and path.stat().st_size and b'"scenario_name"' not in path.read_bytes()
    ):
        raise InputError(
            f"{place.show(path)} is not an exported package, and stays as it is. Give another --output."
        )
    else:
        files.write(path, package.to_json())
    return path
