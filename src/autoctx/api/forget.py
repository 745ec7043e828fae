"""Erases rows from what is served, the drafts, the history and the files.

The files go first, then one transaction changes the database, and then its file and all others are written
anew. So after a kill at any point, the same command finishes the work.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import filterfalse

from autoctx.api.remnants import clean_copies, remove_own, renew_copies
from autoctx.api.workspace import rebuild
from autoctx.core.case import Case
from autoctx.core.examples import example_marks, example_text
from autoctx.core.memory import Record
from autoctx.core.student import Routing
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import promotion
from autoctx.memory.cases import redacted
from autoctx.reports.knowledge_files import playbook_path
from autoctx.runtime import promote
from autoctx.scenarios import registry
from autoctx.scenarios.data import rows, table
from autoctx.search import playbook
from autoctx.store import cases, erasures, journal, memory, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.erasures import Remnants, strings_in
from autoctx.store.scenarios import scenario_name
from autoctx_runtime.bundle import WORKED, Bundle, Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, mark_of, normalise

SHORTEST_MATCH = 3
WITHOUT_ROWS = ("choices", "strategy", "loading", "source", "reasoning", "model")


@dataclass(frozen=True)
class Forgotten:
    scenario: str
    rows: int
    dry_run: bool = False
    amended: list[str] = field(default_factory=list)
    """The scenarios whose served bundle has changed."""
    entries: int = 0
    """Lessons and the like that quoted the rows, and went with them."""
    students: list[str] = field(default_factory=list)
    """Those that were trained on the rows, and are deleted."""
    still_in: list[str] = field(default_factory=list)
    """Files of the user's own that hold them."""
    also_in: list[str] = field(default_factory=list)
    """The other scenarios whose rows or records held the text."""

    def lines(self) -> list[str]:
        names = " and ".join([self.scenario, *self.also_in])
        lines = [f"{'Would erase' if self.dry_run else 'Erased'} {count(self.rows, 'row')} of {names}."]
        lines += [f"{name} now serves an amended bundle." for name in self.amended]
        lines += [f"Dropped {count(self.entries, 'lesson')} that quoted them."] * bool(self.entries)
        lines += [f"Deleted the student {model}, which was trained on them." for model in self.students]
        lines += [f"Still in {path}, which is yours to edit or delete." for path in self.still_in]
        return lines


def forget(
    scenario: str,
    *,
    input: str | None = None,
    matching: str | None = None,
    missing: bool = False,
    dry_run: bool = False,
    workspace: Folder = None,
) -> Forgotten:
    """Erases the row with this `input`, those `matching` a text, or those now `missing` from the data."""
    if (input is not None) + (matching is not None) + missing != 1:
        raise InputError("Say which rows to forget, with one of --input, --matching and --missing.")
    if matching is not None and len(matching.strip()) < SHORTEST_MATCH:
        raise InputError(
            f"--matching needs at least {SHORTEST_MATCH} characters, or it would erase most rows."
        )
    ws = Workspace(workspace)
    db = Database.of(ws)
    if (name := scenario_name(db, scenario)) not in scenarios.remembered(db):
        scenarios.get(db, name)
    _refuse_live_runs(db)
    for known in scenarios.names(db):
        playbook.adopt(db, known, playbook_path(ws, known))
    found = _Chosen({name: _missing(ws, db, name)}) if missing else _choose(db, name, input, matching)
    chosen = [case for own in found.rows.values() for case in own]
    named = {case.mark for case in chosen}
    written, sources = _through_cases(db, named) if not missing else ([], set[str]())
    derived = {case.mark for case in written}
    marks = named | sources | derived
    erasure = _Erasure(db, marks, chosen + written, found, matching or "")
    number = len((named | sources) - derived) + len(found.records)
    others = sorted({*(other for other, own in found.rows.items() if own), *found.records.values()} - {name})
    if dry_run:
        return Forgotten(name, number, dry_run=True, also_in=others)
    if not (chosen or missing or matching or mark_of(input or "") in cases.erased(db, "row")):
        raise InputError(f"{name} has no row with that input. --matching finds rows by a part of their text.")

    remove_own(ws, db, erasure.traces, erasure.trainings, erasure.students)
    outside = clean_copies(ws, erasure.traces, erasure.copies)
    journal.clear(db)
    _forget_global_notes(ws, db, erasure.traces)
    with db.transaction():
        _refuse_live_runs(db)
        amended = erasure.apply()
        cases.add_erasures(db, "row", [(mark, None) for mark in marks if not missing])
        cases.add_erasures(db, "answered", [(case.mark, None) for case in found.answered])
        cases.add_erasures(db, "record", [(record, None) for record in found.records])
    db.compact()
    rebuild(ws, db)
    still_in = renew_copies(ws, db, outside)
    return Forgotten(name, number, False, amended, len(erasure.entries), erasure.students, still_in, others)


