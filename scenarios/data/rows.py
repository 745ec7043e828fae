"""Turns a table's rows into cases, and derives what the rows say about the task."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from autoctx.core.case import Case
from autoctx.core.errors import InputError
from autoctx.core.text import brief
from autoctx.scenarios.data.options import JUDGE, Columns, DataOptions
from autoctx.scenarios.data.table import Table

YES, NO = ("1", "1.0", "true", "yes", "y", "x"), ("", "0", "0.0", "false", "no", "n")
MOST_CHOICES = 100


def to_cases(table: Table, columns: Columns) -> list[Case]:
    """Repeated rows become one case."""
    found: dict[str, tuple[int, Case]] = {}
    spellings: dict[str, str] = {}
    named = filter(None, [*columns.names, columns.group, columns.must_pass])
    places = {name: table.header.index(table.column(name) or name) for name in named}
    for number, cells in table.rows:
        case = _case(f"Row {number} of {table.name}", {name: cells[i] for name, i in places.items()}, columns)
        if case.expected and not case.expected.isascii():  # macOS may store an accent apart from its letter
            same = spellings.setdefault(unicodedata.normalize("NFC", case.expected), case.expected)
            case = replace(case, expected=same)
        if case.id in found:
            first, twin = found[case.id]
            if (twin.expected or "").casefold() != (case.expected or "").casefold():
                raise InputError(
                    f"Rows {first} and {number} of {table.name} are duplicates with different labels: "
                    f"{brief(case.input)!r} is both {brief(twin.expected or '')!r} and "
                    f"{brief(case.expected or '')!r}. Correct or remove one."
                )
            groups = [group for group in (twin.group, case.group) if group]
            case = replace(twin, group=min(groups, default=None), must_pass=twin.must_pass or case.must_pass)
        found[case.id] = (number, case)
    cases = [case for _, case in found.values()]

    # One input in two groups could land on both sides of the split, so all its spellings take one group.
    group_of: dict[str, str] = {}
    for case in cases:
        if case.group:
            group_of[case.mark] = min(case.group, group_of.get(case.mark, case.group))
    return [replace(case, group=group_of.get(case.mark)) for case in cases] if group_of else cases


def _case(place: str, row: dict[str, str], columns: Columns) -> Case:
    inputs = {name: row[name] for name in columns.inputs}
    if not any(text.strip() for text in inputs.values()):
        raise InputError(
            f"{place} has nothing in {', '.join(map(repr, inputs))}. Fill it in or remove the row."
        )
    expected = row[columns.expected].strip() if columns.expected else None
    if expected == "":
        raise InputError(f"{place} has nothing in {columns.expected!r}. Fill it in or remove the row.")
    flag = row[columns.must_pass].strip().lower() if columns.must_pass else ""
    if flag not in YES + NO:
        raise InputError(
            f"{place} has {brief(flag)!r} in {columns.must_pass!r}. Write yes or no, or leave it empty."
        )
    text = row[columns.inputs[0]] if len(inputs) == 1 else json.dumps(inputs, ensure_ascii=False)
    group = row[columns.group].strip() if columns.group else ""
    return Case(text, expected, group or None, flag in YES)


def closed_set(cases: Sequence[Case]) -> tuple[str, ...]:
    """The answers, if they are few and short and new rows are unlikely to bring another."""
    answers = sorted(case.expected for case in cases if case.expected)
    counts = Counter(answer.casefold() for answer in answers)
    seen_once = sum(times == 1 for times in counts.values())
    if not 2 <= len(counts) <= MOST_CHOICES or seen_once > len(answers) / 20:
        return ()
    if any(len(answer) > 80 or "\n" in answer for answer in counts):
        return ()
    spelling = {answer.casefold(): answer for answer, _ in reversed(Counter(answers).most_common())}
    return tuple(sorted(spelling.values()))


def derive_prompt(options: DataOptions) -> str:
    columns = options.columns
    if options.repo:
        return f"A coding agent does a task in a repository. `{options.repo.check}` then has to pass."
    if options.scorer == JUDGE:
        return "Respond to the user's message."
    answer = columns.expected or "answer"
    given = columns.inputs[0] if len(columns.inputs) == 1 else f"JSON object with {', '.join(columns.inputs)}"
    form = {"json": "JSON", "number": "number"}.get(options.scorer, answer)
    prompt = f"Read the user's {given} and give its {answer}. Reply with the {form} alone."
    return f"{prompt}\nThe {answer} is one of: {', '.join(options.choices)}." if options.choices else prompt
