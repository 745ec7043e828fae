"""Reads what `train` was given into examples for a student, and a study of its recipe. Nothing is spent."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.codec import encode
from autoctx.core.options import RunOptions, TrainOptions, checked
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.student import held_out
from autoctx.core.training import STARTS, Design, StudentSpec, read_recipe
from autoctx.core.workspace import Workspace, installed_backend, of_backend, require
from autoctx.providers.local import pretrained
from autoctx.reports.training_data import NO_STUDENT, records_of
from autoctx.runtime.allowance import next_trial
from autoctx.runtime.config import base_config, executor_of, routes_for
from autoctx.runtime.sources.data import without_forgotten
from autoctx.runtime.sources.load import Prepared, is_plugin, known_names, prepare
from autoctx.runtime.sources.study import StudyRequest, read_source
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import Functions
from autoctx.scenarios.base import Environment, Scenario
from autoctx.scenarios.data import rows, table
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.repo import scenario as repo_scenario
from autoctx.scenarios.repo.scenario import RepoScenario
from autoctx.scenarios.studies.recipe import PARTS, RecipeOptions
from autoctx.store import cases, scenarios
from autoctx.store.database import Database
from autoctx.training import data
from autoctx.training.data import DATA, MODEL, Record, read_record
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, digest

FEWEST_MATCHES = 10
MOST_MATCH_INPUTS = 1000


@dataclass(frozen=True)
class Examples:
    cases: list[Case]
    model_labelled: int = 0


def read_records(path: Path, name: str, scenario: Scenario, settings: Settings) -> list[Record]:
    """Read training records, or a table with the scenario's own columns."""
    names = scenario.options.columns.names if isinstance(scenario, DataScenario) else []
    read = table.read_table(path, names)
    header = [column.casefold() for column in read.header]
    exported = {"strategy", "messages"} & set(header)
    if not exported or (exported <= set(map(str.casefold, names)) and "scenario" not in header):
        if not isinstance(scenario, DataScenario):
            raise InputError(f"{read.name} has no strategies. Make it with `autoctx export-training-data`.")
        saved = scenario.options.columns
        named = table.resolve(read, saved.for_another_file(read), needs_answers=True)
        given = rows.to_cases(read, named, settings)
        return [
            Record(
                "",
                name,
                0,
                c.expected or "",
                1.0,
                "",
                {"input": c.input, "group": c.group, "labelled_by": DATA},
            )
            for c in given
        ]
    records = []
    for number, cells in read.rows:
        try:
            record = read_record(dict(zip(header, cells, strict=True)))
            if record and record.scenario not in ("", name):
                raise ValueError(f"it is of the scenario {record.scenario!r}, and not of {name!r}")
            records += [_checked(record, scenario)] if record else []
        except ValueError as error:
            raise InputError(
                f"Cannot use record {number} of {read.name}: {error}. Mend it or remove it."
            ) from None
    return records


def _checked(record: Record, scenario: Scenario) -> Record:
    if not (isinstance(scenario, Environment) and scenario.space):
        if not (record.context.get("input") or "").strip():
            raise ValueError("its context has no input, so there is nothing for its answer to follow")
        return record
    try:
        data.spelled(scenario.space, record.strategy)
    except ValueError as error:
        raise ValueError(f"its strategy is not allowed: {error}") from None
    try:
        for text in filter(None, [record.context.get("input"), *(text for text, _ in record.matches)]):
            scenario.situation(Case(text))
    except (ValueError, TypeError):
        raise ValueError("one of its inputs is not a case of this game") from None
    return record


def examples_of(records: Sequence[Record], scenario: Scenario, learn: Sequence[Case]) -> Examples:
    if isinstance(scenario, Environment) and (space := scenario.space):
        records = [replace(record, strategy=data.spelled(space, record.strategy)) for record in records]
        if not any(record.context.get("input") for record in records):
            return Examples(_replies(records, scenario, learn))
    best = data.best_records(records)
    return Examples([*map(data.example_of, best)], sum(r.context.get("labelled_by") == MODEL for r in best))


