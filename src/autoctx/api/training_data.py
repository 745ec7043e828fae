"""Exports what a scenario has learned as training data, and has the teacher label more."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from autoctx.api.bench import Bench, bench
from autoctx.api.reading import database
from autoctx.api.serving import scenario_name
from autoctx.core.case import Case
from autoctx.core.errors import AutoctxError, CallError, InputError
from autoctx.core.spend import Spend
from autoctx.core.text import count
from autoctx.core.workspace import Folder, Workspace
from autoctx.launch.configuration import configure
from autoctx.launch.examples import examples_of
from autoctx.launch.ownership import side_run
from autoctx.reports import training_files
from autoctx.reports.events import Listener
from autoctx.reports.training_data import labelled, records_of
from autoctx.retrieval.view import Viewer
from autoctx.scenarios import registry
from autoctx.scenarios.contact import FIRST_LOOK
from autoctx.scenarios.data.agents import Answer
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.store import cases, runs, scenarios
from autoctx.store.database import Database
from autoctx.training.examples import best_records, example_of
from autoctx.training.records import MODEL, Record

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
    **limits: Any,
) -> Export:
    """Without a `run_id` it reads all runs. The served teacher answers the inputs in `label`."""
    place = Workspace(workspace)
    db, path = database(place), place.path(output)
    if format not in FORMATS:
        raise InputError(f"--format must be {' or '.join(FORMATS)}, not {format!r}.")
    training_files.check_name(path)
    name = _name(db, scenario, run_id)
    options = registry.options_of(scenarios.get(db, name).definition)
    if path.resolve() in [place.path(file).resolve() for file in (label, options and options.path) if file]:
        raise InputError(
            f"--output would replace {path.name}, which holds your own rows. Choose another name."
        )
    records, done = records_of(db, name, run_id, kept_only), Export(name, place.show(path), 0, 0)
    if label:
        with bench(place, name, limits) as setup:
            new, done = _label(setup, label, {example_of(r).mark for r in records if options}, done, on_event)
        records = best_records(records + new)
    if not records:
        raise InputError(f"{name} has no records to export yet. Run it for some generations first.")
    rows = [*map(asdict, records)] if format == "records" else _chats(db, name, records)
    texts = (text for r in records for text in [r.context.get("input"), *dict(r.matches)] if text)
    cases.mark_seen(db, sorted({Case(text).mark for text in texts}))  # what has left can never be sealed
    training_files.write_rows(path, rows)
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
            training_files.chat(prompt, e) | {"scenario": name} for e in examples_of(records, game, []).cases
        ]
    return [
        training_files.chat(prompt, example_of(r))
        | {"scenario": name, "run_id": r.run_id, "labelled_by": r.context["labelled_by"]}
        for r in records
    ]


def _label(
    setup: Bench, file: str | Path, known: set[str], done: Export, listener: Listener | None
) -> tuple[list[Record], Export]:
    prepared, teacher = setup.prepared, setup.bundle("served").teacher
    if not isinstance(scenario := prepared.scenario, DataScenario):
        raise InputError(f"--label is for scenarios whose cases are rows, and those of {setup.name} are not.")
    offered = [case for case in setup.rows(file, answered=False) if case.mark not in known]
    marks = cases.sealed_marks(setup.db) | {case.mark for case in prepared.sealed}
    units = {case.unit for case in prepared.sealed}
    asked = [case for case in offered if case.mark not in marks and case.unit not in units]
    viewer, config = Viewer([]), configure(setup.place, prepared, setup.options)
    with side_run(setup.place, "label", config, scenario.epoch, listener) as (log, models):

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
    spend = models.ledger.books.spend
    return records, replace(
        done, sealed=len(offered) - len(asked), unanswered=len(asked) - len(records), spend=spend
    )