def _refuse_live_runs(db: Database) -> None:
    if live := next((run.run_id for run in runs.every(db) if run.status == "running"), None):
        raise InputError(
            f"The run {live} is live, and would write the rows again. First: autoctx stop {live}"
        )


@dataclass(frozen=True)
class _Chosen:
    rows: dict[str, list[Case]]
    """By scenario. Whatever has the input of one of them goes."""
    records: dict[str, str] = field(default_factory=dict)
    """The ids of records that go alone, since other customers have asked the same, with their scenarios."""
    answered: list[Case] = field(default_factory=list)
    """The rows that `cases` made of those, with an answer that no other record gave."""


def _choose(db: Database, name: str, given: str | None, matching: str | None) -> _Chosen:
    """Find what is to be erased. A text is looked for under every scenario."""
    names = scenarios.remembered(db) if matching else [name]
    found = _Chosen(
        {
            n: [case for case, texts in _known_rows(db, n) if _is_named(case, texts, given, matching)]
            for n in names
        }
    )
    hits, others = [], []
    for scenario, record, said in _records(db):
        if scenario in names and _is_named(Case(record.input), [record.expected, *said], given, matching):
            hits.append((scenario, record))
        elif matching:
            others.append(record)
    shared = {record.mark for _, record in hits} & {record.mark for record in others}
    for scenario, record in hits:
        if record.mark in shared:
            found.records[record.id] = scenario
        else:
            found.rows[scenario].append(Case(record.input, record.expected))
    own = _as_rows(r for _, r in hits if r.mark in shared) - _as_rows(r for r in others if r.mark in shared)
    known = [*cases.every(db), *(case for named in found.rows.values() for case in named)] if own else []
    found.answered.extend(dict.fromkeys(case for case in known if (case.mark, case.expected) in own))
    for rows_of_one in found.rows.values():  # such a row may hold the text too, and must not take the others
        rows_of_one[:] = [case for case in rows_of_one if (case.mark, case.expected) not in own]
    return found


def _as_rows(records: Iterable[Record]) -> set[tuple[str, str]]:
    """Return the marks and answers of the rows that `cases` may write for these records."""
    return {
        (mark_of(form), answer.strip())
        for shown in map(redacted, records)
        for form in shown.forms
        for answer in (shown.output, shown.expected)
    }


def _known_rows(db: Database, name: str) -> Iterable[tuple[Case, list[str | None]]]:
    """Yield a scenario's rows, its students' and its examples, each with the texts that a search reads."""
    taught = {_taught(db, run.run_id, name) for run in runs.every(db)}
    own = cases.of_scenario(db, name) + [case for digest in taught for case in cases.load(db, digest)]
    for case in own:
        yield case, [case.input, case.expected, None if case.has_twins else case.group]
    saved, taken = scenarios.find(db, name), {mark for case in own for mark in example_marks(case)}
    held = [edit.edited for edit in scenarios.edits(db, name)]
    held += [saved.draft, scenarios.served(db, name)] if saved else []
    for example in {e for bundle in scenarios.load_bundles(db, held).values() for e in bundle.of(*WORKED)}:
        if mark_of(example.text) not in taken:  # a person wrote it, or it was imported
            yield Case(example.text, example.answer), [example.text, example.answer]


