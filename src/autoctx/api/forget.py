"""Erases rows from what is served, the drafts, the history and the files.

The files go first, then one transaction changes the database, and then its file and all others are written
anew. So after a kill at any point, the same command finishes the work.
"""

import html
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import filterfalse
from pathlib import Path

from autoctx.api import backups, packages
from autoctx.api.bundles import bundle_of
from autoctx.api.workspace import rebuild
from autoctx.core import limits
from autoctx.core.case import Case
from autoctx.core.examples import example_marks, example_text
from autoctx.core.memory import Record
from autoctx.core.student import Routing, folder_of
from autoctx.core.workspace import Folder, Workspace
from autoctx.gates import promotion
from autoctx.memory.cases import redacted
from autoctx.orchestration.server import HISTORY, home
from autoctx.packages import skill
from autoctx.packages.package import parse
from autoctx.reports import files
from autoctx.reports.knowledge_files import playbook_path
from autoctx.runtime import promote
from autoctx.scenarios import registry
from autoctx.scenarios.data import rows, table
from autoctx.search import playbook
from autoctx.store import cases, erasures, journal, memory, nights, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx.store.erasures import Remnants, strings_in
from autoctx.store.scenarios import scenario_name
from autoctx_runtime.bundle import WORKED, Bundle, Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, mark_of, normalise

REWRITTEN = ("edits", "entries", "records", "topics", "tools", "playbook.md", "regressions.jsonl")
REWRITTEN_BUNDLES = ("bundles", "candidates", "promotions")
NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
ARCHIVES = (".tar.gz", ".tgz", ".zip")
ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt]")


def _text_of(path: Path) -> str:
    """Read a file with JSON's and HTML's escapes undone, as far as a search needs."""
    with suppress(OSError):
        if (
            path.is_file()
            and path.stat().st_size <= limits.PACKAGE
            and b"\0" not in (content := path.read_bytes())
        ):
            text = ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), content.decode(errors="replace"))
            return f" {html.unescape(text)}"
    return ""


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def remove_own(
    workspace: Workspace,
    db: Database,
    traces: Remnants,
    trainings: Collection[str],
    students: Collection[str],
) -> None:
    """Remove autoctx's own files. `active.json` stays until it is replaced, since production reads it."""
    for folder in (workspace.knowledge / name for name in scenarios.remembered(db)):
        for name in (*REWRITTEN, *(f"context_bundles/{kind}" for kind in REWRITTEN_BUNDLES)):
            _remove(folder / name)
    for name in (*(run.run_id for run in runs.every(db)), *(night.id for night in nights.every(db))):
        for path in _files_in(workspace.runs / name):
            if traces.found_in(_text_of(path)):
                path.unlink()
    for folder in (
        *(workspace.runs / name for name in trainings),
        *(folder_of(workspace.root, m) for m in students),
    ):
        _remove(folder)
    for log in home(workspace).glob("*.log"):
        if traces.found_in(_text_of(log)):
            log.write_bytes(b"")
    if (history := home(workspace) / HISTORY).is_file():
        erasures.scrub_prefect(history, traces)


def _files_in(folder: Path, but: Collection[Path] = ()) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        inner = (name for name in folders if Path(parent, name) not in but and name not in NOT_SEARCHED)
        folders[:] = sorted(name for name in inner if name not in (".git", ".venv"))
        yield from (Path(parent, name) for name in sorted(names))


def renew_copies(ws: Workspace, db: Database, traces: Remnants, copies: Remnants) -> list[str]:
    """Writes the snapshot and the exports again. Returns the files that still hold whole `copies`."""
    if (ws.root / "snapshot" / "attempts.parquet").is_file():
        backups.snapshot(workspace=ws.root)
    own, holders = (ws.runs, ws.knowledge), []
    for path in _files_in(ws.root, own):
        text = _text_of(path)
        if ('"scenario_name"' in text or "<!-- AUTOCTX_START" in text) and traces.found_in(text):
            with suppress(
                InputError, ValueError, KeyError, TypeError
            ):  # then it is named like any other file
                _renew_export(ws, db, path, traces)
        if path.name.endswith(ARCHIVES) and backups.is_backup(path):
            holders.append(path)
    holders += [path for path in _files_in(ws.root, own) if copies.found_in(_text_of(path))]
    return [ws.show(path) for path in holders]


