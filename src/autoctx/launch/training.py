"""Reads what `train` was given into a study of its recipe. Nothing is spent."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from autoctx.core import extras
from autoctx.core.case import Case
from autoctx.core.codec import encode
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.recipe import STARTS, Backend, Design, read_recipe
from autoctx.core.settings import PREFIX
from autoctx.core.student import held_out
from autoctx.core.text import count
from autoctx.core.training import Brief
from autoctx.core.workspace import Workspace
from autoctx.launch.configuration import routes_for
from autoctx.launch.examples import examples_of, read_records
from autoctx.launch.executor import executor_of
from autoctx.launch.options import Extension, Options, checked
from autoctx.launch.preparation import Prepared, is_plugin, known_names, prepare
from autoctx.launch.studies import Asked, read_source
from autoctx.providers.local import pretrained
from autoctx.reports.training_data import NO_STUDENT, records_of
from autoctx.scenarios import registry
from autoctx.scenarios.data import repo_scenario, rows
from autoctx.scenarios.data.options import Functions
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.studies.recipe import PARTS, RecipeOptions
from autoctx.store import cases, scenarios
from autoctx.store.database import Database
from autoctx.training import examples

FEWEST_EXAMPLES = 20


class TrainFlags(Extension):
    data: Path | None = None
    backend: Backend = "torch"
    base_model: Annotated[str, Field(min_length=1)] | None = None
    time_budget: Annotated[float, Field(ge=1, le=10**7)] = 300
    recipe: Path | None = None
    route: bool = True
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = 0


def recipe_study(place: Workspace, name: str, flags: TrainFlags, functions: Functions) -> Asked:
    _check_backend(place, flags)
    db = Database(place.database, create=False)
    if name not in known_names(place, db) or (flags.route and not is_plugin(db, name)):
        scenarios.get(db, name)  # its served bundle is the teacher
    target = prepare(
        place, db, name, checked(Options, {}), functions, routes_for(place.settings, flags.price)
    )
    with closing(scenario := target.scenario):
        if not (isinstance(scenario, DataScenario) or scenario.space):
            raise InputError(NO_STUDENT.format(name=name))
        if isinstance(scenario, repo_scenario.RepoScenario):
            raise InputError(repo_scenario.NO_STUDENT)
        data = flags.data and place.path(flags.data)
        found = examples_of(
            read_records(data, name, scenario) if data else records_of(db, name), scenario, target.learn
        )
    taught, notes = _unsealed(db, found.cases, target)
    brief, taught = _brief(place, flags, target, taught, notes)
    if len(taught) < FEWEST_EXAMPLES or not PARTS <= sum(map(held_out, taught)) < len(taught):
        raise InputError(
            f"There is too little data: {count(len(taught), 'usable example')}, of which "
            f"{sum(map(held_out, taught))} fall to validation. It takes {FEWEST_EXAMPLES} and {PARTS}. "
            "Add rows, or have the teacher label inputs with `autoctx export-training-data --label FILE`."
        )
    start, db = _start(place, flags.recipe, brief.design), Database(place.database)
    cases.mark_seen(db, (example.mark for example in taught))
    stored = cases.save(db, taught), len(taught), min(found.model_labelled, len(taught))
    options = RecipeOptions(
        name,
        start,
        brief,
        flags.backend,
        flags.seed,
        flags.time_budget,
        *stored,
        flags.route,
        flags.concurrency,
    )
    study = f"{name[:150]}-recipe-{digest(start, brief.base and brief.base.name)[:6]}"
    return Asked(study, registry.RECIPE, encode(options), notes, functions)


def _check_backend(place: Workspace, flags: TrainFlags) -> None:
    if flags.backend == "mlx" and flags.base_model:
        raise InputError(
            "LoRA is trained with peft, so --base-model needs --backend torch, which uses Apple's GPU too. "
            "The provider mlx can then run a student that writes."
        )
    executor = executor_of(place)
    if executor.remote:
        extras.installed_backend("torch")  # the student is tried and served here
        if executor.rental and flags.backend == "cuda" and not executor.rental.gpu_count:
            raise InputError(
                f"--backend cuda needs an accelerator, and those are opt-in: set {PREFIX}PRIME_GPU_TYPE."
            )
        return
    extras.require(extras.of_backend(flags.backend))
    if flags.backend == "cuda":
        from autoctx.providers.local.torch_nets import device_of

        device_of("cuda")


def _unsealed(db: Database, found: list[Case], target: Prepared) -> tuple[list[Case], list[str]]:
    """An example takes the group that its row has, so that both are held out or neither is."""
    marks = cases.sealed_marks(db) | {case.mark for case in target.sealed}
    units, groups = {case.unit for case in target.sealed}, {case.mark: case.group for case in target.learn}
    grouped = (replace(case, group=groups.get(case.mark, case.group)) for case in found)
    kept = sorted((c for c in grouped if c.mark not in marks and c.unit not in units), key=lambda c: c.id)
    left_out = len(found) - len(kept)
    return kept, [f"Left out, since a trial needs them unseen: {count(left_out, 'sealed case')}."] * bool(
        left_out
    )


def _brief(
    place: Workspace, flags: TrainFlags, target: Prepared, taught: list[Case], notes: list[str]
) -> tuple[Brief, list[Case]]:
    """With the examples as it spells them."""
    scenario, brief = target.scenario, Brief("scratch", prompt=target.scenario.description)
    if scenario.space:
        brief = replace(brief, schema=examples.strategy_schema(scenario.space), space=scenario.space)
    else:
        assert isinstance(scenario, DataScenario)
        taught, schema = examples.as_json(taught)
        known = () if schema else scenario.options.choices or rows.closed_set(taught)
        brief, taught = (
            (replace(brief, schema=schema), taught) if not known else _closed(brief, known, taught, notes)
        )
    if not flags.base_model:
        notes += (
            [] if scenario.space else ["From scratch it knows no language. For text, name a --base-model."]
        )
        return brief, taught
    folder, base = pretrained.find(place.root, flags.base_model)
    if not (pretrained.writes(folder) or brief.choices):
        raise InputError(
            f"The model {base.name!r} writes no text, and these answers are no closed set to choose from. "
            "Name a causal language model."
        )
    return replace(brief, design="decoder" if pretrained.writes(folder) else "encoder", base=base), taught


def _closed(
    brief: Brief, known: tuple[str, ...], taught: list[Case], notes: list[str]
) -> tuple[Brief, list[Case]]:
    """It can learn only those answers that its training examples have."""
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
    return replace(brief, choices=tuple(spelling.values())), kept


def _start(place: Workspace, file: Path | None, design: Design) -> str:
    start = read_source(place.path(file), str(file)) if file else STARTS[design]
    try:
        read_recipe(start, design)
    except ValueError as error:
        raise InputError(f"Cannot use {file}: {error}.") from None
    return start
