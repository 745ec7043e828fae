"""Reads and adds to a scenario's memory. It calls no model.

Records of real work, a person's entries, hints and feedback go in here. Search, `why` and `trend` read them.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from autoctx.api import live, traces
from autoctx.api.bundles import bundle_of
from autoctx.api.promotion import write_affected
from autoctx.core.judge import HumanScore
from autoctx.core.limits import read_text
from autoctx.core.live import Report
from autoctx.core.memory import Note, Record
from autoctx.core.run import now
from autoctx.core.text import moment, storable
from autoctx.core.workspace import Folder, Workspace, folder_name
from autoctx.memory import records
from autoctx.memory.cases import is_forgotten
from autoctx.memory.provenance import Status, Story, stories
from autoctx.memory.records import Trend, trend_of
from autoctx.memory.traces.reading import pieces_of
from autoctx.memory.traces.stream import Piece
from autoctx.reports.knowledge_files import write_knowledge
from autoctx.reports.memory_pages import Explainer, write_records
from autoctx.runtime.live import Counted, count, publish
from autoctx.scenarios.data.table import SUFFIXES, Table, read_table, table_of
from autoctx.store import cases, memory, runs, scenarios
from autoctx.store.database import Database
from autoctx.store.memory import Feedback
from autoctx.store.scenarios import remembered_name, scenario_name
from autoctx_runtime.bundle import ENTRIES, Bundle, Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import normalise
from autoctx_runtime.units import Unit, bundle_digest, unit_text
from autoctx_runtime.view import Query, entries_of, view


@dataclass(frozen=True)
class Match:
    id: str
    kind: str
    topic: str
    scope: str
    status: str
    score: float
    by: list[str]
    loaded: str | None
    """As `full`, `overview` or `abstract`, by the bundle that holds it."""
    text: str


@dataclass(frozen=True)
class Found:
    scenario: str
    results: list[Match]
    """The served entries by rank, and then the draft's."""
    precedents: list[dict[str, str]]
    tokens: int
    """Of the learned text that this query is served, and with `stored_tokens` of all of it."""
    stored_tokens: int


@dataclass(frozen=True)
class Explanation:
    id: str
    text: str
    status: str
    facts: list[str]
    page: str
    story: Story


@dataclass(frozen=True)
class Evidence:
    id: str
    kind: str
    text: str
    status: Status
    facts: list[str]


def search(workspace: Workspace, db: Database, scenario: str, query: Query, limit: int) -> Found:
    if query.empty:
        raise InputError("Give words to search for, or --file or --event.")
    name = remembered_name(db, scenario)
    served, draft = (bundle_of(workspace, db, name, which) for which in ("served", "draft"))
    results = _matches(served, query, "served")[:limit]
    held = {entry.id for entry in served.components}
    results += [match for match in _matches(draft, query, "unconfirmed") if match.id not in held][:limit]
    shown = view(served, query)
    precedents = [{"input": p.text, "answer": p.answer} for p in reversed(shown.of("precedent"))]
    return Found(name, results, precedents, shown.learned_tokens, served.learned_tokens)


def _matches(bundle: Bundle, query: Query, status: str) -> list[Match]:
    from autoctx_runtime import ranking

    entries, shown = entries_of(bundle), view(bundle, query).of(*ENTRIES)

    def loaded(entry: Component) -> str | None:
        short = next((c for c in shown if c.text.endswith(ranking.pointer(entry))), None)
        if short is None:
            return "full" if entry in shown else None
        return "abstract" if short.text == ranking.shortened(entry, ranking.ABSTRACT) else "overview"

    hits = entries.rank(query) if entries else []
    return [
        Match(
            h.entry.id,
            h.entry.kind,
            h.topic,
            _scope(h.entry),
            status,
            h.score,
            h.by,
            loaded(h.entry),
            h.entry.text,
        )
        for h in hits
    ]


def _scope(entry: Component) -> str:
    return f"subtask {entry.subtask}" if entry.subtask else entry.scope


