"""Trains a student and routes to it if a trial allows, exports training data, and lists the students."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from autoctx.api.cases import refuse_other_content
from autoctx.api.evaluate import EvalSetup, open_evaluation
from autoctx.api.routed import samples
from autoctx.api.runs import start_and_wait
from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.examples import Viewer
from autoctx.core.model import Spend
from autoctx.core.options import EvalOptions, TrainOptions, checked, for_the_run
from autoctx.core.student import Comparison, routing_of
from autoctx.core.training import Training
from autoctx.core.verdict import Verdict
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates.routing import drift
from autoctx.reports import training_data
from autoctx.reports.files import Listener
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of
from autoctx.reports.training_data import labelled, records_of
from autoctx.runtime.config import configure
from autoctx.runtime.context import metered_run
from autoctx.runtime.sources.load import functions_of
from autoctx.runtime.sources.recipe import examples_of, recipe_study
from autoctx.scenarios import registry
from autoctx.scenarios.agent_options import Answer
from autoctx.scenarios.base import FIRST_LOOK
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.data.table import read_table
from autoctx.store import cases, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.scenarios import scenario_name
from autoctx.training.data import MODEL, Record, best_records, example_of
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import count


def train(
    scenario: str,
    *,
    run_id: str | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **options: Unpack[TrainOptions],
) -> RunResult:
    """Train a student, with the flags of `autoctx train` as options.

    An agent or scorer given as a function is given again.
    """
    ws, functions = Workspace(workspace), functions_of(options)
    flags = checked(TrainOptions, options)
    name = scenario_name(Database.of(ws), scenario)
    limits = for_the_run(flags) | {"concurrency": None}
    return start_and_wait(ws, recipe_study(ws, name, flags, functions), limits | {"run_id": run_id}, on_event)


FORMATS = ("records", "chat")


@dataclass(frozen=True)
class Export:
    scenario: str
    output: str
    records: int
    model_labelled: int
    sealed: int = 0
    unanswered: int = 0
    """Inputs to label that were left out: as sealed cases, and for want of a usable answer."""
    spend: Spend | None = None

    def lines(self) -> list[str]:
        marked = f", of which {self.model_labelled:,} are model-labelled" if self.model_labelled else ""
        lines = [f"Wrote {count(self.records, 'record')} to {self.output}{marked}."]
        lines += [f"Left out {count(self.sealed, 'sealed case')}."] * bool(self.sealed)
        lines += [f"The teacher had no usable answer to {count(self.unanswered, 'input')}."] * bool(
            self.unanswered
        )
        return lines + ([f"Cost: {self.spend.describe()}."] if self.spend else [])


def export_training_data(
    scenario: str | None = None,
    *,
    output: str | Path,
    run_id: str | None = None,
    kept_only: bool = False,
    format: str = "records",
    label: str | Path | None = None,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[EvalOptions],
) -> Export:
    """Write training data, from all runs unless a `run_id` is given.

    The served teacher answers the inputs in `label`.
    """
    ws = Workspace(workspace)
    db, path = Database.of(ws), ws.path(output)
    if format not in FORMATS:
        raise InputError(f"--format must be {' or '.join(FORMATS)}, not {format!r}.")
    training_data.check_name(path)
    name = _name(db, scenario, run_id)
    options = registry.options_of(scenarios.get(db, name).definition)
    if path.resolve() in [ws.path(file).resolve() for file in (label, options and options.path) if file]:
        raise InputError(
            f"--output would replace {path.name}, which holds your own rows. Choose another name."
        )
    refuse_other_content(path, lambda: _is_export(path))
    records, done = records_of(db, name, run_id, kept_only), Export(name, ws.show(path), 0, 0)
    if label:
        with open_evaluation(ws, name, limits) as setup:
            new, done = _label(setup, label, {example_of(r).mark for r in records if options}, done, on_event)
        records = best_records(records + new)
    if not records:
        raise InputError(f"{name} has no records to export yet. Run it for some generations first.")
    rows = [*map(asdict, records)] if format == "records" else _chats(db, name, records)
    texts = (text for r in records for text in [r.context.get("input"), *dict(r.matches)] if text)
    cases.mark_seen(db, sorted({Case(text).mark for text in texts}))  # what has left can never be sealed
    training_data.write_rows(path, rows)
    marked = sum(record.context.get("labelled_by") == MODEL for record in records)
    return replace(done, records=len(rows), model_labelled=marked)


def _name(db: Database, scenario: str | None, run_id: str | None) -> str:
    names = {
        *([scenario_name(db, scenario)] if scenario else []),
        *([runs.get(db, run_id).scenario] if run_id else []),
    }
    if len(names) != 1:
        raise InputError("Give a --scenario, or a --run-id. With both, the run has to be of that scenario.")
    return names.pop()


def _chats(db: Database, name: str, records: list[Record]) -> list[dict[str, Any]]:
    definition = scenarios.get(db, name).definition
    prompt = registry.task_of(definition)
    if definition.plugin != registry.DATA:
        game = registry.load_plugin(definition.plugin)
        prompt += f"\nReply with a strategy as JSON.\n{game.space.describe() if game.space else ''}"
        return [
            training_data.chat(prompt, e) | {"scenario": name} for e in examples_of(records, game, []).cases
        ]
    return [
        training_data.chat(prompt, example_of(r))
        | {"scenario": name, "run_id": r.run_id, "labelled_by": r.context["labelled_by"]}
        for r in records
    ]


def _is_export(path: Path) -> bool:
    header = {*read_table(path).header}
    return "scenario" in header and bool({"strategy", "messages"} & header)


def _label(
    setup: EvalSetup, file: str | Path, known: set[str], done: Export, listener: Listener | None
) -> tuple[list[Record], Export]:
    prepared, teacher = setup.prepared, setup.bundle("served").teacher
    if not isinstance(scenario := prepared.scenario, DataScenario):
        raise InputError(f"--label is for scenarios whose cases are rows, and those of {setup.name} are not.")
    offered = [case for case in setup.rows(file, answered=False) if case.mark not in known]
    marks = cases.sealed_marks(setup.db) | {case.mark for case in prepared.sealed}
    units = {case.unit for case in prepared.sealed}
    asked = [case for case in offered if case.mark not in marks and case.unit not in units]
    viewer, config = Viewer([]), configure(setup.workspace, prepared, setup.options)
    with metered_run(setup.workspace, "label", config, scenario.epoch, listener) as (log, models):

        def answer(case: Case) -> Answer:
            try:
                return scenario.answer(viewer(teacher, case), case, models)
            except CallError as error:
                return Answer("", crash=str(error))

        answers = models.ledger.gather(answer, asked[:FIRST_LOOK])
        if answers and all(found.crash for found in answers):
            raise AutoctxError(
                f"The teacher failed on {count(len(answers), 'input')} in a row: {answers[0].crash}"
            )
        answers += models.ledger.gather(answer, asked[FIRST_LOOK:])
    allowed = {choice.casefold(): choice for choice in scenario.options.choices}
    records = [
        Record(
            log.run_id, setup.name, 0, text, None, "advance", labelled(case, scenario.options, teacher.digest)
        )
        for case, found in zip(asked, answers, strict=True)
        if not found.crash and (text := allowed.get(found.output.casefold()) if allowed else found.output)
    ]
    spend = models.accounts.spend
    return records, replace(
        done, sealed=len(offered) - len(asked), unanswered=len(asked) - len(records), spend=spend
    )


@dataclass(frozen=True)
class Checks:
    """The latest sampled calls of production."""

    samples: int
    share: float
    agreement: float | None
    drift: str | None


@dataclass(frozen=True)
class Model:
    id: str
    scenario: str
    status: str
    run_id: str
    teacher: str | None
    bundle: str | None
    """The digests of what it was compared with, and of the pair."""
    training: Training
    comparison: Comparison | None
    verdict: Verdict | None
    checks: Checks | None

    def lines(self) -> list[str]:
        taught = f", with the teacher {self.teacher[:12]}" if self.teacher else ""
        pair = f", in the bundle {self.bundle[:12]}" if self.bundle else ""
        lines = [f"From {self.run_id}{taught}{pair}.", self.training.describe()]
        lines += self.comparison.lines() if self.comparison else []
        lines += [f"Verdict: {self.verdict.describe()}."] if self.verdict else []
        if checks := self.checks:
            agreed = (
                "" if checks.agreement is None else f", and agreed with the teacher on {checks.agreement:.0%}"
            )
            lines.append(
                f"In production it answered {checks.share:.0%} of {checks.samples} sampled calls{agreed}."
            )
            lines += [f"Drift: {checks.drift}. `autoctx rollback` undoes the route."] if checks.drift else []
        return [f"{self.id}  {self.scenario}  {self.status}", *(f"  {line}" for line in lines)]


def models(workspace: Workspace, db: Database, scenario: str | None = None) -> list[Model]:
    results = [result_of(db, run_id) for run_id in runs.with_event(db, "student_trained")]
    return [_model(workspace, db, result) for result in results if scenario in (None, result.scenario)]


def _model(workspace: Workspace, db: Database, result: RunResult) -> Model:
    assert result.student and result.student.training
    training = result.student.training
    comparison, name, checks = result.student.comparison, training.scenario, None
    served = (
        routing_of(scenarios.load_bundle(db, scenarios.served(db, name)))
        if scenarios.find(db, name)
        else None
    )
    if served and served.model == training.model:
        status = "served"
    elif result.verdict:
        status = "no longer served" if result.promoted else result.verdict.decision
    else:
        status = "not tried" if comparison is None else "refused" if comparison.refused else "unconfirmed"
    if comparison and comparison.routing and (found := samples(workspace.root, training.model)):
        checked = [sample for sample in found if sample is not None]
        agreement = fmean(checked) if checked else None
        checks = Checks(len(found), len(checked) / len(found), agreement, drift(comparison.routing, found))
    teacher = scenarios.load_bundle(db, result.draft).teacher.digest if comparison else None
    pair = result.draft if comparison and comparison.routing else None
    return Model(
        training.model,
        name,
        status,
        result.run_id,
        teacher,
        pair,
        training,
        comparison,
        result.verdict,
        checks,
    )