def _replies(records: Sequence[Record], game: Environment, learn: Sequence[Case]) -> list[Case]:
    played = [text for record in records for text, _ in record.matches]
    if len(played) < FEWEST_MATCHES:
        raise InputError(
            f"There is too little data: {count(len(records), 'record')} with {count(len(played), 'score')}, "
            f"and it takes {FEWEST_MATCHES} to tell strategies apart. Run more generations first."
        )
    inputs = list(dict.fromkeys(filter(None, [*played, *(case.input for case in learn)])))
    return data.best_replies(records, inputs[:MOST_MATCH_INPUTS], game.situation)


FEWEST_EXAMPLES = 20


def recipe_study(workspace: Workspace, name: str, flags: TrainOptions, functions: Functions) -> StudyRequest:
    _check_backend(workspace, flags)
    db = Database.of(workspace)
    if name not in known_names(workspace, db) or (flags["route"] and not is_plugin(db, name)):
        scenarios.get(db, name)  # its served bundle is the teacher
    target = prepare(
        workspace,
        db,
        name,
        checked(RunOptions, {}),
        functions,
        routes_for(workspace.settings, flags["price"]),
    )
    with closing(scenario := target.scenario):
        if not (isinstance(scenario, DataScenario) or scenario.search_rules.space):
            raise InputError(NO_STUDENT.format(name=name))
        if isinstance(scenario, RepoScenario):
            raise InputError(repo_scenario.NO_STUDENT)
        data = flags["data"] and workspace.path(flags["data"])
        found = examples_of(
            read_records(data, name, scenario, workspace.settings)
            if data
            else records_of(db, name, learn=target.learn),
            scenario,
            target.learn,
        )
    taught, notes = _unsealed(db, found.cases, target)
    spec, taught = _student_spec(workspace, flags, target, without_forgotten(db, taught, notes), notes)
    if len(taught) < FEWEST_EXAMPLES or not PARTS <= sum(map(held_out, taught)) < len(taught):
        raise InputError(
            f"There is too little data: {count(len(taught), 'usable example')}, of which "
            f"{sum(map(held_out, taught))} fall to validation. It takes {FEWEST_EXAMPLES} and {PARTS}. "
            "Add rows, or have the teacher label inputs with `autoctx export-training-data --label FILE`."
        )
    start, db = _start(workspace, flags["recipe"], spec.design), Database(workspace.prepared_database())
    cases.mark_seen(db, (example.mark for example in taught))
    stored = cases.save(db, taught), len(taught), min(found.model_labelled, len(taught))
    options = RecipeOptions(
        name,
        start,
        spec,
        flags["backend"],
        flags["seed"],
        flags["time_budget"],
        *stored,
        flags["route"],
        flags["concurrency"],
        outlook=_outlook(workspace, db, target) if flags["route"] else "",
    )
    study = f"{name[:150]}-recipe-{digest(start, spec.base and spec.base.name)[:6]}"
    return StudyRequest(study, registry.RECIPE, encode(options), notes, functions)


def _outlook(workspace: Workspace, db: Database, target: Prepared) -> str:
    """Say what the student's trial can confirm, before any time goes into training it."""
    rules = target.scenario.trial_rules
    if not rules.student_saves or rules.impossible:
        return ""
    config = base_config(workspace.settings, target.definition, {}, checked(RunOptions, {}))
    if not config.margin:
        return ""
    from autoctx.gates import routing

    trial = next_trial(db, target.sealed, config, None)
    return routing.beforehand(
        routing.Room(trial, len(trial.units), config.margin, rules.clip_at(config.margin))
    )