def why(workspace: Workspace, db: Database, scenario: str, entry: str) -> Explanation:
    """Explain an entry, given by its id, the start of that, or words that only it has."""
    name = remembered_name(db, scenario)
    told = stories(db, name, bundle_of(workspace, db, name, "draft"))
    found = [story for entry_id, story in told.items() if len(entry) >= 4 and entry_id.startswith(entry)]
    found = found or [story for story in told.values() if normalise(entry) in normalise(story.entry.text)]
    if len(found) != 1:
        ids = ", ".join(story.entry.id for story in found[:10])
        problem = f"Several entries match {entry!r}: {ids}" if found else f"No entry matches {entry!r}"
        raise InputError(f"{problem}. `autoctx memory search` shows ids.")
    story, explainer = found[0], Explainer(workspace, db, name, told)
    facts = [
        fact.text + (f" ({workspace.show(fact.link)})" if fact.link else "")
        for fact in explainer.facts(story)
    ]
    page = workspace.show(explainer.page(story.entry.id))
    return Explanation(story.entry.id, story.entry.text, story.status, facts, page, story)


def explanations(workspace: Workspace, db: Database, scenario: str) -> list[Evidence]:
    """Return what `why` says of each entry that was ever proposed."""
    name = remembered_name(db, scenario)
    told = stories(db, name, bundle_of(workspace, db, name, "draft"))
    explainer = Explainer(workspace, db, name, told)
    return [
        Evidence(s.entry.id, s.entry.kind, s.entry.text, s.status, [fact.text for fact in explainer.facts(s)])
        for s in told.values()
    ]


def trend(
    scenario: str,
    *,
    since: str | None = None,
    subtask: str | None = None,
    workspace: Folder = None,
) -> Trend:
    """Return whether the recorded outcomes are improving, flat or declining."""
    try:
        start = moment(since) if since else ""
    except ValueError as error:
        raise InputError(f"--since cannot be {since!r}: {error}.") from error
    db = Database.of(Workspace(workspace))
    found = memory.standing_records(db, remembered_name(db, scenario))
    return trend_of([r for r in found if r.finished_at >= start and subtask in (None, r.subtask)])


@dataclass(frozen=True)
class Stored:
    scenario: str
    ids: list[str]
    new: int
    """The others were there already."""
    unread_columns: list[str]
    known: int = 0
    updated: int = 0
    """Known traces that now have a score, or more of their spans."""
    unrated: int = 0
    unused_scores: list[str] = field(default_factory=list)
    """The names of the scores that unrated traces have."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of traces for each reason."""
    live: Counted | None = None
    """What came of the outcomes that named a unit."""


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
    unit: Unit | None = None,
    bundle: str | None = None,
    workspace: Folder = None,
) -> Stored:
    """Keeps one finished task. `time` is when it finished, or how long it took.

    With the `unit` that `load_context` was given, and its `context.bundle`, the outcome also counts in a live
    trial. The unit's id is not stored.
    """
    row = {"input": input, "output": output, "outcome": outcome, "seconds": seconds, "expected": expected}
    row |= {"time": time.total_seconds() if isinstance(time, timedelta) else time, "feedback": feedback}
    if unit is not None or bundle is not None:
        row |= {"unit": unit_text(unit), "bundle": bundle_digest(bundle)}
    table = table_of([row | {"scope": scope, "subtask": subtask}])
    return _record(Workspace(workspace), scenario, table, {}, salt=uuid.uuid4().hex)


def record_all(
    scenario: str,
    tasks: str | Path | Iterable[Mapping[str, object]],
    *,
    scope: str = "task",
    subtask: str = "",
    score: str | None = None,
    workspace: Folder = None,
) -> Stored:
    """Keeps traces, or rows named as in `record`, from a file or a list. Those given before are skipped.

    `score` names the score that rates a trace, as `NAME` or `NAME=WORST..BEST`.
    """
    ws, reach = Workspace(workspace), {"scope": scope, "subtask": subtask}
    given = ws.path(tasks) if isinstance(tasks, str | Path) else tasks
    if (pieces := pieces_of(given)) is not None:
        source = given.name if isinstance(given, Path) else "the data"
        return _record_traces(ws, scenario, pieces, source, reach, score)
    table = read_table(given) if isinstance(given, Path) else table_of(given)
    if score is not None:
        raise InputError(f"--score is for traces, and {table.name} is a table. Name its column `outcome`.")
    return _record(ws, scenario, table, reach)


