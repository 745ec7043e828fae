"""knowledge/<scenario>/records/: a page for each day of real work, and the regression cases."""

from collections.abc import Collection

from autoctx.core.memory import Record
from autoctx.core.text import brief
from autoctx.core.workspace import Workspace
from autoctx.knowledge.playbook import inline
from autoctx.reports import files
from autoctx.reports.markdown import link, write_page
from autoctx.store import cases, records
from autoctx.store.database import Database


def _line(record: Record, sealed: Collection[str]) -> str:
    start = f"- {record.finished_at[11:19]} `{record.id}`"
    if record.mark in sealed:
        return f"{start} is a sealed case, and is not shown."
    fields = {"subtask": record.subtask, "expected": record.expected, "feedback": record.feedback}
    extra = "".join(f"; {name}: {inline(brief(text, 200))}" for name, text in fields.items() if text)
    state = "withdrawn" if record.withdrawn else f"scored {record.score:g}"
    return (
        f"{start} {state}: {inline(brief(record.input, 200))} -> {inline(brief(record.output, 200))}{extra}"
    )


def write_records(workspace: Workspace, db: Database, name: str, only: Collection[str] | None = None) -> None:
    """`only` names the days that have changed."""
    index = workspace.knowledge / name / "records" / "index.md"
    with db.transaction():  # its lock keeps one recorder from writing over a later one's page
        days = records.days(db, name)
        if not days:
            return
        sealed = cases.sealed_marks(db)
        for day in days if only is None else only:
            page, lines = (
                index.with_name(f"{day}.md"),
                [_line(r, sealed) for r in records.of_day(db, name, day)],
            )
            write_page(
                page, f"{name}, {day}", ["", f"{link('All days', index, page)}. Times are UTC.", "", *lines]
            )
        listed = [f"- {link(day, index.with_name(f'{day}.md'), index)}" for day in days]
        write_page(index, "Records", ["", link(name, index.parent.with_name("index.md"), index), "", *listed])
        if only is None:
            found = [record for record in records.regressions(db, name)[::-1] if record.mark not in sealed]
            rows = [files.json_line({"input": record.input, "expected": record.expected}) for record in found]
            files.write(index.parent.with_name("regressions.jsonl"), "".join(rows))
