"""The folder runs/<run_id>/."""

import json
from dataclasses import asdict

from autoctx.core.bundle import Bundle
from autoctx.core.context import Context
from autoctx.core.run import Generation
from autoctx.core.text import score
from autoctx.core.workspace import Workspace
from autoctx.knowledge import playbook
from autoctx.reports import files, study_files
from autoctx.reports.result import result_of
from autoctx.retrieval.query import Query
from autoctx.retrieval.view import view
from autoctx.store import bundles, generations, runs
from autoctx.store.database import Database


def write_generation(workspace: Workspace, row: Generation, bundle: Bundle) -> None:
    folder = workspace.runs / row.run_id / "generations" / str(row.generation_index)
    precedents = bundle.of("precedent")  # too many to repeat for each generation
    outline = {"components": bundle.without(*precedents).manifest(), "precedents": len(precedents)}
    files.write_json(folder / "strategy.json", bundle.strategy or {"digest": bundle.digest} | outline)
    analysis = "\n".join(playbook.inline(line) for line in row.analysis.split("\n"))
    files.write(folder / "analysis.md", f"# Generation {row.generation_index}\n\n{analysis}")
    files.write_json(
        folder / "score.json", {key: value for key, value in asdict(row).items() if key != "analysis"}
    )


def report(db: Database, run_id: str) -> str:
    with db.transaction():
        result, rows, events = result_of(db, run_id), generations.of_run(db, run_id), runs.events(db, run_id)
    lines = [
        f"# {playbook.inline(result.scenario)}",
        "",
        *(f"- {playbook.inline(line)}" for line in result.summary()),
    ]
    if warnings := dict.fromkeys(event.message for event in events if event.event == "warning"):
        lines += ["", "## Warnings", "", *(f"- {playbook.inline(warning)}" for warning in warnings)]
    lines += study_files.section(result.study, study_files.series_of(db, run_id)) if result.study else []
    lines += [
        "",
        "## Generations",
        "",
        "These scores are from a few learn cases each. They steer the search and prove nothing.",
        "",
    ]
    lines += [
        "| Generation | Proposer | Change | Parent | Child | Better | Worse | Elo | Gate |",
        "|---" * 9 + "|",
    ]
    for row in rows:
        cells = [row.generation_index, row.proposer or "-", playbook.inline(row.change).replace("|", "\\|")]
        scores = [score(row.parent_score), score(row.mean_score if row.child else None)]
        figures = [*playbook.inline(row.figures).split(" -> "), "-"][:2]
        cells += [*(figures if row.figures else scores), row.wins, row.losses]
        lines.append("| " + " | ".join(map(str, [*cells, round(row.elo), row.gate_decision])) + " |")
    return "\n".join(lines) + "\n"


def write_run(workspace: Workspace, db: Database, run_id: str) -> None:
    folder = workspace.runs / run_id
    with db.transaction():
        result, text = result_of(db, run_id), report(db, run_id)
        rows, attempts = generations.of_run(db, run_id), generations.attempts(db, run_id)
        known = bundles.load_all(db, [result.draft, *(row.child or row.parent for row in rows)])
        events = runs.events(db, run_id)
    for row in rows:
        write_generation(workspace, row, known[row.child or row.parent])
    trace = [asdict(event) for event in events]
    for stored in attempts:
        place = {"generation_index": stored.generation_index, "stage": stored.stage, "bundle": stored.bundle}
        trace.append({"run_id": run_id, "event": "attempt", **place, **json.loads(stored.attempt)})
    files.write(folder / "trace.jsonl", "".join(map(files.json_line, trace)))
    files.write(folder / "report.md", text)
    files.write_json(folder / "artifacts" / "result.json", asdict(result))
    if result.best_output is not None:
        files.write(folder / "artifacts" / "best_output.md", result.best_output)
    if result.study:
        config = runs.config(db, run_id)
        study_files.write_lineage(folder / "artifacts", db, run_id, config)
        if result.study.hardware and (series := study_files.series_of(db, run_id)):
            files.write(folder / "artifacts" / "shapes.svg", study_files.plot(result.study, series))
    files.write(folder / "artifacts" / "draft.md", str(Context(view(known[result.draft], Query()))))
