"""Writes the folder knowledge/<scenario>/. Nothing is ever run or imported from its tools/."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from autoctx.core.errors import explained
from autoctx.core.run import Generation
from autoctx.core.text import score
from autoctx.core.workspace import Workspace
from autoctx.reports import files, live_file
from autoctx.reports.files import link, section, write_page
from autoctx.reports.history import History, history_of
from autoctx.reports.memory_pages import write_pages, write_records
from autoctx.search import playbook
from autoctx.search.curation import harmful
from autoctx.search.playbook import inline
from autoctx.search.proposers import PRECEDENTS, Policy
from autoctx.store import runs, scenarios
from autoctx.store.database import Database
from autoctx_runtime.bundle import ADVICE, Bundle, tool_file
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.text import count

HEADER = "# Written by a model, and run only in a sandbox. This is a copy: editing it changes nothing."


def write_tools(folder: Path, served: Bundle, draft: Bundle) -> None:
    """Write the tools. A file is named by its content, so one that is there already is left as it is."""
    folder.mkdir(exist_ok=True)
    index, standing = folder / "index.md", served.of("program")
    groups = {
        "Served": standing,
        "In the draft, unconfirmed": [p for p in draft.of("program") if p not in standing],
    }
    lines = []
    for title, programs in groups.items():
        lines += section(title, [link(tool_file(p), folder / tool_file(p), index) for p in programs])
        for program in (p for p in programs if not (folder / tool_file(p)).exists()):
            examples = [f"# {json.dumps(example)}" for example in json.loads(program.answer)]
            text = [HEADER, "", program.text, "", "", "# Its own examples, which it passed:", *examples, ""]
            files.write(folder / tool_file(program), "\n".join(text))
    if lines or index.exists():
        write_page(index, "Tools", lines or ["", "None is in use."])


LISTED = 15
Changes = list[tuple[Generation, Bundle]]
"""Each generation that had a child, and what that added."""


def playbook_path(workspace: Workspace, name: str) -> Path:
    return workspace.knowledge / name / "playbook.md"


def write_knowledge(workspace: Workspace, db: Database, name: str) -> None:
    """Write a scenario's files. One that has only records and notes has no playbook yet."""
    policy = Policy.of(workspace.settings)
    if scenarios.find(db, name):
        _write_playbook(workspace, db, name, policy)
    with db.transaction():
        write_records(workspace, db, name)
        write_pages(workspace, db, name, playbook.current_draft(db, name, policy))


def write_after_change(workspace: Workspace, db: Database, name: str, stale: str) -> None:
    with stored_already(stale):
        write_knowledge(workspace, db, name)


@contextmanager
def stored_already(stale: str) -> Iterator[None]:
    """Guard the writing of a change that is stored. A failure begins with `stale`, which says what stands."""
    try:
        yield
    except (AutoctxError, OSError) as error:
        raise AutoctxError(f"{stale} {explained(error)} Then run `autoctx rebuild`.") from error


def _write_playbook(workspace: Workspace, db: Database, name: str, policy: Policy) -> None:
    """Write the playbook. A person's edit and the new text are committed before the file is replaced."""
    path = playbook_path(workspace, name)
    while True:
        found = playbook.adopt(db, name, path)
        with db.transaction():
            live_file.still_running(db, name, read_rows=True)
            history, rows = history_of(db, name), runs.generations_of_scenario(db, name)
            draft = playbook.current_draft(db, name, policy)
            edits, served = scenarios.edits(db, name), scenarios.load_bundle(db, history.served)
            text = _playbook(history, _changes(db, rows), served, draft, edits)
            scenarios.add_playbook(db, name, text, history.served)
        with db.transaction():  # its lock keeps another writer from putting an older bundle back
            if scenarios.served(db, name) != history.served or found != (
                path.read_bytes() if path.is_file() else None
            ):
                continue
            for edit in edits:
                files.write(path.parent / "edits" / f"{edit.digest}.md", edit.content)
            files.write(path, text)
            for source in served.of("source"):
                files.write(path.parent / source.topic, source.text)
            _write_prompts(db, path.parent / "prompts", history, served)
            _write_bundles(db, workspace.active_file(name), history, rows, draft)
        break
    hints = [playbook.entry(hint) for hint in served.of("hint")]
    header = ["# Hints", "", "A copy of the served hints. To change them, edit playbook.md.", ""]
    files.write(
        path.parent / "hints.md", "\n".join(header + playbook.marked("COMPETITOR_HINTS", hints)) + "\n"
    )
    write_tools(path.parent / "tools", served, draft)


def _write_prompts(db: Database, folder: Path, history: History, served: Bundle) -> None:
    """Write the served prompts, and remove those that were served before."""
    if folder.exists():
        earlier = scenarios.bundle_outlines(db, (serving.bundle for serving in history.servings))
        for name in {name for bundle in earlier.values() for name in bundle.prompts} - served.prompts.keys():
            (folder / f"{name}.md").unlink(missing_ok=True)
    for name, text in served.prompts.items():
        files.write(folder / f"{name}.md", text)


def _changes(db: Database, rows: list[Generation]) -> Changes:
    tried = [(row, [row.parent, row.child]) for row in rows if row.child]
    outlines, found = scenarios.bundle_outlines(db, (digest for _, both in tried for digest in both)), []
    for row, (parent, child) in tried:
        known = scenarios.load_bundles(db, [parent, child]) if row.proposer == PRECEDENTS else outlines
        found.append((row, Bundle(tuple(known[child].changes_from(known[parent])[0]))))
    return found


