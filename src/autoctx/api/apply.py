"""Writes rewritten prompts back into the user's own files.

A file is replaced only while autoctx can account for what it holds, so that a person's edit is never lost.
"""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from autoctx.api.bundles import bundle_of
from autoctx.api.promotion import history
from autoctx.api.status import name_of
from autoctx.core import limits, prompts
from autoctx.core.changes import tally
from autoctx.core.prompts import PromptFile
from autoctx.core.workspace import Folder, Workspace
from autoctx.packages.package import UNCONFIRMED
from autoctx.reports import files
from autoctx.reports.ending import changed_form, scored_attempts
from autoctx.scenarios import registry
from autoctx.search.lineage import Lineage
from autoctx.store import scenarios, trials
from autoctx.store.database import Database
from autoctx.store.scenarios import origin_of
from autoctx_runtime.bundle import Bundle, prompt_component
from autoctx_runtime.errors import InputError


@dataclass(frozen=True)
class AppliedFile:
    name: str
    path: str
    diff: str
    """Empty where the file holds this text already."""


@dataclass(frozen=True)
class Applied:
    scenario: str
    digest: str
    standing: str
    """Why this bundle is served, or that it is not."""
    dry_run: bool
    files: list[AppliedFile] = field(default_factory=list)
    rest: str = ""
    """What else the bundle holds, which no file does."""
    draft_differs: bool = False
    model: str | None = None
    """The model that goes with these prompts. No file names it, so the user has to set it."""
    proven: bool = False
    earlier_model: str | None = None
    """One that was served before, and that the user may have set, where this bundle names none."""
    warnings: list[str] = field(default_factory=list)
    """Such as what the run that proved these prompts saw change in the form of the replies."""

    def lines(self) -> list[str]:
        changed = [file for file in self.files if file.diff]
        lines = [line for file in changed for line in file.diff.split("\n")]
        if changed:
            paths = ", ".join(file.path for file in changed)
            lines.append(f"{'Would write' if self.dry_run else 'Wrote'} {paths}: {self.standing}.")
        else:
            lines.append(f"The files hold these prompts already: {self.standing}.")
        lines += self.warnings
        if self.model:
            lines.append(
                f"They {'were proven with' if self.proven else 'are for'} the model {self.model}. "
                f"Only prompts are written, so set your agent's model to {self.model} yourself."
            )
        elif self.earlier_model:
            lines.append(
                f"They are for your agent's first model. If you have set {self.earlier_model}, undo that."
            )
        if self.draft_differs:
            lines.append(
                f"The draft's are unconfirmed: autoctx apply {shlex.quote(self.scenario)} --draft --dry-run"
            )
        if self.rest:
            lines.append(
                f"They were tested together with {self.rest}, which only autoctx.load_context gives. "
                "To leave examples out, run with --examples none."
            )
        return lines


def apply(scenario: str, *, draft: bool = False, dry_run: bool = False, workspace: Folder = None) -> Applied:
    """Write the served prompts, or the draft's, into their files. If one file is refused, none is written."""
    ws = Workspace(workspace)
    db = Database.of(ws)
    name = name_of(db, scenario)
    options = registry.options_of(scenarios.get(db, name).definition)
    past = history(db, name)
    if not (options and options.prompts):
        model = f" What it serves is for the model {past.model}, which you set yourself." * bool(past.model)
        raise InputError(
            f"{name} has no prompts to write. Name their files with `autoctx run --rewrite FILE`.{model}"
        )
    served, best = (bundle_of(ws, db, name, which, recorded=False) for which in ("served", "draft"))
    bundle, lineage = best if draft else served, Lineage(db, name)
    undoing, notes = not draft and past.servings[-1].action == "rollback", list[str]()
    planned = [
        (file, *_rewritten(ws, file, bundle, lineage, undoing, notes))
        for file in options.prompts
        if file.name in bundle.prompts
    ]
    for _, path, content, diff in planned:
        if diff and not dry_run:
            files.write(path, content, mode=path.stat().st_mode)
    earlier = scenarios.load_bundles(db, [serving.bundle for serving in past.servings])
    models = (earlier[serving.bundle].model for serving in reversed(past.servings))
    trial = origin_of(past.servings).trial if bundle == served else None
    return Applied(
        scenario=name,
        digest=bundle.digest,
        standing=past.standing if bundle == served else UNCONFIRMED,
        dry_run=dry_run,
        files=[AppliedFile(file.name, file.path, diff) for file, _, _, diff in planned],
        rest=_rest(bundle),
        draft_differs=best.prompts != bundle.prompts,
        model=bundle.model,
        proven=trial is not None,
        earlier_model=None if bundle.model else next(filter(None, models), None),
        warnings=notes + ([] if trial is None else _form_warnings(db, name, trials.get(db, trial))),
    )


def _form_warnings(db: Database, scenario: str, trial: trials.Trial) -> list[str]:
    before, after = (scored_attempts(db, trial.run_id, side) for side in (trial.incumbent, trial.candidate))
    return changed_form(before, after, scenario, served=True)


def _rest(bundle: Bundle) -> str:
    pinned = ["the text of --prompt"] if bundle.of("instructions") else []
    others = [c for c in bundle.components if c.kind not in ("instructions", "prompt", "loading", "model")]
    return ", ".join(pinned + ([tally(others)] if others else []))


def _rewritten(
    workspace: Workspace, file: PromptFile, bundle: Bundle, lineage: Lineage, undoing: bool, notes: list[str]
) -> tuple[Path, bytes, str]:
    """Return where to write, what, and the diff. A link is followed, so that it stays a link.

    When `undoing` a rewrite of a text that the user had edited, that text comes back, with a note.
    """
    path = workspace.path(file.path).resolve()
    content = limits.read_bytes(path, limits.TEXT_FILE)
    now, text = limits.decoded(content, file.path), bundle.prompts[file.name]
    if now != text and not lineage.may_replace(held := prompt_component(file.name, now), bundle.digest):
        if not (undoing and (edited := lineage.users_text(held))):
            raise InputError(
                f"{file.path} has changed since this prompt was written from it, so nothing was written. "
                "Undo that change, or run again to improve the file as it is now."
            )
        text = edited
        notes.append(f"{file.path} also keeps your own edit, which the current version does not have.")
    if now != text and not os.access(path, os.W_OK):
        raise InputError(f"{file.path} is read-only, so nothing was written.")
    return path, prompts.as_saved(content, text), "\n".join(prompts.diff_lines(file.path, now, text))