def _record_traces(
    ws: Workspace,
    scenario: str,
    pieces: Iterable[Piece],
    source: str,
    reach: dict[str, str],
    score: str | None,
) -> Stored:
    try:
        scope, subtask = records.reach_of(reach)
    except ValueError as error:
        raise InputError(f"{source} cannot be recorded: {error}.") from error
    blank, target = (
        Record("", "", "", None, "", scope=scope, subtask=subtask),
        cache(partial(_open, ws, scenario)),
    )
    found = traces.store(pieces, source, blank, score, target)
    db, name = target()
    if (ws.knowledge / name / "records" / "index.md").exists():
        write_records(ws, db, name, found.days)
    elif found.ids:
        write_knowledge(ws, db, name)
    counts = found.known, found.updated, found.unrated
    return Stored(
        name, found.ids, found.new, found.unread_fields, *counts, found.unused_scores, {**found.left_out}
    )


def _open(workspace: Workspace, scenario: str) -> tuple[Database, str]:
    name = scenario_name(Database.of(workspace), scenario)
    name = folder_name(Path(name).stem if name.lower().endswith(SUFFIXES) else name, "scenario name")
    return Database(workspace.prepared_database()), name


def _record(
    workspace: Workspace, scenario: str, table: Table, defaults: dict[str, str], salt: str = ""
) -> Stored:
    given = records.read_records(table, defaults, salt)
    reports, columns = live.reports_in(table, given)
    unread = [column for column in records.unread(table, records.RECORD) if column not in columns]
    return store_records(workspace, scenario, given, reports, unread)


def store_records(
    workspace: Workspace, scenario: str, given: list[Record], reports: list[Report], unread: list[str]
) -> Stored:
    """Store records, and count their outcomes in the live trial, in one transaction."""
    db, name = _open(workspace, scenario)
    with db.transaction():
        erased, offered = cases.forgotten(db), len(given)
        given = [found for found in given if not is_forgotten(found, erased)]
        counted = count(db, name, reports) if reports else None
        first = not memory.record_days(db, name)
        new = memory.add_records(db, name, given)
        write_records(workspace, db, name, {found.finished_at[:10] for found in new})
    if counted:
        publish(workspace, db, name)
    if first:
        write_knowledge(workspace, db, name)
    ids, unrated = [found.id for found in given], sum(found.score is None for found in given)
    left_out = {traces.ERASED: offered - len(ids)} if offered > len(ids) else {}
    return Stored(
        name, ids, len(new), unread, len(ids) - len(new), 0, unrated, left_out=left_out, live=counted
    )


def add(
    workspace: Workspace, scenario: str, text: str | None, file: str | None, values: Mapping[str, Any]
) -> Stored:
    """Store one entry from `text` or a document, or one for each row of a table.

    `values` are their defaults.
    """
    if (text is None) == (file is None):
        raise InputError("Give the entry's text, or a file with --from, and not both.")
    if file and file.lower().endswith(SUFFIXES):
        table = read_table(workspace.path(file))
    else:
        table = Table("The entry", ["text"], [(1, [read_text(workspace.path(file)) if file else text or ""])])
    entries = records.read_entries(table, values)
    db, name = _open(workspace, scenario)
    memory.pull_shared_notes(workspace, db)
    known = {note.entry for note in memory.notes_reaching(db, name) if note.stands}
    memory.share_notes(workspace, db, name, [Note(entry, "person", now()) for entry in entries])
    write_affected(workspace, db, name, entries)
    new = len(set(entries) - known)
    return Stored(
        name, [e.id for e in entries], new, records.unread(table, records.ENTRY), len(entries) - new
    )


def withdraw(workspace: Workspace, scenario: str, target: str) -> Withdrawal:
    """Takes back an entry, or a record with the lessons that rest on it. What is served waits for a prune."""
    db = Database.of(workspace)
    name = remembered_name(db, scenario)
    memory.pull_shared_notes(workspace, db)
    told = stories(db, name, bundle_of(workspace, db, name, "draft"))
    is_record = bool(memory.records_with_ids(db, name, [target]))
    taken: Sequence[Note]
    if is_record:
        resting = (n for n in memory.notes_reaching(db, name) if target in n.evidence and not n.withdrawn)
        taken = [replace(note, withdrawn="its evidence", created_at=now()) for note in resting]
    elif target in told:
        note = told[target].note or Note(told[target].entry, "person", "")
        taken = [replace(note, withdrawn="itself", created_at=now())]
    else:
        raise InputError(f"{name} has no entry or record {target!r}. `autoctx memory search` shows ids.")
    memory.share_notes(workspace, db, name, taken)
    if is_record:
        memory.withdraw(db, name, target)
    entries: list[Component] = [note.entry for note in taken]
    write_affected(workspace, db, name, entries)
    served = [entry.id for entry in entries if told[entry.id].status == "served"]
    return Withdrawal(name, target if is_record else None, [entry.id for entry in entries], served)


