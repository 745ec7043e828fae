"""Turns records of real work into unconfirmed lessons and regression cases. It serves nothing."""

from dataclasses import dataclass, field, replace
from typing import Any

from autoctx.api.reading import database
from autoctx.api.serving import remembered_name, write_affected
from autoctx.core import wording
from autoctx.core.errors import CallError, Halt, InputError
from autoctx.core.memory import Note, Record
from autoctx.core.route import Role
from autoctx.core.spend import Spend
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates.split import falls_sealed
from autoctx.launch.configuration import routes_for, settle_aside
from autoctx.launch.options import Limits, Options, checked
from autoctx.launch.ownership import cut_short, side_run
from autoctx.memory import causes, sharing
from autoctx.memory.reflection import Reflector, is_due, plain_instruction
from autoctx.reports.events import Listener
from autoctx.store import cases, notes, records
from autoctx.store.database import Database

LESSONS = 20
ROLES: tuple[Role, ...] = ("analyst", "curator")


@dataclass(frozen=True)
class Lesson:
    id: str
    instruction: str
    status: str
    """`unconfirmed`, or `rejected` by the validator."""
    check: str
    worked: str
    failed: str
    missing: str
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Reflected:
    scenario: str
    records: int
    failures: int
    sealed: int
    """Records that were not read, since their input is a sealed case."""
    unexplained: int
    """Failures that have neither feedback nor a cue, so that only a model could explain them."""
    regression_cases: int
    causes_left: int
    model_consulted: bool
    spend: Spend
    lessons: list[Lesson] = field(default_factory=list)
    note: str | None = None


def reflect(
    scenario: str,
    *,
    limit: int = LESSONS,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Any,
) -> Reflected:
    """Reflects on the `limit` commonest causes of failure that have no lesson yet."""
    place, options = Workspace(workspace), Options(**checked(Limits, limits).model_dump())
    if limit < 1:
        raise InputError("--limit must be at least 1.")
    db = database(place)
    name = remembered_name(db, scenario)
    routes = {
        role: route for role, route in routes_for(place.settings, options.price).items() if role in ROLES
    }
    config = settle_aside(place.settings, name, routes, options)
    sharing.pull(place, db)
    stored = records.standing(db, name)
    readable, sealed = _readable(db, stored)
    found, known = causes.causes(readable), notes.reaching(db, name)
    regressions = causes.regressions(found, readable)
    records.set_regressions(db, name, [record.id for record in regressions])
    explained = [cause for cause in found if "analyst" in routes or plain_instruction(cause)]
    due, made, note = [cause for cause in explained if is_due(cause, known)], [], None
    with side_run(place, "reflect", config, "", on_event) as (log, models):
        try:
            for cause in due[:limit]:
                written = Reflector(routes, models).note(cause, causes.evidence(cause, readable))
                if written := written and _merged(written, notes.reaching(log.db, name)):
                    sharing.keep(place, log.db, name, [written])
                    made.append(written)
                due.remove(cause)
        except Halt as halt:
            note = cut_short(halt)
        except CallError as error:
            note = f"A model failed: {error}. Run it again to go on."
    write_affected(place, db, name, [written.entry for written in made])
    failures = sum(record.failed for record in readable)
    return Reflected(
        scenario=name,
        records=len(stored),
        failures=failures,
        sealed=sealed,
        unexplained=failures - sum(len(cause.failures) for cause in explained),
        regression_cases=len({record.mark for record in regressions}),
        causes_left=len(due),
        model_consulted=bool(routes),
        spend=models.ledger.books.spend,
        lessons=[_lesson(written) for written in {n.entry.id: n for n in made}.values()],
        note=note,
    )


def _readable(db: Database, stored: list[Record]) -> tuple[list[Record], int]:
    """What is read can never be sealed, so successes that a later data file would seal are left unread."""
    with db.transaction():
        sealed = cases.sealed_marks(db)
        failed = {record.mark for record in stored if record.failed} - sealed
        cases.mark_seen(db, failed)
        readable = [r for r in stored if r.mark in failed or not (r.mark in sealed or falls_sealed(r.mark))]
        cases.mark_seen(db, (record.mark for record in readable))
    return readable, sum(record.mark in sealed for record in stored)


def _merged(new: Note, known: list[Note]) -> Note | None:
    """A lesson that is on record already gets the new evidence. One that a person withdrew stays out."""
    for old in known:
        same_reach = (old.entry.scope, old.entry.subtask) == (new.entry.scope, new.entry.subtask)
        if not (same_reach and wording.repeats(old.entry.text, new.entry.text)):
            continue
        if old.withdrawn == "itself":
            return None
        if old.stands and new.accepted:
            return replace(new, entry=old.entry, evidence=tuple(dict.fromkeys(new.evidence + old.evidence)))
    return new


def _lesson(note: Note) -> Lesson:
    status = "unconfirmed" if note.accepted else "rejected"
    return Lesson(
        note.entry.id,
        note.entry.text,
        status,
        note.check,
        note.worked,
        note.failed,
        note.missing,
        note.evidence,
    )
