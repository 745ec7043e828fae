"""What a run shows as artifacts in the Prefect UI."""

import json
from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal

from autoctx.core.bundle import Bundle, describe_change
from autoctx.core.text import score
from autoctx.knowledge import playbook
from autoctx.reports import morning
from autoctx.reports.markdown import fenced
from autoctx.reports.result import result_of
from autoctx.reports.run_files import report
from autoctx.store import bundles, generations, nights, runs, trials
from autoctx.store.database import Database

MOST_LINES = 300


@dataclass(frozen=True)
class Artifact:
    name: str
    type: Literal["progress", "table", "markdown"]
    data: str | float
    description: str


def of_search(db: Database, run_id: str, share: float | None) -> list[Artifact]:
    rows = generations.of_run(db, run_id, last=MOST_LINES)
    table = [
        {
            "Generation": row.generation_index,
            "Proposer": row.proposer or "-",
            "Parent": score(row.parent_score),
            "Child": score(row.mean_score if row.child else None),
            "Best draft": score(row.best_score),
            "Gate": row.gate_decision,
            "Change": playbook.inline(row.change),
        }
        for row in rows
    ]
    scores = Artifact(
        "scores", "table", json.dumps(table), "Scores on learn cases. They steer and prove nothing."
    )
    return [scores] if share is None else [_progress(share), scores]


def _progress(share: float) -> Artifact:
    return Artifact("progress", "progress", round(100 * share, 1), "How much of the nearest limit is used")


def of_night(db: Database, night_id: str, share: float) -> list[Artifact]:
    night = nights.get(db, night_id)
    if night.status == "running":
        return [_progress(share)]
    text = morning.markdown(morning.report_of(db, night), night.plan)
    return [_progress(share), Artifact("morning-report", "markdown", text, "The morning report")]


def of_ending(db: Database, run_id: str) -> list[Artifact]:
    with db.transaction():
        result, state = result_of(db, run_id), runs.state(db, run_id)
        trial = trials.get(db, state.trial) if state.trial is not None else None
        ends = (trial.served, trial.candidate) if trial else (state.opening, state.draft)
        before, after = (bundles.load(db, digest) for digest in ends)
        whole = report(db, run_id)
    standing = "Served" if result.promoted else "Not served"
    diff = [f"**{standing}:** {playbook.inline(describe_change(before, after))}", "", *_diff(before, after)]
    said = [line for line in result.summary() if line.startswith(("Verdict", "Before serving"))]
    verdict = [playbook.inline(line) for line in said] or ["The run ended before any trial had a verdict."]
    return [
        Artifact("playbook-diff", "markdown", "\n".join(diff), "What the run would change in the playbook"),
        Artifact("verdict", "markdown", "\n\n".join(verdict), "The trial on sealed cases"),
        Artifact("report", "markdown", whole, "The whole run"),
    ]


def _diff(before: Bundle, after: Bundle) -> list[str]:
    old, new = playbook.render(before, {}), playbook.render(after, {})
    lines = list(unified_diff(old, new, before.digest[:12], after.digest[:12], lineterm="", n=2))
    more = [f"... and {len(lines) - MOST_LINES:,} more lines"] if lines[MOST_LINES:] else []
    return fenced("\n".join(lines[:MOST_LINES] + more), "diff") if lines else []
