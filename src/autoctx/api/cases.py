"""Writes a scenario's records as a data file, after a judge has rated the unrated if it is given a rubric."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

from autoctx.core.case import Case
from autoctx.core.errors import CallError, Halt
from autoctx.core.memory import SUCCESS, Record
from autoctx.core.model import Spend
from autoctx.core.options import Limits, RunOptions, checked
from autoctx.core.text import brief, storable
from autoctx.core.workspace import Folder, Workspace
from autoctx.ledger.models import Models
from autoctx.memory.cases import UNRATED, is_among, rows_of
from autoctx.reports import files, training_data
from autoctx.reports.files import EventLog, Listener
from autoctx.reports.memory_pages import write_records
from autoctx.runtime.config import config_without_cases
from autoctx.runtime.context import cut_short, metered_run
from autoctx.runtime.sources.data import rubric_of
from autoctx.runtime.sources.load import judges, panel_for
from autoctx.scenarios.judge.judge import Judge
from autoctx.store import memory
from autoctx.store.cases import forgotten_rows
from autoctx.store.database import Database
from autoctx.store.scenarios import remembered_name
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count

MIN_SCORE = 0.8
BATCH = 64
JUDGE, REASON = "the judge ", "The judge said: "


@dataclass(frozen=True)
class Judged:
    model: str
    rated: int
    waiting: int
    """Those that it did not get to, or gave no grade."""
    spend: Spend
    note: str | None = None

    def lines(self) -> list[str]:
        lines = [
            f"The judge {self.model} rated {count(self.rated, 'record')}. Cost: {self.spend.describe()}."
        ]
        return lines + [f"Still to be rated: {self.waiting:,}. {self.note}"] * bool(self.waiting)


@dataclass(frozen=True)
class Written:
    scenario: str
    output: str
    rows: int
    with_answers: bool
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of records for each reason."""
    judged: Judged | None = None

    def lines(self) -> list[str]:
        lines = self.judged.lines() if self.judged else []
        kind = "with expected answers" if self.with_answers else "without expected answers"
        lines.append(f"Wrote {count(self.rows, 'row')} to {self.output}, {kind}.")
        lines += [f"Left out {count(number, 'record')}: {why}." for why, number in self.left_out.items()]
        if UNRATED in self.left_out and not self.judged:
            lines.append("With --rubric a judge rates the unrated, and --inputs-only writes every input.")
        scorer = "" if self.with_answers else " --rubric RUBRIC"
        return [*lines, f"Read it, and then: autoctx run {self.output}{scorer}"]


def cases(
    scenario: str,
    output: str | Path,
    *,
    rubric: str | None = None,
    min_score: float = MIN_SCORE,
    inputs_only: bool = False,
    workspace: Folder = None,
    on_event: Listener | None = None,
    **limits: Unpack[Limits],
) -> Written:
    """Write the records as a data file that `run` reads, with their identifiers replaced.

    An output is an expected answer only if it scored `min_score`. Where no input has an answer, the inputs
    are written alone.
    """
    ws, options = Workspace(workspace), checked(RunOptions, checked(Limits, limits))
    if not SUCCESS <= min_score <= 1:
        raise InputError(f"--min-score must be from {SUCCESS} to 1, since an answer below that has failed.")
    training_data.check_name(path := ws.path(output))
    refuse_other_content(path, lambda: _receipt(ws, path).exists())
    db = Database.of(ws)
    name = remembered_name(db, scenario)
    if not (records := _records(db, name)):
        raise InputError(f"{name} has no records. Add some with `autoctx memory record {name} --from FILE`.")
    judged = None
    if rubric is not None:
        judged = _judged(ws, name, records, rubric, options, on_event)
        write_records(ws, db, name)
        records = _records(db, name)
    rows, left_out = rows_of(records, min_score, answers=not inputs_only)
    if not (with_answers := bool(rows) and not inputs_only):
        rows, left_out = rows_of(records, min_score, answers=False)
    if not rows:
        raise InputError(f"No record of {name} can be a row. Each {next(iter(left_out))}.")
    training_data.write_rows(path, rows)
    files.write(_receipt(ws, path), "")
    return Written(name, ws.show(path), len(rows), with_answers, dict(left_out), judged)


def _receipt(ws: Workspace, path: Path) -> Path:
    """Return the mark that `cases` wrote this very content. A user's own rows have the same columns."""
    with path.open("rb") as file:
        return ws.runs / ".written" / hashlib.file_digest(file, "sha256").hexdigest()


def _records(db: Database, name: str) -> list[Record]:
    forgotten = forgotten_rows(db)
    return [record for record in memory.standing_records(db, name) if not is_among(record, forgotten)]


def refuse_other_content(path: Path, is_ours: Callable[[], bool]) -> None:
    """Refuse an `--output` that holds something, unless the command wrote that."""
    with suppress(InputError):
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return
        if path.is_file() and is_ours():
            return
    raise InputError(
        f"--output would replace {path.name}, which holds something else: this command did not write it "
        "in this workspace. Choose another name, or delete the file."
    )


def _judged(
    ws: Workspace,
    name: str,
    records: Sequence[Record],
    given: str,
    options: RunOptions,
    listener: Listener | None,
) -> Judged:
    """Rate the records that have an answer and no score, or a score by another judge or rubric."""
    rubric, spec = rubric_of(ws, storable(given))
    panel = replace(panel_for(ws, options["price"]), second=None)
    judge = Judge(panel, rubric, spec.prompt if spec else "")
    by = f"{JUDGE}{panel.judge.model} ({judge.identity[:6]})"
    due = [r for r in records if r.score is None or (r.rated_by.startswith(JUDGE) and r.rated_by != by)]
    due = [record for record in reversed(due) if record.output.strip()]  # under a cap, the latest come first
    config = config_without_cases(ws.settings, name, judges(panel), options)
    rated, note = 0, None
    with metered_run(ws, "judge", config, judge.identity, listener) as (log, models):
        for start in range(0, len(due), BATCH):
            done, note, stop = _rate(judge, by, due[start : start + BATCH], models, log, name, note)
            rated += done
            log.tick(f"{rated:,} of {len(due):,} rated")
            if stop:
                break
    return Judged(panel.judge.model, rated, len(due) - rated, models.accounts.spend, note)


def _rate(
    judge: Judge, by: str, batch: Sequence[Record], models: Models, log: EventLog, name: str, note: str | None
) -> tuple[int, str | None, bool]:
    """Rate a batch and store its grades. Returns their number, why any is missing, and whether to stop."""
    graded: list[Record] = []
    faults: list[CallError] = []

    def rate(record: Record) -> None:
        try:
            opinion = judge.opinion(Case(record.input, record.expected), record.output, models)
        except CallError as error:
            return faults.append(error)
        own = record.feedback.partition(REASON)[0].strip()
        reason = storable(REASON + opinion.reasoning) if opinion.reasoning else ""
        graded.append(replace(record, score=opinion.score, rated_by=by, feedback=f"{own}\n{reason}".strip()))

    try:
        models.ledger.gather(rate, batch)
    except Halt as halt:
        return len(graded), cut_short(halt), True
    finally:
        memory.rate_records(log.db, name, graded)
    note = f"The judge {brief(str(faults[0]), 300).rstrip('.')}." if faults else note
    unreachable = not graded and any(fault.__cause__ and not fault.refused for fault in faults)
    return len(graded), note, unreachable