def _check_backend(workspace: Workspace, flags: TrainOptions) -> None:
    executor = executor_of(workspace)
    if executor.remote:
        installed_backend("torch")  # the student is tried and served here
        if executor.rental and flags["backend"] == "cuda" and not executor.rental.gpu_count:
            raise InputError(
                f"--backend cuda needs an accelerator, and those are opt-in: set {PREFIX}PRIME_GPU_TYPE."
            )
        return
    require(of_backend(flags["backend"]))
    if flags["backend"] == "cuda":
        from autoctx.providers.local.torch import device_of

        device_of("cuda")


def _unsealed(db: Database, found: list[Case], target: Prepared) -> tuple[list[Case], list[str]]:
    """Drop the examples that are sealed, nearly the same as a sealed row, or in the group of one.

    An example takes the group that its row has, so that both are held out or neither is.
    """
    marks = cases.sealed_marks(db) | {case.mark for case in target.sealed}
    units, groups = {case.unit for case in target.sealed}, {case.mark: case.group for case in target.learn}
    both = rows.grouped([*target.sealed, *found]) if isinstance(target.scenario, DataScenario) else []
    near = {case.unit for case in both[: len(target.sealed)]}
    marks |= {case.mark for case in both if case.unit in near} - groups.keys()
    grouped = (replace(case, group=groups.get(case.mark, case.group)) for case in found)
    kept = sorted((c for c in grouped if c.mark not in marks and c.unit not in units), key=lambda c: c.id)
    left_out = len(found) - len(kept)
    return kept, [f"Left out, since a trial needs them unseen: {count(left_out, 'sealed case')}."] * bool(
        left_out
    )


def _student_spec(
    workspace: Workspace, flags: TrainOptions, target: Prepared, taught: list[Case], notes: list[str]
) -> tuple[StudentSpec, list[Case]]:
    """Return the student's spec, with the examples as it spells them."""
    scenario, spec = target.scenario, StudentSpec("scratch", prompt=target.scenario.description)
    if space := scenario.search_rules.space:
        spec = replace(spec, schema=data.strategy_schema(space), space=space)
    else:
        assert isinstance(scenario, DataScenario)
        taught, schema = data.as_json(taught)
        known = () if schema else scenario.options.choices or rows.closed_set(taught)
        spec, taught = (
            (replace(spec, schema=schema), taught) if not known else _closed(spec, known, taught, notes)
        )
    if not flags["base_model"]:
        notes += [] if space else ["From scratch it knows no language. For text, name a --base-model."]
        return spec, taught
    folder, base = pretrained.find(workspace.root, flags["base_model"])
    if not (pretrained.writes(folder) or spec.choices):
        raise InputError(
            f"The model {base.name!r} writes no text, and these answers are no closed set to choose from. "
            "Name a causal language model."
        )
    if flags["backend"] == "mlx" and not pretrained.writes(folder):
        raise InputError(
            f"The model {base.name!r} is an encoder, and mlx runs none. Use --backend torch, which uses "
            "Apple's GPU too, or name a causal language model."
        )
    return replace(spec, design="decoder" if pretrained.writes(folder) else "encoder", base=base), taught


def _closed(
    spec: StudentSpec, known: tuple[str, ...], taught: list[Case], notes: list[str]
) -> tuple[StudentSpec, list[Case]]:
    """Limit a student's choices to the answers that its training examples have."""
    trained = {(case.expected or "").casefold() for case in taught if not held_out(case)}
    spelling = {answer.casefold(): answer for answer in known if answer.casefold() in trained}
    kept = [
        replace(c, expected=spelling[key])
        for c in taught
        if (key := (c.expected or "").casefold()) in spelling
    ]
    if len(kept) < len(taught):
        notes.append(
            f"Left out, for an unknown or very rare answer: {count(len(taught) - len(kept), 'example')}."
        )
    return replace(spec, choices=tuple(spelling.values())), kept


def _start(workspace: Workspace, file: str | Path | None, design: Design) -> str:
    start = read_source(workspace.path(file), str(file)) if file else STARTS[design]
    try:
        read_recipe(start, design)
    except ValueError as error:
        raise InputError(f"Cannot use {file}: {error}.") from None
    return start
