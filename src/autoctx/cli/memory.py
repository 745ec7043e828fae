"""The memory commands, and `cases`, which writes records as a data file."""

from typing import TYPE_CHECKING, Any

from click import Choice, Group, IntRange, argument, option

import autoctx
from autoctx import api
from autoctx.cli import common
from autoctx.cli.common import app, opened, show, watched
from autoctx.core.text import brief, table_lines
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count

if TYPE_CHECKING:
    from autoctx.api.memory import Stored


memory = Group(
    "memory",
    no_args_is_help=False,
    help="Record real work, draw lessons from it, search them and prune them.",
)
app.add_command(memory)
scope = option(
    "--scope",
    type=Choice(["global", "project", "task"]),
    default="task",
    help="How far it holds. Default: this task.",
)
subtask = option("--subtask", default="", help="It holds for this subtask only.")


def _stored(found: "Stored", noun: str, *then: str) -> list[str]:
    known = f"; {found.known:,} already known" * bool(found.known) + f"; {found.updated:,} updated" * bool(
        found.updated
    )
    which = f" ({found.ids[0]})" if len(found.ids) == 1 else ""
    unread = (
        [f"These columns were not read: {', '.join(found.unread_columns)}."] if found.unread_columns else []
    )
    return [f"{found.scenario} has {count(found.new, f'new {noun}')}{which}{known}.", *unread, *then]


def _after_recording(found: "Stored") -> list[str]:
    name = found.scenario
    lines = [f"Left out: {number:,} {why}." for why, number in found.left_out.items()]
    if found.unrated:
        lines.append(
            f"Unrated: {found.unrated:,}. `autoctx cases {name} -o FILE --rubric TEXT` has a judge rate them."
        )
    if found.unrated and found.unused_scores:
        lines.append(
            f"These scores were not taken for the outcome: {', '.join(found.unused_scores)}. "
            "To take one, give --score NAME, or --score NAME=1..0 if less is better."
        )
    if found.new + found.known + found.updated > found.unrated:
        lines.append(
            f"`autoctx memory reflect {name}` draws lessons from {'the rated' if found.unrated else 'them'}."
        )
    return lines


@memory.command()
@common.scenario
@option("--from", "file", metavar="FILE", help="Traces, chats, or a table with columns named as these flags.")
@option("--score", metavar="NAME[=WORST..BEST]", help="The score that rates a trace, and its scale.")
@option("--input", help="What the agent was given.")
@option("--output", help="What it answered.")
@option("--outcome", help="success, failure, unrated, or a score from 0 to 1.")
@option("--time", help="When it finished, or the seconds that it took. Default: now.")
@option("--seconds", help="How long it took.")
@option("--expected", help="The right answer, if it is known.")
@option("--feedback", help="What was wrong, or right.")
@option("--unit", metavar="ID", help="The user or ticket, for a live trial. It is not stored.")
@option("--bundle", metavar="DIGEST", help="The bundle that the unit was shown.")
@scope
@subtask
@common.as_json
def record(
    scenario: str, file: str | None, score: str | None, scope: str, subtask: str, as_json: bool, **task: Any
) -> None:
    """Keep a finished task from real work, or many from a file."""
    given = {name for name, value in task.items() if value is not None}
    if given if file else score or not given >= {"input", "output", "outcome"}:
        raise InputError("Give either --input, --output and --outcome, or a file with --from.")
    if file:
        found = autoctx.record_all(scenario, file, scope=scope, subtask=subtask, score=score)
    else:
        found = autoctx.record(scenario, scope=scope, subtask=subtask, **task)
    live = [found.live.describe()] if found.live else []
    show(as_json, found, _stored(found, "record", *live, *_after_recording(found)))


@memory.command("show")
@common.scenario
@argument("record_id", metavar="[ID]", required=False)
@option("--limit", type=IntRange(1), default=20, help="Default: 20.")
@common.as_json
def show_records(scenario: str, record_id: str | None, limit: int, as_json: bool) -> None:
    """List the latest records, or show one with its calls."""
    show(as_json, *api.traces.show(Workspace(), scenario, record_id, limit))


@memory.command()
@common.scenario
@argument("text", required=False)
@option("--from", "file", metavar="FILE", help="A document as one entry, or a table with a column `text`.")
@option("--kind", type=Choice(["lesson", "rule", "hint", "tool", "skill"]), help="Default: lesson.")
@option("--topic", help="Default: taken from its words.")
@option("--file", "files", multiple=True, metavar="PATTERN", help="Load it for such files. Repeatable.")
@option("--event", "events", multiple=True, help="Load it on this event. Repeatable.")
@option("--until", metavar="DATE", help="The last day on which it holds.")
@scope
@subtask
@common.as_json
def add(scenario: str, text: str | None, file: str | None, as_json: bool, **values: Any) -> None:
    """Put a lesson, tool or skill of your own into the draft."""
    found = api.memory.add(Workspace(), scenario, text, file, values)
    then = f"The draft is unconfirmed until `autoctx promote {found.scenario}` or a run confirms it."
    show(as_json, found, _stored(found, "note", then))


