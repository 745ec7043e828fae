"""The stored memory: notes, records of real work, findings, feedback and artifacts from outside.

Global notes pass between a user's workspaces through a database of their own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields

from autoctx.core.case import ModelCall
from autoctx.core.codec import decode, encode
from autoctx.core.judge import HumanScore, Rubric
from autoctx.core.memory import Ablation, Calls, Note, Record, Retirement
from autoctx.core.run import now
from autoctx.core.workspace import Workspace
from autoctx.store.database import Database
from autoctx_runtime.bundle import Component
from autoctx_runtime.text import normalise


def add_notes(db: Database, scenario: str, given: Sequence[Note]) -> None:
    """Store notes. One that is given again gets another round."""
    with db.transaction():
        sql = "DELETE FROM offers WHERE (scenario = ? OR ?) AND id IN (SELECT unnest(?::VARCHAR[]))"
        for wide in (False, True):
            ids = [n.entry.id for n in given if n.stands and (n.entry.scope != "task") == wide]
            db.query(sql, scenario, wide, ids)
        rows = [{"id": n.entry.id, "scope": n.entry.scope, "note": encode(n)} for n in given]
        db.insert("notes", [{"scenario": scenario} | row for row in rows])


def notes_reaching(db: Database, scenario: str) -> list[Note]:
    """Return the scenario's own notes and those of wider scope, each as it was last given."""
    rows = db.query(
        "SELECT id, note FROM notes WHERE scenario = ? OR scope <> 'task' ORDER BY rowid", scenario
    )
    latest: dict[str, str] = dict(rows)
    return [decode(Note, note) for note in latest.values()]


def note_outcomes(db: Database, scenario: str) -> dict[str, str]:
    return dict(db.query("SELECT id, outcome FROM offers WHERE scenario = ? ORDER BY rowid", scenario))


def waiting_notes(db: Database, scenario: str, source: str) -> list[Note]:
    """Return the notes that have had no round here."""
    with db.transaction():
        tried = note_outcomes(db, scenario)
        found = notes_reaching(db, scenario)
    return [note for note in found if note.stands and note.source == source and note.entry.id not in tried]


def mark_offered(db: Database, scenario: str, results: Mapping[str, str]) -> None:
    rows = [{"id": note, "outcome": outcome, "created_at": now()} for note, outcome in results.items()]
    db.insert("offers", [{"scenario": scenario} | row for row in rows])


def withdrawn_notes(db: Database, scenario: str) -> list[Component]:
    return [note.entry for note in notes_reaching(db, scenario) if note.withdrawn]


_FIELDS = [field.name for field in fields(Record)]
_COLUMNS = ", ".join(_FIELDS)


def add_records(db: Database, scenario: str, given: Sequence[Record]) -> list[Record]:
    """Store records, and return those that were new."""
    with db.transaction():
        sql = "SELECT id FROM records WHERE scenario = ? AND id IN (SELECT unnest(?::VARCHAR[]))"
        known = {found for (found,) in db.query(sql, scenario, [record.id for record in given])}
        new = list({record.id: record for record in given if record.id not in known}.values())
        db.insert("records", [{"scenario": scenario} | asdict(record) for record in new])
    return new


def expect_many_records(db: Database) -> None:
    """Keep this connection from merging each batch with those before it, which takes memory for them all."""
    db.query("SET max_vacuum_tasks = 0")


def add_traces(
    db: Database, scenario: str, given: Sequence[tuple[Record, str]], stale: Sequence[str]
) -> None:
    """Store records, each with its calls as JSON, in place of those with the `stale` ids."""
    with db.transaction():
        for table in ("records", "record_calls") if stale else ():
            sql = f"DELETE FROM {table} WHERE scenario = ? AND id IN (SELECT unnest(?::VARCHAR[]))"
            db.query(sql, scenario, list(stale))
        place = {"scenario": scenario}
        db.insert("records", [place | {name: getattr(r, name) for name in _FIELDS} for r, _ in given])
        db.insert("record_calls", [place | {"id": r.id, "calls": calls} for r, calls in given if calls])


def rate_records(db: Database, scenario: str, given: Sequence[Record]) -> None:
    """Store new ratings of known records. Reflection decides anew whether each is a regression case."""
    types = dict.fromkeys(("id", "rated_by", "scores", "feedback", "expected"), "VARCHAR") | {
        "score": "DOUBLE"
    }
    columns = ", ".join(f"unnest(?::{kind}[]) AS {name}" for name, kind in types.items())
    changes = ", ".join(f"{name} = rated.{name}" for name in types if name != "id")
    sql = (
        f"UPDATE records SET {changes}, regression = false FROM (SELECT {columns}) rated "
        "WHERE records.id = rated.id AND scenario = ?"
    )
    if given:
        db.query(sql, *([getattr(record, name) for record in given] for name in types), scenario)


