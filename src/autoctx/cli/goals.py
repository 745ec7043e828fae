"""The commands that start from a goal: solve, simulate, investigate, mission and scenario create."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from click import Command, argument, command, option

from autoctx.cli import flags
from autoctx.cli.output import progress, show
from autoctx.cli.running import finish
from autoctx.core.errors import InputError
from autoctx.core.workspace import Workspace

family = option("--family", help="Default: the model chooses. `autoctx scenario list` shows them.")
writing = flags.together(
    option("--name", help="The scenario's name. Default: from the goal."),
    option("--cases", type=int, help="How many cases to write for a judged task. Default: 48."),
    option("--seed", type=int, help="Another seed writes another scenario."),
    flags.limits,
    flags.price,
)
stating = flags.together(
    argument("goal", required=False),
    option("--description", "-d", help="The same as the argument."),
    option("--task-file", metavar="FILE", help="A file that holds the goal."),
    option("--iterations", "--gens", "--generations", "-g", "gens", type=int, help=flags.GENS),
    option("--run-id", help="A name for this run."),
    flags.own_agent,
    flags.as_json,
)
solving = flags.together(
    stating,
    option(
        "--output", metavar="FILE", help="Write the best output there; to a .json file, the whole result."
    ),
    flags.tools,
    writing,
)


def _goal(goal: str | None, description: str | None, task_file: str | None) -> str:
    from autoctx.core.reading import read_text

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
    **options: Any,
) -> None:
    from autoctx.api import running, solving
    from autoctx.reports import files
    from autoctx.scenarios.spec_files import SUFFIXES

    if output and (Path(output).is_dir() or not Path(output).parent.is_dir()):
        raise InputError(f"--output must be a file in a folder that exists, and {output} is not.")
    with progress() as listener:
        if task_file and Path(task_file).suffix.lower() in SUFFIXES and not (goal or description):
            options = {name: value for name, value in options.items() if name not in ("family", "cases")}
            result = running.improve(task_file, on_event=listener, **options)
        else:
            result = solving.solve(_goal(goal, description, task_file), on_event=listener, **options)
    if output:
        playbook = (Workspace().runs / result.run_id / "artifacts" / "draft.md").read_text(encoding="utf-8")
        whole = json.dumps(asdict(result) | {"playbook": playbook}, indent=2, ensure_ascii=False)
        files.write(
            Path(output), whole if output.lower().endswith(".json") else result.best_output or playbook
        )
    finish(result, as_json)


@command()
@family
@solving
def solve(**given: Any) -> None:
    """Write a scenario for a goal in plain language, save it under specs/, and run it.

    The same goal later goes on with that scenario and its playbook.
    """
    _solve(**given)


def _of_family(name: str, family: str) -> Command:
    @command(name, help=f"Solve a goal as a scenario of the family {family}.")
    @solving
    def solve_it(**given: Any) -> None:
        _solve(family=family, **given)

    return solve_it


simulate, investigate = _of_family("simulate", "simulation"), _of_family("investigate", "investigation")


@command()
@stating
@option("--verify-cmd", required=True, metavar="COMMAND", help="Exits with 0 once the goal is reached.")
@flags.limits
@flags.price
def mission(
    goal: str | None, description: str | None, task_file: str | None, as_json: bool, **options: Any
) -> None:
    """Repeat an agent on a goal, with its notes, until a verifier passes or the budget ends.

    A generation is one attempt. With no cap there are at most 10, and each may take 30 minutes.
    """
    from autoctx.api import missions

    with progress() as listener:
        result = missions.mission(_goal(goal, description, task_file), on_event=listener, **options)
    finish(result, as_json)


@command()
@option("--template", help="postmortem, support_reply, code_review, proof or clinical_protocol.")
@option("--description", "-d", help="A goal, for which a model writes the spec.")
@option("--family", help="Without a description, its built-in scenario is copied.")
@writing
@flags.as_json
def create(as_json: bool, **given: Any) -> None:
    """Make a spec under specs/, to edit and run."""
    from autoctx.api import creating

    with progress() as listener:
        made = creating.create_scenario(on_event=listener, **given)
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
