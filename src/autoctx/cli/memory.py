"""The memory commands."""

from typing import TYPE_CHECKING, Any

from click import Choice, Group, IntRange, argument, option

from autoctx.cli import flags
from autoctx.cli.output import columns, progress, show
from autoctx.core.errors import InputError
from autoctx.core.text import brief, count
from autoctx.core.workspace import Workspace

if TYPE_CHECKING:
    from autoctx.api.recording import Stored

memory = Group(
    "memory",
    no_args_is_help=False,
    help="Record real work, draw lessons from it, search them and prune them.",
)
scope = option(
    "--scope",
    type=Choice(["global", "project", "task"]),
    default="task",
    help="How far it holds. Default: this task.",
)
subtask = option("--subtask", default="", help="It holds for this subtask only.")


def _stored(found: "Stored", noun: str, then: str) -> list[str]:
    known = f"; {len(found.ids) - found.new} already known" if found.new < len(found.ids) else ""
    which = f" ({found.ids[0]})" if len(found.ids) == 1 else ""
    unread = (
        [f"These columns were not read: {', '.join(found.unread_columns)}."] if found.unread_columns else []
    )
    return [f"{found.scenario} has {count(found.new, f'new {noun}')}{which}{known}.", *unread, then]


@memory.command()
@flags.scenario
@option("--from", "file", metavar="FILE", help="JSONL or another table, with columns named as these flags.")
@option("--input", help="What the agent was given.")
@option("--output", help="What it answered.")
@option("--outcome", help="success, failure, or a score from 0 to 1.")
@option("--time", help="When it finished, or the seconds that it took. Default: now.")
@option("--seconds", help="How long it took.")
@option("--expected", help="The right answer, if it is known.")
@option("--feedback", help="What was wrong, or right.")
@scope
@subtask
@flags.as_json
def record(scenario: str, file: str | None, scope: str, subtask: str, as_json: bool, **task: Any) -> None:
    """Keep a finished task from real work, or many from a file."""
    from autoctx.api import recording

    given = {name for name, value in task.items() if value is not None}
    if given if file else not given >= {"input", "output", "outcome"}:
        raise InputError("Give either --input, --output and --outcome, or a file with --from.")
    if file:
        found = recording.record_all(scenario, file, scope=scope, subtask=subtask)
    else:
        found = recording.record(scenario, scope=scope, subtask=subtask, **task)
    show(
        as_json,
        found,
        _stored(found, "record", f"`autoctx memory reflect {found.scenario}` draws lessons from them."),
    )


@memory.command()
@flags.scenario
@argument("text", required=False)
@option("--from", "file", metavar="FILE", help="A document as one entry, or a table with a column `text`.")
@option("--kind", type=Choice(["lesson", "rule", "hint", "tool", "skill"]), help="Default: lesson.")
@option("--topic", help="Default: taken from its words.")
@option("--file", "files", multiple=True, metavar="PATTERN", help="Load it for such files. Repeatable.")
@option("--event", "events", multiple=True, help="Load it on this event. Repeatable.")
@option("--until", metavar="DATE", help="The last day on which it holds.")
@scope
@subtask
@flags.as_json
def add(scenario: str, text: str | None, file: str | None, as_json: bool, **values: Any) -> None:
    """Put a lesson, tool or skill of your own into the draft."""
    from autoctx.api import recording

    found = recording.add(Workspace(), scenario, text, file, values)
    then = f"The draft is unconfirmed until `autoctx promote {found.scenario}` or a run confirms it."
    show(as_json, found, _stored(found, "note", then))


@memory.command()
@flags.scenario
@argument("target", metavar="ID")
@flags.as_json
def withdraw(scenario: str, target: str, as_json: bool) -> None:
    """Take back an entry, or a record and the lessons that rest on it."""
    from autoctx.api import recording

    found = recording.withdraw(Workspace(), scenario, target)
    taken = [f"the record {found.record}"] if found.record else []
    lines = [f"Withdrew {', '.join(taken + [f'the entry {entry}' for entry in found.entries])}."]
    if found.still_served:
        lines.append(
            f"Still served until `autoctx memory prune {found.scenario}`: {', '.join(found.still_served)}."
        )
    show(as_json, found, lines)