@memory.command()
@common.scenario
@argument("target", metavar="ID")
@common.as_json
def withdraw(scenario: str, target: str, as_json: bool) -> None:
    """Take back an entry, or a record and the lessons that rest on it."""
    found = api.memory.withdraw(Workspace(), scenario, target)
    taken = [f"the record {found.record}"] if found.record else []
    lines = [f"Withdrew {', '.join(taken + [f'the entry {entry}' for entry in found.entries])}."]
    if found.still_served:
        lines.append(
            f"Still served until `autoctx memory prune {found.scenario}`: {', '.join(found.still_served)}."
        )
    show(as_json, found, lines)


@memory.command()
@common.scenario
@option("--limit", default=20, help="The most causes of failure to reflect on. Default: 20.")
@common.limits
@common.as_json
def reflect(scenario: str, as_json: bool, **options: Any) -> None:
    """Turn recorded failures into unconfirmed lessons and regression cases."""
    found = watched(autoctx.reflect, scenario, **options)
    show(as_json, found, found.lines())


@memory.command()
@common.scenario
@option("--since", metavar="DATE", help="Leave out earlier records.")
@option("--subtask", help="Only this subtask's records.")
@common.as_json
def trend(scenario: str, as_json: bool, **filters: Any) -> None:
    """Say whether recorded outcomes are improving, flat or declining."""
    found = autoctx.trend(scenario, **filters)
    show(as_json, found, found.lines())


@memory.command()
@common.scenario
@argument("query", default="")
@common.routing
@option("--limit", type=IntRange(1), default=10, help="Default: 10.")
@common.as_json
def search(scenario: str, query: str, limit: int, as_json: bool, **routing: Any) -> None:
    """Show how entries rank for a query, and which of them it loads."""
    from autoctx_runtime.view import Query

    found = api.memory.search(*opened(), scenario, Query.read(query, **routing), limit)
    rows = [
        (
            m.id,
            f"{m.score:.2f}",
            m.status,
            m.loaded or "no",
            brief(m.topic, 20),
            "+".join(m.by),
            brief(m.text, 70),
        )
        for m in found.results
    ]
    lines = (
        table_lines([("ID", "SCORE", "STATUS", "LOADED", "TOPIC", "BY", "TEXT"), *rows])
        if rows
        else ["No entry matches."]
    )
    lines += [f"Precedent: {brief(p['input'])} -> {brief(p['answer'])}" for p in found.precedents]
    show(
        as_json, found, [*lines, f"It is served {found.tokens:,} of {found.stored_tokens:,} learned tokens."]
    )


@memory.command()
@common.scenario
@argument("entry")
@common.as_json
def why(scenario: str, entry: str, as_json: bool) -> None:
    """Tell where an entry came from, what proved it, and when it was served.

    ENTRY is its id, or some of its words.
    """
    found = api.memory.why(*opened(), scenario, entry)
    show(
        as_json,
        found,
        [f"[{found.id}] {found.status}: {brief(found.text, 400)}", *(f"- {f}" for f in found.facts)],
    )


@memory.command()
@common.scenario
@option("--dry-run", is_flag=True, help="List what would be retired, and spend nothing.")
@common.limits
@common.as_json
def prune(scenario: str, as_json: bool, **options: Any) -> None:
    """Retire what is repeated, contradicted, stale or worthless, if a trial finds the rest no worse."""
    found = watched(autoctx.prune, scenario, **options)
    show(as_json, found, found.lines())


@common.app.command()
@common.scenario
@option("-o", "--output", required=True, metavar="FILE", help="A .jsonl or .parquet file.")
@option("--rubric", help="Have a judge rate the unrated records by this: a text, a file or a task spec.")
@option(
    "--min-score", default=0.8, help="The score from which an output is an expected answer. Default: 0.8."
)
@option("--inputs-only", is_flag=True, help="Write every input and no answers, for a run with a judge.")
@common.limits
@common.as_json
def cases(scenario: str, as_json: bool, **options: Any) -> None:
    """Write recorded work as a data file that `run` reads, with identifiers replaced."""
    found = common.watched(autoctx.cases, scenario, **options)
    common.show(as_json, found, found.lines())