def _taught(db: Database, run_id: str, scenario: str | None = None) -> str:
    """Return the set of cases that a run taught a student, of that `scenario` if one is named."""
    definition = runs.config(db, run_id).definition
    options = json.loads(definition.options) if definition.plugin == registry.RECIPE else None
    return options["examples"] if options and scenario in (None, options["scenario"]) else ""


def _records(db: Database) -> Iterator[tuple[str, Record, list[str]]]:
    """Yield every record, between its scenario and its texts.

    A system prompt is not among those: it is shown to every customer, and may quote another's row.
    """
    said = {
        (scenario, name): [
            text for c in calls for text in (c.error, *(t.text for t in c.turns if t.role != "system"))
        ]
        for scenario, name, calls in memory.all_calls(db)
    }
    for scenario, record in memory.all_records(db):
        own = [record.input, record.output, record.feedback, record.scores]
        yield scenario, record, [*filter(None, own + said.get((scenario, record.id), []))]


def _through_cases(db: Database, named: Collection[str]) -> tuple[list[Case], set[str]]:
    """Return the rows that `cases` writes for the named records, and the records behind the named rows.

    Records that differ only in their identifiers share a row, which stays while one of them does.
    """
    forms = [(r.mark, [Case(text) for text in redacted(r).forms]) for _, r in memory.all_records(db) if named]
    sources = {mark for mark, written in forms if mark in named or any(row.mark in named for row in written)}
    shared = {row.mark for mark, written in forms if mark not in sources for row in written} | sources
    return [
        row for mark, written in forms if mark in sources for row in written if row.mark not in shared
    ], sources


def _is_named(case: Case, texts: list[str | None], given: str | None, matching: str | None) -> bool:
    if matching is None:  # an input of several columns is named by any of them
        return mark_of(given or "") in (case.mark, *map(mark_of, strings_in(case.input)))
    wanted = normalise(matching)
    return any(wanted in normalise(text) for text in (*filter(None, texts), *strings_in(texts)))


def _missing(workspace: Workspace, db: Database, name: str) -> list[Case]:
    saved = scenarios.get(db, name).definition
    options = registry.options_of(saved)
    if options is None or saved.plugin != registry.DATA or options.family:
        raise InputError(f"--missing is for a scenario that is made from rows, and {name} is not.")
    if options.path:
        read = table.read_table(workspace.root / options.path, options.columns.names)
        wanted = replace(options.columns, expected="", group=None, must_pass=None)
        today = rows.to_cases(read, table.resolve(read, wanted, needs_answers=False), workspace.settings)
    else:
        today = cases.load(db, saved.learn) + cases.load(db, saved.sealed)
    marks = {case.mark for case in today}
    return [case for case in cases.of_scenario(db, name) if case.mark not in marks]


def _forget_global_notes(workspace: Workspace, db: Database, traces: Remnants) -> None:
    """Erase the matching global notes, which the next run would otherwise copy in again."""
    if workspace.global_database.is_file() and (ids := erasures.notes_with(db, traces)):
        erasures.delete_notes(shared := Database(workspace.global_database), ids)
        shared.compact()


def _texts(case: Case) -> list[str]:
    return [*filter(None, [case.input, case.expected, None if case.has_twins else case.group])]


