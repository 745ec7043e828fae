"""Puts finished tasks and a person's entries into the memory, and takes them back. It calls no model."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from autoctx.api.reading import database
from autoctx.api.serving import remembered_name, scenario_name, write_affected
from autoctx.core.bundle import Component
from autoctx.core.errors import InputError
from autoctx.core.memory import Note
from autoctx.core.reading import read_text
from autoctx.core.run import now
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.knowledge import adoption
from autoctx.knowledge.growth import Policy
from autoctx.memory import intake, sharing
from autoctx.memory.provenance import stories
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.record_pages import write_records
from autoctx.scenarios.data.table import SUFFIXES, Table, read_table, table_of
from autoctx.store import notes, records
from autoctx.store.database import Database


@dataclass(frozen=True)
class Stored:
    scenario: str
    ids: list[str]
    new: int
    """The others were there already."""
    unread_columns: list[str]


@dataclass(frozen=True)
class Withdrawal:
    scenario: str
    record: str | None
    entries: list[str]
    still_served: list[str]


def record(
    scenario: str,
    input: object,
    output: object,
    outcome: bool | float | str,
    time: datetime | timedelta | float | str | None = None,
    *,
    seconds: float | None = None,
    expected: object = None,
    feedback: str = "",
    scope: str = "task",
    subtask: str = "",
    workspace: Folder = None,
) -> Stored:
    """Keeps one finished task. `time` is when it finished, or how long it took."""
    row = {"input": input, "output": output, "outcome": outcome, "seconds": seconds, "expected": expected}
    row |= {"time": time.total_seconds() if isinstance(time, timedelta) else time, "feedback": feedback}
    table = table_of([row | {"scope": scope, "subtask": subtask}])
    return _record(Workspace(workspace), scenario, table, {}, salt=uuid.uuid4().hex)


def record_all(
    scenario: str,
    tasks: str | Path | Iterable[Mapping[str, object]],
    *,
    scope: str = "task",
    subtask: str = "",
    workspace: Folder = None,
) -> Stored:
    """Keeps the rows of a file or a list, named as in `record`. Rows given before are skipped."""
    place = Workspace(workspace)
    table = read_table(place.path(tasks)) if isinstance(tasks, str | Path) else table_of(tasks)
    return _record(place, scenario, table, {"scope": scope, "subtask": subtask})


def _open(place: Workspace, scenario: str) -> tuple[Database, str]:
    name = scenario_name(database(place), scenario)
    name = folder_name(Path(name).stem if name.lower().endswith(SUFFIXES) else name, "scenario name")
    return Database(place.database), name


def _record(
    place: Workspace, scenario: str, table: Table, defaults: dict[str, str], salt: str = ""
) -> Stored:
    given = intake.read_records(table, defaults, salt)
    db, name = _open(place, scenario)
    with db.transaction():
        first = not records.days(db, name)
        new = records.add(db, name, given)
        write_records(place, db, name, {found.finished_at[:10] for found in new})
    if first:
        write_knowledge(place, db, name)
    return Stored(name, [found.id for found in given], len(new), intake.unread(table, intake.RECORD))


def add(
    place: Workspace, scenario: str, text: str | None, file: str | None, values: Mapping[str, Any]
) -> Stored:
    """One entry from `text` or a document, or one for each row of a table. `values` are their defaults."""
    if (text is None) == (file is None):
        raise InputError("Give the entry's text, or a file with --from, and not both.")
    if file and file.lower().endswith(SUFFIXES):
        table = read_table(place.path(file))
    else:
        table = Table("The entry", ["text"], [(1, [read_text(place.path(file)) if file else text or ""])])
    entries = intake.read_entries(table, values)
    db, name = _open(place, scenario)
    sharing.pull(place, db)
    known = {note.entry for note in notes.reaching(db, name) if note.stands}
    sharing.keep(place, db, name, [Note(entry, "person", now()) for entry in entries])
    write_affected(place, db, name, entries)
    return Stored(
        name, [e.id for e in entries], len(set(entries) - known), intake.unread(table, intake.ENTRY)
    )


def withdraw(place: Workspace, scenario: str, target: str) -> Withdrawal:
    """Takes back an entry, or a record with the lessons that rest on it. What is served waits for a prune."""
    db = database(place)
    name = remembered_name(db, scenario)
    sharing.pull(place, db)
    told = stories(db, name, adoption.current_draft(db, name, Policy.of(place.settings)))
    is_record = bool(records.with_ids(db, name, [target]))
    taken: Sequence[Note]
    if is_record:
        resting = (n for n in notes.reaching(db, name) if target in n.evidence and not n.withdrawn)
        taken = [replace(note, withdrawn="its evidence", created_at=now()) for note in resting]
    elif target in told:
        note = told[target].note or Note(told[target].entry, "person", "")
        taken = [replace(note, withdrawn="itself", created_at=now())]
    else:
        raise InputError(f"{name} has no entry or record {target!r}. `autoctx memory search` shows ids.")
    sharing.keep(place, db, name, taken)
    if is_record:
        records.withdraw(db, name, target)
    entries: list[Component] = [note.entry for note in taken]
    write_affected(place, db, name, entries)
    served = [entry.id for entry in entries if told[entry.id].status == "served"]
    return Withdrawal(name, target if is_record else None, [entry.id for entry in entries], served)