def _renew_export(workspace: Workspace, db: Database, path: Path, traces: Remnants) -> None:
    content = path.read_bytes()
    for start, end in reversed(skill.spans(content, path.name).values()):
        first, *body, last = content[start:end].splitlines(keepends=True)
        left = [line for line in body if line.startswith(b"<!--") or not traces.found_in(f" {line.decode()}")]
        content = b"".join([content[:start], first, *left, last, content[end:]])
        path.write_bytes(content)
    if path.suffix == ".json":
        earlier = parse(content.decode("utf-8-sig"), str(path))
        name = earlier.scenario_name
        bundle = bundle_of(workspace, db, name, "served" if earlier.evidence.confirmed else "draft")
        package = packages.package_of(workspace, db, name, bundle)
        if path.name == skill.PACKAGE and (path.parent / skill.PAGE).exists():
            skill.write_skill(path.parent, package, workspace.root)
        else:
            files.write(path, package.to_json())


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

    def lines(self) -> list[str]:
        lines = [
            f"{'Would erase' if self.dry_run else 'Erased'} {count(self.rows, 'row')} of {self.scenario}."
        ]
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
    if missing:
        chosen = _missing(ws, db, name)
    else:
        chosen = [case for case, texts in _known_rows(db, name) if _is_named(case, texts, input, matching)]
    named = {case.mark for case in chosen}
    written, sources = _through_cases(db, named) if not missing else ([], set[str]())
    erasure = _Erasure(
        db, named | sources | {case.mark for case in written}, chosen + written, matching or ""
    )
    number = len((named | sources) - {case.mark for case in written})
    if dry_run:
        return Forgotten(name, number, dry_run=True)
    if not (chosen or missing or matching or mark_of(input or "") in cases.erased(db, "row")):
        raise InputError(f"{name} has no row with that input. --matching finds rows by a part of their text.")

    remove_own(ws, db, erasure.traces, erasure.trainings, erasure.students)
    journal.clear(db)
    _forget_global_notes(ws, db, erasure.traces)
    with db.transaction():
        _refuse_live_runs(db)
        amended = erasure.apply()
        cases.add_erasures(db, "row", [(mark, None) for mark in erasure.marks if not missing])
    db.compact()
    rebuild(ws, db)
    still_in = renew_copies(ws, db, erasure.traces, erasure.copies)
    return Forgotten(name, number, False, amended, len(erasure.entries), erasure.students, still_in)


def _refuse_live_runs(db: Database) -> None:
    if live := next((run.run_id for run in runs.every(db) if run.status == "running"), None):
        raise InputError(
            f"The run {live} is live, and would write the rows again. First: autoctx stop {live}"
        )


def _known_rows(db: Database, name: str) -> Iterable[tuple[Case, list[str | None]]]:
    """Yield a scenario's rows, records and examples, each with the texts that a search reads."""
    for case in (own := cases.of_scenario(db, name)):
        yield case, [case.input, case.expected, None if case.has_twins else case.group]
    for record, said in (found[1:] for found in _records(db) if found[0] == name):
        yield Case(record.input, record.expected), [record.expected, *said]
    saved, taken = scenarios.find(db, name), {mark for case in own for mark in example_marks(case)}
    held = [edit.edited for edit in scenarios.edits(db, name)]
    held += [saved.draft, scenarios.served(db, name)] if saved else []
    for example in {e for bundle in scenarios.load_bundles(db, held).values() for e in bundle.of(*WORKED)}:
        if mark_of(example.text) not in taken:  # a person wrote it, or it was imported
            yield Case(example.text, example.answer), [example.text, example.answer]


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

    def __init__(self, db: Database, marks: Collection[str], chosen: Sequence[Case], phrase: str) -> None:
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
            (texts if record.mark in marks else kept).extend(said)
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

    @staticmethod
    def _marks(found: Iterable[Case]) -> set[str]:
        return {mark for case in found for mark in example_marks(case)}

    def _trained_on_them(self, run_id: str) -> bool:
        definition = runs.config(self._db, run_id).definition
        taught = json.loads(definition.options)["examples"] if definition.plugin == registry.RECIPE else ""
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