def _traces_of(db: Database, scenario: str, ids: Sequence[str]) -> dict[str, Calls]:
    sql = "SELECT id, calls FROM record_calls WHERE scenario = ? AND id IN (SELECT unnest(?::VARCHAR[]))"
    return {name: decode(Calls, calls) for name, calls in db.query(sql, scenario, list(ids))}


def calls_of(db: Database, scenario: str, ids: Sequence[str]) -> dict[str, list[ModelCall]]:
    return {name: trace.calls for name, trace in _traces_of(db, scenario, ids).items()}


def steps_of(db: Database, scenario: str, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return, by record, the spans whose scores do not rate its answer."""
    return {name: trace.steps for name, trace in _traces_of(db, scenario, ids).items()}


def all_calls(db: Database) -> Iterator[tuple[str, str, list[ModelCall]]]:
    """Yield the calls of every record that has any, after its scenario and its id."""
    for scenario, name, calls in db.query("SELECT scenario, id, calls FROM record_calls"):
        yield scenario, name, decode(Calls, calls).calls


def _select_records(db: Database, scenario: str, where: str, *parameters: object) -> list[Record]:
    """Return the matching records, oldest first."""
    sql = f"SELECT {_COLUMNS} FROM records WHERE scenario = ? AND {where} ORDER BY finished_at, rowid"
    return [Record(*row) for row in db.query(sql, scenario, *parameters)]


def standing_records(db: Database, scenario: str) -> list[Record]:
    return _select_records(db, scenario, "NOT withdrawn")


def _found_first(db: Database, scenario: str, where: str, *parameters: object) -> list[Record]:
    """Find the places of a few records before reading them. One query would hold every record's text."""
    with db.transaction():
        sql = f"SELECT rowid FROM records WHERE scenario = ? AND {where}"
        if not (places := [place for (place,) in db.query(sql, scenario, *parameters)]):
            return []
        among = "rowid BETWEEN ? AND ? AND rowid IN (SELECT unnest(?::BIGINT[]))"
        return _select_records(db, scenario, among, min(places), max(places), places)


def latest_records(db: Database, scenario: str, most: int, day: str = "") -> list[Record]:
    """Return the last records of a day, or of all days, oldest first."""
    where = "starts_with(finished_at, ?) ORDER BY finished_at DESC, rowid DESC LIMIT ?"
    return _found_first(db, scenario, where, day, most)


def records_with_ids(db: Database, scenario: str, ids: Sequence[str]) -> list[Record]:
    return _found_first(db, scenario, "id IN (SELECT unnest(?::VARCHAR[]))", list(ids))


def regressions(db: Database, scenario: str) -> list[Record]:
    """Return the latest record of each input, newest first."""
    found = _select_records(db, scenario, "regression AND NOT withdrawn")
    return list({record.mark: record for record in found}.values())[::-1]


def record_days(db: Database, scenario: str) -> dict[str, int]:
    """Return the number of records of each day that has any."""
    sql = "SELECT left(finished_at, 10), count(*) FROM records WHERE scenario = ? GROUP BY 1 ORDER BY 1"
    return dict(db.query(sql, scenario))


def set_regressions(db: Database, scenario: str, ids: Sequence[str]) -> None:
    sql = "UPDATE records SET regression = id IN (SELECT unnest(?::VARCHAR[])) WHERE scenario = ?"
    db.query(sql, list(ids), scenario)


def withdraw(db: Database, scenario: str, record_id: str) -> None:
    db.query("UPDATE records SET withdrawn = true WHERE scenario = ? AND id = ?", scenario, record_id)


def all_records(db: Database) -> list[tuple[str, Record]]:
    """Return every record with its scenario."""
    return [(name, Record(*row)) for name, *row in db.query(f"SELECT scenario, {_COLUMNS} FROM records")]


def add_ablations(
    db: Database, scenario: str, run_id: str, epoch: str, bundle: str, found: Sequence[Ablation]
) -> None:
    place = {"scenario": scenario, "run_id": run_id, "epoch": epoch, "bundle": bundle}
    db.insert("ablations", [place | asdict(ablation) for ablation in found])


def ablations(db: Database, scenario: str, epoch: str | None = None) -> dict[str, Ablation]:
    """Return each component's latest ablation."""
    columns = ", ".join(field.name for field in fields(Ablation))
    sql = f"SELECT {columns} FROM ablations WHERE scenario = $1 AND ($2 IS NULL OR epoch = $2) ORDER BY rowid"
    return {row[0]: Ablation(*row) for row in db.query(sql, scenario, epoch)}


def add_retirements(db: Database, scenario: str, proposed: Sequence[Retirement]) -> None:
    db.insert("retirements", [{"scenario": scenario} | asdict(retirement) for retirement in proposed])


def retirements(db: Database, scenario: str) -> dict[str, Retirement]:
    sql = "SELECT id, text, reason, successor FROM retirements WHERE scenario = ? ORDER BY rowid"
    return {row[0]: Retirement(*row) for row in db.query(sql, scenario)}


def story_sizes(db: Database, scenario: str) -> list[int]:
    """Count the rows that the entries' stories are told from. A story changes only when one is added."""
    own = ("servings", "offers", "ablations", "retirements")
    counts = [f"(SELECT count(*) FROM {table} WHERE scenario = $1)" for table in own]
    counts += ["(SELECT count(*) FROM notes WHERE scenario = $1 OR scope <> 'task')"]
    counts += ["(SELECT count(*) FROM generations JOIN runs USING (run_id) WHERE scenario = $1)"]
    return list(db.query(f"SELECT {', '.join(counts)}", scenario)[0])


@dataclass(frozen=True)
class Feedback:
    id: str
    scenario: str
    agent_output: str
    human_score: float | None
    human_notes: str
    generation_id: str | None
    created_at: str


def add_feedback(db: Database, given: Feedback) -> None:
    db.insert("feedback", [asdict(given)])


def latest_feedback(db: Database, scenario: str, limit: int) -> list[Feedback]:
    columns = ", ".join(field.name for field in fields(Feedback))
    sql = f"SELECT {columns} FROM feedback WHERE scenario = ? ORDER BY rowid DESC LIMIT ?"
    return [Feedback(*row) for row in db.query(sql, scenario, limit)]


COMPARED = 20


def add_human_score(db: Database, rubric: Rubric, given: HumanScore) -> None:
    db.insert("human_scores", [{"rubric": normalise(rubric.text), "created_at": now()} | asdict(given)])


def human_scores(db: Database, rubric: Rubric, most: int | None = COMPARED) -> list[HumanScore]:
    """Return people's scores. A later score of the same output replaces the earlier."""
    sql = (
        "SELECT task, input, output, arg_max(score, rowid) FROM human_scores WHERE rubric = ? "
        "GROUP BY task, input, output ORDER BY max(rowid) DESC LIMIT ?"
    )
    return [HumanScore(*row) for row in db.query(sql, normalise(rubric.text), most)]


def share_notes(workspace: Workspace, db: Database, scenario: str, given: Sequence[Note]) -> None:
    if shared := [note for note in given if note.entry.scope == "global"]:
        add_notes(Database(workspace.global_database), "", shared)
    add_notes(db, scenario, given)


def pull_shared_notes(workspace: Workspace, db: Database) -> None:
    """Copy the shared notes in, so that the workspace's own database stays whole.

    Call it outside a transaction.
    """
    if workspace.global_database.is_file():
        offered = notes_reaching(Database(workspace.global_database), "")
        with db.transaction():
            known = {note.entry.id: note.created_at for note in notes_reaching(db, "")}
            add_notes(db, "", [note for note in offered if note.created_at > known.get(note.entry.id, "")])


PACKAGE = "package"


@dataclass(frozen=True)
class StoredArtifact:
    id: str
    scenario: str
    kind: str
    content: str
    draft: str | None = None
    created_at: str = field(default_factory=now)


def add_artifact(db: Database, stored: StoredArtifact) -> None:
    with db.transaction():
        db.query("DELETE FROM artifacts WHERE id = ? AND scenario = ?", stored.id, stored.scenario)
        db.insert("artifacts", [asdict(stored)])


def _select_artifacts(db: Database, where: str, *parameters: object) -> list[StoredArtifact]:
    sql = f"SELECT id, scenario, kind, content, draft, created_at FROM artifacts WHERE {where} ORDER BY rowid"
    return [StoredArtifact(*row) for row in db.query(sql, *parameters)]


def packages(db: Database, scenario: str) -> list[StoredArtifact]:
    return _select_artifacts(db, "kind = ? AND scenario = ?", PACKAGE, scenario)


def published(db: Database, scenario: str | None = None) -> list[StoredArtifact]:
    return _select_artifacts(db, "kind <> $1 AND ($2 IS NULL OR scenario = $2)", PACKAGE, scenario)
