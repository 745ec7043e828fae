"""The commands that start from a goal or a rubric: solve, mission, judge, improve and scenario."""

import json
import shlex
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Command, Group, argument, option
from click.exceptions import Exit

import autoctx
from autoctx import api
from autoctx.cli.common import (
    app,
    as_json,
    flags,
    harmless,
    limits,
    opened,
    progress,
    say,
    say_json,
    show,
    together,
    watched,
)
from autoctx.cli.runs import INTERRUPTED, finish, follow, following
from autoctx.core.limits import read_input
from autoctx.core.options import OwnAgent, SearchOptions, SolveOptions, Verified
from autoctx.core.text import brief, table_lines
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError

if TYPE_CHECKING:
    from autoctx.core.run import Event

scenario = Group("scenario", no_args_is_help=False, help="List, describe and create scenarios.")
app.add_command(scenario)
family = option("--family", help="Default: the model chooses. `autoctx scenario list` shows them.")
writing = together(
    option("--name", help="The scenario's name. Default: from the goal."),
    option("--cases", type=int, help="How many cases to write for a judged task. Default: 48."),
    option("--seed", type=int, help="Another seed writes another scenario."),
    limits,
)
stating = together(
    argument("goal", required=False),
    option("--description", "-d", help="The same as the argument."),
    option("--task-file", metavar="FILE", help="A file that holds the goal."),
    option("--iterations", "--gens", "--generations", "-g", "gens", type=int, help="As for `autoctx run`."),
    flags(SearchOptions, only="run_id"),
    flags(OwnAgent),
    as_json,
)
solving = together(
    stating,
    option(
        "--output", metavar="FILE", help="Write the best output there; to a .json file, the whole result."
    ),
    flags(SolveOptions, only="tools"),
    writing,
)


def _goal(goal: str | None, description: str | None, task_file: str | None) -> str:
    from autoctx.core.limits import read_text

    given = {text for text in (goal, description, task_file and read_text(Path(task_file))) if text}
    if len(given) != 1:
        raise InputError("Give the goal once: as the argument, with --description, or in a --task-file.")
    return given.pop()


def _solve(
    goal: str | None,
    description: str | None,
    task_file: str | None,
    output: str | None,
    as_json: bool,
    task_prompt: str | None = None,
    **options: Any,
) -> None:
    from autoctx.reports import files
    from autoctx.scenarios.registry import SUFFIXES

    if output and (Path(output).is_dir() or not Path(output).parent.is_dir()):
        raise InputError(f"--output must be a file in a folder that exists, and {output} is not.")
    with following(as_json) as listener:
        if task_prompt is not None:
            stated = _goal(goal, description, task_file) if goal or description or task_file else ""
            result = autoctx.solve(stated, task_prompt=task_prompt, on_event=listener, **options)
        elif task_file and Path(task_file).suffix.lower() in SUFFIXES and not (goal or description):
            options = {name: value for name, value in options.items() if name not in ("family", "cases")}
            result = autoctx.improve(task_file, on_event=listener, **options)
        else:
            result = autoctx.solve(_goal(goal, description, task_file), on_event=listener, **options)
    if output:
        playbook = (Workspace().runs / result.run_id / "artifacts" / "draft.md").read_text(encoding="utf-8")
        whole = json.dumps(asdict(result) | {"playbook": playbook}, indent=2, ensure_ascii=False)
        files.write(
            Path(output), whole if output.lower().endswith(".json") else result.best_output or playbook
        )
    if task_prompt is not None and not as_json:
        best = [] if output or not result.best_output else [result.best_output, ""]
        say([*best, f"The task and its rubric are in specs/{result.scenario}.yaml, to edit."])
    finish(result, as_json)


@app.command()
@family
@option("--task-prompt", help="The task, word for word. No cases are written, and its one output is revised.")
@solving
def solve(**given: Any) -> None:
    """Write a scenario for a goal in plain language, save it under specs/, and run it.

    The same goal later goes on with that scenario and its playbook.
    """
    _solve(**given)


def _of_family(name: str, family: str) -> Command:
    @app.command(name, help=f"Solve a goal as a scenario of the family {family}.")
    @solving
    def solve_it(**given: Any) -> None:
        _solve(family=family, **given)

    return solve_it


simulate, investigate = _of_family("simulate", "simulation"), _of_family("investigate", "investigation")


