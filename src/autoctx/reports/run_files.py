"""Writes the folder runs/<run_id>/, and the experiments of `evolve` or `train` as git commits.

The commits go under refs/autoctx/, so no branch, index or file moves. A report that tells of a winner is
written again after each decision about it, or it would go on advising to use what was rolled back.
"""

import json
import re
import shlex
import subprocess
from collections.abc import Collection
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

from autoctx.core import training
from autoctx.core.case import Attempt
from autoctx.core.codec import decode, encode
from autoctx.core.examples import redacted_attempt
from autoctx.core.run import Generation, RunConfig
from autoctx.core.text import score
from autoctx.core.verdict import awaited_trial
from autoctx.core.workspace import Workspace
from autoctx.reports import campaign, files, history, study_files
from autoctx.reports.files import EventLog
from autoctx.reports.measures import NamedScore
from autoctx.reports.result import RunResult
from autoctx.reports.result_query import result_of, student_of
from autoctx.search import playbook
from autoctx.store import nights, runs, scenarios, trials
from autoctx.store.database import Database
from autoctx_runtime.bundle import Bundle
from autoctx_runtime.context import Context
from autoctx_runtime.errors import AutoctxError
from autoctx_runtime.view import Query, view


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
        result, rows, events = result_of(db, run_id), runs.generations(db, run_id), runs.events(db, run_id)
    lines = [
        f"# {playbook.inline(result.scenario)}",
        "",
        *(f"- {playbook.inline(line)}" for line in replace(result, named_scores=[]).summary()),
    ]
    lines += _named_scores(result.named_scores)
    lines += ["", "## Prompts", "", *files.fenced(result.diff, "diff")] if result.diff else []
    if warnings := dict.fromkeys(event.message for event in events if event.event == "warning"):
        lines += ["", "## Warnings", "", *(f"- {playbook.inline(warning)}" for warning in warnings)]
    lines += study_files.section(result.study, study_files.series_of(db, run_id)) if result.study else []
    lines += [
        "",
        "## Generations",
        "",
        "These scores are from a few learn cases each. They steer the search and prove nothing.",
        "A proposer changes the parent draft into a child, which the gate keeps (advance) or drops.",
        "Better and Worse count cases, and Elo rates a draft by all its rounds.",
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


def _named_scores(scores: list[NamedScore]) -> list[str]:
    if not scores:
        return []
    lines = ["", "## Named scores", "", "These are means on learn cases. Only the verdict is proof.", ""]
    lines += ["| Name | Served | Draft | Cases |", "|---" * 4 + "|"]
    for named in scores:
        name = playbook.inline(named.name).replace("|", "\\|")
        lines.append(f"| {name} | {score(named.served)} | {score(named.draft)} | {named.cases} |")
    return lines


def write_result(workspace: Workspace, db: Database, run_id: str) -> RunResult:
    """Write the files that tell of the verdict, which a person's decision can change after the run."""
    with db.transaction():
        result, text = result_of(db, run_id), report(db, run_id)
    files.write(workspace.runs / run_id / "report.md", text)
    files.write_json(workspace.runs / run_id / "artifacts" / "result.json", asdict(result))
    return result


def write_run(workspace: Workspace, db: Database, run_id: str) -> None:
    folder, result = workspace.runs / run_id, write_result(workspace, db, run_id)
    with db.transaction():
        rows, attempts = runs.generations(db, run_id), runs.attempts(db, run_id)
        known = scenarios.load_bundles(db, [result.draft, *(row.child or row.parent for row in rows)])
        events = runs.events(db, run_id)
    for row in rows:
        write_generation(workspace, row, known[row.child or row.parent])
    trace = [asdict(event) for event in events]
    for stored in attempts:
        place = {"generation_index": stored.generation_index, "stage": stored.stage, "bundle": stored.bundle}
        shown = encode(redacted_attempt(decode(Attempt, stored.attempt)))
        trace.append({"run_id": run_id, "event": "attempt", **place, **json.loads(shown)})
    files.write(folder / "trace.jsonl", "".join(map(files.json_line, trace)))
    if result.best_output is not None:
        files.write(folder / "artifacts" / "best_output.md", result.best_output)
    if result.study:
        config = runs.config(db, run_id)
        study_files.write_lineage(folder / "artifacts", db, run_id, config)
        if result.study.hardware and (series := study_files.series_of(db, run_id)):
            files.write(folder / "artifacts" / "shapes.svg", study_files.plot(result.study, series))
    files.write(folder / "artifacts" / "draft.md", str(Context(view(known[result.draft], Query()))))


def _git(place: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=place, input=stdin, capture_output=True)


def write_history(log: EventLog) -> None:
    """Write the experiments to git. The database has them all, so a failure here is only a warning."""
    config = runs.config(log.db, log.run_id)
    if not (config.gauge and config.gauge.metric):
        return
    if config.definition.plugin == training.PLUGIN and not runs.generations(log.db, log.run_id, last=1):
        return
    try:
        shown = _write(log.workspace, log.db, log.run_id, config)
    except (AutoctxError, OSError) as error:
        log.warn(f"The git history was not written: {error}. `autoctx rebuild` tries again.")
    else:
        if runs.last_event(log.db, log.run_id, "history_written") != {"log": shown}:
            log.emit("history_written", "Each experiment is a commit under refs/autoctx/.", log=shown)


def _write(workspace: Workspace, db: Database, run_id: str, config: RunConfig) -> str:
    """Write a study's history to git, and return the command that shows it. It repeats the same commits."""
    options, ws, git = json.loads(config.definition.options), workspace.root, ["git"]
    base, path = options["commit"], options["file"]
    if base and not _git(ws, "cat-file", "-e", base).returncode:
        path = _git(ws, "rev-parse", "--show-prefix").stdout.decode().removesuffix("\n") + path
    else:
        base, ws = "", workspace.runs / run_id / "history.git"
        ws.mkdir(parents=True, exist_ok=True)
        _git(ws, "init", "-q", "--bare")
        git += ["-C", workspace.show(ws)]
    refs = "refs/autoctx/" + re.sub(r"[^\w-]", "_", run_id)
    stream = _stream(db, run_id, refs, base, path, 0o111 & _mode(workspace.root / options["file"]))
    if (done := _git(ws, "fast-import", "--quiet", "--force", stdin=stream)).returncode:
        raise AutoctxError(done.stderr.decode(errors="replace")[:300].strip())
    return shlex.join([*git, "log", "-p", f"{base[:12]}..{refs}/best" if base else f"{refs}/best"])


def _mode(path: Path) -> int:
    return path.stat().st_mode if path.exists() else 0


def _stream(db: Database, run_id: str, refs: str, base: str, path: str, executable: int) -> bytes:
    state, rows = runs.state(db, run_id), [row for row in runs.generations(db, run_id) if row.child]
    when = int(datetime.fromisoformat(runs.get(db, run_id).created_at).timestamp())
    quoted = '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"'
    marks: dict[str, str] = {}
    parts: list[str] = []

    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    def commit(ref: str, bundle: str, parent: str, message: str) -> None:
        source = "".join(component.text for component in scenarios.load_bundle(db, bundle).of("source"))
        marks[bundle] = mark = f":{len(parts) + 1}"
        head = f"reset {refs}/{ref}\ncommit {refs}/{ref}\nmark {mark}\ncommitter autoctx <> {when} +0000\n"
        change = f"M {'755' if executable else '644'} inline {quoted}\n{data(source)}"
        parts.append(head + data(message.replace("\0", "")) + (f"from {parent}\n" if parent else "") + change)

    commit("start", rows[0].parent if rows else state.draft, base, "The program as the run found it")
    start = marks[rows[0].parent if rows else state.draft]
    for row in rows:
        if row.parent not in marks:
            commit(f"earlier/{row.parent[:12]}", row.parent, start, "A draft of an earlier run")
        kept = "kept" if row.gate_decision == "advance" else "discarded"
        message = f"{row.figures} ({kept})\n\n{row.change}\n\nProposed by the {row.proposer}: {row.reason}"
        commit(f"{kept}/{row.generation_index}", row.child or "", marks[row.parent], message)
    if state.draft not in marks:
        commit(f"earlier/{state.draft[:12]}", state.draft, start, "A draft of an earlier run")
    return "".join([*parts, f"reset {refs}/best\nfrom {marks[state.draft]}\n"]).encode()


def write_reports(workspace: Workspace, db: Database, scenario: str, trial_ids: Collection[int]) -> None:
    """Write the reports that tell of these trials. A live run or night writes its own as it ends."""
    with db.transaction():
        every = runs.of_kind(db, "improve")
        own = {run.run_id: run for run in every if run.scenario == scenario}
        tried = history.of_runs(db, [*own])
        told = {
            run_id
            for run_id, run in own.items()
            if awaited_trial(run.note) in trial_ids or any(trial.id in trial_ids for trial in tried[run_id])
        }
        trainings = runs.with_event(db, "student_trained")
        told |= {run_id for run_id in trainings if student_of(db, run_id).trial_run in told}
        of_night = {runs.state(db, run_id).night: run for run_id, run in own.items()}
        mornings = [
            night
            for night in nights.every(db)
            if night.status != "running"
            and (run := of_night.get(night.id))
            and (
                run.run_id in told
                or any(trial.id in trial_ids for trial in history.held_over(db, night, run, scenario))
            )
        ]
    for run in every:
        if run.run_id in told and run.status != "running":
            write_result(workspace, db, run.run_id)
    for night in mornings:
        campaign.write_report(workspace, db, night)


def write_earlier_reports(workspace: Workspace, db: Database, run_id: str) -> None:
    """Write the reports of the trials that this run finished for another, or whose winner it replaced."""
    with db.transaction():
        run, opening = runs.get(db, run_id), runs.state(db, run_id).opening
        servings = scenarios.servings(db, run.scenario)
        before = [serving for serving in servings if serving.created_at < run.created_at]
        replaced = before and servings[-1].bundle != opening and scenarios.origin_of(before).trial
        changed = [
            trial.id
            for trial in trials.of_scenario(db, run.scenario)
            if trial.run_id != run_id and (trial.updated_at >= run.created_at or trial.id == replaced)
        ]
    if changed:
        write_reports(workspace, db, run.scenario, changed)
