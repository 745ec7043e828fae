"""Reads a training file, or a scenario's own records, into the examples that a student may be taught."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.text import count
from autoctx.scenarios.base import Environment, Scenario
from autoctx.scenarios.data import columns, rows, table
from autoctx.scenarios.data.options import Columns
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.training import examples
from autoctx.training.records import DATA, MODEL, Record, read_record

FEWEST_MATCHES = 10
MOST_MATCH_INPUTS = 1000


@dataclass(frozen=True)
class Examples:
    cases: list[Case]
    model_labelled: int = 0


def read_records(path: Path, name: str, scenario: Scenario) -> list[Record]:
    """A table with the scenario's own columns serves too."""
    names = scenario.options.columns.names if isinstance(scenario, DataScenario) else []
    read = table.read_table(path, names)
    header = [column.casefold() for column in read.header]
    if not {"strategy", "messages"} & set(header):
        if not isinstance(scenario, DataScenario):
            raise InputError(f"{read.name} has no strategies. Make it with `autoctx export-training-data`.")
        saved = scenario.options.columns
        named = columns.resolve(read, Columns(saved.inputs, saved.expected), needs_answers=True)
        given = rows.to_cases(read, named)
        return [
            Record("", name, 0, c.expected or "", 1.0, "", {"input": c.input, "labelled_by": DATA})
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
        examples.spelled(scenario.space, record.strategy)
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
        records = [replace(record, strategy=examples.spelled(space, record.strategy)) for record in records]
        if not any(record.context.get("input") for record in records):
            return Examples(_replies(records, scenario, learn))
    best = examples.best_records(records)
    return Examples(
        [*map(examples.example_of, best)], sum(r.context.get("labelled_by") == MODEL for r in best)
    )


def _replies(records: Sequence[Record], game: Environment, learn: Sequence[Case]) -> list[Case]:
    played = [text for record in records for text, _ in record.matches]
    if len(played) < FEWEST_MATCHES:
        raise InputError(
            f"There is too little data: {count(len(records), 'record')} with {count(len(played), 'score')}, "
            f"and it takes {FEWEST_MATCHES} to tell strategies apart. Run more generations first."
        )
    inputs = list(dict.fromkeys(filter(None, [*played, *(case.input for case in learn)])))
    return examples.best_replies(records, inputs[:MOST_MATCH_INPUTS], game.situation)