class _Erasure:
    """One erasure. Its rows go under every scenario's name, since they are stored by their content."""

    def __init__(
        self,
        db: Database,
        marks: Collection[str],
        chosen: Sequence[Case],
        found: _Chosen,
        phrase: str,
    ) -> None:
        self._lone, self._inputs = found.records, set(marks)
        marks = {*marks, *(case.mark for case in found.answered)}
        self._db, self.marks, self._bundles = db, marks, scenarios.load_bundles(db)
        stored = cases.every(db)
        gone, staying = (
            [*chosen, *(c for c in stored if c.mark in marks)],
            [c for c in stored if c.mark not in marks],
        )
        inputs = [text for case in gone for text in (case.input, example_text(case))]
        texts = inputs + [text for case in gone for text in _texts(case)]
        kept = [text for case in staying for text in (*_texts(case), example_text(case))]
        for _, record, said in _records(db):
            (texts if self._takes(record) else kept).extend(said)
        inputs += [case.expected or "" for case in found.answered]
        self.copies = Remnants.whole(inputs, kept, phrase)
        pinned = {c.text for bundle in self._bundles.values() for c in bundle.components if c.pinned}
        # A word that the user happens to have written too is no trace.
        names = Remnants.naming(texts, kept, phrase)
        own = [*erasures.own_texts(db), *pinned, *filterfalse(names.found_in, erasures.own_lessons(db))]
        kept += filterfalse(self.copies.found_in, strings_in(own))
        self.traces = Remnants.of(texts, kept, phrase)
        # Rows that differ only in their identifiers share an example, which stays while one of them does.
        self._examples = self._marks(gone) - self._marks(staying)
        self.trainings = [run.run_id for run in runs.every(db) if self._trained_on_them(run.run_id)]
        trained = (runs.last_event(db, run_id, "student_trained") for run_id in self.trainings)
        self.students: list[str] = [event["model"] for event in trained if event]
        self.entries: set[Component] = set()

    def _takes(self, record: Record) -> bool:
        return record.id in self._lone or record.mark in self._inputs

    @staticmethod
    def _marks(found: Iterable[Case]) -> set[str]:
        return {mark for case in found for mark in example_marks(case)}

    def _trained_on_them(self, run_id: str) -> bool:
        taught = _taught(self._db, run_id)
        return any(
            case.mark in self.marks or case.mark in self._examples for case in cases.load(self._db, taught)
        )

    def _left_of(self, part: Component) -> Component | None:
        if part.kind in WORKED:
            quoted = bool(part.working) and self.traces.found_in(part.working)
            return None if quoted or mark_of(part.text) in self._examples else part
        if part.kind == "student":
            return None if Routing(**json.loads(part.text)).model in self.students else part
        if part.kind in WITHOUT_ROWS or (
            not self.traces.found_in(f"{part.text}\n{part.topic}") and not self.traces.found_in(part.answer)
        ):
            return part
        if part.pinned or part.kind in ("output", "prompt"):
            return replace(part, text=self.traces.erased_from(part.text))
        self.entries.add(part)
        return None

    def apply(self) -> list[str]:
        """Erase, and return the scenarios whose served bundle has changed. Use it in a transaction."""
        db, renamed = self._db, self._erase_bundles(cache(self._left_of))
        changed = {*renamed, *cases.erase(db, self.marks)}
        for trial in trials.every(db):
            if trial.state != "closed" and changed & {trial.incumbent, trial.candidate, trial.case_set}:
                so_far = promotion.verdict(trials.pairs(db, trial.id), trial.rule)
                trials.set_state(db, trial.id, "closed", promote.too_late(so_far))
        amended = [name for name in scenarios.names(db) if scenarios.served(db, name) in renamed]
        for name in amended:
            scenarios.serve(db, name, "amend", renamed[scenarios.served(db, name)])
        erasures.follow_drafts(db, renamed)
        erasures.delete_notes(db, erasures.notes_with(db, self.traces))
        erasures.delete_records(
            db, {record.id for _, record in memory.all_records(db) if self._takes(record)}
        )
        erasures.scrub(db, self.marks, self.traces, self.trainings)
        return amended

    def _erase_bundles(self, left_of: Callable[[Component], Component | None]) -> dict[str, str]:
        """Erase from the bundles, and return the digest of what is left of each that has changed."""
        left = {
            name: Bundle(tuple(filter(None, map(left_of, b.components)))) for name, b in self._bundles.items()
        }
        changed = {name: bundle for name, bundle in left.items() if bundle != self._bundles[name]}
        for name, bundle in changed.items():
            scenarios.overwrite_bundle(self._db, name, bundle)
            scenarios.save_bundle(self._db, bundle, name, "amend")
        renamed = {name: bundle.digest for name, bundle in changed.items()}
        cases.add_erasures(self._db, "bundle", renamed.items())
        return renamed
