"""Stores the records of a file of traces, and shows a record with its calls."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from autoctx.core.case import ModelCall, trace_text
from autoctx.core.codec import decode
from autoctx.core.memory import Calls, Record
from autoctx.core.run import now
from autoctx.core.text import brief, table_lines
from autoctx.core.workspace import Workspace
from autoctx.memory.cases import is_among, is_forgotten
from autoctx.memory.traces.reading import NO_CONTENT, reading
from autoctx.memory.traces.spans import Rating
from autoctx.memory.traces.stream import Piece
from autoctx.store import cases, memory
from autoctx.store.database import Database
from autoctx.store.scenarios import remembered_name
from autoctx_runtime.errors import InputError

MOST_IDS = 1000
ERASED = "that `forget` has erased"
OF_A_STEP = "with a score of a tool or a retrieval, which can be told apart only in one file with its spans"


@dataclass
class Tally:
    ids: list[str] = field(default_factory=list)
    """The first ones only, since a list of all would grow with the file."""
    known: int = 0
    new: int = 0
    updated: int = 0
    unrated: int = 0
    days: set[str] = field(default_factory=set)
    left_out: Counter[str] = field(default_factory=Counter)
    unread_fields: list[str] = field(default_factory=list)
    unused_scores: list[str] = field(default_factory=list)


def store(
    pieces: Iterable[Piece],
    source: str,
    blank: Record,
    score: str | None,
    target: Callable[[], tuple[Database, str]],
) -> Tally:
    """Read all the traces, and only then open the `target` and store them, a batch at a time."""
    rating, arrived = Rating.named(score), now()
    with reading(pieces, source, blank, rating) as read:
        tally = Tally(left_out=read.left_out)
        tally.unread_fields, tally.unused_scores = list(read.unread_fields), list(read.unused_scores)
        if not (read.whole or read.rated):
            raise _nothing(source, read.left_out)
        if score and not read.rated:
            others = f" Its scores are: {', '.join(tally.unused_scores)}." * bool(tally.unused_scores)
            raise InputError(f"No trace of {source} is rated by a score named {rating.name!r}.{others}")
        db, name = target()
        erased = cases.forgotten(db)
        memory.expect_many_records(db)
        for batch in read.batches():
            with db.transaction():
                _store(db, name, batch, erased, arrived, tally)
    return tally


def _nothing(source: str, left_out: Counter[str]) -> InputError:
    others = "".join(f" It has {number:,} {why}." for why, number in left_out.items())
    return InputError(
        f"{source} has no trace with an input.{others} Most tracers record messages only when they are told "
        "to, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT. If yours sends them as logs, put "
        "the logs and the spans into one file."
    )


def _store(
    db: Database,
    name: str,
    batch: Sequence[tuple[Record, str]],
    erased: Collection[str],
    arrived: str,
    tally: Tally,
) -> None:
    stored = {old.id: old for old in memory.records_with_ids(db, name, [record.id for record, _ in batch])}
    steps = memory.steps_of(db, name, [record.id for record, _ in batch if not record.input.strip()])
    added, rated = [], []
    for record, its_calls in batch:
        old, whole = stored.get(record.id), bool(record.input.strip())
        if not (old or whole) or (not old and is_forgotten(record, erased)):
            tally.left_out[ERASED if whole else NO_CONTENT] += 1
            continue
        if its_calls and record.id in steps and {*steps[record.id]} & {*decode(Calls, its_calls).rated_spans}:
            tally.left_out[OF_A_STEP] += 1
            continue
        if old is None or (whole and _tells_more(record, old) and not is_forgotten(record, erased)):
            kept = (
                _in_place_of(old, record)
                if old
                else replace(record, finished_at=record.finished_at or arrived)
            )
            added.append((kept, its_calls))
        elif (kept := _rated_as(old, record)) != old:
            rated.append(kept)
        tally.new += old is None
        tally.known += kept == old
        tally.updated += old is not None and kept != old
        tally.unrated += kept.score is None
        tally.ids += [kept.id] * (len(tally.ids) < MOST_IDS)
        tally.days |= {one.finished_at[:10] for one in (kept, old) if one and kept != old}
    memory.add_traces(db, name, added, [record.id for record, _ in added if record.id in stored])
    memory.rate_records(db, name, rated)


def _tells_more(new: Record, old: Record) -> bool:
    """Return whether more of a trace has arrived, as in a file that was still being written."""
    return (new.seconds or 0) > (old.seconds or 0) and new.finished_at >= old.finished_at


def _in_place_of(old: Record, new: Record) -> Record:
    """Keep what was decided about a record, where it still holds."""
    new = replace(new, withdrawn=old.withdrawn, scope=old.scope, subtask=old.subtask)
    same = (old.input, old.output) == (new.input, new.output)
    return _rated_as(new, old) if same and new.score is None else new


def _rated_as(record: Record, other: Record) -> Record:
    """Give a record the score and the right answer of another reading of its trace, if that has them."""
    record = replace(record, expected=other.expected or record.expected)
    if other.score is None or (other.score, other.rated_by) == (record.score, record.rated_by):
        return record
    return replace(
        record, score=other.score, rated_by=other.rated_by, scores=other.scores, feedback=other.feedback
    )


@dataclass(frozen=True)
class Shown:
    scenario: str
    records: list[dict[str, object]]
    """Each with its `calls`."""


def show(workspace: Workspace, scenario: str, record_id: str | None, limit: int) -> tuple[Shown, list[str]]:
    """Return one record in full, or a list of the latest. A sealed case is never shown."""
    db = Database.of(workspace)
    name = remembered_name(db, scenario)
    with db.transaction():
        sealed = cases.sealed_marks(db)
        found = (
            memory.records_with_ids(db, name, [record_id])
            if record_id
            else memory.latest_records(db, name, limit)
        )
        calls = memory.calls_of(db, name, [record.id for record in found])
    if record_id and not found:
        raise InputError(
            f"{name} has no record {record_id!r}. `autoctx memory show {name}` lists the latest."
        )
    hidden = {record.id for record in found if is_among(record, sealed)}
    if record_id and hidden:
        raise InputError(f"The record {record_id} is a sealed case, and is not shown.")
    found = [record for record in found if record.id not in hidden]
    rows = [asdict(r) | {"calls": [*map(asdict, calls.get(r.id, ()))]} for r in found]
    lines = _in_full(found[0], calls.get(found[0].id, [])) if record_id else _listed(found)
    return Shown(name, rows), lines + [f"Not shown, because they are sealed cases: {len(hidden)}."] * bool(
        hidden
    )


def _listed(found: Sequence[Record]) -> list[str]:
    rows = [(r.id, r.finished_at[:16], r.state, brief(r.input, 40), brief(r.output, 40)) for r in found]
    return table_lines([("ID", "FINISHED", "OUTCOME", "INPUT", "OUTPUT"), *rows])


def _in_full(record: Record, calls: Sequence[ModelCall]) -> list[str]:
    fields = {"Input": record.input, "Output": record.output, "Expected": record.expected}
    fields |= {"Feedback": record.feedback, "Scores": record.scores}
    by = f" by {record.rated_by}" if record.rated_by and not record.withdrawn else ""
    took = f" after {record.seconds:g} s" if record.seconds else ""
    lines = [f"[{record.id}] {record.state}{by}, finished {record.finished_at[:19]}Z{took}"]
    lines += [f"{title}: {text.strip()}" for title, text in fields.items() if text]
    return lines + trace_text(calls).splitlines()