@memory.command()
@flags.scenario
@option("--limit", default=20, help="The most causes of failure to reflect on. Default: 20.")
@flags.limits
@flags.price
@flags.as_json
def reflect(scenario: str, as_json: bool, **options: Any) -> None:
    """Turn recorded failures into unconfirmed lessons and regression cases."""
    from autoctx.api import reflecting

    with progress() as listener:
        found = reflecting.reflect(scenario, on_event=listener, **options)
    lines = []
    for lesson in found.lessons:
        parts = {
            "Worked": lesson.worked,
            "Failed": lesson.failed,
            "Missing": lesson.missing,
            "Validator": lesson.check,
        }
        lines += [
            f"[{lesson.id}] {lesson.status}: {lesson.instruction}",
            *(f"  {n}: {t}" for n, t in parts.items()),
            "",
        ]
    accepted = sum(lesson.status == "unconfirmed" for lesson in found.lessons)
    lines.append(
        f"{count(found.records, 'record')}, with {count(found.failures, 'failure')}, gave "
        f"{count(accepted, 'new lesson')}. There are {count(found.regression_cases, 'regression case')}."
    )
    remarks = {
        f"Not read, because they are sealed cases: {found.sealed}.": found.sealed,
        f"Failures that need feedback or a model to explain them: {found.unexplained}.": found.unexplained,
        found.note or f"Causes left for another call: {found.causes_left}.": found.causes_left,
        f"`autoctx run {found.scenario}` gives each a round, and serves what a trial confirms.": accepted,
        f"Cost: {found.spend.describe()}." if found.model_consulted else "No model was consulted.": True,
    }
    show(as_json, found, lines + [remark for remark, due in remarks.items() if due])


@memory.command()
@flags.scenario
@option("--since", metavar="DATE", help="Leave out earlier records.")
@option("--subtask", help="Only this subtask's records.")
@flags.as_json
def trend(scenario: str, as_json: bool, **filters: Any) -> None:
    """Say whether recorded outcomes are improving, flat or declining."""
    from autoctx.api import recall

    found = recall.trend(scenario, **filters)
    show(as_json, found, found.lines())


@memory.command()
@flags.scenario
@argument("query", default="")
@flags.routing
@option("--limit", type=IntRange(1), default=10, help="Default: 10.")
@flags.as_json
def search(scenario: str, query: str, limit: int, as_json: bool, **routing: Any) -> None:
    """Show how entries rank for a query, and which of them it loads."""
    from autoctx.api import reading, recall
    from autoctx.retrieval.query import Query

    place = Workspace()
    found = recall.search(place, reading.database(place), scenario, Query.read(query, **routing), limit)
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
        columns([("ID", "SCORE", "STATUS", "LOADED", "TOPIC", "BY", "TEXT"), *rows])
        if rows
        else ["No entry matches."]
    )
    lines += [f"Precedent: {brief(p['input'])} -> {brief(p['answer'])}" for p in found.precedents]
    show(
        as_json, found, [*lines, f"It is served {found.tokens:,} of {found.stored_tokens:,} learned tokens."]
    )


@memory.command()
@flags.scenario
@argument("entry")
@flags.as_json
def why(scenario: str, entry: str, as_json: bool) -> None:
    """Tell where an entry came from, what proved it, and when it was served.

    ENTRY is its id, or some of its words.
    """
    from autoctx.api import reading, recall

    place = Workspace()
    found = recall.why(place, reading.database(place), scenario, entry)
    show(
        as_json,
        found,
        [f"[{found.id}] {found.status}: {brief(found.text, 400)}", *(f"- {f}" for f in found.facts)],
    )


@memory.command()
@flags.scenario
@option("--dry-run", is_flag=True, help="List what would be retired, and spend nothing.")
@flags.limits
@flags.price
@flags.as_json
def prune(scenario: str, as_json: bool, **options: Any) -> None:
    """Retire what is repeated, contradicted, stale or worthless, if a trial finds the rest no worse."""
    from autoctx.api import pruning

    with progress() as listener:
        found = pruning.prune(scenario, on_event=listener, **options)
    lines = columns([(r.id, r.reason, brief(r.text, 60)) for r in found.retirements])
    if not found.retirements:
        lines = [f"Nothing that {found.scenario} serves needs pruning. `autoctx ablate` tests each entry."]
    else:
        done = "Pruned" if found.promoted else "Nothing served has changed. This would prune"
        lines.append(f"{done} {found.tokens_before:,} learned tokens to {found.tokens_after:,}.")
    if found.recheck:
        lines.append(f"Cost of trying ablation's suspects again: {found.recheck.describe()}.")
    if found.run:
        lines += [line for line in found.run.summary() if line.startswith(("Verdict", "Cost", "Go on"))]
    if found.run and not found.promoted:
        lines.append(
            f"Without proof: autoctx promote {found.scenario} --force --bundle {found.candidate[:12]}"
        )
    show(as_json, found, lines)