@dataclass(frozen=True)
class Hinted:
    scenario: str
    id: str
    new: bool


def add_hint(workspace: Workspace, db: Database, scenario: str, text: str) -> Hinted:
    """Add a hint, which joins the draft and gets the next run's first round. Only a trial serves it."""
    from autoctx.scenarios import registry

    name = scenario_name(db, scenario)
    if name not in (*scenarios.remembered(db), *registry.plugin_names()):
        scenarios.get(db, name)  # so that a mistyped name does not begin a new memory
    if not text.strip():
        raise InputError("The hint is empty. Say what the agent should do, and when.")
    stored = add(workspace, name, storable(text), None, {"kind": "hint"})
    return Hinted(stored.scenario, stored.ids[0], bool(stored.new))


def score_output(
    db: Database,
    scenario: str,
    output: str,
    score: float,
    input: str | None = None,
    run_id: str | None = None,
) -> HumanScore:
    """Store a person's score, against which the scenario's judge is checked from then on.

    Without `input`, it answers the task. The score of a run's output belongs to that run's rubric, since
    under one that was reworded since it would fail a judge that is right.
    """
    from autoctx.scenarios import registry

    if not 0 <= score <= 1:
        raise InputError(f"The score must be from 0 to 1, not {score}.")
    definition = scenarios.get(db, scenario_name(db, scenario)).definition
    if run_id is not None:
        if runs.get(db, run_id).scenario != definition.name:
            raise InputError(f"The run {run_id} is not of {definition.name}.")
        definition = runs.config(db, run_id).definition
    options = registry.options_of(definition)
    if not (options and options.rubric and options.panel):
        raise InputError(
            f"{definition.name} has no judge to check against your score. To have it learn from "
            "an outcome, use `autoctx memory record`."
        )
    task = registry.task_of(definition)
    given = HumanScore(task, storable(input or task), storable(output), score)
    memory.add_human_score(db, options.rubric, given)
    return given


def playbook(workspace: Workspace, db: Database, name: str) -> str:
    """Return the playbook as autoctx last wrote it, so without a person's edit that nothing has tested."""
    from autoctx.packages.package import playbook_of

    written = scenarios.playbooks(db, name)
    return written[0][0] if written else playbook_of(bundle_of(workspace, db, name, "served"))


def analysis(db: Database, name: str, generation: int) -> str:
    rows = [row for row in runs.generations_of_scenario(db, name) if row.generation_index == generation]
    if not rows:
        raise InputError(f"No run of {name} has a generation {generation}.")
    return f"{rows[-1].headline}\n\n{rows[-1].analysis}".strip()


def add_feedback(
    workspace: Workspace, name: str, output: str, score: float | None, notes: str, generation_id: str | None
) -> Feedback:
    """Store feedback as a record. Nobody knows that a person gave it, so the judge's check never uses it."""
    from autoctx.api.scenarios import describe
    from autoctx.runtime.sources.load import known_names
    from autoctx.runtime.sources.spec import judged_task

    if score is None and not notes.strip():
        raise InputError("Give human_score, human_notes or both.")
    db = Database(workspace.prepared_database())
    if score is not None:
        spec = judged_task(workspace, db, name)
        known = name in known_names(workspace, db)
        task = spec.prompt if spec else describe(db, name, workspace).description if known else ""
        record(name, task or name, output, score, feedback=notes, workspace=workspace.root)
    given = Feedback(uuid.uuid4().hex[:12], name, output, score, notes, generation_id, now())
    memory.add_feedback(db, given)
    return given


def latest_feedback(db: Database, name: str, limit: int) -> list[Feedback]:
    return memory.latest_feedback(db, name, limit)
