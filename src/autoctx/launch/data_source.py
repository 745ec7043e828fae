"""Reads a data file, or rows from Python, as a scenario."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from autoctx.core.bundle import tally
from autoctx.core.errors import InputError
from autoctx.core.reading import read_text
from autoctx.core.text import count
from autoctx.core.workspace import Workspace
from autoctx.knowledge.inheritance import outdated
from autoctx.launch import repo_source
from autoctx.launch.described import Described, pick, refuse_unrelated, rubric_of, stored_cases, with_agent
from autoctx.launch.options import Options
from autoctx.scenarios import registry
from autoctx.scenarios.data import columns, rows, scorers, table
from autoctx.scenarios.data.options import CHECK, JUDGE, Columns, DataOptions
from autoctx.scenarios.judge.spec import THRESHOLD
from autoctx.store import bundles, scenarios
from autoctx.store.database import Database

Rows = Iterable[Mapping[str, object]]


def describe(
    workspace: Workspace, db: Database, name: str, source: Path | Rows | None, options: Options
) -> Described:
    """Without a `source`, it is the saved scenario's file."""
    saved = scenarios.find(db, name)
    before = registry.options_of(saved.definition) if saved else DataOptions()
    if before is None or before.family or (saved and saved.definition.plugin != registry.DATA):
        raise InputError(f"The scenario {name!r} is not made from data. Give this data a name with --name.")
    data, stored, notes = _merged(workspace, before, options), stored_cases(db, saved), []
    if source is None and data.path and (workspace.root / data.path).is_file():
        source = workspace.root / data.path
    if source is None:
        found = stored
        notes += [f"{data.path} is gone, so the rows stored with {name!r} are used."] if data.path else []
    else:
        names = data.columns.names
        read = table.read_table(source, names) if isinstance(source, Path) else table.table_of(source)
        if read.above:
            notes.append(f"{read.name} has {count(read.above, 'row')} above its header, taken for a title.")
        resolved = columns.resolve(read, data.columns, needs_answers=data.scorer in scorers.BUILT_IN)
        found = rows.to_cases(read, resolved)
        data = replace(
            data, path=workspace.show(source) if isinstance(source, Path) else "", columns=resolved
        )
        refuse_unrelated(name, found, stored)
    scorers.check_answers(data.scorer, found)
    repo_source.check_columns(data)

    choices = rows.closed_set(found) if data.scorer in ("exact", "contains") else ()
    answers = {(case.expected or "").casefold() for case in found}
    gone = frozenset(answer for answer in rows.closed_set(stored) if answer.casefold() not in answers)
    if gone and (stale := outdated(bundles.load(db, scenarios.served(db, name)), gone)):
        notes.append(
            f"The data no longer has the answer {', '.join(sorted(gone))}, which the served bundle "
            f"still names in {tally(stale)}. The drafts have dropped those."
        )
    return Described(name, registry.DATA, replace(data, choices=choices), found, notes, gone)


def _merged(workspace: Workspace, saved: DataOptions, options: Options) -> DataOptions:
    prompt = read_text(workspace.path(options.prompt)) if options.prompt else saved.prompt
    if prompt is not None and not prompt.strip():
        raise InputError(f"The prompt file {options.prompt} is empty.")
    repo = repo_source.repository(workspace, saved.repo, options)
    if bool(repo) != bool(saved.repo):  # neither agent nor scorer means the same on the other side
        saved = replace(saved, agent=None, route=None, scorer="exact", rubric=None, verify_cmd=None)
    scorer = CHECK if repo else pick(options.scorer, JUDGE if options.rubric else saved.scorer) or "exact"
    rubric, spec = (saved.rubric, None) if options.rubric is None else rubric_of(workspace, options.rubric)
    if scorer == JUDGE and rubric is None:
        raise InputError(
            "--scorer judge needs a --rubric: what a good answer is like, or a file that says so."
        )
    if scorer != JUDGE and options.rubric:
        raise InputError(f"--rubric is for the judge, and the scorer is {scorer}. Leave out one of them.")
    return replace(
        with_agent(saved, options),
        columns=Columns(
            tuple(options.input) or saved.columns.inputs,
            pick(options.expected, saved.columns.expected),
            pick(options.group, saved.columns.group),
            pick(options.must_pass, saved.columns.must_pass),
        ),
        prompt=spec.prompt if spec and not options.prompt else prompt,
        scorer=scorer,
        rubric=rubric,
        threshold=spec.quality_threshold if spec else saved.threshold or THRESHOLD,
        agent_source="",
        scorer_source="",
        repo=repo,
    )