@app.command()
@stating
@option("--verify-cmd", required=True, metavar="COMMAND", help="Exits with 0 once the goal is reached.")
@limits
def mission(
    goal: str | None, description: str | None, task_file: str | None, as_json: bool, **options: Any
) -> None:
    """Repeat an agent on a goal, with its notes, until a verifier passes or the budget ends.

    A generation is one attempt. With no cap there are at most 10, and each may take 30 minutes.
    """
    follow(autoctx.mission, _goal(goal, description, task_file), as_json=as_json, **options)


@scenario.command()
@option("--template", help="postmortem, support_reply, code_review, proof or clinical_protocol.")
@option("--description", "-d", help="A goal, for which a model writes the spec.")
@option("--family", help="Without a description, its built-in scenario is copied.")
@writing
@as_json
def create(as_json: bool, **given: Any) -> None:
    """Make a spec under specs/, to edit and run."""
    made = watched(autoctx.create_scenario, **given)
    cost = [f"Cost: {made.spend.describe()}."] if made.spend.calls else []
    show(
        as_json,
        made,
        [
            f"Wrote {made.path} ({made.family}).",
            *cost,
            f"Edit it, then: autoctx run {shlex.quote(made.name)}",
        ],
    )


app.add_command(create, "new-scenario")


@scenario.command("list")
@as_json
def list_scenarios(as_json: bool) -> None:
    """List the built-in and saved scenarios."""
    workspace, db = opened()
    found = api.scenarios.listing(db, workspace)
    rows = [(entry.name, entry.family, brief(entry.description.partition(". ")[0])) for entry in found]
    show(as_json, found, table_lines([("NAME", "FAMILY", "DESCRIPTION"), *rows]))


@scenario.command("show")
@argument("name", metavar="SCENARIO")
@as_json
def show_scenario(name: str, as_json: bool) -> None:
    """Describe one scenario."""
    workspace, db = opened()
    found = api.scenarios.describe(db, name, workspace)
    lines = [f"{found.name} ({found.family})", found.description, f"served: {found.served or 'not run yet'}"]
    for name, value in found.details.items():
        text = ", ".join(value) if isinstance(value, tuple) else str(value or "")
        lines += [f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"] if text else []
    show(as_json, found, lines)


judging = together(
    option("--task-prompt", "-p", help="What the output answers."),
    option("--rubric", "-r", required=True, metavar="TEXT|FILE", help="A text, or a file, or a task spec."),
    flags(Verified),
    option("--provider", help="Default: the one in the settings."),
    option("--model", help="Default: the one in the settings."),
    limits,
    as_json,
)


def _text(output: str | None) -> str | None:
    return read_input(sys.stdin.buffer, "The output on stdin") if output == "-" else output


@app.command()
@option("--output", "-o", required=True, help="The text to score; - reads it from stdin.")
@option("--samples", type=int, help="Ask this many times, for a spread. Default: 1.")
@option("--human-score", type=float, help="Record your own score, from 0 to 1, to check the judge against.")
@option("--check", is_flag=True, help="Also score the judge itself, with about eight more calls.")
@judging
def judge(task_prompt: str | None, output: str, rubric: str, as_json: bool, **options: Any) -> None:
    """Score one output against a rubric."""
    found = watched(autoctx.judge, task_prompt, _text(output) or "", rubric, **options)
    show(as_json, found, found.lines())


@app.command()
@option(
    "--output", "-o", help="The text to start from; - reads it from stdin. Default: the model writes one."
)
@option("--rounds", "-n", type=int, help="The most outputs to score, the first included. Default: 5.")
@option("--threshold", "-t", type=float, help="Stop at this score. Default: 0.9.")
@option("--run-id", help="A name for this run.")
@option("--ndjson", is_flag=True, help="Print each event as a line of JSON, and the result last.")
@judging
def improve(
    task_prompt: str | None, output: str | None, rubric: str, ndjson: bool, as_json: bool, **options: Any
) -> None:
    """Revise one output until it meets a rubric. The best is printed, and all else goes to stderr."""
    if ndjson and as_json:
        raise InputError("Give --json or --ndjson, not both.")

    def stream(event: "Event") -> None:
        if event.event not in ("tick", "run_finished"):
            say_json(event)

    with nullcontext(stream) if ndjson else progress() as listener:
        result = autoctx.revise(task_prompt, _text(output), rubric, on_event=listener, **options)
    if ndjson or as_json:
        say_json(({"event": "final"} if ndjson else {}) | asdict(result))
    else:
        say(result.summary(), sys.stderr)
        text = result.best_output or ""
        print(harmless(text) if sys.stdout.isatty() else text)
    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)