def _write_bundles(
    db: Database, active: Path, history: History, rows: list[Generation], draft: Bundle
) -> None:
    """Write the bundles. An earlier draft's file is named by its content, so it is written only once."""
    parents = scenarios.bundle_parents(db)

    def manifest(digest: str) -> dict[str, object]:
        bundle = scenarios.load_bundle(db, digest)
        return {
            "format_version": bundle.format_version,
            "digest": digest,
            "parent": parents[digest],
            "components": bundle.manifest(),
        }

    folder = active.parent
    for name in ("candidates", "promotions"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    current = {history.served, draft.digest}
    earlier = {row.parent for row in rows if row.child} | {serving.bundle for serving in history.servings}
    earlier |= {row.child for row in rows if row.child and row.gate_decision == "advance"}
    for digest in current | earlier | {trial.candidate for trial in history.trials}:
        if not (path := folder / "bundles" / f"{digest}.json").exists() or digest in current:
            files.write_json(path, manifest(digest))
    candidates = ({draft.digest} - {history.served}) | {trial.candidate for trial in history.trials}
    for path in (folder / "candidates").glob("*.json"):
        if path.stem in parents and path.stem not in candidates:  # an earlier draft
            path.unlink()
    for digest in candidates:
        verdicts = [asdict(t.verdict) for t in history.trials if t.candidate == digest and t.verdict]
        proven = any(verdict["decision"] == "promoted" for verdict in verdicts)
        status = "served" if digest == history.served else "promoted" if proven else "unconfirmed"
        files.write_json(
            folder / "candidates" / f"{digest}.json",
            {"status": status, "verdicts": verdicts} | manifest(digest),
        )
    for serving in history.servings:
        if serving.action != "baseline":
            trial = next((asdict(trial) for trial in history.trials if trial.id == serving.trial), None)
            files.write_json(
                folder / "promotions" / f"{serving.number:04}.json", asdict(serving) | {"trial": trial}
            )
    content = {"scenario": history.scenario, "standing": history.standing} | manifest(history.served)
    content |= {"proved_with": history.proved_with} if history.proved_with else {}
    live = live_file.section(db, history.scenario)
    files.write_json(active, content | ({"live": live} if live else {}))


def _playbook(
    history: History, changes: Changes, served: Bundle, draft: Bundle, edits: list[scenarios.Edit]
) -> str:
    lines = [
        f"# Playbook: {inline(history.scenario)}",
        "",
        f"Served: {history.served[:12]}, {history.standing}.",
    ]
    if served.model:
        lines += ["", f"It is for the model {inline(served.model)}, which your agent has to call."]
    if draft.teacher != served.teacher:
        lines += ["", f"The draft {draft.digest[:12]} is unconfirmed. `autoctx context --draft` prints it."]
    lines += [
        "",
        "You may edit this file. Your change joins the draft, and is served once a trial confirms it.",
        "The [index](index.md) leads to each entry's evidence.",
        "",
    ]
    lines += playbook.render(served, _evidence(history, changes))

    def outcome(row: Generation) -> str:
        scores = inline(row.figures) or f"{score(row.parent_score)} to {score(row.mean_score)}"
        return (
            f"- {inline(row.change)}: {scores}, better on "
            f"{row.wins} and worse on {row.losses} of {count(row.cases, 'case')}; {inline(row.reason)} "
            f"({_place(row)})"
        )

    lost = [(row, added) for row, added in changes if row.gate_decision == "rollback"]
    dead = [c for row, added in lost for c in (*added.of("strategy"), *harmful(row, added.components))]
    sections = {
        "What worked on learn cases": [outcome(row) for row, _ in changes if row.gate_decision == "advance"],
        "What failed": [outcome(row) for row, _ in lost],
        "Dead ends": [f"- {component.kind}: {inline(component.text)}" for component in dead],
        "Your edits": [f"- edits/{edit.digest}.md: {_fate(edit)}" for edit in edits],
    }
    for title, entries in sections.items():
        lines += ["", f"## {title}", "", *entries[-LISTED:]] if entries else []
    return "\n".join(lines) + "\n"


def _fate(edit: scenarios.Edit) -> str:
    if edit.base == edit.edited:
        return "kept as a copy, but no change could be read from it; is it saved as UTF-8?"
    return (
        "has had its round, or was replaced by a later save"
        if edit.tried
        else "in the draft; the next run gives it a round"
    )


def _place(row: Generation) -> str:
    return f"run {inline(row.run_id)}, generation {row.generation_index}"


def _evidence(history: History, changes: Changes) -> dict[str, str]:
    notes = {}
    for row, change in changes:
        if row.gate_decision == "advance":
            for added in change.components:
                cases = " ".join(case[:8] for case in row.evidence) if added.kind in ADVICE else ""
                notes[added.id] = f"{_place(row)}, {row.reason}" + (f", from cases {cases}" if cases else "")
    for trial in history.trials:
        for component, label in trial.credit.items():
            notes[component] = "; ".join(
                filter(None, [notes.get(component), f"{label} credit in trial {trial.id}"])
            )
    return notes
